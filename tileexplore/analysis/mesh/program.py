"""Turns Schedule IR's scalar code into Python generators, which run many times faster than a Walker.

    sched.tile %n (%i) {                     def tile(price, batch, number, v1):
      %at = arith.mul %i, 1024                   t = 0.0
      %Y1 = mesh.peer %Y, %right       ->        v2 = v1 * 1024
      mesh.copy %Y1, %X, %at, %at                t += price[0]
    }                                            yield t, 1, v0, ELEMENTS, (v2,), None, price[1]; t = 0.0

A step is (seconds of work since the last step, the site's number, its operands). The operands are:
- of a transfer: the peer, how many elements, the windows' origins, the scalar written, the block's own time;
- of a signal: the peer, the flag's index, the op's values, and how many tiles send it;
- of a wait, read or atomic: the peer, the flag's index, the op's values, and what a spin loop last saw.

Where tiles are alike, a second version of the function takes arrays of indices, and stands for a tile batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tileexplore.analysis.mesh.cost import is_staged
from tileexplore.analysis.mesh.sites import FLAG_OPS, Site, Sites, flag_operands
from tileexplore.dtypes import int64
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.query.prune import controls
from tileexplore.ir.text import check_assertion
from tileexplore.ir.to_python import PLAIN_OPERATORS, PythonWriter

END = -1  # in place of a site's number, in a tile's last step
UNKNOWN = False  # what a read gives for a flag of unknown value: it counts as 0, and ends a spin
_UNKNOWN_LENGTH = "this loop's length depends on data, so it counts as one iteration"


class Program(PythonWriter):
    """`host(*scalars)` is one rank's generator. `spend` is told of a loop's iterations before they run."""

    wraps_int64 = False  # indices do not overflow 64 bits

    def __init__(self, sites: Sites, shapes: Sequence[Any], spend: Callable[[int], None]) -> None:
        super().__init__(spend=spend, least=_least, most=_most, total=_total)
        self.sites, self._shapes = sites, shapes
        self.stretches: dict[Op, list[Sequence[Op]]] = {}  # for each grid, the ops behind each price
        self.guesses: dict[Op, str] = {}  # what was assumed where the data decides
        self._grid = sites.function
        self._varying: set[Value] = set()  # arrays, in a tile batch
        self._spin: Op | None = None
        with self.block(f"def host({', '.join(self.name(p) for p in sites.params if p.is_scalar)}):"):
            self.write(sites.function.region)
            self.emit("yield from ()")
        self.host = self.compiled("host")

    def _knows(self, *values: Value) -> bool:
        return self.sites.unknown.isdisjoint(values)

    def _is_wanted(self, value: Value) -> bool:
        return value in self.sites.needed and self._knows(value)

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = {new: old for new, old in zip(targets, sources, strict=True) if self._is_wanted(new)}
        super().assign(list(pairs), list(pairs.values()))

    def _price(self, ops: Sequence[Op]) -> str:
        self.stretches[self._grid].append(tuple(ops))
        return f"price[{len(self.stretches[self._grid]) - 1}]"

    def write(self, region: Region, stretch: Sequence[Op] = ()) -> None:
        """Work is charged just before the next step, or at the region's end."""
        pending = list(stretch)

        def charge() -> None:
            if pending and self._grid.name == "sched.tile":
                self.emit(f"t += {self._price(pending)}")
            pending.clear()

        for op in region.body:
            if site := self.sites.at.get(op):
                pending += [op] if op.name.startswith("sync.") or site.kind == "write" else []
                charge()
                self._step(site)
            elif op.regions:
                charge()
                self.control(op)
            elif op.name == "tile.assert" and self._knows(*op.args):
                self.emit(f"{self.hold(partial(check_assertion, op))}{self.listed(op.args)}")
            elif op.results and self._is_wanted(op.results[0]):
                self.emit(f"{self.name(op.result)} = {self._expression(op)}")
            elif op.name not in ELEMENTWISE or op.result.is_tile:
                pending.append(op)
        charge()

    def _expression(self, op: Op) -> str:
        if op.name == "tile.dim":
            return str(int(self._shapes[self.sites.place(op.operand("tensor"))[0]][op.attrs["axis"]]))
        is_plain = op.name in PLAIN_OPERATORS and op.result.dtype is op.operand("a").dtype is int64
        return self.by_numpy(op) if op.result in self._varying and not is_plain else self.arithmetic(op)

    def write_if(self, op: Op) -> None:
        condition = op.operand("condition")
        if not self._knows(condition):
            weights = [[len(self.sites.inside(Op("", regions=(r,)))), len(r.ops)] for r in op.regions]
            self.guesses.setdefault(
                op, "this condition depends on data, so the busier branch is always taken"
            )
            self.write(op.regions[weights[1] > weights[0]])
        elif condition in self._varying:
            taking = f"total({self.name(condition)}, batch)"
            for share, region in zip((taking, f"batch - {taking}"), op.regions, strict=True):
                with self.block(f"if share := {share if region.body else 0}:"):
                    self.write(region)
            self.emit("share = batch")
        else:
            super().write_if(op)

    def write_for(self, op: Op) -> None:
        if not self._knows(*controls(op)):
            self.guesses.setdefault(op, _UNKNOWN_LENGTH)
            self.assign(op.region.params, op.operands("start", "initial"))
            self.write(op.region)
            return
        start, stop, step = map(self.name, controls(op))
        count = f"max(-(({start} - {stop}) // {step}), 0) if {step} else 0"
        is_plain = not any(inner.regions or inner in self.sites.at for inner in op.region.body)
        if is_plain and self._grid.name == "sched.tile" and not any(map(self._is_wanted, op.results)):
            self.emit(f"t += {self._price(op.region.body or [op])} * ({count})")
        else:
            self.emit(f"spend({count})")
            super().write_for(op)

    def write_while(self, op: Op, prologue: Iterable[str] = ("spend(1)",)) -> None:
        test, body = op.regions
        if not self._knows(*controls(op)):
            self.guesses.setdefault(op, _UNKNOWN_LENGTH)
            for region in op.regions:
                self.assign(region.params, op.args)
                self.write(region)
            return
        # A loop that only looks at one flag, and remembers nothing else, is a wait.
        inside = self.sites.inside(op)
        kept = [new for old, new in zip(test.params, body.yielded, strict=True) if self._is_wanted(old)]
        if len(inside) == 1 and inside[0].kind in ("read", "atomic") and set(kept) <= {inside[0].op.result}:
            self._spin = inside[0].op
            self.emit("seen = None")
            prologue = (*prologue, f"if seen is {UNKNOWN}: break")
        super().write_while(op, prologue)

    def _step(self, site: Site) -> None:
        op = site.op
        if site.kind == "launch":
            self._launch(site)
            return
        if site.kind == "collective":
            self.emit(f"yield ({site.number},)")
            return
        operands = [] if site.tensor < 0 else [self._peer(site)]
        if op.name in FLAG_OPS:
            operands += self._flag(site)
        elif site.tensor >= 0:
            operands += self._transfer(site)
        target = "".join(f"{self.name(result)} = " for result in op.results if op.name in FLAG_OPS)
        target += "seen = " if op is self._spin else ""
        self.emit(f"{target}yield t, {', '.join([str(site.number), *operands])}")
        self.emit("t = 0.0")

    def _peer(self, site: Site) -> str:
        if site.peer is None:
            return "None"
        if self._knows(site.peer):
            return self.name(site.peer)
        self.guesses.setdefault(site.op, "this rank depends on data, so the tiles take the ranks in turn")
        return f"number % {self.sites.defined_by[site.memory].attrs['ranks']}"

    def _flag(self, site: Site) -> list[str]:
        index, values = flag_operands(site.op)
        last = "share" if site.kind == "signal" else "seen" if site.op is self._spin else "None"
        if self._knows(*index, *values):
            return [self.listed(index), self.listed(values), last]
        self.guesses.setdefault(site.op, "this flag or its value depends on data, so the flag is left out")
        return ["None", "()", last]

    def _transfer(self, site: Site) -> list[str]:
        is_known = bool(site.windows) and self._knows(*site.origins)
        if not is_known:
            self.guesses.setdefault(
                site.op, "the elements of this access depend on data, so all of them count"
            )
        if sum(window.tensor in self.sites.defined_by for window in site.windows) > 1:
            self.guesses.setdefault(
                site.op, "this copy joins two peers, and is counted as a put from the rank that runs it"
            )
        elements = self._elements(site) if is_known else str(site.elements)
        origin = self.listed(site.origins) if is_known else "None"
        written = self.name(site.written) if site.written and self._knows(site.written) else "None"
        own = "0.0" if site.kind == "write" or is_staged(site.op) else self._price([site.op])
        return [f"total({elements}, batch)" if self._varying else elements, origin, written, own]

    def _elements(self, site: Site) -> str:
        """How many lie inside every tensor."""
        low, high = ("most", "least") if self._varying else ("max", "min")
        factors, extents = [], site.windows[0].tile.shape
        starts: list[list[tuple[str, int]]] = [[] for _ in extents]
        for window, tensor in zip(site.windows, site.tensors, strict=True):
            shape = self._shapes[tensor]
            for axis, (start, length) in enumerate(zip(map(self.name, window.origin), shape, strict=True)):
                if axis in window.axes:
                    starts[window.axes.index(axis)].append((start, int(length)))
                else:
                    factors.append(f"((0 <= {start}) & ({start} < {int(length)}))")
        for extent, along in zip(extents, starts, strict=True):
            last = f"{high}({extent}, {', '.join(f'{length} - {start}' for start, length in along)})"
            first = f"{low}(0, {', '.join(f'-{start}' for start, _ in along)})"
            factors.append(f"{low}({last} - {first}, 0)")
        return " * ".join(["1", *factors])

    def _launch(self, site: Site) -> None:
        grid = self._grid = site.op
        indices = "".join(f", {self.name(index)}" for index in grid.region.params)
        alike = self.sites.alike_axes(grid)
        versions = ["tile", "tiles"] if alike else ["tile"]
        for name in versions:
            self._varying = self.sites.varying(grid, alike) if name == "tiles" else set()
            self.stretches[grid] = []
            with self.block(f"def {name}(price, batch, number{indices}):"):
                self.emit("t, share = 0.0, batch")
                self.write(grid.region, [grid])
                self.emit(f"yield t, {END}")
        self._grid, self._varying = self.sites.function, set()
        self.emit(f"yield {site.number}, {self.listed(grid.args)}, {alike}, {', '.join(versions)}")


def _least(*values: Any) -> Any:
    return reduce(np.minimum, values)


def _most(*values: Any) -> Any:
    return reduce(np.maximum, values)


def _total(count: Any, batch: int) -> int:
    return int(count.sum() if np.ndim(count) else count * batch)
