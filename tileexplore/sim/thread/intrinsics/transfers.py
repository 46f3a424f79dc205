"""Loads, stores and atomics; ldmatrix and stmatrix; cp.async."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.sim.checked.clocks import BULK, COPY, THREAD, WARP, Array
from tileexplore.sim.checked.global_memory import GlobalMemory
from tileexplore.sim.checked.memory import UNITS, Memory
from tileexplore.sim.checked.shadow import Access
from tileexplore.sim.concurrent.memory import ActorMemory
from tileexplore.sim.thread.intrinsics.clusters import ClusterMemory
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.state import WarpBatch

EVERY = slice(None)
_TRUE = np.True_


def _memory(batch: WarpBatch, op: Op) -> Memory | GlobalMemory | ActorMemory | ClusterMemory:
    if op.name.endswith(".cluster"):
        return ClusterMemory(batch, op)
    return batch.block.run.memory if op.name.endswith(".global") else batch.home.shared


def _address_count(op: Op) -> int:
    """How many addresses each lane gives. They are the first operand of every op here."""
    addresses, *_ = op.args
    return addresses.length


def _start(
    batch: WarpBatch, op: Op, address: Any, mask: Any, size: int, role: int = THREAD
) -> tuple[Access | None, Any]:
    """The op's access, unless it is all masked off, and its entries among all (address, lane) pairs."""
    if size not in UNITS:
        raise batch.fault("alignment", f"an access moves 1, 2, 4, 8 or 16 bytes, not {size}", op)
    count = _address_count(op)
    addresses = batch.spread(address, count)
    mask = mask if batch.active is None else mask & batch.active
    used = None if mask.all() else batch.spread(mask, count)
    if not op.name.endswith((".global", ".cluster")):
        batch.show(op, addresses, used, size)
    if used is None:
        lanes = batch.all_lanes if count == 1 else batch.spread(batch.all_lanes, count).ravel()
        return batch.access(op, addresses.ravel(), size, lanes, role), EVERY
    entries = np.flatnonzero(used)
    if not len(entries):
        return None, entries
    return batch.access(op, addresses.take(entries), size, entries % batch.width, role), entries


def _packed(batch: WarpBatch, op: Op, data: Any) -> Array:
    """The data as a row of elements for each (address, lane) pair."""
    vectors = batch.spread(data, op.operand("data").length).reshape(_address_count(op), -1, batch.width)
    return np.ascontiguousarray(vectors.swapaxes(1, 2)).reshape(-1, vectors.shape[1])


@meaning("ld.global", "ld.shared", "ld.cluster")
def load(batch: WarpBatch, op: Op, address: Any, mask: Any, fill: Any) -> Array:
    dtype, vector, count = op.result.dtype.dtype, op.attrs["vector"], _address_count(op)
    access, entries = _start(batch, op, address, mask, vector * dtype.itemsize)
    if access is not None and entries is EVERY:
        data = _memory(batch, op).read(access).view(dtype)
    else:
        data = np.empty((count, batch.width, vector), dtype)
        data[...] = fill[..., None]
        if access is not None:
            data.reshape(-1).view(UNITS[access.size])[entries] = _memory(batch, op).read(access)
    registers = data.reshape(count, batch.width, vector).swapaxes(1, 2).reshape(-1, batch.width)
    return registers[0] if op.result.is_scalar else registers


@meaning("st.global", "st.shared")
def store(batch: WarpBatch, op: Op, address: Any, mask: Any, data: Any) -> None:
    access, entries = _start(batch, op, address, mask, op.attrs["vector"] * data.dtype.itemsize)
    if access is not None:
        _memory(batch, op).write(access, _packed(batch, op, data).ravel().view(UNITS[access.size])[entries])


@meaning("red.global", "red.shared")
def combine(batch: WarpBatch, op: Op, address: Any, mask: Any, data: Any) -> None:
    vector, size = op.attrs.get("vector", 1), data.dtype.itemsize
    access, entries = _start(batch, op, address, mask, vector * size)
    if access is None:
        return
    if vector > 1:  # each element is an atomic of its own
        _need_aligned(batch, op, access.addresses, access.lanes, access.size)
        access = replace(access.only(np.arange(len(access.lanes)).repeat(vector)), size=size)
        access.addresses += np.arange(len(access.lanes)) % vector * size
    memory = batch.block.run.memory if op.name == "red.global" else batch.home.shared
    memory.combine(access, _packed(batch, op, data)[entries].ravel(), op.attrs["combine"])


def _need_aligned(batch: WarpBatch, op: Op, addresses: Array, lanes: Array, size: int) -> None:
    if (wrong := addresses % size != 0).any():
        message = (
            f"misaligned: {op.name} needs a multiple of {size}, but is {addresses[wrong][0] % size} bytes off"
        )
        raise batch.fault("alignment", message, op, lanes[wrong][0], space="global")


def existing(batch: WarpBatch, op: Op, low: Any, high: Any) -> Array:
    """For each register of an unaligned access and each lane, whether that element is in memory."""
    places, (low, high) = _places(op), (batch.spread(x, _address_count(op))[:, None] for x in (low, high))
    return ((low <= places) & (places < high)).reshape(-1, batch.width)


def _places(op: Op) -> Array:
    """How far each element of a row is from its address."""
    starts = np.arange(op.attrs["count"]) * op.attrs["step"]
    return np.add.outer(starts, np.arange(op.attrs["vector"])).reshape(-1, 1)


def _start_rows(
    batch: WarpBatch, op: Op, address: Any, low: Any, high: Any, size: int
) -> tuple[Access | None, Any]:
    """As `_start`, with an entry for each element. The rest of a chunk is never seen, so it is not read."""
    batch.need_whole_warps(op)
    used = existing(batch, op, low, high)
    entries = np.flatnonzero(used if batch.active is None else used & batch.active)
    if not len(entries):
        return None, entries
    starts, lanes = batch.spread(address, _address_count(op)), entries % batch.width
    own = starts[entries // (len(_places(op)) * batch.width), lanes]
    _need_aligned(batch, op, own, lanes, op.attrs["align"])
    return batch.access(op, (starts[:, None] + _places(op) * size).take(entries), size, lanes), entries


@meaning("ld.unaligned")
def load_rows(batch: WarpBatch, op: Op, address: Any, low: Any, high: Any, fill: Any) -> Array:
    data = np.empty((op.result.length, batch.width), op.result.dtype.dtype)
    data[...] = fill
    access, entries = _start_rows(batch, op, address, low, high, data.itemsize)
    if access is not None:
        data.reshape(-1).view(UNITS[access.size])[entries] = batch.block.run.memory.read(access)
    return data


@meaning("ld.realign")
def realign(batch: WarpBatch, op: Op, chunks: Array) -> Array:
    return chunks


@meaning("st.unaligned")
def store_rows(batch: WarpBatch, op: Op, address: Any, low: Any, high: Any, data: Any) -> None:
    size = data.dtype.itemsize
    access, entries = _start_rows(batch, op, address, low, high, size)
    if access is None:
        return
    _need_neighbours(batch, op, address, low, high, size)
    elements = batch.spread(data, op.operand("data").length).take(entries)
    batch.block.run.memory.write(access, elements.view(UNITS[size]))


def _need_neighbours(batch: WarpBatch, op: Op, address: Any, low: Any, high: Any, size: int) -> None:
    """On a GPU a lane writes some of its neighbours' elements, by its own address and bounds."""
    lanes, vector = op.attrs["lanes"], op.attrs["vector"]
    address, low, high = (batch.spread(x, _address_count(op))[:, batch.lanes] for x in (address, low, high))
    before, end = batch.lanes % lanes * vector, _places(op).max() + 1 + (lanes - 1) * vector
    bounds = (np.clip(bound.astype(np.int64) + before, 0, end) for bound in (low, high))
    for seen in (address - before * size, *bounds):
        runs = seen.reshape(-1, lanes)
        if (runs != runs[:, :1]).any():
            raise batch.fault("alignment", f"each run of {lanes} lanes must store one row between them", op)


@meaning("atom.global")
def fetch(batch: WarpBatch, op: Op, address: Any, mask: Any, data: Any, expected: Any) -> Array:
    access, entries = _start(batch, op, address, mask, data.dtype.itemsize)
    old = np.zeros((_address_count(op), batch.width), data.dtype)
    if access is not None:
        given, compared = (_packed(batch, op, each).ravel()[entries] for each in (data, expected))
        old.reshape(-1)[entries] = batch.block.run.memory.fetch(access, given, compared, op.attrs["update"])
    return old


def _start_matrices(batch: WarpBatch, op: Op, address: Any) -> tuple[Access, Any]:
    batch.need_whole_warps(op)
    count = op.attrs["count"]
    access, _ = _start(
        batch, op, address, _TRUE if count == 4 else batch.all_lanes % 32 < 8 * count, 16, WARP
    )
    assert access is not None
    return access, EVERY if batch.active is None else batch.lanes


# Lane 4g + t holds elements 2t and 2t + 1 of each matrix's row g, or of its column g if transposed. These
# take (address, warp, matrix, row, column), one axis split in two, to (warp, g, t, address, matrix, element).
_MATRIX_AXES = {False: ((8, 4, 2), (1, 3, 4, 0, 2, 5)), True: ((4, 2, 8), (1, 5, 3, 0, 2, 4))}


@meaning("ldmatrix")
def load_matrices(batch: WarpBatch, op: Op, address: Any) -> Array:
    access, lanes = _start_matrices(batch, op, address)
    split, order = _MATRIX_AXES[bool(op.attrs["transpose"])]
    elements = batch.home.shared.read(access).view(np.uint16)
    elements = elements.reshape(_address_count(op), -1, op.attrs["count"], *split).transpose(order)
    registers = np.zeros((op.result.length, batch.width), op.result.dtype.dtype)
    registers[:, lanes] = np.ascontiguousarray(elements).reshape(len(batch.lanes), -1).view(registers.dtype).T
    return registers


@meaning("stmatrix")
def store_matrices(batch: WarpBatch, op: Op, address: Any, data: Array) -> None:
    access, lanes = _start_matrices(batch, op, address)
    _, order = _MATRIX_AXES[bool(op.attrs["transpose"])]
    elements = np.ascontiguousarray(batch.spread(data, len(data))[:, lanes].T).view(np.uint16)
    elements = elements.reshape(-1, 8, 4, _address_count(op), op.attrs["count"], 2).transpose(
        np.argsort(order)
    )
    batch.home.shared.write(access, elements.ravel().view(UNITS[16]))


def _pieces(access: Access, valid: Array) -> Iterator[tuple[Access, Any]]:
    """Accesses to the first `valid` bytes of each entry, each with its places in the entries' data."""
    whole = valid == access.size
    if whole.all():
        yield access, EVERY
        return
    if whole.any():
        yield access.only(whole), whole
    if bits := int(np.bitwise_or.reduce(valid[~whole])):
        size = bits & -bits
        entries, parts = ((np.arange(0, access.size, size) < valid[:, None]) & ~whole[:, None]).nonzero()
        piece = replace(access.only(entries), size=size)
        piece.addresses += parts * size
        yield piece, entries * (access.size // size) + parts


def read_clipped(memory: Memory | GlobalMemory | ActorMemory, access: Access, valid: Array) -> Array:
    """The first `valid` bytes at each global address, then zeros."""
    data = np.zeros(len(valid), UNITS[access.size])
    for piece, places in _pieces(access, valid):
        data.view(UNITS[piece.size])[places] = memory.read(piece)
    return data


@meaning("cp.async")
def copy(batch: WarpBatch, op: Op, target: Any, source: Any, mask: Any, valid: Any) -> None:
    size = op.attrs["bytes"]
    if size not in (4, 8, 16):
        raise batch.fault("alignment", f"cp.async copies 4, 8 or 16 bytes, not {size}", op)
    access, entries = _start(batch, op, target, mask, size, COPY)
    if access is None:
        return
    source, valid = (batch.spread(value, _address_count(op)).ravel()[entries] for value in (source, valid))
    if (wrong := (valid < 0) | (valid > size)).any():
        message = f"cp.async can read 0 to {size} bytes, not {valid[wrong.argmax()]}"
        raise batch.fault("bounds", message, op, access.lanes[wrong.argmax()])
    if (wrong := (source % size != 0) & (valid > 0)).any():
        message = (
            f"misaligned: the source of a {size}-byte cp.async is {source[wrong.argmax()] % size} bytes off"
        )
        raise batch.fault("alignment", message, op, access.lanes[wrong.argmax()], space="global")
    read = replace(access, addresses=source.astype(np.int64))
    batch.home.shared.write(access, read_clipped(batch.block.run.memory, read, valid))


def _role(op: Op) -> int:
    return COPY if op.name.startswith("cp.async") else BULK


@meaning("cp.async.commit", "cp.bulk.commit")
def commit(batch: WarpBatch, op: Op) -> None:
    times = batch.groups[_role(op)]
    times[1:, batch.lanes] = times[:-1, batch.lanes]
    times[0, batch.lanes] = batch.block.history.now


@meaning("cp.async.wait", "cp.bulk.wait")
def wait(batch: WarpBatch, op: Op) -> None:
    finished, threads = batch.block.clocks.own[_role(op)], batch.threads[batch.lanes]
    finished[threads] = np.maximum(
        finished[threads], batch.groups[_role(op)][op.attrs["pending"], batch.lanes]
    )
