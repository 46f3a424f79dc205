"""The `mask=` of a load, store or atomic, by the cheapest road.

A mask that only bounds the axes, such as `rows[:, None] < n`, is a slice of the tensor, and costs nothing.
Any other takes a gather or scatter, except in tiles where scalars can show that it hides nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.printer import shape_text
from tileexplore.ir.query.masks import Mask, NotAffine
from tileexplore.lang.context import builder
from tileexplore.lang.ops.arithmetic import where
from tileexplore.lang.ops.subtensors import is_plain, narrowed
from tileexplore.lang.promotion import as_index, convert, expanded, kind_of
from tileexplore.lang.values import Tensor, Tile, describe, wrap


def as_mask(mask: Any, shape: tuple[int, ...], what: str) -> Tile | None:
    """Of the tile's shape. None if there is none."""
    if mask is None or mask is True:
        return None
    own = kind_of(mask)
    if own.dtype is not dtypes.bool:
        raise CompileError(f"{what} needs a bool mask, got {describe(mask)}")
    pairs = zip(own.shape[::-1], shape[::-1], strict=False)
    if len(own.shape) > len(shape) or any(old not in (1, new) for old, new in pairs):
        hint = "; for a mask of rows, write mask[:, None]" if own.shape == shape[:1] else ""
        raise CompileError(
            f"{what} needs a mask that broadcasts to {shape_text(shape)}, got {describe(mask)}{hint}"
        )
    return Tile(expanded(convert(mask, dtypes.bool), shape))


def _attempt(ask: Callable[[Mask], Any]) -> Any:
    """None, and no ops, if the mask is of another form."""
    build = builder()
    try:
        with build.nested() as ops:
            found = ask(Mask(build, build.defined_by))
    except NotAffine:
        return None
    build.ops += ops
    return found


def as_slice(tensor: Tensor, origin: list[Value], mask: Tile) -> tuple[Tensor, list[Value]] | None:
    """The slice that has just the window's unmasked elements, and the origin in it."""
    if not is_plain(tensor) or (bounds := _attempt(lambda reader: reader.box(mask.value))) is None:
        return None
    origin = list(origin)
    for place, value, is_start in bounds:
        axis = tensor.axes[place or 0]
        first, bound = wrap(origin[axis], weak=True), wrap(value, weak=True)
        if is_start:
            tensor, start = narrowed(tensor, axis, first + bound, None)
            origin[axis] = as_index(first - start, "")
        else:
            stop = where(bound, tensor.extent(axis), 0) if place is None else first + bound
            tensor, _ = narrowed(tensor, axis, None, stop)
    return tensor, origin


def is_everywhere(mask: Tile, is_worth_asking: bool) -> Value:
    """A scalar that is true only if the mask hides nothing."""
    found = _attempt(lambda reader: reader.everywhere(mask.value)) if is_worth_asking else None
    return found or Constant(False, dtypes.bool)


def either(condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """An scf.if whose branches each give one value, or None."""
    if isinstance(condition, Constant):
        return then() if condition.value else otherwise()
    build = builder()
    regions = tuple(build.region((), lambda arm=arm: _listed(arm())) for arm in (then, otherwise))
    results = tuple(Value(value.type) for value in regions[0].yielded)
    build.append(Op("scf.if", (condition,), results, {}, regions, build.loc))
    return results[0] if results else None


def _listed(value: Value | None) -> list[Value]:
    return [] if value is None else [value]
