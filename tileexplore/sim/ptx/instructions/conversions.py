"""cvt, between every pair of types."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.decoding import DTYPES, INTEGERS, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.floats import FLOATS, clamped, halves, paired, rectified
from tileexplore.sim.ptx.instructions.rounding import (
    FORMATS,
    MODES,
    TO_WHOLE,
    finished,
    flushed,
    rounded,
    two_sum,
    widened,
)

_TYPES = (*INTEGERS, *FLOATS, "tf32", "e4m3x2", "e5m2x2")
_WHOLE_MODES = tuple(f"{mode}i" for mode in MODES)

Convert = Callable[[Array], Array]


@decodes("cvt")
def convert(decoding: Decoding) -> Step:
    result, source = decoding.choice(_TYPES), decoding.choice(_TYPES)
    to, origin = result.removesuffix("x2"), source.removesuffix("x2")
    if (origin != source and to == result) or (to != result and source in INTEGERS):
        raise decoding.unsupported("it cannot convert between these types")
    make = (_float_to_float, _float_to_integer, _integer_to_float, _integer_to_integer)
    single = make[2 * (source in INTEGERS) + (result in INTEGERS)](decoding, to, origin)
    if to == result:
        return decoding.pure(single, result, source, wide=True)
    if origin == source:
        return decoding.pure(lambda a, b: paired(single(b), single(a)), result, source, source, wide=True)

    def both(a: Array) -> Array:
        low, high = halves(a) if a.itemsize == 4 else (a.astype(np.uint8), (a >> 8).astype(np.uint8))
        return paired(single(low), single(high))

    return decoding.pure(both, result, source, wide=True)


def _integer_to_integer(decoding: Decoding, to: str, origin: str) -> Convert:
    dtype = DTYPES[to]
    if decoding.flag("sat"):
        theirs, ours = np.iinfo(DTYPES[origin]), np.iinfo(dtype)
        return lambda a: a.clip(max(theirs.min, ours.min), min(theirs.max, ours.max)).astype(dtype)
    return lambda a: a.astype(dtype)


def _integer_to_float(decoding: Decoding, to: str, origin: str) -> Convert:
    mode, saturates = decoding.choice(MODES), decoding.flag("sat")
    decoding.flag("ftz")  # no whole number is subnormal

    def function(a: Array) -> Array:
        a = a.clip(0, 1) if saturates else a
        if mode == "rn" and to in ("f32", "f64"):
            return a.astype(DTYPES[to])
        low = a & 0xFFFF if a.itemsize == 8 else a * 0
        return finished(*two_sum((a - low).astype(np.float64), low.astype(np.float64)), to, mode).view(
            DTYPES[to]
        )

    return function


def _float_to_integer(decoding: Decoding, to: str, origin: str) -> Convert:
    whole, flushes = TO_WHOLE[decoding.choice(_WHOLE_MODES)[:2]], decoding.flag("ftz")
    decoding.flag("sat")  # it always does
    dtype, limits = DTYPES[to], np.iinfo(DTYPES[to])
    nan = np.array([1 << limits.bits - 1 if origin == "f64" or limits.bits == 64 else 0], np.uint64).astype(
        dtype
    )

    def function(a: Array) -> Array:
        x = whole(flushed(widened(a, origin)) if flushes else widened(a, origin)).astype(np.float64)
        result = np.maximum(x, limits.min).astype(dtype)
        if not (x < limits.max).all():
            result = np.where(x < limits.max, result, np.where(x == x, dtype.type(limits.max), nan))
        return result

    return function


def _float_to_float(decoding: Decoding, to: str, origin: str) -> Convert:
    whole = TO_WHOLE.get(decoding.option(_WHOLE_MODES)[:2])
    mode = decoding.option((*MODES, "rna"), "rn")
    flushes, is_finite = decoding.flag("ftz"), decoding.flag("satfinite")
    limit = {"sat": clamped, "relu": rectified}.get(decoding.option(("sat", "relu")))
    bits = np.dtype(f"u{np.dtype(FORMATS[to].dtype).itemsize}") if to not in ("f32", "f64") else DTYPES[to]
    if to in ("e4m3", "e5m2") and not is_finite:
        raise decoding.malformed("needs .satfinite")

    def function(a: Array) -> Array:
        x = widened(a, origin)
        x = flushed(x) if flushes and origin == "f32" else x
        x = whole(x) if whole else x
        x = rounded(limit(x) if limit else x, to, "rn" if to == "f64" else mode, is_finite)
        return (flushed(x) if flushes and to == "f32" else x).view(bits)

    return function


@decodes("cvt.pack")
def pack(decoding: Decoding) -> Step:
    decoding.choice(["sat"])
    kind = decoding.choice([f"{sign}{bits}" for sign in "us" for bits in (2, 4, 8, 16)])
    source, bits = decoding.choice(["s32"]), int(kind[1:])
    low = -(2 ** (bits - 1)) if kind[0] == "s" else 0

    def function(a: Array, b: Array, *rest: Array) -> Array:
        a, b = (each.clip(low, low + 2**bits - 1) & 2**bits - 1 for each in (a, b))
        return a << bits | b | (rest[0] << 2 * bits if rest else 0)

    return decoding.pure(function, "u32", *[source] * (3 if bits < 16 and decoding.choice(["b32"]) else 2))
