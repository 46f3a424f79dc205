"""How dots use a tile, and what a loop can compute ahead of time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tileexplore.ir.core import Constant, Op, Value, free_values, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import is_pure
from tileexplore.ir.query.memory import storage

SHAPE_OPS = ("tile.broadcast", "tile.reshape", "tile.transpose")
INDEX_OPS = (*ELEMENTWISE, *SHAPE_OPS, "tile.splat", "tile.arange")  # each thread runs them by itself
READ_OPS = ("tile.load", "tile.gather")


class OperandUse(NamedTuple):
    dot: Op
    operand: int  # 0 for a, 1 for b
    transposed: bool


def operand_uses(tile: Value, used_by: Mapping[Value, list[Op]]) -> Iterator[OperandUse]:
    """The dots that multiply it, as it is or transposed."""
    waiting = [(tile, False)]
    for value, transposed in waiting:
        for user in dict.fromkeys(used_by.get(value, ())):
            if user.name == "tile.transpose" and user.attrs["order"] == (1, 0):
                waiting.append((user.result, not transposed))
            elif user.name == "tile.dot":
                operands = enumerate(user.operands("a", "b"))
                yield from (OperandUse(user, k, transposed) for k, operand in operands if operand is value)


def only_feeds_dots(value: Value, used_by: Mapping[Value, list[Op]]) -> bool:
    return all(
        user.name == "tile.dot" and user.operand("acc") is not value for user in used_by.get(value, ())
    )


def is_global_read(op: Op) -> bool:
    return op.name in READ_OPS and op.operand("tensor").is_global


def may_run_early(op: Op, changing: Collection[Value | int]) -> bool:
    """Whether it is index arithmetic, or a read of a tensor that stays as it is."""
    if is_global_read(op):
        return storage(op.operand("tensor")) not in changing and "copy" not in op.attrs
    return op.name in INDEX_OPS or (is_pure(op) and not any(result.is_tile for result in op.results))


def index_slice(loop: Op, values: Sequence[Value], changing: Collection[Value | int]) -> list[Op] | None:
    """The loop's ops that compute these values, if they can do so for any iteration, ahead of time."""
    needed, wanted = [], set(values)
    for op in reversed(loop.region.body):
        if not wanted.isdisjoint(op.results):
            if not may_run_early(op, changing):
                return None
            needed.append(op)
            wanted.update(free_values([op]))
    return needed[::-1] if wanted.isdisjoint(loop.region.params[1:]) else None


def advance(loop: Op, value: Value, bits: int = 64) -> int | None:
    """What each iteration of a loop adds to an integer, modulo 2**bits, if that is a constant."""
    step = loop.operand("step") if loop.name == "scf.for" else None
    if not isinstance(step, Constant):
        return None
    known: dict[Value, int | None] = dict.fromkeys(loop.region.params) | {loop.region.params[0]: step.value}
    for op in walk(loop.region.ops):
        known.update(dict.fromkeys([*op.results, *(param for r in op.regions for param in r.params)]))
        moves = [known.get(arg, 0) for arg in op.args]
        if len(op.results) == 1 and not op.regions and is_pure(op) and None not in moves:
            known[op.result] = _advance_of(op, [move or 0 for move in moves], bits)
    return known.get(value, 0)


def _advance_of(op: Op, moves: Sequence[int], bits: int) -> int | None:
    if not any(moves):
        return 0
    if not (op.result.is_scalar and op.result.dtype.is_integer and 8 * op.result.dtype.itemsize >= bits):
        return None
    factors = [arg.value for arg in op.args if isinstance(arg, Constant)]
    match op.name:
        case "arith.add" | "arith.cast":
            return sum(moves)
        case "arith.sub":
            return moves[0] - moves[1]
        case "arith.mul" if factors:
            return sum(moves) * factors[0]
    return None
