"""Predicted wavefronts of every shared-memory access, from the address of each lane.

TMA and wgmma reach shared memory without lanes, in layouts that do not conflict, so they have no entry.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.memory.lanes import KINDS, coordinates, inside, instruction_of, window_lanes
from tileexplore.analysis.memory.visits import representative_origins
from tileexplore.analysis.subject import Subject
from tileexplore.errors import Location
from tileexplore.hardware.banks import INACTIVE, INSTRUCTIONS, BankRule
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import WINDOW_OPS
from tileexplore.linear.digits import OFFSET
from tileexplore.passes.shared.swizzle import bank_instruction


@dataclass(frozen=True)
class BankLane:
    lane: int
    address: int  # in bytes, from the start of the block's shared memory
    cell: tuple[int, ...]  # of the buffer (or of its slot): the first of the lane's vector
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
    """One execution of one op by a block. Arrays are by (warp, instruction, lane or phase)."""

    addresses: Any
    cells: Sequence[Any]
    costs: Any
    wavefronts: int
    ideal: int


@dataclass(frozen=True, eq=False)
class BankReport:
    """One line's accesses of one kind to one buffer; unrolled steps are taken together."""

    function: str
    loc: Location | None
    tile: str | None  # the user's name
    buffer: str  # the IR's name
    shape: tuple[int, ...]  # that the lanes' cells index
    kind: str  # "load", "store", "atomic" or "copy"
    instruction: str
    vector: int  # cells at each lane's address
    wavefronts: int  # in all blocks
    ideal: int
    instructions: int
    ops: tuple[Op, ...] = field(repr=False)  # the worst first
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
        queues: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for lane, address in active:
            queue = queues[served[lane], address // rule.word % rule.count]
            queue.setdefault(address // rule.word, len(queue))
        lanes = []
        for lane, address in active:
            word, phase = address // rule.word, served[lane]
            queue = queues[phase, word % rule.count]
            banks = tuple((word + i) % rule.count for i in range(-(-self.lane_bytes // rule.word)))
            cell = tuple(int(index[warp, step, lane]) for index in self.pattern.cells)
            lanes.append(BankLane(lane, address, cell, banks, phase, queue[word], len(queue) > 1))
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


def shared_pattern(op: Op, warps: int, target: Target, origin: Sequence[int], address: int) -> Pattern:
    """`address` is the buffer's. A cp.async writes its whole buffer, wherever its source is."""
    buffer, lanes = op.args[0], window_lanes(op, warps, target.lanes)
    rank, instruction = len(buffer.shape), bank_instruction(instruction_of(op))
    origin, axes = ([0] * rank, range(rank)) if op.name == "tile.cp_async" else (origin, op.attrs["axes"])
    cells = coordinates(lanes, origin, axes)
    gives_address = np.arange(target.lanes) < (INSTRUCTIONS[instruction].lanes or target.lanes)
    active = lanes.active & inside(cells, buffer.shape) & gives_address
    offsets = buffer.layout.apply(dict(enumerate(cells)), OFFSET)
    addresses = np.where(active, address + offsets * buffer.dtype.itemsize, INACTIVE)
    costs = _costs(target.banks, instruction, addresses.reshape(-1, target.lanes)).reshape(
        *active.shape[:2], -1
    )
    return Pattern(addresses, cells, costs, int(costs.sum()), int(np.count_nonzero(costs)))


def bank_reports(subject: Subject) -> list[BankReport]:
    """In program order."""
    groups: dict[tuple[Op, Location | None, Op, str], list[Op]] = defaultdict(list)
    for function, op in subject.ops(*WINDOW_OPS, "tile.cp_async"):
        if op.args[0].space == "shared":
            groups[function, op.loc, subject.allocation(op.args[0]), instruction_of(op)].append(op)
    return [_report(subject, function, ops) for (function, *_), ops in groups.items()]


def _report(subject: Subject, function: Op, ops: list[Op]) -> BankReport:
    target, warps = subject.target, function.attrs["warps"]
    patterns: dict[tuple[Op, tuple[int, ...], int], Pattern] = {}
    counts: dict[object, float] = defaultdict(float)
    for op in ops:
        for visit, count in subject.visits_of(op).items():
            is_copy = op.name == "tile.cp_async"
            origins = [()] if is_copy else representative_origins(op, visit.origin, subject.ranges)
            for origin in origins:
                key = (op, origin, visit.address % target.banks.row_bytes)
                if key not in patterns:
                    patterns[key] = shared_pattern(op, warps, target, origin, visit.address)
                counts[key] += count / len(origins)
    totals = sum(
        np.array([found.wavefronts, found.ideal, np.count_nonzero(found.costs.any(axis=2))]) * counts[key]
        for key, found in patterns.items()
    )
    (op, *_), worst = max(patterns.items(), key=lambda p: (p[1].wavefronts - p[1].ideal, p[1].wavefronts))
    buffer = op.args[0]
    wavefronts, ideal, instructions = (round(total) for total in np.asarray(totals).tolist())
    return BankReport(
        function=function.attrs["name"],
        loc=op.loc,
        tile=subject.tile_name(buffer),
        buffer=subject.allocation(buffer).result.name,
        shape=buffer.shape,
        kind=KINDS[op.name],
        instruction=instruction_of(op),
        vector=op.attrs.get("vector", 1),
        wavefronts=wavefronts,
        ideal=ideal,
        instructions=instructions,
        ops=(op, *(other for other in ops if other is not op)),
        pattern=worst,
        rule=target.banks,
    )
