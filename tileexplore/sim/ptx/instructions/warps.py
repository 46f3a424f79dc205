"""What the lanes of a warp do together: shuffles, votes, matches, reductions and __syncwarp."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import numbered
from tileexplore.sim.ptx.decoding import Decoding, Reader, Step, decodes
from tileexplore.sim.ptx.state import Batch, Blocked
from tileexplore.sim.ptx.text.syntax import Instruction, Pair

FULL = 2**32 - 1
_PLACES = np.arange(32, dtype=np.uint32)
_REDUCTIONS: dict[str, Any] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def _ballot(flags: Array) -> Array:
    """For each lane, its warp's flags as bits."""
    return np.packbits(flags, bitorder="little").view(np.uint32).repeat(32)


def _lane_ids(batch: Batch) -> Array:
    return (batch.all_lanes % 32).astype(np.uint32)


def _wait_for(absent: Array, mask: Array) -> None:
    if (waiting := (absent != 0) & mask).any():

        def describe(lane: int) -> str:
            others = np.flatnonzero(absent[lane] >> _PLACES & 1).tolist()
            return f"waits for {numbered('lane', others)} of its warp"

        raise Blocked(waiting, describe, "divergence")


def _check_members(batch: Batch, site: Instruction, members: Array) -> None:
    is_full = len(members) == 1 and members[0] == FULL
    if not is_full and (outside := (members >> batch.part(_lane_ids) & 1 == 0) & batch.mask).any():
        message = f"divergent warp: a lane runs {site.opcode} but is not in its own mask"
        raise batch.fault("divergence", message, site, outside.argmax())


def _meeting(decoding: Decoding, operand: Any) -> Reader:
    """It waits for the lanes that a mask names, and gives the mask."""
    read, site = decoding.reader(operand, "b32"), decoding.site

    def meet(batch: Batch) -> Array:
        members = read(batch)
        _check_members(batch, site, members)
        if batch.keeps:
            _wait_for(members & _ballot(batch.live & ~batch.mask), batch.mask)
        batch.note_convergence()
        return members

    return meet


def _results(decoding: Decoding, target: Any) -> Callable[[Batch, Array, Array], None]:
    first, second = target if type(target) is Pair else (target, None)
    write, flag = decoding.writer(first, "b32"), decoding.writer(second, "pred")

    def both(batch: Batch, value: Array, predicate: Array) -> None:
        write(batch, value)
        flag(batch, predicate)

    return both


@decodes("shfl.sync")
def shuffle(decoding: Decoding) -> Step:
    mode, kind = decoding.choice(("up", "down", "bfly", "idx")), decoding.choice(["b32"])
    target, *sources, members = decoding.operands(5)
    value, index, bounds = (decoding.reader(each, kind) for each in sources)
    meet, write = _meeting(decoding, members), _results(decoding, target)

    def routes(batch: Batch, b: Any, c: Any) -> tuple[Array, Array]:
        lane, b, segment = batch.all_lanes & 31, b & 31, c >> 8 & 31
        first = lane & segment
        last = first | c & 31 & ~segment
        source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~segment}[mode]
        is_valid = source >= last if mode == "up" else source <= last
        return batch.all_lanes + (source - lane) * is_valid, is_valid

    def step(batch: Batch) -> None:
        meet(batch)
        b, c = index(batch), bounds(batch)
        if len(b) == len(c) == 1:
            if (key := (mode, int(b[0]) & 31, int(c[0]))) not in batch.parts:
                batch.parts[key] = routes(batch, *key[1:])
            lanes, is_valid = batch.parts[key]
        else:
            lanes, is_valid = routes(batch, b.astype(np.int64), c.astype(np.int64))
        # What a lane that takes no part gives is undefined. Zero at least is the same in every run.
        values = value(batch) if batch.count == batch.size else value(batch) * batch.mask
        write(batch, values if len(values) == 1 else values.take(lanes), is_valid)

    return step


@decodes("vote.sync")
def vote(decoding: Decoding) -> Step:
    mode = decoding.choice(("all", "any", "uni", "ballot"))
    kind, (target, source, members) = (
        decoding.choice(["b32" if mode == "ballot" else "pred"]),
        decoding.operands(3),
    )
    write, read, meet = (
        decoding.writer(target, kind),
        decoding.reader(source, "pred"),
        _meeting(decoding, members),
    )

    def step(batch: Batch) -> None:
        voters = meet(batch) & _ballot(batch.mask)
        ayes = voters & _ballot(read(batch) & batch.mask)
        results = {
            "ballot": ayes,
            "any": ayes != 0,
            "all": ayes == voters,
            "uni": (ayes == voters) | (ayes == 0),
        }
        write(batch, results[mode])

    return step


def _by_warp(batch: Batch, values: Array) -> Array:
    """For each lane, a row of its warp's values."""
    return batch.spread(values).reshape(-1, 32).repeat(32, axis=0)


@decodes("match")
def match(decoding: Decoding) -> Step:
    mode, kind, _ = (
        decoding.choice(("any", "all")),
        decoding.choice(("b32", "b64")),
        decoding.choice(["sync"]),
    )
    target, source, members = decoding.operands(3)
    write, read, meet = _results(decoding, target), decoding.reader(source, kind), _meeting(decoding, members)

    def step(batch: Batch) -> None:
        present, values = meet(batch) & _ballot(batch.mask), read(batch)
        same = (
            np.packbits(_by_warp(batch, values) == values[:, None], bitorder="little").view(np.uint32)
            & present
        )
        write(batch, same if mode == "any" else present * (same == present), same == present)

    return step


@decodes("redux.sync")
def reduce(decoding: Decoding) -> Step:
    function, kind = _REDUCTIONS[decoding.choice(_REDUCTIONS)], decoding.choice(("u32", "s32", "b32"))
    target, source, members = decoding.operands(3)
    write, read, meet = (
        decoding.writer(target, kind),
        decoding.reader(source, kind),
        _meeting(decoding, members),
    )

    def step(batch: Batch) -> None:
        present, values = meet(batch) & _ballot(batch.mask), batch.spread(read(batch))
        if (present == FULL).all():
            write(batch, function.reduce(values.reshape(-1, 32), axis=1, dtype=values.dtype).repeat(32))
            return
        # An absent lane counts as one that changes nothing.
        neutral = 0 if function in (np.add, np.bitwise_xor) else values[:, None]
        rows = np.where(present[:, None] >> _PLACES & 1, _by_warp(batch, values), neutral)
        write(batch, function.reduce(rows, axis=1, dtype=values.dtype))

    return step


@decodes("activemask")
def active_mask(decoding: Decoding) -> Step:
    write = decoding.writer(decoding.operands(1)[0], decoding.choice(["b32"]))
    return lambda batch: write(batch, _ballot(batch.mask))


@decodes("elect.sync")
def elect(decoding: Decoding) -> Step:
    target, members = decoding.operands(2)
    write, meet = _results(decoding, target), _meeting(decoding, members)

    def step(batch: Batch) -> None:
        present = meet(batch) & _ballot(batch.mask)
        leader = np.bitwise_count(~present & present - 1).astype(np.uint32)
        write(batch, leader, leader == batch.part(_lane_ids))

    return step


def _awaited(batch: Batch) -> Array:
    """The mask of each lane that is at a bar.warp.sync, which need not be the same one as its partners'."""
    return np.zeros(batch.size, np.uint32)


@decodes("bar.warp.sync")
def warp_barrier(decoding: Decoding) -> list[Step]:
    read, site = decoding.reader(decoding.operands(1)[0], "b32"), decoding.site

    def arrive(batch: Batch) -> None:
        _check_members(batch, site, read(batch))
        np.copyto(batch.part(_awaited), read(batch), where=batch.mask)

    def wait(batch: Batch) -> None:
        awaited, ordering = batch.part(_awaited), batch.ordering
        absent = awaited & _ballot(batch.live & (awaited == 0))
        done = (awaited != 0) & (absent == 0)
        whole = (done & (awaited == FULL)).reshape(-1, 32).any(axis=1)
        if whole.any():
            ordering.synchronize_warps(whole.nonzero()[0])
        rest = np.flatnonzero(done & ~whole.repeat(32))
        teams = rest >> 5 << 32 | awaited[rest]
        for team in np.unique(teams):
            ordering.become(rest[teams == team], ordering.release(rest[teams == team]))
        awaited[done] = 0
        _wait_for(absent, batch.mask)

    return [arrive, wait]
