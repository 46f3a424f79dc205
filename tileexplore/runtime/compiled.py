"""One compilation of a kernel. Each stage is made when first asked for, by whichever thread asks."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from tileexplore.cuda.nvrtc import Binary
from tileexplore.cuda.printer import CudaSource, to_cuda
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import ArgumentError, CompileError, DeviceError
from tileexplore.hardware.targets import Target
from tileexplore.ir.core import Op
from tileexplore.ir.printer import to_text
from tileexplore.lang.frontend import Graph
from tileexplore.passes.pipeline import Lowering
from tileexplore.runtime.arguments import Call
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.driver import Device
from tileexplore.runtime.limits import exceeded_limits, register_handover_problem
from tileexplore.runtime.listing import Listing
from tileexplore.runtime.program import Program
from tileexplore.runtime.resources import Resources

if TYPE_CHECKING:
    from tileexplore.runtime.kernel import Kernel

STAGES = ("graph", "schedule", "tile", "thread", "cuda", "ptx", "sass")
# People run kernels with these errors on purpose, to see the simulator catch them.
_RUNNABLE_ERRORS = ("barrier", "bounds")
_SEVERITIES = ("error", "warning", "note")

T = TypeVar("T")


def check_stage(stage: object) -> None:
    if not isinstance(stage, str) or stage not in STAGES:
        raise ArgumentError(f"stage must be one of {', '.join(STAGES)}, got {stage!r}")


class CompiledKernel:
    def __init__(self, kernel: Kernel, graph: Graph, call: Call, target: Target) -> None:
        self.kernel = kernel
        self.source = kernel.source
        self.graph = graph
        self.parameters = call.parameters
        self.constants = call.constants
        self.options = call.options
        self.target = target
        self.backend: str | None = None  # for calls that name none
        self.lowering = Lowering(graph.module, call.options, target)
        (function,) = graph.module.region.ops
        privileges = function.attrs["privileges"]
        self.written = [i for i, privilege in enumerate(privileges) if privilege not in ("none", "read")]
        self._made: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        """Runs on arguments of the ranks and dtypes that it was compiled for. It takes `backend=` too."""
        self.kernel.run(args, keywords, self)

    def __repr__(self) -> str:
        chosen = {name: value for name, value in vars(self.options).items() if value not in (None, "auto")}
        settings = "".join(f", {name}={value!r}" for name, value in {**self.constants, **chosen}.items())
        return f"<compiled kernel {self.source.name} for {self.target.name}{settings}>"

    def with_backend(self, backend: str | None) -> CompiledKernel:
        """The same compilation, with a backend for its calls."""
        if backend == self.backend:
            return self
        twin = copy.copy(self)
        twin.backend = backend
        return self._once(("twin", backend), lambda: twin)

    def inspect_ir(self, stage: str = "tile") -> Listing:
        """The text of "graph", "schedule", "tile", "thread", "cuda", "ptx" or "sass"."""
        with pointing_at_caller():
            check_stage(stage)
            return self._once(("text", stage), lambda: Listing(self._text(stage), stage))

    def _text(self, stage: str) -> str:
        if stage == "cuda":
            return self.cuda_source.text
        if stage == "ptx":
            return self.binary.ptx
        if stage == "sass":
            from tileexplore.cuda.listing import sass_lines

            return "".join(f"{text}\n" for text, _ in sass_lines(self.cuda_source, self.binary))
        return to_text(self.module(stage))

    def module(self, stage: str) -> Op:
        """The IR of "graph", "schedule", "tile" or "thread"."""
        return self.lowering.at(stage)

    @property
    def functions(self) -> list[Op]:
        """The function of each launch, in Tile IR."""
        return [op for op in self.module("tile").region.ops if op.name == "tile.func"]

    @property
    def cuda_source(self) -> CudaSource:
        return self._once("cuda", lambda: to_cuda(self.module("thread")))

    @property
    def binary(self) -> Binary:
        def attempt() -> Binary | CompileError:
            try:
                return cached_binary(self.cuda_source, self.target)
            except CompileError as error:  # kept, since asking again takes as long and fails the same way
                return error

        outcome = self._once("binary", attempt)
        if isinstance(outcome, CompileError):
            raise CompileError(outcome.message, outcome.loc)
        return outcome

    @property
    def resources(self) -> Resources:
        return Resources(self)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Worst first. It never waits for ptxas, whose findings join once it has run: see `finish`."""
        found = self._static_diagnostics()
        if "binary" in self._made:
            found = [*found, *(late for late in self._ptxas_diagnostics() if late not in found)]
        return sorted(found, key=lambda diagnostic: _SEVERITIES.index(diagnostic.severity))

    def finish(self) -> CompiledKernel:
        """Compiles down to machine code now, where the tools and the configuration allow it."""
        with suppress(CompileError, DeviceError):
            self.binary  # noqa: B018
        return self

    def check_runnable(self) -> None:
        for found in self._static_diagnostics():
            if found.severity == "error" and found.code not in _RUNNABLE_ERRORS:
                raise CompileError(found.message, found.loc)

    def program(self, device: Device) -> Program:
        def load() -> Program:
            binary = self.binary if device.version == self.target.version else None
            return Program(self.module("thread"), device, self.cuda_source, binary)

        return self._once(device, load)

    def _static_diagnostics(self) -> list[Diagnostic]:
        def diagnose() -> list[Diagnostic]:
            try:
                limits = [found for f in self.functions for found in exceeded_limits(f, self.target)]
                return [*limits, *self.lowering.notes]
            except CompileError as error:
                return [Diagnostic("configuration", "error", error.message, error.loc)]

        return self._once("diagnostics", diagnose)

    def _ptxas_diagnostics(self) -> Iterator[Diagnostic]:
        if isinstance(error := self._made["binary"], CompileError):
            yield Diagnostic("configuration", "error", error.message, error.loc)
            return
        for note in self.binary.notes:
            yield Diagnostic("ptxas", "warning", note, self.source.loc)
        for function in self.module("thread").region.ops:
            if function.name == "thread.func":
                report = self.binary.reports[self.cuda_source.entry_names[function.attrs["name"]]]
                if problem := register_handover_problem(function, report.registers):
                    yield Diagnostic("register-pressure", "error", problem, function.loc)
                if report.spill_bytes:
                    message = f"ptxas spills {report.spill_bytes} bytes: use smaller tiles or more warps"
                    yield Diagnostic("register-pressure", "warning", message, function.loc)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """A lock for each result, so that a thread in NVRTC holds up nobody who wants an earlier stage."""
        if key not in self._made:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._made:
                    self._made[key] = make()
        return self._made[key]
