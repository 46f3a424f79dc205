"""Rules for ldmatrix, stmatrix, cp.async and the proxy fence."""

from __future__ import annotations

from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.query.memory import Window, window_of
from tileexplore.ir.types import ArrayType
from tileexplore.linear.digits import LANE, REG, Digit, Layout
from tileexplore.passes.schedule.staging import SMALLEST_ASYNC_COPY
from tileexplore.passes.shared.access_plans import matrix_axes, vector_axis
from tileexplore.passes.threads.addresses import global_addresses, inside_tensor, one_copy, shared_addresses
from tileexplore.passes.threads.emitter import Emitter, i32, lowers
from tileexplore.passes.threads.indexed import row_addresses
from tileexplore.passes.threads.memory import access, transfer
from tileexplore.passes.threads.registers import real_elements, register


@lowers("tile.load", "tile.store", family="nvidia")
def matrices(out: Emitter, op: Op) -> Value | None:
    name, _, count = op.attrs.get("instruction", "").partition(".x")
    if not count:
        return access(out, op)
    window, addressing = window_of(op), op.attrs["addressing"]
    axes = matrix_axes(window.tile)
    assert axes is not None
    rows, *others = addressing.of(LANE)
    # A digit that carries on from the eight rows has merged with them.
    digits = [rows._replace(extent=rows.extent // 8, stride=8), *(d for d in others if d.target is not None)]
    word = Digit(REG, op.attrs["vector"] // 4, axes[0], 1)
    order = Layout([word, *(d._replace(source=REG) for d in digits), *addressing.of(REG)])
    addresses = shared_addresses(out, window, addressing)
    return transfer(
        out, op, name, [addresses], order, count=int(count), transpose=axes[0] != vector_axis(window)
    )


@lowers("tile.cp_async", family="nvidia")
def copy_async(out: Emitter, op: Op) -> None:
    source, addressing, vector = window_of(op), op.attrs["addressing"], op.attrs["vector"]
    buffer = source.tile
    to, at = shared_addresses(out, _whole(buffer), addressing), global_addresses(out, source, addressing)
    mine = out.all_of([*real_elements(out, addressing, buffer.shape), *one_copy(out, addressing)])
    inside, size = out.all_of(inside_tensor(out, source, addressing)), vector * buffer.dtype.itemsize
    if size >= SMALLEST_ASYNC_COPY:
        out.effect("cp.async", to, at, mine, out.arith("select", inside, i32(size), i32(0)), bytes=size)
        return
    type, zero = ArrayType(addressing.size(REG) * vector, buffer.dtype), Constant(0, buffer.dtype)
    data = out.value("ld.global", type, at, out.all_of([mine, inside]), zero, vector=vector)
    out.effect("st.shared", to, mine, data, vector=vector)


@lowers("tile.cp_gather", family="nvidia")
def gather_async(out: Emitter, op: Op) -> None:
    buffer, addressing = op.operand("buffer"), op.attrs["addressing"]
    to, (at, wanted) = shared_addresses(out, _whole(buffer), addressing), row_addresses(out, op)
    mine = out.all_of([*real_elements(out, addressing, buffer.shape), *one_copy(out, addressing)])
    size = op.attrs["vector"] * buffer.dtype.itemsize
    at = at if addressing.size(REG) > 1 else register(out, at, 0)
    wanted = wanted if addressing.size(REG) > 1 else register(out, wanted, 0)
    out.effect("cp.async", to, at, mine, out.arith("select", wanted, i32(size), i32(0)), bytes=size)


def _whole(buffer: Value) -> Window:
    return Window(buffer, [i32(0)] * len(buffer.shape), tuple(range(len(buffer.shape))), buffer)


@lowers("tile.wait", family="nvidia")
def wait(out: Emitter, op: Op) -> None:
    out.effect("cp.async.commit")
    out.effect("cp.async.wait", pending=0)


@lowers("tile.proxy_fence", family="nvidia")
def proxy_fence(out: Emitter, op: Op) -> None:
    out.effect("fence.proxy.async", **op.attrs)
