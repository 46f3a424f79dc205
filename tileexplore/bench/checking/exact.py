"""Graph IR in float64, which tells a configuration that rounds differently from one that is wrong."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.bench.checking.footprints import Tile, TileRunner, tiles_behind
from tileexplore.ir.core import Op, Value
from tileexplore.runtime.arguments.facts import alias_numbers


def _wide(array: Any) -> Any:
    return array.astype(np.float64, copy=False) if dtypes.as_dtype(array.dtype).is_float else array


def _wide_value(value: Value) -> Value:
    type: Any = value.type
    return Value(replace(type, dtype=dtypes.float64)) if value.dtype.is_float else value


class _InFloat64(TileRunner):
    def __init__(self, tiles: Collection[Tile | None]) -> None:
        super().__init__()
        self.tiles = tiles
        self._twins: dict[Op, Op] = {}

    def indices(self, extents: Sequence[int]) -> Iterator[tuple[int, ...]]:
        return (index for index in super().indices(extents) if (self.launches, index) in self.tiles)

    def _step(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.regions:
            return super()._step(op, args)
        if op.name == "arith.bitcast":
            return list(map(_wide, super()._step(op, [args[0].astype(op.operand("a").dtype.dtype)])))
        if op not in self._twins:
            attrs = {name: value for name, value in op.attrs.items() if name != "precision"}
            operands, results = (tuple(map(_wide_value, values)) for values in (op.args, op.results))
            self._twins[op] = replace(op, args=operands, results=results, attrs=attrs)
        args = [arg if value.is_global else _wide(arg) for value, arg in zip(op.args, args, strict=True)]
        return list(map(_wide, super()._step(self._twins[op], args)))


def exact_elements(
    module: Op,
    values: Sequence[Any],
    arrays: Callable[[], Sequence[Any]],
    written: Collection[int],
    position: int,
    elements: Any,
) -> Any:
    """These elements of one output. `values` are Tensors and scalars, and `arrays` gives copies of them."""
    tiles, aliased = tiles_behind(module, values, arrays(), position, elements), alias_numbers(values)
    with np.errstate(all="ignore"):
        given = [_wide(a) if p in written and p not in aliased else a for p, a in enumerate(arrays())]
        _InFloat64(tiles).call(module.region.ops[0], given)
        return _wide(given[position].flat[elements])
