"""The rule for a block's barrier. On Xe, one that orders global memory also empties the L1 cache."""

from __future__ import annotations

from functools import lru_cache

from tileexplore.ir.core import Op, walk
from tileexplore.ir.ops import read_from, written_to
from tileexplore.ir.query.memory import storage, written_storage
from tileexplore.passes.threads.emitter import Emitter, lowers


@lru_cache(maxsize=1)
def _orders_global_memory(function: Op) -> bool:
    """It need not if each tensor that is written has one access: a plain store, which runs once."""
    ops, written = list(function.walk()), written_storage([function])
    repeated = set(walk([op for op in ops if op.name in ("scf.for", "scf.while")]))
    accesses = [
        (op, storage(tensor))
        for op in ops
        for tensor in (read_from(op), written_to(op))
        if tensor is not None and tensor.is_global and storage(tensor) in written
    ]
    return (
        any(op.name.startswith(("sync.", "mesh.")) for op in ops)
        or any(op.name != "tile.store" or op in repeated for op, _ in accesses)
        or len({place for _, place in accesses}) < len(accesses)
    )


@lowers("tile.barrier", family="intel")
def barrier(out: Emitter, op: Op) -> None:
    only = {} if _orders_global_memory(out.function) else {"space": "shared"}
    out.effect("bar.sync", id=out.barrier_id, threads=out.warps * out.lanes, **only)
