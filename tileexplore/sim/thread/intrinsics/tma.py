"""TMA: boxes of a tensor, copied between global and shared memory in chunks of 16 bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.host import TensorMap
from tileexplore.sim.checked.clocks import BULK, NEVER, TMA, Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.checked.shadow import Access
from tileexplore.sim.thread.intrinsics import mbarriers
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.intrinsics.transfers import read_clipped
from tileexplore.sim.thread.state import Block, WarpBatch


def swizzled(addresses: Array, span: int) -> Array:
    """XORs the index of a 16-byte chunk within `span` bytes with the address bits from 7 up."""
    return addresses ^ ((addresses >> 3) & (span - 16)) if span else addresses


def tensor_map_problem(tensor: TensorMap) -> str | None:
    """Why cuTensorMapEncodeTiled would refuse these fields, if it would."""
    inner = tensor.box[0] * tensor.dtype.itemsize if tensor.box else 0
    rules = [
        (1 <= len(tensor.sizes) <= 5, f"it needs 1 to 5 axes, got {len(tensor.sizes)}"),
        (len(tensor.box) == len(tensor.sizes), f"its box needs an extent for each axis, got {tensor.box}"),
        (
            tensor.address % 16 == 0,
            f"its address must be a multiple of 16, but is {tensor.address % 16} past one",
        ),
        (all(0 < size <= 2**32 for size in tensor.sizes), f"sizes must be 1 to 2**32, got {tensor.sizes}"),
        (
            all(stride % 16 == 0 and 0 <= stride < 2**40 for stride in tensor.strides),
            f"strides must be multiples of 16 bytes, from 0 to under 2**40, got {tensor.strides}",
        ),
        (all(0 < extent <= 256 for extent in tensor.box), f"box extents must be 1 to 256, got {tensor.box}"),
        (inner % 16 == 0, f"the box's inner extent must be a multiple of 16 bytes, got {inner}"),
        (tensor.swizzle in (0, 32, 64, 128), f"the swizzle must be 0, 32, 64 or 128, got {tensor.swizzle}"),
        (
            tensor.swizzle in (0, inner),
            f"the box's inner extent must fit the {tensor.swizzle}-byte swizzle, and the simulator models "
            f"only one that fills it, got {inner} bytes",
        ),
    ]
    return next((problem for holds, problem in rules if not holds), None)


def _chunks(
    batch: WarpBatch, op: Op, lane: int, start: int, tensor: TensorMap, corner: list[int]
) -> tuple[Array, Array, Array]:
    """For each chunk of a box: its shared and global addresses, and how many bytes are in the tensor."""
    itemsize = tensor.dtype.itemsize
    if len(corner) != len(tensor.sizes):
        raise batch.fault("tensor-map", f"the map has {len(tensor.sizes)} axes, not {len(corner)}", op, lane)
    if start % 128:
        problem, party = "misaligned: TMA needs a multiple of 128, but got", batch.party(op, "is here", lane)
        raise batch.home.shared.fault("alignment", problem, start - SHARED_BASE, [party])
    if corner[0] * itemsize % 16:
        message = f"misaligned: a TMA box must start at a multiple of 16 bytes, not {corner[0]} x {itemsize}"
        raise batch.fault("alignment", message, op, lane, space="global")
    addresses, valid = box_chunks(tensor, corner)
    return swizzled(start + 16 * np.arange(len(valid)), tensor.swizzle), addresses, valid


def box_chunks(tensor: TensorMap, corner: Sequence[int]) -> tuple[Array, Array]:
    """The global address of each chunk of a box, and how many of its bytes are in the tensor."""
    itemsize = tensor.dtype.itemsize
    offsets = corner[0] * itemsize + np.arange(0, tensor.box[0] * itemsize, 16)
    valid = np.clip(tensor.sizes[0] * itemsize - offsets, 0, 16) * (offsets >= 0)
    for first, extent, size, stride in zip(
        corner[1:], tensor.box[1:], tensor.sizes[1:], tensor.strides, strict=True
    ):
        index = np.arange(first, first + extent)[:, None]
        offsets, valid = (index * stride + offsets).ravel(), (((index >= 0) & (index < size)) * valid).ravel()
    return tensor.address + offsets, valid


def _receivers(batch: WarpBatch, op: Op, mask: int) -> list[Any]:
    members = batch.block.members
    if not 0 < mask < 1 << len(members):
        raise batch.fault(
            "bounds", f"a multicast to the blocks {mask:#b}, in a cluster of {len(members)}", op
        )
    return [member for rank, member in enumerate(members) if mask >> rank & 1]


@meaning("cp.bulk.load", "cp.bulk.multicast")
def load(batch: WarpBatch, op: Op, target: Any, tensor: TensorMap, barriers: Any, *rest: Any) -> None:
    block, (mask, *coordinates) = batch.block, rest if op.name == "cp.bulk.multicast" else (None, *rest)
    for lane in batch.lanes.tolist():
        corner = [batch.at(coordinate, lane) for coordinate in coordinates]
        shared, remote, valid = _chunks(batch, op, lane, batch.at(target, lane), tensor, corner)
        lanes, address, data = np.full(len(valid), lane), batch.at(barriers, lane), None
        for owner in [batch.home] if mask is None else _receivers(batch, op, batch.at(mask, lane)):
            barrier = mbarriers.find(batch, op, owner, address, lanes[:1], by_tma=True)
            read, write = batch.access(op, remote, 16, lanes, TMA), batch.access(op, shared, 16, lanes, TMA)
            write.proxy = "shared"
            for access in (read, write):
                access.agents[:] = barrier.agent
                block.history.issuers[access.time] = batch.first + lane
            data = read_clipped(batch.block.run.memory, read, valid) if data is None else data
            if block.run.find_nan and tensor.dtype.is_float and np.isnan(data.view(tensor.dtype.dtype)).any():
                message = f"the first NaN is loaded by TMA, in the box at {corner[::-1]}"
                raise batch.fault("nan", message, op, lane)
            owner.shared.write(write, data)
            barrier.last_load = write.time
            barrier.loads.append((write.time, prod(tensor.box) * tensor.dtype.itemsize))
            if not block.run.late():
                barrier.land()


@meaning("cp.bulk.store")
def store(batch: WarpBatch, op: Op, source: Any, tensor: TensorMap, *coordinates: Any) -> None:
    for lane in batch.lanes.tolist():
        corner = [batch.at(coordinate, lane) for coordinate in coordinates]
        if min(corner, default=0) < 0:
            message = f"a TMA store cannot start at a negative coordinate, got {corner[::-1]}"
            raise batch.fault("bounds", message, op, lane, space="global")
        shared, remote, valid = _chunks(batch, op, lane, batch.at(source, lane), tensor, corner)
        lanes = np.full(len(valid), lane)
        read = batch.access(op, shared, 16, lanes, BULK)
        read.proxy = "shared"
        data, inside = batch.home.shared.read(read), valid > 0
        batch.block.last_stores[batch.first + lane] = read.time
        if not inside.any():
            continue
        # Unlike a load, a store does not clip the chunk in which a row ends.
        write = batch.access(op, remote[inside], 16, lanes[inside], NEVER)
        write.proxy = "global"
        try:
            if "combine" in op.attrs:
                _combine(batch, write, data[inside].view(tensor.dtype.dtype), op.attrs["combine"])
            else:
                batch.block.run.memory.write(write, data[inside])
        except Fault as fault:
            if fault.kind == "bounds":
                fault.advice = (
                    "A TMA store writes whole chunks of 16 bytes, even where a row ends inside one."
                )
            raise


def _combine(batch: WarpBatch, chunks: Access, elements: Array, how: str) -> None:
    """Each element is an atomic of its own."""
    count = 16 // elements.itemsize
    access = replace(chunks.only(np.arange(len(chunks.addresses)).repeat(count)), size=elements.itemsize)
    access.addresses += np.arange(len(elements)) % count * elements.itemsize
    batch.block.run.memory.combine(access, elements, how)


def check_finished(block: Block) -> None:
    """Shared memory goes to another block when this one ends, so TMA must have done with it."""
    for barrier in block.mbarriers:
        if barrier.last_load > barrier.seen_load:
            party = block.history.party(barrier.last_load, barrier.agent, "starts it")
            raise barrier.fault("unfinished", "the block ends during a TMA load: nobody waited on", party)
    for thread, time in block.last_stores.items():
        if time > block.clocks.own[BULK, thread]:
            party = block.history.party(time, thread, "starts it")
            advice = "The thread must commit the store and wait for it, while its shared memory still exists."
            raise Fault("the block ends during a TMA store", "unfinished", [party], advice=advice)


@meaning("prefetch.tensormap")
def prefetch(batch: WarpBatch, op: Op, tensor_map: object) -> None:
    """Caches are not modelled."""
