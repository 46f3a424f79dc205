"""A floor under a foreign kernel's time, from its run in the simulator: the time model's, with no waits.

It knows nothing of latency or pipelining, so it tells configurations apart only by how much work they do.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.time.cost import Work, call_seconds, times
from tileexplore.analysis.time.labels import whole_line
from tileexplore.analysis.time.rates import FITTED_GPUS, RATES
from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import Location
from tileexplore.foreign.analysis.counts import Analysis
from tileexplore.foreign.memory import Memory
from tileexplore.hardware.gpus import Gpu

_FREE = ("mov", "cvta")  # these mostly vanish when registers are allocated
_WARPGROUP = 4
_FLOPS = {"add": 1, "sub": 1, "mul": 1, "div": 1, "fma": 2, "mad": 2}  # of one lane
# How long a product of these takes, beside one of 16-bit operands.
_PRODUCT_TIMES = {"e4m3": 0.5, "e5m2": 0.5, "s8": 0.5, "u8": 0.5, "s4": 0.25, "u4": 0.25, "tf32": 2}


def _executed(analysis: Analysis) -> Iterator[tuple[Any, float]]:
    """Each instruction, and how many times a warp ran it."""
    instructions = analysis.program.module.instructions
    return ((instructions[number], count) for number, count in analysis.result.executed.items())


def _product_flops(instruction: Any) -> float:
    """Of one warp."""
    shape = re.search(r"mma.*\.m(\d+)n(\d+)k(\d+)", instruction.name)
    if not shape or (instruction.opcode == "wmma" and "mma" not in instruction.modifiers):
        return 0
    return 2 * prod(map(int, shape.groups())) / (_WARPGROUP if instruction.opcode == "wgmma" else 1)


def _product_time(instruction: Any) -> float:
    """In flops of 16-bit operands."""
    weight = next((_PRODUCT_TIMES[word] for word in instruction.name.split(".") if word in _PRODUCT_TIMES), 1)
    return _product_flops(instruction) * weight


def _plain_flops(instruction: Any, lanes: int) -> int:
    dtype = re.search(r"\.b?f(?:16|32|64)(x2)?$", instruction.name)
    return _FLOPS.get(instruction.opcode, 0) * lanes * (1 + bool(dtype[1])) if dtype else 0


def tensor_flops(analysis: Analysis) -> int:
    return round(sum(_product_flops(each) * count for each, count in _executed(analysis)))


def bytes_moved(analysis: Analysis, memory: Memory) -> float:
    """Each tensor counts once, or by what is touched of it if that is less."""
    touched = Counter[int | None]()
    for report in analysis.sectors:
        if pointer := memory.pointers.get(report.tile):
            touched[pointer.region] += (report.sectors or 0) * SECTOR_BYTES
    return sum(min(region.size, touched[k]) for k, region in enumerate(memory.regions))


def work(analysis: Analysis, memory: Memory, gpu: Gpu) -> Work:
    blocks, moved = max(analysis.dispatch.blocks, 1), bytes_moved(analysis, memory)
    products: Any = Counter()
    for each, count in _executed(analysis):
        products[each.opcode] += _product_time(each) * count
    sectors = sum(report.sectors or 0 for report in analysis.sectors)
    cached = sum(report.sectors or 0 for report in analysis.sectors if report.kind in ("load", "gather"))
    return Work(
        tiles=blocks,
        load=-(-blocks // gpu.sms),
        blocks_per_sm=1,
        persistent=True,
        alone=1,
        product_flops=tensor_flops(analysis),
        wgmma_flops=products["wgmma"],
        mma_flops=products.total() - products["wgmma"],
        instructions=sum(count for each, count in _executed(analysis) if each.opcode not in _FREE),
        wavefronts=sum(report.wavefronts for report in analysis.banks),
        sectors=sectors,
        loaded_bytes=max((sectors - cached) * SECTOR_BYTES, moved),  # L1 may serve every repeated load
        dram_bytes=moved,
        first_bytes=moved,
    )


def seconds(work: Work, gpu: Gpu) -> float:
    return call_seconds([times(work, gpu).seconds])


def priced(found: Sequence[Diagnostic], analysis: Analysis, memory: Memory, gpu: Gpu) -> list[Diagnostic]:
    """A finding that counts spare wavefronts or sectors costs what the floor would lose without them."""
    whole = work(analysis, memory, gpu)

    def with_cost(finding: Diagnostic) -> Diagnostic:
        if not (field := {"bank-conflict": "wavefronts", "coalescing": "sectors"}.get(finding.code)):
            return finding
        fewer: Any = {field: max(getattr(whole, field) - finding.excess, 0)}
        return replace(finding, cost=1 - seconds(replace(whole, **fewer), gpu) / seconds(whole, gpu))

    return list(map(with_cost, found))


def verdict(analysis: Analysis, memory: Memory, gpu: Gpu) -> Verdict:
    whole = work(analysis, memory, gpu)
    floor, on_tensor_cores = seconds(whole, gpu), whole.wgmma_flops + whole.mma_flops
    units = Counter({unit: float(busy) / floor for unit, busy in times(whole, gpu).units.items()})
    lanes = min(analysis.program.target.lanes, analysis.dispatch.threads)
    plain: Any = Counter()  # by the rate of its dtype
    for each, count in _executed(analysis):
        rate = gpu.float64_flops if each.name.endswith("f64") else gpu.float32_flops
        plain[rate * (1 + each.name.endswith("x2"))] += _plain_flops(each, lanes) * count
    if on_tensor_cores:
        peak = gpu.tensor_flops_per_second * whole.product_flops / on_tensor_cores
    else:
        peak = max(+plain, default=gpu.float32_flops) * gpu.sms * gpu.hertz
    return Verdict(
        gpu=gpu,
        is_fitted=gpu.name in FITTED_GPUS,
        seconds=floor,
        is_floor=True,
        flops=whole.product_flops or plain.total(),
        peak_flops=peak,
        bytes=whole.first_bytes,
        units=dict(units.most_common()),
        lines=_lines(analysis, units.most_common(1)[0][0]),
        notes=["Waits and latencies are not modelled for this kernel, so it may take much longer."],
    )


def _lines(analysis: Analysis, unit: str) -> dict[Location, float]:
    """Each one's share of the unit's work."""
    amounts: list[tuple[Location | None, float]]
    if unit in ("tensor", "issue"):
        size = _product_time if unit == "tensor" else lambda each: each.opcode not in _FREE
        amounts = [(analysis.program.loc_at(each.line), size(each) * n) for each, n in _executed(analysis)]
    else:
        amounts = [(each.loc, (each.sectors or 0) * RATES.sector) for each in analysis.sectors]
        amounts += [(each.loc, each.wavefronts) for each in analysis.banks if unit == "shared"]
    lines: Any = Counter()
    for loc, amount in amounts:
        lines[loc and whole_line(loc)] += amount
    return {loc: amount / lines.total() for loc, amount in lines.most_common() if loc and amount}
