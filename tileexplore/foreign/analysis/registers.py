"""Registers by source line, from the live ranges of the SASS."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tileexplore.errors import Location
from tileexplore.foreign.program import Program

_WRITES = "^x"


class Step(NamedTuple):
    """Neighbouring instructions of one source line, at the one that has the most registers live."""

    loc: Location | None
    opcode: str
    held: Counter[Location | None]  # by the line that last wrote each register


def register_steps(program: Program) -> list[Step]:
    """In the order of the code."""
    steps: list[Step] = []
    writers: dict[int, Location | None] = {}
    for each in program.instructions:
        marks, loc = program.live_registers.get(each.offset, ""), program.loc_at(each.ptx_line)
        for register, mark in enumerate(marks):
            if mark in _WRITES:
                writers[register] = loc
        held = Counter(writers.get(register) for register, mark in enumerate(marks) if mark != " ")
        step = Step(loc, each.mnemonic[0], held)
        if not steps or steps[-1].loc != loc:
            steps.append(step)
        elif held.total() > steps[-1].held.total():
            steps[-1] = step
    return steps


def registers_by_line(program: Program) -> dict[int, int]:
    """The most that are live at any instruction of each line of the kernel."""
    found: dict[int, int] = {}
    for step in register_steps(program):
        if step.loc:
            line = list(step.loc.chain())[-1].line
            found[line] = max(found.get(line, 0), step.held.total())
    return dict(sorted(found.items()))
