"""Times functions on the GPU with CUDA events, in turn, each from a cold L2 cache."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tileexplore.errors import DeviceError
from tileexplore.runtime import driver

_WARM_UP_ROUNDS = 5
# Several times any L2 cache. Writing it also keeps the GPU busy while the host queues the timed launch.
_FLUSH_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Timing:
    samples: tuple[float, ...]  # in seconds

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The distance between the quartiles, as a share of the median."""
        low, median, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / median


def torch_on_gpu() -> Any:
    if reason := driver.why_unavailable():
        raise DeviceError(f"timing needs a GPU, but {reason}")
    try:
        import torch
    except ImportError:
        raise DeviceError("timing needs torch: pip install torch") from None
    if not torch.cuda.is_available():
        raise DeviceError(f"timing needs a CUDA build of torch, got {torch.__version__}")
    return torch


def time_interleaved(functions: Sequence[Callable[[], object]], rounds: int = 50) -> list[Timing]:
    """Clocks move with load, so each round runs every function once, starting from a different one."""
    torch = torch_on_gpu()
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    events: list[list[Any]] = [[] for _ in functions]
    for round in range(_WARM_UP_ROUNDS + rounds):
        for turn in range(len(functions)):
            index = (round + turn) % len(functions)
            start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            flush.zero_()
            start.record()
            functions[index]()
            stop.record()
            events[index].append((start, stop))
    torch.cuda.synchronize()
    return [
        Timing(tuple(start.elapsed_time(stop) / 1000 for start, stop in pairs[_WARM_UP_ROUNDS:]))
        for pairs in events
    ]
