"""Python's operators and iteration, on any mix of compile-time and run-time values."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.lang.context import MAX_UNROLL
from tileexplore.lang.ops.arithmetic import apply
from tileexplore.lang.promotion import as_condition
from tileexplore.lang.values import is_run_time

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: lambda x: apply("not", as_condition(x)),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda x, items: _contains(items, x),
    ast.NotIn: lambda x, items: apply("not", _contains(items, x)),
}


def comparison(op: str, left: Any, right: Any) -> Any:
    """Sequences of run-time values compare item by item, as in A.shape == B.shape."""
    is_sequences = isinstance(left, tuple | list) and type(left) is type(right)
    if is_sequences and op in ("Eq", "NotEq") and is_run_time([left, right]):
        equal = len(left) == len(right)
        for a, b in zip(left, right, strict=True) if equal else ():
            equal = apply("and", equal, as_condition(comparison("Eq", a, b)))
        return equal if op == "Eq" else apply("not", equal)
    return OPERATORS[getattr(ast, op)](left, right)


def _contains(items: Any, x: Any) -> Any:
    if not is_run_time([x, items]):
        return x in items
    found = False
    for item in unrolled(items):
        found = apply("or", found, as_condition(comparison("Eq", x, item)))
    return found


def unrolled(items: Iterable[Any]) -> list[Any]:
    taken = list(islice(items, MAX_UNROLL + 1))
    if len(taken) > MAX_UNROLL:
        raise CompileError(f"at most {MAX_UNROLL} items can be unrolled; loop with range, which stays a loop")
    return taken
