"""A Python integer must fit the dtype that it meets. For run-time ones, the host checks before any launch.

    for i in te.grid(n):                   if not (n - 1) + k <= 127 ...:     quick, but wide
      if i < 100:                  ->        for i in range(n):
        int8_tile + (i + k)                    if i < 100: assert i + k <= 127 ...

What depends on a tensor's contents has only its interval to go by.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tileexplore.errors import CompileError
from tileexplore.ir.builder import Builder, index
from tileexplore.ir.core import Constant, Op, Region, Value, free_values, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.prune import controls, value_flows, without_dead_results
from tileexplore.ir.rewriter import clone
from tileexplore.lang.frontend.intervals import End, Intervals
from tileexplore.lang.frontend.pruning import device_values
from tileexplore.lang.promotion import limits


def with_range_checks(ops: Sequence[Op], narrowed: Mapping[Value, str]) -> tuple[Op, ...]:
    """`narrowed` are the results of the casts to check, each with the end of its message."""
    casts = [op for op in walk(ops) if op.name == "arith.cast" and op.result in narrowed] if narrowed else []
    if not casts:
        return tuple(ops)
    # After the user's own opening assertions, which say more.
    first = next((place for place, op in enumerate(ops) if not all(map(_suits_host, op.walk()))), len(ops))
    return *ops[:first], *_Checker(ops, casts, narrowed).checks(), *ops[first:]


def _suits_host(op: Op) -> bool:
    return op.name in ELEMENTWISE or op.name.startswith(("scf.", "tile.dim", "tile.assert"))


def _needed(ops: Sequence[Op], casts: Sequence[Op]) -> set[Value]:
    """The scalars that decide what the casts get, and whether they run."""
    needs = value_flows(ops)

    def link(ops: Sequence[Op], around: Sequence[Value]) -> None:
        for op in ops:
            inputs = [*around, *(controls(op) if op.regions else op.args if _suits_host(op) else ())]
            for value in (*op.results, *(param for region in op.regions for param in region.params)):
                needs[value] = [*needs.get(value, ()), *inputs]
            for region in op.regions:
                link(region.ops, inputs)

    link(ops, ())
    found: set[Value] = set()
    pending = [cast.result for cast in casts]
    while pending:
        if (value := pending.pop()) not in found and value.is_scalar:
            found.add(value)
            pending += needs.get(value, ())
    return found


class _Checker:
    def __init__(self, ops: Sequence[Op], casts: Sequence[Op], messages: Mapping[Value, str]) -> None:
        self.messages = messages
        self.ops, self.on_device, needed = ops, device_values(ops), _needed(ops, casts)
        self.on_host = needed - self.on_device
        self.intervals = Intervals(needed, free_values(ops))
        self.casts: set[Op] = set()
        for op in ops:
            is_plain = (
                op.regions and all(map(_suits_host, op.walk())) and self.on_host.intersection(op.results)
            )
            if is_plain and self.intervals.exact.keys() >= set(free_values([op])):
                copies, values = clone(self.sliced([op]), self.intervals.exact)
                self.intervals.ops += copies
                self.intervals.exact |= {result: values[result] for result in op.results if result in values}
            self.intervals.visit([op])
        self.surely_fits = {cast: self.quick_test(cast) for cast in casts}
        self.casts = {
            cast for cast, holds in self.surely_fits.items() if holds != Constant(True, holds.dtype)
        }

    def checks(self) -> list[Op]:
        build = self.intervals
        holds = functools.reduce(functools.partial(build.arith, "and"), self.surely_fits.values())
        with build.when(build.arith("not", holds)):
            build.ops += clone(self.sliced(self.ops), {})[0]
        kept: list[Op] = []
        used: set[Value] = set()
        for op in reversed(build.ops):
            if not used.isdisjoint(op.results) or any(inner.name == "tile.assert" for inner in op.walk()):
                kept.append(op)
                used.update(free_values([op]))
        return kept[::-1]

    def quick_test(self, cast: Op) -> Value:
        (value,), dtype = cast.args, cast.result.dtype
        low, high = self.intervals[value]
        self.intervals.loc = cast.loc
        is_bounded = low is not None and (high is not None or dtype.itemsize == 8)
        if not is_bounded and value not in self.on_device:
            return self.intervals.arith("lt", 0, 0)
        if not is_bounded and dtype.itemsize < 4:
            raise CompileError(
                f"this integer depends on a tensor's contents, and may not fit {dtype}; bound it with min "
                "and max, widen the tile, or wrap the number with astype",
                cast.loc,
            )
        return _fits(self.intervals, cast, low, high)

    def sliced(self, ops: Sequence[Op]) -> list[Op]:
        """Host code that runs through the same iterations, with an assertion for each cast."""
        build = Builder()
        for op in ops:
            build.loc = op.loc
            if op in self.casts:
                self.require(build, op)
            if not op.regions:
                build.ops += [op] if op.name == "scf.yield" or self.on_host.intersection(op.results) else []
                continue
            regions = tuple(Region(region.params, tuple(self.sliced(region.ops))) for region in op.regions)
            if not self.on_device.isdisjoint(controls(op)):  # any of it may run
                build.ops += [inner for region in regions for inner in region.body]
            elif self.on_host.intersection(op.results) or not self.casts.isdisjoint(op.walk()):
                op = replace(op, regions=regions)
                build.append(
                    _as_loops(op) if op.name == "tile.grid" else without_dead_results(op, self.on_host)
                )
        return build.ops

    def require(self, build: Builder, cast: Op) -> None:
        (value,), ending = cast.args, f" {self.messages[cast.result]}"
        if value not in self.on_device:
            build.effect("tile.assert", _fits(build, cast, value, value), value, parts=("", ending))
            return
        ends = [end for end in self.intervals[value] if end is not None]
        parts = ("an integer that may reach ", *[" and "] * (len(ends) - 1), ending)
        build.effect("tile.assert", self.surely_fits[cast], *ends, parts=parts)


def _fits(build: Builder, cast: Op, low: End, high: End) -> Value:
    least, most = limits(cast.result.dtype)
    above = build.arith("ge", least if low is None else low, least)
    return (
        above if high is None or most >= 2**63 else build.arith("and", above, build.arith("le", high, most))
    )


def _as_loops(grid: Op) -> Op:
    body = grid.region.ops
    for param, extent in reversed(list(zip(grid.region.params, grid.args, strict=True))):
        body = (Op("scf.for", (index(0), extent, index(1)), (), {}, (Region((param,), body),), grid.loc),)
    return body[0]
