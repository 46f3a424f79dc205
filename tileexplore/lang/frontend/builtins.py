"""What Python's own functions mean when they are given run-time values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.lang.ops import arithmetic
from tileexplore.lang.ops.arithmetic import apply
from tileexplore.lang.ops.loops import Range
from tileexplore.lang.promotion import as_condition, convert, kind_of, reshaped
from tileexplore.lang.values import Tensor, Tile, describe, wrap


def _number(dtype: dtypes.DType, x: Any) -> Any:
    if math.prod(kind_of(x).shape) > 1:
        raise CompileError(f"a Python number needs a scalar, got {describe(x)}; cast a tile with astype")
    return wrap(reshaped(convert(x, dtype), ()), weak=True)


def _items(name: str, items: Any) -> Any:
    if isinstance(items, Tile):
        raise CompileError(
            f"Python's {name} takes several values, got {describe(items)}; reduce it with te.{name}"
        )
    return items


def _extreme(name: str, *items: Any) -> Any:
    return functools.reduce(
        functools.partial(apply, name), _items(name, items[0]) if len(items) == 1 else items
    )


def _logical(name: str, items: Any) -> Any:
    combine = functools.partial(apply, "and" if name == "all" else "or")
    return functools.reduce(combine, map(as_condition, _items(name, items)), name == "all")


def _length(thing: Any) -> Any:
    return thing.extent(thing.axes[0]) if isinstance(thing, Tensor) and thing.axes else len(thing)


def _example(thing: Any) -> Any:
    """A weak run-time scalar stands for a Python number, and says so when asked for its type."""
    return thing.dtype.dtype.type(0).item() if isinstance(thing, Tile) and thing.weak else thing


def _real(name: str, *operands: Any) -> Any:
    """A function of the math module: in float64 for a scalar, as in Python."""
    if any(kind_of(operand).shape for operand in operands):
        raise CompileError(f"math.{name} takes scalars; use te.{name} on a tile")
    if name == "log" and len(operands) == 2:
        return _real(name, operands[0]) / _real(name, operands[1])
    reals = [_number(dtypes.float64, operand) for operand in operands]
    return getattr(arithmetic, name)(*reals) if name.startswith("is") else apply(name, *reals)


def _whole(name: str, x: Any) -> Any:
    return _number(dtypes.int64, apply(name, x) if kind_of(x).dtype.is_float else x)


_REAL = "exp exp2 expm1 log log2 log1p sqrt sin cos tanh erf pow isnan isinf isfinite"

ON_RUN_TIME_VALUES: dict[Any, Callable[..., Any]] = {
    range: Range.of,
    len: _length,
    isinstance: lambda thing, classes: isinstance(_example(thing), classes),
    type: lambda thing: type(_example(thing)),
    bool: as_condition,
    int: functools.partial(_number, dtypes.int64),
    float: functools.partial(_number, dtypes.float64),
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    any: functools.partial(_logical, "any"),
    all: functools.partial(_logical, "all"),
    sum: lambda items, start=0: sum(_items("sum", items), start),
    divmod: lambda a, b: (a // b, a % b),
    round: functools.partial(_whole, "rint"),
    math.fabs: functools.partial(_real, "abs"),
    **{getattr(math, name): functools.partial(_whole, name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): functools.partial(_real, name) for name in _REAL.split()},
    **{dtype.dtype.type: lambda x, dtype=dtype: wrap(convert(x, dtype)) for dtype in dtypes.ALL},
}
