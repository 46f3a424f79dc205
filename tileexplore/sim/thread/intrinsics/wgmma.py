"""wgmma. Each warp computes its own 16 rows when it issues; a wait covers the whole warpgroup."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tileexplore.ir.core import Op, Value
from tileexplore.sim.checked.clocks import WGMMA, Array
from tileexplore.sim.checked.faults import Fault, numbered
from tileexplore.sim.thread.intrinsics.barriers import warpgroup
from tileexplore.sim.thread.intrinsics.mma import a_matrix, accumulator_registers, factors
from tileexplore.sim.thread.intrinsics.table import meaning
from tileexplore.sim.thread.intrinsics.tma import swizzled
from tileexplore.sim.thread.state import Block, Wait, WarpBatch

_SWIZZLE_BYTES = (0, 128, 64, 32)  # by bits 62 and 63 of a descriptor


@dataclass(slots=True)
class Fenced:
    """Registers that a wgmma may use. Until a wait clears `issued`, one that began then is writing them."""

    registers: Array
    issued: int = 0


def touch(batch: WarpBatch, op: Op, operand: Value, value: Any) -> Any:
    """The plain registers of an operand that an ordinary op uses."""
    if type(value) is not Fenced:
        return value
    if value.issued:
        parties = [
            batch.block.history.party(value.issued, batch.first, "starts to write them"),
            batch.party(op, "uses them"),
        ]
        message = (
            f"{f'`{operand.name}`' if operand.name else 'an accumulator'} is used while a wgmma writes it"
        )
        advice = "Commit the wgmma, and pass its registers through a wgmma.wait that covers its group."
        raise Fault(message, "wgmma", parties, value=operand.name or None, advice=advice)
    return value.registers


@lru_cache(maxsize=4096)
def operand_chunks(descriptor: int, first: int, count: int, transposed: bool) -> Array:
    """Addresses of the 16-byte chunks of `count` rows along m or n, from `first`.

    Their shape is (row, k // 8), or (k, row // 8) if transposed.
    """
    start, leading, stride = ((descriptor >> bit & 0x3FFF) << 4 for bit in (0, 16, 32))
    span = _SWIZZLE_BYTES[descriptor >> 62]
    if not transposed:
        row, half = np.arange(first, first + count)[:, None], np.arange(2)
        offsets = row % 8 * (span or 16) + row // 8 * stride + half * (16 if span else leading)
    else:
        k, chunk = np.arange(16)[:, None], np.arange(first // 8, (first + count) // 8)
        if span:
            offsets = 16 * chunk % span + 16 * chunk // span * leading + k % 8 * span + k // 8 * stride
        else:
            offsets = chunk * stride + k % 8 * 16 + k // 8 * leading
    return swizzled(start + offsets, span)


def _operand(batch: WarpBatch, op: Op, descriptors: Any, first: int, count: int, transposed: bool) -> Array:
    """`count` rows of 32 bytes, from shared memory."""
    if descriptors.ndim and (descriptors != descriptors[0]).any():
        raise batch.fault("wgmma", "the lanes of a warp must give wgmma the same descriptor", op)
    descriptor = batch.at(descriptors, 0) % 2**64
    if descriptor >> 49 & 7:
        raise batch.fault("wgmma", "the simulator does not model a descriptor's base offset", op)
    chunks = operand_chunks(descriptor, first, count, transposed).ravel()
    access = batch.access(op, chunks, 16, np.zeros(len(chunks), np.intp), WGMMA)
    access.proxy = "shared"
    elements = factors(batch.home.shared.read(access).view(op.attrs["dtype"].dtype))
    return elements.reshape(16, count).T if transposed else elements.reshape(count, -1)


def _fenced(batch: WarpBatch, op: Op, value: Any, what: str) -> Fenced:
    if type(value) is not Fenced:
        raise batch.fault("wgmma", f"wgmma uses {what} that no wgmma.fence has followed the writing of", op)
    return value


@meaning("wgmma.mma")
def multiply(batch: WarpBatch, op: Op, a: Any, b: Any, acc: Any) -> Fenced:
    attrs, n, offset = op.attrs, op.attrs["n"], op.attrs["offset"]
    warpgroup(batch, op)
    size = attrs["dtype"].itemsize
    if n % 8 or not 8 <= n <= 256 or size > 4:
        message = (
            f"wgmma needs elements of up to 4 bytes and n of 8, 16, ... 256, got {attrs['dtype']} and {n}"
        )
        raise batch.fault("wgmma", message, op)
    if size != 2 and (attrs["transpose_a"] or attrs["transpose_b"]):
        message = f"wgmma can transpose only 16-bit operands, got {attrs['dtype']}"
        raise batch.fault("wgmma", message, op)
    if not 0 <= offset <= op.result.length - n // 2:
        message = f"wgmma writes {n // 2} registers from {offset}, but the array has {op.result.length}"
        raise batch.fault("wgmma", message, op)
    total = batch.spread(_fenced(batch, op, acc, "an accumulator").registers, op.result.length).copy()
    if op.operand("a").is_scalar:
        left = _operand(batch, op, a, batch.warp % 4 * 16, 16, attrs["transpose_a"])
    elif attrs["transpose_a"]:
        raise batch.fault("wgmma", "wgmma cannot transpose an operand in registers", op)
    else:
        registers = touch(batch, op, op.operand("a"), _fenced(batch, op, a, "registers"))
        left = a_matrix(factors(batch.spread(registers, 16 // size)), 4 // size)[0]
    right = _operand(batch, op, b, 0, n, attrs["transpose_b"])
    part = total[offset : offset + n // 2]
    part[...] = (0 if attrs.get("overwrite") else part) + accumulator_registers((left @ right.T)[None])
    batch.wgmma_issued = batch.block.history.now
    return Fenced(total, batch.wgmma_issued)


@meaning("wgmma.fence")
def fence(batch: WarpBatch, op: Op, *arrays: Any) -> Generator[None, None, list[Fenced]]:
    warpgroup(batch, op)
    yield None
    return [array if type(array) is Fenced else Fenced(array) for array in arrays]


@meaning("wgmma.commit")
def commit(batch: WarpBatch, op: Op) -> None:
    warpgroup(batch, op)
    batch.wgmma_commits.append(batch.block.history.now)


@meaning("wgmma.wait")
def wait(batch: WarpBatch, op: Op, *arrays: Any) -> Generator[Wait, None, list[Any]]:
    warps, groups = warpgroup(batch, op), len(batch.wgmma_commits) - op.attrs["pending"]

    def behind() -> list[int]:
        return [warp.warp for warp in warps if len(warp.wgmma_commits) < groups]

    if groups > 0:
        yield Wait(op, lambda: not behind(), lambda: f"waits for the wgmma of {numbered('warp', behind())}")
        vector = batch.block.clocks.blank()
        for warp in warps:
            vector[WGMMA * batch.block.clocks.threads + warp.first] = warp.wgmma_commits[groups - 1]
        batch.knowledge.acquire(batch.lanes, vector)
        batch.wgmma_finished = max(batch.wgmma_finished, batch.wgmma_commits[groups - 1])
    return [
        Fenced(array.registers) if type(array) is Fenced and array.issued <= batch.wgmma_finished else array
        for array in arrays
    ]


def check_finished(block: Block) -> None:
    for batch in block.batches:
        if batch.wgmma_issued > batch.wgmma_finished:
            party = block.history.party(batch.wgmma_issued, batch.first, "starts it")
            raise Fault("the block ends during a wgmma that nothing waits for", "unfinished", [party])
