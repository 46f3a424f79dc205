"""From the accesses of PTX to those of the SASS, by the PTX line that ptxas records for each instruction.

ld.shared.f32 %f1, [%r1]        LDS.128 R4, [R1]      the first is widened, to its aligned 16 bytes
ld.shared.f32 %f2, [%r1+4]                            those that it took in have no instruction
ld.shared.v4.f32 ..., [%r2]     LDS R8, [R2]          one that is partly used is narrowed, or split
                                LDS R9, [R2+0x8]
@%p1 ld.shared.b32 %r3, [%r4]   LDS R10, [R4]         where the result is undefined anyway, a guard may go
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tileexplore.foreign import sass
from tileexplore.records import Access
from tileexplore.sim.ptx import Module
from tileexplore.sim.ptx.text.syntax import leaves

_PLAIN = {"LDS", "STS", "LDG", "STG", "LD", "ST"}
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_ADDRESS = re.compile(r"\[([^][]*?)(?:\+?(-?0x[0-9a-f]+))?\](?!\[)")


class Piece(NamedTuple):
    size: int
    offset: int  # as the instruction writes it
    base: str
    block: int  # of straight-line code
    is_guarded: bool


class MachineAccesses:
    def __init__(self, module: Module, instructions: Sequence[sass.Instruction]) -> None:
        self._module = module
        self._pieces: dict[int, list[Piece]] = defaultdict(list)  # by PTX line
        self._opened_by: list[int] = [0]  # for each block, the PTX line of the branch that may skip it
        for each in instructions:
            name, *modifiers = each.mnemonic
            if each.label:
                self._opened_by.append(0)
            if name in _PLAIN and (address := _ADDRESS.search(each.text)):
                size = next((_BYTES[word] for word in modifiers if word in _BYTES), 4)
                place = int(address[2] or "0", 16), address[1], len(self._opened_by) - 1
                self._pieces[each.ptx_line].append(Piece(size, *place, bool(each.guard)))
            if name in ("BRA", "EXIT", "CALL", "RET", "BAR"):
                self._opened_by.append(each.ptx_line if each.guard else 0)

    def unguarded(self) -> frozenset[int]:
        """The PTX lines of guarded loads that all lanes make."""
        loads = [each for each in self._module.instructions if each.guard and each.opcode == "ld"]
        bare = [each for each in loads if self._is_bare(each.line)]
        if not bare:
            return frozenset()
        firsts = (
            each.operands[0] for each in self._module.instructions if each.operands and each.opcode != "st"
        )
        writes = Counter(id(register) for operand in firsts for register in leaves(operand))
        return frozenset(
            each.line for each in bare if all(writes[id(r)] == 1 for r in leaves(each.operands[0]))
        )

    def _is_bare(self, line: int) -> bool:
        """With no predicate, and behind no branch that its own guard became."""
        pieces = self._pieces.get(line, ())
        return bool(pieces) and not any(
            each.is_guarded or self._opened_by[each.block] == line for each in pieces
        )

    def of(self, accesses: Sequence[Access]) -> Iterator[Access]:
        by_site: dict[int, list[Access]] = defaultdict(list)
        for each in accesses:
            by_site[each.site.id].append(each)
        lines = Counter(each.line for each in self._module.instructions if each.opcode in ("ld", "st"))
        for site, own in by_site.items():
            line = self._module.instructions[site].line
            if not re.fullmatch(r"(ld|st)\.b\d+", own[0].instruction) or lines[line] > 1:
                yield from own
            elif pieces := self._pieces.get(line):
                yield from _as_pieces(own, pieces)


def _as_pieces(accesses: Sequence[Access], pieces: Sequence[Piece]) -> Iterator[Access]:
    """ptxas may have unrolled a loop, so one PTX instruction can have many copies."""
    size, first = accesses[0].lane_bytes, max(pieces, key=lambda each: each.size)
    if first.size == size:
        yield from accesses
    elif first.size > size:
        yield from _widened(accesses, first.size, has_remainder=any(each.size == size for each in pieces))
    else:
        near = (each for each in pieces if (each.block, each.base) == (first.block, first.base))
        parts = {each.offset: each.size for each in near if each.offset // size == first.offset // size}
        for offset, part in parts.items():
            yield from (_moved(each, offset % size, part) for each in accesses)


def _widened(accesses: Sequence[Access], size: int, has_remainder: bool) -> Iterator[Access]:
    """If it took in other iterations, it ran at several places within the wide access. One stands for all."""
    places: dict[int, list[Access]] = defaultdict(list)
    totals: dict[int, float] = defaultdict(float)
    for each in accesses:
        active = np.broadcast_to(each.active, each.addresses.shape)
        within = np.where(active, each.addresses % size, -1).max(axis=2, keepdims=True)
        for place in np.unique(within[within >= 0]).tolist():
            places[place].append(replace(each, active=active & (within == place)))
            totals[place] += each.weight * np.count_nonzero(within == place)
    if not places:
        return
    chosen = (min if has_remainder else max)(totals, key=totals.__getitem__)
    yield from (_moved(each, -chosen, size) for each in places[chosen])
    for place, own in places.items():
        if has_remainder and (left := 1 - totals[chosen] / totals[place]):
            yield from (replace(each, weight=each.weight * left) for each in own)


def _moved(access: Access, distance: int, size: int) -> Access:
    buffer, elements = access.buffer, list(access.elements)
    if elements:
        elements[buffer.contiguous_axis] = elements[buffer.contiguous_axis] + distance // buffer.itemsize
    return replace(
        access,
        instruction=f"{access.instruction[:2]}.b{8 * size}",
        lane_bytes=size,
        addresses=access.addresses + distance,
        elements=elements,
    )
