"""Logic, shifts and bit fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.decoding import Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.integers import WORDS, parts
from tileexplore.sim.ptx.text.syntax import Number

_LOGICAL = ("pred", "b16", "b32", "b64")
_BINARY = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# The selector that each mode of prmt makes of its last operand's two low bits.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _unsigned(words: Array) -> Array:
    return words.view(f"u{words.itemsize}")


def _ones(count: Array, dtype: Any) -> Array:
    """NumPy's shifts, like PTX's, push everything out once the count reaches the width."""
    return (np.ones(1, dtype) << count.astype(dtype)) - 1


def _length(words: Array) -> Array:
    words = _unsigned(words)
    for shift in (1, 2, 4, 8, 16, 32):
        words = words | words >> shift
    return np.bitwise_count(words).astype(np.uint32)


@decodes(*_BINARY)
def logic(decoding: Decoding) -> Step:
    return decoding.pure(_BINARY[decoding.opcode], *[decoding.choice(_LOGICAL)] * 3)


@decodes("not", "cnot")
def invert(decoding: Decoding) -> Step:
    function: Any = np.invert if decoding.opcode == "not" else lambda a: (a == 0).astype(a.dtype)
    return decoding.pure(function, *[decoding.choice(_LOGICAL)] * 2)


@decodes("lop3")
def lookup(decoding: Decoding) -> Step:
    kind, (*decoding.given, last) = decoding.choice(["b32"]), decoding.operands(5)  # type: ignore[assignment]
    table = decoding.immediate(last)

    def function(a: Array, b: Array, c: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return decoding.pure(function, *[kind] * 4)


@decodes("shl", "shr")
def shift(decoding: Decoding) -> Step:
    function = np.left_shift if decoding.opcode == "shl" else np.right_shift
    kind = decoding.choice(_LOGICAL[1:] + (WORDS if decoding.opcode == "shr" else ()))
    *others, count = decoding.operands(3)
    if type(count) is Number:
        decoding.given, by = tuple(others), min(decoding.immediate(count) % 2**32, 64)
        return decoding.pure(lambda a: function(a, by), kind, kind)
    return decoding.pure(lambda a, b: function(a, np.minimum(b, 64).astype(a.dtype)), kind, kind, "u32")


@decodes("shf")
def funnel(decoding: Decoding) -> Step:
    is_left, clamps = decoding.choice("lr") == "l", decoding.choice(("clamp", "wrap")) == "clamp"

    def function(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if clamps else count & 31
        return high << count | low >> 32 - count if is_left else high << 32 - count | low >> count

    return decoding.pure(function, *[decoding.choice(["b32"])] * 4)


@decodes("popc", "clz")
def count_bits(decoding: Decoding) -> Step:
    kind = decoding.choice(("b32", "b64"))
    if decoding.opcode == "popc":
        return decoding.pure(lambda a: np.bitwise_count(a).astype(np.uint32), "u32", kind)
    return decoding.pure(lambda a: 8 * a.itemsize - _length(a), "u32", kind)


@decodes("bfind")
def find_top(decoding: Decoding) -> Step:
    as_shift, kind = decoding.flag("shiftamt"), decoding.choice(("u32", "s32", "u64", "s64"))

    def function(a: Array) -> Array:
        length = _length(np.where(a < 0, ~a, a))
        return np.where(length == 0, length - 1, 8 * a.itemsize - length) if as_shift else length - 1

    return decoding.pure(function, "u32", kind)


@decodes("fns")
def find_nth(decoding: Decoding) -> Step:
    def function(mask: Array, base: Array, offset: Array) -> Array:
        steps = np.arange(32)
        places = base[:, None] + np.sign(offset)[:, None] * steps
        is_set = (places >= 0) & (places < 32) & (mask[:, None] >> places.clip(0, 31) & 1 == 1)
        hits = is_set & (is_set.cumsum(axis=1) == np.maximum(np.abs(offset), 1)[:, None])
        return np.where(hits, places, -1).max(axis=1).astype(np.int32)

    return decoding.pure(function, *[decoding.choice(["b32"])] * 3, "s32")


@decodes("brev")
def reverse(decoding: Decoding) -> Step:
    def function(a: Array) -> Array:
        return _REVERSED.take(parts(a.byteswap(), np.uint8)).view(a.dtype)[:, 0]

    return decoding.pure(function, *[decoding.choice(("b32", "b64"))] * 2)


@decodes("bfe")
def extract(decoding: Decoding) -> Step:
    kind = decoding.choice(("u32", "s32", "u64", "s64"))

    def function(a: Array, start: Array, length: Array) -> Array:
        moved, length = a >> np.minimum(start & 255, 64).astype(a.dtype), length & 255
        spare = (8 * a.itemsize - np.minimum(length, 8 * a.itemsize)).astype(a.dtype)
        return moved << spare >> spare

    return decoding.pure(function, kind, kind, "u32", "u32")


@decodes("bfi")
def insert(decoding: Decoding) -> Step:
    kind = decoding.choice(("b32", "b64"))

    def function(a: Array, b: Array, start: Array, length: Array) -> Array:
        start = (start & 255).astype(a.dtype)
        field = _ones(length & 255, a.dtype) << start
        return b & ~field | a << start & field

    return decoding.pure(function, kind, kind, kind, "u32", "u32")


@decodes("bmsk", "szext")
def masks(decoding: Decoding) -> Step:
    clamps = decoding.choice(("clamp", "wrap")) == "clamp"

    def limited(count: Array) -> Array:
        return np.minimum(count, 32) if clamps else count & 31

    def extended(a: Array, count: Array) -> Array:
        spare = (32 - limited(count)).astype(a.dtype)
        return a << spare >> spare

    if decoding.opcode == "szext":
        return decoding.pure(extended, *[decoding.choice(("u32", "s32"))] * 2, "u32")
    kind = decoding.choice(["b32"])
    return decoding.pure(lambda a, b: _ones(limited(b), np.uint32) << limited(a), kind, kind, kind)


@decodes("prmt")
def permute(decoding: Decoding) -> Step:
    kind, mode = decoding.choice(["b32"]), decoding.option(_PERMUTATIONS)
    selectors = np.array(_PERMUTATIONS.get(mode, ()), np.uint32)

    def function(a: Array, b: Array, c: Array) -> Array:
        c = selectors[c & 3] if mode else c
        both, result = b.astype(np.uint64) << 32 | a, np.zeros(1, np.uint32)
        for place in range(4):
            nibble = c >> 4 * place
            byte = (both >> (8 * (nibble & 7)).astype(np.uint64)).astype(np.uint32) & 255
            if (nibble & 8).any():
                byte = np.where(nibble & 8, (byte >> 7) * 255, byte)
            result = result | byte << 8 * place
        return result

    return decoding.pure(function, kind, kind, kind, kind)
