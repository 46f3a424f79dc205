"""Elementwise work that takes a large share of a kernel's time, though no pass fell back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tileexplore.analysis.paths.ledger import Ledger, free, scaled
from tileexplore.analysis.places import Place
from tileexplore.analysis.time.counts import FLOAT_OPS, count_arithmetic
from tileexplore.diagnostics import Diagnostic
from tileexplore.dtypes import float64
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE

_LONG = 8  # instructions for one element
_WRITTEN = {"div": "/", "pow": "**", "floordiv": "//", "mod": "%"}
_CHEAPER = {
    "exp": "te.exp2 takes one, if log2(e) goes into a scale that you already have",
    "tanh": "If 11 bits are enough, PTX's tanh.approx.f32 takes one, through te.inline_ptx",
    "erf": "GELU's tanh form is cheaper",
    "div": "If many elements share a divisor, multiply them by its reciprocal",
    "pow": "For a base above 0, te.exp2(y * te.log2(x)) is cheaper, and less exact",
}


def arithmetic_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    for group in ledger.find(lambda place: _is_long(place.op)):
        if ledger.is_costly(saving := ledger.saving(group, free)):
            yield ledger.priced(_long_function(group[0].op), saving, avoidable=False)
    unasked: dict[Op, list[Place]] = defaultdict(list)
    for place in ledger.places:
        if _is_double(place.op) and not any(each.dtype is float64 for each in _tensors(place.function)):
            unasked[place.function].append(place)
    for group in unasked.values():
        yield from _doubles(ledger, group)


def _short_name(op: Op) -> str:
    return op.name.partition(".")[2]


def _is_long(op: Op) -> bool:
    if op.name not in ELEMENTWISE or not op.result.is_tile or not op.result.dtype.is_float:
        return False
    return FLOAT_OPS.get(_short_name(op), (1,))[0] >= _LONG


def _long_function(op: Op) -> Diagnostic:
    name, count = _short_name(op), dict(count_arithmetic(op, 1))["instructions"]
    message = f"{_WRITTEN.get(name, name)} takes about {count:.0f} instructions for each element"
    if name in _CHEAPER:
        message += f". {_CHEAPER[name]}"
    return Diagnostic("slow-path", "note", message, op.loc, op.result.name or None)


def _tensors(function: Op) -> list[Value]:
    return [param for param in function.region.params if param.is_global]


def _is_double(op: Op) -> bool:
    return op.name in ELEMENTWISE and op.result.is_tile and op.result.dtype is float64


def _doubles(ledger: Ledger, group: Sequence[Place]) -> Iterator[Diagnostic]:
    """It points at the first, which the rest most often follow from."""
    as_singles = scaled(double_instructions=0, special_instructions=0, instructions=0.5)
    if ledger.is_costly(saving := ledger.saving(group, as_singles)):
        op = group[0].op
        message = (
            "this computes in float64, which no tensor here holds: as in NumPy, an integer tile gives "
            "float64 under / or beside a float. Cast it to float32 first"
        )
        yield ledger.priced(Diagnostic("slow-path", "note", message, op.loc, op.result.name or None), saving)
