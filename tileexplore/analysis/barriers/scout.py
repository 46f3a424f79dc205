"""Picks the iterations and blocks that a trace must run, by looking at all of them cheaply.

What an iteration does to shared memory is fixed by a few scalars: its conditions, its shared indices and
its inner loops' bounds. The scout computes only those, as the iteration's *signature*. Once signatures
have repeated, more of the same can show no new hazard:

    a b a b a b a c a b a b a b    ->    a b a b . . a c a b a b . .
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import lcm
from typing import Any, NamedTuple

from tileexplore.analysis.barriers.dependences import deciding, shared_indices, sources
from tileexplore.analysis.walker import PLACING, compute, trip_count
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.prune import controls

SYNCHRONIZING = ("tile.barrier", "tile.wait", "tile.proxy_fence", "tma.store_wait")
TURNS = ("tile.take_turn", "tile.pass_turn")
_MOST_ITERATIONS = 65_536  # of one loop
_MOST_BLOCKS = 4096
_MOST_OPS = 400_000  # for one trace
_MOST_PATHS, _MOST_VARIANTS = 32, 6  # blocks that branch differently, and that differ only in numbers
_LONGEST_PERIOD = 64
_USUAL_PERIOD = 12  # an index that a loop carries comes round in this many iterations, for 2, 3, 4 or 6
_FEW = 3  # more iterations than this, all alike, add nothing

Known = dict[Value, Any]  # None where it depends on data, or on an inner loop


class Iteration(NamedTuple):
    number: int
    carried: Sequence[Any] = ()  # at its start, or None for what the scout does not know
    is_exact: bool = True  # any that were left out before it only repeat those that ran


class Scout:
    """`place` computes an op of PLACING from its operands."""

    def __init__(self, module: Op, place: Callable[[Op, list[Any]], Any]) -> None:
        self.place, self.budget = place, _MOST_OPS
        self.functions = {op.attrs["name"]: op for op in module.region.ops[:-1]}
        self.matters = cache(self._matters)
        tests = [value for op in module.walk() if self.matters(op) for value in deciding(op)]
        self.needed = {value for value in sources(module)(tests) if value.is_scalar}
        self.slice = cache(self._slice)

    def _matters(self, op: Op) -> bool:
        if op.regions:
            return any(self.matters(inner) for region in op.regions for inner in region.ops)
        return op.name in (*SYNCHRONIZING, "host.launch") or any(arg.space == "shared" for arg in op.args)

    def _slice(self, region: Region) -> list[Op]:
        return [
            op
            for op in region.body
            if not self.needed.isdisjoint(op.results)
            or (self.matters(op) and (op.regions or shared_indices(op) or op.name == "host.launch"))
        ]

    def blocks(self, function: Op, arguments: Sequence[Any], count: int) -> list[int]:
        """The first and last, and one of each other kind."""
        ids = [op.result for op in function.walk() if op.name == "tile.block_id"]
        paths: dict[object, int] = {}
        variants: dict[object, int] = {}
        self.budget = _MOST_OPS
        for block in range(min(count, _MOST_BLOCKS) if self.needed.intersection(ids) else 0):
            signature: list[Any] = []
            self._run(function.region, arguments, dict.fromkeys(ids, block), signature)
            paths.setdefault(tuple(each for each in signature if type(each) is bool), block)
            variants.setdefault(tuple(signature), block)
            if self.budget < 0:
                break
        self.budget = _MOST_OPS
        others = [*list(paths.values())[:_MOST_PATHS], *list(variants.values())[:_MOST_VARIANTS]]
        return sorted({0, count - 1, *others}) if count > 0 else []

    def iterations(
        self, loop: Op, bounds: Sequence[int], initial: Sequence[Any], values: Known, edge: int
    ) -> Iterator[Iteration]:
        """With at least `edge` at each end. A `while` loop has no `bounds`, and may end before they do."""
        is_counted = loop.name == "scf.for"
        count = trip_count(*bounds) if is_counted else _MOST_ITERATIONS
        starts, signatures = self._look_ahead(loop, bounds, initial, values, count)
        tracked = [k for k in range(-len(loop.results), 0) if loop.regions[-1].params[k] in self.needed]
        is_exact = all(carried[k] is not None for carried in starts for k in tracked)
        last = -1
        for last in _without_repeats(signatures, edge, 1 if is_exact else _USUAL_PERIOD):
            yield Iteration(last, starts[last], is_exact)
        # Of the rest, all are alike or nothing is known.
        is_exact = is_exact and not signatures
        first = min(last + 1 + (edge if is_counted else 2 * edge), count)
        yield from map(Iteration, range(last + 1, first))
        if is_counted:
            first += max(count - first - edge, 0) // _USUAL_PERIOD * _USUAL_PERIOD
            yield from (Iteration(number, (), is_exact) for number in range(first, count))

    def _look_ahead(
        self, loop: Op, bounds: Sequence[int], initial: Sequence[Any], values: Known, count: int
    ) -> tuple[list[list[Any]], list[int]]:
        """What each iteration starts with, and a number for its signature. Nothing if they cannot differ."""
        body, is_counted = loop.regions[-1], loop.name == "scf.for"
        if all(self.needed.isdisjoint(region.params) for region in loop.regions):
            return [], []
        known = dict(values)
        carried = [
            initial[k] if body.params[k] in self.needed else None for k in range(-len(loop.results), 0)
        ]
        starts, signatures, numbers = [], [], dict[object, int]()
        for number in range(min(count, _MOST_ITERATIONS)):
            signature: list[Any] = []
            if self.budget < 0 or not (
                is_counted or self._run(loop.regions[0], carried, known, signature)[0]
            ):
                break
            starts.append(carried)
            index = [bounds[0] + number * bounds[2]] if is_counted else []
            carried = self._run(body, [*index, *carried], known, signature)
            signatures.append(numbers.setdefault(tuple(signature), len(numbers)))
        return starts, signatures

    def _run(self, region: Region, arguments: Sequence[Any], known: Known, signature: list[Any]) -> list[Any]:
        known.update(zip(region.params, arguments, strict=True))
        self.budget -= len(ops := self.slice(region)) + 1
        for op in ops:
            args = [arg.value if type(arg) is Constant else known.get(arg) for arg in op.args]
            if op.name != "tile.block_id" or op.result not in known:
                results = self._execute(op, args, known, signature) or [None] * len(op.results)
                known.update(zip(op.results, results, strict=True))
        return [
            value.value if type(value) is Constant else known.get(value) if value in self.needed else None
            for value in region.yielded
        ]

    def _execute(self, op: Op, args: list[Any], known: Known, signature: list[Any]) -> list[Any] | None:
        if op.name in ELEMENTWISE or op.name in PLACING:
            if None not in args:
                return [compute(op, args)] if op.name in ELEMENTWISE else self.place(op, args)
            signature += args  # whatever is known may yet decide
        elif op.name == "scf.if" and None not in args:
            (condition,) = args
            signature.append(bool(condition))
            return self._run(op.regions[0 if condition else 1], (), known, signature)
        elif (
            op.name == "scf.for"
            and None not in (bounds := args[: len(controls(op))])
            and self.needed.isdisjoint(op.region.params)
        ):
            signature += (trip_count(*bounds) > few for few in range(_FEW))
        elif op.name == "host.launch":
            _, *arguments = args
            self._run(self.functions[op.attrs["function"]].region, arguments, {}, signature)
        elif op.regions or shared_indices(op):
            signature += (x for arg, x in zip(op.args, args, strict=True) if arg in self.needed)
        for region in op.regions:
            self._run(region, [None] * len(region.params), known, signature)
        return None


def _without_repeats(signatures: Sequence[int], edge: int, unit: int) -> Iterator[int]:
    """Positions, less whole periods after the second. It skips by multiples of `unit`."""
    at, count = 0, len(signatures)
    while at < count:
        yield at
        at += 1
        for period in range(1, min(at // 2, _LONGEST_PERIOD) + 1) if at >= edge else ():
            if signatures[at - 2 * period : at - period] == signatures[at - period : at]:
                end = next((k for k in range(at, count) if signatures[k] != signatures[k - period]), count)
                step = lcm(period, unit)
                if (skipped := (min(end, count - edge) - at) // step * step) > 0:
                    at += skipped
                    break
