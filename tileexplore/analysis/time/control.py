"""A function's index arithmetic, for many tiles at once, and how often each of its regions runs in each.

Values are NumPy arrays whose last axis goes over the tiles, or None where unknown data decides. Each is
worked out only when asked for, so a question about control flow skips nearly all of a kernel.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from math import prod
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.analysis.effects import COPIES, LOADS, moved_tile
from tileexplore.analysis.places import places, varying_in
from tileexplore.analysis.walker import locate
from tileexplore.errors import Location
from tileexplore.ir.core import Constant, Op, Region, Value, definitions, walk
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.host import Placement
from tileexplore.ir.ops import read_from
from tileexplore.ir.ops.views import arguments_behind, slice_bounds
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.ir.query.order import inputs_first
from tileexplore.passes.outline import is_tile_loop

ASSUMED_ITERATIONS = 8  # at least, of a loop whose length is not known
_MOST_REPEATS = 512  # of a while loop
_INNER_SAMPLES = 6  # iterations that stand for all but a loop's first and last
_MOST_SAMPLES = 2**17  # over all tiles and loops


class Control:
    """`numbers` are those of some of a launch's `tiles`. `arguments` are Placements and scalars."""

    def __init__(self, function: Op, arguments: Sequence[Any], numbers: Any, tiles: int) -> None:
        self.function, self.numbers, self.tiles = function, np.asarray(numbers), tiles
        self.defined_by = definitions([function])
        loops = (op for op in function.walk() if op.name == "scf.for")
        self.initial = {  # of what each carries
            param: value
            for op in loops
            for param, value in zip(op.region.params[1:], op.operands("initial"), strict=True)
        }
        self.guessed: dict[Location | None, Any] = {}  # each loop's assumed length, and branch's side
        self._sides: dict[Op, Any] = {}
        self.read: set[Value] = set()  # the tensors whose contents have been of use
        self.known: dict[Value, Any] = {
            param: np.asarray(given, param.dtype.dtype) if param.is_scalar and given is not None else given
            for param, given in zip(function.region.params, arguments, strict=True)
        }

    def of_tile(self, number: int) -> Control:
        one = copy(self)
        one.numbers, one.known = np.asarray(number), {p: self.known[p] for p in self.function.region.params}
        return one

    def given(self, values: Iterable[Value], numbers: Iterable[Any]) -> Control:
        """Inside a loop. It must come from the scope round that loop."""
        inner = copy(self)
        inner.known = self.known | {
            value: None if number is None else np.asarray(number).astype(value.dtype.dtype)
            for value, number in zip(values, numbers, strict=True)
        }
        return inner

    def __getitem__(self, value: Value) -> Any:
        if type(value) is Constant:
            return np.asarray(value.value, value.dtype.dtype)
        if value not in self.known:
            for each in inputs_first([value], self._inputs):
                if each not in self.known:
                    op = self.defined_by.get(each)
                    self.known[each] = self._evaluate(op, each) if op and not each.is_tile else None
        return self.known[value]

    def _inputs(self, value: Value) -> Sequence[Value]:
        op = None if value in self.known or value.is_tile else self.defined_by.get(value)
        return [arg for arg in op.args if type(arg) is not Constant] if op and not op.regions else ()

    def _evaluate(self, op: Op, value: Value) -> Any:
        if op.name in ("tile.subtensor", "tile.choose", "mesh.peer"):
            return self._view(op)
        if op.name == "scf.if" and value.is_scalar:
            sides = (region.yielded[op.results.index(value)] for region in op.regions)
            name, args = "arith.select", [self[arg] for arg in (*op.args, *sides)]
        else:
            name, args = op.name, [] if op.regions else [self[arg] for arg in op.args]
        if any(arg is None for arg in args):
            return None
        if name in ELEMENTWISE:
            return evaluate(name, args, value.dtype)
        found = self._placed(op, value, args)
        return None if found is None else np.asarray(found).astype(value.dtype.dtype)

    def _placed(self, op: Op, value: Value, args: Sequence[Any]) -> Any:
        match op.name:
            case "tile.block_id":
                return self.numbers
            case "tile.block_count":
                return self.tiles
            case "tile.dim":
                return args[0].shape[op.attrs["axis"]]
            case "tile.locate":
                extents = [np.maximum(extent, 1) for extent in args[1:]]
                return locate(args[0], extents, op.attrs["order"])[op.results.index(value)]
            case "tile.load" if isinstance(tensor := args[0], Placement) and tensor.contents:
                self.read.add(op.operand("tensor"))
                data, origin = np.frombuffer(tensor.contents, value.dtype.dtype), args[1:-1]
                inside = [(at >= 0) & (at < extent) for at, extent in zip(origin, tensor.shape, strict=True)]
                place = np.ravel_multi_index(tuple(origin), tensor.shape, mode="clip") if origin else 0
                return np.where(np.all(np.broadcast_arrays(*inside), axis=0), data[place], args[-1])
        return None

    def _view(self, op: Op) -> Any:
        """The first tensor stands for a choice. A slice whose length is unknown has none."""
        whole = self[next(arg for arg in op.args if arg.is_global)]
        shape = list(whole.shape)
        if op.name == "tile.subtensor":
            for axis, _, length in slice_bounds(op, op.operands("bounds")):
                shape[axis] = self[length]
        return whole._replace(shape=tuple(shape), contents=None)

    def bytes_of(self, tensor: Value) -> int:
        """Of the arguments behind it."""
        roots = arguments_behind(self._own(tensor), self.defined_by)
        return sum(prod(self[self._own(root)].shape) * root.dtype.itemsize for root in roots)

    def _own(self, tensor: Value) -> Value:
        op = self.defined_by.get(tensor)
        return op.operand("tensor") if op and op.name == "mesh.peer" else tensor

    def condition(self, branch: Op) -> Any:
        """Where it is unknown, the side with more to do is taken. Every role must take the same.

        But a test of floats that does not change along a loop most likely guards against a rare case.
        """
        if (holds := self[test := branch.operand("condition")]) is not None:
            return holds
        if branch in self._sides:
            return self._sides[branch]
        sizes = [[op.name.startswith("ring.") for op in walk(side.ops)] for side in branch.regions]
        is_longer = (any(sizes[0]), len(sizes[0])) >= (any(sizes[1]), len(sizes[1]))
        loop = next(place.loop for place in places(self.function) if place.op is branch)
        is_rare = self._compares_floats(test) and not (loop and test in varying_in(loop))
        self.guessed[branch.loc] = "shorter" if is_rare else "longer"
        return self._sides.setdefault(branch, np.asarray(is_longer != is_rare))

    def _compares_floats(self, test: Value) -> bool:
        args = op.args if (op := self.defined_by.get(test)) and op.name in ELEMENTWISE else ()
        return any(
            arg.dtype.is_float or (arg.dtype is dtypes.bool and self._compares_floats(arg)) for arg in args
        )

    def trips(self, loop: Op) -> tuple[Any, Any, Any]:
        """Its first index, its step and its count of iterations."""
        if loop.name == "scf.while":
            return None, 0, self._repeats(loop)
        if is_tile_loop(loop):
            return self.numbers, 0, 1
        start, stop, step = map(self.__getitem__, loop.operands("start", "stop", "step"))
        if start is None or step is None:
            return None, 0, self._assumed(loop)
        stop = self._assumed(loop) * step if stop is None else stop
        count = -((start.astype(np.int64) - stop) // np.where(step, step, 1))
        return start, step, np.maximum(count, 0)

    def inside(self, loop: Op, start: Any, step: Any, iteration: Any) -> Control:
        if start is None:
            return self
        return self.given(loop.region.params[:1], [start + np.asarray(iteration, np.int64) * step])

    def _repeats(self, loop: Op) -> Any:
        """A test that is known in part, as that of a loop with a `break`, counts by that part."""
        (test, body), count, going = loop.regions, np.asarray(0), np.asarray(True)
        scalars = [k for k, initial in enumerate(loop.args) if initial.is_scalar]
        carried = [self[initial] for initial in loop.args if initial.is_scalar]
        for _ in range(_MOST_REPEATS):
            inner = self.given([side.params[k] for side in (test, body) for k in scalars], carried * 2)
            if (again := inner._known_part(test.yielded[0])) is None:
                return self._assumed(loop)
            if not (going := going & again).any():
                break
            count, carried = count + going, [inner[body.yielded[k]] for k in scalars]
        return count

    def _known_part(self, test: Value) -> Any:
        op = self.defined_by.get(test)
        if self[test] is None and op and op.name == "arith.and":
            return next((part for part in map(self._known_part, op.args) if part is not None), None)
        return self[test]

    def _assumed(self, loop: Op) -> int:
        """Enough for the launch to read once the tensors that the loop reads, in whichever role."""
        if not isinstance(self.guessed.get(loop.loc), int):
            twins = (op for op in self.function.walk() if op.regions and op.loc == loop.loc)
            reads = {op for twin in twins for op in twin.walk() if op.name in (*LOADS, *COPIES)}
            sizes = [
                (self.bytes_of(tensor), tile_bytes(moved_tile(op)))
                for op in reads
                if (tensor := read_from(op)) and tensor.is_global
            ]
            whole, each = max(sizes, default=(0, 1), key=lambda size: size[::-1])
            self.guessed[loop.loc] = max(round(whole / each / self.tiles), ASSUMED_ITERATIONS)
        return self.guessed[loop.loc]


def executions(control: Control) -> Mapping[Region, Any]:
    """For each region of its function, an array by tile."""
    counts: dict[Region, Any] = defaultdict(lambda: np.zeros(len(control.numbers)))

    def visit(region: Region, scope: Control, weight: Any) -> None:
        counts[region] += weight.reshape(-1, weight.shape[-1]).sum(0)
        for op in (op for op in region.ops if op.regions and weight.any()):
            if op.name == "scf.if":
                holds = scope.condition(op)
                for side, taken in zip(op.regions, (holds, ~holds), strict=True):
                    visit(side, scope, weight * taken)
            elif op.name == "tile.roles":
                for side in op.regions:
                    visit(side, scope, weight)
            else:
                start, step, count = scope.trips(op)
                iteration, share = 0, count
                if any(inner.regions for inner in op.regions[-1].ops) and np.any(count > 1):
                    iteration, share = _samples(count, weight)
                visit(op.regions[-1], scope.inside(op, start, step, iteration), weight * share)

    visit(control.function.region, control, np.ones(len(control.numbers)))
    return counts


def _samples(count: Any, weight: Any) -> tuple[Any, Any]:
    """Iterations along a new first axis, with how many each stands for. The two ends often differ."""
    if weight.size * _INNER_SAMPLES > _MOST_SAMPLES:
        return count // 2, count
    count, parts = np.broadcast_to(count, weight.shape), (np.arange(_INNER_SAMPLES) + 0.5) / _INNER_SAMPLES
    between = np.maximum(count - 2, 0)
    iterations = [0 * count, *(1 + (place * between).astype(np.int64) for place in parts), count - 1]
    return np.stack(iterations), np.stack([count > 0, *[between / _INNER_SAMPLES] * len(parts), count > 1])
