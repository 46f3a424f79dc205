"""Rules for warp roles, and for warpgroups that take turns on the tensor cores."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op, Region, walk
from tileexplore.passes.threads.emitter import TRUE, Emitter, lowers

FIRST_TURN_BARRIER = 2


def _turn_barrier(out: Emitter, name: str, ahead: int, groups: Sequence[int] = ()) -> None:
    """Each warpgroup has a barrier, at which it waits and the one before it arrives."""
    count, own = out.warps // WARPGROUP, out.arith("quot", out.uniform_warp, WARPGROUP, called="warpgroup")
    for group in groups or range(count):
        with out.when(out.arith("eq", own, group)):
            out.effect(
                name, id=FIRST_TURN_BARRIER + (group + ahead) % count, threads=2 * WARPGROUP * out.lanes
            )


@lowers("tile.take_turn", family="nvidia")
def take_turn(out: Emitter, op: Op) -> None:
    _turn_barrier(out, "bar.sync", 0)


@lowers("tile.pass_turn", family="nvidia")
def pass_turn(out: Emitter, op: Op) -> None:
    _turn_barrier(out, "bar.arrive", 1)


def lower_compute_code(out: Emitter, ops: Sequence[Op]) -> None:
    takes_turns = any(op.name == "tile.take_turn" for op in walk(ops))
    if takes_turns:  # the first warpgroup is given the first turn, and takes back the last
        _turn_barrier(out, "bar.arrive", 1, [out.warps // WARPGROUP - 1])
    out.visit_all(ops)
    if takes_turns:
        _turn_barrier(out, "bar.sync", 0, [0])
    if any(op.name == "tma.store" for op in walk(ops)):
        with out.only(out.leader):  # shared memory must outlast the last store
            out.effect("cp.bulk.wait", pending=0)


def _lower_producer(out: Emitter, ops: Sequence[Op]) -> None:
    is_first = out.arith("eq", out.uniform_warp, out.warps)
    if any(op.name == "tile.cp_gather" for op in walk(ops)):
        out.leader = out.arith("and", out.elected, is_first, called="leader")
        out.warp = out.arith("sub", out.warp, out.warps, called="warp")
        out.visit_all(ops)
        out.effect("cp.async.commit")  # a thread must outlast its copies
        out.effect("cp.async.wait", pending=0)
        return
    with out.when(is_first):
        out.elect()
        with out.when(out.elected):
            out.leader = TRUE
            out.visit_all(ops)


@lowers("tile.roles", family="nvidia")
def roles(out: Emitter, op: Op) -> None:
    compute, producer = op.regions
    shares = op.attrs.get("registers")
    out.barrier_id = 1  # barrier 0 counts the producer's threads too
    with out.nested() as compute_ops:
        if shares:
            out.effect("setmaxnreg", count=shares[0], grow=True)
        lower_compute_code(out, compute.ops)
    with out.nested() as producer_ops:
        if shares:
            out.effect("setmaxnreg", count=shares[1], grow=False)
        _lower_producer(out, producer.ops)
    regions = (Region((), tuple(compute_ops)), Region((), tuple(producer_ops)))
    out.append(Op("scf.if", (out.arith("lt", out.uniform_warp, out.warps),), (), {}, regions, op.loc))
