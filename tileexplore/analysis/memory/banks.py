"""The wavefronts of every shared-memory access, from the address of each lane."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import Location
from tileexplore.hardware.banks import INACTIVE, INSTRUCTIONS, BankRule
from tileexplore.passes.shared.swizzle import bank_instruction
from tileexplore.records import Access, Buffer, Site


@dataclass(frozen=True)
class BankLane:
    lane: int
    address: int  # in bytes, from the start of the block's shared memory
    cell: tuple[int, ...]  # of the buffer (or of its stage): the first element of the lane's vector
    banks: tuple[int, ...]
    phase: int
    wavefront: int  # of its phase, from 0; lanes that read one word share theirs
    collides: bool  # another lane of the phase wants another word of its bank


@dataclass(frozen=True)
class BankInstruction:
    """One instruction of one warp."""

    warp: int
    step: int
    lanes: tuple[BankLane, ...]  # those that take part
    phases: tuple[int, ...]  # the wavefronts that each takes

    @property
    def wavefronts(self) -> int:
        return sum(self.phases)

    @property
    def ideal(self) -> int:
        return sum(map(bool, self.phases))

    @property
    def collision(self) -> tuple[BankLane, ...]:
        """The lanes of the fullest bank of the slowest phase; none if there is no conflict."""
        last = max(self.lanes, key=lambda lane: lane.wavefront, default=None)
        if last is None or not last.collides:
            return ()
        return tuple(lane for lane in self.lanes if (lane.phase, lane.banks) == (last.phase, last.banks))


class Pattern(NamedTuple):
    """One execution of one site by a block. Arrays are by (warp, instruction, lane or phase)."""

    addresses: Any
    elements: Sequence[Any]
    costs: Any
    wavefronts: int
    ideal: int


@dataclass(frozen=True, eq=False)
class BankReport:
    """One line's accesses of one kind to one buffer; unrolled steps are taken together."""

    function: str
    loc: Location | None
    tile: str | None  # the user's name
    buffer: Buffer = field(repr=False)
    kind: str  # "load", "store", "atomic" or "copy"
    instruction: str
    vector: int  # elements at each lane's address
    wavefronts: int  # in all blocks
    ideal: int
    instructions: int
    sites: tuple[Site, ...] = field(repr=False)  # the worst first
    pattern: Pattern = field(repr=False)  # the worst execution
    rule: BankRule = field(repr=False)

    @property
    def lane_bytes(self) -> int:
        return INSTRUCTIONS[bank_instruction(self.instruction)].lane_bytes

    @property
    def has_conflict(self) -> bool:
        return self.pattern.wavefronts > self.pattern.ideal

    @property
    def worst(self) -> BankInstruction:
        costs = self.pattern.costs
        extra = costs.sum(axis=2) - np.count_nonzero(costs, axis=2) + costs.any(axis=2)
        return self.at(*divmod(int(extra.argmax()), extra.shape[1]))

    def at(self, warp: int, step: int) -> BankInstruction:
        """Any instruction of the worst execution."""
        row, rule, op = self.pattern.addresses[warp, step], self.rule, bank_instruction(self.instruction)
        served = rule.lane_phases(op, row[None])[0].tolist()
        active = [(lane, address) for lane, address in enumerate(row.tolist()) if address != INACTIVE]
        takes_turns = INSTRUCTIONS[op].takes_turns
        queues: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for lane, address in active:
            queue = queues[served[lane], address // rule.word % rule.count]
            queue.setdefault(lane if takes_turns else address // rule.word, len(queue))
        lanes = []
        for lane, address in active:
            word, phase = address // rule.word, served[lane]
            queue = queues[phase, word % rule.count]
            banks = tuple((word + i) % rule.count for i in range(-(-self.lane_bytes // rule.word)))
            element = tuple(int(index[warp, step, lane]) for index in self.pattern.elements)
            wavefront = queue[lane if takes_turns else word]
            lanes.append(BankLane(lane, address, element, banks, phase, wavefront, len(queue) > 1))
        count = max(served[: INSTRUCTIONS[op].lanes]) + 1
        phases = tuple(self.pattern.costs[warp, step, :count].tolist())
        return BankInstruction(warp, step, tuple(lanes), phases)


def _costs(rule: BankRule, instruction: str, rows: Any) -> Any:
    """Most instructions repeat another's pattern some whole words away, and are costed once."""
    last_word = rows.max(axis=1, keepdims=True) // rule.word * rule.word
    shifted = np.where(rows == INACTIVE, rule.word, rows - last_word)
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(row.tobytes(), position) for position, row in enumerate(shifted)]
    distinct = list(firsts.values())
    return rule.phase_costs(instruction, rows[distinct])[np.searchsorted(distinct, alike)]


def _pattern(access: Access, rule: BankRule) -> Pattern:
    instruction, (warps, steps, lanes) = bank_instruction(access.instruction), access.addresses.shape
    gives_address = np.arange(lanes) < (INSTRUCTIONS[instruction].lanes or lanes)
    addresses = np.where(access.active & gives_address, access.addresses, INACTIVE)
    costs = _costs(rule, instruction, addresses.reshape(-1, lanes)).reshape(warps, steps, -1)
    return Pattern(addresses, access.elements, costs, int(costs.sum()), int(np.count_nonzero(costs)))


def bank_reports(accesses: Iterable[Access], rule: BankRule) -> list[BankReport]:
    """In the order of the accesses. Those to global memory are passed over."""
    groups: dict[object, list[Access]] = defaultdict(list)
    for each in accesses:
        if each.buffer.space == "shared":
            groups[each.site.function, each.site.loc, each.buffer.id, each.instruction].append(each)
    return [_report(group, rule) for group in groups.values()]


def _report(accesses: list[Access], rule: BankRule) -> BankReport:
    patterns = {access: _pattern(access, rule) for access in accesses}
    totals = sum(
        np.array([found.wavefronts, found.ideal, np.count_nonzero(found.costs.any(axis=2))]) * access.weight
        for access, found in patterns.items()
    )
    worst, pattern = max(patterns.items(), key=lambda p: (p[1].wavefronts - p[1].ideal, p[1].wavefronts))
    wavefronts, ideal, instructions = (round(total) for total in np.asarray(totals).tolist())
    return BankReport(
        function=worst.site.function,
        loc=worst.site.loc,
        tile=worst.buffer.label,
        buffer=worst.buffer,
        kind=worst.kind,
        instruction=worst.instruction,
        vector=worst.lane_bytes // worst.buffer.itemsize,
        wavefronts=wavefronts,
        ideal=ideal,
        instructions=instructions,
        sites=tuple(dict.fromkeys(access.site for access in (worst, *accesses))),
        pattern=pattern,
        rule=rule,
    )
