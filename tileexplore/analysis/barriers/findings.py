"""The `barrier` diagnostic: what the checker finds, in words, with the source edits that might mend it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from tileexplore.analysis.barriers.checker import Checker, Divergence, Needless
from tileexplore.analysis.barriers.dependences import deciding_reads
from tileexplore.analysis.barriers.hazards import Hazard
from tileexplore.analysis.checks.proposals import delete_line, setting
from tileexplore.analysis.checks.words import once_a_line
from tileexplore.analysis.subject import Subject
from tileexplore.diagnostics import Diagnostic, Fix, SourceEdit
from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.lang.source.definition import KernelSource

_VERBS = {  # what an op does to a tile: now, and as a noun
    "tile.load": ("reads", "read"),
    "block.shuffle": ("reads", "read"),
    "tile.store": ("writes", "write"),
    "tile.atomic": ("updates", "update"),
    "tile.cp_async": ("copies into", "copy"),
    "tile.cp_gather": ("gathers into", "gather"),
    "tile.mma": ("has wgmma read", "wgmma"),
    "tma.store": ("has TMA read", "TMA store"),
    "ring.release": ("frees a stage of", "release"),
    "ring.new": ("fills", "fill"),
}
_ELSEWHERE = "with other sizes or values, "


def barrier_diagnostics(subject: Subject) -> list[Diagnostic]:
    """A kernel with no shared tile or barrier of the user's can only diverge: the rest is the compiler's."""
    is_explicit = any(op.attrs.get("user") for _, op in subject.ops("tile.shared.alloc")) or any(
        not op.attrs.get("inserted") for _, op in subject.ops("tile.barrier")
    )
    if not is_explicit and not deciding_reads(subject.module):
        return []
    return describe(subject, subject.checker)


def barrier_errors(subject: Subject, checker: Checker) -> list[Diagnostic]:
    return [_hazard(subject, checker.module, each) for each in _worth_telling(checker.proven)]


def _worth_telling(hazards: list[Hazard]) -> list[Hazard]:
    # Trial arguments may make windows of a global tensor overlap, where the user's never would.
    shared = [each for each in hazards if all(b.space == "shared" for b in each.buffers)]
    # One missing wait is one finding, though every later use of the buffer suffers.
    first_use = {each.earlier: each.later for each in reversed(shared) if each.kind == "wait"}
    return [each for each in shared if each.kind != "wait" or each.later is first_use[each.earlier]]


def describe(subject: Subject, checker: Checker) -> list[Diagnostic]:
    possible = (_hazard(subject, checker.module, each) for each in _worth_telling(checker.hazards))
    return once_a_line(
        [
            *barrier_errors(subject, checker),
            *(replace(each, severity="warning", message=_ELSEWHERE + each.message) for each in possible),
            *(_divergence(subject, each) for each in checker.divergences),
            *(_needless(subject, each) for each in checker.needless),
        ]
    )


def _place(op: Op, seen_from: Op) -> str:
    """With each call on the way, since the two ops may be one line of a helper."""
    if op.loc is None:
        return "an unknown line"
    here = seen_from.loc.file if seen_from.loc else op.loc.file
    lines = (f"line {at.line}" + (f" of {at.file}" if at.file != here else "") for at in op.loc.chain())
    return " from ".join(lines)


def _hazard(subject: Subject, module: Op, hazard: Hazard) -> Diagnostic:
    earlier, later = hazard.earlier, hazard.later
    first, second = _place(earlier, later), _place(later, later)
    if not hazard.buffers:
        message = {
            "accumulator": f"{second} uses the result of the wgmma on {first} with no wait between them",
            "ring": f"the ring of {first} is not filled, waited for and freed in order, at {second}",
            "turn": f"the warpgroups' turns are not taken and passed on in pairs, at {second}",
        }[hazard.kind]
        name = next((result.name for result in earlier.results), None)
        return Diagnostic("barrier", "error", message, later.loc, name or None)
    other, name = (subject.tile_name(buffer) for buffer in hazard.buffers)
    action, cause = f"{second} {_VERBS[later.name][0]} {name or 'a shared tile'}", _VERBS[earlier.name][1]
    cause = f"the {cause} on {first}"
    if hazard.buffers[0] is not hazard.buffers[1]:
        cause += f" (of {other or 'a tile'}, which shares its bytes)"
    if next(op for op in module.walk() if op in (earlier, later)) is later:
        cause += ", from an earlier iteration of the loop,"
    wanted = ["barrier"]
    if hazard.kind == "wait":
        wanted = ["wait"] + ["barrier"] * (hazard.barrier is None and hazard.overlap != "own")
        calls = " and ".join(f"te.{call}()" for call in wanted) if earlier.name == "tile.cp_async" else "wait"
        message = f"{action} while {cause} may still be in flight: there is no {calls} between them"
        message += (
            f" (the barrier on {_place(hazard.barrier, later)} does not wait)" if hazard.barrier else ""
        )
    elif hazard.kind == "fence" and later.name == "ring.release":
        message = f"{action}, and TMA's refill may overtake {cause} as no proxy fence follows it"
    elif hazard.kind == "fence":
        message = f"{action}, and may not see {cause} as no proxy fence and barrier follow it"
    elif earlier.name == "tile.cp_async":
        message = (
            f"{action} while {cause} may still be in flight in other threads: te.wait() covers only a "
            "thread's own part, and no te.barrier() follows it"
        )
    else:
        order = " after ".join("read" if op.results else "write" for op in (later, earlier))
        message = (
            f"{action} while other threads may not have finished {cause.removesuffix(',')}: "
            f"there is no te.barrier() between them ({order})"
        )
    candidates = [] if hazard.kind == "fence" else list(_insertions(subject, hazard, wanted))
    if subject.options.sync == "manual":
        candidates.append(setting(sync="auto"))
    return Diagnostic("barrier", "error", message, later.loc, name, candidates=candidates)


def _insertions(subject: Subject, hazard: Hazard, calls: list[str]) -> Iterator[Fix]:
    """Just before the later access, or before the call of the helper that it is in."""
    # A wait belongs before the barrier that is already there, unless that is the compiler's.
    anchor = hazard.barrier if hazard.barrier and not hazard.barrier.attrs.get("inserted") else hazard.later
    if hazard.barrier and anchor is hazard.later and hazard.overlap != "own":
        calls = ["wait", "barrier"]
    for loc in anchor.loc.chain() if anchor.loc else ():
        if found := _statement_at(subject, loc):
            source, statement = found
            text, line = source.lines[statement.lineno - 1], statement.lineno + source.offset
            indent = text[: len(text) - len(text.lstrip())]
            added = [f"{_prefix(source)}{call}()" for call in calls]
            edit = SourceEdit(loc.file, line, (), tuple(indent + each for each in added))
            yield Fix(f"add {' and '.join(added)} before line {line}", edit=edit)


def _statement_at(subject: Subject, loc: Location) -> tuple[KernelSource, ast.stmt] | None:
    """The innermost statement that has this line."""
    found = [
        (source, node)
        for source in subject.sources
        if source.file == loc.file
        for node in ast.walk(source.node)
        if isinstance(node, ast.stmt)
        and node is not source.node
        and node.lineno <= loc.line - source.offset <= (node.end_lineno or node.lineno)
    ]
    return max(found, key=lambda entry: entry[1].lineno, default=None)


def _prefix(source: KernelSource) -> str:
    """The user's name for the package, with its dot."""
    for node in ast.walk(source.node):
        if isinstance(node, ast.Attribute) and node.attr in ("grid", "shared", "load", "store", "copy_async"):
            return f"{ast.unparse(node.value)}."
    return "" if "barrier" in source.function.__globals__ else "te."


def _divergence(subject: Subject, found: Divergence) -> Diagnostic:
    barrier, tensor = found.barrier, found.read.operand("tensor")
    name = subject.tile_name(tensor) if tensor.space == "shared" else tensor.name
    whose = "the compiler's" if barrier.attrs.get("inserted") else "the"
    writer = "another block's write" if found.across_blocks else "the write"
    message = (
        f"only some threads may reach {whose} barrier on {_place(barrier, barrier)}, and the block then "
        f"hangs: it depends on what {_place(found.read, barrier)} reads from {name}, in a race with "
        f"{writer} on {_place(found.write, barrier)}"
    )
    return Diagnostic("barrier", "warning", message, barrier.loc, name)


def _needless(subject: Subject, found: Needless) -> Diagnostic:
    barrier, loc = found.barrier, found.barrier.loc
    why = "no element is written on one side of it and used on the other, or other barriers cover those"
    if found.neighbour:
        why = f"no memory is touched between it and the barrier on {_place(found.neighbour, barrier)}"
    message = f"the barrier on {_place(barrier, barrier)} is needless, and only makes warps wait: {why}"
    diagnostic = Diagnostic("barrier", "note", message, loc, excess=0.1)  # a fair price for ending a race
    place = _statement_at(subject, loc) if loc else None
    is_alone = loc and place and loc.text.strip().startswith(ast.unparse(place[1])) and ";" not in loc.text
    if not (loc and place and is_alone):
        return diagnostic
    fix = delete_line(loc)
    blocks = (getattr(node, part, None) for node in ast.walk(place[0].node) for part in ("body", "orelse"))
    if fix.edit and [place[1]] in blocks:  # a block cannot be empty
        fix = replace(fix, edit=replace(fix.edit, new=(" " * place[1].col_offset + "pass",)))
    return replace(diagnostic, candidates=[fix])
