"""The ops of Schedule IR at which a block communicates, and which scalars decide what happens there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import prod

from tileexplore.analysis.effects import INDEXED, WINDOWED
from tileexplore.ir.core import Constant, Op, Value, definitions
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.mesh import COLLECTIVES
from tileexplore.ir.ops.views import VIEW_OPS, arguments_behind
from tileexplore.ir.query.memory import Window, copy_windows, window_of
from tileexplore.ir.query.prune import controls

FLAG_OPS = ("sync.signal", "sync.wait", "sync.read", "sync.atomic")


@dataclass(frozen=True, eq=False)
class Site:
    """`kind` is put, get, load, store, write (to this rank's own flags), signal, wait, read, atomic, fence,
    barrier, collective or launch.
    """

    number: int
    op: Op
    kind: str
    tensor: int = -1  # among the kernel's parameters: the one that may be another rank's
    peer: Value | None = None  # whose copy that is
    windows: tuple[Window, ...] = ()  # that tensor's first. Elements move where all the windows have them
    written: Value | None = None  # the scalar that each element gets, if it is one
    changes_flags: bool = False
    tensors: tuple[int, ...] = ()  # of the windows

    @property
    def is_read(self) -> bool:
        return self.kind in ("get", "load")

    @property
    def memory(self) -> Value:
        """The operand that `tensor` stands for."""
        if self.windows:
            return self.windows[0].tensor
        return self.op.operand("flags" if self.op.name in FLAG_OPS else "tensor")

    @property
    def elements(self) -> int:
        if self.windows:
            return prod(self.windows[0].tile.shape)
        return prod(self.op.operand("mask").shape)

    @property
    def steering(self) -> list[Value]:
        """The scalars that say which rank and which flag it reaches."""
        found = [*chain(*flag_operands(self.op))] if self.op.name in FLAG_OPS else []
        if self.changes_flags:
            found += [*self.origins, *filter(None, [self.written])]
        return found + ([] if self.peer is None else [self.peer])

    @property
    def origins(self) -> list[Value]:
        return [start for window in self.windows for start in window.origin]


class Sites:
    """Of a kernel's function in Schedule IR."""

    def __init__(self, function: Op) -> None:
        self.function, self.params = function, function.region.params
        self.defined_by = definitions([function])
        self.flags = {self.place(op.operand("flags"))[0] for op in function.walk() if op.name in FLAG_OPS}
        self.at: dict[Op, Site] = {}
        for op in function.walk():
            if site := self._site(op, len(self.at)):
                self.at[op] = replace(site, tensors=tuple(self.place(w.tensor)[0] for w in site.windows))
        self.all = list(self.at.values())
        self._sources = dict(_dependences(function))
        self.unknown = self.reached_from(self._read_from_memory())
        steering = [value for site in self.all for value in site.steering]
        steering += [value for op in function.walk() if op.regions for value in controls(op)]
        steering += [arg for op in function.walk() if op.name == "tile.assert" for arg in op.args]
        self.needed = self._behind([*steering, *(start for site in self.all for start in site.origins)])

    def inside(self, op: Op) -> list[Site]:
        return [self.at[inner] for inner in op.walk() if inner in self.at and inner is not op]

    def of_blocks(self, *kinds: str) -> Iterator[tuple[Site, int]]:
        """The sites of these kinds in grids, each with its block's warps."""
        for grid in (site.op for site in self.all if site.kind == "launch"):
            yield from ((site, grid.attrs["warps"]) for site in self.inside(grid) if site.kind in kinds)

    def alike_axes(self, grid: Op) -> int:
        """How many of a grid's last axes make no difference to the ranks and flags that a tile reaches."""
        inside, count = self.inside(grid), len(grid.args)
        for site in inside:
            is_counter = site.op.attrs.get("combine") == "add"
            if (site.kind == "atomic" and not is_counter) or site.changes_flags or site.peer in self.unknown:
                return 0
        steering = [value for site in inside for value in site.steering]
        for axes in range(count, 0, -1):
            varying = self.varying(grid, axes)
            divergent = (op for op in grid.walk() if op.regions and not varying.isdisjoint(controls(op)))
            if varying.isdisjoint(steering) and all(self._only_signals(op) for op in divergent):
                return axes
        return 0

    def varying(self, grid: Op, axes: int) -> set[Value]:
        """The scalars that differ between tiles which differ only along the last axes."""
        tickets = [site.op.result for site in self.inside(grid) if site.kind == "atomic"]
        return self.reached_from([*grid.region.params[-axes:], *tickets])

    def _only_signals(self, op: Op) -> bool:
        """Whether it is a branch that part of a tile batch can take, as when the last tile signals."""
        is_flat = not any(inner.regions for region in op.regions for inner in region.ops)
        is_light = not any(value.is_tile for inner in op.walk() for value in inner.args)
        signals = all(site.kind == "signal" for site in self.inside(op))
        return op.name == "scf.if" and not op.results and is_flat and is_light and signals

    def reached_from(self, values: Iterable[Value]) -> set[Value]:
        """These, and the scalars that depend on them."""
        found, size = set(values), -1
        while size != len(found):
            size = len(found)
            found.update(value for value, sources in self._sources.items() if not found.isdisjoint(sources))
        return found

    def _behind(self, values: Iterable[Value]) -> set[Value]:
        found: set[Value] = set()
        pending = list(values)
        while pending:
            if (value := pending.pop()) not in found and not isinstance(value, Constant):
                found.add(value)
                pending += self._sources.get(value, ())
        return found

    def _read_from_memory(self) -> Iterator[Value]:
        for op in self.function.walk():
            if not (op.regions or op.name in ELEMENTWISE or op.name in (*FLAG_OPS, "tile.dim")):
                yield from (result for result in op.results if result.is_scalar)

    def place(self, tensor: Value) -> tuple[int, Value | None]:
        """Its position among the parameters and, for a peer's copy, whose it is."""
        if (op := self.defined_by.get(tensor)) is not None:
            if op.name in VIEW_OPS:
                return self.place(arguments_behind(tensor, self.defined_by)[0])
            return self.place(op.operand("tensor"))[0], op.operand("rank")
        return self.params.index(tensor), None

    def _site(self, op: Op, number: int) -> Site | None:
        if op.name in FLAG_OPS:
            return Site(number, op, op.name.removeprefix("sync."), *self.place(op.operand("flags")))
        if op.name.startswith("sync."):
            return Site(number, op, op.name.removeprefix("sync."))
        if op.name == "sched.tile" or op.name in COLLECTIVES:
            return Site(number, op, "launch" if op.name == "sched.tile" else "collective")
        if op.name == "mesh.copy":
            windows = copy_windows(op)
            is_put = op.operand("target") in self.defined_by
            tensor, peer = self.place(op.operand("target" if is_put else "source"))
            kind, windows = ("put", windows) if is_put else ("get", windows[::-1])
            return Site(number, op, kind, tensor, peer, windows, None, is_put and tensor in self.flags)
        if op.name not in WINDOWED | INDEXED:
            return None
        window = () if op.name in INDEXED else (window_of(op),)
        memory = op.operand("tensor")
        if not memory.is_global:
            return None
        (tensor, peer), is_read = self.place(memory), OPS[op.name].reads is not None
        changes_flags = not is_read and tensor in self.flags
        if peer is None and not changes_flags:
            return None
        kind = "load" if is_read else "write" if peer is None else "store"
        written = self._scalar(op.operand("tile")) if changes_flags and window else None
        return Site(number, op, kind, tensor, peer, window, written, changes_flags)

    def _scalar(self, tile: Value) -> Value | None:
        op = self.defined_by.get(tile)
        return tile if tile.is_scalar else op.operand("value") if op and op.name == "tile.splat" else None


def flag_operands(op: Op) -> tuple[Sequence[Value], Sequence[Value]]:
    """A flag's index, and the values that the op brings to it."""
    return op.operands("index"), op.operands(
        *(name for name in ("value", "expected") if name in OPS[op.name].places)
    )


def _dependences(function: Op) -> Iterator[tuple[Value, Sequence[Value]]]:
    """Each scalar, with those that it is computed from."""
    for op in function.walk():
        if op.name in ELEMENTWISE and op.result.is_scalar:
            yield op.result, op.args
        elif op.name in FLAG_OPS:
            yield from ((result, [*chain(*flag_operands(op))]) for result in op.results)
        elif op.name == "scf.if":
            for result, *choices in zip(op.results, *(r.yielded for r in op.regions), strict=True):
                yield result, [*choices, *controls(op)]
        elif op.name in ("scf.for", "scf.while"):
            count = len(op.results)
            if op.name == "scf.for":
                yield op.region.params[0], op.operands("start", "step")
            for place, result in enumerate(op.results, -count):
                sources = [op.operands("initial")[place], op.regions[-1].yielded[place]]
                carried, *in_body = (region.params[place] for region in op.regions)
                yield carried, sources
                yield from ((param, [carried]) for param in in_body)  # a while loop's test takes it first
                yield result, [carried, *controls(op)]
