"""`te.kernel.autotune`: a kernel that finds its best configuration at its first call."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tileexplore.bench.cases import (
    Caller,
    Method,
    Settings,
    caller,
    compile_for,
    configurations,
    make_case,
    timing_device,
)
from tileexplore.bench.checking.dataflow import Dataflow
from tileexplore.bench.checking.judge import DEFAULTS
from tileexplore.bench.compiling import check_asserts, refusal
from tileexplore.bench.points import Point, plain_settings
from tileexplore.bench.progress import progress_bar
from tileexplore.bench.results import Results
from tileexplore.bench.sweep import Sweep
from tileexplore.bench.tuning import winners
from tileexplore.bench.tuning.choices import Choice, ScalarGuard, ShapeClass
from tileexplore.console import say
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.passes.manager import Lowering
from tileexplore.runtime.arguments.binding import Call, run_time_parameters
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda.program import Plan
from tileexplore.runtime.kernel import MAX_COMPILATIONS, Kernel
from tileexplore.runtime.keys import remember, value_key
from tileexplore.runtime.process.shipping import ship

_FAULTS_SHOWN = 5
_MOST_SCALAR_CHECKS = 8  # for one layout. Past that a scalar is a counter, which no check can keep up with


def autotune(
    function: Any = None,
    /,
    *,
    space: Any = None,
    budget: float | None = 10,
    reference: Callable[..., Any] | None = None,
    check: bool | Sequence[str] = True,
    tolerance: float | None = None,
    time_limit: float = 10,
    cache: str = "cold",
    verbose: bool = True,
    **defaults: Any,
) -> Any:
    """Makes a kernel that tunes itself for each class of shapes, and remembers the winner.

        @te.kernel.autotune(space=dict(BM=[64, 128], stages=[2, 3, 4]))

    `space` is a dict of lists, or a list of such dicts. Candidates run in a worker process, on copies, in
    the time model's order, until `budget` seconds have passed. With no GPU the time model chooses.
    Each is checked against `reference`, or else against the kernel with its own defaults, and the winner
    is checked again for each new shape.
    """
    with pointing_at_caller():
        if space is None:
            raise ArgumentError("autotune needs a space, as in @te.kernel.autotune(space=dict(BM=[64, 128]))")
        if reference is not None and not callable(reference):
            raise ArgumentError(f"reference must be callable, got {type(reference).__name__}")
        method = Method(check=check, tolerance=tolerance, budget=budget, time_limit=time_limit, cache=cache)

    def decorate(function: Any) -> TunedKernel:
        with pointing_at_caller():
            if isinstance(function, Kernel):
                tuned = TunedKernel(
                    function.source, function.defaults | defaults, space, method, reference, verbose
                )
                tuned.choose = tuned.choose or function.choose
                return tuned
            return TunedKernel(function, defaults, space, method, reference, verbose)

    return decorate if function is None else decorate(function)


class _Request(NamedTuple):
    """A call, and what it leaves to be tuned."""

    call_with: Caller
    keywords: Mapping[str, Any]
    space: list[Settings]
    probe: CompiledKernel  # one compilation, which stands for the kernel and the types of the arguments
    call: Call

    @property
    def key(self) -> Hashable:
        names = frozenset(name for settings in self.space for name in settings)
        return self.probe, winners.shape_class(self.call), names, self.call.device, self.call.backend


class TunedKernel(Kernel):
    """A keyword of a call fixes that setting, and the rest are tuned.

    `results` are those of this object's latest sweep. A winner from the disk needs none, and leaves them be.
    """

    def __init__(
        self, function: Any, defaults: Settings, space: Any, method: Method, reference: Any, verbose: bool
    ) -> None:
        super().__init__(function, defaults)
        self.space = configurations(self, space)
        self.results: Results | None = None
        for name, parameter in self.source.signature.parameters.items():
            if parameter.default is parameter.empty and name in self.space[0]:
                self.defaults.setdefault(name, self.space[0][name])
        self._method, self._reference, self._verbose = method, reference, verbose
        self._classes: dict[Hashable, ShapeClass] = {}
        self._picked: dict[Lowering, Settings] = {}  # by `compile`, with the keywords that it was given
        self._lock = threading.RLock()
        self._calling = threading.local()  # `narrow` is for the Repeat of this thread's call

    def tune(self, /, *args: Any, **keywords: Any) -> Results:
        """Tunes again, whatever is stored, and writes no tensor. It takes what `compile` takes."""
        with pointing_at_caller(), self._lock:
            request = self._request(args, keywords)
            self._classes.pop(request.key, None)
            self._repeats.clear()
            self._tune(request, self._class_of(request, with_stored=False))
        assert self.results
        return self.results

    def compile(self, /, *args: Any, **keywords: Any) -> CompiledKernel:
        """It runs nothing, so the settings that it picks are checked when the result is called."""
        compiled = super().compile(*args, **keywords)
        run_time = [parameter.name for parameter in run_time_parameters(self.source)]
        picked = {name for settings in self.space for name in settings} - keywords.keys()
        if picked.isdisjoint(compiled.constants):
            self._picked.pop(compiled.lowering, None)
        else:
            fixed = {name: value for name, value in keywords.items() if name not in run_time}
            remember(self._picked, compiled.lowering, fixed, MAX_COMPILATIONS)
        return compiled

    def resolve(
        self, pinned: CompiledKernel, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[CompiledKernel, Call]:
        self._calling.narrow = None
        compiled, call = super().resolve(pinned, args, keywords)
        if (fixed := self._picked.get(pinned.lowering)) is not None and not call.member:
            call = self.bind(args, {**fixed, **keywords}, will_run=True)
            compiled = self.compile_call(call)
        return compiled, call

    def repeat_of(self, compiled: CompiledKernel, plan: Plan, call: Call) -> Any:
        repeat, narrow = super().repeat_of(compiled, plan, call), self._calling.narrow
        return narrow(repeat) if narrow else repeat

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any], will_run: bool = False) -> Call:
        with self._lock:
            self._calling.narrow = None
            request = self._request(args, keywords)
            if len(request.space) == 1 and (request.call.member or not request.space[0]):
                return request.call_with(request.space[0])
            known = self._class_of(request)
            choice = known.checked(request.call).by_scalars.get(known.scalars_of(request.call))
            if not will_run:
                choice = choice or next(self._accepted(request, known.winners), None)
                return request.call_with(choice.settings if choice else self._predicted(request))
            if choice is None:
                request.call.check_runnable(request.probe.written)
                choice = self._choose(request, known)
            if known.scalars and not self._calling.narrow:
                checked = known.checked(request.call)
                self._calling.narrow = lambda repeat: ScalarGuard(repeat, known.scalars, checked, choice)
            return request.call_with(choice.settings)

    def _request(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> _Request:
        space = self.space
        if not keywords.keys().isdisjoint(name for settings in space for name in settings):
            rest = [{name: value for name, value in each.items() if name not in keywords} for each in space]
            space = list({value_key(sorted(settings.items())): settings for settings in rest}.values())
        call_with, errors = caller(self, args, keywords, space), []
        for settings in ({}, *space):
            try:
                return _Request(
                    call_with, keywords, space, self.compile_call(call := call_with(settings)), call
                )
            except CompileError as error:
                errors.append(error)
        raise errors[0]

    def _class_of(self, request: _Request, with_stored: bool = True) -> ShapeClass:
        known = self._classes.get(request.key)
        if known and all(winner.is_current() for winner in known.winners):
            return known
        scalars: set[int] = set()
        may_differ = self._reference or self._has_constants(request)
        if may_differ and not all(isinstance(value, Tensor) for value in request.call.values):
            compilations = filter(None, (self._compiled(request, each) for each in ({}, *request.space)))
            for module in {compiled.graph.module for compiled in compilations}:
                scalars |= Dataflow(module).deciding_scalars()
        stored = list(self._stored(request)) if with_stored else []
        known = ShapeClass(sorted(p for p in scalars if p < len(request.call.values)), stored)
        return remember(self._classes, request.key, known, MAX_COMPILATIONS)

    def _has_constants(self, request: _Request) -> bool:
        return any(name in request.call.constants for settings in request.space for name in settings)

    def _needs_checks(self, request: _Request) -> bool:
        """Options cannot change a result, so with no reference there is nothing to tell them apart by."""
        return bool(self._method.check and (self._reference or self._has_constants(request)))

    def _compiled(self, request: _Request, settings: Settings) -> CompiledKernel | None:
        with suppress(CompileError, ArgumentError):
            return compile_for(self, request.call_with(settings))
        return None

    def _stored(self, request: _Request) -> Iterator[Choice]:
        path = self._path(request)
        if path and (record := winners.find(path)):
            for settings in (each for each in request.space if plain_settings(each) == record["settings"]):
                compiled = self._compiled(request, settings)
                if compiled and winners.code_digest(compiled) == record["code"]:
                    yield Choice(settings, compiled.graph.is_current)

    def _accepted(self, request: _Request, choices: Sequence[Choice]) -> Iterator[Choice]:
        """Those that neither the kernel's asserts nor the compiler would refuse for this call."""
        for choice in choices:
            compiled = self._compiled(request, choice.settings)
            if compiled is None or refusal(compiled.graph.module, compiled.example or ()):
                continue
            try:
                compiled.check_runnable()
            except CompileError:
                continue
            if not compiled.proven_error(request.call.example):
                yield choice

    def _choose(self, request: _Request, known: ShapeClass) -> Choice:
        """For a problem on which nothing has been checked yet."""
        call, name = request.call, self.source.name
        accepted, checked = list(self._accepted(request, known.winners)), known.checked(call)
        if accepted and not self._needs_checks(request):
            return known.add(call, accepted[0])
        is_capturing = _is_capturing(call)
        is_counter = len(checked.by_scalars) >= _MOST_SCALAR_CHECKS
        if accepted and (is_capturing or is_counter) and (defaults := self._defaults(request, known)):
            if self._verbose and not checked.otherwise:
                why = "a CUDA graph is being captured" if is_capturing else "its scalars keep changing"
                say(f"{name} runs with its defaults, since its winner cannot be checked here: {why}")
            if not is_counter:
                self._calling.narrow = lambda repeat: None  # the next call can check
                return defaults
            checked.otherwise = checked.otherwise or defaults
            return checked.otherwise
        if is_capturing:
            raise ArgumentError(
                f"{name} cannot tune while a CUDA graph is captured: call it once before, "
                "with the same shapes and scalars"
            )
        for choice in accepted:
            sweep = self._sweep(request, choice.settings)
            results = sweep.check()
            known.trusts_defaults &= results.reference.startswith(DEFAULTS)
            if results.best:
                return known.add(call, choice)
        return self._tune(request, known)

    def _defaults(self, request: _Request, known: ShapeClass) -> Choice | None:
        """They need no check where they are themselves the reference."""
        compiled = self._compiled(request, {})
        if self._reference or not known.trusts_defaults or compiled is None:
            return None
        return next(self._accepted(request, [Choice({}, compiled.graph.is_current)]), None)

    def _path(self, request: _Request) -> Path | None:
        device, method = timing_device(request.call), self._method
        checks = (method.cache, method.check, method.tolerance, winners.function_digest(self._reference))
        if device is None:
            return None
        return winners.path_of(request.probe, request.call, request.space, device.name, checks)

    def _predicted(self, request: _Request) -> Settings:
        """`compile` runs nothing, so until a call has tuned, the time model chooses."""
        if len(request.space) == 1:
            return request.space[0]
        case = replace(make_case(self, request.call_with, request.space, check=False), device=None)
        best = Sweep([case], self._method, for_tuning=True).check().best
        return dict(best.settings) if best else request.space[0]

    def _sweep(self, request: _Request, only: Settings | None = None) -> Sweep:
        reference = None if self._reference is None else ship(self._reference, "the reference")
        space, check, keywords = request.space, self._method.check, request.keywords
        case = make_case(self, request.call_with, space, check, keywords=keywords, for_later=True, only=only)
        return Sweep([case], replace(self._method, reference=reference), for_tuning=True)

    def _tune(self, request: _Request, known: ShapeClass) -> Choice:
        name = self.source.name
        if _is_capturing(request.call):
            raise ArgumentError(f"{name} cannot tune while a CUDA graph is captured: call it once before")
        sweep = self._sweep(request)
        with progress_bar(
            sweep, shown=self._verbose and sweep.cases[0].device is not None
        ) as sweep.on_change:
            results = self.results = sweep.run()
        if not (best := results.best):
            if all(point.status == "dropped" for point in results.points):
                check_asserts(request.probe.graph.module, sweep.cases[0].arguments)
            raise CompileError(f"no configuration of {name} runs and is right:{_faults(results.points)}")
        settings = {key: value for key, value in best.settings.items() if key not in request.keywords}
        compiled = self.compile_call(request.call_with(settings))
        if not known.winners and (path := self._path(request)):
            winners.store(path, replace(best, settings=settings), compiled, results)
        if self._verbose:
            say(_verdict(best, results))
        known.trusts_defaults &= results.reference.startswith(DEFAULTS)
        choice = next((winner for winner in known.winners if winner.settings == settings), None)
        if choice is None:
            known.winners.append(choice := Choice(settings, compiled.graph.is_current))
        return known.add(request.call, choice)


def _is_capturing(call: Call) -> bool:
    torch = sys.modules.get("torch")
    return bool(call.device is not None and torch and torch.cuda.is_current_stream_capturing())


def _faults(points: Sequence[Point]) -> str:
    return "".join(f"\n  {p.label}: {p.status}: {p.note}" for p in points[:_FAULTS_SHOWN])


def _verdict(best: Point, results: Results) -> str:
    points = results.points
    if best.measured:
        timed = sum(bool(point.samples) for point in points)
        how = f"measured {best.measured * 1e6:.1f} us on {results.device} ({timed} of {len(points)} timed)"
    else:
        how = f"the time model's choice of {len(points)}, since nothing can be timed here"
    faults = _faults([point for point in points if point.status in ("wrong", "failed")])
    return f"{best.problem}: {best.label}: {how}{faults}"
