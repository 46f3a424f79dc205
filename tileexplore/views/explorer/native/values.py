"""The Values view: one block's tiles, for heat maps, with the threads and registers that hold them."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from tileexplore.ir.core import Op, Value
from tileexplore.runtime.replay.block import Block, Moment
from tileexplore.runtime.replay.replay import Replay
from tileexplore.runtime.replay.sites import Site
from tileexplore.views.distribution import distribution_data
from tileexplore.views.explorer.native.tiles import Tile, tile_id
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data
from tileexplore.views.words import dimension_names, shape_text


def packed(array: Any) -> Data:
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
    if not replay.launches:
        return {"error": "No block runs with these arguments."}
    # A question may date from other settings, so each number is brought into range.
    last = len(replay.launches) - 1
    launch, index = min(asked.get("launch", last), last), asked.get("block", ())
    writer = note = element = None
    if "element" in asked:
        name = f"{asked['output']}{asked['element']}"
        writer = replay.writer(asked["element"], asked["output"])
        note = f"No block writes {name}." if writer is None else f"{name} is written here."
    if writer:
        launch, index, element = writer.launch, writer.block, list(writer.element)
    grid = replay.launches[launch]
    index = [min(i, n - 1) for i, n in zip(chain(index, repeat(0)), grid.extents, strict=False)]
    block = replay.block(*index, launch=launch)
    if not (sites := block.sites):
        return {"error": "This launch computes no value."}
    loops = list(dict.fromkeys(loop for site in sites for loop in site.loops))
    chosen = {loops[int(k)]: n for k, n in asked.get("iterations", {}).items() if int(k) < len(loops)}
    site = next((each for each in sites[::-1] if each.is_write), sites[-1])
    site = sites[asked["site"]] if asked.get("site", len(sites)) < len(sites) else site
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
        "values": None if array is None else packed(array),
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
        "combine": site.op.attrs.get("combine"),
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
        return is_dot or (is_on_line and bool(value.name) and value.name == site.value.name)

    def find(is_match: Any) -> list[Value]:
        return [
            value
            for function in functions
            for op in function.walk()
            for value in (op.args if site.is_write else op.results)
            if not op.regions
            and value in tiles
            and (value.shape, value.dtype) == (site.value.shape, site.value.dtype)
            if is_match(op, value)
        ]

    if site.is_write:  # its tile may go through shared memory, under other axes
        found = find(lambda op, value: op.loc == site.loc and value.is_tile)
    else:
        found = sorted(find(is_twin), key=lambda value: not value.is_tile)
    if not found:
        return {"tile": None, "holders": None}
    value = found[0]
    holders = distribution_data(value.layout, title="", shape=value.shape) if value.is_tile else None
    kept = ("shape", "factors", "ps", "ys", "vector")
    return {"tile": tile_id(tiles[value]), "holders": holders and {key: holders[key] for key in kept}}
