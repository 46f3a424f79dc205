"""printf, assert, trap and sleep."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.global_memory import SPACING_BITS
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.ptx.decoding import Decoding, Step, decodes
from tileexplore.sim.ptx.memory import by_space
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Instruction, Symbol, Variable

_LONGEST = 2**14  # bytes of a string
_CONVERSION = re.compile(r"%([-+ #0]*+)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z)?([diouxXcsfFeEgGaAp%])")
_INTEGER_CODES = {None: "i", "hh": "i", "h": "i", "l": "q", "ll": "q", "z": "q"}

Builder = Callable[[Decoding, Sequence[Variable], Sequence[Variable]], Step]


def _bytes_at(batch: Batch, lane: int, address: int) -> bytes:
    """From a generic address to the end of its memory, or none if it is in no memory."""
    ((space, _, own),) = by_space(np.array([address], np.uint64).view(np.int64))
    offset, data = int(own[0]), np.zeros(0, np.uint8)
    if space == "global" and 0 <= (number := (offset >> SPACING_BITS) - 1) < len(
        batch.launch.binding.memory.allocations
    ):
        offset, data = offset % 2**SPACING_BITS, batch.launch.binding.memory.allocations[number].data
    elif space == "shared":
        offset, data = (
            offset - SHARED_BASE,
            batch.shared.data[batch.shared.starts[lane] :][: batch.shared.size],
        )
    elif space != "global":
        data = batch.stacks.bytes[lane] if space == "local" else batch.launch.binding.constants.data
    return data[offset : offset + _LONGEST].tobytes() if offset >= 0 else b""


def _string(batch: Batch, lane: int, address: int) -> str:
    return _bytes_at(batch, lane, address).partition(b"\0")[0].decode(errors="replace")


def _formatted(
    batch: Batch, site: Instruction, lane: int, template: str, arguments: bytes
) -> tuple[str, int]:
    position = count = 0

    def take(code: str) -> int:
        nonlocal position, count
        size = struct.calcsize(code)
        position, count = -(-position // size) * size + size, count + 1
        if position > len(arguments):
            raise batch.fault("bounds", f"printf has too few arguments for {template!r}", site, lane)
        return struct.unpack_from(code, arguments, position - size)[0]

    def convert(match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        width, precision = (str(take("i") % 10_000) if each == "*" else each for each in (width, precision))
        spec = f"%{flags}{width}" + ("" if precision is None else f".{precision}")
        if kind in "sp":
            return (spec + "s") % (_string(batch, lane, take("Q")) if kind == "s" else hex(take("Q")))
        if kind in "fFeEgGaA":
            return float(take("d")).hex() if kind in "aA" else (spec + kind) % take("d")
        value = take(_INTEGER_CODES[length] if kind in "di" else _INTEGER_CODES[length].upper())
        bits = 8 if kind == "c" else {"hh": 8, "h": 16}.get(length, 64)
        half = 2 ** (bits - 1) * (kind in "di")
        return (spec + kind) % ((value + half) % 2**bits - half)

    return _CONVERSION.sub(convert, template), count


def _slots(
    decoding: Decoding, variables: Sequence[Variable], sizes: list[int]
) -> Callable[[Batch, int], list[Array]]:
    """A lane's bytes of each variable, which can be written too."""
    if [each.size for each in variables[: len(sizes)]] != sizes:
        raise decoding.malformed(f"needs arguments of {sizes} bytes")
    places = [(decoding.symbol(Symbol(each)), each.size) for each in variables]
    return lambda batch, lane: [batch.stacks.bytes[lane, start(batch)[0] :][:size] for start, size in places]


def _number(raw: Array) -> int:
    return int.from_bytes(raw.tobytes(), "little")


def _printf(decoding: Decoding, arguments: Sequence[Variable], results: Sequence[Variable]) -> Step:
    given, returned, site = (
        _slots(decoding, arguments[:2], [8, 8]),
        _slots(decoding, results, []),
        decoding.site,
    )

    def step(batch: Batch) -> None:
        for lane in batch.lanes.tolist():
            template, values = map(_number, given(batch, lane))
            text, count = _formatted(
                batch, site, lane, _string(batch, lane, template), _bytes_at(batch, lane, values)
            )
            batch.launch.has_printed = True
            batch.launch.write(text)
            for slot in returned(batch, lane):
                slot[:] = np.frombuffer(count.to_bytes(len(slot), "little"), np.uint8)

    return step


def _assert(decoding: Decoding, arguments: Sequence[Variable], results: Sequence[Variable]) -> Step:
    given, site = _slots(decoding, arguments, [8]), decoding.site

    def step(batch: Batch) -> None:
        lane = int(batch.lanes[0])
        raise batch.fault(
            "assert", f"assertion failed: {_string(batch, lane, _number(given(batch, lane)[0]))}", site
        )

    return step


RUNTIME: dict[str, Builder] = {"vprintf": _printf, "__assertfail": _assert}


@decodes("trap", "brkpt")
def trap(decoding: Decoding) -> Step:
    site = decoding.site

    def step(batch: Batch) -> None:
        raise batch.fault("assert", f"the kernel ran `{site.opcode}`, which stops it", site)

    return step


@decodes("nanosleep")
def sleep(decoding: Decoding) -> list[Step]:
    decoding.choice(["u32"])
    return []
