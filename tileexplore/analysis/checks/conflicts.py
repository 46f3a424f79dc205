"""The `bank-conflict` diagnostic: its cause in words, and the layouts that might clear it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tileexplore.analysis.checks.proposals import change_shared, setting
from tileexplore.analysis.checks.words import line_key, runs
from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic, Fix, Severity
from tileexplore.ir.core import Op

_WARNING_RATIO = 1.25  # of wavefronts to ideal
_VERBS = {"load": "reading", "store": "writing", "atomic": "updating", "copy": "copying into"}


def conflict_diagnostics(subject: Subject, reports: Sequence[BankReport]) -> Iterator[Diagnostic]:
    groups: dict[object, list[BankReport]] = defaultdict(list)
    for report in reports:
        if report.has_conflict:
            groups[line_key(report.loc), report.tile].append(report)
    for group in groups.values():
        report = max(group, key=_ratio)
        allocation = subject.allocation(subject.buffer_at(report.sites[0]))
        is_ours = not allocation.attrs.get("user") and allocation.attrs["swizzle"] == "auto"
        # For its own buffers the compiler has tried every layout, and may have taken a conflict to save more.
        severity: Severity = "note" if is_ours or _ratio(report) < _WARNING_RATIO else "warning"
        yield Diagnostic(
            "bank-conflict",
            severity,
            _message(subject, report),
            report.loc,
            report.tile,
            candidates=_candidates(subject, allocation, report),
            excess=sum(max(each.wavefronts - each.ideal, 1) for each in group),
        )


def _ratio(report: BankReport) -> float:
    counts = report if report.ideal else report.pattern
    return counts.wavefronts / counts.ideal


def _message(subject: Subject, report: BankReport) -> str:
    worst = report.worst
    first, second = (next(lane for lane in worst.collision if lane.wavefront == k) for k in (0, 1))
    banks = f"bank{'s' if len(first.banks) > 1 else ''} {runs(first.banks)}"
    other = report.rule.borrowed_from
    chip = f" by the {other}'s rule; {subject.target.name} is unmeasured" if other else ""
    chip += f" from {report.rule.source}, and unmeasured" if report.rule.source else ""
    ways = max(worst.phases)
    return (
        f"{_VERBS[report.kind]} {report.tile or 'this tile'} in shared memory has {ways}-way bank "
        f"conflicts: lanes {runs([lane.lane for lane in worst.collision])} fall in {banks}, as elements "
        f"{list(first.cell)} and {list(second.cell)} lie {abs(second.address - first.address)} bytes apart, "
        f"so {report.instruction} takes {worst.wavefronts} wavefronts, not {worst.ideal} (predicted{chip})"
    )


def _candidates(subject: Subject, allocation: Op, report: BankReport) -> list[Fix]:
    if not allocation.attrs.get("user"):
        return [setting(swizzle=mode) for mode in ("xor", "auto") if mode != subject.options.swizzle]
    size = allocation.result.dtype.itemsize
    least = max(report.lane_bytes, report.rule.word)
    widths = dict.fromkeys(max(width // size, 1) for width in (least, 16, 8, 32))
    # The H100 takes more wavefronts than predicted for some 16-byte copies into padded rows.
    is_copied = any(
        subject.allocation(op.operand("buffer")) is allocation for _, op in subject.ops("tile.cp_async")
    )
    caveat = "te.copy_async into padded rows can cost more than predicted" if is_copied else ""
    padded = (change_shared(subject, allocation.loc, pad=pad, layout=None) for pad in widths)
    proposed = [
        change_shared(subject, allocation.loc, swizzle="xor", pad=None, layout=None),
        *(replace(fix, cost=caveat) for fix in padded if fix),
        change_shared(subject, allocation.loc, swizzle=None, pad=None, layout=None),
    ]
    return list(filter(None, proposed))
