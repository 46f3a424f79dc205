"""Decides how each load that feeds a dot reaches shared memory, and says why if it is not the best way.

    %a = tile.load %A, ... {axes=[0, 1]}   ->   ... {axes=[0, 1], copy="tma", stages=4, producer=true}

`schedule` writes the decisions down, and `multibuffer` carries them out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from tileexplore.ir.core import Constant, Op, Value, free_values, users
from tileexplore.ir.ops import OPS, is_pure
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import (
    VECTOR_BYTES,
    Window,
    changing_storage,
    facts_of,
    global_vector,
    read_storage,
    storage,
    vector_limits,
    window_of,
    written_storage,
)
from tileexplore.ir.query.prune import prune
from tileexplore.ir.query.ranges import Ranges
from tileexplore.passes.context import Context
from tileexplore.passes.graph.align_slices import why_no_clipping

TMA_MAX_RANK = 5
SWIZZLE_ROWS = 8
SMALLEST_ASYNC_COPY = 4  # bytes


@dataclass(frozen=True)
class Staging:
    copy: str  # "tma" or "cp.async"
    producer: bool
    runs_ahead: bool  # of the loop that uses it, so it needs several stages


def why_no_tma(window: Window, ranges: Ranges) -> str | None:
    name, facts = window.tensor.name, facts_of(window.tensor)
    reason, vector = min(vector_limits(window, ranges).items(), key=lambda limit: limit[1])
    if vector * window.tensor.dtype.itemsize < VECTOR_BYTES:
        return reason
    if not facts.forward:
        return f"{name} is empty, reversed or broadcast"
    if facts.huge or len(window.origin) > TMA_MAX_RANK:
        return f"{name} has more than {TMA_MAX_RANK} axes, or one longer than 2**30"
    if len(window.axes) != 2 or window.tile.shape[1 - (window.contiguous_axis or 0)] % SWIZZLE_ROWS:
        return f"the tile's rows are not a multiple of {SWIZZLE_ROWS}"
    return why_no_clipping(window, ranges)


def only_feeds_dots(value: Value, used_by: Mapping[Value, list[Op]]) -> bool:
    return all(
        user.name == "tile.dot" and user.operand("acc") is not value for user in used_by.get(value, ())
    )


def index_slice(loop: Op, values: Sequence[Value]) -> list[Op] | None:
    """The loop's ops that compute these values, if they can do so for any iteration, ahead of time."""
    needed, wanted = [], set(values)
    for op in reversed(loop.region.body):
        if not wanted.isdisjoint(op.results):
            if not is_pure(op) or any(result.is_tile for result in op.results):
                return None
            needed.append(op)
            wanted.update(free_values([op]))
    return needed[::-1] if wanted.isdisjoint(loop.region.params[1:]) else None


def plan_staging(
    grid: Op, on_tensor_cores: Collection[Op], may_specialize: bool, ranges: Ranges, context: Context
) -> dict[Op, Staging]:
    if not context.target.has("cp.async"):
        return {}
    used_by, changing = users(grid.region.ops), changing_storage(grid)
    stored = written_storage(op for op in grid.walk() if not op.regions and op.name != "mesh.copy")
    peers = {op.result for op in grid.walk() if op.name == "mesh.peer"}
    loads = [found for found in _global_loads(grid.region.ops, ()) if only_feeds_dots(found.result, used_by)]
    # A producer would run past the waits that make such a tensor ready.
    handed_over = {
        found.load for found in loads if storage(found.load.operand("tensor")) in changing - stored
    }
    can_issue_all = cache(lambda: _producer_can_issue({found.load for found in loads}, grid, changing))
    plans = {}
    for load, around, following in loads:
        tensor, dots = load.operand("tensor"), used_by.get(load.result, ())
        tma = (
            context.target.has("tma") and tensor not in peers and all(dot in on_tensor_cores for dot in dots)
        )
        if storage(tensor) in stored:
            obstacle = f"the grid also writes {tensor.name}, or an argument that overlaps it"
        elif load in handed_over and _synchronises_before_use(load, following):
            obstacle = "a put, signal or wait comes between it and its dot"
        else:
            obstacle = None
        if copy := _choose_copy(load, obstacle, tma, ranges, context):
            producer = copy == "tma" and may_specialize and not handed_over
            producer = producer and (can_issue_all() or _producer_can_issue({load}, grid, changing))
            in_loop = any(op.name != "scf.if" for op in around)
            why = None if producer or not in_loop else _why_no_prefetch(load, around[-1], load in handed_over)
            if why:
                context.note(
                    "pipeline", f"{_name(load)} is not loaded ahead of its use: {why}", load, load.result.name
                )
            plans[load] = Staging(copy, producer, in_loop and not why)
    return plans


def _name(load: Op) -> str:
    return load.result.name or f"the tile of {load.operand('tensor').name}"


class _Found(NamedTuple):
    load: Op
    around: tuple[Op, ...]  # loops and branches, outermost first
    following: Sequence[Op]  # in its own region

    @property
    def result(self) -> Value:
        return self.load.result


def _global_loads(ops: Sequence[Op], around: tuple[Op, ...]) -> Iterator[_Found]:
    for position, op in enumerate(ops):
        if op.name == "tile.load" and op.operand("tensor").is_global and op.result.is_tile:
            yield _Found(op, around, ops[position + 1 :])
        for region in op.regions:
            yield from _global_loads(region.ops, (*around, op))


def _synchronises_before_use(load: Op, following: Sequence[Op]) -> bool:
    """A staged load is put off until its first use."""
    return any(map(synchronises, takewhile(lambda op: load.result not in free_values([op]), following)))


def _choose_copy(load: Op, obstacle: str | None, tma: bool, ranges: Ranges, context: Context) -> str | None:
    window, fill = window_of(load), load.operand("fill")
    vector = global_vector(window, ranges, context.options.vector)
    width = vector * window.tensor.dtype.itemsize
    asked = f"vector={context.options.vector} was asked for"
    narrow = next((why for why, limit in vector_limits(window, ranges).items() if limit == vector), asked)
    copy, why = "cp.async", narrow if width < VECTOR_BYTES else None
    if obstacle:
        copy, why = "", obstacle
    elif fill != Constant(0, fill.dtype):
        copy, why = "", "asynchronous copies can fill only with 0"
    elif width < SMALLEST_ASYNC_COPY or window.contiguous_axis is None:
        copy = ""
    elif tma and not (why := why or why_no_tma(window, ranges)):
        copy = "tma"
    if why:
        best = "TMA" if tma else "16-byte cp.async"
        taken = f"{width}-byte cp.async" if copy else "plain loads"
        context.note(
            "slow-path", f"{_name(load)} is read with {taken}, not {best}: {why}", load, load.result.name
        )
    return copy or None


def _why_no_prefetch(load: Op, parent: Op, is_handed_over: bool) -> str | None:
    if is_handed_over and synchronises(parent):
        return "its loop also puts, signals or waits. Do that in an outer loop"
    is_counted = (
        parent.name == "scf.for" and isinstance(step := parent.operand("step"), Constant) and step.value != 0
    )
    if is_counted and index_slice(parent, load.args) is not None:
        return None
    return "it is under a branch, or its origin depends on more than the loop's index"


def _producer_can_issue(loads: set[Op], grid: Op, written: set[Value | int]) -> bool:
    """One thread must find the origins alone: from scalars, and arguments that stay as they are."""
    needed = [
        op for top in prune(grid.region.ops, loads.__contains__) for op in top.walk() if op not in loads
    ]
    return all(
        not any(result.is_tile for result in op.results)
        and OPS[op.name].removable
        and (op.regions or not read_storage([op]) & written)
        for op in needed
    )
