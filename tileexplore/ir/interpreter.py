"""Runs the ops of every stage on NumPy values: control flow and elementwise arithmetic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.ops import OPS


class Interpreter(ABC):
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    @abstractmethod
    def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
        """The results of an op that belongs to one stage."""

    def call(self, function: Op, arguments: Sequence[Any]) -> None:
        """Scalars take their parameters' dtypes."""
        pairs = zip(function.region.params, arguments, strict=True)
        self.run(function.region, [np.asarray(a, p.dtype.dtype) if p.is_scalar else a for p, a in pairs])

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(region.params, arguments, strict=True))
        for op in region.body:
            results = self._step(op, [self._get(arg) for arg in op.args])
            self.values.update(zip(op.results, results, strict=True))
        return [self._get(value) for value in region.yielded]

    def _get(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return np.asarray(value.value, value.dtype.dtype)
        return self.values[value]

    def _step(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.name in ELEMENTWISE:
            return [np.asarray(evaluate(op.name, args, op.result.dtype))]
        if computes := OPS[op.name].computes:
            return [np.asarray(computes(op, *args))]
        match op.name:
            case "scf.if":
                return self.run(op.regions[0 if args[0] else 1], ())
            case "scf.for":
                carried = args[3:]
                for index in range(*map(int, args[:3])) if args[2] else ():
                    carried = self.run(op.region, [np.asarray(index, args[0].dtype), *carried])
                return carried
            case "scf.while":
                while self.run(op.regions[0], args)[0]:
                    args = self.run(op.regions[1], args)
                return args
        return self.execute(op, args)
