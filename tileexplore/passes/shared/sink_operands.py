"""Stores each dot's operand only when its dot comes, if shared memory cannot hold them all at once.

    store %q_shared, %q                  store %q_shared, %q
    store %v_shared, %v           ->     %s = tile.dot %q_shared, ...
    %s = tile.dot %q_shared, ...         store %v_shared, %v
    %o = tile.dot ..., %v_shared         %o = tile.dot ..., %v_shared

Their buffers can then share bytes, at the price of registers and barriers. It is for chips with no
asynchronous copy, whose operands all come through registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.ir.core import Op, Region, Value, free_values
from tileexplore.ir.query.memory import tile_bytes
from tileexplore.passes.context import Context


def sink_operands(function: Op, context: Context) -> Op:
    buffers = {op.result for op in function.walk() if op.attrs.get("role") == "operand"}
    if (
        context.target.has("cp.async")
        or sum(map(tile_bytes, buffers)) <= context.target.shared_bytes_per_block
    ):
        return function
    return function.with_body(_sunk(function.region.ops, buffers))


def _sunk(ops: Sequence[Op], buffers: set[Value]) -> tuple[Op, ...]:
    waiting: dict[Value, list[Op]] = {}  # each buffer's allocation and store
    found: list[Op] = []
    for op in ops:
        if op.name == "tile.shared.alloc" and op.result in buffers:
            waiting[op.result] = [op]
        elif op.name == "tile.store" and op.operand("tensor") in waiting:
            waiting[op.operand("tensor")].append(op)
        else:
            found += [early for value in free_values([op]) for early in waiting.pop(value, ())]
            regions = tuple(Region(each.params, _sunk(each.ops, buffers)) for each in op.regions)
            found.append(replace(op, regions=regions) if regions else op)
    return tuple(found)
