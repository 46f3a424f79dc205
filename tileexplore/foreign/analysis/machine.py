"""From the accesses of PTX to those of the SASS, by the PTX line that ptxas records for each instruction.

ld.shared.f32 %f1, [%r1]        LDS.128 R4, [R1]      the first is widened, to its aligned 16 bytes
ld.shared.f32 %f2, [%r1+4]                            those that it took in have no instruction
ld.shared.v4.f32 ..., [%r2]     LDS R8, [R2]          one that is partly used is narrowed, or split
                                LDS R9, [R2+0x8]      so may a merged one be, if it has a gap
@%p1 ld.shared.b32 %r3, [%r4]   LDS R10, [R4]         where the result is undefined anyway, a guard may go
    ld.shared.b32 %r5, [%r6]        @!P0 EXIT             and a load may move behind the guard of its one use
    @%p2 st.global.b32 [%rd1], %r5  LDS R11, [R6]
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tileexplore.codegen.cuda import sass
from tileexplore.records import Access
from tileexplore.sim.ptx import Address, Instruction, Module
from tileexplore.sim.ptx.text.syntax import leaves

_PLAIN = {"LDS", "STS", "LDG", "STG", "LD", "ST"}
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_WIDEST = 16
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
        self._at = {each.line: each for each in module.instructions}
        # An increment is the one atomic that lanes on the same word make together.
        self._serial = {
            e.ptx_line for e in instructions if e.mnemonic[0] == "ATOMS" and "POPC" not in e.mnemonic
        }
        self._opened_by: list[int] = [0]  # for each block, the PTX line of the branch that may skip it
        for each in instructions:
            name, *modifiers = each.mnemonic
            if each.label:
                self._opened_by.append(0)
            if name in _PLAIN and each.guard != "@!PT" and (address := _ADDRESS.search(each.text)):
                size = next((_BYTES[word] for word in modifiers if word in _BYTES), 4)
                place = int(address[2] or "0", 16), address[1], len(self._opened_by) - 1
                self._pieces[each.ptx_line].append(Piece(size, *place, bool(each.guard)))
            if name in ("BRA", "EXIT", "CALL", "RET", "BAR"):
                self._opened_by.append(each.ptx_line if each.guard else 0)

    def unguarded(self) -> frozenset[int]:
        """The PTX lines of guarded loads that all lanes make."""
        instructions = self._module.instructions
        firsts = (each.operands[0] for each in instructions if each.operands and each.opcode != "st")
        writes = Counter(id(register) for operand in firsts for register in leaves(operand))
        return frozenset(
            each.line
            for each in guarded_loads(self._module)
            if self._is_bare(each) and all(writes[id(r)] == 1 for r in leaves(each.operands[0]))
        )

    def _skipped_by(self, piece: Piece) -> Instruction | None:
        """The PTX instruction whose guard became the branch that may skip it."""
        return self._at.get(self._opened_by[piece.block])

    def _is_bare(self, load: Instruction) -> bool:
        """With no predicate, and behind no branch that its guard became."""
        pieces = self._pieces.get(load.line, ())
        guards = (user.guard for user in map(self._skipped_by, pieces) if user)
        return bool(pieces) and not any(each.is_guarded for each in pieces) and load.guard not in guards

    def _sunk_to(self, load: Instruction) -> Instruction | None:
        """A later guarded store, if ptxas has moved the load behind that guard."""
        user = self._skipped_by(self._pieces[load.line][0])
        return user if user and (load.opcode, user.opcode) == ("ld", "st") and user.line > load.line else None

    def of(self, accesses: Sequence[Access]) -> Iterator[Access]:
        by_site: dict[Instruction, list[Access]] = defaultdict(list)
        for each in accesses:
            by_site[self._module.instructions[each.site.id]].append(each)
        lines = Counter(each.line for each in self._module.instructions if each.opcode in ("ld", "st"))
        plain = {site for site in by_site if site.opcode in ("ld", "st") and lines[site.line] == 1}
        gone: dict[object, list[tuple[int, int]]] = defaultdict(list)  # bytes that others may have taken in
        for site in (each for each in plain if each.line not in self._pieces):
            base, offset = _address(site)
            gone[base].append((offset, offset + by_site[site][0].lane_bytes))
        for site, own in by_site.items():
            if site.line in self._serial and own[0].buffer.space == "shared" and own[0].lane_bytes in (4, 8):
                yield from (replace(each, instruction=f"atom.b{8 * each.lane_bytes}") for each in own)
            elif site not in plain:
                yield from own
            elif site.line in self._pieces:
                base, offset = _address(site)
                near = [
                    (low - offset, high - offset) for low, high in gone[base] if abs(low - offset) < _WIDEST
                ]
                if (user := self._sunk_to(site)) and len(own) == 1:
                    own = _where_used(own[0], by_site.get(user, ()))
                yield from _as_pieces(own, self._pieces[site.line], near)


def guarded_loads(module: Module) -> list[Instruction]:
    return [each for each in module.instructions if each.guard and each.name.startswith("ld.shared")]


def _where_used(load: Access, stores: Sequence[Access]) -> list[Access]:
    """A load that is the same each time, with the lanes of each execution of the store that it feeds."""
    if load.addresses.shape[1] > 1:
        return [load]
    return [
        replace(
            load,
            addresses=np.broadcast_to(load.addresses, each.addresses.shape),
            elements=[np.broadcast_to(index, each.addresses.shape) for index in load.elements],
            active=load.active & each.active,
            weight=each.weight,
        )
        for each in stores
    ]


def _address(site: Instruction) -> tuple[object, int]:
    """What its neighbours have in common with it, and its own offset."""
    address = next(each for each in site.operands if isinstance(each, Address))
    return (site.opcode, id(address.base)), address.offset


def _as_pieces(
    accesses: Sequence[Access], pieces: Sequence[Piece], neighbours: Sequence[tuple[int, int]]
) -> Iterator[Access]:
    """ptxas may have unrolled a loop, so there can be many copies of the pieces. The widest stands for all.

    `neighbours` are the bytes, counted from its own, of nearby accesses that have no instruction.
    """
    if not accesses:
        return
    size, widest = accesses[0].lane_bytes, max(pieces, key=lambda each: each.size)
    lows, highs = zip((0, size), *neighbours, strict=True)
    alike = {
        each.offset: each.size for each in pieces if (each.block, each.base) == (widest.block, widest.base)
    }
    reach = min(max(highs) - min(lows), _WIDEST)
    first = min(offset for offset in alike if offset > widest.offset - reach)
    parts = {offset - first: part for offset, part in alike.items() if 0 <= offset - first < reach}
    if len(parts) > 1:
        start = min(low for low in lows if low > -reach) if widest.size >= size else 0
        for offset, part in parts.items():
            yield from (_moved(each, start + offset, part) for each in accesses)
    elif widest.size > size:
        yield from _widened(accesses, widest.size, has_remainder=any(each.size == size for each in pieces))
    else:
        yield from (
            _moved(each, widest.offset % size * (widest.size < size), widest.size) for each in accesses
        )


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
    active = np.broadcast_to(access.active, access.addresses.shape)
    return replace(
        access,
        instruction=f"{access.instruction[:2]}.b{8 * size}",
        lane_bytes=size,
        addresses=np.where(active, (access.addresses + distance) // size * size, 0),
        elements=elements,
    )
