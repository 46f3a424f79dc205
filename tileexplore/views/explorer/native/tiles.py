"""The Layouts view: each tile of Tile IR, its layout, and why it got it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value
from tileexplore.layout.checks import LayoutError
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.text.ck import to_ck
from tileexplore.views.descriptor import descriptor_data
from tileexplore.views.distribution import distribution_data
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data
from tileexplore.views.words import shape_text


class Tile(NamedTuple):
    """Values that share a name, a type and a layout, such as an accumulator in each iteration."""

    name: str
    value: Value
    reasons: list[str]
    locs: list[Location]


def find_tiles(functions: list[Op], reasons: Mapping[Value, str]) -> dict[Value, Tile]:
    """The tile of each value that has a layout. One with no name takes that of what it is made from."""
    tiles: dict[Value, Tile] = {}
    alike: dict[object, Tile] = {}
    for op in (op for function in functions for op in function.walk()):
        for value in (*op.results, *(param for region in op.regions for param in region.params)):
            if value.space in ("reg", "shared") and value.tensor.layout is not None:
                name = value.name or _borrowed_name(op, tiles)
                tile = Tile(name, value, [], [])
                tiles[value] = alike.setdefault((name, value.type), tile)
                if value in reasons and not op.regions:
                    tiles[value].reasons.append(reasons[value])
        for value in () if op.regions or op.name == "scf.yield" else (*op.results, *op.args):
            if value in tiles and op.loc and op.loc not in tiles[value].locs:
                tiles[value].locs.append(op.loc)
    return tiles


def _borrowed_name(op: Op, tiles: dict[Value, Tile]) -> str:
    names = (tiles[arg].name if arg in tiles else arg.name for arg in op.args if arg.space)
    return next(filter(None, names), "temporary").removesuffix("_stages")


def distinct(tiles: dict[Value, Tile]) -> list[Tile]:
    return list({id(tile): tile for tile in tiles.values()}.values())


def tile_id(tile: Tile) -> str:
    """What the selection holds. It stays the same from one configuration to the next."""
    return f"{tile.name} {tile.value.space} {tile.value.dtype} {len(tile.value.shape)}"


def layouts_data(tiles: dict[Value, Tile], places: Places) -> Data:
    return {
        "tiles": [
            {
                "id": tile_id(tile),
                "name": tile.name,
                "space": "registers" if tile.value.is_tile else "shared",
                "type": f"{shape_text(tile.value.shape)} {tile.value.dtype.short}",
                "shape": list(tile.value.shape),
                "layout": str(tile.value.layout),
                "reason": "".join(tile.reasons[-1:]),  # an accumulator's is its dot's, and not its zeros'
                "places": list(dict.fromkeys(place for loc in tile.locs for place in places.of(loc))),
            }
            for tile in distinct(tiles)
        ]
    }


def picture_data(tile: Tile) -> Data:
    value = tile.value
    if value.is_tile:
        data = distribution_data(value.layout, title="", shape=value.shape)
        with suppress(LayoutError):  # a layout with gaps has no encoding
            data["ck"] = to_ck(
                distribution_from_layout(value.layout, len(value.shape), drop_repeated_registers=True)
            )
        return data
    return descriptor_data(
        value.layout, title="", color="bank", shape=value.shape, element_bytes=value.dtype.dtype.itemsize
    )
