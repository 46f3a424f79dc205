"""Evaluates expressions. Compile-time parts are plain Python, and run-time parts add ops."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tileexplore.dtypes import DType
from tileexplore.errors import CompileError, Location, TileError
from tileexplore.lang import context, hints
from tileexplore.lang.frontend import control
from tileexplore.lang.frontend.joins import pick
from tileexplore.lang.frontend.operators import OPERATORS, comparison, unrolled
from tileexplore.lang.frontend.variables import MISSING, Scope, Undefined
from tileexplore.lang.guards.reach import ATOMS_AND_TILES
from tileexplore.lang.ops.printing import joined
from tileexplore.lang.promotion import as_condition
from tileexplore.lang.source.definition import KernelSource
from tileexplore.lang.values import RunTime, Tensor, Tile, describe, is_run_time

if TYPE_CHECKING:
    from tileexplore.lang.frontend.calls import Inliner

_SPELLINGS = {
    "Delete": "del",
    "ClassDef": "class",
    "AsyncFunctionDef": "async def",
    "YieldFrom": "yield from",
    "TryStar": "try",
}


class Generated(list[Any]):
    """An iterator's items, taken at once: a loop's body may be compiled twice, and must see them again."""

    def __next__(self) -> Any:
        if not self:
            raise StopIteration
        return self.pop(0)


def _public(owner: Any) -> list[str]:
    """The attributes that a kernel may read. The others of a run-time value are the compiler's."""
    return [name for name in dir(owner) if not (isinstance(owner, RunTime) and name in owner._PRIVATE)]


def _no_attribute(owner: Any, name: str) -> CompileError:
    what, hint = owner.__name__ if isinstance(owner, ModuleType) else describe(owner), ""
    if isinstance(owner, Tensor):
        is_for_tiles = hasattr(Tile, name) or hints.for_function(name)
        hint = hints.for_tensor_attribute(name) or (
            "; read a tile from it with te.load" if is_for_tiles else ""
        )
    elif isinstance(owner, Tile | DType) or what == "tileexplore":
        hint = hints.for_function(name)
    return CompileError(f"{what} has no attribute {name}{hint or hints.closest(name, _public(owner))}")


def defined(name: str, value: Any) -> Any:
    if isinstance(value, Undefined):
        raise CompileError(f"{name} {value.reason}")
    return value


@functools.cache
def _visitor(reader: Any, node: Any) -> Callable[[Any, Any], Any]:
    if (method := getattr(reader, f"visit_{node.__name__}", None)) is None:
        spelling = _SPELLINGS.get(node.__name__, node.__name__.lower())
        raise CompileError(f"`{spelling}` is not supported in a kernel")
    return method


class Expressions:
    """One call of one function. Each `visit_X` handles the AST node X."""

    statement: ast.AST | None = None  # the latest expression whose value is dropped

    def __init__(
        self, inliner: Inliner, source: KernelSource, name: str, scope: Scope, caller: Location | None
    ):
        self.inliner, self.source, self.name, self.caller = inliner, source, name, caller
        self.builder, self.guards = inliner.builder, inliner.guards
        self.locations = inliner.locations.setdefault(id(caller), (caller, {}))[1]
        self.locals = scope
        self.scope = scope  # a comprehension's own, while one runs

    def locate(self, node: ast.AST) -> Location:
        return self.source.locate(node, self.name, self.caller)

    def at(self, node: ast.AST) -> None:
        """Ops made from now on come from this node."""
        if (loc := self.locations.get(node)) is None:
            loc = self.locations[node] = self.locate(node)
        self.builder.loc = loc

    def visit(self, node: ast.AST) -> Any:
        builder = self.builder
        builder.steps += 1
        try:
            if builder.steps > context.MAX_STEPS:
                builder.foresee(0, 0)
            kinds: tuple[Any, Any] = type(self), type(node)
            return _visitor(*kinds)(self, node)
        except TileError as error:
            if error.loc is not None:
                raise
            raise CompileError(error.message, self.locate(node)) from None
        except RecursionError:
            raise CompileError("this code is nested too deeply to compile", self.locate(node)) from None
        except Exception as error:
            raise CompileError(f"{type(error).__name__}: {error}", self.locate(node)) from error

    def condition(self, node: ast.expr) -> Any:
        """The truth of an expression: a bool, or a run-time bool."""
        if isinstance(node, ast.BoolOp):  # only truth matters here, so the operands' types need not agree
            return self.short_circuit(node, [lambda v=v: self.condition(v) for v in node.values])
        value = self.visit(node)
        self.at(node)
        try:
            return self.truth(value)
        except CompileError as error:
            raise CompileError(error.message, self.locate(node)) from None

    def truth(self, value: Any) -> Any:
        return bool(value) if type(value) in (bool, int) else self.guards.shallow(as_condition, value)

    def unrolled(self, items: Any) -> list[Any]:
        return self.guards.shallow(unrolled, items)

    def branch(self, condition: Tile, *arms: Callable[[], None]) -> None:
        self.inliner.open_branches += 1
        try:
            control.branch(condition, arms, self.locals, self.inliner.roots())
        finally:
            self.inliner.open_branches -= 1

    def choose(
        self, node: ast.AST, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        """Evaluates only the side that the condition picks."""
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        values, is_dropped = self.locals.values, node is self.statement
        self.at(node)
        self.branch(
            condition, lambda: values.update({"$": then()}), lambda: values.update({"$": otherwise()})
        )
        result = values.pop("$")
        return None if is_dropped else defined("this expression", result)

    def short_circuit(self, node: ast.AST, operands: Sequence[Callable[[], Any]]) -> Any:
        first = operands[0]()
        if len(operands) == 1:
            return first
        self.at(node)
        arms = [lambda: self.short_circuit(node, operands[1:]), lambda: first]
        is_or = isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
        return self.choose(node, self.truth(first), *(arms[::-1] if is_or else arms))

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        value = self.scope.values.get(node.id, MISSING)
        if type(value) in ATOMS_AND_TILES:
            return value
        if scope := self.scope.owner(node.id):
            if node.id not in scope.values:
                raise CompileError(f"{node.id} is used before it is set")
            return defined(node.id, scope.values[node.id])
        value = self.guards.name(self.source.function, node.id)
        if value is MISSING and (value := getattr(builtins, node.id, MISSING)) is MISSING:
            known = [*self.locals.names, *self.source.function.__globals__]
            raise CompileError(f"{node.id} is not defined{hints.closest(node.id, known)}")
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        self.at(node)
        if isinstance(owner, RunTime) and node.attr in owner._PRIVATE:
            raise _no_attribute(owner, node.attr)
        try:
            return self.guards.attribute(owner, node.attr)
        except AttributeError:
            raise _no_attribute(owner, node.attr) from None

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, key = self.visit(node.value), self.visit(node.slice)
        self.at(node)
        return self.item(owner, key, node)

    def item(self, owner: Any, key: Any, node: ast.AST) -> Any:
        if isinstance(owner, RunTime):
            return owner[key]  # type: ignore[index]
        if is_run_time(key):
            if isinstance(owner, tuple | list) and {type(each) for each in owner} == {Tensor}:
                return pick(owner, key)
            raise CompileError(
                f"a {type(owner).__name__} needs a compile-time index, got {describe(key)}; "
                "a loop over tuple(range(n)) is unrolled, and gives one"
            )
        value = self.guards.item(owner, key)
        return defined(ast.unparse(node), value) if isinstance(value, Undefined) else value

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        found = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self.unrolled(self.visit(node.value))
            else:
                found.append(self.visit(node))
        return found

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def visit_List(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def visit_Set(self, node: ast.Set) -> set[Any]:
        return set(self.items(node.elts))

    def visit_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            found.update(
                self.guards.shallow(dict, self.visit(value))
                if key is None
                else {self.visit(key): self.visit(value)}
            )
        return found

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return joined(map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.visit(node.value)
        if is_run_time(value):
            if node.format_spec:
                raise CompileError(
                    f"a format needs a compile-time value, got {describe(value)}; leave it out"
                )
            return value
        if node.conversion != -1:
            value = self.guards.apply({"r": repr, "s": str, "a": ascii}[chr(node.conversion)], value)
        return self.guards.apply(format, value, self.visit(node.format_spec) if node.format_spec else "")

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.condition(node.operand) if isinstance(node.op, ast.Not) else self.visit(node.operand)
        self.at(node)
        return self.guards.apply(OPERATORS[type(node.op)], operand)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        if type(left) is int and type(right) is int:
            return OPERATORS[type(node.op)](left, right)
        self.at(node)
        return self.guards.apply(OPERATORS[type(node.op)], left, right)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self.short_circuit(node, [lambda v=v: self.visit(v) for v in node.values])

    def visit_Compare(self, node: ast.Compare) -> Any:
        try:
            return self.compare_chain(node)
        except CompileError as error:
            if not any(map(_is_bitwise, node.comparators[:-1])):
                raise
            advice = "& and | bind before comparisons, so write (a > 0) & (b > 0)"
            raise CompileError(f"{error.message.partition('; ')[0]}; {advice}", error.loc) from None

    def compare_chain(self, node: ast.Compare) -> Any:
        operands = [self.visit(node.left)]

        def compare(place: int) -> Any:
            operands[place + 1 :] = [self.visit(node.comparators[place])]
            self.at(node)
            op = type(node.ops[place])
            if op in (ast.Is, ast.IsNot):
                return OPERATORS[op](*operands[place:])
            return self.guards.apply(comparison, op.__name__, *operands[place:])

        return self.short_circuit(node, [lambda p=p: compare(p) for p in range(len(node.ops))])

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.condition(node.test)
        return self.choose(node, test, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.visit(node.value)
        self.assign(node.target, value)
        return value

    def visit_Call(self, node: ast.Call) -> Any:
        function, args, kwargs = self.visit(node.func), self.items(node.args), {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            named = self.guards.shallow(dict, value) if keyword.arg is None else {keyword.arg: value}
            for name, item in named.items():
                if name in kwargs:
                    raise CompileError(f"the argument {name} is given twice")
                kwargs[name] = item
        self.at(node)
        self.guards.unused = self.builder.loc if node is self.statement else None
        return self.inliner.call(function, args, kwargs)

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return self.inliner.define(node, self)

    def comprehend(self, clauses: Sequence[ast.comprehension], make: Callable[[], Any]) -> list[Any]:
        def run(first: ast.comprehension, *rest: ast.comprehension, items: Any) -> Iterator[Any]:
            for item in self.unrolled(items):
                self.assign(first.target, item)
                if all(self.truth(self.visit(test)) for test in first.ifs):
                    yield from run(*rest, items=self.visit(rest[0].iter)) if rest else [make()]

        items, outer = self.visit(clauses[0].iter), self.scope
        targets = (node for clause in clauses for node in ast.walk(clause.target))
        self.scope = Scope(frozenset(node.id for node in targets if isinstance(node, ast.Name)), outer)
        try:
            return unrolled(run(*clauses, items=items))
        finally:
            self.scope = outer

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> list[Any]:
        return self.comprehend(node.generators, lambda: self.visit(node.elt))

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Generated:
        return Generated(self.visit_ListComp(node))

    def visit_SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(self.visit_ListComp(node))

    def visit_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        return dict(self.comprehend(node.generators, lambda: (self.visit(node.key), self.visit(node.value))))


def _is_bitwise(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
