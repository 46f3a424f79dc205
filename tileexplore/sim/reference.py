"""Runs Graph or Schedule IR on NumPy, one tile at a time. It defines what a kernel computes.

Only grids, memory and effects are here: the op table has the meaning of each pure op.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.console import say
from tileexplore.dtypes import DType
from tileexplore.errors import SimulationError
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import combine_at
from tileexplore.ir.interpreter import Interpreter
from tileexplore.ir.text import check_assertion, filled

POISON_BYTE = 0x5A  # fills unwritten shared memory of a dtype with no NaN


def interpret(module: Op, arguments: Sequence[Any]) -> None:
    """`arguments` are arrays, which are written in place, and scalars."""
    (function,) = module.region.ops
    with np.errstate(all="ignore"):
        TileInterpreter().call(function, arguments)


def _poison(shape: tuple[int, ...], dtype: DType) -> Any:
    if dtype.is_float:
        return np.full(shape, np.nan, dtype.dtype)
    return np.full(shape, int.from_bytes([POISON_BYTE] * dtype.itemsize), dtype.dtype)


def _overlap(
    tensor: Any, origin: Sequence[Any], shape: tuple[int, ...], axes: Sequence[int]
) -> tuple[Any, Any]:
    """The elements that a window and its tensor share: a view of the tensor, and slices of the tile."""
    extents = dict(zip(axes, shape, strict=True))
    outer, inner = [], []
    for axis, (start, length) in enumerate(zip(map(int, origin), tensor.shape, strict=True)):
        low, high = max(start, 0), min(start + extents.get(axis, 1), length)
        if low >= high:
            return None, None
        outer.append(slice(low, high))
        inner.append(slice(low - start, high - start))
    dropped = [axis for axis in range(tensor.ndim) if axis not in extents]
    view = tensor[(*outer, ...)].transpose([*dropped, *axes])[(*(0 for _ in dropped), ...)]
    return view, (*(inner[axis] for axis in axes), ...)


def _load(tensor: Any, origin: Sequence[Any], shape: tuple[int, ...], axes: Sequence[int], fill: Any) -> Any:
    tile = np.full(shape, fill, tensor.dtype)
    view, part = _overlap(tensor, origin, shape, axes)
    if view is not None:
        tile[part] = view
    return tile


def _store(op: Op, tensor: Any, origin: Sequence[Any], tile: Any) -> None:
    view, part = _overlap(tensor, origin, tile.shape, op.attrs["axes"])
    if view is None:
        return
    if "combine" in op.attrs:
        places = tuple(np.indices(view[None].shape).reshape(view.ndim + 1, -1))
        combine_at(
            op.attrs["combine"], view[None], places, tile[part].ravel(), op.operand("tensor").is_global
        )
    else:
        view[...] = tile[part]


def _live_elements(tensor: Any, indices: Sequence[Any], mask: Any) -> tuple[Any, Any]:
    """Which elements of a gather or scatter are live, and their indices."""
    for index, length in zip(indices, tensor.shape, strict=True):
        mask = mask & (index >= 0) & (index < length)
    return mask, tuple(index[mask] for index in indices)


def _scatter(op: Op, tensor: Any, indices: Sequence[Any], mask: Any, tile: Any) -> None:
    live, elements = _live_elements(tensor, indices, mask)
    if "combine" in op.attrs:
        combine_at(op.attrs["combine"], tensor, elements, tile[live], op.operand("tensor").is_global)
    else:
        tensor[elements] = tile[live]


class TileInterpreter(Interpreter):
    """Runs the tiles of each grid one after another."""

    def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.name in ("tile.grid", "sched.tile"):
            for indices in itertools.product(*(range(int(extent)) for extent in args)):
                pairs = zip(indices, op.region.params, strict=True)
                self.run(op.region, [np.asarray(index, param.dtype.dtype) for index, param in pairs])
        elif op.results:
            return [np.asarray(_compute(op, args))]
        else:
            _perform(op, args)
        return []


def _unknown(op: Op) -> SimulationError:
    return SimulationError(f"the reference runs Graph and Schedule IR, which have no {op.name}", op.loc)


def _compute(op: Op, args: list[Any]) -> Any:
    shape, dtype = op.result.shape, op.result.dtype
    match op.name:
        case "tile.dim":
            return np.asarray(args[0].shape[op.attrs["axis"]], dtype.dtype)
        case "tile.load":
            tensor, *origin, fill = args
            return _load(tensor, origin, shape, op.attrs["axes"], fill)
        case "tile.gather":
            tensor, *indices, mask, fill = args
            live, elements = _live_elements(tensor, indices, mask)
            tile = np.full(shape, fill, dtype.dtype)
            tile[live] = tensor[elements]
            return tile
        case "tile.shared.alloc":
            return _poison(shape, dtype)
        case "tile.slot":
            buffer, stage = args
            if not 0 <= stage < len(buffer):
                raise SimulationError(f"stage {stage} is outside a buffer of {len(buffer)}", op.loc)
            return buffer[int(stage), ...]
    raise _unknown(op)


def _perform(op: Op, args: list[Any]) -> None:
    match op.name:
        case "tile.store" | "tile.atomic":
            tensor, *origin, tile = args
            _store(op, tensor, origin, tile)
        case "tile.scatter":
            tensor, *indices, mask, tile = args
            _scatter(op, tensor, indices, mask, tile)
        case "tile.cp_async":
            buffer, tensor, *origin = args
            buffer[...] = _load(tensor, origin, buffer.shape, op.attrs["axes"], 0)
        case "tile.print":
            say(filled(op, args))
        case "tile.assert":
            check_assertion(op, *args)
        case "tile.wait" | "tile.barrier":
            pass  # one tile runs at a time, and its copies land at once
        case _:
            raise _unknown(op)
