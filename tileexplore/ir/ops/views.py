"""Ops that give a tensor made of arguments: a slice of one, or a choice among several.

The result is a tensor like any other, with facts of its own. It has the alias number of the arguments behind
it, so every pass that asks what overlaps treats them as one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tileexplore.ir.core import Op, Value
from tileexplore.ir.ops.table import OpInfo, legal_in

VIEW_OPS = ("tile.subtensor", "tile.choose")

T = TypeVar("T")


def slice_bounds(op: Op, bounds: Sequence[T]) -> Iterator[tuple[int, T, T]]:
    """The axis, start and length of each slice. `bounds` stand for the op's operands of that name."""
    return zip(op.attrs["along"], bounds[::2], bounds[1::2], strict=True)


def arguments_behind(tensor: Value, defined_by: Mapping[Value, Op]) -> list[Value]:
    """The tensors that a slice or a choice may be a part of; or else the tensor itself."""
    if (op := defined_by.get(tensor)) is None or op.name not in VIEW_OPS:
        return [tensor]
    return [root for arg in op.args if arg.is_global for root in arguments_behind(arg, defined_by)]


def _view_rule(op: Op) -> str | None:
    if len({(value.dtype, value.shape) for value in (*op.args, op.result) if value.is_global}) > 1:
        return "the dtype and the rank must stay"
    if op.name == "tile.choose":
        return None if op.operands("tensors") else "it needs a tensor to choose"
    axes = [axis for axis, _, _ in slice_bounds(op, op.operands("bounds"))]
    fits = axes == sorted(set(axes) & set(range(len(op.result.shape))))
    return None if fits else "`along` must name axes of the tensor, in order"


def _sliced(op: Op, tensor: Any, *bounds: Any) -> Any:
    cuts = {axis: slice(int(start), int(start + length)) for axis, start, length in slice_bounds(op, bounds)}
    return tensor[tuple(cuts.get(axis, slice(None)) for axis in range(tensor.ndim))]


def _chosen(op: Op, index: Any, *tensors: Any) -> Any:
    return tensors[index] if 0 <= index < len(tensors) else tensors[0][(slice(0),) * tensors[0].ndim]


_OPS = [
    OpInfo(
        "tile.subtensor",
        "tensor:global bounds:int*",
        "part:global",
        "A slice. `bounds` has a start and a length, which lie within the tensor, for each axis `along`.",
        "along",
        rule=_view_rule,
        computes=_sliced,
    ),
    OpInfo(
        "tile.choose",
        "index:int tensors:global*",
        "chosen:global",
        "The tensor with this index. If there is none, a tensor with no elements.",
        rule=_view_rule,
        computes=_chosen,
    ),
]
OPS = legal_in("graph schedule tile", _OPS)
