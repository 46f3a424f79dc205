"""How long a block works between two meetings with others, by the cost model of one GPU.

Each straight run of Schedule IR is priced as if all resident blocks were at it. Staged loads are taken to
hit L2, since the tiles of a product share them; other loads and stores go to DRAM.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, prod
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.time.cost import seconds
from tileexplore.analysis.time.rates import WARP_SIZE, Rates
from tileexplore.analysis.time.work import Work, product_work
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS, read_from, written_to
from tileexplore.ir.query.memory import COPY_LOADS, tile_bytes
from tileexplore.passes.schedule.matrix import is_async

_ROW_BYTES = 128  # of a TMA box's row, and of a wavefront


def blocks_per_sm(analysis: Analysis) -> list[int]:
    """For each grid, in order."""
    return list(map(analysis.resident_blocks, analysis.functions))


def round_trips(op: Op, warps: int) -> int:
    """How many times in turn a put, get or load waits for its source."""
    if op.name != "mesh.copy":
        return 1
    threads = WARP_SIZE * (1 if op.attrs["scope"] == "warp" else warps)
    return ceil(prod(op.attrs["shape"]) / (op.attrs["vector"] * threads * COPY_LOADS))


def is_staged(op: Op) -> bool:
    return op.name == "tile.load" and op.attrs.get("stages", 1) > 1


def stretch_seconds(ops: Sequence[Op], grid: Op, running: int, per_sm: int, rates: Rates) -> float:
    """`running` blocks are resident. Where `ops` has the grid itself, that stands for a block's start."""
    totals: dict[str, Any] = Counter()
    for op in ops:
        for field, amount in _of_op(op, grid.attrs["warps"]):
            totals[field] += amount
    for once in (
        "round_trips",
        "iterations",
        "self_fed_iterations",
    ):  # loads that are side by side wait together
        totals[once] = min(totals[once], 1)
    totals["round_trips"] += totals.pop("waits", 0)
    rates = replace(rates, launch_seconds=0)
    if grid not in ops:
        if not any(totals.values()):
            return 0.0
        rates = replace(rates, block=0, persistent_tile=0, block_start=0)
    stages = max(op.attrs.get("stages", 1) for op in ops)
    counts = {field: amount * running for field, amount in totals.items()}
    work = Work(1, running, grid.attrs["warps"], per_sm, grid.attrs["persistent"], 0, 0, **counts)
    time = seconds(replace(work, stages=stages), replace(rates, cached_share=1e9))
    return round(float(time), 12)  # powers differ between CPUs in their last bit, which would reorder ties


def _of_op(op: Op, warps: int) -> Iterator[tuple[str, float]]:
    tiles = [value for value in (*op.args, *op.results) if value.space in ("reg", "shared")]
    cells = max((prod(tile.shape) for tile in tiles), default=1)
    info = OPS[op.name]
    if op.name == "tile.dot":
        yield from _of_dot(op, warps)
    elif op.name == "mesh.copy":
        size = prod(op.attrs["shape"]) * op.args[0].dtype.itemsize
        yield from (("loaded_bytes", size), ("stored_bytes", size), ("waits", round_trips(op, warps)))
    elif op.name.startswith("sync."):
        yield "waits", 2 if op.name == "sync.barrier" else len(op.results)
    elif op.name in ELEMENTWISE or op.name in ("tile.reduce", "tile.scan"):
        is_special = op.name.startswith("math.") or op.name in ("arith.div", "arith.pow")
        yield "special_instructions" if is_special else "instructions", cells / WARP_SIZE if tiles else 0
    elif memory := read_from(op) or written_to(op):
        size = cells * memory.dtype.itemsize
        if not memory.is_global:
            yield "wavefronts", size / _ROW_BYTES
            return
        yield "stored_bytes" if info.reads is None else "loaded_bytes", size
        if op.attrs.get("copy") == "tma":
            yield "copied_rows", size / _ROW_BYTES
        else:
            yield (
                "global_instructions",
                cells / op.attrs.get("width", 16 // memory.dtype.itemsize) / WARP_SIZE,
            )
        if info.reads is None:
            yield "output_bytes", size
        elif "copy" in op.attrs:
            yield "iterations" if op.attrs.get("producer") else "self_fed_iterations", 1
        else:
            yield from (("input_bytes", size), ("round_trips", 1))


def _of_dot(op: Op, warps: int) -> Iterator[tuple[str, float]]:
    """Schedule IR has no buffers yet, so both operands are taken to come from shared memory."""
    yield from product_work(op, warps, a_is_shared=True)
    if not is_async(op):
        # About a square of warps, so each operand is read once for each warp along a side.
        yield "wavefronts", sum(map(tile_bytes, op.args[:2])) * (1 + warps**0.5) / _ROW_BYTES
