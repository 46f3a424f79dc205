"""Rules for rings and TMA.

A TMA ring has two mbarriers a slot. "Full" completes when the issuing thread has arrived and the
bytes have landed; "free" when each compute warp has arrived. The n-th use of a slot waits on phase n
of "full", and the n-th fill on phase n - 1 of "free", which for the first fill counts as past.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Op, Value
from tileexplore.ir.types import USUAL_SIDE_LIMIT, HandleType, ScalarType
from tileexplore.layout.digits import OFFSET
from tileexplore.passes.allocate import MBARRIER_BYTES
from tileexplore.passes.buffer_layouts import TMA_MAX_BOX
from tileexplore.passes.memory import window_of
from tileexplore.passes.staging import SWIZZLE_ROWS
from tileexplore.passes.threads.emitter import Emitter, lowers


class Ring(NamedTuple):
    stages: int
    bytes: int
    barriers: Value | None  # their address, for a TMA ring: all the "full" ones, then the "free" ones
    counters: dict[str, Value]  # how often each step has been taken

    def turn(self, out: Emitter, op: Op) -> tuple[Value, Value]:
        """The slot that this step has come to, and the parity of its lap."""
        count = out.value("counter.next", ScalarType(dtypes.uint32), self.counters[op.name], called="count")
        slot, lap = out.arith("rem", count, self.stages), out.arith("quot", count, self.stages)
        return out.cast(slot, dtypes.int32), out.cast(out.arith("and", lap, 1), dtypes.int32)

    def barrier(self, out: Emitter, slot: Value, free: bool = False) -> Value:
        assert self.barriers is not None
        first = out.arith("add", self.barriers, free * self.stages * MBARRIER_BYTES)
        return out.arith("add", first, out.arith("mul", out.cast(slot, dtypes.int32), MBARRIER_BYTES))


@lowers("ring.new")
def new_ring(out: Emitter, op: Op) -> None:
    name, uses_tma = op.result.name, op.attrs["copy"] == "tma"
    steps = {"ring.acquire": "filled", "ring.wait": "used"} | ({"ring.release": "freed"} if uses_tma else {})
    counters = {
        step: out.value("counter.new", HandleType("counter"), called=f"{name}_{word}")
        for step, word in steps.items()
    }
    barriers = (
        out.arith("add", out.shared_base, op.attrs["offset"], called=f"{name}_barriers") if uses_tma else None
    )
    ring = out.state[op.result] = Ring(op.attrs["stages"], op.attrs["bytes"], barriers, counters)

    def initialise(slot: Value) -> None:
        out.effect("mbarrier.init", ring.barrier(out, slot), count=1)
        out.effect("mbarrier.init", ring.barrier(out, slot, free=True), count=out.warps)

    if uses_tma:
        with out.only(out.leader):
            bounds = [out.cast(bound, dtypes.int32) for bound in (0, ring.stages, 1)]
            out.loop((bounds[0], bounds[1], bounds[2]), (), initialise, called="slot")
            out.effect("fence.proxy.async")


@lowers("ring.acquire")
def acquire(out: Emitter, op: Op) -> Value:
    ring: Ring = out.state[op.args[0]]
    slot, parity = ring.turn(out, op)
    if ring.barriers:
        with out.only(out.leader):
            out.effect("mbarrier.wait", ring.barrier(out, slot, free=True), out.arith("xor", parity, 1))
            out.effect("mbarrier.arrive", ring.barrier(out, slot), bytes=ring.bytes)
    return out.cast(slot, op.result.dtype)


@lowers("ring.commit")
def commit(out: Emitter, op: Op) -> None:
    if not out.state[op.args[0]].barriers:
        out.effect("cp.async.commit")


@lowers("ring.wait")
def wait(out: Emitter, op: Op) -> Value:
    ring: Ring = out.state[op.args[0]]
    slot, parity = ring.turn(out, op)
    if ring.barriers:
        out.effect("mbarrier.wait", ring.barrier(out, slot), parity)
    else:
        out.effect("cp.async.wait", pending=op.attrs.get("pending", 0))
    return out.cast(slot, op.result.dtype)


@lowers("ring.release")
def release(out: Emitter, op: Op) -> None:
    """A cp.async ring needs nothing here: a block barrier comes before its next fill."""
    ring: Ring = out.state[op.args[0]]
    if ring.barriers:
        barrier = ring.barrier(out, ring.turn(out, op)[0], free=True)
        out.effect("bar.warp.sync")
        with out.only(out.elected):
            out.effect("mbarrier.arrive", barrier)


def _boxes(out: Emitter, op: Op) -> Iterator[tuple[Value, Value, list[Value]]]:
    """The shared address, tensor map and coordinates of each box that the window is cut into."""
    window = window_of(op)
    buffer, inner = window.tile, window.contiguous_axis
    assert inner is not None
    outer, size, layout = 1 - inner, buffer.dtype.itemsize, buffer.layout
    width = layout.of(inner)[0].extent
    height = next(h for h in range(TMA_MAX_BOX, 0, -SWIZZLE_ROWS) if buffer.shape[outer] % h == 0)
    tiled = (window.axes[inner], window.axes[outer])
    axes = (*tiled, *(axis for axis in reversed(range(len(window.origin))) if axis not in tiled))
    box = (width, height) + (1,) * (len(axes) - 2)
    tensor_map = out.tensor_map(
        window.tensor, axes=axes, box=box, swizzle=width * size if layout.swizzle else 0
    )
    first, second, *rest = (_coordinate(out, window.origin[axis]) for axis in axes)
    for column in range(0, buffer.shape[inner], width):
        for row in range(0, buffer.shape[outer], height):
            address = out.arith(
                "add", out.new(buffer), layout.apply({inner: column, outer: row}, OFFSET) * size
            )
            yield address, tensor_map, [out.arith("add", first, column), out.arith("add", second, row), *rest]


def _coordinate(out: Emitter, origin: Value) -> Value:
    """TMA takes int32. An origin beyond the limit is outside the tensor, and still is once it is clamped."""
    value, limit = out.new(origin), USUAL_SIDE_LIMIT
    if not out.ranges[origin].within(-limit, limit + limit // 2):
        value = out.arith("max", out.arith("min", out.cast(value, dtypes.int64), limit), -limit)
    return out.cast(value, dtypes.int32)


@lowers("tma.load")
def load(out: Emitter, op: Op) -> None:
    with out.only(out.leader):
        barrier = out.state[op.args[2]].barrier(out, out.new(op.args[3]))
        for address, tensor_map, coordinates in _boxes(out, op):
            out.effect("cp.bulk.load", address, tensor_map, barrier, *coordinates)


@lowers("tma.store")
def store(out: Emitter, op: Op) -> None:
    with out.only(out.leader):
        for address, tensor_map, coordinates in _boxes(out, op):
            out.effect("cp.bulk.store", address, tensor_map, *coordinates)
        out.effect("cp.bulk.commit")


@lowers("tma.store_wait")
def store_wait(out: Emitter, op: Op) -> None:
    with out.only(out.leader):
        out.effect("cp.bulk.wait", pending=op.attrs["pending"])
