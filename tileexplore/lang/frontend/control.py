"""Run-time control flow: from Python's variables to the parameters and results of scf ops.

A body is compiled, and a snapshot shows which variables it changed. A loop then compiles its body again
with those carried, until nothing new changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tileexplore import dtypes
from tileexplore.errors import CompileError
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.types import I64
from tileexplore.lang.context import builder
from tileexplore.lang.frontend.joins import ANYTHING, Conflict, detached, extract, fill, join, kinds, type_of
from tileexplore.lang.frontend.variables import MISSING, Binding, Scope, Snapshot, Undefined
from tileexplore.lang.promotion import convert, find_kind
from tileexplore.lang.values import Tile

# Hidden variables of each function, which turn return, break and continue into data.
SKIP = "$skip"  # the rest of the loop's body, or of the function, does not run
STOP = "$stop"  # nor do the loop's later iterations
DONE = "$done"  # the function has returned
RESULT = "$result"

_MAX_SPECULATED = 8  # ops

Patterns = dict[Binding, Any]


def _changes(snapshot: Snapshot, where: str) -> dict[Binding, Any]:
    if snapshot.is_resized():
        raise CompileError(f"a list, dict or set cannot change its size inside {where}; loop over a tuple")
    return dict(snapshot.changes())


def _fresh(patterns: Patterns) -> list[Value]:
    """New IR values for the patterns' holes, named after their variables."""
    return [
        Value(type_of(kind), binding.key.lstrip("$") if isinstance(binding.key, str) else "")
        for binding, pattern in patterns.items()
        for kind in kinds(pattern)
    ]


def _bind(patterns: Patterns, values: Iterable[Value]) -> None:
    remaining = iter(values)
    for binding, pattern in patterns.items():
        binding.set(fill(pattern, remaining))


def _hand_over(patterns: Patterns, read: Callable[[Binding], Any]) -> list[Value]:
    return [
        v for binding, pattern in patterns.items() if kinds(pattern) for v in extract(pattern, read(binding))
    ]


def _region(params: Sequence[Value], ops: list[Op], yielded: Sequence[Value]) -> Region:
    last = [Op("scf.yield", tuple(yielded), loc=builder().loc)] if yielded else []
    return Region(tuple(params), (*ops, *last))


def _line() -> str:
    loc = builder().loc
    return f"line {loc.line}" if loc else "an unknown line"


class _Path(NamedTuple):
    ops: list[Op]
    changes: dict[Binding, Any]
    has_left: bool
    has_returned: bool


def branch(condition: Tile, arms: Sequence[Callable[[], None]], scope: Scope, roots: Iterable[Any]) -> None:
    """An scf.if. `scope` is that of the function it stands in."""
    build, snapshot, paths = builder(), Snapshot(roots), []
    loc, where = build.loc, f"the run-time condition at {_line()}"
    for arm in arms:
        with build.body() as ops:
            arm()
        flags = scope.values[SKIP] is True, scope.values[DONE] is True
        changes = _changes(snapshot, f"a branch of {where}")
        owners = {
            binding.owner for binding in changes
        }  # about to be restored, under any value that holds them
        paths.append(
            _Path(ops, {binding: detached(value, owners) for binding, value in changes.items()}, *flags)
        )
        snapshot.restore()
        build.loc = loc

    def read(path: _Path, binding: Binding) -> Any:
        value = path.changes.get(binding, snapshot.before(binding))
        if binding.container is scope.values and not binding.key.startswith("$"):
            is_unset = value is MISSING or (isinstance(value, Undefined) and not value.is_conflict)
            if path.has_returned or (path.has_left and is_unset):
                return ANYTHING
        return value

    patterns: Patterns = {}
    for binding in paths[0].changes | paths[1].changes:
        a, b = (read(path, binding) for path in paths)
        if undefined := [x for x in (a, b) if isinstance(x, Undefined) and x.is_conflict]:
            patterns[binding] = undefined[0]
        elif any(x is MISSING or isinstance(x, Undefined) for x in (a, b)):
            patterns[binding] = Undefined(f"is set on only one path of {where}; give it a value before")
        else:
            try:
                patterns[binding] = join(a, b)
            except Conflict as conflict:
                reason = f"is {conflict.first} on one path of {where}, but {conflict.second} on the other"
                patterns[binding] = Undefined(reason, is_conflict=True)
    yields = []
    for path in paths:
        with build.nested() as conversions:
            yields.append(_hand_over(patterns, lambda binding, path=path: read(path, binding)))  # type: ignore[misc]
        path.ops.extend(conversions)
    _bind(patterns, _emit_if(condition.value, [path.ops for path in paths], yields, _fresh(patterns)))


def _is_cheap(op: Op) -> bool:
    is_arithmetic = op.name.startswith("arith.") and op.result.is_scalar
    return op.name == "tile.dim" or (is_arithmetic and op.result not in builder().narrowed)


def _select(test: Value, a: Value, b: Value, name: str) -> Value:
    if b is test or b == Constant(False, dtypes.bool):
        return builder().arith("and", test, a, called=name)
    if a is test or a == Constant(True, dtypes.bool):
        return builder().arith("or", test, b, called=name)
    return builder().arith("select", test, a, b, called=name)


def _emit_if(
    test: Value, arms: list[list[Op]], yields: list[list[Value]], results: list[Value]
) -> list[Value]:
    build, ops = builder(), arms[0] + arms[1]
    # Scalar arithmetic cannot fail, so both sides of `i < m and j < n` may run, with no branch.
    if len(ops) <= _MAX_SPECULATED and all(map(_is_cheap, ops)) and all(r.is_scalar for r in results):
        build.ops += ops
        return [_select(test, a, b, result.name) for a, b, result in zip(*yields, results, strict=True)]
    regions = tuple(_region((), ops, values) for ops, values in zip(arms, yields, strict=True))
    build.append(Op("scf.if", (test,), tuple(results), {}, regions, build.loc))
    return results


class _Loop:
    """Finds what a loop carries. `assigned` are the variables that its text assigns to."""

    def __init__(self, roots: Iterable[Any], assigned: Iterable[Binding], is_grid: bool = False) -> None:
        self.build, self.roots, self.is_grid = builder(), list(roots), is_grid
        self.loc, self.where = self.build.loc, f"the {'grid ' * is_grid}loop at {_line()}"
        self.start = Snapshot(self.roots)
        self.locals: list[Binding] = []  # in order, which becomes that of what a later loop carries
        numbers = (
            {} if is_grid else {binding: kind for binding in assigned if (kind := find_kind(binding.get()))}
        )
        # Run-time values are carried from the first attempt on, which is then usually the only one.
        self.patterns: Patterns = {s: kind for s, kind in numbers.items() if isinstance(s.get(), Tile)}
        self.constants = {binding: kind for binding, kind in numbers.items() if binding not in self.patterns}

    def enter(self) -> list[Value]:
        self.start.restore()
        self.build.loc = self.loc
        params = _fresh(self.patterns)
        _bind(self.patterns, params)
        return params

    def body(self, indices: Sequence[Value], run: Callable[[], None]) -> Region:
        while True:
            params = self.enter()
            entry = Snapshot(self.roots)
            with self.build.body() as ops:
                try:
                    run()
                except CompileError:
                    # The fault may lie in taking a variable for a constant, as with 1 / count at count = 0.
                    if not self.constants:
                        raise
                    self.patterns, self.constants = self.constants | self.patterns, {}
                    continue
                self.build.loc = self.loc
                _changes(entry, self.where)
                if not self.widen():
                    yielded = _hand_over(self.patterns, Binding.get)
                    return _region([*indices, *params], ops, yielded)

    def widen(self) -> bool:
        """Takes in what the body changed, and says whether it must be compiled again."""
        is_stale = False
        for binding, after in self.start.changes():
            before = self.patterns.get(binding, self.start.before(binding))
            if before is MISSING or isinstance(before, Undefined):
                self.locals.append(binding)
            elif (pattern := self.joined(before, after)) is not before:
                self.patterns[binding], is_stale = pattern, True
        return is_stale

    def joined(self, before: Any, after: Any) -> Any:
        if isinstance(after, Undefined):
            return Undefined(after.reason, is_conflict=True)
        try:
            pattern = join(before, after)
        except Conflict as conflict:
            reason = f"is {conflict.first} before {self.where}, but {conflict.second} after an iteration"
            pattern = Undefined(f"{reason}; a loop must keep its shape and dtype", is_conflict=True)
        if self.is_grid and pattern is not before:
            reason = f"changes inside {self.where}, whose iterations are independent"
            return Undefined(f"{reason}; combine their results in a tensor, with te.atomic_add", True)
        return pattern

    def leave(self, name: str, args: Sequence[Value], regions: Sequence[Region]) -> None:
        self.start.restore()
        self.build.loc = self.loc
        initial, results = _hand_over(self.patterns, Binding.get), _fresh(self.patterns)
        self.build.append(Op(name, (*args, *initial), tuple(results), {}, tuple(regions), self.loc))
        _bind(self.patterns, results)
        advice = "store it in a tensor to use it later" if self.is_grid else "give it a value before the loop"
        for binding in (each for each in self.locals if each not in self.patterns):
            binding.set(Undefined(f"is set only inside {self.where}; {advice}"))


def for_loop(
    bounds: Sequence[Value], run: Callable[[Any], None], roots: Iterable[Any], assigned: list[Binding]
) -> None:
    loop, index = _Loop(roots, assigned), Value(I64)
    loop.leave("scf.for", bounds, [loop.body([index], lambda: run(Tile(index, weak=True)))])


def grid_loop(extents: Sequence[Value], run: Callable[[Any], None], roots: Iterable[Any]) -> None:
    loop, indices = _Loop(roots, (), is_grid=True), [Value(I64) for _ in extents]
    tiles = tuple(Tile(index, weak=True) for index in indices)
    loop.leave("tile.grid", extents, [loop.body(indices, lambda: run(tiles if len(tiles) > 1 else tiles[0]))])


def while_loop(
    test: Callable[[], Any], run: Callable[[], None], roots: Iterable[Any], assigned: list[Binding]
) -> None:
    loop = _Loop(roots, assigned)
    body = loop.body([], run)
    params, entry = loop.enter(), Snapshot(loop.roots)
    with loop.build.body() as ops:
        condition = convert(test(), dtypes.bool)
    loop.build.loc = loop.loc
    if _changes(entry, loop.where):
        raise CompileError("the condition of a run-time while loop cannot assign to variables")
    if isinstance(condition, Constant) and condition.value:
        raise CompileError("this while loop never ends: its condition is always true")
    loop.leave("scf.while", (), [_region(params, ops, [condition]), body])
