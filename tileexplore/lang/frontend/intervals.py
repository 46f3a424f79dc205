"""Host arithmetic for the lowest and highest value that an integer takes anywhere in a call.

    for i in te.grid(n): ... 128 * i + k      ->      k and 128 * (n - 1) + k

The ends are host values, so they follow each call's shapes and scalars. They may be wider than the truth.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from tileexplore import dtypes
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.lang.promotion import limits

End = Value | None  # None if there is no bound
Interval = tuple[End, End]
# A value lies in one of these intervals. A key is a loop's carried value, which its interval is added to.
Cases = dict[Value | None, Interval]

_ZERO = index(0)
_UNBOUNDED: Interval = (None, None)


def _is_natural(end: End) -> bool:
    return isinstance(end, Constant) and end.value >= 0


class Intervals(Builder):
    """Its `ops` compute the ends."""

    def __init__(self, wanted: Collection[Value], known: Iterable[Value]) -> None:
        super().__init__()
        self.wanted = wanted
        self.exact = {value: value for value in known}  # the host's copy of what is the same everywhere
        self._cases: dict[Value, Cases] = {}

    def __getitem__(self, value: Value) -> Interval:
        cases = self.cases(value)
        return cases[None] if cases.keys() == {None} else _UNBOUNDED

    def cases(self, value: Value) -> Cases:
        dtype = value.dtype
        if dtype.is_float or dtype is dtypes.uint64:
            return {None: _UNBOUNDED}
        if copy := value if isinstance(value, Constant) else self.exact.get(value):
            return {None: (end := self.cast(copy, dtypes.int64), end)}
        low, high = limits(dtype)
        by_dtype = (index(low), index(high)) if dtype.itemsize < 4 else (None if low else _ZERO, None)
        return self._cases.get(value, {None: by_dtype})

    def _end(self, name: str, *ends: End) -> End:
        known = [end for end in ends if end is not None]
        if len(known) < len(ends):
            return None
        distinct = dict.fromkeys(known) if name in ("min", "max") else known
        return functools.reduce(functools.partial(self.arith, name), distinct)

    def _either(self, name: str, a: End, b: End) -> End:
        return self._end(name, a, b) or a or b

    def _span(self, *ends: End) -> Interval:
        return self._end("min", *ends), self._end("max", *ends)

    def _union(self, *all_cases: Cases) -> Cases:
        found: Cases = {}
        for base, (low, high) in (case for cases in all_cases for case in cases.items()):
            lowest, highest = found.get(base, (low, high))
            found[base] = self._end("min", low, lowest), self._end("max", high, highest)
        return found

    def _shifted(self, cases: Cases, by: Interval, name: str = "add") -> Cases:
        return {
            k: (self._end(name, low, by[0]), self._end(name, high, by[1])) for k, (low, high) in cases.items()
        }

    def visit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.loc = op.loc
            if op.name == "tile.grid":
                for param, extent in zip(op.region.params, op.args, strict=True):
                    self._cases[param] = {None: (_ZERO, self._end("sub", self[extent][1], index(1)))}
                self.visit(op.region.ops)
            elif op.name == "scf.if":
                self.visit([inner for region in op.regions for inner in region.ops])
                for result, *values in zip(op.results, *(r.yielded for r in op.regions), strict=True):
                    if result in self.wanted:
                        self._cases[result] = self._union(*map(self.cases, values))
            elif op.regions:
                self._loop(op)
            elif (op.name in ELEMENTWISE or op.name == "tile.dim") and op.result in self.wanted:
                if all(isinstance(arg, Constant) or arg in self.exact for arg in op.args):
                    args = [self.exact.get(arg, arg) for arg in op.args]
                    self.exact[op.result] = self.value(op.name, op.result.type, *args, **op.attrs)
                elif op.result.dtype is dtypes.int64:
                    self._cases[op.result] = self._arithmetic(op.name.partition(".")[2], op.args)

    def _arithmetic(self, name: str, args: Sequence[Value]) -> Cases:
        first, last = args[0], args[-1]
        is_relative = any(self.cases(arg).keys() != {None} for arg in args)
        if name == "select" or (name in ("min", "max") and is_relative):
            return self._union(*map(self.cases, args[-2:]))
        if name == "add":
            first, last = (last, first) if self.cases(first).keys() == {None} else (first, last)
            return self._shifted(self.cases(first), self[last])
        if name == "sub":
            return self._shifted(self.cases(first), self[last][::-1], "sub")
        return {None: self._interval(name, self[first], self[last])}

    def _interval(self, name: str, a: Interval, b: Interval) -> Interval:
        is_fixed = b[0] is not None and b[0] == b[1]
        match name:
            case "cast":
                return a
            case "min":
                return self._end(name, a[0], b[0]), self._either(name, a[1], b[1])
            case "max":
                return self._either(name, a[0], b[0]), self._end(name, a[1], b[1])
            case "neg":
                return self._end("sub", _ZERO, a[1]), self._end("sub", _ZERO, a[0])
            case "abs":
                return _ZERO, self._end("max", self._end("sub", _ZERO, a[0]), a[1])
            case "mod":
                low, high = self._end("add", b[0], index(1)), self._end("sub", b[1], index(1))
                return self._end("min", low, _ZERO), self._end("max", high, _ZERO)
            case "and" if masks := [high for low, high in (a, b) if high and _is_natural(low)]:
                return _ZERO, masks[0]
            case "and" | "or" | "xor":  # no more bits than the operands have
                low, high = self._span(*a, *b)
                high = self._end("mul", self._end("max", self._end("sub", _ZERO, low), high), index(2))
                return _ZERO if _is_natural(low) else self._end("sub", index(-1), high), high
            case "mul" | "floordiv" | "cdiv" | "shl" | "shr" if is_fixed or name == "mul":
                return self._span(*(self._end(name, x, y) for x in a for y in dict.fromkeys(b)))
            case "floordiv" | "cdiv" | "shr":
                return self._span(_ZERO, *a, *(self._end("sub", _ZERO, end) for end in a))
        return _UNBOUNDED

    def _count(self, op: Op) -> End:
        """Bounds a `range`'s index, and gives the most iterations."""
        start, stop = self[op.operand("start")], self[op.operand("stop")]
        step = getattr(op.operand("step"), "value", None)
        if step is None:
            low, high = self._span(*start, *stop)
        elif step > 0:
            low, high = start[0], self._end("sub", stop[1], index(1))
        else:
            low, high = self._end("add", stop[0], index(1)), start[1]
        self._cases[op.region.params[0]] = {None: (low, high)}
        length = self._end("max", self._end("add", self._end("sub", high, low), index(1)), _ZERO)
        return self._end("cdiv", length, index(abs(step or 1)))

    def _loop(self, op: Op) -> None:
        """A first visit finds what one iteration adds to each carried value, or sets it to."""
        count = self._count(op) if op.name == "scf.for" else None
        places = [k for k in range(-len(op.results), 0) if op.results[k] in self.wanted]
        places = [k for k in places if op.results[k].dtype is dtypes.int64]

        def visit(carried: dict[int, Cases]) -> None:
            self._cases.update((r.params[k], cases) for r in op.regions for k, cases in carried.items())
            self.visit([inner for region in op.regions for inner in region.ops])

        visit({k: {op.results[k]: (_ZERO, _ZERO)} for k in places})
        for k in places:
            after = dict(self.cases(op.regions[-1].yielded[k]))
            low, high = after.pop(op.results[k], (_ZERO, _ZERO))
            steps = self._end("min", low, _ZERO), self._end("max", high, _ZERO)
            low, high = (_ZERO if step == _ZERO else self._end("mul", step, count) for step in steps)
            cases = self._shifted(self._union(self.cases(op.operands("initial")[k]), after), (low, high))
            self._cases[op.results[k]] = cases if after.keys().isdisjoint(op.results) else {None: _UNBOUNDED}
        if places:
            visit({k: self._cases[op.results[k]] for k in places})
