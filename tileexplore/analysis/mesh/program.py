"""Turns Schedule IR's scalar code into Python generators, which run many times faster than a Walker.

    sched.tile %n (%i) {                     def tile(price, gang, number, v1):
      %at = arith.mul %i, 1024                   t = 0.0
      %Y1 = mesh.peer %Y, %right       ->        v2 = v1 * 1024
      mesh.copy %Y1, %X, %at, %at                t += price[0]
    }                                            yield t, 1, v0, CELLS, (v2,), None, price[1]; t = 0.0

A step is (seconds of work since the last step, the site's number, its operands). The text holds only
numbers and names made here, never the user's. Where tiles are alike, a second version of the function takes
arrays of indices, and stands for a gang of tiles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from tileexplore.analysis.mesh.cost import is_staged
from tileexplore.analysis.mesh.sites import FLAG_OPS, Site, Sites, controls
from tileexplore.analysis.walker import compute
from tileexplore.dtypes import int64
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.ops.mesh import COMPARISONS
from tileexplore.ir.query.ranges import full_range
from tileexplore.ir.text import check_assertion

END = -1  # in place of a site's number, in a tile's last step
UNKNOWN = False  # what a read gives for a flag of unknown value: it counts as 0, and ends a spin
_RING = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}"}
_ON_INTEGERS = {
    **_RING,
    **{name: f"{{}} {sign} {{}}" for sign, name in COMPARISONS.items()},
    **dict.fromkeys(("floordiv", "quot"), "{1} and {0} // {1}"),
    **dict.fromkeys(("mod", "rem"), "{1} and {0} % {1}"),
    **{"cdiv": "{1} and -(-{0} // {1})", "min": "min({}, {})", "max": "max({}, {})", "cast": "+{}"},
    **{"and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "select": "{1} if {0} else {2}"},
}


class Program:
    """`host(*scalars)` is one rank's generator. `spend` is told of each loop's turns before they run."""

    def __init__(self, sites: Sites, shapes: Sequence[Any], spend: Callable[[int], None]) -> None:
        self.sites, self._shapes = sites, shapes
        self.stretches: dict[Op, list[Sequence[Op]]] = {}  # for each grid, the ops behind each price
        self.guesses: dict[Op, str] = {}  # what was assumed where the data decides
        self._names: dict[Value, str] = {}
        self._lines: list[str] = []
        self._depth, self._grid = 0, sites.function
        self._varying: set[Value] = set()  # arrays, in a gang
        self._spin: Op | None = None
        self._globals: dict[str, Any] = {"spend": spend, "least": _least, "most": _most, "total": _total}
        with self._block(f"def host({', '.join(self._name(p) for p in sites.params if p.is_scalar)}):"):
            self._region(sites.function.region)
            self._emit("yield from ()")
        exec("\n".join(self._lines), self._globals)
        self.host = self._globals["host"]

    def _emit(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._emit(header)
        self._depth += 1
        self._emit("pass")
        yield
        self._depth -= 1

    def _keep(self, thing: Any) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = thing
        return name

    def _name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self._keep(value.value) if value.dtype.is_float else f"({value.value})"
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _tuple(self, values: Sequence[Value]) -> str:
        return f"({''.join(f'{self._name(value)}, ' for value in values)})"

    def _knows(self, *values: Value) -> bool:
        return self.sites.unknown.isdisjoint(values)

    def _is_wanted(self, value: Value) -> bool:
        return value in self.sites.needed and self._knows(value)

    def _assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        if pairs := [pair for pair in zip(targets, sources, strict=True) if self._is_wanted(pair[0])]:
            self._emit(" = ".join(map(self._tuple, zip(*pairs, strict=True))))

    def _price(self, ops: Sequence[Op]) -> str:
        self.stretches[self._grid].append(tuple(ops))
        return f"price[{len(self.stretches[self._grid]) - 1}]"

    def _region(self, region: Region, stretch: Sequence[Op] = ()) -> None:
        """Work is charged just before the next step, or at the region's end."""
        pending = list(stretch)

        def charge() -> None:
            if pending and self._grid.name == "sched.tile":
                self._emit(f"t += {self._price(pending)}")
            pending.clear()

        for op in region.body:
            if site := self.sites.at.get(op):
                pending += [op] if op.name.startswith("sync.") or site.kind == "write" else []
                charge()
                self._step(site)
            elif op.regions:
                charge()
                {"scf.if": self._branch, "scf.for": self._loop, "scf.while": self._repeat}[op.name](op)
            elif op.name == "tile.assert" and self._knows(*op.args):
                self._emit(f"{self._keep(partial(check_assertion, op))}{self._tuple(op.args)}")
            elif op.results and self._is_wanted(op.results[0]):
                self._emit(f"{self._name(op.result)} = {self._expression(op)}")
            elif op.name not in ELEMENTWISE or op.result.is_tile:
                pending.append(op)
        charge()

    def _expression(self, op: Op) -> str:
        if op.name == "tile.dim":
            return str(int(self._shapes[self.sites.params.index(op.args[0])][op.attrs["axis"]]))
        name, dtype, args = op.name.partition(".")[2], op.result.dtype, list(map(self._name, op.args))
        if op.result in self._varying and not (name in _RING and dtype is int64):
            return f"{self._keep(partial(_on_arrays, op))}({', '.join(args)})"
        if name == "not" and not dtype.is_integer:
            return f"not {args[0]}"
        is_quick = name in _ON_INTEGERS and not any(v.dtype.is_float for v in (*op.args, op.result))
        if not is_quick or (name == "cast" and not dtype.is_integer):
            return f"{self._keep(partial(compute, op))}([{', '.join(args)}])"
        text = _ON_INTEGERS[name].format(*args)
        if name == "cast" or (name in _RING and op.result not in self._varying):
            limits = full_range(dtype)
            if dtype is not int64 or op.args[0].dtype is not int64:  # indices do not overflow 64 bits
                return f"({text} - {limits.low}) % {limits.high - limits.low + 1} + {limits.low}"
        return text

    def _branch(self, op: Op) -> None:
        if not self._knows(*controls(op)):
            weights = [[len(self.sites.inside(Op("", regions=(r,)))), len(r.ops)] for r in op.regions]
            self._guess(op, "this condition depends on data, so the busier branch is always taken")
            self._region(op.regions[weights[1] > weights[0]])
            return
        if op.args[0] in self._varying:
            taking = f"total({self._name(op.args[0])}, gang)"
            for share, region in zip((taking, f"gang - {taking}"), op.regions, strict=True):
                with self._block(f"if share := {share if region.body else 0}:"):
                    self._region(region)
            self._emit("share = gang")
            return
        for header, region in zip((f"if {self._name(op.args[0])}:", "else:"), op.regions, strict=True):
            with self._block(header):
                self._region(region)
                self._assign(op.results, region.yielded)

    def _loop(self, op: Op) -> None:
        index, *carried = op.region.params
        self._assign(carried, op.args[3:])
        if not self._knows(*controls(op)):
            self._guess(op, "this loop's length depends on data, so it counts as one turn")
            self._assign([index], op.args[:1])
            self._region(op.region)
            return
        start, stop, step = map(self._name, op.args[:3])
        turns = f"max(-(({start} - {stop}) // {step}), 0) if {step} else 0"
        is_plain = not any(inner.regions or inner in self.sites.at for inner in op.region.body)
        if is_plain and self._grid.name == "sched.tile" and not any(map(self._is_wanted, op.results)):
            self._emit(f"t += {self._price(op.region.body or [op])} * ({turns})")
            return
        self._emit(f"spend({turns})")
        with self._block(f"for {self._name(index)} in range({start}, {stop}, {step}) if {step} else ():"):
            self._region(op.region)
            self._assign(carried, op.region.yielded)
        self._assign(op.results, carried)

    def _repeat(self, op: Op) -> None:
        test, body = op.regions
        self._assign(test.params, op.args)
        if not self._knows(*controls(op)):
            self._guess(op, "this loop's length depends on data, so it counts as one turn")
            self._region(test)
            self._assign(body.params, test.params)
            self._region(body)
            return
        # A loop that only looks at one flag, and remembers nothing else, is a wait.
        inside = self.sites.inside(op)
        kept = [new for old, new in zip(body.params, body.yielded, strict=True) if self._is_wanted(old)]
        kept += [new for old, new in zip(test.params, body.yielded, strict=True) if self._is_wanted(old)]
        is_spin = len(inside) == 1 and inside[0].kind in ("read", "atomic")
        if is_spin := is_spin and set(kept) <= {inside[0].op.result}:
            self._spin = inside[0].op
            self._emit("seen = None")
        with self._block("while True:"):
            self._emit("spend(1)")
            if is_spin:
                self._emit(f"if seen is {UNKNOWN}: break")
            self._region(test)
            self._emit(f"if not {self._name(test.yielded[0])}: break")
            self._assign(body.params, test.params)
            self._region(body)
            self._assign(test.params, body.yielded)
        self._assign(op.results, test.params)

    def _guess(self, op: Op, words: str) -> None:
        self.guesses.setdefault(op, words)

    def _step(self, site: Site) -> None:
        op = site.op
        if site.kind == "launch":
            self._launch(site)
            return
        if site.kind == "collective":
            self._emit(f"yield ({site.number},)")
            return
        operands = [] if site.tensor < 0 else [self._peer(site)]
        if op.name in FLAG_OPS:
            axes = len(op.args[0].shape)
            known = self._knows(*op.args[1:])
            if not known:
                self._guess(op, "this flag or its value depends on data, so the flag is left out")
            operands += [self._tuple(op.args[1 : 1 + axes]) if known else "None"]
            operands += [self._tuple(op.args[1 + axes :] if known else ())]
            operands += ["share" if site.kind == "signal" else "seen" if op is self._spin else "None"]
        elif site.tensor >= 0:
            operands += self._transfer(site)
        target = "".join(f"{self._name(result)} = " for result in op.results if op.name in FLAG_OPS)
        target += "seen = " if op is self._spin else ""
        self._emit(f"{target}yield t, {', '.join([str(site.number), *operands])}")
        self._emit("t = 0.0")

    def _peer(self, site: Site) -> str:
        if site.peer is None:
            return "None"
        if self._knows(site.peer):
            return self._name(site.peer)
        self._guess(site.op, "this rank depends on data, so the tiles take the ranks in turn")
        return f"number % {self.sites.defined_by[_remote(site)].attrs['ranks']}"

    def _transfer(self, site: Site) -> list[str]:
        """Its cells, its windows' origins, the scalar that it writes, and the block's own time for it."""
        is_known = bool(site.windows) and self._knows(*site.origins)
        if not is_known:
            self._guess(site.op, "the cells of this access depend on data, so all of them count")
        if sum(window.tensor in self.sites.defined_by for window in site.windows) > 1:
            self._guess(
                site.op, "this copy joins two peers, and is counted as a put from the rank that runs it"
            )
        cells = self._cells(site) if is_known else str(site.cells)
        origin = self._tuple(site.origins) if is_known else "None"
        written = self._name(site.written) if site.written and self._knows(site.written) else "None"
        own = "0.0" if site.kind == "write" or is_staged(site.op) else self._price([site.op])
        return [f"total({cells}, gang)" if self._varying else cells, origin, written, own]

    def _cells(self, site: Site) -> str:
        """How many lie inside every tensor."""
        low, high = ("most", "least") if self._varying else ("max", "min")
        factors, sides = [], site.windows[0].tile.shape
        starts: list[list[tuple[str, int]]] = [[] for _ in sides]
        for window, tensor in zip(site.windows, site.tensors, strict=True):
            shape = self._shapes[tensor]
            for axis, (start, length) in enumerate(zip(map(self._name, window.origin), shape, strict=True)):
                if axis in window.axes:
                    starts[window.axes.index(axis)].append((start, int(length)))
                else:
                    factors.append(f"((0 <= {start}) & ({start} < {int(length)}))")
        for side, along in zip(sides, starts, strict=True):
            last = f"{high}({side}, {', '.join(f'{length} - {start}' for start, length in along)})"
            first = f"{low}(0, {', '.join(f'-{start}' for start, _ in along)})"
            factors.append(f"{low}({last} - {first}, 0)")
        return " * ".join(["1", *factors])

    def _launch(self, site: Site) -> None:
        grid = self._grid = site.op
        indices = "".join(f", {self._name(index)}" for index in grid.region.params)
        alike = self.sites.alike_axes(grid)
        versions = ["tile", "tiles"] if alike else ["tile"]
        for name in versions:
            self._varying = self.sites.varying(grid, alike) if name == "tiles" else set()
            self.stretches[grid] = []
            with self._block(f"def {name}(price, gang, number{indices}):"):
                self._emit("t, share = 0.0, gang")
                self._region(grid.region, [grid])
                self._emit(f"yield t, {END}")
        self._grid, self._varying = self.sites.function, set()
        self._emit(f"yield {site.number}, {self._tuple(grid.args)}, {alike}, {', '.join(versions)}")


def _remote(site: Site) -> Value:
    return site.windows[0].tensor if site.windows else site.op.args[0]


def _on_arrays(op: Op, *args: Any) -> Any:
    arrays = [np.asarray(arg, value.dtype.dtype) for arg, value in zip(args, op.args, strict=True)]
    return evaluate(op.name, arrays, op.result.dtype)


def _least(*values: Any) -> Any:
    return reduce(np.minimum, values)


def _most(*values: Any) -> Any:
    return reduce(np.maximum, values)


def _total(cells: Any, gang: int) -> int:
    return int(cells.sum() if np.ndim(cells) else cells * gang)
