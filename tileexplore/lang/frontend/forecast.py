"""The least work that the rest of an unrolled loop is sure to be, so that too much is refused at once.

It counts only what no value can avoid, and takes the rest as free. So it never refuses a kernel that fits.
"""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tileexplore.lang.context import MAX_UNROLL
from tileexplore.lang.frontend.variables import MISSING, assigned_names
from tileexplore.lang.guards.purity import is_inert
from tileexplore.lang.ops import arithmetic, atomics, memory
from tileexplore.lang.values import Tile

if TYPE_CHECKING:
    from tileexplore.lang.frontend.expressions import Expressions

_WORTH_IT = 16  # iterations
_UNSURE = (ast.Break, ast.Continue, ast.Return, ast.NamedExpr)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)  # on a tile of floats: one op, and a tile of floats
_ELEMENTWISE = (arithmetic.maximum, arithmetic.minimum, arithmetic.exp, arithmetic.sqrt, arithmetic.tanh)
_ACCESSES = (memory.load, memory.store, atomics.atomic_add)


def least_work(frame: Expressions, loop: ast.For, items: Sequence[Any]) -> tuple[int, int]:
    """Ops and steps. `items` are those that are left."""
    if len(items) < _WORTH_IT or _is_unsure(loop) or _has_nonlocal(frame.source.node):
        return 0, 0
    forecast = _Forecast(frame, loop)
    floats = {name for name, value in frame.locals.values.items() if _is_floats(value)}
    floats -= _names(loop.target)
    ops, steps = forecast.repeated(loop.body, floats)
    return ops * len(items), steps * len(items)


@functools.lru_cache(maxsize=1024)
def _is_unsure(loop: ast.AST) -> bool:
    return any(isinstance(node, _UNSURE) for node in ast.walk(loop))


@functools.lru_cache(maxsize=1024)
def _has_nonlocal(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Nonlocal) for node in ast.walk(function))


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_floats(thing: Any) -> bool:
    return isinstance(thing, Tile) and thing.dtype.is_float and bool(thing.shape)


class _Forecast:
    """`floats` are the variables that surely hold a tile of floats, whose arithmetic is never folded."""

    def __init__(self, frame: Expressions, loop: ast.For) -> None:
        self.frame, self.varying = frame, assigned_names(loop)

    def repeated(self, body: Sequence[ast.stmt], floats: set[str]) -> tuple[int, int]:
        """The work of any one iteration. Like `block`, it updates `floats`."""
        while True:
            work = self.block(body, after := set(floats))
            if after >= floats:
                return work
            floats &= after

    def block(self, body: Iterable[ast.stmt], floats: set[str]) -> tuple[int, int]:
        ops = steps = 0
        for statement in body:
            more, further, is_floats, kept = 0, 0, False, set[str]()
            match statement:
                case ast.Assign(value=value) | ast.Expr(value=value):
                    more, further, is_floats = self.expression(value, floats)
                case ast.AugAssign(target=ast.Name() as target):
                    update = ast.BinOp(target, statement.op, statement.value)
                    more, further, is_floats = self.expression(update, floats)
                    further -= 1
                case ast.If():
                    arms = [self.block(arm, set(floats)) for arm in (statement.body, statement.orelse)]
                    more, further = map(min, zip(*arms, strict=True))
                case ast.For(orelse=[]) if length := self.length(statement.iter):
                    kept = floats - _names(statement.target)
                    more, further = (length * n for n in self.repeated(statement.body, kept))
            floats -= (assigned_names(statement) | {getattr(statement, "name", "")}) - kept
            targets = getattr(statement, "targets", [getattr(statement, "target", None)])
            floats |= {target.id for target in targets if is_floats and isinstance(target, ast.Name)}
            ops, steps = ops + more, steps + further + 1
        return ops, steps

    def expression(self, node: ast.expr, floats: set[str]) -> tuple[int, int, bool]:
        """Its ops and steps, and whether it gives a tile of floats."""
        makes_op = keeps_floats = False
        parts: Sequence[ast.expr] = ()
        match node:
            case ast.Name():
                return 0, 1, node.id in floats
            case ast.IfExp():
                arms = self.expression(node.body, floats), self.expression(node.orelse, floats)
                ops, steps, is_floats = map(min, zip(*arms, strict=True))
                return ops, steps + 2, bool(is_floats)
            case ast.BinOp():
                parts = node.left, node.right
                # Whatever stands on the left decides what the operator does, unless it is a number.
                is_ours = isinstance(node.left, ast.Constant)
                keeps_floats = isinstance(node.op, _ARITHMETIC)
            case ast.Tuple():
                parts = node.elts
            case ast.Call():
                parts, function = (*node.args, node.func), self.fixed(node.func)
                makes_op = any(function is each for each in _ACCESSES)
                is_ours = keeps_floats = any(function is each for each in _ELEMENTWISE)
            case ast.Starred():
                return 0, 0, False
        found = [self.expression(part, floats) for part in parts]
        is_floats = keeps_floats and (found[0][2] or (is_ours and any(each[2] for each in found)))
        ops, steps = (sum(each[k] for each in found) for k in (0, 1))
        return ops + (makes_op or is_floats), steps + 1, is_floats

    def fixed(self, node: ast.expr) -> Any:
        """The value of a literal, of a name that the loop leaves alone, or of an attribute of `te`."""
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if node.id not in self.varying:
                if scope := self.frame.scope.owner(node.id):
                    return scope.values.get(node.id, MISSING)
                value = self.frame.guards.name(self.frame.source.function, node.id)
                return getattr(builtins, node.id, MISSING) if value is MISSING else value
            case ast.Attribute() if isinstance(module := self.fixed(node.value), ModuleType) and is_inert(
                module
            ):
                return getattr(module, node.attr, MISSING)
        return MISSING

    def length(self, node: ast.expr) -> int:
        """Of an inner loop that is unrolled in the same way each time, or else 0."""
        match node:
            case ast.Call(args=[ast.Call(keywords=[]) as inner]) if self.fixed(inner.func) is range:
                bounds = [self.fixed(bound) for bound in inner.args]
                is_listed = any(self.fixed(node.func) is kind for kind in (tuple, list))
                if (
                    is_listed
                    and 1 <= len(bounds) <= 3
                    and all(type(n) is int for n in bounds)
                    and 0 not in bounds[2:]
                ):
                    return len(range(*bounds)[:MAX_UNROLL])
            case ast.BinOp(left=ast.List(elts=[ast.Constant()]), op=ast.Mult()):
                return max(times, 0) if type(times := self.fixed(node.right)) is int else 0
        return len(items) if type(items := self.fixed(node)) is tuple else 0
