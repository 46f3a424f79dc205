"""Appends ops of CUDA Tile IR. Its values take Python's operators, and broadcast as NumPy's do."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.codegen.tileir.dialect import Block, Node, Result, Shape, Tile, Type
from tileexplore.dtypes import DType
from tileexplore.errors import Location

_SIGNED = ("divi", "remi", "maxi", "mini", "shri")


def padded(shape: Sequence[int]) -> Shape:
    return tuple(1 << (extent - 1).bit_length() for extent in shape)


def signedness(dtype: DType) -> str:
    return "signed" if dtype.kind == "int" else "unsigned"


def _operator(name: str, swapped: bool = False) -> Callable[[Var, Any], Var]:
    return lambda a, b: a.out.binary(name, *((b, a) if swapped else (a, b)))


def _comparison(predicate: str) -> Callable[[Var, Any], Var]:
    return lambda a, b: a.out.compare(predicate, a, b)


@dataclass(eq=False)
class Var(Result):
    """Its operators are the hardware's: division truncates, and is undefined by 0, as are long shifts."""

    out: Builder
    number: Any = None  # in every element of a constant

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __truediv__, __mod__ = _operator("mul"), _operator("div"), _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    eq, ne = _comparison("eq"), _comparison("ne")

    def __invert__(self) -> Var:
        return self ^ -1

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.loc: Location | None = None
        self._known: ChainMap[object, Var] = ChainMap()

    def emit(
        self, name: str, types: Sequence[Type], *operands: Var, blocks: Sequence[Block] = (), **fields: Any
    ) -> list[Var]:
        results = [Var(type, self) for type in types]
        self.nodes.append(Node(name, results, {"operands": operands, **fields}, blocks, self.loc))
        return list(results)

    def value(self, name: str, type: Type, *operands: Var, **fields: Any) -> Var:
        """A pure op, which is written once in a scope."""
        if (key := (name, type, operands, *fields.items())) not in self._known:
            (self._known[key],) = self.emit(name, [type], *operands, **fields)
        return self._known[key]

    def block(self, types: Sequence[Type], fill: Callable[..., Sequence[Var]], end: str = "yield") -> Block:
        """`fill` takes the parameters, and gives the operands of the op that ends it."""
        outer = self.nodes, self._known, self.loc
        self.nodes, self._known = [], self._known.new_child()
        block = Block([Var(type, self) for type in types], self.nodes)
        handed = fill(*block.params)
        self.loc = outer[2]
        self.emit(end, [], *handed)
        self.nodes, self._known, self.loc = outer
        return block

    def branch(self, condition: Var, *arms: Callable[[], Sequence[Var]]) -> list[Var]:
        blocks = [self.block([], arm) for arm in arms]
        return self.emit("if", [each.type for each in blocks[0].nodes[-1].inputs()], condition, blocks=blocks)

    def count(self, bounds: Sequence[Var], initial: Sequence[Var], body: Callable[..., Any]) -> list[Var]:
        """A loop over a start, a stop and a positive step. `body` takes the index and the carried values."""
        types = [each.type for each in initial]
        block = self.block([bounds[0].type, *types], body, "continue")
        return self.emit("for", types, *bounds, *initial, blocks=[block])

    def repeat(self, initial: Sequence[Var], body: Callable[..., Any]) -> list[Var]:
        """A loop whose body calls `leave_unless`."""
        types = [each.type for each in initial]
        return self.emit("loop", types, *initial, blocks=[self.block(types, body, "continue")])

    def leave_unless(self, condition: Var, final: Sequence[Var]) -> None:
        self.emit("if", [], condition, blocks=[self.block([], list), self.block([], lambda: final, "break")])

    def constant(self, number: Any, dtype: DType, shape: Shape = ()) -> Var:
        with np.errstate(over="ignore"):
            held = np.asarray(number).astype(dtype.dtype)
        data = bytes([255 * bool(held)]) if dtype is dtypes.bool else held.tobytes()
        var = self.value("constant", Tile(dtype, shape), data=data)
        var.number = held.item()
        return var

    def reshape(self, tile: Var, shape: Shape) -> Var:
        return tile if tile.shape == shape else self.value("reshape", replace(tile.type, shape=shape), tile)

    def permute(self, tile: Var, order: Sequence[int]) -> Var:
        if list(order) == sorted(order):
            return tile
        type = replace(tile.type, shape=tuple(tile.shape[axis] for axis in order))
        return self.value("permute", type, tile, order=tuple(order))

    def spread(self, tile: Var, shape: Shape) -> Var:
        if tile.number is not None:
            return self.constant(tile.number, tile.dtype, shape)
        tile = self.reshape(tile, (1,) * (len(shape) - len(tile.shape)) + tile.shape)
        return tile if tile.shape == shape else self.value("broadcast", replace(tile.type, shape=shape), tile)

    def places(self, shape: Shape, axis: int, dtype: DType = dtypes.int32) -> Var:
        """0, 1, 2, ... along one axis of a tile of this shape, with an extent of 1 on the others."""
        ramp = self.value("iota", Tile(dtypes.int32, (shape[axis],)))
        return self.reshape(
            self.resized(ramp, dtype), tuple(n if k == axis else 1 for k, n in enumerate(shape))
        )

    def resized(self, whole: Var, dtype: DType) -> Var:
        """An integer or a bool, as an integer of this dtype."""
        old, type = whole.dtype, Tile(dtype, whole.shape)
        if old is dtype:
            return whole
        if whole.number is not None:
            return self.constant(int(whole.number), dtype, whole.shape)
        if old is dtypes.bool or old.itemsize < dtype.itemsize:
            return self.value("exti", type, whole, signedness=signedness(old))
        return self.value("trunci" if old.itemsize > dtype.itemsize else "bitcast", type, whole)

    def bitcast(self, tile: Var, dtype: DType) -> Var:
        return tile if tile.dtype is dtype else self.value("bitcast", Tile(dtype, tile.shape), tile)

    def alike(self, *operands: Any, shape: Shape = ()) -> list[Var]:
        """At one shape. Plain numbers take the others' dtype."""
        tiles = [each for each in operands if isinstance(each, Var)]
        shape = np.broadcast_shapes(shape, *(tile.shape for tile in tiles))
        return [
            self.spread(each, shape) if isinstance(each, Var) else self.constant(each, tiles[0].dtype, shape)
            for each in operands
        ]

    def unary(self, name: str, a: Var, **fields: Any) -> Var:
        return self.value(name, a.type, a, **fields)

    def binary(self, name: str, *operands: Any) -> Var:
        a, b = self.alike(*operands)
        name += "f" if a.dtype.is_float else "i"
        if b.number == {"addi": 0, "subi": 0, "muli": 1, "divi": 1}.get(name, "none"):
            return a
        if name == "addi" and a.number == 0:
            return b
        fields: dict[str, Any] = {"signedness": signedness(a.dtype)} if name in _SIGNED else {}
        fields |= {"divi": {"rounding": "zero"}}.get(name, {})
        return self.value(name, a.type, a, b, keeps_nan=name in ("maxf", "minf"), **fields)

    def compare(self, predicate: str, *operands: Any) -> Var:
        a, b = self.alike(*operands)
        type = Tile(dtypes.bool, a.shape)
        if a.dtype.is_float:
            nan = "unordered" if predicate == "ne" else "ordered"
            return self.value("cmpf", type, a, b, predicate=predicate, nan=nan)
        return self.value("cmpi", type, a, b, predicate=predicate, signedness=signedness(a.dtype))

    def select(self, condition: Var, *choices: Any) -> Var:
        a, b = self.alike(*choices, shape=condition.shape)
        return self.value("select", a.type, self.spread(condition, a.shape), a, b)

    def every(self, conditions: Sequence[Var]) -> Var | None:
        """None if there are none."""
        *others, last = conditions or [None]  # type: ignore[list-item]
        return (self.every(others) & last) if others else last  # type: ignore[operator]

    def unpadded(self, shape: Shape, axes: Sequence[int] | None = None) -> list[Var]:
        """For each of these axes that is padded, which of its places the user's tile has."""
        whole, axes = padded(shape), range(len(shape)) if axes is None else axes
        return [self.places(whole, axis) < shape[axis] for axis in axes if whole[axis] != shape[axis]]


def prune(block: Block, used: set[Result]) -> None:
    """Drops the ops without effects whose results nothing uses."""
    kept = []
    for node in reversed(block.nodes):
        is_pure = node.results and not node.blocks and not node.name.endswith("_tko")
        if not is_pure or not used.isdisjoint(node.results):
            kept.append(node)
            used.update(node.inputs())
            for inner in node.blocks:
                prune(inner, used)
    block.nodes[:] = reversed(kept)
