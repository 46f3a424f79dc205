"""Which elements each tile of a grid touches, from a run of Graph IR that works out addresses alone.

The reference interpreter runs tiles one after another, and a GPU may happen to, so a race can give right
numbers on both. It shows in the addresses whatever the order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tileexplore.bench.checking.dataflow import READS, WRITES, Dataflow, controls_of, indices_of, tensor_of
from tileexplore.errors import TileError
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.ops import written_to
from tileexplore.ir.ops.views import VIEW_OPS, slice_bounds
from tileexplore.ir.query.memory import window_of
from tileexplore.runtime.arguments.facts import memory_groups
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.sim.reference import TileInterpreter

Tile = tuple[int, tuple[int, ...]]  # the number of a launch, and an index of its grid
MOST_TILES, _MOST_OPS = 4096, 400_000  # that a search for races looks at
_VERBS = {"read": "reads", "write": "writes"}


class TileRunner(TileInterpreter):
    """The reference interpreter, for a choice of tiles."""

    def __init__(self) -> None:
        super().__init__()
        self.launches = 0
        self.tile: Tile | None = None

    def indices(self, extents: Sequence[int]) -> Iterator[tuple[int, ...]]:
        return itertools.product(*map(range, extents))

    def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.name != "tile.grid" or self.tile:
            return super().execute(op, args)
        self.launches += 1
        for index in self.indices(list(map(int, args))):
            self.tile = self.launches, index
            pairs = zip(index, op.region.params, strict=True)
            self.run(op.region, [np.asarray(number, param.dtype.dtype) for number, param in pairs])
        self.tile = None
        return []


class _Touch(NamedTuple):
    tile: Tile | None  # None outside a grid
    kind: str  # "read", "write", or how an atomic combines
    position: int
    elements: tuple[Any, ...]  # a NumPy index


class _Ended(Exception):
    """With the race, if one was found."""


class _Addresses(TileRunner):
    """Runs only what the accesses to written tensors depend on, and gives those to `touch`."""

    def __init__(self, module: Op) -> None:
        super().__init__()
        self.flow = flow = Dataflow(module)
        written = {
            alias for op in flow.accesses if op.name in WRITES for alias in flow.aliases(tensor_of(op))
        }
        self.watched = {op for op in flow.accesses if not written.isdisjoint(flow.aliases(tensor_of(op)))}
        self.views = {op.result: op for op in flow.ops if op.name in VIEW_OPS}
        seeds = [index for op in self.watched for index in indices_of(op)]
        seeds += [arg for op in self.views.values() for arg in op.args if arg.is_scalar]
        seeds += [
            op.operand("tile")
            for op in self.watched
            if op.name == "tile.scatter" and "combine" not in op.attrs
        ]
        around = [op for op in flow.ops if any(inner in self.watched for inner in op.walk())]
        self.needed = flow.behind([*seeds, *(value for op in around for value in controls_of(op))])
        self.kept = {op for op in flow.ops if any(i in self.watched or self._computes(i) for i in op.walk())}
        self.needs_data = any(param in self.needed and not param.is_scalar for param in flow.params)
        self.needs_all_tiles = not written.isdisjoint(self.needed)
        self.ops_left = math.inf

    def _computes(self, op: Op) -> bool:
        targets = [written_to(op)] if op.name in (*WRITES, "tile.cp_async") else op.results
        return not self.needed.isdisjoint(targets)

    def start(self, arguments: Sequence[Any]) -> None:
        with np.errstate(all="ignore"):
            self.call(self.flow.function, arguments)

    def touch(self, op: Op, touch: _Touch, values: Any) -> None:
        """`values` are those that a plain scatter writes."""
        raise NotImplementedError

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(region.params, arguments, strict=True))
        self.ops_left -= 1
        for op in filter(self.kept.__contains__, region.body):
            self.ops_left -= 1
            args = list(map(self._get, op.args))
            if op in self.watched:
                self._watch(op, args)
            if op.regions or self._computes(op):
                self.values.update(zip(op.results, self._step(op, args), strict=True))
        if self.ops_left < 0:
            raise _Ended
        return list(map(self._get, region.yielded))

    def _get(self, value: Value) -> Any:
        return super()._get(value) if type(value) is Constant else self.values.get(value)

    def _extent_of(self, tensor: Value) -> tuple[int, list[int], list[int]]:
        """The position of the argument behind a tensor, where in that it starts, and its shape."""
        if (view := self.views.get(tensor)) is None:
            shape = list(self._get(tensor).shape)
            return self.flow.params.index(tensor), [0] * len(shape), shape
        if view.name == "tile.choose":
            index, tensors = int(self._get(view.operand("index"))), view.operands("tensors")
            position, starts, shape = self._extent_of(tensors[index % len(tensors)])
            return position, starts, [extent * (0 <= index < len(tensors)) for extent in shape]
        position, starts, shape = self._extent_of(view.operand("tensor"))
        for axis, start, length in slice_bounds(view, [int(self._get(b)) for b in view.operands("bounds")]):
            starts[axis], shape[axis] = start, length
        return position, starts, shape

    def _watch(self, op: Op, args: Sequence[Any]) -> None:
        position, starts, shape = self._extent_of(tensor_of(op))
        indices, values = list(map(self._get, indices_of(op))), None
        if "axes" in op.attrs:
            extents = dict(zip(op.attrs["axes"], window_of(op).tile.shape, strict=True))
            ends = (
                (starts[axis] + min(max(at + step, 0), shape[axis]) for step in (0, extents.get(axis, 1)))
                for axis, at in enumerate(map(int, indices))
            )
            elements = (*(slice(*pair) for pair in ends), ...)
        else:
            *indices, live = indices
            for index, extent in zip(indices, shape, strict=True):
                live = live & (index >= 0) & (index < extent)
            elements = tuple(start + index[live] for start, index in zip(starts, indices, strict=True))
            values = args[-1][live] if op.name == "tile.scatter" and "combine" not in op.attrs else None
        kind = "read" if op.name in READS else op.attrs.get("combine") or op.attrs.get("update", "write")
        self.touch(op, _Touch(self.tile, kind, position, elements), values)


def _shadows(values: Sequence[Any], dtype: Any) -> dict[int, Any]:
    """Zeros of each tensor's shape, which overlap as the tensors do. Untouched pages take no memory."""
    placed = [replace(v, has_data=True) if isinstance(v, Tensor) else v for v in values]
    found = {p: np.zeros(v.shape, dtype) for p, v in enumerate(placed) if isinstance(v, Tensor)}
    for group in (group for group in memory_groups(placed) if len(group.members) > 1):
        unit = min(placed[position].dtype.itemsize for position in group.members)
        memory = np.zeros((group.stop - group.start) // unit, dtype)
        for position in group.members:
            tensor = placed[position]
            offset = (tensor.address - group.start) // unit * memory.itemsize
            strides = [stride * tensor.dtype.itemsize // unit * memory.itemsize for stride in tensor.strides]
            found[position] = np.ndarray(tensor.shape, dtype, memory, offset, strides)
    return found


class _Races(_Addresses):
    def __init__(self, module: Op, values: Sequence[Any]) -> None:
        super().__init__(module)
        self.placed, self.ops_left = values, _MOST_OPS
        self.tiles: list[tuple[int, ...]] = []
        self.first: dict[str, dict[int, Any]] = {}  # for each kind of touch, the count of tiles at the first

    def indices(self, extents: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """Of a large grid, the tiles at both ends of each axis."""
        self.tiles, self.first, most = [], {}, MOST_TILES
        while math.prod(min(extent, most) for extent in extents) > MOST_TILES and most > 2:
            most //= 2
        axes = [
            range(min(n, _MOST_OPS))
            if n <= most or self.needs_all_tiles
            else [*range(most // 2), *range(n - most // 2, n)]
            for n in extents
        ]
        for index in itertools.product(*axes):
            self.tiles.append(index)
            yield index

    def touch(self, op: Op, touch: _Touch, values: Any) -> None:
        if not touch.tile:
            return
        own, tensor = len(self.tiles), self.flow.params[touch.position]
        if touch.kind not in self.first:
            self.first[touch.kind] = _shadows(self.placed, np.int32)
        for kind, shadows in self.first.items():
            seen = shadows[touch.position][touch.elements]
            is_fresh = not seen.any()
            may_clash = not is_fresh and (kind != touch.kind or kind == "write")
            if may_clash and (clashes := np.flatnonzero((seen != 0) & (seen != own))).size:
                other = self.tiles[seen.flat[clashes[0]] - 1]
                raise _Ended(
                    f"tiles race: tile {list(other)} {_VERBS.get(kind, 'updates')} "
                    f"{_element(tensor, touch, seen.shape, clashes[0])}, and tile {list(touch.tile[1])} "
                    f"{_VERBS.get(touch.kind, 'updates')} it{_at(op)}"
                )
            if kind == touch.kind:
                shadows[touch.position][touch.elements] = own if is_fresh else np.where(seen, seen, own)
        if values is not None and touch.elements:
            order = np.lexsort(touch.elements)
            repeated = np.logical_and.reduce([np.diff(index[order]) == 0 for index in touch.elements])
            raw = values[order].view(f"u{values.itemsize}")
            if (clashes := order[1:][repeated & (raw[1:] != raw[:-1])]).size:
                element = _element(tensor, touch, values.shape, clashes[0])
                raise _Ended(f"threads race: a scatter writes different values to {element}{_at(op)}")


def _element(tensor: Value, touch: _Touch, shape: tuple[int, ...], number: Any) -> str:
    if touch.elements[-1] is ...:
        within = np.unravel_index(number, shape)
        index = [part.start + step for part, step in zip(touch.elements, within, strict=False)]
    else:
        index = [part[number] for part in touch.elements]
    return f"{tensor.name}[{', '.join(map(str, index))}]"


def _at(op: Op) -> str:
    return f" at line {op.loc.line}" if op.loc else ""


def find_race(module: Op, values: Sequence[Any], arrays: Callable[[], Sequence[Any]]) -> str | None:
    """`values` are Tensors and scalars. `arrays` gives copies of them, and is called only if data steers."""
    races = _Races(module, values)
    blanks = [np.broadcast_to(0, value.shape) if isinstance(value, Tensor) else value for value in values]
    try:
        with suppress(TileError):  # which the run that checks its outputs reports
            races.start(arrays() if races.needs_data else blanks)
    except _Ended as ended:
        return str(ended) or None
    return None


class _Log(_Addresses):
    def __init__(self, module: Op) -> None:
        super().__init__(module)
        self.touches: list[_Touch] = []

    def touch(self, op: Op, touch: _Touch, values: Any) -> None:
        self.touches.append(touch)


def tiles_behind(
    module: Op, values: Sequence[Any], arrays: Sequence[Any], position: int, elements: Any
) -> set[Tile | None]:
    """The tiles that must run to give these elements of one output, counted in row-major order."""
    log, wanted, tiles = _Log(module), _shadows(values, bool), set()
    log.start(arrays)
    wanted[position].flat[elements] = True
    for tile, group in itertools.groupby(reversed(log.touches), lambda touch: touch.tile):
        touches = list(group)
        if not tile or any(t.kind != "read" and wanted[t.position][t.elements].any() for t in touches):
            tiles.add(tile)
            for touch in (touch for touch in touches if touch.kind == "read"):
                wanted[touch.position][touch.elements] = True
    return tiles
