"""Integer arithmetic, which wraps unless it says that it saturates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.decoding import DTYPES, Decoding, Step, decodes
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Register

WORDS = ("u16", "u32", "u64", "s16", "s32", "s64")
_PAIRS = ("u16x2", "s16x2")
_CARRY = Register("the carry flag", "pred")
_LOW, _HALF = np.uint64(2**32 - 1), np.uint64(32)


def _saturated(wide: Array) -> Array:
    return wide.clip(-(2**31), 2**31 - 1).astype(np.int32)


def parts(words: Array, dtype: Any) -> Array:
    """The narrower elements of each word, as a row."""
    return np.ascontiguousarray(words).view(dtype).reshape(len(words), -1)


def _on_type(decoding: Decoding, function: Callable[..., Array]) -> Step:
    kind = decoding.choice(WORDS + _PAIRS)
    if kind not in _PAIRS:
        return decoding.pure(function, kind, kind, kind)
    half = DTYPES[kind[:3]]
    return decoding.pure(lambda a, b: function(parts(a, half), parts(b, half)).view("u4")[:, 0], *[kind] * 3)


def _high(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = f"{a.dtype.kind}{2 * a.itemsize}"
        return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)
    x, y = a.view(np.uint64), b.view(np.uint64)
    middle = (x >> _HALF) * (y & _LOW) + ((x & _LOW) * (y & _LOW) >> _HALF)
    other = (x & _LOW) * (y >> _HALF) + (middle & _LOW)
    high = ((x >> _HALF) * (y >> _HALF) + (middle >> _HALF) + (other >> _HALF)).view(a.dtype)
    return high - (a < 0) * b - (b < 0) * a if a.dtype.kind == "i" else high


def _with_carry(decoding: Decoding, terms: Callable[..., tuple[Array, Array]], count: int) -> Step:
    """Adds, or subtracts, two terms of the operands."""
    sets, takes = decoding.flag("cc"), decoding.opcode.endswith("c")
    kind, subtracts = decoding.choice(("u32", "s32", "u64", "s64")), decoding.opcode.startswith("sub")
    target, *sources = decoding.operands(1 + count)
    readers, write = [decoding.reader(each, kind) for each in sources], decoding.writer(target, kind)
    carried, carry = decoding.reader(_CARRY, "pred"), decoding.writer(_CARRY if sets else None, "pred")

    def step(batch: Batch) -> None:
        a, b = (each.view(DTYPES["u" + kind[1:]]) for each in terms(*[read(batch) for read in readers]))
        extra = carried(batch) & takes
        first = a - b if subtracts else a + b
        total = first - extra if subtracts else first + extra
        write(batch, total)
        carry(batch, (a < b) | (total > first) if subtracts else (first < a) | (total < first))

    return step


@decodes("add", "sub", "addc", "subc")
def add(decoding: Decoding) -> Step:
    if decoding.opcode.endswith("c") or "cc" in decoding.modifiers:
        return _with_carry(decoding, lambda a, b: (a, b), 2)
    function = np.add if decoding.opcode == "add" else np.subtract
    if decoding.flag("sat"):
        kind = decoding.choice(["s32"])
        return decoding.pure(lambda a, b: _saturated(function(a.astype(np.int64), b)), kind, kind, kind)
    return _on_type(decoding, function)


@decodes("mul", "mad", "madc")
def multiply(decoding: Decoding) -> Step:
    half = decoding.choice(("lo", "hi", "wide"))
    product: Callable[..., Array] = _high if half == "hi" else np.multiply
    if (
        half != "wide"
        and decoding.opcode != "mul"
        and (decoding.opcode == "madc" or "cc" in decoding.modifiers)
    ):
        return _with_carry(decoding, lambda a, b, c: (product(a, b), c), 3)
    result = kind = decoding.choice(WORDS if half != "wide" else ("u16", "s16", "u32", "s32"))
    if half == "wide":
        result = f"{kind[0]}{2 * int(kind[1:])}"
        wide = DTYPES[result]
        product = lambda a, b: a.astype(wide) * b.astype(wide)  # noqa: E731
    if decoding.opcode == "mul":
        return decoding.pure(product, result, kind, kind)
    if half == "hi" and kind == "s32" and decoding.flag("sat"):
        return decoding.pure(lambda a, b, c: _saturated(_high(a, b).astype(np.int64) + c), *[kind] * 4)
    return decoding.pure(lambda a, b, c: product(a, b) + c, result, kind, kind, result)


@decodes("mul24", "mad24")
def multiply_24(decoding: Decoding) -> Step:
    shift, kind = 16 * (decoding.choice(("lo", "hi")) == "hi"), decoding.choice(("u32", "s32"))

    def function(a: Array, b: Array, c: Any = 0) -> Array:
        return ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(a.dtype) + c

    return decoding.pure(function, *[kind] * (3 if decoding.opcode == "mul24" else 4))


@decodes("div", "rem")
def divide(decoding: Decoding) -> Step:
    """Toward zero. Dividing by 0 gives all ones, as on the GPU."""
    kind, is_remainder = decoding.choice(WORDS), decoding.opcode == "rem"

    def function(a: Array, b: Array) -> Array:
        if a.dtype.kind == "u" or (a.min() >= 0 and b.min() > 0):
            result = a - a // b * b if is_remainder else a // b
        else:
            result = np.fmod(a, b) if is_remainder else (a - np.fmod(a, b)) // b
        return result if b.all() else np.where(b == 0, ~np.zeros_like(result), result)

    return decoding.pure(function, kind, kind, kind)


@decodes("min", "max")
def extreme(decoding: Decoding) -> Step:
    function = np.minimum if decoding.opcode == "min" else np.maximum
    if decoding.flag("relu"):
        return _on_type(decoding, lambda a, b: np.maximum(function(a, b), 0))
    return _on_type(decoding, function)


@decodes("abs", "neg")
def sign(decoding: Decoding) -> Step:
    kind = decoding.choice(("s16", "s32", "s64"))
    return decoding.pure(np.abs if decoding.opcode == "abs" else np.negative, kind, kind)


@decodes("sad")
def distance(decoding: Decoding) -> Step:
    return decoding.pure(
        lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, *[decoding.choice(WORDS)] * 4
    )


@decodes("dp4a", "dp2a")
def dot(decoding: Decoding) -> Step:
    half = decoding.choice(("lo", "hi")) if decoding.opcode == "dp2a" else ""
    left, right = (DTYPES[decoding.choice(("u32", "s32"))].kind for _ in "ab")
    chosen = {"": slice(4), "lo": slice(2), "hi": slice(2, 4)}[half]

    def function(a: Array, b: Array, c: Array) -> Array:
        terms = parts(a, f"{left}{2 if half else 1}").astype(np.int32) * parts(b, f"{right}1")[:, chosen]
        return terms.sum(axis=1, dtype=np.int32) + c

    return decoding.pure(function, *["s32"] * 4)


@decodes("vabsdiff4")
def byte_distances(decoding: Decoding) -> Step:
    """The one video instruction that the chip still has."""
    sums = decoding.flag("add")
    for _ in "dab":
        decoding.choice(["u32"])

    def function(a: Array, b: Array, c: Array) -> Array:
        x, y = parts(a, np.uint8), parts(b, np.uint8)
        gaps = np.maximum(x, y) - np.minimum(x, y)
        return gaps.sum(axis=1, dtype=np.uint32) + c if sums else gaps.view(np.uint32)[:, 0]

    return decoding.pure(function, *["u32"] * 4)
