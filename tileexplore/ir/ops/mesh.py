"""Ops that reach other ranks, and ops by which blocks synchronise, on one GPU or across several.

An `order` is relaxed, acquire, release or acq_rel, and a `scope` is block, gpu or system, as in PTX.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from tileexplore.ir.core import Op
from tileexplore.ir.ops.table import OpInfo, legal_in

COMPARISONS = {"==": "eq", "!=": "ne", ">": "gt", ">=": "ge", "<": "lt", "<=": "le"}
# A flag's next value, before it wraps. "cas" writes only if the flag holds what is expected.
COMBINES: dict[str, Callable[[int, int], int]] = {
    "set": lambda old, new: new,
    "add": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "cas": lambda old, new: new,
}
SCOPES = ("block", "gpu", "system")
ACQUIRES, RELEASES = ("acquire", "acq_rel"), ("release", "acq_rel")
COLLECTIVES = ("mesh.all_gather", "mesh.clear", "mesh.reduce_scatter", "mesh.all_reduce")
# A `purpose` names the barrier or quiet that an op is a part of.
_ORDERING = "order scope purpose?"


def _element_rule(op: Op) -> str | None:
    flags, *rest = op.args
    values = [*rest[len(flags.shape) :], *op.results]
    expected = {"sync.read": 1, "sync.signal": 1, "sync.wait": 2, "sync.atomic": 3}[op.name]
    if len(values) != expected:
        return f"the index needs {len(flags.shape)} numbers"
    return None if all(value.dtype is flags.dtype for value in values) else f"values must be {flags.dtype}"


def _copy_rule(op: Op) -> str | None:
    target, source, *origins = op.args
    if len(origins) != len(target.shape) + len(source.shape):
        return "it needs the target's origin, then the source's"
    if not len(op.attrs["shape"]) == len(op.attrs["target_axes"]) == len(op.attrs["source_axes"]):
        return "each extent of the window needs an axis of both tensors"
    return None if target.dtype is source.dtype else "the tensors need one dtype"


BLOCK_OPS = [
    OpInfo(
        "mesh.peer",
        "tensor:mesh rank:int",
        "peer:mesh",
        "One rank's copy of a symmetric tensor. It has no elements if that is not one of the `ranks`.",
        "ranks",
    ),
    OpInfo(
        "mesh.copy",
        "target:global source:global origins:int*",
        "",
        "A put or get of a window, by the block or by one warp. It skips elements outside either tensor. "
        "Unless it is `blocking`, it is complete only after a later fence, quiet or release.",
        "shape target_axes source_axes scope blocking vector? warp?",
        reads="source",
        writes="target",
        rule=_copy_rule,
    ),
    OpInfo(
        "sync.signal",
        "flags:global index:int* value:int",
        "",
        "Sets a flag, or adds to it, once for the block; or, with `warp`, for the warp of the put before it.",
        f"combine warp? {_ORDERING}",
        writes="flags",
        ordered=True,
        rule=_element_rule,
    ),
    OpInfo(
        "sync.wait",
        "flags:global index:int* value:int",
        "seen:int",
        "Holds the block until `element compare value` is true.",
        f"compare {_ORDERING}",
        reads="flags",
        ordered=True,
        rule=_element_rule,
    ),
    OpInfo(
        "sync.read",
        "flags:global index:int*",
        "seen:int",
        "Reads an element that others may be changing, once for the block.",
        _ORDERING,
        reads="flags",
        ordered=True,
        rule=_element_rule,
    ),
    OpInfo(
        "sync.atomic",
        "flags:global index:int* value:int expected:int",
        "old:int",
        "Combines an element with a value, once for the block. Only `combine=cas` looks at `expected`. "
        "One that `claims` work or a lock waits only for blocks that have started. "
        "With `inside`, its index is known to be in bounds.",
        f"combine claims? inside? {_ORDERING}",
        writes="flags",
        ordered=True,
        rule=_element_rule,
    ),
    OpInfo(
        "sync.fence",
        "",
        "",
        "Makes the block's earlier relaxed waits acquire, and its later relaxed signals release.",
        "scope purpose?",
        ordered=True,
    ),
    OpInfo(
        "sync.barrier",
        "state:mesh rank:int",
        "",
        "Waits for every tile of the grid; with `ranks`, for those of that many ranks.",
        "ranks?",
        writes="state",
        ordered=True,
        stages="graph schedule",
    ),
]

HOST_OPS = [
    OpInfo(
        "mesh.all_gather",
        "whole:global shard:global",
        "",
        "Fills a buffer with every rank's shard. `sharding` has a mesh axis, or none, for each tensor axis.",
        "sharding",
        reads="shard",
        writes="whole",
    ),
    OpInfo("mesh.clear", "whole:global", "", "Fills a buffer with zeros.", writes="whole"),
    OpInfo(
        "mesh.reduce_scatter",
        "shard:global whole:global",
        "",
        "Sums all ranks' buffers, and adds to each rank's shard its part of the sum.",
        "sharding",
        reads="whole",
        writes="shard",
    ),
    OpInfo(
        "mesh.all_reduce",
        "shard:global whole:global",
        "",
        "A mesh.reduce_scatter into a tensor that every rank holds whole.",
        "sharding",
        reads="whole",
        writes="shard",
    ),
    OpInfo(
        "host.peers",
        "tensor:mesh",
        "table:int",
        "The address of one int64 for each rank: the bytes from this rank's copy to that rank's.",
        stages="thread",
    ),
]

THREAD_OPS = [
    OpInfo(
        "atomic.load",
        "address:int",
        "value:int",
        "Reads a global element.",
        _ORDERING,
        reads="address",
        ordered=True,
    ),
    OpInfo(
        "atomic.store", "address:int value:int", "", "Writes a global element.", _ORDERING, writes="address"
    ),
    OpInfo(
        "atomic.update",
        "address:int value:int expected:int",
        "old:int",
        "Combines a global element with a value: set, add, min, max, and, or, xor, or cas, which sets it if "
        "it holds `expected`.",
        f"combine {_ORDERING}",
        writes="address",
    ),
    OpInfo(
        "atomic.wait",
        "address:int value:int",
        "seen:int",
        "Repeats an atomic.load until `element compare value` is true: eq, ne, gt, ge, lt or le.",
        f"compare {_ORDERING}",
        reads="address",
        ordered=True,
    ),
    OpInfo("fence", "", "", "PTX's fence.acq_rel.", "scope purpose?", ordered=True),
    OpInfo("thread.trap", "", "", "Ends the launch with an error.", "message", ordered=True),
]

OPS = [
    *legal_in("graph schedule tile", BLOCK_OPS),
    *legal_in("schedule tile thread", HOST_OPS),
    *legal_in("thread", THREAD_OPS),
]


def synchronises(op: Op) -> bool:
    """Whether this op of Graph, Schedule or Tile IR, or one inside it, hands data to or from other blocks."""
    return any(inner.name.startswith("sync.") or inner.name == "mesh.copy" for inner in op.walk())


def needs_others_running(op: Op) -> bool:
    """Whether its tiles synchronise by more than claims, which also work if the tiles run one by one."""
    return any(
        synchronises(inner) and "claims" not in inner.attrs for inner in op.walk() if not inner.regions
    )
