"""Checks IR against the op table: each op's form, stage and target, and each value's one definition."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tileexplore.errors import ArgumentError, CompileError
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import FEATURES, find_target
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.table import STAGES
from tileexplore.ir.types import BOOL, ArrayType, HandleType

KINDS: dict[str, Callable[[Value], bool]] = {
    "any": lambda value: True,
    "scalar": lambda value: value.is_scalar,
    "int": lambda value: value.is_scalar and value.dtype.is_integer,
    "bool": lambda value: value.type == BOOL,
    "tile": lambda value: value.is_tile,
    "array": lambda value: isinstance(value.type, ArrayType),
    "value": lambda value: value.is_scalar or value.is_tile or isinstance(value.type, ArrayType),
    "shared": lambda value: value.space == "shared",
    "global": lambda value: value.is_global,
    "memory": lambda value: value.space == "shared" or value.is_global,
    "mesh": lambda value: value.space == "mesh",
    "operand": lambda value: value.space in ("reg", "shared"),
    "handle": lambda value: isinstance(value.type, HandleType),
}


def verify(op: Op, stage: str | None = None, target: Target | str | None = None) -> None:
    """With a `stage`, only what its last pass may leave is allowed. With a `target`, only what that has."""
    if stage not in (None, *STAGES):
        raise ArgumentError(f"stage must be one of {', '.join(STAGES)}, got {stage!r}")
    _verify(op, set(), set())
    check_legal(op, stage, None if target is None else find_target(target))


def check_legal(op: Op, stage: str | None, target: Target | None) -> None:
    """The part of `verify` that is quick enough for every compilation."""
    for inner in op.walk() if stage or target else ():
        if problem := _legality_problem(inner, stage, target):
            raise CompileError(f"invalid IR at {inner.name}: {problem}", inner.loc)


def _legality_problem(op: Op, stage: str | None, target: Target | None) -> str | None:
    info = OPS[op.name]
    if stage and stage not in info.stages:
        return f"it is not legal in {stage.title()} IR, only in {', '.join(info.stages.split())}"
    # A decision may name a feature too, as copy="tma" and instruction="ldmatrix.x4" do.
    chosen = (op.attrs[key].partition(".x")[0] for key in ("copy", "instruction") if key in op.attrs)
    for feature in (info.needs, *chosen, "clusters" if "cluster" in op.attrs else None):
        if target and feature in FEATURES and not target.has(feature):
            return f"it needs {feature}, which {target.name} does not have"
    return None


def _verify(op: Op, visible: set[Value], ever_defined: set[Value]) -> None:
    def fail(problem: str) -> None:
        raise CompileError(f"invalid IR at {op.name}: {problem}", op.loc)

    def define(values: Sequence[Value], scope: set[Value]) -> None:
        for value in values:
            if value in ever_defined:
                fail(f"%{value.name} is defined twice")
            ever_defined.add(value)
            scope.add(value)

    for arg in op.args:
        if arg not in visible and not isinstance(arg, Constant):
            fail(f"%{arg.name} is used where it is not defined")
    if problem := _table_problem(op):
        fail(problem)
    for region in op.regions:
        inner = set(visible)
        define(region.params, inner)
        if any(child.name == "scf.yield" for child in region.ops[:-1]):
            fail("a yield must end its region")
        for child in region.ops:
            _verify(child, inner, ever_defined)
    define(op.results, visible)


def _table_problem(op: Op) -> str | None:
    if (info := OPS.get(op.name)) is None:
        return "there is no such op"
    declared = info.attrs.split()
    if missing := [name for name in declared if not name.endswith("?") and name not in op.attrs]:
        return f"it needs the attribute {missing[0]}"
    if unknown := set(op.attrs) - {name.rstrip("?") for name in declared}:
        return f"it has no attribute {min(unknown)}"
    if info.regions not in (None, len(op.regions)):
        return f"it needs {info.regions} regions, not {len(op.regions)}"
    problem = _list_problem(op.args, info.args, "operands") or _list_problem(
        op.results, info.results, "results"
    )
    try:
        return problem or (info.rule(op) if info.rule else None)
    except (TypeError, ValueError, IndexError, AssertionError):  # hand-written text can hold any attribute
        return "an attribute has the wrong form"


def _list_problem(values: Sequence[Value], pattern: str, what: str) -> str | None:
    fields = pattern.split()
    repeats = len(values) - len(fields) + 1
    expanded = [f.rstrip("*") for f in fields for _ in range(repeats if f.endswith("*") else 1)]
    if len(expanded) != len(values):
        return f"its {what} must be ({pattern}), but there are {len(values)}"
    for value, field in zip(values, expanded, strict=True):
        name, kind = field.split(":")
        if not KINDS[kind](value):
            return f"{name} must be of kind {kind}"
    return None
