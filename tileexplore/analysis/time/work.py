"""Counts what each launch does on given arguments: the input of the cost model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tileexplore.analysis.effects import loads_from
from tileexplore.analysis.memory.sectors import SECTOR_BYTES, SectorReport
from tileexplore.analysis.places import places, varying_in
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.prices import Amounts, Counts, count_op, gathering_instructions
from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Region
from tileexplore.ir.query.memory import tile_bytes

_BLOCKS, _ITERATIONS = 8, 4  # that stand for the rest
_ARITHMETIC = ("instructions", "special_instructions")  # a producer that gathers has a count of its own
_WRITES = ("store", "atomic", "scatter")
_HALF_WORD_ATOMIC = 5  # times as slow as a vector of them: measured on an H200, for bfloat16


@dataclass(frozen=True, kw_only=True)
class Work(Counts):
    """Of one function. The counts are totals over all its tiles."""

    launches: float
    tiles: float
    warps: int  # that compute
    blocks_per_sm: int
    persistent: bool
    stages: int
    wave_rows: float = 0  # rows of tiles that blocks take side by side; 0 where the grid has one axis
    grid_columns: float = 0
    steps: float = 0  # ops run


class Executions(Walker):
    """How often each region runs, each function is launched, and what its grid looks like."""

    def __init__(self, analysis: Reports) -> None:
        super().__init__(analysis.module, _BLOCKS, _ITERATIONS)
        self.counts: dict[Region | str, float] = defaultdict(float)
        self.grids: dict[Op, list[int]] = {}
        self.start(analysis.arguments)

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.counts[region] += self.weight
        return super().run(region, arguments)

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.name == "host.launch" and (self[op.operand("blocks")] or 0) > 0:
            self.counts[op.attrs["function"]] += self.weight
        elif op.name == "tile.locate":
            self.grids[op] = [self[arg] for arg in op.operands("extents")]
        return super().execute(op)


def count_work(analysis: Reports) -> list[Work]:
    """For each function that these arguments launch."""
    runs = Executions(analysis)
    launched = (function for function in analysis.functions if runs.counts[function.region])
    return [work_of(analysis, runs, function) for function in launched]


def work_of(analysis: Reports, runs: Executions, function: Op) -> Work:
    name, warps, ops = function.attrs["name"], function.attrs["warps"], list(function.walk())
    totals: dict[str, Any] = Counter()
    producing = gathering(function)
    regions = [(region, runs.counts[region]) for op in ops for region in op.regions]
    for region, count in regions:
        for op in region.body:
            for field, amount in count_op(op, warps, analysis.defined_by):
                totals[field] += 0 if op in producing and field in _ARITHMETIC else amount * count
        totals["steps"] += count * len(region.ops)
        totals["round_trips"] += count * any(_waits_for_memory(analysis, op) for op in region.body)
    stages = max((op.attrs["stages"] for op in ops if op.name == "ring.new"), default=1)
    for place in places(function):
        op, count = place.op, runs.counts[place.region]
        totals["producer_instructions"] += count * producing.get(op, 0)
        if place.among_dots and loads_from(op, "global") and op not in analysis.run_ahead:
            totals["awaited_bytes"] += count * tile_bytes(op.result)
        elif (
            place.loop and op.name == "ring.acquire"
        ):  # a ring of one stage waits, however deep the others are
            totals["round_trips"] += count * (
                analysis.defined_by[op.operand("ring")].attrs["stages"] == 1 < stages
            )
    for field, amount in _traffic(analysis, name):
        totals[field] += amount
    totals["wavefronts"] = sum(report.wavefronts for report in analysis.banks if report.function == name)
    spilled = analysis.registers_of(function).roles[0].excess
    totals["spilled_registers"] = spilled * warps * max(count for _, count in regions)
    grid = next((op for op in ops if len(runs.grids.get(op, ())) > 1), None)
    rows, columns = runs.grids[grid][-2:] if grid else (0, 0)
    order: Any = grid.attrs["order"] if grid else 0
    return Work(
        launches=runs.counts[name],
        tiles=runs.counts[function.region],
        warps=warps,
        blocks_per_sm=analysis.resident_blocks(function),
        persistent=any("persistent" in op.attrs for op in ops if op.name == "scf.for"),
        wave_rows=min({"row": 1, "column": rows}.get(order, order), rows),
        grid_columns=columns,
        stages=stages,
        **totals,
    )


def gathering(function: Op) -> dict[Op, float]:
    """If its producer gathers, the instructions that each of the producer's ops takes of a warp."""
    if not any(op.name == "tile.cp_gather" and op.attrs["producer"] for op in function.walk()):
        return {}
    return {
        op: gathering_instructions(op, varying_in(loop) if loop else {*op.args, *op.results})
        for op, _, _, loop, _, in_producer in places(function)
        if in_producer
    }


def _waits_for_memory(analysis: Reports, op: Op) -> bool:
    return (loads_from(op, "global") and op not in analysis.run_ahead) or op.name == "tile.wait"


def traffic(analysis: Reports, report: SectorReport) -> Amounts:
    """Where data picks each element, each is taken to lie in a sector of its own."""
    ops, sectors = list(map(analysis.op_at, report.sites)), report.sectors
    if sectors is None:
        sectors = round(sum(analysis.visits.executions[op] * prod(op.operand("mask").shape) for op in ops))
    yield "stored_bytes" if report.kind in _WRITES else "loaded_bytes", sectors * SECTOR_BYTES
    if report.kind == "atomic" or "combine" in ops[0].attrs:
        is_half = report.instruction != "tma" and report.lane_bytes < 4
        yield "atomic_bytes", sectors * SECTOR_BYTES * (_HALF_WORD_ATOMIC if is_half else 1)


def _traffic(analysis: Reports, function: str) -> Amounts:
    parameters = zip(analysis.module.region.ops[-1].region.params, analysis.arguments, strict=True)
    sizes = {p.name: prod(given.shape) * p.dtype.itemsize for p, given in parameters if not p.is_scalar}
    touched: dict[tuple[str, bool], float] = defaultdict(float)
    for report in analysis.sectors:
        if report.function == function:
            yield from (amounts := list(traffic(analysis, report)))
            touched[report.tile, report.kind in _WRITES] += (report.ideal or 0) * SECTOR_BYTES or amounts[0][
                1
            ]
    for (tensor, is_write), count in touched.items():
        yield "output_bytes" if is_write else "input_bytes", min(count, sizes.get(tensor, count))
