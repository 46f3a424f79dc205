"""One configuration of a foreign kernel, with the arguments that it is analysed for."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import SEVERITIES, Diagnostic, Fix
from tileexplore.errors import ArgumentError, CompileError, TileError
from tileexplore.foreign import gpu, simulating
from tileexplore.foreign.analysis import bound, findings, fixes
from tileexplore.foreign.analysis.counts import Analysis
from tileexplore.foreign.call import Call
from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.foreign.program import Dispatch, Program
from tileexplore.hardware.occupancy import blocks_per_sm
from tileexplore.hardware.targets import gpu_of
from tileexplore.records import Launch
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.backends import gpu_for
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.reports.fixes import LateFixes
from tileexplore.runtime.reports.listing import Listing
from tileexplore.sim.checked.faults import Fault

if TYPE_CHECKING:
    from tileexplore.foreign.kernel import ForeignKernel

T = TypeVar("T")


@dataclass(frozen=True)
class Resources:
    """What a block takes from the chip. Registers and spills are ptxas's, and None without it."""

    registers: int | None
    spill_bytes: int | None
    shared_bytes: int
    threads: int
    blocks_per_sm: int


class CompiledForeign:
    """What `compile` gives for a Triton, CUDA or PTX kernel, and `te.capture` for each launch."""

    def __init__(self, kernel: ForeignKernel, call: Call) -> None:
        self.kernel, self.call, self.name = kernel, call, kernel.name
        self.settings, self.target = call.settings, call.target
        self._made: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    def __repr__(self) -> str:
        return f"<compiled {self.kernel.language} kernel {self.as_code()}>"

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        """Runs on other arguments, with these settings and this grid."""
        with pointing_at_caller():
            self.kernel.before_run(call := self.kernel.bind(args, keywords, like=self.call))
            CompiledForeign(self.kernel, call).run()

    def as_code(self, spell: Callable[[Any], str] = repr) -> str:
        words = [name.replace(" ", "_") for name in self.call.arguments]
        words += [f"{name}={'...' if callable(v) else spell(v)}" for name, v in self.call.geometry.items()]
        words += [f"{name}={spell(v)}" for name, v in self.kernel.stated(self.settings).items()]
        return f"{self.name}({', '.join(words)})"

    def explorable(self, /, *args: Any, **keywords: Any) -> ForeignExplorable:
        return ForeignExplorable(
            self.kernel.frozen(args, keywords, self.call) if args else self.variant(**keywords)
        )

    def variant(self, /, **changes: Any) -> CompiledForeign:
        """The same kernel and arguments, with other settings, another `grid` or another `sample`."""
        call = self.call
        for name, value in changes.items():
            if name == "sample":
                call = replace(call, sample=self.kernel.checked_sample(value))
            elif name == "backend":
                call = replace(call, backend=self.kernel.checked_backend(value))
            elif name in call.geometry:
                call = replace(call, geometry={**call.geometry, name: value})
            else:
                self.kernel.check(name, value)
                if name in call.arguments:
                    raise ArgumentError(f"{name} is an argument of {self.name}, and no setting")
                call = call.changed({name: plain(value)})
        return CompiledForeign(self.kernel, call) if changes else self

    def with_fix(self, fix: Fix) -> CompiledForeign:
        """The compilation with a finding's fix. An edit makes a new `kernel`, and touches no file."""
        kernel = self.kernel.edited(fix.edit) if fix.edit else self.kernel
        return CompiledForeign(kernel, self.call.changed(fix.changes))

    def inspect_ir(self, stage: str | None = None) -> Listing:
        """The text of "ptx" or "sass", and for Triton of "ttir", "ttgir" or "llir"."""
        with pointing_at_caller():
            stage = self.kernel.stage_named(stage)
            return Listing(self.program.text(stage), stage)

    @property
    def program(self) -> Program:
        return self._once("program", lambda: self.kernel.program(self.call))

    @property
    def dispatch(self) -> Dispatch:
        return self._once("dispatch", lambda: self.kernel.dispatch(self.call, self.program))

    @property
    def launch(self) -> Launch:
        report, dispatch = self.program.report, self.dispatch
        shared = self.program.static_shared_bytes + dispatch.shared_bytes
        registers, spilled = report[:2] if report else (None, None)
        return Launch(self.name, self.target, dispatch.threads, shared, registers, spilled, bool(spilled))

    @property
    def resources(self) -> Resources:
        """Its `registers`, `spill_bytes`, `shared_bytes`, `threads` and `blocks_per_sm`."""
        launch = self.launch
        blocks = blocks_per_sm(self.target, launch.registers or 1, launch.threads, launch.shared_bytes)
        return Resources(launch.registers, launch.spill_bytes, launch.shared_bytes, launch.threads, blocks)

    @property
    def registers_by_line(self) -> dict[int, int]:
        """The most registers that are live on each line of the kernel, as nvdisasm reports them."""
        return self.program.live_ranges.by_line

    @property
    def is_launchable(self) -> bool:
        return not any(findings.limit_findings(self.program, self.launch))

    def check_launchable(self) -> None:
        for found in findings.limit_findings(self.program, self.launch):
            raise CompileError(found.message, found.loc)

    @property
    def analysis(self) -> Analysis:
        """Its `banks` and `sectors` are totals over the launch, from a run in the simulator."""
        return self._once(
            "analysis",
            lambda: Analysis(
                self.program, self.dispatch, self.call.memory, self.call.sample, self.is_launchable
            ),
        )

    @property
    def findings(self) -> list[Diagnostic]:
        """With no fixes."""

        def find() -> list[Diagnostic]:
            found = [
                *findings.limit_findings(self.program, self.launch),
                *findings.ptxas_findings(self.program),
                *findings.run_findings(self.analysis),
            ]
            found = bound.priced(found, self.analysis, self.call.memory, gpu_of(self.target))
            return sorted(found, key=lambda each: SEVERITIES.index(each.severity))

        return self._once("findings", find)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Worst first. A finding's `fixes` are compiled and run when they are first looked at."""

        def with_fixes(found: Diagnostic) -> Diagnostic:
            candidates = list(self.kernel.candidates(self, found))
            tried = LateFixes(lambda: fixes.verified(self, found, candidates))
            return replace(found, candidates=candidates, fixes=tried) if candidates else found

        return list(self._once("diagnostics", lambda: list(map(with_fixes, self.findings))))

    @property
    def verdict(self) -> Verdict | None:
        """A floor under its time, from its counts. None if it has an error, or its run did not end."""
        result, is_wrong = self.analysis.result, any(each.severity == "error" for each in self.findings)
        if is_wrong or not result.blocks_run or any(fault.kind == "runaway" for fault in result.faults):
            return None
        return bound.verdict(self.analysis, self.call.memory, gpu_of(self.target)).with_findings(
            self.findings
        )

    def fault_of(self, found: Diagnostic) -> Fault | None:
        """What the simulator caught, if the finding is of that."""
        return next(
            (each for each in self.analysis.result.faults if findings.fault_finding(each) == found), None
        )

    def run(self) -> None:
        """On the tensors of its own call."""
        memory, dispatch = self.call.memory, self.dispatch
        self.kernel.latest = self.program
        memory.check_data()
        self.check_launchable()
        device = gpu_for(memory.device, self.target, self.call.backend)
        if not dispatch.blocks:
            return
        if device:
            gpu.run(device, dispatch, memory)
        else:
            simulating.run(self.program, dispatch, memory)

    def _once(self, key: str, make: Callable[[], T]) -> T:
        """A lock for each result, since the explorer asks from several threads. A refusal is kept too."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                try:
                    self._made[key] = make()
                except TileError as error:
                    self._made[key] = error
        if isinstance(self._made[key], TileError):
            raise self._made[key]
        return self._made[key]
