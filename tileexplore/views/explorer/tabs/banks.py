"""The Banks view: each shared-memory access, and where each of its lanes falls."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tileexplore.analysis.memory.banks import BankInstruction, BankReport
from tileexplore.bench.nsight import Profile
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

_OPCODES = {  # how its instruction begins, in each listing of machine code
    "load": {"SASS": "LDS", "AMDGCN": "ds_read", "XE": "load.slm"},
    "store": {"SASS": "STS", "AMDGCN": "ds_write", "XE": "store.slm"},
    "atomic": {"SASS": "ATOMS", "AMDGCN": "ds_", "XE": "atomic_"},
    "copy": {"SASS": "LDGSTS"},
}


def access_id(report: BankReport, places: Places) -> str:
    """It stays the same from one configuration to the next."""
    return " ".join([*places.of(report.loc), report.kind, report.tile or report.buffer.name])


def ways(report: BankReport) -> int:
    return int(report.pattern.costs.max(initial=1))


def banks_data(reports: Iterable[BankReport], tile_id: Callable[[BankReport], str], places: Places) -> Data:
    return {
        "accesses": [
            {
                "id": access_id(report, places),
                "places": places.of(report.loc),
                "name": report.tile or report.buffer.name,
                "tile": tile_id(report),
                "kind": report.kind,
                "instruction": report.instruction,
                "opcodes": _OPCODES[report.kind],
                "wavefronts": report.wavefronts,
                "ideal": report.ideal,
                "ways": ways(report),
            }
            for report in reports
        ]
    }


def access_data(report: BankReport) -> Data:
    """Every instruction of the worst execution, as [pattern, address, *element].

    A pattern's lanes are [lane, phase, wavefront, bank, address, *element], the last two counted from the
    instruction's own. Most instructions are shifted copies of a few.
    """
    patterns: dict[tuple[object, ...], int] = {}

    def packed(instruction: BankInstruction) -> list[int]:
        if not instruction.lanes:
            return [patterns.setdefault((instruction.phases,), len(patterns))]
        first = instruction.lanes[0]
        lanes = (
            (
                *(lane.lane, lane.phase, lane.wavefront, lane.banks[0], lane.address - first.address),
                *(index - start for index, start in zip(lane.cell, first.cell, strict=True)),
            )
            for lane in instruction.lanes
        )
        return [patterns.setdefault((instruction.phases, *lanes), len(patterns)), first.address, *first.cell]

    warps, steps = report.pattern.addresses.shape[:2]
    instructions = [[packed(report.at(warp, step)) for step in range(steps)] for warp in range(warps)]
    worst = report.worst
    return {
        "shape": report.buffer.shape if len(report.pattern.elements) else (),
        "vector": report.vector,
        "along": report.buffer.contiguous_axis,
        "bytes": report.lane_bytes,
        "lanes": report.pattern.addresses.shape[2],
        "banks": {"count": report.rule.count, "word": report.rule.word},
        "worst": [worst.warp, worst.step],
        "instructions": instructions,
        "patterns": [{"phases": phases, "lanes": lanes} for phases, *lanes in patterns],
    }


def measured_data(profile: Profile, places: Places) -> Data:
    lines = [
        {
            "places": places.of(each.loc),
            "kind": each.kind,
            "measured": each.measured,
            "predicted": each.predicted,
        }
        for each in profile.lines
    ]
    return {"device": profile.device, "lines": lines}
