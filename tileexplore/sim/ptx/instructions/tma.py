"""Bulk copies, of plain bytes or of a tensor's box, and the making of tensor maps on the device."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tileexplore.ir.host import TensorMap
from tileexplore.sim.checked.clocks import BULK, Array
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.ptx import tensor_maps
from tileexplore.sim.ptx.decoding import DTYPES, SCOPES, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions import atomics
from tileexplore.sim.ptx.instructions.mbarriers import MBarriers
from tileexplore.sim.ptx.memory import RANK_BITS, by_space
from tileexplore.sim.ptx.ordering import BULK_WRITE, MBARRIER
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Instruction
from tileexplore.sim.thread.intrinsics.tma import box_chunks, swizzled, tensor_map_problem
from tileexplore.sim.thread.intrinsics.transfers import read_clipped

_SHARED = ("shared::cluster", "shared::cta", "shared")
_CHUNKS = np.arange(0, tensor_maps.SIZE, 16)


class Box(NamedTuple):
    """What one lane copies, in chunks of 16 bytes."""

    addresses: Array
    valid: Array  # how many bytes of each are in the tensor
    row_bytes: int
    tensor: TensorMap | None = None
    nan_fill: bool = False


Boxes = Callable[[Batch], list[Box]]


@lru_cache(maxsize=256)
def _decoded(raw: bytes) -> tuple[TensorMap, bool] | str:
    found = tensor_maps.decoded(raw)
    return found if isinstance(found, str) else tensor_map_problem(found[0]) or found


def _map_bytes(batch: Batch, site: Instruction, space: str, addresses: Array, lanes: Array) -> Array:
    access = batch.access(site, space, (addresses[:, None] + _CHUNKS).ravel(), 16, lanes.repeat(len(_CHUNKS)))
    return batch.spaces[space].read(access).reshape(len(lanes), -1)


def _tensor_boxes(decoding: Decoding, operand: Any, is_load: bool) -> Boxes:
    rank, site = int(decoding.choice([f"{n}d" for n in range(1, 6)])[0]), decoding.site
    decoding.flag("tile")
    space, address = decoding.address(operand, None)
    corner = [decoding.reader(each, "s32") for each in operand.coordinates]
    if len(corner) != rank:
        raise decoding.malformed(f"needs {rank} coordinates")

    def boxes(batch: Batch) -> list[Box]:
        places, raw = batch.active(address(batch)), np.empty((batch.count, len(_CHUNKS)), UNITS[16])
        for home, entries, own in [(space, slice(None), places)] if space else by_space(places):
            raw[entries] = _map_bytes(batch, site, home, own, batch.lanes[entries])
        found = []
        corners = zip(*(batch.active(read(batch)).tolist() for read in corner), strict=True)
        for lane, fields, start in zip(batch.lanes, raw, corners, strict=True):
            if isinstance(decoded := _decoded(fields.tobytes()), str):
                raise batch.fault("tensor-map", f"the tensor map is wrong: {decoded}", site, lane)
            tensor, itemsize = decoded[0], decoded[0].dtype.itemsize
            if len(tensor.sizes) != rank:
                raise batch.fault(
                    "tensor-map", f"the map has {len(tensor.sizes)} axes, not {rank}", site, lane
                )
            if start[0] * itemsize % 16:
                message = (
                    f"misaligned: a TMA box must start at a multiple of 16 bytes, not {start[0]} x {itemsize}"
                )
                raise batch.fault("alignment", message, site, lane, space="global")
            if not is_load and min(start) < 0:
                message = f"a TMA store cannot start at a negative coordinate, got {start[::-1]}"
                raise batch.fault("bounds", message, site, lane, space="global")
            found.append(Box(*box_chunks(tensor, start), tensor.box[0] * itemsize, *decoded))
        return found

    return boxes


def _plain_boxes(decoding: Decoding, operand: Any, length: Any, space: str) -> Boxes:
    address, size, site = decoding.address(operand, space)[1], decoding.reader(length, "u32"), decoding.site

    def boxes(batch: Batch) -> list[Box]:
        starts, sizes = batch.active(address(batch)).tolist(), batch.active(size(batch)).tolist()
        for lane, count in zip(batch.lanes, sizes, strict=True):
            if count % 16 or count > batch.launch.shared_bytes:
                message = f"a bulk copy needs a multiple of 16 bytes that shared memory can hold, got {count}"
                raise batch.fault("alignment", message, site, lane)
        return [
            Box(s + np.arange(0, n, 16), np.full(n // 16, 16), n) for s, n in zip(starts, sizes, strict=True)
        ]

    return boxes


def _shared_chunks(batch: Batch, site: Instruction, starts: Array, boxes: list[Box]) -> Array:
    chunks = []
    for lane, start, box in zip(batch.lanes, starts.tolist(), boxes, strict=True):
        if box.tensor and start % 128:
            message = f"misaligned: TMA needs a shared address at a multiple of 128, but is {start % 128} off"
            raise batch.fault("alignment", message, site, lane, space="shared")
        chunks.append(
            swizzled(start + 16 * np.arange(len(box.valid)), box.tensor.swizzle if box.tensor else 0)
        )
    return np.concatenate(chunks)


def _record(batch: Batch, site: Instruction, kind: str, boxes: list[Box]) -> None:
    for lane, box in zip(batch.lanes, boxes, strict=True) if batch.launch.trace else ():
        if batch.launch.trace and box.valid.any():
            valid, addresses = (each.reshape(-1, box.row_bytes // 16) for each in (box.valid, box.addresses))
            rows, sizes = valid.any(axis=1), valid.sum(axis=1)
            what = site, "global", kind, "tma", int(sizes.max())
            starts = addresses[rows, valid[rows.argmax()].astype(bool).argmax()]
            batch.launch.trace.add_rows(what, starts, float(batch.weights[batch.block_of[lane]]))


def _fill_with_nan(data: Array, boxes: list[Box]) -> None:
    start = 0
    for box in boxes:
        if box.tensor and box.nan_fill:
            size = box.tensor.dtype.itemsize
            elements = data[start : start + len(box.valid)].view(UNITS[size]).reshape(len(box.valid), -1)
            elements[np.arange(0, 16, size) >= box.valid[:, None]] = 2 ** (8 * size - 1) - 1
        start += len(box.valid)


def _load(decoding: Decoding, origin: str) -> Step:
    decoding.choice(["mbarrier::complete_tx::bytes"])
    decoding.flag("cta_group::1")
    is_tensor, multicasts, site = (
        "tensor" in decoding.opcode,
        decoding.flag("multicast::cluster"),
        decoding.site,
    )
    to, source, *rest = decoding.operands(4 - is_tensor + multicasts)
    boxes_of = (
        _tensor_boxes(decoding, source, True)
        if is_tensor
        else _plain_boxes(decoding, source, rest.pop(0), origin)
    )
    target, flag = (decoding.address(each, "shared")[1] for each in (to, rest[0]))
    receivers = decoding.reader(rest[1], "b16") if multicasts else None

    def deliver(batch: Batch, boxes: list[Box], chosen: Array, rank: int | None) -> None:
        """To the block that the addresses name, or to the same places in the block of a rank."""
        counts = np.array([len(box.valid) for box in boxes])
        chunks, flags = (
            _shared_chunks(batch, site, batch.active(target(batch)), boxes),
            batch.active(flag(batch)),
        )
        if rank is not None:
            chunks, flags = (each % 2**RANK_BITS + (rank + 1 << RANK_BITS) for each in (chunks, flags))
        found, which = batch.part(MBarriers).find(site, flags[chosen], batch.lanes[chosen])
        sent, boxes, counts = chosen.repeat(counts), [boxes[i] for i in chosen.nonzero()[0]], counts[chosen]
        if not counts.any():
            return
        lanes, agents = (
            batch.lanes[chosen].repeat(counts),
            np.array([b.agent for b in found])[which].repeat(counts),
        )
        read = batch.access(
            site, origin, np.concatenate([box.addresses for box in boxes]), 16, lanes, MBARRIER
        )
        write = batch.access(site, "shared", chunks[sent], 16, lanes, MBARRIER)
        for access in (read, write):
            access.agents, batch.history.issuers[access.time] = agents, int(lanes[0])
        data = read_clipped(batch.spaces[origin], read, np.concatenate([box.valid for box in boxes]))
        _fill_with_nan(data, boxes)
        batch.shared.write(write, data)
        for index, count in zip(which.tolist(), counts.tolist(), strict=True):
            found[index].land(write.time, 16 * count)

    def step(batch: Batch) -> None:
        boxes = boxes_of(batch)
        if origin == "global":
            _record(batch, site, "copy", boxes)
        if receivers is None:
            deliver(batch, boxes, np.ones(batch.count, bool), None)
            return
        masks = batch.active(receivers(batch))
        for rank in range(int(masks.max()).bit_length()):
            if (chosen := masks >> rank & 1 == 1).any():
                deliver(batch, boxes, chosen, rank)

    return step


def _store(decoding: Decoding) -> Step:
    decoding.choice(["bulk_group"])
    is_tensor, site, how, dtype = "tensor" in decoding.opcode, decoding.site, "", DTYPES["b8"]
    if "reduce" in decoding.opcode and is_tensor:
        how = decoding.choice(atomics.UPDATES_BY_NAME)
    elif "reduce" in decoding.opcode:
        how, _, dtype = atomics.update_form(decoding, atomics.UPDATES_BY_NAME)
    to, origin, *length = decoding.operands(3 - is_tensor)
    boxes_of = (
        _tensor_boxes(decoding, to, False) if is_tensor else _plain_boxes(decoding, to, length[0], "global")
    )
    source = decoding.address(origin, "shared")[1]

    def step(batch: Batch) -> None:
        boxes = boxes_of(batch)
        _record(batch, site, "atomic" if how else "store", boxes)
        if not len(lanes := batch.lanes.repeat([len(box.valid) for box in boxes])):
            return
        chunks = _shared_chunks(batch, site, batch.active(source(batch)), boxes)
        read = batch.access(site, "shared", chunks, 16, lanes, BULK)
        read.proxy = "shared"
        # Unlike a load, a store does not clip the chunk in which a row ends.
        data, inside = batch.shared.read(read), np.concatenate([box.valid for box in boxes]) > 0
        if not inside.any():
            return
        addresses, tensor = np.concatenate([box.addresses for box in boxes])[inside], boxes[0].tensor
        write = batch.access(site, "global", addresses, 16, lanes[inside], BULK_WRITE)
        if not how:
            batch.launch.binding.memory.write(write, data[inside])
            return
        elements = data[inside].view(tensor.dtype.dtype if tensor else dtype)
        if any(box.tensor and box.tensor.dtype.dtype != elements.dtype for box in boxes):
            raise batch.fault(
                "tensor-map", "the simulator cannot reduce into maps of several types at once", site
            )
        if how not in ("add", "min", "max") and elements.dtype.kind not in "iu":
            raise batch.fault("tensor-map", f"TMA cannot apply .{how} to {elements.dtype}", site)
        atomics.update(batch, "global", write, how, elements, flushes=tensor.flushes if tensor else True)

    return step


@decodes("cp.async.bulk", "cp.async.bulk.tensor", "cp.reduce.async.bulk", "cp.reduce.async.bulk.tensor")
def bulk_copy(decoding: Decoding) -> Step:
    target, origin = (decoding.choice((*_SHARED, "global")).partition("::")[0] for _ in "to")
    decoding.cache_hints()
    if (target, origin) == ("global", "shared"):
        return _store(decoding)
    if target != "shared" or "reduce" in decoding.opcode:
        raise decoding.unsupported("it does not model this direction")
    return _load(decoding, origin)


@decodes("tensormap.replace")
def replace_field(decoding: Decoding) -> Step:
    fields: Any = tensor_maps.FIELDS.fields
    name, space, site = decoding.choice(list(fields)[:-1]), decoding.space(), decoding.site
    dtype, offset = fields[name]
    for needed in ("tile", "b1024"):
        decoding.choice([needed])
    kind = decoding.choice([f"b{8 * dtype.base.itemsize}"])
    place, *index, value = decoding.operands(2 + bool(dtype.shape))
    axis, size = decoding.immediate(index[0]) if index else 0, DTYPES[kind].itemsize
    if index and not 0 <= axis < dtype.shape[0]:
        raise decoding.malformed(f"has no axis {axis}")
    (space, address), read = decoding.address(place, space), decoding.reader(value, kind)

    def step(batch: Batch) -> None:
        addresses = batch.active(address(batch)) + offset + axis * size
        for home, entries, access in batch.accesses(site, space, addresses, size):
            if home not in ("global", "shared"):
                raise batch.fault("read-only", f"a tensor map cannot be changed in {home} memory", site)
            batch.spaces[home].write(access, batch.active(read(batch))[entries])

    return step


@decodes("tensormap.cp_fenceproxy")
def publish_map(decoding: Decoding) -> Step:
    for needed in (["global"], _SHARED, ["tensormap::generic"], ["release"], SCOPES, ["sync"], ["aligned"]):
        decoding.choice(needed)
    (to, origin, _), site = decoding.operands(3), decoding.site
    target, source = decoding.address(to, "global")[1], decoding.address(origin, "shared")[1]

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        lanes = batch.lanes[::32]
        batch.ordering.synchronize_warps(lanes >> 5)
        data = _map_bytes(batch, site, "shared", batch.active(source(batch))[::32], lanes)
        addresses = (batch.active(target(batch))[::32, None] + _CHUNKS).ravel()
        batch.launch.binding.memory.write(
            batch.access(site, "global", addresses, 16, lanes.repeat(len(_CHUNKS))), data.ravel()
        )
        batch.ordering.synchronize_warps(lanes >> 5)

    return step
