"""Runs statements. Control flow on compile-time values is followed, and the rest becomes scf ops."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Sequence
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant
from tileexplore.lang.frontend import control
from tileexplore.lang.frontend.control import DONE, RESULT, SKIP, STOP
from tileexplore.lang.frontend.expressions import Expressions, defined
from tileexplore.lang.frontend.forecast import least_work
from tileexplore.lang.frontend.joins import ANYTHING
from tileexplore.lang.frontend.operators import OPERATORS
from tileexplore.lang.frontend.variables import Binding, Snapshot, assigned_names
from tileexplore.lang.ops.arithmetic import apply
from tileexplore.lang.ops.loops import Grid, Range
from tileexplore.lang.ops.printing import require
from tileexplore.lang.values import Tensor, Tile, describe

# A while loop on compile-time values is followed this far. Beyond, it becomes a run-time loop.
MAX_WHILE_UNROLL = 64
MAX_WHILE_STEPS = 10_000  # if it makes no ops

_IN_PLACE = {
    ast.Add: operator.iadd,
    ast.Sub: operator.isub,
    ast.Mult: operator.imul,
    ast.BitOr: operator.ior,
    ast.BitAnd: operator.iand,
    ast.BitXor: operator.ixor,
}


def _name_value(thing: Any, name: str) -> None:
    value = thing.value if isinstance(thing, Tile) else thing.base if isinstance(thing, Tensor) else None
    if value is not None and not value.name and not isinstance(value, Constant):
        value.name = name


@functools.lru_cache(maxsize=1024)
def _with_return(function: ast.FunctionDef) -> list[ast.stmt]:
    return [*function.body, ast.copy_location(ast.Return(), function.body[-1])]


class Frame(Expressions):
    loops: tuple[str, ...] = ()  # the kinds of loop that the present statement is in, within this function

    def run(self, node: Any) -> Any:
        """Runs a function's body, and gives what it returns."""
        for name, value in self.locals.values.items():
            _name_value(value, name)
        self.locals.values.update({SKIP: False, STOP: False, DONE: False, RESULT: ANYTHING})
        if isinstance(node, ast.Lambda):
            return self.visit(node.body)
        self.block(_with_return(node))
        return defined(f"the result of {self.name}", self.locals.values[RESULT])

    def block(self, statements: Sequence[ast.stmt]) -> None:
        flags = self.locals.values
        for place, statement in enumerate(statements):
            if flags[SKIP] is True:
                return
            if flags[SKIP] is not False:
                return self.unless_left(statements[place:])
            self.visit(statement)

    def unless_left(self, statements: Sequence[ast.stmt]) -> None:
        """Runs what follows a return, break or continue under a run-time condition."""
        flags = self.locals.values

        def go_on() -> None:
            flags.update({SKIP: False, STOP: False, DONE: False})
            self.block(statements)

        self.at(statements[0])
        self.branch(flags[SKIP], lambda: flags.update({SKIP: True}), go_on)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                if (scope := self.scope.owner(target.id)) is None:
                    raise CompileError(f"a kernel cannot assign to {target.id}, which belongs outside it")
                if type(value) is not int:
                    _name_value(value, target.id)
                scope.values[target.id] = value
            case ast.Tuple() | ast.List():
                self.unpack(target.elts, value)
            case ast.Subscript():
                self.set_item(target, self.visit(target.value), self.visit(target.slice), value)
            case _:
                raise CompileError("a kernel cannot assign to an attribute; use a variable, a list or a dict")

    def unpack(self, targets: Sequence[ast.expr], value: Any) -> None:
        items = [defined("an item", item) for item in self.unrolled(value)]
        star = next((place for place, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            items[star:end] = [items[star:end]]
        if len(items) != len(targets):
            raise CompileError(f"expected {len(targets)} values to unpack, got {len(items)}")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def set_item(self, node: ast.AST, owner: Any, key: Any, value: Any) -> None:
        if isinstance(owner, Tile):
            raise CompileError("a tile cannot be changed in place; make a new one with te.where")
        if not isinstance(owner, Tensor | list | dict):
            raise CompileError(
                f"only a tensor argument, a list or a dict can be assigned to, got {describe(owner)}"
            )
        if not isinstance(owner, Tensor) and self.guards.is_outside(owner):
            raise CompileError(
                f"a kernel cannot change a {type(owner).__name__} from outside it; copy it first"
            )
        self.at(node)
        owner[key] = value

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            operand, op = self.visit(node.value), type(node.op)
            self.at(node)
            is_container = isinstance(old, (list, dict, set))
            function = _IN_PLACE.get(op, OPERATORS[op]) if is_container else OPERATORS[op]
            return self.guards.apply(function, old, operand)

        if isinstance(node.target, ast.Subscript):
            owner, key = self.visit(node.target.value), self.visit(node.target.slice)
            self.at(node.target)
            self.set_item(node, owner, key, updated(self.item(owner, key, node.target)))
        else:
            self.assign(node.target, updated(self.visit(node.target)))

    def visit_Expr(self, node: ast.Expr) -> None:
        self.statement = node.value
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass | ast.Nonlocal) -> None:
        pass

    visit_Nonlocal = visit_Pass  # the function's scope already leaves those names out

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        code = compile(ast.Module([node], []), self.source.file, "exec")
        exec(code, self.source.function.__globals__, self.locals.values)
        if isinstance(node, ast.ImportFrom):
            self.inliner.watch_import(node, self.source)

    visit_ImportFrom = visit_Import

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.inliner.define(node, self)
        for decorator in reversed(node.decorator_list):
            function = self.inliner.call(self.visit(decorator), [function], {})
        self.assign(ast.Name(node.name), function)

    def visit_Assert(self, node: ast.Assert) -> None:
        holds = self.condition(node.test)
        if holds is True:
            return
        message = self.visit(node.msg) if node.msg else ast.unparse(node.test)
        if holds is False:
            raise CompileError(f"assertion failed: {message}")
        if self.inliner.is_in_grid:
            raise CompileError(
                "inside a grid loop, assert needs a compile-time condition; move it above the loop"
            )
        self.at(node)
        require(holds, message)

    def visit_Raise(self, node: ast.Raise) -> None:
        error = self.visit(node.exc) if node.exc else RuntimeError()
        error = error() if isinstance(error, type) else error
        text = error.message if isinstance(error, CompileError) else f"{type(error).__name__}: {error}"
        if self.inliner.open_branches:
            raise CompileError(f"{text} (raise acts at compile time, even under a run-time condition)")
        raise CompileError(text.removesuffix(": "))

    def visit_If(self, node: ast.If) -> None:
        test = self.condition(node.test)
        if isinstance(test, bool):
            return self.block(node.body if test else node.orelse)
        self.at(node.test)
        self.branch(test, lambda: self.block(node.body), lambda: self.block(node.orelse))

    def visit_Return(self, node: ast.Return) -> None:
        if "grid" in self.loops:
            raise CompileError("return cannot end a grid loop, whose tiles are independent; use continue")
        result = self.visit(node.value) if node.value else None
        if self.caller is None and isinstance(result, Tile) and isinstance(node.value, ast.Call):
            olds = (atomic.old for atomic in self.builder.atomics.values())
            result = None if result.value in olds else result  # an atomic, called for its effect
        if result is not None and self.caller is None:
            raise CompileError(f"a kernel returns nothing, got {describe(result)}; write it with te.store")
        self.locals.values.update({SKIP: True, STOP: True, DONE: True, RESULT: result})

    def visit_Break(self, node: ast.Break) -> None:
        if self.loops[-1] == "grid":
            raise CompileError("break cannot end a grid loop, whose tiles are independent; use continue")
        self.locals.values.update({SKIP: True, STOP: True})

    def visit_Continue(self, node: ast.Continue) -> None:
        self.locals.values[SKIP] = True

    def iterate(self, node: ast.For | ast.While, kind: str, *item: Any) -> None:
        """One iteration, unless an earlier one has left the loop."""
        flags, outer = self.locals.values, self.loops

        def run() -> None:
            flags.update({SKIP: False, STOP: False, DONE: False})
            if isinstance(node, ast.For):
                self.assign(node.target, *item)
            self.block(node.body)

        self.loops = (*outer, kind)
        try:
            if flags[STOP] is False or kind == "while":  # a while loop tests it in its condition
                run()
            elif flags[STOP] is not True:
                self.at(node)
                self.branch(flags[STOP], lambda: flags.update({SKIP: True, STOP: True}), run)
        finally:
            self.loops = outer
        flags[SKIP] = False

    def finish_loop(self, node: ast.For | ast.While) -> None:
        flags = self.locals.values
        stopped = flags[STOP]
        flags[SKIP] = flags[STOP] = flags[DONE]
        if node.orelse:
            self.choose(node, stopped, lambda: None, lambda: self.block(node.orelse))

    def assigned(self, node: ast.For | ast.While) -> list[Binding]:
        values = self.locals.values
        return [Binding(id(values), name, values) for name in sorted(assigned_names(node))]

    def visit_For(self, node: ast.For) -> None:
        items, roots = self.visit(node.iter), self.inliner.roots()
        self.at(node)
        if isinstance(items, range):
            items = Range.of(items.start, items.stop, items.step)
        if isinstance(items, Grid):
            self.grid_loop(node, items)
        elif isinstance(items, Range):
            control.for_loop(items.bounds, lambda i: self.iterate(node, "for", i), roots, self.assigned(node))
        else:
            self.unroll_for(node, self.unrolled(items))
        self.finish_loop(node)

    def unroll_for(self, node: ast.For, items: Sequence[Any]) -> None:
        for place, item in enumerate(items):
            if place < 2:  # the first iteration may turn a number into a tile
                self.builder.foresee(*least_work(self, node, items[place:]))
            self.iterate(node, "for", defined("an item", item))

    def grid_loop(self, node: ast.For, grid: Grid) -> None:
        if self.inliner.is_in_grid:
            raise CompileError(
                "a grid loop cannot be inside another; give one te.grid more axes, or use range"
            )
        count = len(grid.extents)
        is_unpacked = isinstance(node.target, ast.Tuple | ast.List)
        names = getattr(node.target, "elts", [])
        if is_unpacked and len(names) != count and not any(isinstance(name, ast.Starred) for name in names):
            raise CompileError(f"the loop names {len(names)} indices, but the grid has {count}")

        def run(indices: Any) -> None:
            self.iterate(node, "grid", (indices,) if is_unpacked and count == 1 else indices)

        self.inliner.is_in_grid = True
        try:
            control.grid_loop(grid.extents, run, self.inliner.roots())
        finally:
            self.inliner.is_in_grid = False

    def visit_While(self, node: ast.While) -> None:
        def test() -> Any:
            going = apply("not", self.locals.values[STOP])
            return self.choose(node, going, lambda: self.condition(node.test), lambda: False)

        if not self.unroll_while(node):
            self.at(node)
            control.while_loop(
                test, lambda: self.iterate(node, "while"), self.inliner.roots(), self.assigned(node)
            )
        self.finish_loop(node)

    def unroll_while(self, node: ast.While) -> bool:
        """Follows the loop at compile time if it can. If not, it leaves no trace."""
        flags, start = self.locals.values, Snapshot(self.inliner.roots())
        with self.builder.nested() as ops:
            for step in range(MAX_WHILE_STEPS):
                going = (
                    not flags[STOP] and self.condition(node.test) if isinstance(flags[STOP], bool) else None
                )
                if going is not True or (ops and step >= MAX_WHILE_UNROLL):
                    break
                self.iterate(node, "while")
        if going is False:
            self.builder.ops += ops
        else:
            start.restore()
        return going is False
