"""One block as it runs among all the others, so that its timeline is as long as the predicted time allows."""

from __future__ import annotations

from tileexplore.analysis.time.timeline.model import Block, Crowding
from tileexplore.analysis.time.work import Launched, tile_cycles

_STEPS, _CLOSE = 8, 0.005
_MEMORY = ("dram", "l2", "atomics", "feed")


def crowding_of(own: Launched) -> Crowding:
    """What stretches a typical tile to its share of the launch. Whatever is busiest slows it."""
    work, times = own.work, own.times
    waves = max(work.load / min(work.blocks_per_sm, max(work.load, 1)), work.longest)
    stretch = float((times.seconds - times.fixed) * times.hertz / waves / work.alone)
    kind = "memory" if max(times.units, key=times.units.__getitem__) in _MEMORY else "units"

    def length(block: Block) -> float:
        return tile_cycles(block)[-1] + block.start * (not work.persistent)

    wanted, (low, short), (high, long) = stretch * length(own.block), (1.0, length(own.block)), (0.0, 0.0)
    factor = low
    for _ in range(_STEPS if wanted > (1 + _CLOSE) * short else 0):
        factor = low + (high - low) * (wanted - short) / (long - short) if high else 2 * low * stretch
        found = length(own.run_block(Crowding(**{kind: factor})))
        if abs(found / wanted - 1) < _CLOSE:
            break
        if found < wanted:
            low, short = factor, found
        else:
            high, long = factor, found
    return Crowding(**{kind: factor})
