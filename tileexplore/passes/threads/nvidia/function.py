"""The rule for a whole function: what a block sets up before its work."""

from __future__ import annotations

from tileexplore.ir.core import Op, walk
from tileexplore.ir.query.memory import has_mbarriers
from tileexplore.ir.types import HandleType
from tileexplore.passes.threads.emitter import Emitter, lowers
from tileexplore.passes.threads.nvidia.clusters import set_up_sums
from tileexplore.passes.threads.nvidia.roles import lower_compute_code


@lowers("tile.func", family="nvidia")
def whole_function(out: Emitter, function: Op) -> None:
    ops = function.region.ops
    if ops and ops[0].name == "trace.begin":  # so that the set-up is timed too
        out.visit(ops[0])
        ops = ops[1:]
    if any(op.name.startswith("tma.") or has_mbarriers(op) for op in walk(ops)):
        out.elect()
    start = len(out.ops)
    with_barriers = [op for op in ops if has_mbarriers(op)]
    out.visit_all(with_barriers)
    if sums := [op for op in walk(ops) if op.name == "cluster.sum"]:
        set_up_sums(out, sums)
    if "cluster" in function.attrs:
        out.effect("cluster.sync")
    elif with_barriers:
        out.effect("bar.sync", id=0, threads=function.attrs["threads"])
    rest = [op for op in ops if op not in with_barriers]
    if any(op.name == "tile.roles" for op in rest):
        out.visit_all(rest)
    else:
        lower_compute_code(out, rest)
    out.ops[start:start] = _prefetch_maps(out)


def _prefetch_maps(out: Emitter) -> list[Op]:
    """A tensor map's first use would wait for DRAM. The last warp asks early, while the first sets up."""
    maps = [param for param, _ in out.arguments.values() if isinstance(param.type, HandleType)]
    with out.nested() as ops, out.when(out.arith("eq", out.thread, out.threads - 1)):
        for tensor_map in maps:
            out.effect("prefetch.tensormap", tensor_map)
    return ops
