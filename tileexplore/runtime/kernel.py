"""`te.kernel`, and the object that it makes."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self, overload

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.types import TensorType
from tileexplore.lang.forms import Form
from tileexplore.lang.frontend.graph import Graph, Parameter, build_graph
from tileexplore.lang.source.definition import KernelSource, capture
from tileexplore.runtime import backends
from tileexplore.runtime.arguments.binding import Call, bind, check_keywords, run_time_parameters
from tileexplore.runtime.arguments.meshes import mesh_text
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel, check_stage
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Plan
from tileexplore.runtime.keys import remember, value_key
from tileexplore.runtime.pickling import definition_of, reduce_kernel
from tileexplore.runtime.process.shipping import Shippable
from tileexplore.runtime.repeats import Likeness, Repeat, likeness
from tileexplore.runtime.reports.listing import Listing

MAX_COMPILATIONS = 512
MAX_REPEATS = 2048
_UNKNOWN = object()
_MOST_OVERLAPS = 4  # ways for the tensors of like calls to overlap that are remembered


class Kernel(Shippable):
    """Call it with tensors and scalars, then constants and options as keywords. It writes in place."""

    subclass_arguments: tuple[Any, ...]

    def __new__(cls, function: Any, defaults: Any, *settings: Any) -> Self:
        self = super().__new__(cls)
        self.subclass_arguments = settings  # to be given again when it is unpickled
        return self

    def __init__(
        self, function: Callable[..., Any] | str | KernelSource, defaults: Mapping[str, Any]
    ) -> None:
        if callable(function):
            functools.update_wrapper(self, function, updated=())
        self._set_source(function if isinstance(function, KernelSource) else capture(function))
        self.defaults = dict(defaults)
        self.choose = (
            None if "choose" in self.source.signature.parameters else self.defaults.pop("choose", None)
        )
        _check_defaults(self.source, self.defaults, self.choose)
        self.latest: CompiledKernel | None = None
        self._graphs: dict[Hashable, Graph] = {}
        self._compilations: dict[Hashable, CompiledKernel] = {}
        self._repeats: dict[Hashable, list[Repeat]] = {}

    def _set_source(self, source: KernelSource) -> None:
        self.source, self.__name__, self.__signature__ = source, source.name, source.signature
        self._fallbacks = [(p.name, p.default) for p in run_time_parameters(source)]

    def __repr__(self) -> str:
        parameters = [p.replace(annotation=p.empty) for p in self.source.signature.parameters.values()]
        return f"<kernel {self.source.name}{inspect.Signature(parameters)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        with pointing_at_caller():
            return reduce_kernel(self)

    def reduce_for_worker(self) -> tuple[Any, ...]:
        """An autotuned kernel arrives as a plain one."""
        name, module = self.source.name, str(self.source.function.__module__)
        if module.startswith("tileexplore.") and getattr(sys.modules.get(module), name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{name}",)
        return Kernel, (definition_of(self.source), self.declared)

    def __copy__(self) -> Self:
        """As with a function, a copy is the kernel itself, and so keeps its compilations."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        self.run(args, keywords)

    def __getitem__(self, grid: object) -> NoReturn:
        with pointing_at_caller():
            raise ArgumentError(
                f"a call takes no grid: write {self.source.name}(...), and loop over te.grid in the kernel"
            )

    def compile(self, /, *args: Any, **keywords: Any) -> CompiledKernel:
        """Takes what a call takes, or `te.spec` for a tensor. It runs nothing and needs no GPU."""
        with pointing_at_caller():
            call = self.bind(args, keywords)
            compiled = self.compile_call(call)
            compiled.example = call.example_with_indices or compiled.example
            return compiled.with_backend(call.backend)

    def inspect_ir(self, stage: str = "tile") -> Listing:
        """A stage of the latest compilation, or, before any, of the one that the annotations describe."""
        with pointing_at_caller():
            check_stage(stage)
            return (self.latest or self.compile(*self.example_arguments())).inspect_ir(stage)

    def example_arguments(self) -> list[Any]:
        """What the parameters' annotations and defaults stand for."""
        examples = {parameter.name: _example(parameter) for parameter in run_time_parameters(self.source)}
        if missing := [name for name, example in examples.items() if example is _UNKNOWN]:
            name = self.source.name
            raise ArgumentError(
                f"{name} has not been compiled yet, and nothing says what {', '.join(missing)} will be. "
                f"Call it, or {name}.compile(...), first; or annotate its parameters, "
                f"as in `{missing[0]}: te.spec((1024, 1024), te.float16)` or `{missing[0]}: int`"
            )
        return list(examples.values())

    def run(
        self, args: Sequence[Any], keywords: Mapping[str, Any], pinned: CompiledKernel | None = None
    ) -> None:
        """A call of this kernel, or of one compilation of it."""
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            # A graph break. Else torch.compile would trace our compiler, and swap its NumPy for torch's.
            return sys.modules["torch"].compiler.disable(Kernel.run)(self, args, keywords, pinned)
        is_complete = len(args) == len(self._fallbacks)
        like = likeness(args, keywords, pinned) if is_complete else self._likeness(args, keywords, pinned)
        if like:
            key, numbers, values = like
            for repeat in self._repeats.get(key, ()):
                if repeat.run(numbers, values):
                    self.latest = repeat.compiled
                    return
        with pointing_at_caller():
            if pinned is None:
                call = self.bind(args, keywords, will_run=True)
                compiled = self.compile_call(call)
            else:
                compiled, call = self.resolve(pinned, args, keywords)
            plan = backends.run(compiled, call)
        if plan and like and (made := self.repeat_of(compiled, plan, call)):
            others = [other for other in self._repeats.get(key, ()) if other.is_current()]
            remember(self._repeats, key, [made, *others][:_MOST_OVERLAPS], MAX_REPEATS)

    def repeat_of(self, compiled: CompiledKernel, plan: Plan, call: Call) -> Repeat | None:
        """What lets a like call skip `bind`. An autotuned kernel narrows it."""
        return None if compiled.may_race else Repeat(compiled, plan, call)

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any], will_run: bool = False) -> Call:
        """The checked call, with what it leaves open filled in. An autotuned kernel tunes here."""
        if self.source.is_stale:  # %autoreload has patched its function
            self._set_source(capture(self.source.function))
        call = bind(self.source, args, {**self.defaults, **keywords})
        if will_run and call.backend in (None, "cuda") and not call.member:
            driver.start()  # it will be needed, and spares asking another process for the GPU's limits
        if self.choose is None:
            return call
        values = zip(call.values, call.parameters, strict=True)
        specs = (
            _spec(value, parameter) if isinstance(value, Tensor) else value for value, parameter in values
        )
        given = call.by_parameter(self.source, specs)
        tensors = {name: each for name, each in given.items() if isinstance(each, Spec | tuple)}
        chosen = self.choose(tensors, keywords, backends.choose_target(call))
        if not isinstance(chosen, Mapping):
            raise ArgumentError(f"choose must give a dict of constants and options, got {chosen!r:.60}")
        return bind(self.source, args, {**self.defaults, **chosen, **keywords})

    def _likeness(
        self, args: Sequence[Any], keywords: Mapping[str, Any], pinned: CompiledKernel | None
    ) -> Likeness | None:
        """Of a call that names some of its tensors and scalars, or leaves them to their defaults."""
        rest = dict(keywords)
        args = [*args, *[rest.pop(name, default) for name, default in self._fallbacks[len(args) :]]]
        return likeness(args, rest, pinned)

    @property
    def declared(self) -> dict[str, Any]:
        """The keywords that would make `te.kernel` give this kernel again."""
        return self.defaults | ({"choose": self.choose} if self.choose else {})

    def with_source(self, source: KernelSource) -> Kernel:
        """Another kernel, of an edited source, with the same defaults."""
        return Kernel(source, self.declared)

    def with_settings(self, settings: Mapping[str, Any]) -> Kernel:
        """Another kernel, with these as its defaults and nothing left to `choose`."""
        return Kernel(self.source, {**self.defaults, **settings})

    def compile_call(self, call: Call) -> CompiledKernel:
        """The compilation for a call that `bind` has checked."""
        target = backends.choose_target(call)
        graph_key = (call.parameters, *map(value_key, call.constants.values()))
        graph = self._graphs.get(graph_key)
        if graph is None or not graph.is_current():
            graph = build_graph(self.source, call.parameters, call.constants)
            remember(self._graphs, graph_key, graph, MAX_COMPILATIONS)
        call.check_wholes(graph.hidden)
        key = (graph_key, call.options, target)
        compiled = self._compilations.get(key)
        if compiled is None or compiled.graph is not graph:
            compiled = CompiledKernel(self, graph, call, target)
            remember(self._compilations, key, compiled, MAX_COMPILATIONS)
        # A launch must not wait for the GPU.
        compiled.example = (
            call.example_with_indices if call.device is None else call.example
        ) or compiled.example
        self.latest = compiled
        return compiled

    def resolve(
        self, pinned: CompiledKernel, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[CompiledKernel, Call]:
        """A call of one compilation, and what will run it: another, if the tensors' alignment differs."""
        call = self._bind_to(pinned, args, keywords)
        fits = call.parameters == pinned.parameters and pinned.graph.is_current()
        compiled = self.latest = pinned if fits else self.compile_call(call)
        call.check_wholes(compiled.graph.hidden)
        return compiled, call

    def _bind_to(self, compiled: CompiledKernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
        check_keywords(self.source, keywords)
        free = {"backend", *(parameter.name for parameter in run_time_parameters(self.source))}
        if fixed := [name for name in keywords if name not in free or name in compiled.constants]:
            raise ArgumentError(f"{fixed[0]} was fixed by `compile`: to change it, call the kernel itself")
        call = bind(self.source, args, {**compiled.constants, **keywords})
        # A tuple's form comes at its first item, so rows of two lengths differ before either ends.
        for name, expected, actual in zip(call.names, compiled.parameters, call.parameters, strict=False):
            if expected.form != actual.form:
                name = re.split(r"[\[.]", name)[0]
                raise ArgumentError(f"{name} was compiled as {_form(expected)}, got {_form(actual)}")
            if _kind(expected) != _kind(actual):
                raise ArgumentError(f"{name} was compiled as {_kind(expected)}, got {_kind(actual)}")
        backend = call.backend or compiled.backend
        return replace(call, options=compiled.options, target=compiled.target, backend=backend)


def _check_defaults(source: KernelSource, defaults: Mapping[str, Any], choose: object) -> None:
    check_keywords(source, defaults)
    if choose is not None and not callable(choose):
        raise ArgumentError(f"choose must be a function, got {type(choose).__name__}")
    for name in (p.name for p in run_time_parameters(source) if p.name in defaults):
        raise ArgumentError(f"{name} is a run-time parameter of {source.name}: its default goes in the `def`")


def _spec(tensor: Tensor, parameter: Parameter) -> Spec:
    if parameter.descriptor:
        return Spec(tuple(parameter.descriptor.get_lengths()), tensor.dtype)
    return Spec(tensor.shape, tensor.dtype, tensor.strides, tensor.part)


def _kind(parameter: Parameter) -> str:
    type = parameter.type
    if not isinstance(type, TensorType):
        return "a scalar"
    kind = f"a {'symmetric ' if type.space == 'mesh' else ''}rank-{type.rank} tensor of {type.dtype}"
    sharding = "" if parameter.sharding is None else f" with sharding {parameter.sharding}"
    return f"{kind} on the mesh {mesh_text(parameter.mesh)}{sharding}" if parameter.mesh else kind


def _form(parameter: Parameter) -> str:
    def text(form: Form | None) -> str:
        return (
            "_" if form is None else "None" if form.items is None else f"({', '.join(map(text, form.items))})"
        )

    return text(parameter.form) if parameter.form else _kind(parameter)


def _example(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, Spec) or (type(annotation) is tuple and set(map(type, annotation)) == {Spec}):
        return annotation
    if parameter.default is not parameter.empty:
        return parameter.default
    if isinstance(annotation, DType):
        return annotation.dtype.type(1)
    return annotation(1) if any(annotation is kind for kind in (bool, int, float)) else _UNKNOWN


@overload
def kernel(function: Callable[..., Any] | str, /, **defaults: Any) -> Kernel: ...
@overload
def kernel(**defaults: Any) -> Callable[[Callable[..., Any] | str], Kernel]: ...
def kernel(function: Any = None, /, **defaults: Any) -> Any:
    """Makes a kernel of a function, or of the text of one.

    Positional parameters are tensors and run-time scalars; keyword-only ones are compile-time constants.
    `@te.kernel(warps=8)` gives the kernel its own defaults for options. For defaults that depend on the
    call, `choose=` takes a function of (each tensor's spec by name, the call's keywords, the target) that
    gives a dict of constants and options.
    """
    if function is None:
        return functools.partial(kernel, **defaults)
    with pointing_at_caller():
        return Kernel(function, defaults)


def _autotune(function: Any = None, /, **settings: Any) -> Any:
    """Makes a kernel that tunes itself at its first call for each class of shapes.

        @te.kernel.autotune(space=dict(BM=[64, 128], stages=[2, 3, 4]), budget=10)

    It also takes reference, check, tolerance, time_limit, cache and verbose, and defaults for options.
    """
    # Tuning lies above this package, and most programs never load it.
    return importlib.import_module("tileexplore")._autotune(function, **settings)


kernel.autotune = _autotune  # type: ignore[attr-defined]
