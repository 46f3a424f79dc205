"""A tile kernel and its arguments as an `Explorable`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any

from tileexplore.analysis.checks.asserts import assert_diagnostics
from tileexplore.analysis.diagnose import Analysis
from tileexplore.analysis.explorable import Explorable
from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.time.timeline.drawing import BlockTimeline, block_timelines
from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import ArgumentError, CompileError, TileError
from tileexplore.hardware.targets import find_target, spellings
from tileexplore.ir.core import Op
from tileexplore.ir.ops.table import STAGES as IR_STAGES
from tileexplore.ir.printer import to_text
from tileexplore.lang.source.definition import KernelSource
from tileexplore.passes.options import OPTION_NAMES, Options
from tileexplore.records import Code, Launch, Source
from tileexplore.runtime.arguments.binding import Call, Example, check_keywords, plain, run_time_parameters
from tileexplore.runtime.backends import choose_target
from tileexplore.runtime.compiled import CompiledKernel, stages_for
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.replay.inputs import Inputs
from tileexplore.runtime.replay.replay import Replay, comparison_keywords
from tileexplore.views.explorer.controls import Settings, as_code, same
from tileexplore.views.explorer.explorer import Explorer
from tileexplore.views.explorer.native.launches import reached
from tileexplore.views.explorer.native.passes import module_code
from tileexplore.views.explorer.native.request import Request
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.show import view_of

_SMALLEST_BLOCK = 16  # a smaller constant is seldom the extent of a tile
_TABS = ("layouts", "banks", "registers", "memory", "pipeline", "fusion", "widths", "benchmark")


def tile_kernel(kernel: Any, args: tuple[Any, ...], keywords: Settings) -> TileKernel:
    """Of a kernel, its function or text, or a compilation. It looks for arguments that are left out."""
    compiled = kernel if isinstance(kernel, CompiledKernel) else None
    if compiled:
        kernel, keywords = compiled.kernel, _Binding.of(compiled).settings | keywords
    elif isinstance(kernel, FunctionType | str):
        kernel = Kernel(kernel, {})
    elif not isinstance(kernel, Kernel):
        raise ArgumentError(f"explore takes a kernel, got {type(kernel).__name__}")
    is_example = not args and not any(p.name in keywords for p in run_time_parameters(kernel.source))
    keywords = dict(keywords)
    if "trace" in keywords and "trace" not in kernel.source.signature.parameters:
        raise ArgumentError(
            f"trace must come from `compiled.trace` or `te.bench.load_trace`, got {keywords['trace']!r:.60}"
        )
    if (comparing := comparison_keywords(kernel, keywords)) and is_example:
        raise ArgumentError(f"{min(comparing)}= needs the arrays to run {kernel.source.name} on")
    if is_example:
        try:
            args = () if compiled else tuple(kernel.example_arguments())
        except ArgumentError:
            if not (compiled := kernel.latest):
                raise
        if compiled:
            check_keywords(kernel.source, keywords)
            binding = _Binding.of(compiled)
            call = binding.call_with(binding.settings | {name: plain(v) for name, v in keywords.items()})
            return TileKernel(_Binding(binding.request, call, compiled.example))
    return TileKernel(_Binding.anew(Request.of(kernel, args, keywords, is_example), comparing))


@view_of.register(CompiledKernel)
def _show_compiled(compiled: CompiledKernel, /, **options: Any) -> Explorer:
    if options:
        raise ArgumentError(
            f"show takes no option for a compiled kernel: try te.explore, with {min(options)}"
        )
    return Explorer(Variants(TileKernel(_Binding.of(compiled))), [])


@dataclass(frozen=True, eq=False)
class _Binding:
    """What every configuration shares: the kernel, its arguments, and the call that gave the first."""

    request: Request
    call: Call
    example: Example
    arguments: Sequence[Any] | None = None  # as they were given, if they are known
    given: CompiledKernel | None = None  # the first configuration, if the user compiled it

    @classmethod
    def of(cls, compiled: CompiledKernel) -> _Binding:
        call = Call(
            (), (), compiled.parameters, compiled.constants, compiled.options, None, compiled.target, None
        )
        return cls(Request.of(compiled.kernel, None, {}), call, compiled.example, given=compiled)

    @classmethod
    def anew(cls, request: Request, comparing: Settings | None = None, /, **changes: Any) -> _Binding:
        call = request.bind(**changes)
        if comparing is not None:
            request = replace(request, inputs=Inputs(call, **comparing))
        unbound = replace(call, values=(), target=choose_target(call))
        return cls(request, unbound, call.example_with_indices, request.arguments)

    def again(self, request: Request) -> _Binding:
        """For an edited source. With no arguments to bind, only the constants that were given are kept."""
        if request.args is not None:
            return _Binding.anew(request)
        old, new = (each.kernel.source.signature.parameters for each in (self.request, request))
        given = {name: v for name, v in self.call.constants.items() if not same(v, old[name].default)}
        constants = {p.name: given.get(p.name, p.default) for p in new.values() if p.kind is p.KEYWORD_ONLY}
        return _Binding(request, replace(self.call, constants=constants), self.example)

    @property
    def kernel(self) -> Kernel:
        return self.request.kernel

    @property
    def settings(self) -> Settings:
        constants = self.call.constants
        options = {**vars(self.call.options), "target": choose_target(self.call).spelling}
        return {**constants, **{name: value for name, value in options.items() if name not in constants}}

    def call_with(self, settings: Mapping[str, Any]) -> Call:
        """It raises ArgumentError for a value that its option does not take."""
        call = self.call
        free = {name: value for name, value in settings.items() if name not in call.constants}
        named = replace(call, target=find_target(free["target"])) if free.get("target") else call
        return replace(
            call,
            constants={name: settings[name] for name in call.constants},
            options=Options(**{name: value for name, value in free.items() if name in OPTION_NAMES}),
            target=choose_target(named),
        )

    def compile(self, settings: Mapping[str, Any]) -> CompiledKernel:
        """`kernel.inspect_ir` goes on showing what it showed."""
        if self.given and all(same(settings[name], value) for name, value in self.settings.items()):
            return self.given
        latest = self.kernel.latest
        try:
            return self.kernel.compile_call(self.call_with(settings))
        finally:
            self.kernel.latest = latest


class TileKernel(Explorable):
    parts: tuple[str, ...] = (*_TABS, "values", "passes", "standalone", "allocation", "trace")
    main_stage = "Tile"

    def __init__(self, binding: _Binding, settings: Settings | None = None) -> None:
        self._binding, self._kernel, self._constants = binding, binding.kernel, binding.call.constants
        self.name, self.arguments = binding.kernel.source.name, binding.arguments
        self.settings = settings or binding.settings
        self.automatic = self.settings.keys() - self._constants.keys()
        call = binding.call
        target, codegen = (
            None if k in self._constants else self.settings.get(k) for k in ("target", "codegen")
        )
        known = choose_target(call)
        with suppress(ArgumentError):  # which the findings will give
            known = find_target(target) if target else known
        self.stages = tuple(
            name.title() if name in IR_STAGES else name.upper() for name in stages_for(known, codegen)
        )
        self.is_scheduled_elsewhere, self.example = "Tile" not in self.stages, binding.example
        if self.is_scheduled_elsewhere:
            self.main_stage = "Graph"  # the next needs NVIDIA's tools
        self.assumed = binding.request.assumed
        if (inputs := binding.request.inputs) and inputs.reference is not None:
            self.parts = (*self.parts, "errors")
        self._chosen: dict[Any, Settings] = {}
        self._edit: tuple[TileKernel, TileKernel] | None = None  # its first configuration, and this one

    def with_assumed(self, extents: Mapping[str, Any]) -> TileKernel:
        return TileKernel(_Binding.anew(self._binding.request.with_assumed(extents)))

    def chosen_for(self, target: Any) -> Settings:
        request, kernel = self._binding.request, self._kernel
        if request.args is None or not (kernel.choose or hasattr(kernel, "space")):
            return {}
        if target not in self._chosen:
            try:
                settings = _Binding.anew(request, target=target).settings
            except TileError:  # which the findings will give
                settings = {}
            self._chosen[target] = {
                n: v for n, v in settings.items() if n not in (*request.keywords, "target")
            }
        return self._chosen[target]

    def edited(self) -> TileKernel | None:
        request = self._binding.request.redefined()
        if request is self._binding.request and self.is_current():
            return None
        is_known = self._edit and self._edit[0]._binding.request.definition is request.definition
        if not (self._edit and is_known and self._edit[1].is_current()):
            first = TileKernel(self._binding.again(request))
            self._edit = (
                first,
                first.with_settings({n: v for n, v in self.settings.items() if n in first.settings}),
            )
        first, here = self._edit
        return first if here._program != self._program else None

    @cached_property
    def _program(self) -> tuple[Any, ...]:
        """Equal for a cell that has been run again unchanged."""
        outcome = self._outcome
        graph = (
            getattr(outcome, "message", str(outcome))
            if isinstance(outcome, Exception)
            else to_text(outcome.graph.module)
        )
        return graph, [source.text for source in self.sources()]

    def with_settings(self, changes: Mapping[str, Any]) -> TileKernel:
        return TileKernel(self._binding, {**self.settings, **changes})

    def check(self, name: str, value: Any) -> None:
        check_keywords(self._kernel.source, [name])
        if name in self.settings:
            self._binding.call_with({**self.settings, name: value})

    @cached_property
    def _outcome(self) -> CompiledKernel | Exception:
        try:
            return self._binding.compile(self.settings)
        except Exception as error:  # whatever stops one configuration, the others can still be explored
            return error

    def compiled(self) -> CompiledKernel:
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    @cached_property
    def analysis(self) -> Analysis:
        """Of the launches that the arguments reach."""
        return reached(self.compiled().analysis_for(self._binding.example))

    @cached_property
    def replay(self) -> Replay:
        if not (inputs := self._binding.request.inputs) or self.assumed:
            raise ArgumentError(f"values need data: give te.explore the arrays to run {self.name} on")
        return Replay(self.compiled(), inputs)

    @cached_property
    def functions(self) -> list[Op]:
        """Of those launches; none if there is no Tile IR, though earlier stages may still be listed."""
        try:
            return [] if self.is_scheduled_elsewhere else self.analysis.functions
        except Exception:  # the findings say why
            return []

    def is_current(self) -> bool:
        """Whether the globals that the kernel reads are as they were. A failure is worth another try."""
        outcome = self._outcome
        return (
            not isinstance(outcome, Exception)
            and outcome.graph.is_current()
            and not outcome.graph.sources[0].is_stale
        )

    def on_show(self) -> None:
        if not isinstance(self._outcome, Exception):
            self._kernel.latest = self._outcome
            self._outcome.example = self._binding.example

    def sources(self) -> list[Source]:
        used = () if isinstance(self._outcome, Exception) else self._outcome.graph.sources
        return [
            Source(each.name, each.file, each.text, each.first_line, _first_statement(each))
            for each in (self._kernel.source, *used)
        ]

    def call(self) -> str:
        words = [parameter.name for parameter in run_time_parameters(self._kernel.source)]
        return f"{self.name}({', '.join([*words, *self._keywords()])})"

    def code(self) -> str:
        callee, words = self._binding.request.code(self._binding.call, self._binding.example)
        return f"{callee}({', '.join([*words, *self._keywords()])})"

    def _keywords(self) -> list[str]:
        """An option at its default is left out, unless the kernel would then choose another value."""
        kernel, request = self._kernel, self._binding.request
        unset = {**vars(Options()), **kernel.defaults}
        given = {
            n: v
            for n, v in self.settings.items()
            if n in self._constants or n not in unset or not same(v, unset[n])
        }
        open_to_it = {name for settings in getattr(kernel, "space", ()) for name in settings}
        if kernel.choose and request.args is not None:
            tensors = {n: v for n, v in request.keywords.items() if n not in self.settings}
            with suppress(TileError):
                chosen = vars(Kernel.bind(kernel, request.arguments, tensors | given).options)
                open_to_it |= {name for name, value in chosen.items() if not same(value, self.settings[name])}
        return [f"{n}={as_code(v)}" for n, v in self.settings.items() if n in given or n in open_to_it]

    def choices(self) -> dict[str, list[Any]]:
        """Switches, tile sizes, and the options that can matter to a kernel with these ops."""
        choices: dict[str, list[Any]] = {}
        for name in self._constants:
            if isinstance(value := self.settings[name], bool):
                choices[name] = [False, True]
            elif isinstance(value, int) and value >= _SMALLEST_BLOCK and value % 2 == 0:
                sizes = (value // 4, value // 2, value, 2 * value)
                choices[name] = [n for n in sizes if n % 16 == 0 or n == value]
        names = {op.name for op in self.analysis.module.walk()} if self.functions else set()
        options: dict[str, list[Any]] = {"warps": [None, 1, 2, 4, 8, 16]}
        if names & {"ring.new", "tile.mma"} or not names:
            options["stages"] = [None, 1, 2, 3, 4, 5, 6]
        else:
            options["vector"] = [None, 1, 2, 4, 8, 16]
        if "tile.shared.alloc" in names:
            options["swizzle"] = ["auto", "xor", "none"]
        if self.is_scheduled_elsewhere:
            options = {"warps": [None, 4, 8]}
        options["target"] = [
            name
            for name in spellings()
            if not self.is_scheduled_elsewhere or find_target(name).family == "nvidia"
        ]
        return choices | {name: values for name, values in options.items() if name not in self._constants}

    def resources(self, final: bool) -> list[Launch]:
        analysis, compiled, launches = self.analysis, self.compiled(), []
        reports = compiled.binary.reports if final else {}
        for function in analysis.functions:
            name, threads, shared = (function.attrs[key] for key in ("name", "threads", "shared_bytes"))
            predicted = analysis.registers_of(function)
            launch = Launch(
                name, compiled.target, threads, shared, predicted.estimate, None, predicted.spills
            )
            launch = replace(launch, allocator=compiled.allocator)
            if final:
                report = reports[compiled.generated.entry_names[name]]
                launch = replace(
                    launch,
                    registers=report.registers,
                    spill_bytes=report.spill_bytes,
                    details=tuple(report.details.items()),
                )
            launches.append(launch)
        return launches

    def diagnostics(self, final: bool) -> list[Diagnostic]:
        compiled = self.compiled()
        return (compiled.diagnostics_for if final else compiled.static_diagnostics)(self._binding.example)

    def verdict(self, final: bool) -> Verdict | None:
        if final:
            return self.compiled().verdict_for(self._binding.example)
        found = self.diagnostics(final=False)
        return None if any(each.severity == "error" for each in found) else self.analysis.verdict(found)

    def listing(self, stage: str) -> Code:
        """It opens where the function of the first launch begins."""
        compiled, stage = self.compiled(), stage.lower()
        launch = self.functions[0].attrs["name"] if self.functions else ""
        if self.is_scheduled_elsewhere and stage not in IR_STAGES:
            launch = next(iter(compiled.reached(self.example)), "")
        if stage in IR_STAGES:
            code = module_code(compiled.module(stage))
            start = re.compile(rf"\s*(tile|thread)\.func @{re.escape(launch)} ")
        else:
            code = Code(list(compiled.code_lines(stage)))
            start = re.compile(rf"(.*[ @])?{re.escape(compiled.generated.entry_names.get(launch, '?'))}[(:]")
        return replace(
            code, opens=next((k for k, (text, _) in enumerate(code.lines) if start.match(text)), 0)
        )

    def banks(self) -> list[BankReport]:
        return self.analysis.banks

    def sectors(self) -> list[SectorReport]:
        return self.analysis.sectors

    def timelines(self) -> list[BlockTimeline]:
        for refusal in assert_diagnostics(self.analysis):  # a call that is refused has no timeline
            raise CompileError(refusal.message, refusal.loc)
        return block_timelines(self.analysis, self.analysis.ledger.launched)


def _first_statement(source: KernelSource) -> int:
    node = source.node
    if not isinstance(node, ast.FunctionDef):
        return source.first_line
    return node.body[min(ast.get_docstring(node) is not None, len(node.body) - 1)].lineno + source.offset
