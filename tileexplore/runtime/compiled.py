"""One compilation of a kernel. Each stage is made when first asked for, by whichever thread asks."""

from __future__ import annotations

import importlib
import operator
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tileexplore.analysis.barriers.findings import barrier_errors
from tileexplore.analysis.checks.asserts import assert_diagnostics
from tileexplore.analysis.checks.bounds import bounds_diagnostics
from tileexplore.analysis.checks.misses import Misses
from tileexplore.analysis.checks.proposals import setting
from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.memory.shared_map import limit_diagnostics
from tileexplore.analysis.verdict import Verdict
from tileexplore.codegen.cuda.nvrtc import Binary, PtxasReport
from tileexplore.codegen.generators import (
    CODEGENS,
    Codegen,
    Generated,
    Lines,
    analysed,
    codegen_for,
    codegens_for,
    is_scheduled_elsewhere,
)
from tileexplore.codegen.tileir.source import TileIrSource
from tileexplore.diagnostics import SEVERITIES, Diagnostic
from tileexplore.errors import ArgumentError, CompileError, DeviceError
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.ir.host import Launch, launches
from tileexplore.ir.ops.table import STAGES as IR_STAGES
from tileexplore.ir.printer import to_text
from tileexplore.lang.frontend.graph import Graph, build_graph
from tileexplore.passes.manager import Lowering
from tileexplore.runtime.arguments.binding import Call, Example
from tileexplore.runtime.arguments.meshes import with_hidden
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.cuda.driver import Device
from tileexplore.runtime.cuda.limits import register_handover_problem
from tileexplore.runtime.cuda.program import Program
from tileexplore.runtime.keys import remember
from tileexplore.runtime.pickling import by_value
from tileexplore.runtime.process.shipping import Shippable
from tileexplore.runtime.reports.fixes import as_fixed, with_fixes
from tileexplore.runtime.reports.listing import Listing
from tileexplore.runtime.reports.live_ranges import LiveRanges, ranges_of_tiles
from tileexplore.runtime.reports.resources import ReportedResources, Resources
from tileexplore.runtime.reports.spills import is_predicted_spill, reported_spill, with_prediction

if TYPE_CHECKING:
    from tileexplore.layout.distributions.distributions import TileDistribution
    from tileexplore.runtime.kernel import Kernel
    from tileexplore.runtime.reports.stages import StageCheck

STAGES = (*IR_STAGES, *dict.fromkeys(name for codegen in CODEGENS for name in codegen.listings))
_KEPT_ANALYSES = 4

T = TypeVar("T")


def check_stage(stage: object) -> None:
    if not isinstance(stage, str) or stage not in STAGES:
        raise ArgumentError(f"stage must be one of {', '.join(STAGES)}, got {stage!r}")


def stages_for(target: Target, codegen: str | None) -> tuple[str, ...]:
    serving = [each for each in codegens_for(target) if codegen in (None, each.name)]
    if not serving:
        return IR_STAGES
    return (*IR_STAGES[: IR_STAGES.index(serving[0].starts_from) + 1], *serving[0].listings)


class CompiledKernel(Shippable):
    def __init__(self, kernel: Kernel, graph: Graph, call: Call, target: Target) -> None:
        self.kernel = kernel
        self.source = kernel.source
        self.graph = graph
        self.parameters = call.parameters
        self.constants = call.constants
        self.options = call.options
        self.target = target
        if call.options.codegen:
            codegen_for(target, call.options.codegen)  # it refuses one of another family
        self.backend: str | None = None  # for calls that name none
        self.lowering = Lowering(graph.module, call.options, target)
        (function,) = graph.module.region.ops
        privileges = function.attrs["privileges"][: len(call.parameters)]  # not of hidden parameters
        self.written = [i for i, privilege in enumerate(privileges) if privilege not in ("none", "read")]
        self._made: dict[object, Any] = {"example": call.example}
        self._analyses: dict[Hashable, Analysis] = {}
        self._diagnostics: dict[Hashable, list[Diagnostic]] = {}
        self._locks: dict[object, threading.Lock] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        """Runs on arguments of the ranks and dtypes that it was compiled for. It takes `backend=` too."""
        self.kernel.run(args, keywords, self)

    def check(
        self,
        /,
        *args: Any,
        find_nan: bool = False,
        seed: int = 0,
        blocks: Iterable[int] | None = None,
        **named: Any,
    ) -> StageCheck:
        """Runs copies of a call's arguments through each stage, and names the first that goes wrong.

        `find_nan`, `seed` and `blocks` go to the simulator. With `blocks`, only the simulator runs.
        """
        from tileexplore.runtime.reports.stages import check_stages

        with pointing_at_caller():
            return check_stages(*self.kernel.resolve(self, args, named), find_nan, seed, blocks)

    def trace(self, /, *args: Any, blocks: Iterable[int] | None = None, **named: Any) -> Any:
        """Runs an instrumented twin on the GPU, and gives its `te.bench.Trace`. It writes what a call would.

        `blocks` are recorded span by span: by default the first and the middle one.
        """
        with pointing_at_caller():  # tracing lies above this package
            return importlib.import_module("tileexplore")._trace(self, args, named, blocks)

    def __repr__(self) -> str:
        chosen = {name: value for name, value in vars(self.options).items() if value not in (None, "auto")}
        settings = "".join(f", {name}={value!r}" for name, value in {**self.constants, **chosen}.items())
        return f"<compiled kernel {self.source.name} for {self.target.spelling}{settings}>"

    def __reduce__(self) -> tuple[Any, ...]:
        call = Call((), (), self.parameters, self.constants, self.options, self.backend, self.target, None)
        return by_value(self.source, _recompiled, self.kernel, call, self._made["example"])

    def reduce_for_worker(self) -> tuple[Any, ...]:
        """It arrives as a kernel with these settings."""
        own = self.source.signature.parameters  # these win over settings of the same name
        settings = {**vars(self.options), "target": self.target.spelling, "backend": self.backend}
        chosen = {name: value for name, value in settings.items() if value is not None and name not in own}
        return operator.methodcaller("with_settings", {**chosen, **self.constants}), (self.kernel,)

    def __deepcopy__(self, memo: object) -> CompiledKernel:
        return self

    def with_backend(self, backend: str | None) -> CompiledKernel:
        """The same compilation, with a backend for its calls."""
        if backend == self.backend:
            return self
        twin = object.__new__(CompiledKernel)
        vars(twin).update(vars(self), backend=backend)
        return self._once(("twin", backend), lambda: twin)

    def variant(self, changes: Mapping[str, Any], kernel: Kernel | None = None) -> CompiledKernel:
        """A compilation like this one, but for some options or constants, or of an edited kernel."""
        constants = {name: changes.get(name, value) for name, value in self.constants.items()}
        options = replace(self.options, **{name: changes[name] for name in changes if name not in constants})
        kernel, graph = kernel or self.kernel, self.graph
        if kernel is not self.kernel or not constants.keys().isdisjoint(changes):
            graph = build_graph(kernel.source, self.parameters, constants)
        call = Call((), (), self.parameters, constants, options, None, self.target, None)
        found = CompiledKernel(kernel, graph, call, self.target)
        found.example, found.backend = self.example, self.backend
        return found

    def inspect_ir(self, stage: str = "tile") -> Listing:
        """The text of "graph", "schedule", "tile", "thread", "cuda", "ptx" or "sass".

        With `codegen="llvm"`, "llvm" takes the place of "cuda". AMD's targets have "llvm" and "amdgcn",
        and Intel's "llvm" and "xe". With `codegen="tileir"`, "graph" is followed by "tileir" and "sass".
        """
        with pointing_at_caller():
            check_stage(stage)
            return self._once(("text", stage), lambda: Listing(self._text(stage), stage))

    def _text(self, stage: str) -> str:
        if stage in IR_STAGES:
            if stage != "graph":
                self.check_own_schedule(f'"{stage}" stage')
            return to_text(self.module(stage))
        if (
            stage == "ptx" and stage in self.codegen.listings
        ):  # with the line directives, which its listing leaves out
            return self.binary.ptx
        return "".join(f"{text}\n" for text, _ in self.code_lines(stage))

    def code_lines(self, listing: str) -> Lines:
        """One of the code generator's listings."""
        if listing not in self.codegen.listings:
            other = next((each for each in codegens_for(self.target) if listing in each.listings), None)
            raise ArgumentError(
                f'the "{listing}" stage needs codegen="{other.name}"'
                if other
                else f'{self.target.name} has no "{listing}" stage: it has {", ".join(self.stages)}'
            )
        return self.codegen.listings[listing](self.generated, lambda: self.binary)

    @property
    def codegen(self) -> Codegen:
        return codegen_for(self.target, self.options.codegen)

    @property
    def is_scheduled_elsewhere(self) -> bool:
        """Whether the code generator's tools choose layouts, shared memory and pipelines in our place."""
        return is_scheduled_elsewhere(self.lowering)

    def check_own_schedule(self, wanted: str) -> None:
        if self.is_scheduled_elsewhere:
            raise ArgumentError(
                f'with codegen="{self.codegen.name}", {self.allocator} makes the schedule, so there is no '
                f"{wanted}: its stages are {', '.join(self.stages)}"
            )

    @property
    def allocator(self) -> str:
        """What reports its registers."""
        return self.codegen.allocator if codegens_for(self.target) else "a compiler"

    @property
    def stages(self) -> tuple[str, ...]:
        """Those that `inspect_ir` gives for this target and code generator."""
        return stages_for(self.target, self.options.codegen)

    def export(self, directory: str | os.PathLike[str], name: str | None = None) -> list[Path]:
        """Writes its source and machine code, with a C header and a launcher for CUDA. Gives the paths.

        `name` starts each file's name and each C function's. By default it is the kernel's.
        """
        from tileexplore.runtime.export.files import export

        with pointing_at_caller():
            return export(self, directory, name)

    def distribution(self, tile: str) -> TileDistribution:
        """How the tile of this name lies in registers, for `te.show`, `te.layout.to_ck` or `to_cute`.

        If it has several layouts, this is the first.
        """
        from tileexplore.layout.convert import distribution_from_layout

        values = (each for function in self.functions for op in function.walk() for each in op.results)
        tiles = {each.name: each for each in reversed(list(values)) if each.is_tile and each.name}
        with pointing_at_caller():
            if not isinstance(tile, str) or tile not in tiles:
                raise ArgumentError(f"tile must be one of {', '.join(sorted(tiles))}, got {tile!r:.60}")
            return distribution_from_layout(
                tiles[tile].layout, len(tiles[tile].shape), drop_repeated_registers=True
            )

    def module(self, stage: str) -> Op:
        """The IR of "graph", "schedule", "tile" or "thread"."""
        return self.lowering.at(stage)

    @property
    def functions(self) -> list[Op]:
        """The function of each launch, in Tile IR."""
        self.check_own_schedule("Tile IR of ours")
        return [op for op in self.module("tile").region.ops if op.name == "tile.func"]

    @property
    def generated(self) -> Generated:
        """The source that the code generator prints."""
        codegen = self.codegen
        return self._once("generated", lambda: codegen.generate(self.lowering))

    @property
    def launcher(self) -> Op:
        """The module whose host function launches the machine code."""
        return self.codegen.launcher(self.lowering, self.generated)

    @property
    def binary(self) -> Binary:
        def attempt() -> Binary | CompileError:
            try:
                return cached_binary(self.generated, self.target)
            except CompileError as error:  # kept, since asking again takes as long and fails the same way
                return error

        outcome = self._once("binary", attempt)
        if isinstance(outcome, CompileError):
            raise CompileError(outcome.message, outcome.loc)
        return outcome

    def reached(self, example: Example) -> list[str]:
        """The names of the functions that these arguments launch; of all, if that cannot be told."""
        with suppress(ArgumentError):
            if example and (steps := launches(self.launcher, example, lambda _: 1)):
                return list(dict.fromkeys(s.function.attrs["name"] for s in steps if isinstance(s, Launch)))
        return list(self.generated.entry_names)

    def ptxas_reports(self) -> dict[str, PtxasReport]:
        """By function name. It waits for ptxas, and has none if the tools are missing or refuse."""
        try:
            reports = self.binary.reports
        except (CompileError, DeviceError):
            return {}
        return {name: reports[symbol] for name, symbol in self.generated.entry_names.items()}

    def registers_of(self, function: Op) -> int:
        """What ptxas gives each thread of a function, or 0 if it cannot say."""
        report = self.ptxas_reports().get(function.attrs["name"])
        return report.registers if report else 0

    def live_ranges(self, function: Op) -> LiveRanges:
        """Those of one of its `functions`, as the SASS has them. It waits for ptxas."""
        return self._once(("live", function), lambda: ranges_of_tiles(self, function))

    @property
    def resources(self) -> Resources:
        return ReportedResources(self) if self.is_scheduled_elsewhere else Resources(self)

    @property
    def example(self) -> Example:
        """Calls of many sizes share a compilation. It is analysed for the latest.

        On a mesh, rank 0's hidden arguments follow the kernel's own.
        """
        return self._completed(self._made["example"])

    @example.setter
    def example(self, example: Example) -> None:
        self._made["example"] = example

    def _completed(self, example: Example) -> Example:
        return example and with_hidden(example, self.parameters, self.graph.hidden)

    @property
    def analysis(self) -> Analysis:
        """Banks, sectors, the shared-memory map and the rest, as data."""
        self.check_own_schedule("analysis of its layouts or its time")
        return self.analysis_for(self.example)

    def analysis_for(self, example: Example) -> Analysis:
        example = self._completed(example) or self.example
        if (found := self._analyses.get(example)) is None:
            found = Analysis(analysed(self.lowering), example, self.graph.sources, self.constants)
            remember(self._analyses, example, found, _KEPT_ANALYSES)
        return found

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Worst first. It never waits for ptxas, whose findings join once it has run: see `finish`."""
        return self.diagnostics_for(self.example)

    def diagnostics_for(self, example: Example) -> list[Diagnostic]:
        found = self.static_diagnostics(example)
        if "binary" in self._made and any(map(is_predicted_spill, found)) and self.resources.spill_bytes == 0:
            found = [each for each in found if not is_predicted_spill(each)]
        for late in self.ptxas_diagnostics():
            if (self.is_scheduled_elsewhere or not with_prediction(self, late, found)) and late not in found:
                found.append(late)
        return sorted(found, key=lambda diagnostic: SEVERITIES.index(diagnostic.severity))

    @property
    def verdict(self) -> Verdict | None:
        """Its predicted time, what bounds it, and what would gain most. None if nothing would run.

        It is None too for a schedule that is not ours.
        """
        return self.verdict_for(self.example)

    def verdict_for(self, example: Example) -> Verdict | None:
        """It compiles the fixes of its costlier findings, to say what they would save."""
        found = self.diagnostics_for(example)
        if self.is_scheduled_elsewhere or any(each.severity == "error" for each in found):
            return None
        analysis = self.analysis_for(example)
        found.sort(key=lambda each: each.code == "occupancy")  # where one fix clears two, the op is the cause
        return analysis.verdict([as_fixed(each, analysis.ledger.seconds) for each in found])

    def finish(self) -> CompiledKernel:
        """Compiles down to machine code now, where the tools and the configuration allow it."""
        with suppress(CompileError, DeviceError):
            self.binary  # noqa: B018
        return self

    def check_runnable(self) -> None:
        """Refuses a configuration that the chip cannot hold, or that the code generator cannot compile."""
        if self.is_scheduled_elsewhere:
            self.generated  # noqa: B018
            return
        for found in self._once("limits", lambda: list(limit_diagnostics(self.analysis))):
            raise CompileError(found.message, found.loc)

    def proven_error(self, example: Example) -> CompileError | None:
        """What a call must raise in place of a result: the first `bounds` or `barrier` error, if any."""
        example, errors = self._completed(example), []
        misses = self._once("misses", lambda: Misses(self.module("graph").region.ops[0]))
        if misses.find(example or ()):
            errors += bounds_diagnostics(self.analysis_for(example))
        if self._is_manual:
            analysis = self.analysis_for(example)
            errors += barrier_errors(analysis, analysis.checker)
        for found in (each for each in errors if each.severity == "error"):
            if not any(assert_diagnostics(self.analysis_for(example))):  # the kernel's own words come first
                return CompileError(f"{found.message} (see `{found.help_command}`)", found.loc)
        return None

    @property
    def may_race(self) -> bool:
        """Whether other scalars could give a `barrier` error, so that each call needs its own verdict."""
        return self._is_manual and self._once("races", lambda: self.analysis.checker.may_race)

    @property
    def _is_manual(self) -> bool:
        return self.options.sync == "manual" and not self.is_scheduled_elsewhere

    def program(self, device: Device) -> Program:
        def load() -> Program:
            binary = self.binary if device.version == chips.version(self.target) else None
            return Program(self.launcher, device, self.generated, binary)

        return self._once(device, load)

    def static_diagnostics(self, example: Example = None) -> list[Diagnostic]:
        """Those that need no ptxas."""
        example = self._completed(example) or self.example
        try:
            if self.is_scheduled_elsewhere:
                return [*self._errors_of_meaning(example), *cast(TileIrSource, self.generated).notes]
            analysis = self.analysis_for(example)
        except CompileError as error:
            return [Diagnostic("configuration", "error", error.message, error.loc)]
        if (found := self._diagnostics.get(example)) is None:
            found = with_fixes(self, example, analysis.diagnostics)
            remember(self._diagnostics, example, found, _KEPT_ANALYSES)
        return list(found)

    def _errors_of_meaning(self, example: Example) -> list[Diagnostic]:
        with suppress(CompileError):
            return self.analysis_for(example).under_any_schedule
        return []

    def ptxas_diagnostics(self) -> list[Diagnostic]:
        """None until ptxas has run."""
        if "binary" not in self._made:
            return []
        if self.is_scheduled_elsewhere and not isinstance(binary := self._made["binary"], CompileError):
            return cast(TileIrSource, self.generated).findings(binary, self.reached(self.example))
        return self._once("ptxas", lambda: with_fixes(self, self.example, list(self._ptxas_findings()), True))

    def _ptxas_findings(self) -> Iterator[Diagnostic]:
        if isinstance(error := self._made["binary"], CompileError):
            yield Diagnostic("configuration", "error", error.message, error.loc)
            return
        has_spills = any(report.spill_bytes for report in self.ptxas_reports().values())
        for note in self.binary.notes:
            follows_spill = has_spills and "insufficient register" in note  # which has its own warning
            yield Diagnostic("ptxas", "note" if follows_spill else "warning", note, self.source.loc)
        for function in self.module("thread").region.ops:
            if function.name == "thread.func":
                report = self.ptxas_reports()[function.attrs["name"]]
                if problem := register_handover_problem(function, report.registers):
                    plain = [setting(specialize=False)]
                    yield Diagnostic("register-pressure", "error", problem, function.loc, candidates=plain)
                if report.spill_bytes:
                    yield reported_spill(self, function.attrs["name"], report.spill_bytes)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """A lock for each result, so that a thread in NVRTC holds up nobody who wants an earlier stage."""
        if key not in self._made:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._made:
                    self._made[key] = make()
        return self._made[key]


def _recompiled(kernel: Kernel, call: Call, example: Example) -> CompiledKernel:
    assert call.target
    graph = build_graph(kernel.source, call.parameters, call.constants)
    found = CompiledKernel(kernel, graph, call, call.target)
    found.example, found.backend = example, call.backend
    return found
