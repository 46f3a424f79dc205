"""Counts what each launch does on given arguments: the input of the cost model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.effects import loads_from
from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.time.prices import Amounts, Counts, count_op
from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Region

_BLOCKS, _ITERATIONS = 8, 4  # that stand for the rest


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


class _Runs(Walker):
    """How often each region runs, each function is launched, and what its grid looks like."""

    def __init__(self, analysis: Analysis) -> None:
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


def count_work(analysis: Analysis) -> list[Work]:
    """For each function that these arguments launch. A loop whose length depends on data counts once."""
    runs = _Runs(analysis)
    return [
        _work(analysis, runs, function) for function in analysis.functions if runs.counts[function.region]
    ]


def _work(analysis: Analysis, runs: _Runs, function: Op) -> Work:
    name, warps, ops = function.attrs["name"], function.attrs["warps"], list(function.walk())
    totals: dict[str, Any] = Counter()
    regions = [(region, runs.counts[region]) for op in ops for region in op.regions]
    for region, count in regions:
        for op in region.body:
            for field, amount in count_op(op, warps, analysis.defined_by):
                totals[field] += amount * count
        totals["steps"] += count * len(region.ops)
        totals["round_trips"] += count * any(map(_waits_for_memory, region.body))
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
        stages=max((op.attrs["stages"] for op in ops if op.name == "ring.new"), default=1),
        **totals,
    )


def _waits_for_memory(op: Op) -> bool:
    return loads_from(op, "global") or op.name == "tile.wait"


def _traffic(analysis: Analysis, function: str) -> Amounts:
    parameters = zip(analysis.module.region.ops[-1].region.params, analysis.arguments, strict=True)
    sizes = {p.name: prod(given.shape) * p.dtype.itemsize for p, given in parameters if not p.is_scalar}
    touched: dict[tuple[str, bool], float] = defaultdict(float)
    for report in analysis.sectors:
        if report.function == function:
            is_write, sectors = report.kind in ("store", "atomic", "scatter"), report.sectors
            if sectors is None:  # indices depend on data: each element is taken to lie in a sector of its own
                ops, runs = map(analysis.op_at, report.sites), analysis.visits.executions
                sectors = round(sum(runs[op] * prod(op.operand("mask").shape) for op in ops))
            yield "stored_bytes" if is_write else "loaded_bytes", sectors * SECTOR_BYTES
            touched[report.tile, is_write] += (report.ideal or sectors) * SECTOR_BYTES
    for (tensor, is_write), count in touched.items():
        yield "output_bytes" if is_write else "input_bytes", min(count, sizes.get(tensor, count))
