"""How dots use a tile, and what a loop can compute ahead of time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tileexplore.ir.core import Constant, Op, Value, free_values, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import is_pure
from tileexplore.ir.query.memory import storage
from tileexplore.ir.types import I64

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


def advance(loop: Op, value: Value) -> int | None:
    """What each iteration of a loop adds to an int64, if that is a constant."""
    step = loop.operand("step") if loop.name == "scf.for" else None
    if not isinstance(step, Constant):
        return None
    known: dict[Value, int | None] = dict.fromkeys(loop.region.params) | {loop.region.params[0]: step.value}
    for op in walk(loop.region.ops):
        known.update(
            dict.fromkeys([*op.results, *(param for region in op.regions for param in region.params)])
        )
        if (
            op.regions
            or not is_pure(op)
            or len(op.results) != 1
            or None in (moves := [known.get(a, 0) for a in op.args])
        ):
            continue
        factors = [arg.value for arg in op.args if isinstance(arg, Constant)]
        if not any(moves):
            known[op.result] = 0
        elif op.result.type == I64 and op.name in ("arith.add", "arith.sub"):
            known[op.result] = (moves[0] or 0) + (moves[1] or 0) * (1 if op.name == "arith.add" else -1)
        elif op.result.type == I64 and op.name == "arith.mul" and factors:
            known[op.result] = sum(filter(None, moves)) * factors[0]
    return known.get(value, 0)
