"""The Registers tab, and the Memory tab's maps of shared memory."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.shared_map import SharedMap
from tileexplore.analysis.registers.liveness import Liveness, registers_of
from tileexplore.analysis.registers.names import OTHERS, tile_names
from tileexplore.analysis.registers.report import RolePressure
from tileexplore.errors import Location
from tileexplore.ir.core import Op, Value
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.explorer.native.tiles import Tile, tile_id
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.registers import sass_role
from tileexplore.views.view import Data
from tileexplore.views.words import shape_text

_REST = "addresses, scalars and the rest"


def registers_data(analysis: Analysis, tiles: dict[Value, Tile], places: Places) -> Data:
    return {
        "functions": [
            {
                "name": report.function,
                "estimate": report.estimate,
                "trades": report.trades,
                "roles": [_role(role, tiles, places) for role in report.roles],
            }
            for report in analysis.registers
        ]
    }


def _role(role: RolePressure, tiles: dict[Value, Tile], places: Places) -> Data:
    return {
        "name": role.role,
        "warps": role.warps,
        "limit": role.limit,
        "why": role.limit_reason,
        "peak": role.peak,
        "peakStep": role.peak_step,
        "steps": [{"op": op.name, "places": places.of(op.loc)} for op in role.ops],
        "ranges": [
            _tile(each.name, each.values, each.loc, tiles, places) | {"held": each.held}
            for each in sorted(role.ranges, key=lambda each: (not each.values, -each.registers))
        ],
    }


def _tile(
    name: str, values: Sequence[Value], loc: Location | None, tiles: dict[Value, Tile], places: Places
) -> Data:
    largest = max(values, key=registers_of, default=None)
    return {
        "name": name,
        "type": f"{shape_text(largest.shape)} {largest.dtype.name}" if largest else "",
        "tiles": list(dict.fromkeys(tile_id(tiles[value]) for value in values if value in tiles)),
        "places": places.of(loc),
    }


def allocation_data(
    compiled: CompiledKernel, analysis: Analysis, tiles: dict[Value, Tile], places: Places
) -> Data:
    """By function. The SASS does not say which warps run each stretch, so there is one role for all."""

    def role(function: Op) -> Data:
        liveness, roles = Liveness(function.region.ops), analysis.registers_of(function).roles
        names = tile_names(liveness)

        def describe(name: str) -> Data:
            values = [tile for tile in liveness.defined_by if names.get(tile) == name]
            return _tile(name, values, liveness.defined_by[values[0]].loc, tiles, places)

        steps = compiled.live_ranges(function).steps
        drawn = sass_role(steps, lambda owner: owner.tile != OTHERS and owner.tile, describe, _REST, places)
        why = roles[0].limit_reason.replace("this role's", "the compute warps'")
        warps = sum(each.warps for each in roles)
        return drawn | {"warps": warps, "limit": roles[0].limit, "why": why}

    return {"functions": {function.attrs["name"]: role(function) for function in analysis.functions}}


def shared_maps_data(analysis: Analysis, tiles: dict[Value, Tile], places: Places) -> list[Data]:
    return [_shared_map(found, tiles, places) for found in analysis.shared_maps]


def _shared_map(found: SharedMap, tiles: dict[Value, Tile], places: Places) -> Data:
    return {
        "name": found.function,
        "bytes": found.bytes,
        "limit": found.limit,
        "steps": len(found.steps),
        "buffers": [
            {
                "name": buffer.tile or buffer.name,
                "tile": tile_id(tiles[buffer.op.result]) if buffer.op.result in tiles else None,
                "places": places.of(buffer.loc),
                "type": f"{shape_text(buffer.shape)} {buffer.dtype}",
                **{
                    field: getattr(buffer, field)
                    for field in ("role", "offset", "bytes", "padding", "stages", "first", "last")
                },
            }
            for buffer in found.buffers
        ],
    }
