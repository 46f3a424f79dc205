"""The Memory tab: the sectors of each global access, and how many blocks an SM holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict

from tileexplore.analysis.memory.sectors import SECTOR_BYTES, SectorReport
from tileexplore.analysis.occupancy import occupancy
from tileexplore.records import Launch
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data


def occupancy_data(launch: Launch) -> Data:
    return {
        "name": launch.function,
        "registers": launch.registers,
        "details": dict(launch.details),
        "threads": launch.threads,
        "shared": launch.shared_bytes,
        **asdict(occupancy(launch.target, launch.registers, launch.threads, launch.shared_bytes)),
    }


def memory_data(reports: Iterable[SectorReport], places: Places) -> Data:
    """`maps` is for a report that knows when each shared buffer is live."""
    accesses = [_global_access(report, places) for report in reports]
    return {"sectorBytes": SECTOR_BYTES, "accesses": accesses, "maps": []}


def _global_access(report: SectorReport, places: Places) -> Data:
    worst = report.worst
    return {
        "places": places.of(report.loc),
        "name": report.tile,
        "kind": report.kind,
        "instruction": report.instruction,
        "bytes": report.lane_bytes,
        "sectors": report.sectors,
        "ideal": report.ideal,
        "worst": worst
        and {
            "warp": worst.warp,
            "sectors": worst.sectors,
            "ideal": worst.ideal,
            "lanes": [[lane.lane, lane.address, *lane.cell] for lane in worst.lanes],
        },
    }
