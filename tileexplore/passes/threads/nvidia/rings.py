"""Rules for rings and TMA.

A TMA ring has two mbarriers a stage. "Full" completes when the issuing thread has arrived and the
bytes have landed; "free" when each compute warp has arrived. The n-th use of a stage waits on phase n
of "full", and the n-th fill on phase n - 1 of "free", which for the first fill counts as past.
A ring of gathers has the same two, and its "full" counts the producer's threads as their copies land.
Where blocks multicast, "free" counts the warps of them all, and "full" the bytes of every block's share.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.memory import Window, has_mbarriers, window_of
from tileexplore.ir.types import USUAL_SIDE_LIMIT, HandleType, ScalarType
from tileexplore.linear.digits import OFFSET
from tileexplore.passes.graph.align_slices import starts_early
from tileexplore.passes.schedule.staging import GATHERING_WARPS, SWIZZLE_ROWS
from tileexplore.passes.shared.allocate_shared import MBARRIER_BYTES
from tileexplore.passes.shared.buffer_layouts import TMA_MAX_BOX
from tileexplore.passes.threads.emitter import Emitter, i32, lowers
from tileexplore.passes.threads.nvidia.clusters import Peers, arrive_in
from tileexplore.passes.threads.nvidia.tensor_maps import boxes


class Ring(NamedTuple):
    stages: int
    bytes: int
    barriers: Value | None  # their address, if it has them: all the "full" ones, then the "free" ones
    counters: dict[str, Value]  # how often each step has been taken
    peers: list[Peers]  # that fill each other's stages
    by_tma: bool
    filling: list[Value]  # the stage between an acquire and its commit, where threads copy

    def advance(self, out: Emitter, step: str) -> tuple[Value, Value]:
        """The stage that this step has come to, and the parity of its lap."""
        count = out.value("counter.next", ScalarType(dtypes.uint32), self.counters[step], called="count")
        stage, lap = out.arith("rem", count, self.stages), out.arith("quot", count, self.stages)
        return out.cast(stage, dtypes.int32), out.cast(out.arith("and", lap, 1), dtypes.int32)

    def barrier(self, out: Emitter, stage: Value, free: bool = False) -> Value:
        return out.arith("add", self.first(out, free), _offset(out, stage))

    def first(self, out: Emitter, free: bool) -> Value:
        assert self.barriers is not None
        return out.arith("add", self.barriers, free * self.stages * MBARRIER_BYTES)


def _offset(out: Emitter, stage: Value) -> Value:
    return out.arith("mul", out.cast(stage, dtypes.int32), MBARRIER_BYTES)


@lowers("ring.new", family="nvidia")
def new_ring(out: Emitter, op: Op) -> None:
    name, by_tma = op.result.name, op.attrs["copy"] == "tma"
    fillers = 1 if by_tma else GATHERING_WARPS * out.lanes
    steps = {"ring.acquire": "filled", "ring.wait": "used"} | (
        {"ring.release": "freed"} if has_mbarriers(op) else {}
    )
    counters = {
        step: out.value("counter.new", HandleType("counter"), called=f"{name}_{word}")
        for step, word in steps.items()
    }
    barriers = (
        out.arith("add", out.shared_base, op.attrs["offset"], called=f"{name}_barriers")
        if has_mbarriers(op)
        else None
    )
    peers, blocks = [Peers(*group) for group in op.attrs.get("sharers", ())], op.attrs.get("cluster", 1)
    ring = out.state[op.result] = Ring(
        op.attrs["stages"], op.attrs["bytes"], barriers, counters, peers, by_tma, []
    )
    if has_mbarriers(op):
        with out.only(out.leader):
            # In a loop, ptxas would put a fence before each.
            for place, count in enumerate([fillers] * ring.stages + [out.warps * blocks] * ring.stages):
                out.effect("mbarrier.init", ring.barrier(out, i32(place)), count=count)
            out.effect("fence.proxy.async")


@lowers("ring.acquire", family="nvidia")
def acquire(out: Emitter, op: Op) -> Value:
    ring: Ring = out.state[op.operand("ring")]
    stage, parity = ring.advance(out, op.name)
    if ring.by_tma:
        with out.only(out.leader):
            out.effect("mbarrier.wait", ring.barrier(out, stage, free=True), out.arith("xor", parity, 1))
            out.effect("mbarrier.arrive", ring.barrier(out, stage), bytes=ring.bytes)
    elif ring.barriers:
        out.effect("mbarrier.wait", ring.barrier(out, stage, free=True), out.arith("xor", parity, 1))
        ring.filling.append(stage)
    return out.cast(stage, op.result.dtype)


@lowers("ring.drain", family="nvidia")
def drain(out: Emitter, op: Op) -> None:
    """Waits as one more lap of fills would."""
    ring: Ring = out.state[op.operand("ring")]

    def await_free(_: Value) -> None:
        stage, parity = ring.advance(out, "ring.acquire")
        out.effect("mbarrier.wait", ring.barrier(out, stage, free=True), out.arith("xor", parity, 1))

    with out.when(out.leader):
        out.loop((i32(0), i32(ring.stages), i32(1)), (), await_free, called="draining")


@lowers("ring.commit", family="nvidia")
def commit(out: Emitter, op: Op) -> None:
    ring: Ring = out.state[op.operand("ring")]
    if not ring.barriers:
        out.effect("cp.async.commit")
    elif not ring.by_tma:
        out.effect("cp.async.arrive", ring.barrier(out, ring.filling.pop()))


@lowers("ring.wait", family="nvidia")
def wait(out: Emitter, op: Op) -> Value:
    ring: Ring = out.state[op.operand("ring")]
    stage, parity = ring.advance(out, op.name)
    if ring.barriers:
        out.effect("mbarrier.wait", ring.barrier(out, stage), parity)
    else:
        out.effect("cp.async.wait", pending=op.attrs.get("pending", 0))
    return out.cast(stage, op.result.dtype)


@lowers("ring.release", family="nvidia")
def release(out: Emitter, op: Op) -> None:
    """A ring with no mbarriers needs nothing here: a block barrier comes before its next fill."""
    ring: Ring = out.state[op.operand("ring")]
    if ring.peers:
        stage, _ = ring.advance(out, op.name)
        arrive_in(out, ring.peers, ring.first(out, free=True), _offset(out, stage))
    elif ring.barriers:
        barrier = ring.barrier(out, ring.advance(out, op.name)[0], free=True)
        out.effect("bar.warp.sync")
        with out.only(out.elected):
            out.effect("mbarrier.arrive", barrier)


def _sharers(load: Op) -> Peers:
    return Peers(load.attrs["multicast"], load.attrs["stride"])


def _boxes(out: Emitter, op: Op) -> Iterator[tuple[Value, Value, list[Value]]]:
    """The shared address, tensor map and coordinates of each box of the window, or of this block's share."""
    window = window_of(op)
    buffer, inner = window.tile, window.contiguous_axis
    assert inner is not None
    outer, size, layout = 1 - inner, buffer.dtype.itemsize, buffer.layout
    if len(window.axes) == 1:
        yield from _vector_boxes(out, window)
        return
    width = layout.of(inner)[0].extent
    blocks, extents = op.attrs.get("multicast", 1), list(buffer.shape)
    cut = inner if extents[inner] % (width * blocks) == 0 else outer  # whole panels make fewer, larger boxes
    extents[cut] //= blocks
    height = next(h for h in range(TMA_MAX_BOX, 0, -SWIZZLE_ROWS) if extents[outer] % h == 0)
    tiled = (window.axes[inner], window.axes[outer])
    axes = (*tiled, *(axis for axis in reversed(range(len(window.origin))) if axis not in tiled))
    box = (width, height) + (1,) * (len(axes) - 2)
    swizzle = width * size if layout.swizzle else 0
    flushes = {"flushes": True} if "combine" in op.attrs and buffer.dtype is dtypes.float32 else {}
    start, corner = out.new(buffer), [_coordinate(out, window.origin[axis]) for axis in axes]
    if blocks > 1:
        rank = _sharers(op).place(out)
        share_bytes = layout.apply({cut: extents[cut], 1 - cut: 0}, OFFSET) * size
        start = out.arith("add", start, out.arith("mul", rank, share_bytes))
        corner[cut == outer] = out.arith("add", corner[cut == outer], out.arith("mul", rank, extents[cut]))
    first, second, *rest = corner
    early = op.name == "tma.load" and bool(starts_early(window, out.ranges))  # `coalesce` guards a store
    for column in range(0, extents[inner], width):
        for row in range(0, extents[outer], height):
            address = out.arith("add", start, layout.apply({inner: column, outer: row}, OFFSET) * size)
            coordinates = [out.arith("add", first, column), out.arith("add", second, row), *rest]
            yield from boxes(out, window, address, coordinates, axes, box, swizzle, early, **flushes)


def _vector_boxes(out: Emitter, window: Window) -> Iterator[tuple[Value, Value, list[Value]]]:
    (length,), size = window.tile.shape, window.tile.dtype.itemsize
    width = length if length <= TMA_MAX_BOX else gcd(length, TMA_MAX_BOX)
    axes = (*window.axes, *(axis for axis in reversed(range(len(window.origin))) if axis not in window.axes))
    box = (width,) + (1,) * (len(axes) - 1)
    first, *rest = (_coordinate(out, window.origin[axis]) for axis in axes)
    for start in range(0, length, width):
        address = out.arith("add", out.new(window.tile), start * size)
        yield from boxes(out, window, address, [out.arith("add", first, start), *rest], axes, box, 0)


def _coordinate(out: Emitter, origin: Value) -> Value:
    """TMA takes int32. An origin beyond the limit is outside the tensor, and still is once it is clamped."""
    value, limit = out.new(origin), USUAL_SIDE_LIMIT
    if not out.ranges[origin].within(-limit, limit + limit // 2):
        value = out.arith("max", out.arith("min", out.cast(value, dtypes.int64), limit), -limit)
    return out.cast(value, dtypes.int32)


@lowers("tma.load", family="nvidia")
def load(out: Emitter, op: Op) -> None:
    with out.only(out.leader):
        barrier = out.state[op.operand("ring")].barrier(out, out.new(op.operand("slot")))
        receivers = [_sharers(op).mask(out)] if "multicast" in op.attrs else []
        attrs = {"evict_first": True} if "evict_first" in op.attrs else {}
        name = "cp.bulk.multicast" if receivers else "cp.bulk.load"
        for address, tensor_map, coordinates in _boxes(out, op):
            out.effect(name, address, tensor_map, barrier, *receivers, *coordinates, **attrs)


@lowers("tma.store", family="nvidia")
def store(out: Emitter, op: Op) -> None:
    attrs = {"combine": op.attrs["combine"]} if "combine" in op.attrs else {}
    with out.only(out.leader):
        for address, tensor_map, coordinates in _boxes(out, op):
            out.effect("cp.bulk.store", address, tensor_map, *coordinates, **attrs)
        out.effect("cp.bulk.commit")


@lowers("tma.store_wait", family="nvidia")
def store_wait(out: Emitter, op: Op) -> None:
    with out.only(out.leader):
        out.effect("cp.bulk.wait", pending=op.attrs["pending"])
