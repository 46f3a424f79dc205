"""The Layouts tab: each value of Triton's TTGIR, with its encoding as a picture."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from tileexplore.errors import Location, TileError
from tileexplore.foreign.program import Program
from tileexplore.layout.text.ttgir import Ttgir
from tileexplore.views.explorer.places import Places
from tileexplore.views.show import show
from tileexplore.views.view import Data

_OP = re.compile(r'= "?(\w+\.[\w.]+)')
_TYPE = re.compile(r"<((?:\d+x)*)(!tt\.ptr<\w+|\w+)")
_INDEXING = ("tt.make_range", "tt.splat", "tt.expand_dims", "tt.broadcast", "arith.constant")


class Tile(NamedTuple):
    """Values that share a name and a type."""

    name: str
    type: str
    ops: list[str]
    locs: list[Location]

    @property
    def is_index(self) -> bool:
        """Addresses and masks, which outnumber the data."""
        is_data = any(re.search(r"load|dot|reduce|scan|alloc|gather", op) for op in self.ops)
        return not is_data and (bool(re.search(r"x(i\d+|!tt)", self.type)) or set(self.ops) <= set(_INDEXING))


class Values:
    def __init__(self, program: Program) -> None:
        lines = program.code("ttgir").lines
        self._module = Ttgir("\n".join(text for text, _ in lines))
        self._aliases = dict(re.findall(r"(?m)^(#\w+) = (.*)", "\n".join(text for text, _ in lines)))
        tiles: dict[tuple[str, str], Tile] = {}
        for value in self._module.values:
            text, loc = lines[value.line - 1]
            op = found[1] if (found := _OP.search(text)) else "argument"
            if op.startswith("scf."):  # what it carries is listed where it is made
                continue
            name = (
                re.sub(r"_\d+$|^\d+$|^arg\d+$", "", re.split("[#:]", value.name[1:])[0])
                or op.partition(".")[2]
            )
            tile = tiles.setdefault((name, value.type), Tile(name or op, value.type, [], []))
            tile.ops.append(op)
            tile.locs.extend(filter(None, [loc]))
        self._tiles = sorted(tiles.values(), key=lambda tile: tile.is_index)

    def data(self, places: Places) -> Data:
        return {"tiles": [self._tile_data(tile, places) for tile in self._tiles]}

    def _tile_data(self, tile: Tile, places: Places) -> Data:
        extents, element = next(_TYPE.finditer(tile.type)).groups()
        shape = [int(extent) for extent in extents.split("x")[:-1]]
        space = "shared" if "memdesc" in tile.type else "registers"
        element = element.replace("!tt.ptr<", "pointer to ")
        encoding = "an encoding that is not known"
        with suppress(TileError):
            encoding = self._module.layout(tile.type).title.removeprefix("Triton ")
        return {
            "id": f"{tile.name} {space} {element} {len(shape)} {encoding}",
            "name": tile.name,
            "space": space,
            "type": f"{'×'.join(map(str, shape))} {element}",
            "shape": shape,
            "layout": self._written_out(tile.type),
            "reason": f"{encoding}, from {', '.join(list(dict.fromkeys(tile.ops))[:3])}",
            "places": list(dict.fromkeys(place for loc in tile.locs for place in places.of(loc))),
        }

    def _written_out(self, text: str) -> str:
        """With no alias, so that it can be pasted into `te.show`."""
        return re.sub(
            r"#\w+\b(?!\.)",
            lambda m: self._written_out(self._aliases[m[0]]) if m[0] in self._aliases else m[0],
            text,
        )

    def picture(self, number: int) -> Data:
        return show(self._module.layout(self._tiles[number].type)).data
