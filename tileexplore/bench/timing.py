"""Times functions on the GPU with CUDA events, in turn, from a cold or a warm L2 cache."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tileexplore.errors import ArgumentError, DeviceError
from tileexplore.runtime.arguments.tensors import torch_stream_finder
from tileexplore.runtime.cuda import driver

CACHES = ("cold", "warm")
_FEWEST_ROUNDS = 3
_WARM_UP_SHARE = 0.1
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
        if len(self.samples) < 2:
            return 0.0
        low, median, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / median

    @property
    def error(self) -> float:
        """The standard error of the median, as a share of it, were the samples normal."""
        return 0.93 * self.spread / math.sqrt(len(self.samples))


def _require_timer() -> None:
    if reason := driver.why_unavailable():
        raise DeviceError(f"timing needs a GPU, but {reason}")


def torch_on_gpu() -> Any:
    _require_timer()
    try:
        import torch
    except ImportError:
        raise DeviceError("timing needs torch: pip install torch") from None
    if not torch.cuda.is_available():
        raise DeviceError(f"timing needs a CUDA build of torch, got {torch.__version__}")
    return torch


def current_stream(device: driver.Device) -> int:
    """torch's, if it is in use."""
    torch = sys.modules.get("torch")
    return torch_stream_finder()(device.ordinal) if torch and torch.cuda.is_initialized() else 0


def check_method(rounds: object, cache: object) -> None:
    if type(rounds) is not int or rounds < 2:
        raise ArgumentError(f"rounds must be a whole number from 2 up, got {rounds!r}")
    if not isinstance(cache, str) or cache not in CACHES:
        raise ArgumentError(f'cache must be "cold" or "warm", got {cache!r}')


def time_interleaved(
    functions: Sequence[Callable[[], object]],
    rounds: int = 50,
    cache: str = "cold",
    *,
    reset: Callable[[], object] = lambda: None,
    seconds: float = math.inf,
    device: driver.Device | None = None,
) -> list[Timing]:
    """Times functions of no arguments on the GPU, in turn.

    Clocks move with load, so each round runs every function once, starting from a different one.

    `reset` runs untimed before each run. Slow functions get fewer rounds, to end within about `seconds`.
    """
    if not isinstance(functions, Sequence) or not all(map(callable, functions)):
        raise ArgumentError(f"expected a list of functions of no arguments, got {functions!r:.60}")
    check_method(rounds, cache)
    _require_timer()
    device = device or driver.default_device()
    stream = current_stream(device)
    with device.current(), device.memory(_FLUSH_BYTES) as flush, ExitStack() as events:

        def event() -> Any:
            made = driver.call("cuEventCreate", 0)
            events.callback(driver.bindings().cuEventDestroy, made)
            return made

        def run(function: Callable[[], object]) -> tuple[Any, Any]:
            start, stop = event(), event()
            reset()
            driver.call("cuMemsetD32Async", flush, 0, _FLUSH_BYTES // 4, stream)
            if cache == "warm":
                function()
                reset()
            driver.call("cuEventRecord", start, stream)
            function()
            driver.call("cuEventRecord", stop, stream)
            return start, stop

        for function in functions:  # the first call may compile or load something
            reset()
            function()
        device.synchronize()
        began = time.perf_counter()
        for function in functions:
            run(function)
        device.synchronize()
        affordable = seconds / (time.perf_counter() - began)
        rounds = int(min(rounds, max(affordable, _FEWEST_ROUNDS)))
        warm_up = int(rounds * _WARM_UP_SHARE)
        pairs: list[list[Any]] = [[] for _ in functions]
        for round in range(warm_up + rounds):
            for turn in range(len(functions)):
                index = (round + turn) % len(functions)
                pairs[index].append(run(functions[index]))
        device.synchronize()
        return [Timing(tuple(_elapsed(*pair) for pair in own[warm_up:])) for own in pairs]


def _elapsed(start: Any, stop: Any) -> float:
    return max(round(driver.elapsed_milliseconds(start, stop) / 1000, 9), 1e-9)
