"""The diagnostics of a foreign kernel: from ptxas's report, and from what its run did."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tileexplore.analysis.checks.coalescing import gap_in_words
from tileexplore.analysis.checks.words import line_key, once_a_line, runs
from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.memory.sectors import SECTOR_BYTES, SectorReport
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import Location
from tileexplore.foreign.analysis.counts import Analysis
from tileexplore.foreign.program import Program, location
from tileexplore.hardware.occupancy import register_limit
from tileexplore.records import Launch
from tileexplore.sim.checked.faults import Fault, Party

_VERBS = {"load": "reading", "store": "writing", "atomic": "updating", "copy": "copying into"}
_UNORDERED = ("race", "fence", "proxy-fence", "divergence", "deadlock")  # kinds of fault
_CONFLICT_RATIO, _TRITON_RATIO = 1.25, 2  # of wavefronts to ideal, from which a conflict is a warning
_SCATTER_RATIO, _NOTE_RATIO = 2, 1.5  # of sectors to ideal


def kernel_line(program: Program) -> Location | None:
    source = program.sources[0]
    lines = enumerate(source.text.split("\n"), source.first_line)
    line = (
        next((n for n, text in lines if text.lstrip().startswith("def ")), 0)
        if source.language == "python"
        else 0
    )
    return location(source, line or source.body_line)


def limit_findings(program: Program, launch: Launch) -> Iterator[Diagnostic]:
    """Why the chip cannot launch it."""
    target, loc = launch.target, kernel_line(program)
    if (excess := launch.shared_bytes - target.shared_bytes_per_block) > 0:
        message = (
            f"a block needs {launch.shared_bytes:,} bytes of shared memory, "
            f"but {target.name} has {target.shared_bytes_per_block:,}"
        )
        yield Diagnostic("shared-memory", "error", message, loc, excess=excess)
    if launch.threads > target.max_threads_per_block:
        message = f"a block has {launch.threads} threads, but may have {target.max_threads_per_block} at most"
        yield Diagnostic("threads", "error", message, loc, excess=launch.threads)
    elif (launch.registers or 0) > (most := register_limit(target, launch.threads)):
        message = (
            f"a thread has {launch.registers} registers, but in a block of {launch.threads} threads "
            f"it may have {most}: use fewer threads, or give their number in __launch_bounds__"
        )
        yield Diagnostic("register-pressure", "error", message, loc, excess=(launch.registers or 0) - most)


def ptxas_findings(program: Program) -> Iterator[Diagnostic]:
    report, loc = program.report, kernel_line(program)
    yield from (Diagnostic("ptxas", "warning", note, loc) for note in program.binary.notes)
    if report and report.spill_bytes:
        message = f"ptxas spills {report.spill_bytes:,} bytes a thread, at {report.registers} registers"
        yield Diagnostic(
            "register-pressure", "warning", message, _first(program, "STL") or loc, excess=report.spill_bytes
        )
    elif (
        report
        and report.stack_bytes
        and (first := _first(program, "STL"))
        and "printf" not in program.binary.ptx
    ):
        message = (
            f"{report.stack_bytes:,} bytes a thread lie in local memory, not in registers, "
            "as an array does that is indexed by a value known only at run time"
        )
        yield Diagnostic("register-pressure", "note", message, first, excess=report.stack_bytes)


def _first(program: Program, opcode: str) -> Location | None:
    places = (program.loc_at(each.ptx_line) for each in program.instructions if each.mnemonic[0] == opcode)
    return next(filter(None, places), None)


def run_findings(analysis: Analysis) -> Iterator[Diagnostic]:
    if error := analysis.refusal:
        message = f"{error.message.rstrip('.')}. So nothing is counted or checked"
        yield Diagnostic("simulation", "warning", message, error.loc)
    yield from dict.fromkeys(map(fault_finding, analysis.result.faults))
    yield from _conflicts(analysis.program, analysis.banks)
    yield from once_a_line(filter(None, map(_scattering, analysis.sectors)))
    if analysis.notes:
        advice = ' sample="all" runs every block.' * analysis.result.sampled
        yield Diagnostic("simulation", "note", " ".join(analysis.notes) + advice)


def fault_finding(fault: Fault) -> Diagnostic:
    def told(party: Party) -> str:
        return f"on line {party.loc.line}, {party}" if party.loc else str(party)

    parts = [fault.message.rstrip("."), "; then ".join(map(told, fault.parties[:3]))]
    message = ": ".join(filter(None, parts))
    if fault.kind in _UNORDERED:
        return Diagnostic("barrier", "error", message, fault.loc)
    if fault.kind == "bounds":
        return Diagnostic("bounds", "error", message, fault.loc)
    # A loop that was stopped may only have been long.
    return Diagnostic("simulation", "warning" if fault.kind == "runaway" else "error", message, fault.loc)


def _conflicts(program: Program, reports: Sequence[BankReport]) -> Iterator[Diagnostic]:
    groups: dict[object, list[BankReport]] = defaultdict(list)
    for report in reports:
        if report.wavefronts > report.ideal and report.has_conflict:
            groups[line_key(report.loc), report.tile].append(report)
    is_tritons = "ttgir" in program.stages  # which has chosen the layout, and may know of none better
    for group in groups.values():
        report = max(group, key=lambda each: each.wavefronts / each.ideal)
        ratio, worst = report.wavefronts / report.ideal, report.worst
        first, second = (next(lane for lane in worst.collision if lane.wavefront == k) for k in (0, 1))
        pair = f"elements {list(first.cell)} and {list(second.cell)}" if first.cell else "the first two"
        apart = abs(second.address - first.address)
        cause = f"{pair} lie {apart} bytes apart" if apart else "atomics on one word take turns"
        other = report.rule.borrowed_from
        subject = (
            f"the shared memory of Triton's {report.tile}"
            if is_tritons
            else f"{report.tile} in shared memory"
        )
        message = (
            f"{_VERBS[report.kind]} {subject} has {max(worst.phases)}-way bank conflicts: lanes "
            f"{runs([lane.lane for lane in worst.collision])} fall in bank{'s' * (len(first.banks) > 1)} "
            f"{runs(first.banks)}, as {cause}, so "
            f"{report.instruction} takes {worst.wavefronts} wavefronts, not {worst.ideal} (predicted"
            + (f" by the {other}'s rule; {program.target.name} is unmeasured)" if other else ")")
        )
        is_slight = ratio <= _TRITON_RATIO if is_tritons else ratio < _CONFLICT_RATIO
        excess = sum(each.wavefronts - each.ideal for each in group)
        yield Diagnostic(
            "bank-conflict",
            "note" if is_slight else "warning",
            message,
            report.loc,
            report.tile,
            excess=excess,
        )


def _scattering(report: SectorReport) -> Diagnostic | None:
    sectors, ideal, worst = report.sectors, report.ideal, report.worst
    if not (sectors and ideal and worst) or sectors < _NOTE_RATIO * ideal:
        return None
    verb = "reading" if report.kind == "copy" else _VERBS[report.kind]
    message = (
        f"{verb} {report.tile} is not coalesced: {gap_in_words(report, worst)}, so a warp's "
        f"{report.instruction} touches {worst.sectors} sectors of {SECTOR_BYTES} bytes, "
        f"not {worst.ideal} (predicted)"
    )
    is_scattered = sectors >= _SCATTER_RATIO * ideal and worst.sectors > worst.ideal + 1
    return Diagnostic(
        "coalescing",
        "warning" if is_scattered else "note",
        message,
        report.loc,
        report.tile,
        excess=sectors - ideal,
    )
