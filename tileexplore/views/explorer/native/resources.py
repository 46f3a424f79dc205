"""The Registers tab, and the Memory tab's maps of shared memory."""

from __future__ import annotations

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.shared_map import SharedMap
from tileexplore.analysis.registers.report import RolePressure
from tileexplore.ir.core import Value
from tileexplore.views.explorer.native.tiles import Tile, tile_id
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data
from tileexplore.views.words import shape_text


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
            {
                "name": each.name,
                "type": f"{shape_text(each.shape)} {each.dtype}" if each.values else "",
                "tiles": list(
                    dict.fromkeys(tile_id(tiles[value]) for value in each.values if value in tiles)
                ),
                "places": places.of(each.loc),
                "held": each.held,
            }
            for each in sorted(role.ranges, key=lambda each: (not each.values, -each.registers))
        ],
    }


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
