"""Counts what each launch does on given arguments: the input of the cost model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.time.rates import WARP_SIZE
from tileexplore.analysis.walker import Walker
from tileexplore.ir.core import Op, Region
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.memory import VECTOR_BYTES, WINDOW_OPS, tile_bytes
from tileexplore.linear.digits import REG
from tileexplore.passes.schedule.matrix import mma_of

_BLOCKS, _TURNS = 8, 4  # that stand for the rest
_ACCESSES = (*WINDOW_OPS, "tile.gather", "tile.scatter")
_SHUFFLES = 10  # instructions for each cell that is combined across lanes


@dataclass(frozen=True)
class Work:
    """Of one function. Counts are totals over all its tiles, and instructions are a warp's."""

    launches: float
    tiles: float
    warps: int  # that compute
    blocks_per_sm: int
    persistent: bool
    wave_rows: float  # rows of tiles that blocks take side by side; 0 where the grid has one axis
    grid_columns: float
    steps: float = 0  # ops run
    wgmma_flops: float = 0
    mma_flops: float = 0
    fma_flops: float = 0
    element_flops: float = 0  # elementwise, and in reductions
    instructions: float = 0
    special_instructions: float = 0  # exp, sqrt, division and the like
    global_instructions: float = 0
    spilled_registers: float = 0  # of a warp, for each turn of the busiest loop
    wavefronts: float = 0
    operand_bytes: float = 0  # that wgmma reads from shared memory
    barriers: float = 0
    drains: float = 0  # waits for the tensor cores to finish all they have
    round_trips: float = 0  # waits for plain loads from global memory
    iterations: float = 0  # of rings that a producer warp fills
    self_fed_iterations: float = 0
    stages: int = 1
    copied_rows: float = 0  # that TMA loads: each is as wide as its buffer's swizzle
    loaded_bytes: float = 0  # in whole sectors
    stored_bytes: float = 0
    input_bytes: float = 0  # each byte counted once
    output_bytes: float = 0

    @property
    def product_flops(self) -> float:
        return self.wgmma_flops + self.mma_flops + self.fma_flops


class _Runs(Walker):
    """How often each region runs, each function is launched, and what its grid looks like."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis.module, _BLOCKS, _TURNS)
        self.counts: dict[Region | str, float] = defaultdict(float)
        self.grids: dict[Op, list[int]] = {}
        self.start(analysis.arguments)

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.counts[region] += self.weight
        return super().run(region, arguments)

    def execute(self, op: Op) -> Sequence[Any] | None:
        if op.name == "host.launch" and (self[op.args[0]] or 0) > 0:
            self.counts[op.attrs["function"]] += self.weight
        elif op.name == "tile.locate":
            self.grids[op] = [self[arg] for arg in op.args[1:]]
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
            for field, amount in work_of_op(op, warps, analysis):
                totals[field] += amount * count
        totals["steps"] += count * len(region.ops)
        totals["round_trips"] += count * any(map(_waits_for_memory, region.body))
    for field, amount in _traffic(analysis, name):
        totals[field] += amount
    totals["wavefronts"] = sum(report.wavefronts for report in analysis.banks if report.function == name)
    spilled = analysis.registers_of(function).roles[0].excess
    totals["spilled_registers"] = spilled * warps * max(count for _, count in regions)
    grid = next((op for op in ops if op in runs.grids and len(op.args) > 2), None)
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
    is_load = op.name in ("tile.load", "tile.gather") and op.args[0].is_global
    return is_load or op.name == "tile.wait"


def work_of_op(op: Op, warps: int, analysis: Analysis) -> Iterator[tuple[str, float]]:
    """What one block does in one execution."""
    tiles = [value for value in (*op.args, *op.results) if value.is_tile]
    registers = max((tile.layout.size(REG) for tile in tiles), default=1)
    if op.name in ("tile.mma", "tile.dot"):
        yield from product_work(op, warps, op.args[0].space == "shared")
    elif op.name in ELEMENTWISE:
        is_special = op.name.startswith("math.") or op.name in ("arith.div", "arith.pow")
        yield "special_instructions" if is_special else "instructions", registers * warps
        if tiles and op.result.dtype.is_float and op.name != "arith.cast":
            yield "element_flops", prod(op.result.shape)
    elif op.name.endswith((".reduce", ".scan")):
        yield "instructions", (registers + _SHUFFLES * op.result.layout.size(REG)) * warps
        yield "element_flops", prod(op.args[0].shape)
    elif op.name in _ACCESSES:
        field = "global_instructions" if op.args[0].is_global else "instructions"
        yield field, registers / op.attrs.get("vector", 1) * warps
    elif op.name == "tile.cp_async":
        yield "global_instructions", prod(op.args[0].shape) / op.attrs.get("vector", 1) / WARP_SIZE
    elif op.name == "tma.load":
        swizzle = op.args[0].layout.swizzle
        yield "copied_rows", tile_bytes(op.args[0]) / (VECTOR_BYTES << (swizzle[0] if swizzle else 0))
    elif op.name == "tile.barrier":
        yield "barriers", 1
    elif op.name == "tile.mma_wait":
        yield "drains", not op.attrs["pending"]
    elif op.name == "ring.wait":
        yield (
            "iterations" if analysis.defined_by[op.args[0]].attrs.get("producer") else "self_fed_iterations",
            1,
        )


def product_work(op: Op, warps: int, a_is_shared: bool) -> Iterator[tuple[str, float]]:
    a, b, _ = op.args
    mma = mma_of(op)
    field = "fma_flops" if mma is None else "wgmma_flops" if mma.is_async else "mma_flops"
    yield field, 2 * prod(a.shape) * b.shape[1]
    if mma and mma.reads_shared:
        # Each 64 rows read all of B, and each warpgroup that shares those rows reads their part of A.
        slabs = a.shape[0] // mma.rows
        readers = max(warps // mma.warps // slabs, 1) if a_is_shared else 0
        yield "operand_bytes", slabs * tile_bytes(b) + readers * tile_bytes(a)


def _traffic(analysis: Analysis, function: str) -> Iterator[tuple[str, float]]:
    parameters = zip(analysis.module.region.ops[-1].region.params, analysis.arguments, strict=True)
    sizes = {p.name: prod(given.shape) * p.dtype.itemsize for p, given in parameters if not p.is_scalar}
    touched: dict[tuple[str, bool], float] = defaultdict(float)
    for report in analysis.sectors:
        if report.function == function:
            is_write, sectors = report.kind in ("store", "atomic", "scatter"), report.sectors
            if sectors is None:  # indices depend on data: each cell is taken to lie in a sector of its own
                ops = map(analysis.op_at, report.sites)
                cells = (analysis.visits.executions[op] * prod(op.args[-2].shape) for op in ops)
                sectors = round(sum(cells))
            yield "stored_bytes" if is_write else "loaded_bytes", sectors * SECTOR_BYTES
            touched[report.tile, is_write] += (report.ideal or sectors) * SECTOR_BYTES
    for (tensor, is_write), count in touched.items():
        yield "output_bytes" if is_write else "input_bytes", min(count, sizes.get(tensor, count))
