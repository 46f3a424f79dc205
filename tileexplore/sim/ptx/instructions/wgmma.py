"""wgmma. It computes when it issues, but holds its buffers and its accumulator until a wait covers it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import WGMMA, Array
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.ptx.decoding import DTYPES, Decoding, InFlight, Step, decodes, landed
from tileexplore.sim.ptx.instructions.copies import Groups, pending_groups
from tileexplore.sim.ptx.instructions.mma import (
    FACTOR_BITS,
    SUMS,
    Accumulator,
    check_types,
    fragment,
    numbers,
)
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Instruction, Register, Vector
from tileexplore.sim.thread.intrinsics.mma import a_matrix, accumulator_registers
from tileexplore.sim.thread.intrinsics.wgmma import operand_chunks

WARPGROUP = 128
_SHAPES = {f"m64n{n}k{k}": (n, k) for n in range(8, 257, 8) for k in (8, 16, 32)}


class TooEarly(Exception):
    """An accumulator is used before its wgmma has been waited for. The scheduler knows by what."""

    def __init__(self, issuer: Instruction, lane: int) -> None:
        self.issuer, self.lane = issuer, lane

    def fault(self, batch: Batch, site: Instruction) -> Fault:
        parties = [
            batch.party(self.issuer, "starts to write it", self.lane),
            batch.party(site, "uses it", self.lane),
        ]
        advice = "Commit the wgmma, and wait for its group first."
        return Fault("an accumulator is used while a wgmma writes it", "wgmma", parties, advice=advice)


def _in_flight(batch: Batch, site: Instruction) -> Callable[[], None]:
    time, leaders, is_over = batch.history.now, batch.lanes[::WARPGROUP], False

    def check() -> None:
        nonlocal is_over
        if not is_over:
            unfinished = leaders[batch.ordering.mates[WGMMA, leaders] < time]
            is_over = not len(unfinished)
            if batch.mask[unfinished].any():
                raise TooEarly(site, unfinished[batch.mask[unfinished].argmax()])

    return check


def _in_shared(
    decoding: Decoding, operand: Any, kind: str, rows: int, transposed: bool
) -> Callable[[Batch], Array]:
    """Reads rows of 32 bytes for each warpgroup. Each of its warps answers for a quarter of the chunks."""
    read, site = decoding.reader(operand, "u64"), decoding.site

    def matrix(batch: Batch) -> Array:
        descriptors = batch.active(read(batch)).reshape(-1, WARPGROUP)
        if (descriptors != descriptors[:, :1]).any():
            raise batch.fault("wgmma", "the lanes of a warpgroup must give wgmma the same descriptor", site)
        if (descriptors[:, 0] >> 49 & 7).any():
            raise batch.fault("wgmma", "the simulator does not model a descriptor's base offset", site)
        chunks = np.array([operand_chunks(each, 0, rows, transposed) for each in descriptors[:, 0].tolist()])
        access = batch.access(site, "shared", chunks.ravel(), 16, batch.lanes[::32].repeat(rows // 2), WGMMA)
        access.proxy, access.agents = (
            "shared",
            (WGMMA * batch.size + batch.lanes[::WARPGROUP]).repeat(2 * rows),
        )
        values = numbers(batch.shared.read(access), kind)
        return (
            values.reshape(-1, 16, rows).swapaxes(1, 2)
            if transposed
            else values.reshape(len(chunks), rows, -1)
        )

    return matrix


def _aligned(decoding: Decoding) -> None:
    decoding.choice(["sync"])
    decoding.choice(["aligned"])


@decodes("wgmma.mma_async")
def multiply(decoding: Decoding) -> Step:
    _aligned(decoding)
    (n, k), result, site = _SHAPES[decoding.choice(_SHAPES)], decoding.choice(SUMS), decoding.site
    left, right = decoding.choice(FACTOR_BITS), decoding.choice(FACTOR_BITS)
    check_types(decoding, [result], left, right)
    if k * FACTOR_BITS[left] != 256:
        raise decoding.malformed("has a type that does not go with its shape")
    in_registers = type(decoding.operands(4, 8)[1]) is Vector
    extras = 0 if result == "s32" else 2 if FACTOR_BITS[left] != 16 else 3 if in_registers else 4
    target, a, b, adds, *rest = decoding.operands(4 + extras)
    constants = [decoding.immediate(each) for each in rest]
    scale, flips = int(np.prod(constants[:2])), [False, False, *map(bool, constants[2:])][-2:]
    if scale not in (1, -1):
        raise decoding.malformed("scales by 1 or -1")
    sums, keeps = (
        Accumulator(decoding, target, target, (result, result), n // 2),
        decoding.reader(adds, "pred"),
    )
    if any(type(each) is not Register for each in target.items):
        raise decoding.malformed("needs registers to accumulate in")
    slots, dtype = (
        [decoding.names.slot(each) for each in target.items],
        DTYPES["u32" if result == "f16" else result],
    )
    if in_registers:
        read_a = fragment(decoding, a, left, 4, lambda x: a_matrix(x, k // 8), (16, k))
    else:
        read_a = _in_shared(decoding, a, left, 64, flips[0])
    read_b = _in_shared(decoding, b, right, n, flips[1])

    def step(batch: Batch) -> None:
        batch.whole_warps(site, WARPGROUP)
        product = read_a(batch).reshape(-1, 64, k) @ read_b(batch).swapaxes(1, 2)
        total = accumulator_registers((product if scale == 1 else -product).reshape(-1, 16, n))
        if (chosen := batch.active(keeps(batch))).any():
            before = sums.read(batch, [landed(batch.registers[slot]).view(dtype) for slot in slots])
            total = total + (before if chosen.all() else np.where(chosen, before, 0))
        check = _in_flight(batch, site)
        for write, value in zip(sums.writers, sums.registers(batch, total), strict=True):
            write(batch, InFlight(value, check))  # type: ignore[arg-type]

    return step


@decodes("wgmma.fence", "wgmma.commit_group", "wgmma.wait_group")
def synchronize(decoding: Decoding) -> Step:
    _aligned(decoding)
    action, site = decoding.opcode, decoding.site
    pending = pending_groups(decoding) if action == "wgmma.wait_group" else 0

    def step(batch: Batch) -> None:
        batch.whole_warps(site, WARPGROUP)
        if action == "wgmma.commit_group":
            Groups.of(batch, WGMMA).commit(batch)
        elif action == "wgmma.wait_group":
            Groups.of(batch, WGMMA).finish(batch, pending, batch.ordering.mates[WGMMA])

    return step
