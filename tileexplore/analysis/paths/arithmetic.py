"""The threads' own work, where it takes a large share of a kernel's time though no pass fell back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tileexplore.analysis.checks.words import line_key
from tileexplore.analysis.effects import PRODUCTS
from tileexplore.analysis.paths.ledger import Ledger, free, grouped, scaled
from tileexplore.analysis.places import Place
from tileexplore.analysis.time.counts import float_instructions
from tileexplore.analysis.time.rates import SCHEDULERS
from tileexplore.diagnostics import Diagnostic
from tileexplore.dtypes import float64
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE

_LONG = 8  # instructions for one element
_BOUNDING_SHARE, _EXPLAINING_SHARE = 0.25, 0.2  # of the time
_AMONG_DOTS_SHARE = 1 / 3  # even a fast attention spends much of its time on the softmax
_WRITTEN = {"div": "/", "pow": "**", "floordiv": "//", "mod": "%", "cast": "a cast to an 8-bit float"}
_CHEAPER = {
    "exp": "te.exp2 takes one, if log2(e) goes into a scale that you already have",
    "tanh": "If 11 bits are enough, PTX's tanh.approx.f32 takes one, through te.inline_ptx",
    "cast": "astype(dtype, saturate=True) takes half of one, if a value that is too large may be clipped",
    "erf": "GELU's tanh form is cheaper",
    "pow": "For a base above 0, te.exp2(y * te.log2(x)) is cheaper, and less exact",
}


def arithmetic_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    yield from _long_functions(ledger)
    yield from _doubles(ledger)


def _makes_floats(op: Op) -> bool:
    return op.name in ELEMENTWISE and op.result.is_tile and op.result.dtype.is_float


def _long_functions(ledger: Ledger) -> Iterator[Diagnostic]:
    def length(op: Op) -> float:
        return float_instructions(op, ledger.reports.defined_by)[0] if _makes_floats(op) else 0

    long = (place for place in ledger.places if length(place.op) >= _LONG)
    for group in grouped(long, lambda place: (line_key(place.op.loc), place.op.name)):
        if ledger.is_costly(saving := ledger.saving(group, free)):
            op = group[0].op
            name = op.name.partition(".")[2]
            message = f"{_WRITTEN.get(name, name)} takes about {length(op)} instructions for each element"
            message += f". {_CHEAPER[name]}" if name in _CHEAPER else ""
            yield ledger.priced(Diagnostic("slow-path", "note", message, op.loc), saving, avoidable=False)


def _doubles(ledger: Ledger) -> Iterator[Diagnostic]:
    """It points at the first, which the rest most often follow from."""
    doubles = (p for p in ledger.places if _makes_floats(p.op) and p.op.result.dtype is float64)
    as_singles = scaled(double_instructions=0, special_instructions=0, instructions=0.5)
    for group in grouped(doubles, lambda _: None):
        if any(each.is_global and each.dtype is float64 for each in group[0].function.region.params):
            continue
        if ledger.is_costly(saving := ledger.saving(group, as_singles)):
            message = (
                "this computes in float64, which no tensor here holds: as in NumPy, an integer tile gives "
                "float64 under / or beside a float. Cast it to float32 first"
            )
            yield ledger.priced(Diagnostic("slow-path", "note", message, group[0].op.loc), saving)


def _is_threads_work(op: Op) -> bool:
    is_on_chip = not any(arg.is_global for arg in op.args)
    return is_on_chip and not op.regions and any(each.is_tile for each in (*op.args, *op.results))


def unexplained_work(ledger: Ledger, found: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """Many cheap ops that together take much of the time, if nothing `found` says more."""
    if any((each.cost or 0) >= _EXPLAINING_SHARE for each in found):
        return
    dots = {place.op.loc for place in ledger.places if place.op.name in PRODUCTS}  # these have their own
    work = (place for place in ledger.places if _is_threads_work(place.op) and place.op.loc not in dots)
    for group in grouped(work, lambda _: None):
        saving = ledger.saving(group, free)
        if ledger.is_costly(saving, _AMONG_DOTS_SHARE if dots else _BOUNDING_SHARE):
            yield ledger.priced(_busiest_line(ledger, group), saving, avoidable=False)


def _busiest_line(ledger: Ledger, group: Sequence[Place]) -> Diagnostic:
    own = ledger.launched[group[0].function]
    total = own.total(group)
    is_moving = total["wavefronts"] > total["instructions"] / SCHEDULERS
    unit = "wavefronts" if is_moving else "instructions"
    line = max(grouped(group, lambda place: line_key(place.op.loc)), key=lambda line: own.total(line)[unit])
    share = own.total(line)[unit] / max(total[unit], 1)
    what = "moving elements between threads" if is_moving else "the threads' arithmetic"
    message = f"{what} holds the kernel back, and {share:.0%} of that work is on this line"
    return Diagnostic("slow-path", "note", message, line[0].op.loc)
