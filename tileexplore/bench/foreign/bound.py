"""A time for a foreign kernel from its run in the simulator: that of its busiest unit, on an H100.

It knows nothing of latency or pipelining, so it tells configurations apart only by how much work they do.
"""

from __future__ import annotations

import re
from collections import Counter
from math import prod

from tileexplore.analysis.memory.sectors import SECTOR_BYTES
from tileexplore.analysis.time.rates import HERTZ, MODEL_SMS, RATES, SCHEDULERS
from tileexplore.foreign.analysis.counts import Analysis
from tileexplore.foreign.memory import Memory

_FREE = ("mov", "cvta")  # these mostly vanish when registers are allocated
_SECTORS_PER_CYCLE = 4  # one line of L1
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


def seconds(analysis: Analysis, memory: Memory) -> float:
    instructions, blocks = analysis.program.module.instructions, max(analysis.dispatch.blocks, 1)
    issued = sum(n for k, n in analysis.result.executed.items() if instructions[k].opcode not in _FREE)
    sectors, flops = sum(report.sectors or 0 for report in analysis.sectors), tensor_flops(analysis)
    cycles = max(
        issued / SCHEDULERS,
        sum(report.wavefronts for report in analysis.banks) + sectors / _SECTORS_PER_CYCLE,
        sectors * SECTOR_BYTES / RATES.bytes_per_cycle,
        flops["wgmma"] / RATES.wgmma_flops_per_cycle
        + (flops.total() - flops["wgmma"]) / RATES.mma_flops_per_cycle,
    )
    busiest = cycles / blocks * -(-blocks // MODEL_SMS) / HERTZ
    return RATES.launch_seconds + max(busiest, bytes_moved(analysis, memory) / RATES.dram_bytes_per_second)
