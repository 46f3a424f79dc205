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
from tileexplore.sim.thread.state import Gang

EVERY = slice(None)
_TRUE = np.True_


def _memory(gang: Gang, op: Op) -> Memory | GlobalMemory | ActorMemory | ClusterMemory:
    if op.name.endswith(".cluster"):
        return ClusterMemory(gang, op)
    return gang.block.run.memory if op.name.endswith(".global") else gang.home.shared


def _start(
    gang: Gang, op: Op, address: Any, mask: Any, size: int, role: int = THREAD
) -> tuple[Access | None, Any]:
    """The op's access, unless it is all masked off, and its entries among all (address, lane) pairs."""
    if size not in UNITS:
        raise gang.fault("alignment", f"an access moves 1, 2, 4, 8 or 16 bytes, not {size}", op)
    count = op.args[0].length
    addresses = gang.spread(address, count)
    mask = mask if gang.active is None else mask & gang.active
    used = None if mask.all() else gang.spread(mask, count)
    if not op.name.endswith((".global", ".cluster")):
        gang.show(op, addresses, used, size)
    if used is None:
        lanes = gang.all_lanes if count == 1 else gang.spread(gang.all_lanes, count).ravel()
        return gang.access(op, addresses.ravel(), size, lanes, role), EVERY
    entries = np.flatnonzero(used)
    if not len(entries):
        return None, entries
    return gang.access(op, addresses.take(entries), size, entries % gang.width, role), entries


def _packed(gang: Gang, op: Op, data: Any) -> Array:
    """The data as a row of elements for each (address, lane) pair."""
    vectors = gang.spread(data, op.args[2].length).reshape(op.args[0].length, -1, gang.width)
    return np.ascontiguousarray(vectors.swapaxes(1, 2)).reshape(-1, vectors.shape[1])


@meaning("ld.global", "ld.shared", "ld.cluster")
def load(gang: Gang, op: Op, address: Any, mask: Any, fill: Any) -> Array:
    dtype, vector, count = op.result.dtype.dtype, op.attrs["vector"], op.args[0].length
    access, entries = _start(gang, op, address, mask, vector * dtype.itemsize)
    if access is not None and entries is EVERY:
        data = _memory(gang, op).read(access).view(dtype)
    else:
        data = np.empty((count, gang.width, vector), dtype)
        data[...] = fill[..., None]
        if access is not None:
            data.reshape(-1).view(UNITS[access.size])[entries] = _memory(gang, op).read(access)
    registers = data.reshape(count, gang.width, vector).swapaxes(1, 2).reshape(-1, gang.width)
    return registers[0] if op.result.is_scalar else registers


@meaning("st.global", "st.shared")
def store(gang: Gang, op: Op, address: Any, mask: Any, data: Any) -> None:
    access, entries = _start(gang, op, address, mask, op.attrs["vector"] * data.dtype.itemsize)
    if access is not None:
        _memory(gang, op).write(access, _packed(gang, op, data).ravel().view(UNITS[access.size])[entries])


@meaning("red.global", "red.shared")
def combine(gang: Gang, op: Op, address: Any, mask: Any, data: Any) -> None:
    access, entries = _start(gang, op, address, mask, data.dtype.itemsize)
    if access is not None:
        memory = gang.block.run.memory if op.name == "red.global" else gang.home.shared
        memory.combine(access, _packed(gang, op, data).ravel()[entries], op.attrs["combine"])


def _start_matrices(gang: Gang, op: Op, address: Any) -> tuple[Access, Any]:
    gang.need_whole_warps(op)
    count = op.attrs["count"]
    access, _ = _start(gang, op, address, _TRUE if count == 4 else gang.all_lanes % 32 < 8 * count, 16, WARP)
    assert access is not None
    return access, EVERY if gang.active is None else gang.lanes


# Lane 4g + t holds cells 2t and 2t + 1 of each matrix's row g, or of its column g if transposed. These
# take (address, warp, matrix, row, column), one axis split in two, to (warp, g, t, address, matrix, cell).
_MATRIX_AXES = {False: ((8, 4, 2), (1, 3, 4, 0, 2, 5)), True: ((4, 2, 8), (1, 5, 3, 0, 2, 4))}


@meaning("ldmatrix")
def load_matrices(gang: Gang, op: Op, address: Any) -> Array:
    access, lanes = _start_matrices(gang, op, address)
    split, order = _MATRIX_AXES[bool(op.attrs["transpose"])]
    cells = gang.home.shared.read(access).view(np.uint16)
    cells = cells.reshape(op.args[0].length, -1, op.attrs["count"], *split).transpose(order)
    registers = np.zeros((op.result.length, gang.width), op.result.dtype.dtype)
    registers[:, lanes] = np.ascontiguousarray(cells).reshape(len(gang.lanes), -1).view(registers.dtype).T
    return registers


@meaning("stmatrix")
def store_matrices(gang: Gang, op: Op, address: Any, data: Array) -> None:
    access, lanes = _start_matrices(gang, op, address)
    _, order = _MATRIX_AXES[bool(op.attrs["transpose"])]
    cells = np.ascontiguousarray(gang.spread(data, len(data))[:, lanes].T).view(np.uint16)
    cells = cells.reshape(-1, 8, 4, op.args[0].length, op.attrs["count"], 2).transpose(np.argsort(order))
    gang.home.shared.write(access, cells.ravel().view(UNITS[16]))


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


def read_clipped(access: Access, valid: Array) -> Array:
    """The first `valid` bytes at each global address, then zeros."""
    data = np.zeros(len(valid), UNITS[access.size])
    for piece, places in _pieces(access, valid):
        data.view(UNITS[piece.size])[places] = access.gang.block.run.memory.read(piece)
    return data


@meaning("cp.async")
def copy(gang: Gang, op: Op, target: Any, source: Any, mask: Any, valid: Any) -> None:
    size = op.attrs["bytes"]
    if size not in (4, 8, 16):
        raise gang.fault("alignment", f"cp.async copies 4, 8 or 16 bytes, not {size}", op)
    access, entries = _start(gang, op, target, mask, size, COPY)
    if access is None:
        return
    source, valid = (gang.spread(value, op.args[0].length).ravel()[entries] for value in (source, valid))
    if (wrong := (valid < 0) | (valid > size)).any():
        message = f"cp.async can read 0 to {size} bytes, not {valid[wrong.argmax()]}"
        raise gang.fault("bounds", message, op, access.lanes[wrong.argmax()])
    if (wrong := (source % size != 0) & (valid > 0)).any():
        message = (
            f"misaligned: the source of a {size}-byte cp.async is {source[wrong.argmax()] % size} bytes off"
        )
        raise gang.fault("alignment", message, op, access.lanes[wrong.argmax()], space="global")
    gang.home.shared.write(access, read_clipped(replace(access, addresses=source.astype(np.int64)), valid))


def _role(op: Op) -> int:
    return COPY if op.name.startswith("cp.async") else BULK


@meaning("cp.async.commit", "cp.bulk.commit")
def commit(gang: Gang, op: Op) -> None:
    times = gang.groups[_role(op)]
    times[1:, gang.lanes] = times[:-1, gang.lanes]
    times[0, gang.lanes] = gang.block.history.now


@meaning("cp.async.wait", "cp.bulk.wait")
def wait(gang: Gang, op: Op) -> None:
    finished, threads = gang.block.clocks.own[_role(op)], gang.threads[gang.lanes]
    finished[threads] = np.maximum(finished[threads], gang.groups[_role(op)][op.attrs["pending"], gang.lanes])
