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
from tileexplore.ir.elementwise import combine_at, fetch_at
from tileexplore.ir.interpreter import Interpreter
from tileexplore.ir.text import check_assertion, filled

MOST_IDLE_CLAIMS = 20_000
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


def written_elements(op: Op, args: Sequence[Any]) -> tuple[Any, Any, Any] | None:
    """Of an op that writes: (view, index, part), where `view[index]` is set from that part of its tile."""
    tensor, *place = args[: 1 + args[0].ndim]
    if op.name == "sync.atomic":
        return tensor[None], tuple(np.reshape(each, 1) for each in (0, *place)), None
    if op.name in ("tile.scatter", "tile.fetch"):
        mask = args[1 + len(place)]
        live, elements = _live_elements(tensor[None], [np.zeros(mask.shape, int), *place], mask)
        return tensor[None], elements, live
    view, part = _overlap(tensor, place, op.operand("tile").shape, op.attrs["axes"])
    return None if view is None else (view, ..., part)


class TileInterpreter(Interpreter):
    """Runs the tiles of each grid one after another."""

    idle_claims = 0  # in a row, that changed nothing

    def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.name in ("tile.grid", "sched.tile"):
            for indices in itertools.product(*(range(int(extent)) for extent in args)):
                self.idle_claims = 0
                pairs = zip(indices, op.region.params, strict=True)
                self.run(op.region, [np.asarray(index, param.dtype.dtype) for index, param in pairs])
        elif op.name == "sync.atomic":
            return [self.claim(op, args)]
        elif op.results:
            return [np.asarray(_compute(op, args))]
        else:
            _perform(op, args)
        return []

    def claim(self, op: Op, args: list[Any]) -> Any:
        """A lock that is taken stays so, since its holder has ended."""
        flags, *index, _, _ = args
        old = np.asarray(_compute(op, args))
        is_idle = op.attrs["combine"] in ("set", "cas") and flags[tuple(index)] == old
        self.idle_claims = (self.idle_claims + 1) * bool(is_idle)
        if self.idle_claims > MOST_IDLE_CLAIMS:
            message = (
                "this lock is never released, or waits for a later tile, and the reference runs one by one"
            )
            raise SimulationError(f'{message}: use backend="sim"', op.loc)
        return old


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
        case "tile.fetch":
            tensor, *indices, mask, tile, expected = args
            live, elements = _live_elements(tensor[None], [np.zeros(shape, int), *indices], mask)
            old = np.zeros(shape, dtype.dtype)
            old[live] = fetch_at(op.attrs["update"], tensor[None], elements, tile[live], expected[live])
            return old
        case "sync.atomic" if "claims" in op.attrs:
            flags, *index, value, expected = args
            places = tuple(np.reshape(each, 1) for each in (0, *index))
            return fetch_at(op.attrs["combine"], flags[None], places, value[None], expected[None])[0]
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
