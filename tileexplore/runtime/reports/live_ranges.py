"""The live ranges of the SASS: who holds each register along the code, and whose registers spill.

A register belongs to whatever the instruction that wrote it computes. A move, a spill and a reload pass
that on. A constant belongs to what is next written over it, and so does what a product adds to.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tileexplore.analysis.registers.names import Writers
from tileexplore.codegen.cuda import sass
from tileexplore.codegen.cuda.source import ptx_locations
from tileexplore.errors import DeviceError, Location
from tileexplore.ir.core import Op

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_WRITES, _READS = "^x", "vx"
_MOVE = re.compile(r"(MOV|IMAD\.MOV|CS2R)\b")
_WAITS = ("SYNCS", "BRA")  # their retries lie after the end, where other owners have had the registers
_STACK_SLOT = re.compile(r"(?:STL|LDL)\b.*\[R1(?:\+(-?0x[0-9a-f]+))?\]")
_REGISTER_BYTES, _STACK_POINTER = 4, 1


class Owner(NamedTuple):
    tile: str  # its name, if the kernel has tiles
    loc: Location | None  # the line that computed it


class Step(NamedTuple):
    """Neighbouring instructions of one source line, at the one that has the most registers live."""

    loc: Location | None
    opcode: str
    held: Counter[Owner]


class LiveRanges(NamedTuple):
    steps: list[Step]  # in the order of the code
    spilled: Counter[Owner]  # bytes that the code stores to the stack

    @property
    def by_line(self) -> dict[int, int]:
        """The most registers that are live at any instruction of each line of the kernel."""
        found: dict[int, int] = {}
        for step in self.steps:
            if step.loc:
                line = list(step.loc.chain())[-1].line
                found[line] = max(found.get(line, 0), step.held.total())
        return dict(sorted(found.items()))


@dataclass
class _Contents:
    owner: Owner
    is_constant: bool  # or never written

    def pass_to(self, new: _Contents, is_accumulator: bool = False) -> None:
        if (self.is_constant or is_accumulator) and not new.is_constant:
            self.owner, self.is_constant = new.owner, False


def live_ranges(
    instructions: Sequence[sass.Instruction],
    marks: Mapping[int, str],
    loc_at: Callable[[int], Location | None],
    tile_of: Callable[[str, Location | None], str] = lambda opcode, loc: "",
) -> LiveRanges:
    """`loc_at` takes a line of the PTX. `tile_of` names what an opcode computes on a line of the source."""
    registers: dict[int, _Contents] = defaultdict(lambda: _Contents(Owner(tile_of("", None), None), True))
    stack: dict[int, _Contents] = defaultdict(lambda: _Contents(Owner(tile_of("", None), None), True))
    steps: list[tuple[Location | None, str, list[_Contents]]] = []
    spilled: list[_Contents] = []
    before = ""
    for each in instructions:
        row, loc = marks.get(each.offset, ""), loc_at(each.ptx_line)
        is_move, slot = bool(_MOVE.match(each.text)), _STACK_SLOT.match(each.text)
        opcode = "MOV" if is_move else each.mnemonic[0]
        read = [registers[k] for k, mark in enumerate(row) if mark in _READS and k != _STACK_POINTER]
        word, owner = (
            int(slot[1] or "0", 16) // _REGISTER_BYTES if slot else 0,
            Owner(tile_of(opcode, loc), loc),
        )
        if slot and opcode == "STL":
            zeros = [_Contents(owner, True)] * (
                int(each.mnemonic[-1]) // 32 if each.mnemonic[-1].isdigit() else 1
            )
            for place, new in enumerate(read or zeros, word):
                # A sum is zeroed twice where its loop may be skipped. Both zeros wait for one owner.
                if read or place not in stack or not stack[place].is_constant:
                    stack[place].pass_to(new)
                    stack[place] = new
                spilled.append(stack[place])
        for place, k in enumerate((k for k, mark in enumerate(row) if mark in _WRITES), word):
            new = stack[place] if slot else read[0] if is_move and read else _Contents(owner, is_move)
            if before[k : k + 1].strip():
                registers[k].pass_to(new, is_accumulator=row[k] == "x" and opcode.endswith("MMA"))
            registers[k] = new
        is_new_line = not steps or steps[-1][0] != loc
        if opcode not in _WAITS and (is_new_line or len(row) - row.count(" ") > len(steps[-1][2])):
            live = [registers[k] for k, mark in enumerate(row) if mark != " "]
            steps[len(steps) - (not is_new_line) :] = [(loc, each.mnemonic[0], live)]
        before = row
    return LiveRanges(
        [Step(loc, opcode, Counter(each.owner for each in live)) for loc, opcode, live in steps],
        Counter(each.owner for each in spilled * _REGISTER_BYTES),
    )


def ranges_of_tiles(compiled: CompiledKernel, function: Op) -> LiveRanges:
    """For a function of Tile IR. It waits for ptxas, and needs nvdisasm."""
    if "sass" not in compiled.stages:
        raise DeviceError(f"live ranges are read from SASS, and {compiled.target.name} has none")
    source, binary = compiled.generated, compiled.binary
    symbol = source.entry_names[function.attrs["name"]]
    return live_ranges(
        sass.instructions(binary, symbol, None),
        sass.live_registers(binary, symbol, None),
        dict(enumerate(ptx_locations(source.origin, binary.ptx), 1)).get,
        Writers(function.region.ops).name,
    )
