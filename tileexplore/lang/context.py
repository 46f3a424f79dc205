"""The compilation in progress, which language functions add their ops to."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from tileexplore.errors import CompileError
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Op, Value
from tileexplore.lang import hints
from tileexplore.lang.meshes import MeshState

MAX_OPS = 20_000
MAX_STEPS = 500_000
MAX_TILE_ELEMENTS = 2**20
MAX_TILE_RANK = 32
MAX_UNROLL = 4096
MAX_DOT_BATCH = 64
MAX_INLINE_DEPTH = 32
MAX_NESTING = 64

P = ParamSpec("P")
R = TypeVar("R")


class NeedsInlining(BaseException):
    """A helper that was run as plain Python reached for the IR. No `except Exception` can hide this."""


class GraphBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.count = 0  # ops made so far, those of discarded attempts included
        self.steps = 0  # statements and expressions read so far
        self.depth = 0
        self.is_closed = False  # while a helper is tried as plain Python
        # Casts of run-time Python integers that must keep their value, and what to say if one does not.
        self.narrowed: dict[Value, str] = {}
        self.mesh: MeshState | None = None
        self.disjoint: list[tuple[Any, Any, list[Any]]] = []  # from te.assert_disjoint
        self.atomics: dict[Op, Any] = {}  # what each needs if its result turns out to be used
        self.defined_by: dict[Value, Op] = {}

    def append(self, op: Op) -> None:
        self.count += 1
        if self.count > MAX_OPS:
            self.foresee(0, 0)
        for result in op.results:
            self.defined_by[result] = op
            if (rank := len(result.shape)) > MAX_TILE_RANK:
                raise CompileError(f"a tile can have {MAX_TILE_RANK} axes at most, got {rank}")
        self.ops.append(op)

    def foresee(self, ops: int, steps: int) -> None:
        """Refuses now if so much more is sure to come. Steps bound the work that makes no ops."""
        if self.count + ops > MAX_OPS:
            raise CompileError(
                f"a kernel can have {MAX_OPS} ops at most; loop with range, which stays a loop"
            )
        if self.steps + steps > MAX_STEPS:
            raise CompileError(
                f"a kernel can unroll to {MAX_STEPS} statements and expressions at most; "
                "loop with range, which stays a loop, or compute constants in a helper"
            )

    @contextmanager
    def body(self) -> Iterator[list[Op]]:
        """The ops of a loop or a branch. The passes recurse into these."""
        if self.depth == MAX_NESTING:
            raise CompileError(
                f"run-time loops and branches can nest {MAX_NESTING} deep at most; "
                "each elif, and each early return, break or continue, is one level more"
            )
        self.depth += 1
        try:
            with self.nested() as ops:
                yield ops
        finally:
            self.depth -= 1


_current: ContextVar[GraphBuilder | None] = ContextVar("builder", default=None)


@contextmanager
def compiling() -> Iterator[GraphBuilder]:
    fresh = GraphBuilder()
    token = _current.set(fresh)
    try:
        yield fresh
    finally:
        _current.reset(token)


def builder(what: str = "a tile") -> GraphBuilder:
    found = _current.get()
    if found is None:
        raise CompileError(f"{what} works only inside a kernel: a function decorated with @te.kernel")
    if found.is_closed:
        raise NeedsInlining
    return found


def language(function: Callable[P, R], home: str = "te") -> Callable[P, R]:
    """Marks a function of the kernel language."""
    name = f"{home}.{function.__name__}"

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        builder(name)
        try:
            return function(*args, **kwargs)
        except TypeError:
            check_call(name, inspect.signature(function), args, kwargs)
            raise

    return checked


def distributed(function: Callable[P, R]) -> Callable[P, R]:
    return language(function, "te.distributed")


def check_call(name: str, signature: inspect.Signature, args: tuple, kwargs: dict) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        hint = hints.for_keywords(keyword for keyword in kwargs if keyword not in signature.parameters)
        raise CompileError(f"{name}({', '.join(signature.parameters)}): {error}{hint}") from None
