"""Decides how each tile that a dot needs reaches shared memory, and says why if it is not the best way.

    %a = tile.load %A, ... {axes=[0, 1]}   ->   ... {axes=[0, 1], copy="tma", stages=4, producer=true}
    %b = tile.gather %B, ...               ->   ... {copy="cp.async", stages=4, producer=true}

One copy serves all of a tile's uses. A producer also brings the other tiles that a loop of dots loads.
`schedule` writes the decisions down, and `multibuffer` carries them out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tileexplore.hardware.mma import Mma
from tileexplore.ir.core import Constant, Op, free_values, users
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import (
    VECTOR_BYTES,
    Window,
    changing_storage,
    facts_of,
    global_vector,
    read_storage,
    storage,
    tightest_limit,
    tile_bytes,
    vector_limits,
    window_of,
    written_storage,
)
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.ir.query.runs import Runs
from tileexplore.ir.query.uses import index_slice, is_global_read, operand_uses
from tileexplore.passes.context import Context
from tileexplore.passes.graph.align_slices import TMA_TARGET_ALIGNMENT, starts_early, why_no_clipping
from tileexplore.passes.layouts.groups import find_cheap
from tileexplore.passes.schedule.matrix import dot_sizes, warpgroup_split
from tileexplore.passes.shared.buffer_layouts import TMA_MAX_BOX

TMA_MAX_RANK = 5
SWIZZLE_ROWS = 8
SMALLEST_ASYNC_COPY = 4  # bytes
SMALLEST_STAGED_TILE = 128  # bytes, of one that no dot takes
GATHERING_WARPS = 4  # of a producer


@dataclass(frozen=True)
class Staging:
    copy: str  # "tma" or "cp.async"
    producer: bool
    runs_ahead: bool  # of the loop that uses it, so it needs several stages


def why_no_tma(window: Window, ranges: Ranges, is_load: bool = True) -> str | None:
    name, facts = window.tensor.name, facts_of(window.tensor)
    reason, vector = tightest_limit(window, ranges)
    if vector * window.tensor.dtype.itemsize < VECTOR_BYTES:
        return reason
    if not facts.forward:
        return f"{name} is empty, reversed or broadcast"
    if facts.huge or len(window.origin) > TMA_MAX_RANK:
        return f"{name} has more than {TMA_MAX_RANK} axes, or one longer than 2**30"
    if len(window.axes) == 1 and window.tile.shape[0] > TMA_MAX_BOX and tile_bytes(window.tile) % 128:
        return f"a tile of more than {TMA_MAX_BOX} elements must be a multiple of 128 bytes"
    if len(window.axes) > 2:
        return "the tile has more than two axes"
    if len(window.axes) == 2 and window.tile.shape[1 - (window.contiguous_axis or 0)] % SWIZZLE_ROWS:
        return f"the tile's rows are not a multiple of {SWIZZLE_ROWS}"
    return why_no_clipping(window, ranges) if is_load else None


class _Found(NamedTuple):
    load: Op  # or gather
    around: tuple[Op, ...]  # loops and branches, outermost first
    following: Sequence[Op]  # in its own region

    @property
    def loop(self) -> Op | None:
        return next((op for op in reversed(self.around) if op.name != "scf.if"), None)


def _global_loads(ops: Sequence[Op], around: tuple[Op, ...]) -> Iterator[_Found]:
    for position, op in enumerate(ops):
        if is_global_read(op) and op.result.is_tile:
            yield _Found(op, around, ops[position + 1 :])
        for region in op.regions:
            yield from _global_loads(region.ops, (*around, op))


class Stager:
    """For one grid. `mmas` has each dot's tensor-core instruction, if it has one."""

    def __init__(
        self, grid: Op, mmas: Mapping[Op, Mma | None], warps: int, ranges: Ranges, context: Context
    ) -> None:
        self.grid, self.mmas, self.ranges, self.context = grid, mmas, ranges, context
        self.warps = warps
        self.runs, self.used_by = Runs([grid], ranges), users(grid.region.ops)
        self.changing = changing_storage(grid)
        self.stored = written_storage(op for op in grid.walk() if not op.regions and op.name != "mesh.copy")
        self.peers = {op.result for op in grid.walk() if op.name == "mesh.peer"}
        target = context.target
        may_specialize = context.options.specialize is not False
        self.spare_warps = (target.max_threads_per_block // target.lanes - warps) * may_specialize

    def plan(self) -> dict[Op, Staging]:
        if not self.context.target.has("cp.async") or not self.mmas:
            return {}
        loads = list(_global_loads(self.grid.region.ops, ()))
        self.operands = [found for found in loads if self.dots(found.load)]
        plans = {found.load: plan for found in self.operands if (plan := self.plan_operand(found))}
        served = {found.loop for found in self.operands if found.load in plans and plans[found.load].producer}
        for found in loads:
            if (
                found.loop
                and found.loop in served
                and not self.dots(found.load)
                and self.rides_along(found.load)
            ):
                plans[found.load] = Staging("tma", True, True)
        return plans

    def dots(self, load: Op) -> list[Op]:
        return [use.dot for use in operand_uses(load.result, self.used_by)]

    def is_handed_over(self, load: Op) -> bool:
        """By another block. A producer would run past the waits that make such a tensor ready."""
        return storage(load.operand("tensor")) in self.changing - self.stored

    def plan_operand(self, found: _Found) -> Staging | None:
        load, mmas = found.load, [self.mmas[dot] for dot in self.dots(found.load)]
        if not (copy := self.choose_copy(found, all(mmas))):
            return None
        if (
            load.name == "tile.gather"
        ):  # mma.sync leaves its warps time to copy, and the SM room for more blocks
            wants_producer = all(mma and mma.is_async for mma in mmas) and self.spare_warps >= GATHERING_WARPS
        else:
            wants_producer = copy == "tma" and self.spare_warps > 0
        wants_producer = wants_producer and not any(self.is_handed_over(each.load) for each in self.operands)
        producer = wants_producer and (self.can_issue_all or self.can_issue({load}))
        why = self.why_no_prefetch(found) if found.loop and not producer else None
        if why:
            self.context.fall_back("prefetch", load, why)
        return Staging(copy, producer, bool(found.loop) and not why)

    def rides_along(self, load: Op) -> bool:
        """Whether the producer should bring a tile that only registers need, such as packed weights."""
        tensor = load.operand("tensor")
        return (
            load.name == "tile.load"
            and tile_bytes(load.result) >= SMALLEST_STAGED_TILE
            and load.result not in self.cheap
            and storage(tensor) not in self.changing
            and self.ranges.is_argument(tensor)
            and _fills_with_zero(load)
            and self.context.options.vector is None
            and not self.why_no_tma(load)
            and self.can_issue({load})
        )

    def why_no_tma(self, load: Op) -> str | None:
        window = window_of(load)
        if starts_early(window, self.ranges) and self.has_cut_rows(window):
            return f"the origin may lie before the slice of {window.tensor.name}; write max(origin, 0)"
        return why_no_tma(window, self.ranges)

    def has_cut_rows(self, window: Window) -> bool:
        """Whether a stage will lie in panels too narrow for TMA to fill row by row."""
        axis, parts = window.contiguous_axis or 0, [1]
        for dot, operand, transposed in operand_uses(window.tile, self.used_by):
            if (mma := self.mmas[dot]) and mma.reads_shared and axis ^ transposed == operand:
                parts.append((warpgroup_split(mma, *dot_sizes(dot)[:2], self.warps) or (1, 1))[operand])
        row = window.tile.shape[axis] * window.tile.dtype.itemsize
        return self.context.options.swizzle == "none" or any(row // n % TMA_TARGET_ALIGNMENT for n in parts)

    def obstacle(self, found: _Found) -> str | None:
        """To any asynchronous copy."""
        load, tensor = found.load, found.load.operand("tensor")
        if storage(tensor) in self.stored:
            return f"the grid also writes {tensor.name}, or an argument that overlaps it"
        before_use = takewhile(lambda op: load.result not in free_values([op]), found.following)
        if self.is_handed_over(load) and any(map(synchronises, before_use)):  # a copy is put off until then
            return "a put, signal or wait comes between it and its dot"
        return None if _fills_with_zero(load) else "asynchronous copies can fill only with 0"

    def choose_copy(self, found: _Found, on_tensor_cores: bool) -> str | None:
        load, tensor, asked = found.load, found.load.operand("tensor"), self.context.options.vector
        tma = self.context.target.has("tma") and on_tensor_cores and tensor not in self.peers
        if load.name == "tile.gather":
            tma, (axis, vector, narrow) = False, self.runs.rows(load, asked)
            if axis is not None and load.result.shape[axis] * tensor.dtype.itemsize % VECTOR_BYTES:
                axis, narrow = None, f"its rows are not a multiple of {VECTOR_BYTES} bytes long"
        else:
            window = window_of(load)
            axis, vector = window.contiguous_axis, global_vector(window, self.ranges, asked)
            limits = vector_limits(window, self.ranges).items()
            narrow = next((why for why, limit in limits if limit == vector), f"vector={asked} was asked for")
        width = vector * tensor.dtype.itemsize
        copy, why = "cp.async", narrow if width < VECTOR_BYTES else None
        if obstacle := self.obstacle(found):
            copy, why = "", obstacle
        elif width < SMALLEST_ASYNC_COPY or axis is None:
            copy = ""
        elif tma and not (why := why or self.why_no_tma(load)):
            copy = "tma"
        if why:
            best = "TMA" if tma else "16-byte cp.async"
            taken = f"{width}-byte cp.async" if copy else "plain loads"
            self.context.fall_back("copy", load, why, taken, best)
        return copy or None

    def why_no_prefetch(self, found: _Found) -> str | None:
        parent = found.around[-1]
        if self.is_handed_over(found.load) and synchronises(parent):
            return "its loop also puts, signals or waits. Do that in an outer loop"
        if parent.name != "scf.for":
            return "it is under a branch, or in a while loop"
        if not isinstance(step := parent.operand("step"), Constant) or step.value == 0:
            return "its loop's step is not a constant"
        needed = index_slice(parent, found.load.args, self.changing)
        if needed is None or any(each.load in needed for each in self.operands):
            return "where it reads depends on what the loop computes or writes"
        return None

    @cached_property
    def cheap(self) -> set[object]:
        return set(find_cheap(self.grid.region.ops))

    @cached_property
    def can_issue_all(self) -> bool:
        return self.can_issue({found.load for found in self.operands})

    def can_issue(self, loads: set[Op]) -> bool:
        """Each thread of a producer must find its addresses alone, from arguments that stay as they are."""
        needed = [op for top in prune(self.grid.region.ops, loads.__contains__) for op in top.walk()]
        read = {arg for op in needed for arg in op.args}
        may_gather = any(load.name == "tile.gather" for load in loads)
        return all(
            op.result not in read
            if op in loads
            else all(not result.is_tile or (may_gather and result in self.cheap) for result in op.results)
            and OPS[op.name].removable
            and (op.regions or not read_storage([op]) & self.changing)
            for op in needed
        )


def _fills_with_zero(load: Op) -> bool:
    return load.operand("fill") == Constant(0, load.result.dtype)
