"""Calls: which functions are inlined, and which simply run as Python."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import traceback
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import CompileError, Location, TileError
from tileexplore.lang import hints
from tileexplore.lang.context import MAX_INLINE_DEPTH, MAX_STEPS, GraphBuilder, NeedsInlining, check_call
from tileexplore.lang.frontend.builtins import ON_RUN_TIME_VALUES
from tileexplore.lang.frontend.expressions import Expressions, Generated
from tileexplore.lang.frontend.operators import unrolled
from tileexplore.lang.frontend.statements import Frame
from tileexplore.lang.frontend.variables import MISSING, HoldsScope, Scope, assigned_names
from tileexplore.lang.guards.purity import is_library
from tileexplore.lang.guards.watch import Guards
from tileexplore.lang.ops import printing, ptx
from tileexplore.lang.ops.arithmetic import astype
from tileexplore.lang.ops.loops import Range
from tileexplore.lang.source.definition import KernelSource, capture, find_source
from tileexplore.lang.values import Tile, describe, is_run_time

_KIND = inspect.Parameter
_ARRAY_LIBRARIES = ("numpy", "torch")
_LAZY = (enumerate, filter, iter, map, reversed, zip)


def _is_language(function: Any) -> bool:
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and (function.__module__ or "").startswith("tileexplore.lang.")


def _exhausted(lazy: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
    iterators = {id(arg): iter(arg) for arg in args if isinstance(arg, Generated)}  # as in zip(items, items)
    return unrolled(lazy(*(iterators.get(id(arg), arg) for arg in args), **kwargs))


@dataclass(eq=False)
class Helper(HoldsScope):
    """A function to inline. One that is defined inside the kernel has the `scope` around it."""

    inliner: Inliner
    source: KernelSource
    node: Any
    signature: inspect.Signature
    scope: Scope | None = None

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.inliner.builder.is_closed:
            raise NeedsInlining
        parameters = self.signature.parameters
        if not kwargs and [p.kind for p in parameters.values()] == [_KIND.POSITIONAL_OR_KEYWORD] * len(args):
            return self.inliner.inline(
                self.source, self.node, dict(zip(parameters, args, strict=True)), self.scope
            )
        bound = check_call(self.name, self.signature, args, kwargs)
        bound.apply_defaults()
        return self.inliner.inline(self.source, self.node, dict(bound.arguments), self.scope)

    def as_python(self) -> Any:
        """The function itself, for code that calls it with arrays, over the variables' present values."""
        known: dict[str, Any] = {}
        own = {*assigned_names(self.node), self.name}
        for name in {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)} - own:
            scope = self.scope and self.scope.owner(name)
            value = (
                scope.values.get(name, MISSING)
                if scope
                else self.inliner.guards.name(self.source.function, name)
            )
            if is_run_time(value):
                raise CompileError(f"a twin cannot read {name}, a run-time value; make that an operand")
            if value is not MISSING:
                known[name] = value.as_python() if isinstance(value, Helper) else value
        if isinstance(self.node, ast.Lambda):
            return eval(compile(ast.Expression(self.node), self.source.file, "eval"), known)
        exec(compile(ast.Module([self.node], []), self.source.file, "exec"), known)
        return known[self.name]

    def __repr__(self) -> str:
        return f"the function {self.name}"


class Inliner:
    """The state of one compilation."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.guards = Guards(builder)
        self.sources: dict[FunctionType, KernelSource] = {}
        self.frames: list[Frame] = []
        self.locations: dict[int, tuple[Any, dict[ast.AST, Location]]] = {}  # by the id of their caller
        self.is_in_grid = False
        self.open_branches = 0  # run-time conditions around the present statement

    def roots(self) -> list[Any]:
        """Where every variable that the present statement could change is reached from."""
        return [*self.guards.held.values(), *(frame.scope for frame in self.frames)]

    def inline(
        self, source: KernelSource, node: Any, arguments: dict[str, Any], outer: Scope | None = None
    ) -> Any:
        if len(self.frames) > MAX_INLINE_DEPTH:
            message = f"helpers can nest {MAX_INLINE_DEPTH} deep at most; recursion must end at compile time"
            raise CompileError(message, self.frames[1].caller)
        if source.function not in self.sources:
            self.sources[source.function] = source
            self.guards.function(source.function)
        caller = self.builder.loc if self.frames else None
        scope = Scope(assigned_names(node), outer, arguments)
        self.frames.append(Frame(self, source, getattr(node, "name", "<lambda>"), scope, caller))
        try:
            return self.frames[-1].run(node)
        finally:
            self.frames.pop()
            self.builder.loc = caller

    def define(self, node: ast.FunctionDef | ast.Lambda, frame: Expressions) -> Helper:
        args = node.args
        positional = [*args.posonlyargs, *args.args]
        defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
        declared: list[tuple[Any, Any, Any]] = [
            *(
                (
                    arg,
                    _KIND.POSITIONAL_ONLY if arg in args.posonlyargs else _KIND.POSITIONAL_OR_KEYWORD,
                    default,
                )
                for arg, default in zip(positional, defaults, strict=True)
            ),
            (args.vararg, _KIND.VAR_POSITIONAL, None),
            *((arg, _KIND.KEYWORD_ONLY, d) for arg, d in zip(args.kwonlyargs, args.kw_defaults, strict=True)),
            (args.kwarg, _KIND.VAR_KEYWORD, None),
        ]
        parameters = [
            inspect.Parameter(arg.arg, kind, default=frame.visit(default) if default else _KIND.empty)
            for arg, kind, default in declared
            if arg
        ]
        return Helper(self, frame.source, node, inspect.Signature(parameters), frame.scope)

    def watch_import(self, node: ast.ImportFrom, source: KernelSource) -> None:
        package = source.function.__globals__.get("__package__")
        module = importlib.import_module("." * node.level + (node.module or ""), package)
        for alias in node.names:
            self.guards.attribute(module, alias.name)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if _is_language(function):
            for argument in (*args, *kwargs.values()):
                self.guards.use(argument)
            if function is printing.print:
                args = [
                    x if is_run_time(x) or isinstance(x, str) else self.guards.apply(str, x) for x in args
                ]
            if function is ptx.inline_ptx and isinstance(twin := kwargs.get("twin"), Helper):
                kwargs = kwargs | {"twin": twin.as_python()}
            return function(*args, **kwargs)
        if isinstance(function, Helper):
            return function(*args, **kwargs)
        if isinstance(function, DType):
            return functools.partial(astype, dtype=function)(*args, **kwargs)
        if isinstance(function, functools.partial):
            return self.call(function.func, [*function.args, *args], function.keywords | kwargs)
        if isinstance(function, MethodType) and not is_library(function.__func__):
            return self.call(function.__func__, [function.__self__, *args], kwargs)
        if isinstance(function, FunctionType) and not is_library(function):
            return self.call_helper(function, args, kwargs)
        if type(function) in (BuiltinFunctionType, type):
            return self.call_python(function, args, kwargs)
        if not callable(function):
            hint = "; for a tensor's extent, write T.shape[axis]" if is_run_time(function) and args else ""
            raise CompileError(f"{describe(function)} cannot be called{hint}")
        if isinstance(source := getattr(function, "source", None), KernelSource):  # another kernel
            source = capture(source.function) if source.is_stale else source
            return Helper(self, source, source.node, source.signature)(*args, **kwargs)
        if isinstance(method := inspect.getattr_static(type(function), "__call__"), FunctionType) and (
            not is_library(method)
        ):
            self.guards.attribute(function, "__call__")
            return self.call(method, [function, *args], kwargs)
        return self.call_python(function, args, kwargs)

    def call_python(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if function is reversed and len(args) == 1 and isinstance(args[0], range):
            return args[0][::-1]
        if function is reversed and len(args) == 1 and isinstance(args[0], Range):
            return args[0].backwards()
        if function in (tuple, list) and args and isinstance(args[0], range) and args[0][MAX_STEPS:]:
            unrolled(args[0])  # refuses, before Python fills the memory
        if is_run_time(args) and (special := ON_RUN_TIME_VALUES.get(function)):
            try:
                return special(*args, **kwargs)
            except TypeError:
                given = ", ".join([*map(describe, args), *(f"{name}=..." for name in kwargs)])
                raise CompileError(f"{function.__name__}({given}) needs compile-time values") from None
        if function is len and len(args) == 1:
            return self.guards.shallow(len, args[0])
        if function is getattr and len(args) in (2, 3) and isinstance(args[1], str):
            return self.guards.attribute(*args)
        if function is hasattr and len(args) == 2 and isinstance(args[1], str):
            return self.guards.attribute(args[0], args[1], MISSING) is not MISSING
        if id(function) in map(id, _LAZY):
            return Generated(self.guards.call(_exhausted, [function, *args], kwargs))
        try:
            return self.guards.call(function, args, kwargs)
        except (CompileError, TypeError):
            package = (getattr(function, "__module__", None) or "").partition(".")[0]
            if package in _ARRAY_LIBRARIES and is_run_time(args) and not isinstance(function, np.ufunc):
                name = function.__name__
                hint = hints.for_function(name) if any(isinstance(arg, Tile) for arg in args) else ""
                raise CompileError(f"{package}.{name} needs compile-time values{hint}") from None
            raise

    def failure(self, function: FunctionType, error: Exception) -> CompileError:
        """An error from a helper that ran as Python, placed at the helper's own line."""
        message = error.message if isinstance(error, TileError) else f"{type(error).__name__}: {error}"
        source, code = find_source(function), function.__code__
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in frames if (f.filename, f.name) == (code.co_filename, code.co_name)), None)
        is_placed = source and source.first_line - source.offset == code.co_firstlineno
        if source is None or not is_placed or frame is None or frame.colno is None:
            return CompileError(message, self.builder.loc)
        span = SimpleNamespace(
            lineno=frame.lineno,
            end_lineno=frame.end_lineno,
            col_offset=frame.colno,
            end_col_offset=frame.end_colno,
        )
        return CompileError(message, source.locate(span, source.name, self.builder.loc))

    def call_helper(self, function: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A helper that only computes constants runs as Python, so all of Python is open to it."""
        if not is_run_time([args, kwargs]):
            self.builder.is_closed = True
            try:
                return self.guards.call(function, args, kwargs)
            except NeedsInlining:
                pass
            except Exception as error:
                if "'DType' object is not callable" not in str(error):  # te.float32(1) is a kernel's idiom
                    raise self.failure(function, error) from error
            finally:
                self.builder.is_closed = False
        source = self.sources.get(function) or find_source(function)
        if source is None or function.__code__.co_flags & inspect.CO_GENERATOR:
            # Tiles have Python's operators, so code with no run-time control flow needs no source.
            return self.guards.call(function, args, kwargs)
        return Helper(self, source, source.node, source.signature)(*args, **kwargs)
