"""wmma. PTX leaves its fragments unspecified: here they are those of the mma.sync tiles that cover them."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import WARP, Array
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.ptx.decoding import Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.mma import (
    FACTOR_BITS,
    SUMS,
    Accumulator,
    check_types,
    elements,
    stacked,
)
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Number

_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4")
_FACTORS = ("f16", "bf16", "tf32", "f64", "s8", "u8")
_BITS = FACTOR_BITS | {"f32": 32, "s32": 32}


@cache
def _places(shape: str, matrix: str, kind: str) -> tuple[Array, Array]:
    """The row and column of each (element, lane)."""
    if shape == "m8n32k16":  # the chip computes its transpose
        return _places("m32n8k16", {"a": "b", "b": "a"}.get(matrix, matrix), kind)[::-1]
    m, n, k = map(int, re.findall(r"\d+", shape))
    extents = {"a": (m, k), "b": (n, k)}.get(matrix, (m, n))
    run = max(1, 32 // _BITS[kind]) if matrix in "ab" else 2  # neighbours that one lane holds
    group, thread = np.divmod(np.arange(32), 4)
    tiles = [(i, j) for j in range(0, extents[1], 4 * run) for i in range(0, extents[0], 8)]
    tiles = sorted(tiles, key=lambda tile: tile[0] // (8 if matrix == "b" else 16))
    rows = np.array([i + group for i, _ in tiles for _ in range(run)])
    columns = np.array([j + thread * run + e for _, j in tiles for e in range(run)])
    return (columns, rows) if matrix == "b" else (rows, columns)


def _registers(decoding: Decoding, operand: Any, shape: str, matrix: str, kind: str) -> tuple[Any, int]:
    """Its registers, and how many are distinct: a float16 factor always has 8, which repeat."""
    if not (count := len(_places(shape, matrix, kind)[0]) * min(_BITS[kind], 32) // 32) or (
        matrix in "ab" and (kind == "f64", kind == "tf32") != (shape == "m8n8k4", shape == "m16n16k8")
    ):
        raise decoding.malformed("has a type that does not go with its shape")
    return decoding.items(operand, 8 if kind == "f16" and matrix in "ab" else count), count


def _common(decoding: Decoding) -> str:
    decoding.choice(["sync"])
    decoding.flag("aligned")
    return decoding.choice(_SHAPES)


@decodes("wmma.load.a", "wmma.load.b", "wmma.load.c", "wmma.store.d")
def move_fragment(decoding: Decoding) -> Step:
    shape, matrix, site = _common(decoding), decoding.opcode[-1], decoding.site
    kind, is_load = decoding.choice(_FACTORS if matrix in "ab" else SUMS), matrix != "d"
    first, second, given = decoding.operands(2, 3)
    registers, count = _registers(decoding, first if is_load else second, shape, matrix, kind)
    space, address = decoding.address(second if is_load else first, decoding.space())
    slow, fast = _places(shape, matrix, kind)[:: 1 if decoding.choice(("row", "col")) == "row" else -1]
    stride = decoding.reader(given or Number(int(fast.max()) + 1), "s32")
    size, word = _BITS[kind] // 8, "f64" if kind == "f64" else "b32"
    ends: Any = [(decoding.writer if is_load else decoding.reader)(each, word) for each in registers]
    # A lane's neighbouring elements move as one.
    run = next((n for n in (4, 2) if len(fast) >= n and (fast[n - 1] == fast[0] + n - 1).all()), 1)
    verb, action = ("ld", "load") if is_load else ("st", "store")
    by_rows = size == 2 and matrix in "ab"  # which ptxas loads from shared memory with ldmatrix
    lane = np.arange(32)
    tiles = (lane // 8 * 2 + 8 * np.arange(-(-count // 4))[:, None]) % len(slow)
    row_starts = slow[tiles, 0] + lane % 8, fast[tiles, 0]

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        starts, pitch = (batch.active(read(batch)).reshape(-1, 32) for read in (address, stride))
        if (wrong := (starts % 16 != 0) | (pitch * size % 16 != 0)).any():
            message = "misaligned: wmma needs its address and its stride to be multiples of 16 bytes"
            raise batch.fault("alignment", message, site, batch.lanes[wrong.argmax()])
        data = np.empty((batch.count, len(fast)), UNITS[size])
        if not is_load:
            data = stacked(batch, [read(batch) for read in ends]).T.copy().view(UNITS[size])
        pieces = data.view(UNITS[size * run])
        for index in range(pieces.shape[1]):
            offsets = (slow[index * run] * pitch + fast[index * run]) * size
            for home, entries, access in batch.accesses(
                site, space, (starts + offsets).ravel(), size * run, WARP
            ):
                if not (by_rows and space == "shared"):
                    batch.record(site, home, action, f"{verb}.b{8 * size * run}", access)
                if is_load:
                    pieces[entries, index] = batch.spaces[home].read(access)
                elif home == "const":
                    raise batch.fault("read-only", "write to constant memory", site)
                else:
                    batch.spaces[home].write(access, pieces[entries, index])
        for rows, columns in zip(*row_starts, strict=True) if by_rows and space == "shared" else ():
            giving = lane < 8 * min(count, 4)
            places = (starts + (rows * pitch + columns) * size)[:, giving].ravel()
            access = batch.access(site, "shared", places, 16, batch.lanes.reshape(-1, 32)[:, giving].ravel())
            batch.record(site, "shared", action, f"ldmatrix.x{min(count, 4)}", access)
        words = batch.scattered(data.view(UNITS[max(size, 4)]).T.copy())
        for index, write in enumerate(ends) if is_load else ():
            write(batch, words[index % count])
        batch.note_convergence()

    return step


@decodes("wmma.mma")
def multiply(decoding: Decoding) -> Step:
    shape, site = _common(decoding), decoding.site
    for _ in "ab":
        decoding.choice(("row", "col"))  # the loads have dealt with these
    kinds = [decoding.option(_BITS) for _ in range(4)]
    result, left, right, kind = kinds if kinds[2] else (kinds[0], "f16", "f16", kinds[1])
    if left not in _FACTORS or right not in _FACTORS:
        raise decoding.unsupported("it does not know these types")
    check_types(decoding, (result, kind), left, right)
    if left == "f64":
        decoding.flag("rn")
    target, a, b, source = decoding.operands(4)
    places = _places(shape, "c", kind)
    sums = Accumulator(decoding, target, source, (result, kind), len(places[0]))

    def factor(operand: Any, matrix: str, kind: str) -> Any:
        registers, count = _registers(decoding, operand, shape, matrix, kind)
        readers = [decoding.reader(each, "f64" if kind == "f64" else "b32") for each in registers[:count]]
        rows, columns = _places(shape, matrix, kind)

        def read(batch: Batch) -> Array:
            values = elements(stacked(batch, [each(batch) for each in readers]), kind).reshape(
                len(rows), -1, 32
            )
            whole = np.empty((values.shape[1], rows.max() + 1, columns.max() + 1), values.dtype)
            whole[:, rows, columns] = values.swapaxes(0, 1)
            return whole

        return read

    read_a, read_b = factor(a, "a", left), factor(b, "b", right)

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        product = (read_a(batch) @ read_b(batch))[:, places[0], places[1]]
        sums.write(batch, product.swapaxes(0, 1).reshape(-1, batch.count) + sums.read(batch))

    return step
