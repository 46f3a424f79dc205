"""`te.kernel`, and the object that it makes."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, overload

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.types import TensorType
from tileexplore.lang.frontend import Graph, Parameter, build_graph
from tileexplore.lang.source import capture
from tileexplore.runtime import backends
from tileexplore.runtime.arguments import Call, bind, check_keywords, run_time_parameters
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel, check_stage
from tileexplore.runtime.keys import launch_key, remember, value_key
from tileexplore.runtime.listing import Listing
from tileexplore.runtime.program import Plan
from tileexplore.runtime.spec import Spec
from tileexplore.runtime.tensors import Tensor, torch_stream_finder

MAX_COMPILATIONS = 512
MAX_PLANS = 2048


class _Repeat(NamedTuple):
    """How to make a call again, with no check but that the values it compiled in are still the same."""

    compiled: CompiledKernel
    plan: Plan
    current_stream: Callable[[int], int]


class Kernel:
    """Call it with tensors and scalars, then constants and options as keywords. It writes in place."""

    def __init__(self, function: Callable[..., Any] | str, defaults: Mapping[str, Any]) -> None:
        self.source = capture(function)
        check_keywords(self.source, defaults)
        self.defaults = dict(defaults)
        self.latest: CompiledKernel | None = None
        self._graphs: dict[Hashable, Graph] = {}
        self._compilations: dict[Hashable, CompiledKernel] = {}
        self._repeats: dict[Hashable, _Repeat] = {}
        if callable(function):
            functools.update_wrapper(self, function, updated=())
        self.__name__ = self.source.name
        self.__signature__ = self.source.signature

    def __repr__(self) -> str:
        parameters = [p.replace(annotation=p.empty) for p in self.source.signature.parameters.values()]
        return f"<kernel {self.source.name}{inspect.Signature(parameters)}>"

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        self.run(args, keywords)

    def compile(self, /, *args: Any, **keywords: Any) -> CompiledKernel:
        """Takes what a call takes, or `te.spec` for a tensor. It runs nothing and needs no GPU."""
        with pointing_at_caller():
            call = bind(self.source, args, self.defaults | keywords)
            return self._compile(call).with_backend(call.backend)

    def inspect_ir(self, stage: str = "tile") -> Listing:
        """A stage of the latest compilation, or, before any, of the one that the annotations describe."""
        with pointing_at_caller():
            check_stage(stage)
            return (self.latest or self.compile(*self.example_arguments())).inspect_ir(stage)

    def example_arguments(self) -> list[Any]:
        """What the parameters' annotations and defaults stand for."""
        examples = {parameter.name: _example(parameter) for parameter in run_time_parameters(self.source)}
        if missing := [name for name, example in examples.items() if example is None]:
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
        key = (launch_key(args, keywords), pinned)
        repeat = self._repeats.get(key)
        if repeat is not None:
            compiled, plan, current_stream = repeat
            if compiled.graph.is_current():
                self.latest = compiled
                plan.launch(current_stream(plan.device.ordinal))
                return
        with pointing_at_caller():
            if pinned is None:
                call = bind(self.source, args, {**self.defaults, **keywords})
                compiled = self._compile(call)
            else:
                call = self._bind_to(pinned, args, keywords)
                fits = call.parameters == pinned.parameters and pinned.graph.is_current()
                compiled = self.latest = pinned if fits else self._compile(call)
            made = backends.run(compiled, call)
        if made and key[0] is not None and _is_in_key(call, args, keywords):
            remember(self._repeats, key, _Repeat(compiled, made, torch_stream_finder()), MAX_PLANS)

    def _compile(self, call: Call) -> CompiledKernel:
        target = backends.choose_target(call)
        graph_key = (call.parameters, *map(value_key, call.constants.values()))
        graph = self._graphs.get(graph_key)
        if graph is None or not graph.is_current():
            graph = build_graph(self.source, call.parameters, call.constants)
            remember(self._graphs, graph_key, graph, MAX_COMPILATIONS)
        key = (graph_key, call.options, target)
        compiled = self._compilations.get(key)
        if compiled is None or compiled.graph is not graph:
            compiled = CompiledKernel(self, graph, call, target)
            remember(self._compilations, key, compiled, MAX_COMPILATIONS)
        self.latest = compiled
        return compiled

    def _bind_to(self, compiled: CompiledKernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
        check_keywords(self.source, keywords)
        free = {"backend", *(parameter.name for parameter in run_time_parameters(self.source))}
        if fixed := [name for name in keywords if name not in free or name in compiled.constants]:
            raise ArgumentError(f"{fixed[0]} was fixed by `compile`: to change it, call the kernel itself")
        call = bind(self.source, args, {**compiled.constants, **keywords})
        for name, expected, actual in zip(call.names, compiled.parameters, call.parameters, strict=True):
            if _kind(expected) != _kind(actual):
                raise ArgumentError(f"{name} was compiled as {_kind(expected)}, got {_kind(actual)}")
        backend = call.backend or compiled.backend
        return replace(call, options=compiled.options, target=compiled.target, backend=backend)


def _kind(parameter: Parameter) -> str:
    type = parameter.type
    return f"a rank-{type.rank} tensor of {type.dtype}" if isinstance(type, TensorType) else "a scalar"


def _is_in_key(call: Call, args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Whether `launch_key` saw every tensor of the call: it sees no default, and only torch's tensors."""
    given = dict(zip(call.names, args, strict=False), **keywords)
    return all(
        isinstance(given.get(name), sys.modules["torch"].Tensor)
        for name, value in zip(call.names, call.values, strict=True)
        if isinstance(value, Tensor)
    )


def _example(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, Spec):
        return annotation
    if parameter.default is not parameter.empty:
        return parameter.default
    if isinstance(annotation, DType):
        return annotation.dtype.type(1)
    return annotation(1) if any(annotation is kind for kind in (bool, int, float)) else None


@overload
def kernel(function: Callable[..., Any] | str, /, **defaults: Any) -> Kernel: ...
@overload
def kernel(**defaults: Any) -> Callable[[Callable[..., Any] | str], Kernel]: ...
def kernel(function: Any = None, /, **defaults: Any) -> Any:
    """Makes a kernel of a function, or of the text of one.

    Positional parameters are tensors and run-time scalars; keyword-only ones are compile-time constants.
    `@te.kernel(warps=8)` gives the kernel its own defaults for options.
    """
    if function is None:
        return functools.partial(kernel, **defaults)
    with pointing_at_caller():
        return Kernel(function, defaults)
