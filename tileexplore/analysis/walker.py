"""Runs the index arithmetic and control flow of Tile IR, and none of its data.

Scalars are Python's numbers, or None if they come from a tensor's contents.
A shared buffer is its byte address.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from tileexplore.ir.core import Constant, Op, Region, Value, definitions
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.host import MAX_BLOCKS, Placement
from tileexplore.ir.ops.views import slice_bounds
from tileexplore.ir.query.order import inputs_first
from tileexplore.ir.query.prune import controls
from tileexplore.ir.query.ranges import full_range
from tileexplore.linear.digits import OFFSET

STAGE_STEPS = ("ring.acquire", "ring.wait")  # each moves on to the next stage; a commit may have none
PLACING = ("tile.block_id", "tile.block_count", "tile.dim", "tile.locate")  # say where a block works
UNKNOWN_ITERATIONS = 32  # that a loop counts for, if data decides its length
_FEWEST_ITERATIONS = 4
_FAR_APART = 10_007  # a prime
_FULLY_SAMPLED_DEPTH = 2  # loops inside this many others get the fewest iterations
_OPS_PER_ITERATION = 1000  # past this budget, as in a deep nest, one iteration stands for each loop
# Python does these as the IR does, on integers that do not overflow, and ten times as fast as NumPy.
_QUICK: dict[str, Callable[..., int]] = {
    **{f"arith.{n}": getattr(operator, n) for n in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")},
    "arith.quot": lambda a, b: b and a // b,
    "arith.min": min,
    "arith.max": max,
    "arith.cast": int,
}


def _array(number: Any, value: Value) -> Any:
    return np.asarray(number, value.dtype.dtype)


def compute(op: Op, args: Sequence[Any]) -> Any:
    """An elementwise op on scalars."""
    dtype = op.result.dtype
    if op.name in _QUICK and not dtype.is_float and not op.operand("a").dtype.is_float:
        number, limits = _QUICK[op.name](*args), full_range(dtype)
        if limits.low <= number <= limits.high:
            return number
    return evaluate(op.name, list(map(_array, args, op.args)), dtype).item()


def trip_count(start: int, stop: int, step: int) -> int:
    return max(-((start - stop) // step), 0) if step else 0


def sample(count: int, limit: int) -> list[tuple[int, float]]:
    """Up to `limit` of the numbers under `count`, from both ends, each with how many it stands for."""
    if count <= limit:
        return [(number, 1.0) for number in range(count)]
    ends = limit // 4
    weight = (count - 2 * ends) / (limit - 2 * ends)
    first = [(number, 1.0 if number < ends else weight) for number in range(limit - ends)]
    return first + [(number, 1.0) for number in range(count - ends, count)]


def locate(number: Any, extents: Sequence[Any], order: str | int) -> list[Any]:
    """What `tile.locate` computes, for a number or an array of them."""
    if isinstance(order, str) or len(extents) < 2:
        indices = []
        for extent in extents if order == "column" else reversed(extents):
            number, index = divmod(number, extent)
            indices.append(index)
        return indices if order == "column" else indices[::-1]
    *outer, rows, columns = extents
    plane, place = divmod(number, rows * columns)
    group, within = divmod(place, order * columns)
    column, row = divmod(within, np.minimum(order, rows - group * order))
    return [*(locate(plane, outer, "row") if outer else ()), group * order + row, column]


class Walker:
    """Subclasses `observe` the ops. Up to `blocks` of each launch and `iterations` of each loop are run."""

    def __init__(self, module: Op, blocks: int, iterations: int) -> None:
        *functions, self.host = module.region.ops
        self.functions = {function.attrs["name"]: function for function in functions}
        self.defined_by = definitions(functions)
        self._loops = {op.loc for op in module.walk() if op.name == "scf.for"}
        self.most_blocks, self.most_iterations = blocks, iterations
        self.values: dict[Value, Any] = {}
        self.weight = 1.0  # how many executions the present one stands for
        self.certain = True  # no unknown condition leads here
        self.exact = True  # nothing has been left out or guessed so far
        self.launches = 0.0
        self.ops_left = blocks * iterations * _OPS_PER_ITERATION
        self.block = self.blocks = self.depth = 0
        self.ring_steps: dict[tuple[Value, str], int] = {}

    def observe(self, op: Op) -> None:
        """Sees each op of a block that is neither arithmetic nor control flow, before it runs."""

    def observe_arithmetic(self, op: Op) -> None:
        """Sees each elementwise op on tiles."""

    def choose_iterations(self, count: int) -> list[tuple[int, float]]:
        if self.ops_left < 0:
            return sample(count, 1)
        is_deep = self.depth >= _FULLY_SAMPLED_DEPTH
        return sample(
            count, max(self.most_iterations // 4, _FEWEST_ITERATIONS) if is_deep else self.most_iterations
        )

    def start(self, arguments: Sequence[Any]) -> None:
        """`arguments` are Placements and NumPy scalars."""
        self.run(self.host.region, [a if isinstance(a, Placement) else a.item() for a in arguments])

    def __getitem__(self, value: Value) -> Any:
        return value.value if type(value) is Constant else self.values.get(value)

    def elements(self, value: Value, known: dict[Value, Any] | None = None) -> Any:
        """A tile of indices, worked out only when asked for."""
        known = {} if known is None else known

        def operands(tile: Value) -> Sequence[Value]:
            op = self.defined_by.get(tile)
            return op.args if tile.is_tile and tile not in known and op and _is_index_math(op) else ()

        for each in inputs_first([value], operands):
            if not each.is_tile:
                known[each] = None if self[each] is None else _array(self[each], each)
            elif each not in known:
                op, args = self.defined_by.get(each), [known[arg] for arg in operands(each)]
                is_known = op and _is_index_math(op) and all(arg is not None for arg in args)
                known[each] = _tile(op, *args) if op and is_known else None
        return known[value]

    def scattered(self, value: Value, known: dict[Value, Any]) -> Any:
        """A tile of indices, as it would be if the tiles that it reads held numbers far apart.

        `known` is as `elements` left it. A scalar that is not known counts as 0.
        """

        def operands(tile: Value) -> Sequence[Value]:
            op = self.defined_by.get(tile)
            return op.args if tile.is_tile and known[tile] is None and op and _is_index_math(op) else ()

        found: dict[Value, Any] = {}
        for each in inputs_first([value], operands):
            if known[each] is not None:
                found[each] = known[each]
            elif args := operands(each):
                found[each] = _tile(self.defined_by[each], *(found[arg] for arg in args))
            else:
                numbers = np.arange(prod(each.shape)).reshape(each.shape) * _FAR_APART
                found[each] = numbers.astype(each.dtype.dtype)
        return found[value]

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(region.params, arguments, strict=True))
        self.ops_left -= len(region.ops)
        for op in region.body:
            if op.name not in ELEMENTWISE:
                results = self.execute(op) or [None] * len(op.results)
                self.values.update(zip(op.results, results, strict=True))
            elif op.result.is_scalar:
                args = [self[arg] for arg in op.args]
                self.values[op.result] = None if None in args else compute(op, args)
            else:
                self.observe_arithmetic(op)
        return [self[value] for value in region.yielded]

    @contextmanager
    def _weighted(self, factor: float, certain: bool = True, depth: int = 0) -> Iterator[None]:
        saved = self.weight, self.certain, self.depth
        self.weight, self.certain, self.depth = saved[0] * factor, saved[1] and certain, saved[2] + depth
        self.exact = self.exact and certain and factor == 1
        yield
        self.weight, self.certain, self.depth = saved

    def execute(self, op: Op) -> Sequence[Any] | None:
        match op.name:
            case "scf.if":
                return self._branch(op)
            case "scf.for":
                return self._loop(op)
            case "scf.while":
                return self._repeat(op)
            case "host.launch":
                self._launch(op)
                return None
            case "tile.shared.alloc":
                return [op.attrs["offset"]]
            case "tile.shared.view":
                return [self[op.operand("buffer")]]
            case "mesh.peer":
                return [self[op.operand("tensor")]]
            case "tile.subtensor" | "tile.choose":
                return [self._view(op)]
            case "tile.slot":
                buffer, index = op.args
                offset = buffer.layout.unswizzled().apply({0: self[index] or 0}, OFFSET)
                return [self[buffer] + offset * buffer.dtype.itemsize]
        self.observe(op)
        for region in op.regions:
            self.run(region)
        return self._numbers(op)

    def _numbers(self, op: Op) -> Sequence[Any] | None:
        if op.name in PLACING:
            return self.place(op, [self[arg] for arg in op.args])
        if op.name == "host.resident_blocks":  # so that each block of a persistent grid takes one tile
            return [MAX_BLOCKS]
        if op.name == "ring.new":
            self.ring_steps.update({(op.result, step): 0 for step in STAGE_STEPS})
        elif op.name in STAGE_STEPS:
            ring = op.operand("ring")
            self.ring_steps[ring, op.name] += 1
            return [(self.ring_steps[ring, op.name] - 1) % self.defined_by[ring].attrs["stages"]]
        return self.from_data(op) if len(op.results) == 1 and op.result.is_scalar else None

    def place(self, op: Op, args: Sequence[Any]) -> list[int]:
        """An op of PLACING, from the values of its operands."""
        if op.name == "tile.dim":
            (tensor,) = args
            return [tensor.shape[op.attrs["axis"]]]
        if op.name == "tile.locate":
            number, *extents = args
            return list(map(int, locate(number, extents, op.attrs["order"])))
        return [self.block if op.name == "tile.block_id" else self.blocks]

    def from_data(self, op: Op) -> list[Any] | None:
        """A scalar that comes out of memory or a tile. Only a tile of indices is known."""
        tile = self.elements(op.operand("tile")) if op.name == "tile.item" else None
        return None if tile is None else [tile.item()]

    def _view(self, op: Op) -> Any:
        """Where data decides, the first tensor stands for a choice, and all that it might be for a slice."""
        if op.name == "tile.choose":
            index, tensors = self[op.operand("index")], op.operands("tensors")
            self.exact = self.exact and index is not None
            return self[tensors[index if index in range(len(tensors)) else 0]]
        whole = self[op.operand("tensor")]
        address, shape = whole.address, list(whole.shape)
        for axis, start, length in slice_bounds(op, [self[bound] for bound in op.operands("bounds")]):
            address += (start or 0) * whole.strides[axis] * op.result.dtype.itemsize
            shape[axis] = shape[axis] - (start or 0) if length is None else length
            self.exact = self.exact and None not in (start, length)
        return whole._replace(address=address, shape=tuple(shape))

    def _launch(self, op: Op) -> None:
        self.blocks = min(self[op.operand("blocks")] or 0, MAX_BLOCKS)
        self.launches += self.weight if self.blocks else 0
        arguments = [self[arg] for arg in op.operands("arguments")]
        for block, weight in sample(self.blocks, self.most_blocks):
            self.block = block
            with self._weighted(weight):
                self.run(self.functions[op.attrs["function"]].region, arguments)

    def _branch(self, op: Op) -> list[Any] | None:
        if (condition := self[op.operand("condition")]) is not None:
            return self.run(op.regions[0 if condition else 1])
        # The compiler's own tests nearly always hold: those of a pipelined loop, and of an origin's sign.
        is_guard = op.loc in self._loops or any("purpose" in inner.attrs for inner in op.regions[1].ops)
        for region, weight in zip(op.regions, (1, 0) if is_guard else (0.5, 0.5), strict=True):
            with self._weighted(weight, certain=False):
                self.run(region)
        return None

    def _loop(self, op: Op) -> list[Any] | None:
        start, stop, step = (self[arg] for arg in controls(op))
        carried = [self[arg] for arg in op.operands("initial")]
        if start is None or stop is None or step is None:
            with self._weighted(UNKNOWN_ITERATIONS, certain=False, depth=1):
                self.run(op.region, [None] * len(op.region.params))
            return None
        count, expected = trip_count(start, stop, step), 0
        for number, weight in self.choose_iterations(count):
            if number != expected:
                carried = [None] * len(carried)
            with self._weighted(weight, depth=int("persistent" not in op.attrs)):
                carried, expected = self.run(op.region, [start + number * step, *carried]), number + 1
        return carried if expected == count else None

    def _repeat(self, op: Op) -> list[Any] | None:
        test, body = op.regions
        carried = [self[arg] for arg in op.args]
        for _ in self.choose_iterations(MAX_BLOCKS):
            (again,) = self.run(test, carried)
            if again is None:
                break
            if not again:
                return carried
            with self._weighted(1, depth=1):
                carried = self.run(body, carried)
        with self._weighted(1, certain=False, depth=1):
            self.run(body, [None] * len(carried))
        return None


_RESHAPES = ("tile.reshape", "tile.convert", "tile.pin")
_SPREADS = ("tile.splat", "tile.broadcast")


def _is_index_math(op: Op) -> bool:
    return op.name in ELEMENTWISE or op.name in (*_RESHAPES, *_SPREADS, "tile.arange", "tile.transpose")


def _tile(op: Op, *args: Any) -> Any:
    shape = op.result.shape
    if op.name in ELEMENTWISE:
        return np.broadcast_to(evaluate(op.name, args, op.result.dtype), shape)
    if op.name == "tile.arange":
        return np.arange(shape[0]).astype(op.result.dtype.dtype)
    (source,) = args
    if op.name == "tile.transpose":
        return source.transpose(op.attrs["order"])
    return np.broadcast_to(source, shape) if op.name in _SPREADS else source.reshape(shape)
