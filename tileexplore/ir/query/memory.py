"""Questions about memory ops that several passes ask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from tileexplore.ir.core import Op, Value, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.ranges import Ranges, extent_range, power_of_two_in
from tileexplore.ir.types import Facts, TensorType

VECTOR_BYTES = 16
SECTOR_BYTES = 32
COPY_LOADS = 4  # that each thread of a put or get issues before their stores
WINDOW_OPS = ("tile.load", "tile.store", "tile.atomic")


class Window(NamedTuple):
    """The part of a tensor that a load, store or copy touches."""

    tensor: Value
    origin: Sequence[Value]
    axes: tuple[int, ...]
    tile: Value  # in registers, or the buffer of a copy

    @property
    def contiguous_axis(self) -> int | None:
        """The tile axis along which a global tensor's elements are neighbours."""
        axis = facts_of(self.tensor).contiguous
        return self.axes.index(axis) if axis is not None and axis in self.axes else None


def window_of(op: Op) -> Window:
    axes = op.attrs["axes"]
    if op.name in WINDOW_OPS:
        return Window(
            op.operand("tensor"), op.operands("origin"), axes, op.result if op.results else op.operand("tile")
        )
    return Window(op.operand("tensor"), op.operands("origin"), axes, op.operand("buffer"))


def accessed(op: Op) -> Value:
    """The tensor of a load or a store, or the buffer of a copy."""
    return op.operand("tensor" if op.name in WINDOW_OPS else "buffer")


def copy_windows(op: Op) -> tuple[Window, Window]:
    """The target and the source of a mesh.copy."""
    target, source, *origins = op.args
    tile, split = Value(TensorType(op.attrs["shape"], target.dtype)), len(target.shape)
    return (
        Window(target, origins[:split], op.attrs["target_axes"], tile),
        Window(source, origins[split:], op.attrs["source_axes"], tile),
    )


def facts_of(tensor: Value) -> Facts:
    assert tensor.tensor.facts is not None
    return tensor.tensor.facts


def tile_bytes(tile: Value) -> int:
    return prod(tile.shape) * tile.dtype.itemsize


def storage(tensor: Value) -> Value | int:
    """Equal for two arguments that may overlap."""
    alias = facts_of(tensor).alias
    return tensor if alias is None else alias


def _storage_of(touched: Iterable[Value | None]) -> set[Value | int]:
    return {storage(tensor) for tensor in touched if tensor and tensor.is_global}


def written_storage(ops: Iterable[Op]) -> set[Value | int]:
    return _storage_of(map(written_to, walk(ops)))


def read_storage(ops: Iterable[Op]) -> set[Value | int]:
    return _storage_of(map(read_from, walk(ops)))


def changing_storage(grid: Op) -> set[Value | int]:
    """What may be different after one of its ops: what it writes and, if it waits, what other ranks can."""
    symmetric = (arg for op in grid.walk() for arg in op.args if arg.space == "mesh")
    return written_storage([grid]) | (set(map(storage, symmetric)) if synchronises(grid) else set())


class Sharded(NamedTuple):
    whole: Value  # the buffer behind te.distributed.whole
    shard: Value
    sharding: tuple[int | None, ...]


def sharded_arguments(kernel: Op) -> list[Sharded]:
    params, wholes = kernel.region.params, kernel.attrs.get("wholes", ())
    return [Sharded(params[whole], params[shard], sharding) for whole, shard, sharding in wholes]


def after_collectives(written: set[Value | int], sharded: Sequence[Sharded]) -> set[Value | int]:
    """What differs in later launches: a sum into a whole changes its shard, and a shard its whole."""
    written = written | {storage(each.shard) for each in sharded if each.whole in written}
    return written | {each.whole for each in sharded if storage(each.shard) in written}


def has_mbarriers(op: Op) -> bool:
    """Whether it makes a ring whose stages change hands at mbarriers, and not at block barriers."""
    return op.name == "ring.new" and (op.attrs["copy"] == "tma" or op.attrs["producer"])


def step_of(buffer: Value, defined_by: Mapping[Value, Op]) -> Op | None:
    """The `ring.acquire` or `ring.wait` that gave the stage which this is, or is a view of."""
    op = defined_by.get(buffer)
    while op and op.name == "tile.shared.view":
        op = defined_by[op.operand("buffer")]
    step = defined_by.get(op.operand("index")) if op and op.name == "tile.slot" else None
    return step if step and step.name in ("ring.acquire", "ring.wait") else None


def ring_of(buffer: Value, defined_by: Mapping[Value, Op]) -> Op | None:
    """The `ring.new` of that stage's ring."""
    step = step_of(buffer, defined_by)
    return step and defined_by[step.operand("ring")]


def root_buffer(buffer: Value, defined_by: Mapping[Value, Op]) -> Value:
    """The allocation behind a stage or view."""
    while (op := defined_by[buffer]).name != "tile.shared.alloc":
        buffer = op.operand("buffer")
    return buffer


def vector_limits(window: Window, ranges: Ranges) -> dict[str, int]:
    """What bounds the elements in one global access, each under the words that explain it."""
    name, facts, size = window.tensor.name, facts_of(window.tensor), window.tensor.dtype.itemsize
    if (axis := window.contiguous_axis) is None:
        return {f"{name} has no stride of 1 along this tile": 1}
    start, extent = ranges[window.origin[window.axes[axis]]], window.tile.shape[axis]
    length = extent_range(window.tensor, window.axes[axis])
    known = f"is only known to divide by {start.multiple}" if start.multiple > 1 else "may be odd"
    return {
        f"an access moves {VECTOR_BYTES} bytes at most": VECTOR_BYTES // size,
        f"the tile is {extent} long on the contiguous axis": power_of_two_in(extent),
        f"{name}'s address or strides are only {facts.align}-byte aligned": max(facts.align // size, 1),
        f"{name}'s contiguous axis is only a multiple of {facts.multiple} bytes long": length.multiple,
        f"the origin on the contiguous axis {known}": start.multiple,
    }


def tightest_limit(window: Window, ranges: Ranges) -> tuple[str, int]:
    """Of equal limits, the first: mending a later one would gain nothing."""
    return min(vector_limits(window, ranges).items(), key=lambda limit: limit[1])


def start_alignment(window: Window, ranges: Ranges) -> int:
    """The bytes that divide the address of each of a window's rows."""
    assert window.contiguous_axis is not None
    start = ranges[window.origin[window.axes[window.contiguous_axis]]]
    return min(facts_of(window.tensor).align, start.multiple * window.tensor.dtype.itemsize)


def global_vector(window: Window, ranges: Ranges, asked: int | None) -> int:
    return min(*vector_limits(window, ranges).values(), asked or VECTOR_BYTES)
