"""The warning for a spill that the assembler reports, with the tiles that its machine code stores."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from tileexplore.analysis.registers.names import OTHERS, line_of
from tileexplore.analysis.registers.spills import spill_candidates
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import DeviceError
from tileexplore.runtime.reports.live_ranges import Owner

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_MOST_NAMED = 3


def reported_spill(compiled: CompiledKernel, name: str, size: int) -> Diagnostic:
    """At the line that computes most of what is spilled, or with no SASS to read, at the function."""
    (function,) = (each for each in compiled.functions if each.attrs["name"] == name)
    spilled, tiles = Counter[Owner](), Counter[str]()
    with suppress(DeviceError):
        spilled = compiled.live_ranges(function).spilled
    for owner, count in spilled.items():
        tiles[owner.tile] += count
    named = tiles.most_common(_MOST_NAMED)
    whose = ", ".join(f"{count} of {tile}" for tile, count in named)
    said = f"{compiled.allocator} spills {size} bytes" + f" ({whose}; from the SASS)" * bool(named)
    worst = next((owner for owner, _ in spilled.most_common() if owner.tile == named[0][0]), None)
    # An op's location, and not the SASS's, has columns.
    lines = (op.loc for op in function.walk() if worst and op.loc and line_of(op.loc) == line_of(worst.loc))
    return Diagnostic(
        "register-pressure",
        "warning",
        f"{said}: use smaller tiles or more warps",
        next(lines, function.loc),
        worst.tile if worst and worst.tile != OTHERS else None,
        candidates=spill_candidates(compiled.analysis, compiled.analysis.registers_of(function)),
        excess=size,
    )


def is_predicted_spill(found: Diagnostic) -> bool:
    return found.code == "register-pressure" and found.message.startswith("registers")


def with_prediction(compiled: CompiledKernel, reported: Diagnostic, found: list[Diagnostic]) -> bool:
    """Makes one warning of two, in `found`: the assembler says what spills, and the prediction why."""
    if (reported.code, reported.severity) != ("register-pressure", "warning"):
        return False
    functions = (f for f in compiled.analysis.functions if any(op.loc is reported.loc for op in f.walk()))
    roles = (role for function in functions for role in compiled.analysis.registers_of(function).roles)
    peaks = [role.peak_loc for role in roles if role.spills]
    for place, each in enumerate(found):
        if is_predicted_spill(each) and each.loc in peaks:
            message = f"{reported.message.partition(':')[0]}:{each.message.partition(':')[2]}"
            found[place] = replace(each, message=message, tile=reported.tile or each.tile)
            return True
    return False
