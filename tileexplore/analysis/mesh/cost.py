"""How long a block works between two synchronisation points, by the time model of one GPU.

Each straight run of Schedule IR is priced as if all resident blocks were at it. That stage has no layouts or
buffers yet, so its counts are estimates.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import ceil, prod
from typing import Any

from tileexplore.analysis.time.cost import Work, times
from tileexplore.analysis.time.counts import (
    WARP_SIZE,
    Amounts,
    Counts,
    combines_along_axis,
    count_arithmetic,
    count_product,
)
from tileexplore.analysis.time.prices import (
    WAVEFRONT_BYTES,
    feed_cycles,
    load_latency,
    ring_cycles,
    work_cycles,
)
from tileexplore.analysis.time.rates import Rates
from tileexplore.hardware.gpus import Gpu
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import COPY_LOADS, VECTOR_BYTES, tile_bytes
from tileexplore.passes.schedule.matrix import is_async


def is_staged(op: Op) -> bool:
    """Whether it is a load that runs ahead of its use."""
    return read_from(op) is not None and op.attrs.get("stages", 1) > 1


def round_trips(op: Op, warps: int) -> int:
    """How many times in a row a put, get or load waits for its source."""
    if op.name != "mesh.copy":
        return 1
    threads = WARP_SIZE * (1 if op.attrs["scope"] == "warp" else warps)
    return ceil(prod(op.attrs["shape"]) / (op.attrs["vector"] * threads * COPY_LOADS))


def stretch_seconds(ops: Sequence[Op], grid: Op, running: int, per_sm: int, gpu: Gpu, rates: Rates) -> float:
    """`running` blocks are resident. Where `ops` has the grid itself, that stands for a block's start."""
    totals: Any = Counter()
    warps, persistent = grid.attrs["warps"], grid.attrs["persistent"]
    for op in ops:
        for field, amount in _count(op, warps):
            totals[field] += amount
    if grid not in ops and not any(totals.values()):
        return 0.0
    trips = min(totals.pop("loads", 0), 1) + totals.pop("trips", 0)  # neighbouring loads wait together
    counts, stages = Counts(**totals), max(op.attrs.get("stages", 1) for op in ops)
    if counts.copied_bytes:
        alone = ring_cycles(counts, stages, gpu, rates)
    else:
        alone = work_cycles(counts, warps, 1, gpu, rates)[1] + feed_cycles(counts, rates)
    work = Work(
        tiles=running,
        load=ceil(running / gpu.sms),
        blocks_per_sm=per_sm,
        persistent=persistent or grid not in ops,
        alone=alone
        + trips * load_latency(counts, rates)
        + rates.block * (grid in ops and not persistent)
        + 1,
        **{field: amount * running for field, amount in totals.items()},
    )
    found = times(work, gpu, rates)
    # Powers differ between CPUs in their last bit, which would reorder ties.
    return round(float(found.seconds - found.fixed), 12)


def _count(op: Op, warps: int) -> Amounts:
    """Beside the fields of Counts it gives plain "loads", and round "trips" that overlap no others."""
    tiles = [value for value in (*op.args, *op.results) if value.space in ("reg", "shared")]
    elements = max((prod(tile.shape) for tile in tiles), default=1)
    if op.name == "tile.dot":
        yield from count_product(op, warps, a_is_shared=True)
        if not is_async(op):
            # About a square of warps, so each operand is read once for each warp along an edge.
            yield (
                "wavefronts",
                sum(map(tile_bytes, op.operands("a", "b"))) * (1 + warps**0.5) / WAVEFRONT_BYTES,
            )
    elif op.name == "mesh.copy":
        size = prod(op.attrs["shape"]) * op.operand("target").dtype.itemsize
        yield from (("loaded_bytes", size), ("stored_bytes", size), ("trips", round_trips(op, warps)))
    elif op.name.startswith("sync."):
        yield "trips", 2 if op.name == "sync.barrier" else len(op.results)
    elif op.name in ELEMENTWISE and tiles:
        yield from count_arithmetic(op, elements / WARP_SIZE, {})
    elif combines_along_axis(op):
        yield "instructions", elements / WARP_SIZE
    elif memory := read_from(op) or written_to(op):
        yield from _count_access(op, memory, elements)


def _count_access(op: Op, memory: Value, elements: int) -> Amounts:
    """Staged loads are taken to hit L2, since the tiles of a product share them. The rest go to DRAM."""
    size = elements * memory.dtype.itemsize
    if not memory.is_global:
        yield "wavefronts", size / WAVEFRONT_BYTES
        return
    if op.attrs.get("copy") == "tma":
        yield "copied_rows", size / WAVEFRONT_BYTES
    else:
        width = op.attrs.get("width", VECTOR_BYTES // memory.dtype.itemsize)
        yield "global_instructions", elements / width / WARP_SIZE
    if read_from(op) is None:
        yield from (("stored_bytes", size), ("dram_bytes", size))
    elif "copy" in op.attrs:
        yield from (("loaded_bytes", size), ("copied_bytes", size))
    else:
        yield from (("loaded_bytes", size), ("dram_bytes", size), ("loads", 1))
