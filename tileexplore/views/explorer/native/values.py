"""The Values view: one block's tiles as heat maps, and an output's error map."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from tileexplore.ir.core import Op, Value
from tileexplore.runtime.replay.block import Block, Moment
from tileexplore.runtime.replay.errors import ErrorMap
from tileexplore.runtime.replay.replay import Replay
from tileexplore.runtime.replay.sites import Site
from tileexplore.views.distribution import distribution_data
from tileexplore.views.explorer.native.tiles import Tile, tile_id
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data
from tileexplore.views.words import dimension_names, shape_text

WORK_AT_A_TIME = 1.5e9  # of blocks for the error map: a second or two
MAP_ROWS, MAP_COLUMNS = 64, 64
_NOT_RUN, _NOT_WRITTEN = -1, -2  # in place of a ratio


def _packed(array: Any) -> Data:
    """JSON has no NaN. The narrowest of the browser's arrays that holds each value exactly."""
    array = np.asarray(array)
    kind = (
        "Uint8" if array.dtype == bool else "Float32" if np.can_cast(array.dtype, np.float32) else "Float64"
    )
    kind = {"int64": "BigInt64", "uint64": "BigUint64"}.get(array.dtype.name, kind)
    return {
        "kind": kind,
        "bytes": base64.b64encode(array.astype(kind.lower().removeprefix("big")).tobytes()).decode(),
    }


def values_data(
    replay: Replay, asked: Data, tiles: Mapping[Value, Tile], functions: list[Op], places: Places
) -> Data:
    """`asked` has a launch, a block, a site and each loop's iteration; or an output's element, to go to."""
    launch, index, note, element = (
        asked.get("launch", len(replay.launches) - 1),
        asked.get("block"),
        None,
        None,
    )
    writer = None
    if "element" in asked:
        name = f"{asked['output']}{asked['element']}"
        writer = replay.writer(asked["element"], asked["output"])
        note = f"No block writes {name}." if writer is None else f"{name} is written here."
    if writer:
        launch, index, element = writer.launch, writer.block, list(writer.element)
    grid = replay.launches[launch] if replay.launches else None
    block = replay.block(*(index or [0] * len(grid.extents if grid else ())), launch=launch)
    sites = block.sites
    if not grid or not sites:
        return {"error": "This launch computes no value."}
    loops = list(dict.fromkeys(loop for site in sites for loop in site.loops))
    chosen = {loops[int(k)]: n for k, n in asked.get("iterations", {}).items()}
    site = (
        sites[asked["site"]] if "site" in asked else next((s for s in sites[::-1] if s.is_write), sites[-1])
    )
    if writer:
        site = next((each for each in sites[::-1] if each.op is writer.op), site)
        chosen = dict(zip(site.loops, writer.iteration, strict=False))
    elif asked.get("nan") and block.first_nan:
        site, iteration = block.first_nan
        chosen = dict(zip(site.loops, iteration, strict=True))
    moments = [_moment(block, each, chosen) for each in sites]
    arrays = block.arrays(moments)
    array, iteration = arrays[sites.index(site)], moments[sites.index(site)].iteration
    if asked.get("nan") and block.first_nan:
        element = np.argwhere(np.isnan(array))[0].tolist()
    return {
        "launches": len(replay.launches),
        "launch": launch,
        "grid": [
            {"name": param.name or f"axis {k}", "count": n}
            for k, (param, n) in enumerate(zip(grid.op.region.params, grid.extents, strict=True))
        ],
        "block": block.index,
        "sites": [_row(each, found, places) for each, found in zip(sites, arrays, strict=True)],
        "site": sites.index(site),
        "iterations": {loops.index(loop): n for loop, n in chosen.items()},
        "loops": [
            _loop(loops.index(loop), loop, block.trips.get((loop, iteration[:k]), []), iteration[k])
            for k, loop in enumerate(site.loops)
        ],
        "hasNan": block.first_nan is not None,
        "note": note,
        "element": element,
        "values": None if array is None else _packed(array),
        "names": dimension_names(len(site.value.shape)),
        **_held(site, tiles, functions),
    }


def _moment(block: Block, site: Site, chosen: Mapping[Op, int]) -> Moment:
    """In the iterations chosen, or else the last."""
    iteration: tuple[int, ...] = ()
    for loop in site.loops:
        last = max(len(block.trips.get((loop, iteration), ())) - 1, 0)
        iteration += (min(chosen.get(loop, last), last),)
    return Moment(site, iteration)


def _loop(number: int, loop: Op, trips: Sequence[int], at: int) -> Data:
    start, second = [*trips, 0, 0][:2]
    name = loop.region.params[0].name if loop.name == "scf.for" else ""
    return {"id": number, "name": name, "count": len(trips), "at": at, "start": start, "step": second - start}


def _row(site: Site, array: Any, places: Places) -> Data:
    value = site.value
    row = {
        "name": site.name,
        "isWrite": site.is_write,
        "shape": list(value.shape),
        "dtype": value.dtype.short,
        "type": f"{shape_text(value.shape)} {value.dtype.short}",
        "places": places.of(site.loc),
    }
    if array is None:
        return row | {"range": None}
    numbers = array.astype(np.float64 if value.dtype.is_float else array.dtype)
    finite = numbers[np.isfinite(numbers)]
    ends = dict.fromkeys(
        f"{n:.4g}" if value.dtype.is_float else str(n)
        for n in (finite.size and (finite.min(), finite.max())) or ()
    )
    odd = {"NaN": np.isnan(numbers), "+∞": numbers == np.inf, "−∞": numbers == -np.inf}
    counts = {name: int(np.count_nonzero(where)) for name, where in odd.items() if where.any()}
    return row | {"range": " to ".join(ends), "odd": counts}


def _held(site: Site, tiles: Mapping[Value, Tile], functions: list[Op]) -> Data:
    """Where the compiled program keeps the value, if it still has one of that shape from that source."""

    def is_twin(op: Op, value: Value) -> bool:
        # A transpose that moved into its load leaves a square tile's shape as it was, but not its axes.
        if op.loc == site.loc and op.name == site.op.name:
            return op.attrs.get("axes") == site.op.attrs.get("axes") and op.attrs.get("purpose") is None
        is_dot = op.loc == site.loc and site.op.name == "tile.dot" and op.name == "tile.mma"
        is_on_line = op.loc is not None and (op.loc.file, op.loc.line) == (site.loc.file, site.loc.line)
        return is_dot or (
            is_on_line and not site.is_write and bool(value.name) and value.name == site.value.name
        )

    def find(is_match: Any, wanted: Value, is_write: bool) -> list[Value]:
        return [
            value
            for function in functions
            for op in function.walk()
            for value in (op.args if is_write else op.results)
            if not op.regions
            and value in tiles
            and (value.shape, value.dtype) == (wanted.shape, wanted.dtype)
            if is_match(op, value)
        ]

    found = sorted(find(is_twin, site.value, site.is_write), key=lambda value: not value.is_tile)
    if site.is_write:  # its tile may go through shared memory, under other axes
        found = find(lambda op, value: op.loc == site.loc and value.is_tile, site.value, True)
    if not found:
        return {"tile": None, "holders": None}
    value = found[0]
    holders = distribution_data(value.layout, title="", shape=value.shape) if value.is_tile else None
    kept = ("shape", "factors", "ps", "ys", "vector")
    return {"tile": tile_id(tiles[value]), "holders": holders and {key: holders[key] for key in kept}}


def errors_data(replay: Replay, asked: Data) -> Data:
    """Each time that it is asked with a new `round`, it runs more blocks."""
    outputs = replay.outputs
    has_run = replay.progress[0] and not asked.get("round")
    errors = replay.errors(asked.get("output") or outputs[0], 0 if has_run else WORK_AT_A_TIME)
    return {
        "outputs": outputs,
        "output": errors.name,
        "shape": list(errors.ratio.shape),
        "verdict": errors.verdict,
        "worst": errors.worst,
        "tolerance": errors.tolerance,
        "progress": replay.progress,
        **_coarse(errors),
    }


def _coarse(errors: ErrorMap) -> Data:
    """Leading dimensions are stacked as rows, and one alone is folded. A cell stands for its worst element."""
    shape, size = errors.ratio.shape, errors.ratio.size
    if not size:
        return {"cells": None}
    columns = (
        shape[-1] if prod(shape[:-1]) > 1 else min(size, MAP_COLUMNS * _step(size, MAP_ROWS * MAP_COLUMNS))
    )
    rows = ceil(size / columns)
    down, across = _step(rows, MAP_ROWS), _step(columns, MAP_COLUMNS)
    cells = [ceil(rows / down), ceil(columns / across)]
    ratio = np.full(rows * columns, -np.inf, np.float32)
    with np.errstate(over="ignore"):
        ratio[:size] = np.where(errors.known, errors.ratio, _NOT_RUN).ravel()
    padding = [(0, cells[0] * down - rows), (0, cells[1] * across - columns)]
    boxes = np.pad(ratio.reshape(rows, columns), padding, constant_values=-np.inf)
    boxes = boxes.reshape(cells[0], down, cells[1], across).swapaxes(1, 2).reshape(*cells, -1)
    (r, c), (i, j) = np.indices(cells), np.divmod(boxes.argmax(-1), across)
    numbers = np.minimum((r * down + i) * columns + c * across + j, size - 1)
    worst = boxes.max(-1)
    worst[(worst >= 0) & ~errors.written.flat[numbers]] = _NOT_WRITTEN
    arrays = {
        "ratio": worst,
        "actual": errors.actual.flat[numbers],
        "expected": errors.expected.flat[numbers],
    }
    arrays["number"] = numbers.astype(np.float32 if size <= 2**24 else np.float64)
    return {"cells": cells, "box": [down, across], "columns": columns} | {
        k: _packed(v) for k, v in arrays.items()
    }


def _step(length: int, most: int) -> int:
    """A power of two, so that cells line up with tiles."""
    return 1 << (ceil(length / most) - 1).bit_length()
