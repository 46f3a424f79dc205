"""What a kernel's variables hold while it compiles: a Tile, a Tensor, or any Python object."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from math import prod
from typing import Any, NoReturn

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Value
from tileexplore.ir.printer import shape_text
from tileexplore.ir.types import I64
from tileexplore.lang.context import MAX_TILE_ELEMENTS, builder


def _method(module: str, name: str, *leading: Any, swapped: bool = False) -> Callable[..., Any]:
    """A method that a language function carries out. Those import this file, so it is found late."""

    find = functools.cache(lambda: getattr(import_module(f"tileexplore.lang.ops.{module}"), name))

    def method(*args: Any, **kwargs: Any) -> Any:
        return find()(*leading, *(args[::-1] if swapped else args), **kwargs)

    return method


def _operator(name: str, swapped: bool = False) -> Any:
    return _method("arithmetic", "apply", name, swapped=swapped)


class RunTime:
    """Something whose contents are known only when the kernel runs."""

    _PRIVATE = frozenset(
        {"value", "weak", "base", "fixed", "axes", "descriptor", "own", "extent", "whole"}
        | {"starts", "lengths", "sliced", "choices", "which", "candidates"}
    )

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("not"), _operator("abs")
    __matmul__ = _method("tiles", "dot")
    __array_ufunc__ = _method("arithmetic", "apply_ufunc")

    def __pos__(self) -> RunTime:
        return self

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"this needs a compile-time value, got {describe(self)}")

    # Hashing is refused too, or a dict would look a run-time key up by identity and miss.
    __bool__ = __index__ = __float__ = __array__ = __hash__ = _refuse

    def __iter__(self) -> Iterator[Any]:
        raise CompileError(f"cannot unpack or iterate over {describe(self)}")

    def __repr__(self) -> str:
        return f"<{describe(self)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Tile(RunTime):
    """A tile in registers, or with no axes a run-time scalar. A weak one promotes as a Python number does."""

    value: Value
    weak: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise CompileError(f"{describe(self)} has no length")
        return self.shape[0]

    def reshape(self, *shape: Any) -> Any:
        return _method("tiles", "reshape")(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *order: Any) -> Any:
        return _method("tiles", "transpose")(self, order[0] if len(order) == 1 else order or None)

    T = property(transpose)
    __getitem__ = _method("slices", "index_tile")
    astype, view = _method("arithmetic", "astype"), _method("arithmetic", "view")
    clip = _method("arithmetic", "clip")
    sum, prod = _method("reductions", "sum"), _method("reductions", "prod")
    max, min = _method("reductions", "max"), _method("reductions", "min")
    any, all = _method("reductions", "any"), _method("reductions", "all")
    argmax, argmin = _method("reductions", "argmax"), _method("reductions", "argmin")
    cumsum, cumprod = _method("reductions", "cumsum"), _method("reductions", "cumprod")
    argsort = _method("sorting", "argsort")
    mean = _method("reductions", "mean")


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(RunTime):
    """An argument or a shared buffer, or a sub-tensor of one."""

    base: Value
    fixed: tuple[Any, ...]  # for each axis of the whole: its index, or None while it is still open
    axes: tuple[int, ...]  # the open axes, in the order that the user sees
    # For each axis of the whole, its slice, or None. An index counts from the slice's start.
    starts: tuple[Any, ...]
    lengths: tuple[Any, ...]
    descriptor: Any = None  # the whole is this view of a flat `base`
    own: Value | None = None  # this rank's copy, if `base` is a peer's
    choices: tuple[Value, ...] = ()  # the arguments that it may be, if several; `base` is the first
    which: Any = 0  # of those

    @staticmethod
    def whole(base: Value, descriptor: Any = None) -> Tensor:
        rank = len(base.shape if descriptor is None else descriptor.get_lengths())
        unset = (None,) * rank
        return Tensor(base, unset, tuple(range(rank)), unset, unset, descriptor)

    @property
    def sliced(self) -> tuple[int, ...]:
        return tuple(axis for axis, length in enumerate(self.lengths) if length is not None)

    @property
    def candidates(self) -> tuple[Value, ...]:
        return self.choices or (self.base,)

    def extent(self, axis: int) -> Any:
        """The length of an axis of the whole, or of its slice."""
        if self.lengths[axis] is not None:
            return self.lengths[axis]
        if self.choices:
            extent = 0
            for place, each in enumerate(self.choices):
                own = Tensor.whole(each).extent(axis)
                extent = _method("arithmetic", "where")(self.which == place, own, extent)
            return extent
        if self.descriptor is not None:
            return int(self.descriptor.get_lengths()[axis])
        if self.base.space == "shared":
            return self.base.shape[axis]
        return Tile(builder().value("tile.dim", I64, self.own or self.base, axis=axis), weak=True)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self.extent, self.axes))

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> Any:
        return prod(self.shape)

    @property
    def T(self) -> Tensor:
        return replace(self, axes=self.axes[::-1])

    __getitem__ = _method("memory", "read_item")
    __setitem__ = _method("memory", "write_item")


def wrap(value: Value, weak: bool = False) -> Any:
    """An IR value as the user sees it. What has folded to a constant is a compile-time number again."""
    if isinstance(value, Constant):
        return value.value if weak else value.dtype.dtype.type(value.value)
    return Tile(value, weak and value.is_scalar)


def describe(thing: Any) -> str:
    if isinstance(thing, Tile):
        if thing.shape:
            return f"a {shape_text(thing.shape)} {thing.dtype} tile"
        return f"a run-time {thing.dtype.kind if thing.weak else f'{thing.dtype} scalar'}"
    if isinstance(thing, Tensor):
        kind = "shared tensor" if thing.base.space == "shared" else "tensor"
        part = "" if thing.ndim == len(thing.fixed) and not thing.sliced else "a part of "
        return f"{part}the {kind} {' or '.join(each.name for each in thing.candidates)}".rstrip()
    if isinstance(thing, tuple | list) and is_run_time(thing):
        return f"({', '.join(map(describe, thing))})"
    return reprlib.repr(thing)


def is_run_time(thing: Any) -> bool:
    """Whether it is, or holds, a run-time value."""
    if isinstance(thing, (tuple, list)):
        return any(map(is_run_time, thing))
    return isinstance(thing, RunTime) or (isinstance(thing, dict) and any(map(is_run_time, thing.values())))


def as_tuple(thing: Any) -> tuple[Any, ...]:
    return tuple(thing) if isinstance(thing, (tuple, list)) else (thing,)


def is_int(thing: Any) -> bool:
    return isinstance(thing, (int, np.integer)) and not isinstance(thing, bool)


def as_shape(shape: Any) -> tuple[int, ...]:
    extents = as_tuple(shape)
    if not all(map(is_int, extents)):
        hint = "; divide with //" if any(isinstance(extent, float) for extent in extents) else ""
        if is_run_time(extents):
            hint = "; pass it as a keyword-only parameter"
        raise CompileError(f"a tile's shape must be compile-time integers, got {describe(shape)}{hint}")
    extents = tuple(map(int, extents))
    if any(extent < 1 for extent in extents):
        raise CompileError(f"each extent of a tile must be at least 1, got {extents}")
    if prod(extents) > MAX_TILE_ELEMENTS:
        raise CompileError(f"a tile can have {MAX_TILE_ELEMENTS} elements at most, got {shape_text(extents)}")
    return extents


def as_axis(axis: Any, rank: int) -> int:
    if not is_int(axis) or not -rank <= axis < rank:
        raise CompileError(
            f"axis must be a compile-time integer from {-rank} to {rank - 1}, got {describe(axis)}"
        )
    return int(axis) % rank
