"""Ops of Graph IR: what the kernel computes, with no word on how.

A memory op takes one origin index for each axis of its tensor, and `axes` says which of those axes
each tile axis runs along. So `te.load(T[b], (i, j), (8, 4))` has the origin (b, i, j) and axes (1, 2),
and a scalar access has no axes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops import meanings
from tileexplore.ir.ops.table import OpInfo, legal_in
from tileexplore.ir.ptx import run_twin

# The optional ones say how an access is made: the `schedule` and `plan-accesses` passes set them.
ACCESS_ATTRS = (
    "axes copy? stages? producer? multicast? stride? evict_first? width? "
    "instruction? vector? addressing? align? purpose?"
)
ROW_ATTRS = "axis? width? instruction? vector? addressing? align?"  # it takes `width` elements along `axis`
PTX_ATTRS = "text twin outputs pack output"


def window_problem(tensor: Value, origin: Sequence[Value], tile: Value, axes: Sequence[int]) -> str | None:
    rank = len(tensor.shape)
    if len(origin) != rank:
        return f"the origin needs {rank} indices, not {len(origin)}"
    if len(axes) != len(tile.shape) or len(set(axes) & set(range(rank))) != len(axes):
        return "axes must name a different tensor axis for each tile axis"
    return None if tile.dtype is tensor.dtype else f"the tile must be {tensor.dtype}"


def _load_rule(op: Op) -> str | None:
    tensor, *origin, fill = op.args
    if fill.dtype is not tensor.dtype:
        return f"fill must be {tensor.dtype}"
    return window_problem(tensor, origin, op.result, op.attrs["axes"])


def _store_rule(op: Op) -> str | None:
    tensor, *origin, tile = op.args
    return window_problem(tensor, origin, tile, op.attrs["axes"])


def copy_rule(op: Op) -> str | None:
    shared, tensor, *origin = op.args
    return window_problem(tensor, origin, shared, op.attrs["axes"])


def _indexed_rule(op: Op) -> str | None:
    tensor, *indices, mask, data = op.args
    tile = op.result if op.results else data
    if len(indices) != len(tensor.shape) or any(v.shape != tile.shape for v in (*indices, mask)):
        return "it needs an index tile for each tensor axis and a mask, all of the tile's shape"
    return None if tile.dtype is data.dtype is tensor.dtype else f"the tile must be {tensor.dtype}"


def _fetch_rule(op: Op) -> str | None:
    if not op.result.type == op.operand("tile").type == op.operand("expected").type:
        return "the result and what is expected have the tile's type"
    return _indexed_rule(replace(op, args=op.operands("tensor", "indices", "mask", "tile")))


def _broadcast_rule(op: Op) -> str | None:
    old, new = op.operand("tile").shape, op.result.shape
    fits = len(old) == len(new) and all(a in (1, b) for a, b in zip(old, new, strict=True))
    return None if fits else "only extents of 1 can grow, and the rank stays"


def _reshape_rule(op: Op) -> str | None:
    return None if prod(op.operand("tile").shape) == prod(op.result.shape) else "the element count must stay"


def _transpose_rule(op: Op) -> str | None:
    old, order = op.operand("tile").shape, op.attrs["order"]
    fits = sorted(order) == list(range(len(old))) and op.result.shape == tuple(old[axis] for axis in order)
    return None if fits else "result axis i must be operand axis order[i]"


def move_rule(op: Op) -> str | None:
    axis, result = op.attrs["axis"], op.result
    parts = (
        op.args
        if op.name == "tile.concat"
        else [op.operand("buffer" if op.name == "block.shuffle" else "tile")]
    )
    if len({(v.dtype, v.shape[:axis], v.shape[axis + 1 :]) for v in (*parts, result)}) > 1:
        return "the dtype and the other extents must stay"
    if op.name == "tile.concat":
        return (
            None
            if sum(part.shape[axis] for part in parts) == result.shape[axis]
            else "the extents must add up"
        )
    return (
        None
        if op.operand("index").shape in ((), result.shape)
        else "the index must be a scalar or of the result's shape"
    )


def dot_rule(op: Op) -> str | None:
    a, b, acc = op.args
    if {len(value.shape) for value in op.args} != {2}:
        return "operands must have two axes"
    if a.shape[1] != b.shape[0] or acc.shape != (a.shape[0], b.shape[1]) or a.dtype is not b.dtype:
        return "it needs (m, k) and (k, n) of one dtype, and an (m, n) accumulator"
    return None if op.result.type == acc.type else "the result has the accumulator's type"


def reduce_rule(op: Op) -> str | None:
    kept = tuple(
        1 if axis == op.attrs["axis"] else extent for axis, extent in enumerate(op.operand("tile").shape)
    )
    return None if op.result.shape == kept else f"the result must have shape {kept}"


def same_shape_rule(op: Op) -> str | None:
    old, new = op.operand("tile"), op.result
    return None if (old.shape, old.dtype) == (new.shape, new.dtype) else "shape and dtype must stay"


_OPS = [
    OpInfo(
        "tile.grid",
        "extents:int*",
        "",
        "Runs its region once for each index, in any order. Host arithmetic gives the extents.",
        "fused?",
        regions=1,
        stages="graph",
    ),
    OpInfo(
        "tile.dim",
        "tensor:global",
        "size:int",
        "The length of one axis of an argument.",
        "axis",
        stages="graph schedule tile thread",
    ),
    OpInfo(
        "tile.splat",
        "value:scalar",
        "tile:tile",
        "A tile with one value in every element.",
        computes=meanings.broadcast,
    ),
    OpInfo("tile.arange", "", "tile:tile", "0, 1, 2, ... along the one axis.", computes=meanings.arange),
    OpInfo(
        "tile.broadcast",
        "tile:tile",
        "result:tile",
        "Repeats along extents of 1.",
        rule=_broadcast_rule,
        computes=meanings.broadcast,
    ),
    OpInfo(
        "tile.reshape",
        "tile:tile",
        "result:tile",
        "A new shape, in row-major order.",
        rule=_reshape_rule,
        computes=meanings.reshape,
    ),
    OpInfo(
        "tile.transpose",
        "tile:tile",
        "result:tile",
        "Permutes the axes.",
        "order",
        rule=_transpose_rule,
        computes=meanings.transpose,
    ),
    OpInfo(
        "tile.take",
        "tile:tile index:value",
        "result:tile",
        "Place i along the axis gets the element at index + step * i, or 0 if that is outside.",
        "axis step",
        rule=move_rule,
        computes=meanings.take,
    ),
    OpInfo(
        "tile.concat",
        "parts:tile*",
        "result:tile",
        "Tiles end to end.",
        "axis",
        rule=move_rule,
        computes=meanings.concat,
    ),
    OpInfo("tile.print", "numbers:scalar*", "", "Prints `parts` around the numbers.", "parts", ordered=True),
    OpInfo(
        "tile.assert",
        "holds:bool numbers:scalar*",
        "",
        "The host refuses the call unless it holds. The message is `parts` around the numbers.",
        "parts",
        ordered=True,
        stages="graph schedule tile thread",
    ),
    OpInfo(
        "tile.item",
        "tile:tile",
        "value:scalar",
        "The one element of a tile whose extents are all 1.",
        computes=meanings.reshape,
    ),
    OpInfo(
        "tile.load",
        "tensor:memory origin:int* fill:scalar",
        "tile:value",
        "Reads a window. Elements outside the tensor read `fill`.",
        ACCESS_ATTRS,
        reads="tensor",
        rule=_load_rule,
    ),
    OpInfo(
        "tile.store",
        "tensor:memory origin:int* tile:value",
        "",
        "Writes a window. Elements outside the tensor are dropped.",
        ACCESS_ATTRS,
        writes="tensor",
        rule=_store_rule,
    ),
    OpInfo(
        "tile.atomic",
        "tensor:memory origin:int* tile:value",
        "",
        "Combines each element of a window with a tile's, atomically: add, min, max, and, or or xor.",
        f"combine {ACCESS_ATTRS}",
        writes="tensor",
        rule=_store_rule,
    ),
    OpInfo(
        "tile.gather",
        "tensor:global indices:tile* mask:tile fill:scalar",
        "tile:tile",
        "Reads the elements that index tiles name. Those masked off or outside the tensor read `fill`.",
        f"{ROW_ATTRS} copy? stages? producer?",
        reads="tensor",
        rule=_indexed_rule,
        same_layout=True,
    ),
    OpInfo(
        "tile.scatter",
        "tensor:global indices:tile* mask:tile tile:tile",
        "",
        "Writes the elements that index tiles name; atomically, if it has a `combine`.",
        f"combine? {ROW_ATTRS}",
        writes="tensor",
        rule=_indexed_rule,
        same_layout=True,
    ),
    OpInfo(
        "tile.fetch",
        "tensor:global indices:tile* mask:tile tile:tile expected:tile",
        "old:tile",
        "An atomic scatter that gives what each write found, or 0. `update` is a `combine`, or set, or cas, "
        "which sets an element that has the bits of `expected`.",
        "update",
        reads="tensor",
        writes="tensor",
        rule=_fetch_rule,
        same_layout=True,
    ),
    OpInfo(
        "tile.butterfly",
        "tile:tile",
        "result:tile",
        "Place i along the axis, whose extent is a power of two, gets the element at i ^ flip.",
        "axis flip",
        rule=same_shape_rule,
        computes=meanings.butterfly,
        same_layout=True,
    ),
    OpInfo(
        "tile.ptx",
        "operands:tile*",
        "result:tile",
        "Elementwise: one `output` of the user's PTX, run on `pack` elements at once. `twin` is its meaning.",
        PTX_ATTRS,
        computes=run_twin,
        same_layout=True,
    ),
    OpInfo(
        "tile.dot",
        "a:operand b:operand acc:tile",
        "result:tile",
        "acc + a @ b, in the accumulator's dtype. With `precision=tf32` the inputs lose their last 13 bits.",
        "precision? instruction?",
        rule=dot_rule,
        computes=meanings.dot,
    ),
    OpInfo(
        "tile.reduce",
        "tile:tile",
        "result:tile",
        "Combines along one axis, which keeps an extent of 1. `combine` is add, mul, min, max, and or or.",
        "axis combine",
        rule=reduce_rule,
        stages="graph schedule",
        computes=meanings.reduce,
    ),
    OpInfo(
        "tile.scan",
        "tile:tile",
        "result:tile",
        "Running totals along one axis, each including its own element.",
        "axis combine",
        rule=same_shape_rule,
        stages="graph schedule",
        same_layout=True,
        computes=meanings.scan,
    ),
    OpInfo(
        "tile.pin",
        "tile:tile",
        "result:tile",
        "Asks for a register layout.",
        "layout",
        rule=same_shape_rule,
        computes=meanings.reshape,
    ),
    OpInfo(
        "tile.shared.alloc",
        "",
        "buffer:shared",
        "A block's buffer. The user's own has `user=true`, and has a `layout` if they gave one.",
        "swizzle pad? layout? user? role? offset? bytes? contiguous?",
        ordered=True,
    ),
    OpInfo(
        "tile.slot",
        "buffer:shared index:int",
        "slot:shared",
        "One index, in range, of a buffer's first axis.",
    ),
    OpInfo(
        "tile.cp_async",
        "buffer:shared tensor:global origin:int*",
        "",
        "Starts to copy a window of the buffer's shape into it. Elements outside the tensor become 0.",
        f"{ACCESS_ATTRS} ring?",
        reads="tensor",
        writes="buffer",
        rule=copy_rule,
        needs="cp.async",
    ),
    OpInfo("tile.wait", "", "", "Waits for all of this thread's copies.", "inserted?", ordered=True),
    OpInfo("tile.barrier", "", "", "Waits for every compute warp of the block.", "inserted?", ordered=True),
]
OPS = legal_in("graph schedule tile", _OPS)
