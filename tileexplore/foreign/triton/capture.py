"""`te.capture`: takes over the Triton launches that other code makes."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from tileexplore.errors import ArgumentError
from tileexplore.foreign.call import nvidia_target
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.foreign.triton.kernel import TritonKernel, require_triton
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.runtime.backends import target_for
from tileexplore.runtime.callsite import pointing_at_caller


class Launches(list[CompiledForeign]):
    """In the order in which they were made. Each holds a copy of its tensors, from before it ran."""

    def explorable(self, /, *args: Any, **keywords: Any) -> ForeignExplorable:
        if len(self) != 1:
            advice = f"choose one, as in launches[0]:\n{self!r}" if self else "there is nothing to explore"
            raise ArgumentError(f"{len(self)} launches were captured, so {advice}")
        return self[0].explorable(*args, **keywords)

    def __repr__(self) -> str:
        return "\n".join(f"{k}: {each.as_code()}" for k, each in enumerate(self)) or "no launches"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


_LAUNCH: ContextVar[Callable[..., Any] | None] = ContextVar("launch", default=None)


@contextmanager
def capture(*, target: str | None = None, backend: str | None = "sim") -> Iterator[Launches]:
    """Records each Triton launch made inside it, on CPU tensors too, and runs it in the simulator.

        with te.capture() as launches:
            y = library.rms_norm(x, weight)
        te.explore(launches[0], num_warps=[4, 8])

    `backend="cuda"` runs them on the GPU, and `backend=None` only records. Other threads launch as usual,
    but for those of torch's autograd.
    """
    with pointing_at_caller():
        require_triton()
        if backend not in ("sim", "cuda", None):
            raise ArgumentError(f'backend must be "sim", "cuda" or None, got {backend!r}')
        chip = target_for(None, None if target is None else nvidia_target(target))
    launches, wrap = Launches(), functools.cache(TritonKernel)

    def launch(function: Any, /, *args: Any, grid: Any, warmup: bool = False, **keywords: Any) -> Any:
        with pointing_at_caller():
            kernel = wrap(function)
            # All by position or by name, so that a parameter may have the name of one of our options.
            given = kernel.take_arguments(args, keywords)
            call = kernel.make_call(given, {**keywords, "grid": grid or 1, "target": chip.name})
            compiled = CompiledForeign(kernel, replace(call, backend=backend))
            if not warmup:
                kernel.before_run(call)
                launches.append(CompiledForeign(kernel, replace(call, memory=call.memory.frozen())))
                if backend:
                    compiled.run()
            return compiled.program.details

    with _PATCHES.applied(chip, launch):
        token = _LAUNCH.set(launch)
        try:
            yield launches
        finally:
            _LAUNCH.reset(token)


class _Patches:
    """They stay while any thread captures."""

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._users: list[tuple[Target, Callable[..., Any]]] = []

    @contextmanager
    def applied(self, target: Target, launch: Callable[..., Any]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._apply()
            self._users.append(user := (target, launch))
        try:
            yield
        finally:
            with self._lock:
                self._users.remove(user)
                if not self._users:
                    self._undo.close()

    def _apply(self) -> None:
        from triton.backends import backends
        from triton.runtime import driver
        from triton.runtime.autotuner import Autotuner, Heuristics
        from triton.runtime.jit import JITFunction

        for kind in (JITFunction, Autotuner, Heuristics):
            self._undo.enter_context(patch.object(kind, "run", self._diverted(kind.run)))
        if driver._active is None and not any(each.driver.is_active() for each in backends.values()):
            self._undo.enter_context(patch.object(driver, "_active", _NoDriver(lambda: self._users[-1][0])))

    def _diverted(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def diverted(function: Any, /, *args: Any, **keywords: Any) -> Any:
            launch = _LAUNCH.get()
            # For tensors on a GPU, autograd runs `backward` in a thread that Python did not start.
            if launch is None and isinstance(threading.current_thread(), threading._DummyThread):
                launch = next((each for _, each in reversed(self._users)), None)
            return (launch or run)(function, *args, **keywords)

        return diverted


_PATCHES = _Patches()


class _NoDriver:
    """Answers what wrappers ask of Triton's driver before they launch, on a machine that has no GPU."""

    def __init__(self, target: Callable[[], Target]) -> None:
        self._target = target
        self.utils = SimpleNamespace(get_device_properties=self._properties)

    def _properties(self, device: object = None) -> dict[str, int]:
        target = self._target()
        return {
            "max_shared_mem": target.shared_bytes_per_block,
            "max_num_regs": target.registers_per_sm,
            "multiprocessor_count": target.sms,
            "warpSize": target.lanes,
        }

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", chips.version(self._target()), self._target().lanes)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: object = None) -> int:
        return 0
