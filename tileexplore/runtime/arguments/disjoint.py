"""Holds a call to its kernel's `te.assert_disjoint`s."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.lang.ops.disjoint import Disjoint, View
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.tensors import Tensor

_MOST_WORK = 1_000_000  # for NumPy's exact test, which is exponential at worst


def check_disjoint(pairs: Iterable[Disjoint], call: Call) -> None:
    for pair in pairs:
        first, second = pair.tensor.position, pair.other.position
        if first != second and not _may_alias(call.parameters[first].type, call.parameters[second].type):
            continue
        tensor = _located(pair.tensor, call)
        if not _share_memory(tensor, _located(pair.other, call)):
            continue
        if not any(_is_same(pair.tensor, view, call) for view in pair.unless_same):
            name, other = _name(pair.tensor, call), _name(pair.other, call)
            way = "".join(f", or be {_name(view, call)} element for element" for view in pair.unless_same[:1])
            raise ArgumentError(
                f"{name} overlaps {other}, so the result would be wrong: it must have its own memory{way}"
            )


def _may_alias(a: Any, b: Any) -> bool:
    return a.facts.alias is not None and a.facts.alias == b.facts.alias


def _name(view: View, call: Call) -> str:
    fixed = dict(view.fixed)
    indices = ", ".join(str(fixed.get(axis, ":")) for axis in range(max(fixed, default=-1) + 1))
    return call.names[view.position] + f"[{indices}]" * bool(fixed)


def _located(view: View, call: Call) -> Tensor:
    """Behind a descriptor, any part stands for the whole buffer."""
    whole: Tensor = call.values[view.position]
    if whole.descriptor is not None:
        return whole
    rank = call.member.rank if call.member else 0
    fixed = {axis: rank if index == "rank" else index for axis, index in view.fixed}
    is_inside = all(0 <= index < whole.shape[axis] for axis, index in fixed.items())
    offset = sum(index * whole.strides[axis] for axis, index in fixed.items())
    return replace(
        whole,
        address=whole.address + offset * whole.dtype.itemsize,
        shape=tuple(whole.shape[axis] * is_inside for axis in view.axes),
        strides=tuple(whole.strides[axis] for axis in view.axes),
    )


def _is_same(first: View, second: View, call: Call) -> bool:
    def place(view: View) -> tuple[Any, ...]:
        tensor = _located(view, call)
        seen_through = () if tensor.descriptor is None else (tensor.descriptor, view.fixed, view.axes)
        return tensor.address, tensor.shape, tensor.strides, tensor.dtype.itemsize, seen_through

    return place(first) == place(second)


def _share_memory(a: Tensor, b: Tensor) -> bool:
    if a.is_empty or b.is_empty:
        return False
    try:
        return bool(np.shares_memory(_addresses(a), _addresses(b), max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _addresses(tensor: Tensor) -> np.ndarray[Any, Any]:
    """An array that must never be read, since its memory may be a GPU's."""
    size = tensor.dtype.itemsize
    interface = {
        "version": 3,
        "data": (tensor.address, True),
        "shape": tensor.shape,
        "strides": tuple(stride * size for stride in tensor.strides),
        "typestr": f"<u{size}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
