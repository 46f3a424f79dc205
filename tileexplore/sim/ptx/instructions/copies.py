"""cp.async, and the groups that asynchronous work is committed to and waited for in.

A copy's data moves at once. What a wait changes is who may touch it without a race.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tileexplore.sim.checked.clocks import BULK, COPY, Array
from tileexplore.sim.ptx.decoding import Decoding, Step, decodes
from tileexplore.sim.ptx.ordering import BULK_WRITE
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Register
from tileexplore.sim.thread.intrinsics.transfers import read_clipped

DEPTH = 64  # groups that a wait can look back over


class Groups:
    """The times of each lane's latest commits."""

    def __init__(self, batch: Batch) -> None:
        self.times = np.zeros((DEPTH, batch.size), np.int32)
        self.counts = np.zeros(batch.size, np.intp)

    @staticmethod
    def of(batch: Batch, role: int) -> Groups:
        if (Groups, role) not in batch.parts:
            batch.parts[Groups, role] = Groups(batch)
        return batch.parts[Groups, role]

    def commit(self, batch: Batch) -> None:
        self.counts += batch.mask
        self.times[self.counts[batch.lanes] % DEPTH, batch.lanes] = batch.history.now

    def finish(self, batch: Batch, pending: int, finished: Array) -> None:
        """Raises each running lane's time to that of the group before its last `pending`."""
        lanes = batch.lanes
        finished[lanes] = np.maximum(
            finished[lanes], self.times[(self.counts[lanes] - pending) % DEPTH, lanes]
        )


def pending_groups(decoding: Decoding) -> int:
    if not 0 <= (count := decoding.immediate(decoding.operands(1)[0])) < DEPTH:
        raise decoding.unsupported(f"it follows {DEPTH} groups at most")
    return count


@decodes("cp.async.ca", "cp.async.cg")
def copy(decoding: Decoding) -> Step:
    decoding.choice(("shared", "shared::cta"))
    decoding.choice(["global"])
    decoding.cache_hints()
    to, origin, length, limit = decoding.operands(3, 4)
    target, source = decoding.address(to, "shared")[1], decoding.address(origin, "global")[1]
    if (size := decoding.immediate(length)) not in (4, 8, 16):
        raise decoding.malformed("copies 4, 8 or 16 bytes")
    skips = type(limit) is Register and limit.type == "pred"
    count = decoding.reader(length if limit is None else limit, "pred" if skips else "s32")
    site, name = decoding.site, f"cp.async.b{8 * size}"

    def step(batch: Batch) -> None:
        valid, sources = (
            batch.active(~count(batch) * size if skips else count(batch)),
            batch.active(source(batch)),
        )
        write = batch.access(site, "shared", batch.active(target(batch)), size, batch.lanes, COPY)
        read = replace(write, knowledge=batch.across, addresses=sources, is_global=True)  # type: ignore[arg-type]
        is_whole = (valid == size).all()
        if (
            not is_whole
            and (wrong := (valid < 0) | (valid > size) | (sources % size != 0) & (valid > 0)).any()
        ):
            entry = wrong.argmax()
            problem = f"{valid[entry]} bytes, from {sources[entry] % size} past a multiple of {size}"
            raise batch.fault(
                "alignment", f"a {size}-byte cp.async cannot read {problem}", site, batch.lanes[entry]
            )
        batch.record(site, "shared", "copy", name, write)
        if batch.launch.trace and valid.any():
            batch.record(site, "global", "copy", name, read if is_whole else read.only(valid > 0))
        memory = batch.launch.binding.memory
        batch.shared.write(write, memory.read(read) if is_whole else read_clipped(memory, read, valid))

    return step


@decodes("cp.async.commit_group", "cp.async.bulk.commit_group")
def commit(decoding: Decoding) -> Step:
    role = BULK if "bulk" in decoding.opcode else COPY
    return lambda batch: Groups.of(batch, role).commit(batch)


@decodes("cp.async.wait_group", "cp.async.bulk.wait_group")
def wait(decoding: Decoding) -> Step:
    pending = pending_groups(decoding)
    roles = (
        [COPY] if "bulk" not in decoding.opcode else [BULK] if decoding.flag("read") else [BULK, BULK_WRITE]
    )

    def step(batch: Batch) -> None:
        for role in roles:
            Groups.of(batch, roles[0]).finish(batch, pending, batch.ordering.own[role])

    return step


@decodes("cp.async.wait_all")
def wait_all(decoding: Decoding) -> Step:
    def step(batch: Batch) -> None:
        Groups.of(batch, COPY).commit(batch)
        batch.ordering.own[COPY, batch.lanes] = batch.history.now

    return step
