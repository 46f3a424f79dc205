"""Sub-tensors: indices, slices, and run-time choices among tensors. They make no op until an access does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Value
from tileexplore.ir.query.memory import facts_of
from tileexplore.ir.types import Facts
from tileexplore.lang.context import builder
from tileexplore.lang.ops.arithmetic import apply, where
from tileexplore.lang.ops.tiles import is_colon, spell_out
from tileexplore.lang.promotion import as_index
from tileexplore.lang.values import Tensor, Tile, describe, is_int, wrap


def is_plain(tensor: Tensor) -> bool:
    """Whether it is an argument in this GPU's memory alone. Slices of others are kept by masks."""
    mesh = builder().mesh
    is_whole = mesh is not None and tensor.base in mesh.hidden.values()
    return tensor.base.space == "global" and tensor.descriptor is None and not is_whole


def memory_of(tensor: Tensor) -> Value:
    """The operand for an access. Of a plain tensor, it ends where the slices do."""
    build, memory = builder(), tensor.base
    if tensor.choices:
        type = replace(memory.tensor, facts=_common_facts(tensor.choices))
        index, called = as_index(tensor.which, ""), "_or_".join(each.name for each in tensor.choices)
        memory = build.value("tile.choose", type, index, *tensor.choices, called=called)
    if (along := tensor.sliced) and is_plain(tensor):
        facts, size = replace(facts_of(memory), sliced=along), tensor.dtype.itemsize
        if facts.contiguous in along:  # until `align-slices` has seen the bounds
            facts = replace(facts, align=size, multiple=size)
        bounds = (as_index(each[axis], "") for axis in along for each in (tensor.starts, tensor.lengths))
        type = replace(memory.tensor, facts=facts)
        memory = build.value("tile.subtensor", type, memory, *bounds, called=memory.name, along=along)
    return memory


def _common_facts(tensors: Sequence[Value]) -> Facts:
    every, size = list(map(facts_of, tensors)), tensors[0].dtype.itemsize
    common = Facts(None, size, size, all(each.forward for each in every), any(each.huge for each in every))
    if len({each.contiguous for each in every}) > 1:
        return common
    align, multiple = min(each.align for each in every), min(each.multiple for each in every)
    return replace(common, contiguous=every[0].contiguous, align=align, multiple=multiple)


def _with_item(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def narrowed(tensor: Tensor, axis: int, start: Any, stop: Any) -> tuple[Tensor, Any]:
    """Cut to what lies between two indices of an axis, or to an end for None. Gives the start's index too."""
    extent = tensor.extent(axis)
    start = 0 if start is None else apply("min", apply("max", start, 0), extent)
    stop = extent if stop is None else apply("min", apply("max", stop, 0), extent)
    before = 0 if tensor.starts[axis] is None else tensor.starts[axis]
    starts = _with_item(tensor.starts, axis, before + start)
    lengths = _with_item(tensor.lengths, axis, apply("max", stop - start, 0))
    return replace(tensor, starts=starts, lengths=lengths), start


def _sliced(tensor: Tensor, axis: int, item: slice) -> Tensor:
    if item.step is not None and not (is_int(item.step) and item.step == 1):
        raise CompileError("a tensor's slice takes no step; slice the tile, or the array before the call")
    if tensor.base.space == "shared":
        raise CompileError("a shared tensor cannot be sliced; give te.load or te.store an origin in it")

    def from_start(bound: Any) -> Any:
        index = wrap(as_index(bound, "each bound of a tensor's slice"), weak=True)
        return where(index < 0, index + tensor.extent(axis), index)

    start, stop = (None if bound is None else from_start(bound) for bound in (item.start, item.stop))
    return narrowed(tensor, axis, None if is_int(start) and start == 0 else start, stop)[0]


def sub_tensor(tensor: Tensor, key: Any) -> Tensor:
    fixed = list(tensor.fixed)
    for axis, item in zip(tensor.axes, _items(key, tensor), strict=True):
        if isinstance(item, slice):
            tensor = tensor if is_colon(item) else _sliced(tensor, axis, item)
            continue
        if isinstance(item, Tile) and item.shape:
            raise CompileError(f"a tensor's index must be a scalar, got {describe(item)}; use te.gather")
        fixed[axis] = wrap(as_index(item, "a tensor's index"), weak=True)
        if is_int(item):
            extent = tensor.extent(axis)
            if is_int(extent) and not -extent <= item < extent:
                raise CompileError(
                    f"index {item} is outside axis {axis} of {describe(tensor)}, of length {extent}"
                )
            fixed[axis] += extent if item < 0 else 0
    return replace(tensor, fixed=tuple(fixed), axes=tuple(a for a in tensor.axes if fixed[a] is None))


def _items(key: Any, tensor: Tensor) -> list[Any]:
    items = spell_out(key, tensor)
    if any(item is None for item in items):
        raise CompileError(
            "a tensor's index takes integers and slices; add an axis to the tile after te.load"
        )
    return items


def as_one_of(tensor: Tensor, like: Tensor) -> Tensor:
    """The same tensor, said as a choice among those of `like`, and as a slice along the same axes."""
    for axis in set(like.sliced) - set(tensor.sliced):
        tensor = narrowed(tensor, axis, None, None)[0]
    which = tensor.which
    if tensor.candidates != like.candidates:
        which = -1
        for own, candidate in enumerate(tensor.candidates):
            which = where(tensor.which == own, like.candidates.index(candidate), which)
    return replace(tensor, base=like.base, choices=like.choices, which=which)
