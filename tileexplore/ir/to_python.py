"""Prints scalar IR as Python, for code that runs too often to interpret.

    %sum = scf.for 0, %n, 1, 0 (%i, %s) {        (v1, ) = ((0), )
      %t = arith.add %s, %i               ->     for v2 in range((0), v0, (1)) if (1) else ():
      scf.yield %t                                v3 = v1 + v2
    }                                             (v1, ) = (v3, )
                                                 (v4, ) = (v1, )

Values are Python numbers. The text holds only integers and names made here, never a user's text.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_float
from functools import partial
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import evaluate

_ON_ANY = {
    "arith.eq": "{0} == {1}",
    "arith.ne": "{0} != {1}",
    "arith.lt": "{0} < {1}",
    "arith.le": "{0} <= {1}",
    "arith.gt": "{0} > {1}",
    "arith.ge": "{0} >= {1}",
    "arith.select": "{1} if {0} else {2}",
    "arith.and": "{0} & {1}",
    "arith.or": "{0} | {1}",
    "arith.xor": "{0} ^ {1}",
}
# These also do for arrays, and for floats that are rounded afterwards.
PLAIN_OPERATORS = {
    "arith.add": "{0} + {1}",
    "arith.sub": "{0} - {1}",
    "arith.mul": "{0} * {1}",
    "arith.neg": "-{0}",
    "arith.cast": "{0}",
}
_MAY_OVERFLOW = {
    **PLAIN_OPERATORS,
    "arith.floordiv": "{0} // {1} if {1} else 0",
    "arith.quot": "{0} // {1} if {1} else 0",
    "arith.cdiv": "-(-{0} // {1}) if {1} else 0",
}
_ON_INTEGERS = {
    **_MAY_OVERFLOW,
    "arith.mod": "{0} % {1} if {1} else 0",
    "arith.rem": "{0} % {1} if {1} else 0",
    "arith.min": "min({0}, {1})",
    "arith.max": "max({0}, {1})",
}
# float64 is so much wider than float32 that rounding twice gives what rounding once does.
_ROUNDINGS = {dtypes.float32: "c_float({}).value", dtypes.float64: "{}"}


class PythonWriter(ABC):
    """Names, arithmetic and control flow. A subclass prints the other ops. The text can use `names`."""

    wraps_int64 = True  # as the IR does. Without it, int64 arithmetic is faster and must not overflow

    def __init__(self, **names: Any) -> None:
        self.names: dict[Value, str] = {}
        self._globals: dict[str, Any] = {"c_float": c_float, **names}
        self._lines: list[str] = []
        self._depth = 0

    @abstractmethod
    def write(self, region: Region) -> None:
        """Prints the ops before its yield."""

    def compiled(self, function: str) -> Callable[..., Any]:
        """Runs the text, and gives the function of that name."""
        exec(compile("\n".join(self._lines), "<scalar IR>", "exec"), self._globals)
        return self._globals[function]

    def emit(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(header)
        self._depth, before = self._depth + 1, len(self._lines)
        yield
        if len(self._lines) == before:
            self.emit("pass")
        self._depth -= 1

    def hold(self, thing: Any) -> str:
        """A name by which the text can use any object."""
        name = f"k{len(self._globals)}"
        self._globals[name] = thing
        return name

    def name(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return self.names.setdefault(value, f"v{len(self.names)}")
        number = np.asarray(value.value, value.dtype.dtype).item()
        return self.hold(number) if value.dtype.is_float else f"({number})"

    def listed(self, values: Iterable[Value]) -> str:
        return f"({''.join(f'{self.name(value)}, ' for value in values)})"

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        if targets:
            self.emit(f"{self.listed(targets)} = {self.listed(sources)}")

    def control(self, op: Op) -> None:
        {"scf.if": self.write_if, "scf.for": self.write_for, "scf.while": self.write_while}[op.name](op)

    def write_if(self, op: Op) -> None:
        headers = f"if {self.name(op.operand('condition'))}:", "else:"
        for header, region in zip(headers, op.regions, strict=True):
            with self.block(header):
                self.write(region)
                self.assign(op.results, region.yielded)

    def write_for(self, op: Op) -> None:
        index, *carried = op.region.params
        start, stop, step = map(self.name, op.operands("start", "stop", "step"))
        self.assign(carried, op.operands("initial"))
        with self.block(f"for {self.name(index)} in range({start}, {stop}, {step}) if {step} else ():"):
            self.write(op.region)
            self.assign(carried, op.region.yielded)
        self.assign(op.results, carried)

    def write_while(self, op: Op, prologue: Iterable[str] = ()) -> None:
        """Each iteration starts with the lines of `prologue`."""
        test, body = op.regions
        self.assign(test.params, op.args)
        with self.block("while True:"):
            for line in prologue:
                self.emit(line)
            self.write(test)
            self.emit(f"if not {self.name(test.yielded[0])}: break")
            self.assign(body.params, test.params)
            self.write(body)
            self.assign(test.params, body.yielded)
        self.assign(op.results, test.params)

    def arithmetic(self, op: Op) -> str:
        """An elementwise op: by Python's own operators where they agree with it, or else by NumPy."""
        operands, dtype, given = list(map(self.name, op.args)), op.result.dtype, op.operand("a").dtype
        if op.name in _ON_ANY:
            return _ON_ANY[op.name].format(*operands)
        if op.name == "arith.not" and dtype is dtypes.bool:
            return f"not {operands[0]}"
        if op.name in _ON_INTEGERS and dtype.is_integer and not given.is_float:
            text = _ON_INTEGERS[op.name].format(*operands)
            is_trusted = not self.wraps_int64 and dtype is given is dtypes.int64
            return _wrapped(text, dtype) if op.name in _MAY_OVERFLOW and not is_trusted else text
        if op.name in PLAIN_OPERATORS and dtype in _ROUNDINGS and given.is_float:
            return _ROUNDINGS[dtype].format(PLAIN_OPERATORS[op.name].format(*operands))
        return f"{self.by_numpy(op)}.item()"

    def by_numpy(self, op: Op) -> str:
        """An elementwise op whose operands may be arrays. It gives an array."""
        return f"{self.hold(partial(_evaluate, op))}{self.listed(op.args)}"


def _wrapped(text: str, dtype: DType) -> str:
    mask, half = 2 ** (8 * dtype.itemsize) - 1, 2 ** (8 * dtype.itemsize - 1)
    return f"({text}) & {mask}" if dtype.kind == "uint" else f"((({text}) + {half}) & {mask}) - {half}"


def _evaluate(op: Op, *numbers: Any) -> Any:
    operands = [np.asarray(number, arg.dtype.dtype) for number, arg in zip(numbers, op.args, strict=True)]
    return evaluate(op.name, operands, op.result.dtype)
