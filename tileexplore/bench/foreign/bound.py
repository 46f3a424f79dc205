"""A time for a foreign kernel from its run in the simulator: the time model's, were nothing ever waited for.

It knows nothing of latency or pipelining, so it tells configurations apart only by how much work they do.
"""

from __future__ import annotations

import re
from collections import Counter
from math import prod

from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.time.cost import Work, call_seconds, times
from tileexplore.foreign.analysis.counts import Analysis
from tileexplore.foreign.memory import Memory
from tileexplore.hardware.gpus import Gpu
from tileexplore.hardware.targets import DEFAULT_TARGET, gpu_of

_FREE = ("mov", "cvta")  # these mostly vanish when registers are allocated
_WARPGROUP = 4


def tensor_flops(analysis: Analysis) -> Counter[str]:
    """By opcode."""
    found = Counter[str]()
    for number, count in analysis.result.executed.items():
        instruction = analysis.program.module.instructions[number]
        shape = re.search(r"mma.*\.m(\d+)n(\d+)k(\d+)", instruction.name)
        if shape and (instruction.opcode != "wmma" or "mma" in instruction.modifiers):
            warps = _WARPGROUP if instruction.opcode == "wgmma" else 1
            found[instruction.opcode] += round(2 * prod(map(int, shape.groups())) * count / warps)
    return found


def bytes_moved(analysis: Analysis, memory: Memory) -> float:
    """Each tensor counts once, or by what is touched of it if that is less."""
    touched = Counter[int | None]()
    for report in analysis.sectors:
        if pointer := memory.pointers.get(report.tile):
            touched[pointer.region] += (report.sectors or 0) * SECTOR_BYTES
    return sum(min(region.size, touched[k]) for k, region in enumerate(memory.regions))


def work(analysis: Analysis, memory: Memory, gpu: Gpu) -> Work:
    instructions, blocks = analysis.program.module.instructions, max(analysis.dispatch.blocks, 1)
    sectors, flops = sum(report.sectors or 0 for report in analysis.sectors), tensor_flops(analysis)
    moved = bytes_moved(analysis, memory)
    return Work(
        tiles=blocks,
        load=-(-blocks // gpu.sms),
        blocks_per_sm=1,
        persistent=True,
        alone=1,
        product_flops=flops.total(),
        wgmma_flops=flops["wgmma"],
        mma_flops=flops.total() - flops["wgmma"],
        instructions=sum(
            n for k, n in analysis.result.executed.items() if instructions[k].opcode not in _FREE
        ),
        wavefronts=sum(report.wavefronts for report in analysis.banks),
        sectors=sectors,
        loaded_bytes=sectors * SECTOR_BYTES,
        dram_bytes=moved,
        first_bytes=moved,
    )


def seconds(analysis: Analysis, memory: Memory) -> float:
    gpu = gpu_of(DEFAULT_TARGET)
    return call_seconds([times(work(analysis, memory, gpu), gpu).seconds])
