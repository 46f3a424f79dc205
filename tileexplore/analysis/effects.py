"""Kinds of op, read from the op table. A new op joins a kind by the operands and effects that it declares."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.ir.core import Op, Value, users, walk
from tileexplore.ir.ops import OPS, read_from

# Where in its tensor an op works: a window at an origin, or the elements that index tiles name.
WINDOWED = frozenset(name for name, info in OPS.items() if "origin" in info.places)
INDEXED = frozenset(name for name, info in OPS.items() if "indices" in info.places)

# Which way it moves them: into registers, out of registers, or between a tensor and a shared buffer.
LOADS = frozenset(name for name, info in OPS.items() if (info.reads, info.writes) == ("tensor", None))
STORES = frozenset(name for name, info in OPS.items() if info.writes == "tensor" and "tile" in info.places)
COPIES = frozenset(name for name, info in OPS.items() if {info.reads, info.writes} == {"tensor", "buffer"})
LOADS_AND_STORES = LOADS | STORES

PRODUCTS = frozenset(name for name, info in OPS.items() if {"a", "b", "acc"} <= info.places.keys())


def moved_tile(op: Op) -> Value:
    """The tile or scalar that a load gives or a store takes, or the buffer of a copy."""
    return op.result if op.name in LOADS else op.operand("tile" if op.name in STORES else "buffer")


def loads_run_ahead(functions: Sequence[Op]) -> set[Op]:
    """The loads from global memory that nothing waits for until the next iteration of their loop."""
    used_by = users(functions)
    bodies = [op.region for op in walk(functions) if op.name == "scf.for"]
    return {
        op
        for body in bodies
        for op in body.body
        if loads_from(op, "global") and set(used_by.get(op.result, ())) == {body.ops[-1]}
    }


def loads_from(op: Op, space: str) -> bool:
    """Whether it reads "global" or "shared" memory into registers."""
    tensor = read_from(op) if op.name in LOADS else None
    return tensor is not None and tensor.is_global == (space == "global")
