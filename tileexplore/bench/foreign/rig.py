"""What the worker holds for one problem: its memory on the GPU, on which it runs and times launches."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from tileexplore.bench.timing import Timing, time_interleaved, torch_on_gpu
from tileexplore.foreign import gpu
from tileexplore.foreign.memory import Pointer, Region
from tileexplore.foreign.program import Dispatch
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.process.shipping import Shipped


class Rig:
    def __init__(
        self, ordinal: int, regions: Sequence[Region], contents: Sequence[Any], arguments: Sequence[Any]
    ) -> None:
        """`arguments` are what a baseline gets, with a Pointer for each tensor."""
        self.device, self.regions, self.contents, self.arguments = (
            driver.device(ordinal),
            regions,
            contents,
            arguments,
        )
        driver.call("cuCtxSetCurrent", self.device.context)
        weakref.finalize(self, (memory := ExitStack()).close)
        self.fresh, self.working = (
            memory.enter_context(gpu.staged(self.device, regions, contents)) for _ in range(2)
        )
        self.written: set[int] = set()

    def run(self, dispatch: Dispatch) -> dict[int, Any]:
        """The regions that it changes."""
        self._restore()
        with gpu.launcher(self.device, dispatch, self.working) as launch:
            launch(0)
            gpu.download(self.device, self.working, copies := [region.empty() for region in self.regions])
        changed = {k: each for k, each in enumerate(copies) if (each != self.contents[k]).any()}
        self.written |= changed.keys()
        return changed

    def time(
        self,
        dispatches: Sequence[Dispatch],
        baselines: Sequence[Shipped],
        rounds: int,
        cache: str,
        seconds: float,
    ) -> list[Timing]:
        """Of each launch, and then of each baseline."""
        with ExitStack() as stack:
            launchers = (
                stack.enter_context(gpu.launcher(self.device, each, self.working)) for each in dispatches
            )
            functions: list[Callable[[], object]] = [functools.partial(launch, 0) for launch in launchers]
            functions += [
                functools.partial(each.unpack(), *map(self._in_torch, self.arguments)) for each in baselines
            ]
            return time_interleaved(functions, rounds, cache, reset=self._restore, seconds=seconds)

    def _restore(self) -> None:
        for k in self.written:
            driver.call("cuMemcpyDtoDAsync", self.working[k], self.fresh[k], self.regions[k].size, 0)

    def _in_torch(self, value: Any) -> Any:
        if not isinstance(value, Pointer):
            return value
        torch = torch_on_gpu()
        dtype, device = getattr(torch, value.dtype.name), f"cuda:{self.device.ordinal}"
        if value.region is None:
            return torch.empty(value.shape, dtype=dtype, device=device)
        size = self.regions[value.region].size - value.offset
        data = self.working[value.region] + value.offset, False
        interface = {
            "version": 3,
            "data": data,
            "shape": (size - size % value.dtype.itemsize,),
            "typestr": "|u1",
        }
        flat = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device)
        return flat.view(dtype).as_strided(value.shape, value.strides)
