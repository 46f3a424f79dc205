"""Appends ops to a region, folding constant arithmetic as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import Location
from tileexplore.ir.core import Constant, Number, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.types import HandleType, ScalarType, Type, with_dtype

Operand = Value | Number

# The right operand that leaves an integer or bool as it is, and the one that decides the result.
_NEUTRAL = {
    "add": 0,
    "sub": 0,
    "mul": 1,
    "floordiv": 1,
    "cdiv": 1,
    "quot": 1,
    "xor": 0,
    "or": 0,
    "shl": 0,
    "shr": 0,
}
_ABSORBING = {"mul": 0, "and": 0}
_COMMUTATIVE = {"add", "mul", "and", "or", "xor"}


def index(value: Operand) -> Value:
    return value if isinstance(value, Value) else Constant(value, dtypes.int64)


def fold(name: str, args: Sequence[Value], type: Type) -> Value | None:
    """An existing value or a constant that equals this elementwise op, if one is plain to see."""
    assert not isinstance(type, HandleType)
    dtype = type.dtype
    if all(isinstance(arg, Constant) for arg in args):
        operands = [np.asarray(arg.value, arg.dtype.dtype) for arg in args if isinstance(arg, Constant)]
        return Constant(evaluate(name, operands, dtype).item(), dtype)
    short, found = name.partition(".")[2], None
    if short in ("cast", "bitcast"):
        found = args[0]
    elif short == "select":
        found = (args[1] if args[0].value else args[2]) if isinstance(args[0], Constant) else None
    elif len(args) == 2 and not args[0].dtype.is_float:
        left, right = reversed(args) if short in _COMMUTATIVE and isinstance(args[0], Constant) else args
        if isinstance(right, Constant):
            is_true = right.value is True
            if right.value == _NEUTRAL.get(short) or (short == "and" and is_true):
                found = left
            elif right.value == _ABSORBING.get(short) or (short == "or" and is_true):
                found = right
            elif short in ("mod", "rem") and right.value == 1:
                found = Constant(0, dtype)
    return found if found is not None and found.type == type else None


class Builder:
    def __init__(self, loc: Location | None = None) -> None:
        self.ops: list[Op] = []
        self.loc = loc  # given to each new op

    def append(self, op: Op) -> None:
        self.ops.append(op)

    def effect(self, name: str, /, *args: Operand, **attrs: Any) -> None:
        """An op with no result. A plain number is an int64."""
        self.append(Op(name, tuple(map(index, args)), (), attrs, (), self.loc))

    def value(self, name: str, type: Type, /, *args: Operand, called: str = "", **attrs: Any) -> Value:
        """An op with one result."""
        result = Value(type, called)
        self.append(Op(name, tuple(map(index, args)), (result,), attrs, (), self.loc))
        return result

    def arith(self, name: str, *operands: Operand, dtype: DType | None = None, called: str = "") -> Value:
        """An elementwise op: "add", or in full "math.exp". Plain numbers take the other operands' dtype."""
        name = name if "." in name else f"arith.{name}"
        data = operands[1:] if name == "arith.select" else operands
        common = next(
            (operand.dtype for operand in data if isinstance(operand, Value)), dtype or dtypes.int64
        )
        args = [operand if isinstance(operand, Value) else Constant(operand, common) for operand in operands]
        dtype = dtype or (dtypes.bool if ELEMENTWISE[name].gives_bool else common)
        type = next((with_dtype(arg.type, dtype) for arg in args if not arg.is_scalar), ScalarType(dtype))
        return fold(name, args, type) or self.value(name, type, *args, called=called)

    def cast(self, value: Operand, dtype: DType) -> Value:
        return self.arith("cast", value, dtype=dtype) if isinstance(value, Value) else Constant(value, dtype)

    @contextmanager
    def nested(self) -> Iterator[list[Op]]:
        """Sends new ops to a fresh list, from which the caller makes a region."""
        outer, self.ops = self.ops, []
        try:
            yield self.ops
        finally:
            self.ops = outer

    def region(self, params: Sequence[Value], fill: Callable[..., Sequence[Value] | None]) -> Region:
        """Calls `fill` with the parameters, and yields what it returns."""
        with self.nested() as ops:
            if yielded := fill(*params):
                self.effect("scf.yield", *yielded)
        return Region(tuple(params), tuple(ops))

    def loop(
        self,
        bounds: tuple[Operand, Operand, Operand],
        initial: Sequence[Value],
        body: Callable[..., Sequence[Value] | None],
        called: str = "",
    ) -> tuple[Value, ...]:
        """An scf.for over (start, stop, step). `body` takes the index and the carried values."""
        loc, limits = self.loc, tuple(map(index, bounds))
        params = [Value(limits[0].type, called), *(Value(value.type, value.name) for value in initial)]
        results = tuple(Value(value.type, value.name) for value in initial)
        self.append(Op("scf.for", (*limits, *initial), results, {}, (self.region(params, body),), loc))
        return results

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Puts new ops under an scf.if with no results."""
        loc = self.loc
        with self.nested() as ops:
            yield
        if isinstance(condition, Constant):
            self.ops.extend(ops if condition.value else ())
        elif ops:
            self.append(Op("scf.if", (condition,), (), {}, (Region((), tuple(ops)), Region((), ())), loc))
