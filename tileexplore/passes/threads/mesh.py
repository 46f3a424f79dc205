"""Rules for peers' tensors, puts and gets, and the flags by which blocks synchronise."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.query.memory import COPY_LOADS, Window, copy_windows
from tileexplore.ir.types import I64, ArrayType
from tileexplore.passes.threads.emitter import TRUE, Emitter, Peer, i32, lowers


@lowers("mesh.peer")
def peer(out: Emitter, op: Op) -> None:
    own, rank = op.operand("tensor"), out.new(op.operand("rank"))
    known, ranks = out.ranges[op.operand("rank")], op.attrs["ranks"]
    exists = TRUE if known.within(0, ranks - 1) else _inside(out, [rank], [Constant(ranks, rank.dtype)])
    entry = out.arith("add", out.peer_table(own), out.arith("mul", rank, 8))
    distance = out.value("ld.global", I64, entry, exists, 0, called="distance", vector=1)
    address = out.arith("add", out.address_of(own), distance, called=f"{own.name}_peer")
    out.peers[op.result] = Peer(own, rank, exists, address)


def _inside(out: Emitter, indices: Sequence[Value], sizes: Sequence[Value]) -> Value:
    tests = [out.arith("ge", index, 0) for index in indices]
    tests += [out.arith("lt", at, out.cast(size, at.dtype)) for at, size in zip(indices, sizes, strict=True)]
    return out.all_of(tests)


def _locate(out: Emitter, tensor: Value, indices: Sequence[Value]) -> tuple[Value, Value]:
    """The address of an element, and whether the tensor has it."""
    address = out.address_of(tensor)
    for axis, index in sorted(enumerate(indices), key=lambda item: not item[1].is_scalar):
        address = out.arith("add", address, out.arith("mul", index, out.stride_of(tensor, axis)))
    return address, _inside(out, indices, [out.size_of(tensor, axis) for axis in range(len(indices))])


def _is_chosen_warp(out: Emitter, op: Op, remote: Value) -> Value:
    """Copies to different ranks go to different warps, so that they run side by side."""
    chosen = out.arith("add", out.peers[remote].rank, op.attrs["warp"])
    return out.arith("eq", out.warp, out.cast(out.arith("mod", chosen, out.warps), dtypes.int32))


@lowers("mesh.copy")
def copy(out: Emitter, op: Op) -> None:
    target, source = copy_windows(op)
    shape, vector, fastest = list(op.attrs["shape"]), op.attrs["vector"], target.contiguous_axis or 0
    shape[fastest] //= vector
    by_warp, count = op.attrs["scope"] == "warp", prod(shape)
    worker, workers = (out.lane, out.lanes) if by_warp else (out.thread, out.warps * out.lanes)
    each = min(COPY_LOADS, -(-count // workers))

    def iteration(first: Value) -> None:
        type = ArrayType(each, dtypes.int32)
        steps = out.value("thread.iota", type, shape=(each,), strides=(workers,), offset=0)
        number = rest = out.arith("add", out.arith("add", first, worker), steps, called="piece")
        elements = {}
        for axis in sorted(range(len(shape)), key=lambda axis: (axis != fastest, -axis)):
            elements[axis], rest = out.arith("rem", rest, shape[axis]), out.arith("quot", rest, shape[axis])
        elements[fastest] = out.arith("mul", elements[fastest], vector)
        mine = TRUE if count % (each * workers) == 0 else out.arith("lt", number, count)
        (to, fits), (at, exists) = (
            _window_elements(out, window, elements, each) for window in (target, source)
        )
        wanted, zero = out.all_of([mine, fits, exists]), Constant(0, source.tile.dtype)
        type = ArrayType(each * vector, zero.dtype)
        data = out.value("ld.global", type, at, wanted, zero, vector=vector)
        out.effect("st.global", to, wanted, data, vector=vector)

    remote = target.tensor if target.tensor in out.peers else source.tensor
    with out.when(_is_chosen_warp(out, op, remote) if by_warp else TRUE):
        out.loop((i32(0), i32(count), i32(each * workers)), (), iteration, called="first")


def _window_elements(
    out: Emitter, window: Window, elements: dict[int, Value], count: int
) -> tuple[Value, Value]:
    indices = [out.new(start) for start in window.origin]
    for position, axis in enumerate(window.axes):
        step, called = out.cast(elements[position], dtypes.int64), f"{window.tensor.name}_index{axis}"
        indices[axis] = out.arith("add", indices[axis], step, called=called)
    address, inside = _locate(out, window.tensor, indices)
    if address.is_scalar:
        address = out.value("thread.splat", ArrayType(count, dtypes.int64), address)
    return address, inside


@lowers("sync.signal", "sync.wait", "sync.read", "sync.atomic")
def flag(out: Emitter, op: Op) -> Value | None:
    flags, rank = op.operand("flags"), len(op.operand("flags").shape)
    indices, numbers = out.args(op)[1 : 1 + rank], out.args(op)[1 + rank :]
    address, inside = _locate(out, flags, indices)
    attrs = {key: value for key, value in op.attrs.items() if key not in ("warp", "claims", "inside")}
    name = {"sync.wait": "atomic.wait", "sync.read": "atomic.load"}.get(op.name, "atomic.update")
    zero = Constant(0, flags.dtype)

    def act() -> list[Value]:
        if "inside" not in op.attrs:
            with out.when(out.arith("not", inside)):
                out.effect("thread.trap", message=f"this flag is outside {flags.name}")
        if op.results:
            return [out.value(name, zero.type, address, *numbers, **attrs)]
        if attrs["combine"] == "add":
            out.value(name, zero.type, address, *numbers, zero, **attrs)
        else:
            del attrs["combine"]
            out.effect("atomic.store", address, *numbers, **attrs)
        return []

    chosen = out.arith("eq", out.thread, 0)
    if "warp" in op.attrs:
        own_warp = _is_chosen_warp(out, op, flags)
        with out.when(own_warp):
            out.effect("bar.warp.sync")
        chosen = out.all_of([own_warp, out.arith("eq", out.lane, 0)])
    if flags in out.peers and op.name != "sync.wait":  # a wait on no rank would never end, so it traps
        chosen = out.all_of([chosen, out.peers[flags].exists])
    regions = (out.region((), act), out.region((), lambda: [zero] * len(op.results)))
    results = tuple(Value(result.type) for result in op.results)
    out.append(Op("scf.if", (chosen,), results, {}, regions, op.loc))
    return results[0] if results else None


@lowers("sync.fence")
def fence(out: Emitter, op: Op) -> None:
    with out.when(out.arith("eq", out.thread, 0)):
        out.effect("fence", **op.attrs)
