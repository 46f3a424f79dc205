"""Loads and stores, of registers and of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import WARP, Array
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.checked.shadow import Access
from tileexplore.sim.ptx.decoding import BITS, DTYPES, INTEGERS, SCOPES, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions import atomics
from tileexplore.sim.ptx.instructions.floats import FLOATS
from tileexplore.sim.ptx.instructions.moves import packed
from tileexplore.sim.ptx.memory import WINDOWS
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Variable

_TYPES = (*BITS, *INTEGERS, *FLOATS, "b128")
_STRONG = ("volatile", "relaxed", "acquire", "release")


def _form(decoding: Decoding) -> tuple[str | None, str, str, int, int]:
    """The space, any memory order, the type, the length of the vector, and its bytes."""
    space, order, kind = decoding.space(), decoding.option(_STRONG), decoding.choice(_TYPES)
    count = int(decoding.option(("v2", "v4", "v8"), "v1")[1:])
    decoding.flag(*SCOPES) if order else decoding.flag("weak")
    decoding.flag("mmio")
    decoding.cache_hints()
    if (size := count * DTYPES[kind].itemsize) > 16:
        raise decoding.unsupported("it moves 16 bytes at most")
    return space, order, kind, count, size


def _read_elements(memory: Any, access: Access, used: Array, count: int) -> Array:
    """Vectors in which only some elements are read."""
    each, entries = access.size // count, np.arange(len(access.lanes))
    part = replace(access.only(entries.repeat(len(used))), size=each)
    part.addresses += np.tile(used * each, len(entries))
    vectors = np.zeros((len(entries), count), UNITS[each])
    vectors[:, used] = memory.read(part).reshape(len(entries), -1)
    return vectors.view(UNITS[access.size])[:, 0]


@decodes("ld", "ldu")
def load(decoding: Decoding) -> Step:
    decoding.flag("nc")
    space, order, kind, count, size = _form(decoding)
    target, source = decoding.operands(2)
    space, address = decoding.address(source, space)
    targets = decoding.items(target, count)
    writers = [decoding.writer(each, kind, may_be_wider=True) for each in targets]
    # A compiler widens three loads into one of four. What it drops is no read, and may be of anything.
    used = np.flatnonzero([each is not None and decoding.names.is_used(each) for each in targets])
    site, dtype, name = decoding.site, DTYPES[kind], f"ld.b{8 * size}"
    base, offset = source.base, source.offset
    is_fixed = space == "const" and type(base) is Variable and 0 <= offset <= base.size - size

    def load_constant(batch: Batch) -> None:
        start = int(address(batch)[0])
        for index, write in enumerate(writers):
            write(
                batch,
                batch.launch.binding.constants.data[start : start + size].view(dtype)[index : index + 1],
            )

    def step(batch: Batch) -> None:
        data = np.empty(batch.count, UNITS[size])
        for home, entries, access in batch.accesses(site, space, batch.active(address(batch)), size):
            batch.record(site, home, "load", name, access)
            if order and home in ("global", "shared"):
                data[entries] = atomics.poll(batch, home, access)
            elif 0 < len(used) < count and not (access.addresses % size).any():
                data[entries] = _read_elements(batch.spaces[home], access, used, count)
            else:
                data[entries] = batch.spaces[home].read(access)
        columns = batch.scattered(np.ascontiguousarray(data.view(dtype).reshape(-1, count).T))
        for write, column in zip(writers, columns, strict=True):
            write(batch, column)

    def note(batch: Batch) -> None:
        access = batch.access(site, "shared", batch.active(address(batch)), size, batch.lanes)
        batch.record(site, "shared", "load", name, access)

    decoding.note_access = note if space == "shared" else None
    return load_constant if is_fixed else step


@decodes("st")
def store(decoding: Decoding) -> Step:
    space, order, kind, count, size = _form(decoding)
    target, source = decoding.operands(2)
    space, address = decoding.address(target, space)
    readers = [decoding.reader(each, kind, may_be_wider=True) for each in decoding.items(source, count)]
    site, name = decoding.site, f"st.b{8 * size}"

    def step(batch: Batch) -> None:
        data = packed([batch.active(read(batch)) for read in readers], batch.count).view(UNITS[size])[:, 0]
        for home, entries, access in batch.accesses(site, space, batch.active(address(batch)), size):
            if home == "const":
                raise batch.fault("read-only", "write to a kernel's parameter, or to constant memory", site)
            batch.record(site, home, "store", name, access)
            if order and home != "local":
                atomics.publish(batch, home, access, data[entries], order)
            else:
                batch.spaces[home].write(access, data[entries])

    return step


def _transposed(words: Array) -> Array:
    """Matrices of 8 by 8 halves, each as 32 words along the last axis."""
    halves = np.ascontiguousarray(words).view(np.uint16).reshape(-1, 8, 8)
    return np.ascontiguousarray(halves.swapaxes(1, 2)).view(np.uint32).reshape(words.shape)


def _matrix_form(decoding: Decoding) -> bool:
    for needed in ("sync", "aligned", "m8n8", "b16"):
        decoding.choice([needed])
    return decoding.flag("trans")


@decodes("ldmatrix", "stmatrix")
def move_matrices(decoding: Decoding) -> Step:
    """Lanes 8m to 8m + 7 give the rows of matrix m, and lane 4g + t holds word t of each one's row g."""
    is_transposed, is_load = _matrix_form(decoding), decoding.opcode == "ldmatrix"
    count, site = int(decoding.choice(("x1", "x2", "x4"))[1:]), decoding.site
    registers, place = decoding.operands(2)[:: 1 if is_load else -1]
    address, name = shared_address(decoding, place), f"{decoding.opcode}.x{count}"
    bind: Any = decoding.writer if is_load else decoding.reader
    ends = [bind(each, "b32") for each in decoding.items(registers, count)]

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        rows, lanes = batch.active(address(batch)), batch.lanes
        if count < 4:
            rows, lanes = (each.reshape(-1, 32)[:, : 8 * count].ravel() for each in (rows, lanes))
        access = batch.access(site, "shared", rows, 16, lanes, WARP)
        batch.record(site, "shared", "load" if is_load else "store", name, access)
        if is_load:
            words: Array = batch.shared.read(access).view(np.uint32).reshape(-1, count, 32)
            words = (_transposed(words) if is_transposed else words).swapaxes(0, 1).reshape(count, -1)
            for write, word in zip(ends, batch.scattered(words), strict=True):
                write(batch, word)
        else:
            words = np.stack([batch.active(read(batch)).reshape(-1, 32) for read in ends], axis=1)
            batch.shared.write(
                access, (_transposed(words) if is_transposed else words).ravel().view(UNITS[16])
            )
        batch.note_convergence()

    return step


@decodes("movmatrix")
def transpose_matrix(decoding: Decoding) -> Step:
    if not _matrix_form(decoding):
        raise decoding.malformed("needs .trans")
    target, source = decoding.operands(2)
    write, read, site = decoding.writer(target, "b32"), decoding.reader(source, "b32"), decoding.site

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        write(batch, _transposed(batch.spread(read(batch))))

    return step


def shared_address(decoding: Decoding, operand: Any, space: str | None = "") -> Any:
    """Of an instruction that works only on shared memory, whose address may be generic all the same."""
    space, address = decoding.address(operand, decoding.space() if space == "" else space)
    if space not in (None, "shared"):
        raise decoding.malformed("needs an address in shared memory")
    return address if space else lambda batch: address(batch) - WINDOWS["shared"]


@decodes("prefetch", "prefetchu", "applypriority", "cp.async.bulk.prefetch", "griddepcontrol", "pmevent")
def hint(decoding: Decoding) -> Sequence[Step]:
    """Caches, counters and the overlap of launches are not modelled, and none of these changes a value."""
    decoding.modifiers.clear()
    return []


@decodes("createpolicy")
def create_policy(decoding: Decoding) -> Step:
    decoding.modifiers.clear()
    write, policy = decoding.writer(decoding.operands(1, 4)[0], "b64"), np.zeros(1, np.uint64)
    return lambda batch: write(batch, policy)
