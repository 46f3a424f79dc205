"""Float formats, and results that are rounded just once, in any mode.

A result that float64 cannot hold is kept as its nearest float64 and the sign of what was lost. Rounding that
to odd first makes any later, narrower rounding right.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tileexplore.sim.checked.clocks import Array

MODES = ("rn", "rz", "rm", "rp")
_BELOW_FLOAT32, _HALFWAY = np.array([2**29 - 1]), np.array([2**28])  # in the bits of a float64


class Format(NamedTuple):
    dtype: Any
    fraction: int  # bits
    least: int  # the exponent of the least normal number
    largest: float


FORMATS = {
    "e4m3": Format(ml_dtypes.float8_e4m3fn, 3, -6, 448.0),
    "e5m2": Format(ml_dtypes.float8_e5m2, 2, -14, 57344.0),
    "f16": Format(np.float16, 10, -14, 65504.0),
    "bf16": Format(ml_dtypes.bfloat16, 7, -126, (2 - 2**-7) * 2.0**127),
    "tf32": Format(np.float32, 10, -126, (2 - 2**-10) * 2.0**127),
    "f32": Format(np.float32, 23, -126, (2 - 2**-23) * 2.0**127),
    "f64": Format(np.float64, 52, -1022, (2 - 2**-52) * 2.0**1023),
}
TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}


@cache
def _values(name: str) -> Array:
    dtype = np.dtype(FORMATS[name].dtype)
    with np.errstate(invalid="ignore"):
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)


def widened(bits: Array, name: str) -> Array:
    """As float32, or float64."""
    if bits.itemsize >= 4:
        return bits.view(FORMATS[name].dtype)
    if name == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return _values(name).take(bits)


def flushed(x: Array, name: str = "f32") -> Array:
    tiny = np.abs(x) < 2.0 ** FORMATS[name].least
    return np.where(tiny, x * 0, x) if tiny.any() else x


def rounded(x: Array, name: str, mode: str = "rn", is_finite: bool = False) -> Array:
    """To a format that is narrower than float64, or the same as x's. `is_finite` clips infinities too."""
    form = FORMATS[name]
    if is_finite:
        x = x.clip(-form.largest, form.largest)
    if name != "tf32" and (x.dtype == form.dtype or (mode == "rn" and (name[0] == "f" or x.itemsize == 4))):
        return x.astype(form.dtype, copy=False)
    x = x.astype(np.float64)
    unit = np.maximum(np.frexp(x)[1] - 1, form.least) - form.fraction
    result = np.ldexp(TO_WHOLE[mode](np.ldexp(x, -unit)), unit)
    if (over := (np.abs(result) > form.largest) & np.isfinite(x)).any():
        stops: Any = {"rz": True, "rm": x > 0, "rp": x < 0}.get(mode, False)
        result = np.where(over, np.copysign(np.where(stops, form.largest, np.inf), x), result)
    return result.astype(form.dtype)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The sum, and what its rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _to_odd(x: Array, lost: Array) -> Array:
    moves = (np.abs(lost) > 0) & (x.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(x, np.copysign(np.inf, lost)), x) if moves.any() else x


def finished(x: Array, lost: Array, name: str, mode: str) -> Array:
    """Rounds x + lost, where x is that sum's nearest float64."""
    if name != "f64":
        return rounded(_to_odd(x, lost), name, mode)
    up, down = lost > 0, lost < 0
    moves: Any = {"rn": False, "rp": up, "rm": down, "rz": np.where(x > 0, down, up & (x < 0))}[mode]
    return np.where(moves, np.nextafter(x, np.copysign(np.inf, lost)), x)


def exactly(function: Callable[..., Fraction], guess: Array, mode: str, *operands: Array) -> Array:
    """A float64 result by rational arithmetic, where the operands are finite. Slow, and seldom needed."""
    guess, *operands = np.broadcast_arrays(guess, *operands)  # type: ignore[assignment]
    nearest, lost = guess.copy(), np.zeros(len(guess))
    for index in np.flatnonzero(np.isfinite(operands).all(axis=0)).tolist():
        try:
            value = function(*(Fraction(float(each[index])) for each in operands))
        except (ZeroDivisionError, ValueError):
            continue
        if abs(value) >= 2**1024 - 2**970:
            nearest[index], lost[index] = (np.inf, -1) if value > 0 else (-np.inf, 1)
        elif value:
            nearest[index] = float(value)
            lost[index] = (value > float(value)) - (value < float(value))
    return finished(nearest, lost, "f64", mode)


def root(x: Fraction) -> Fraction:
    """Near enough to round as the square root does."""
    scaled = int(x * 4**700)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 2**701)


def _halves(x: Array) -> tuple[Array, Array]:
    big = x * (2.0**27 + 1)
    high = big - (big - x)
    return high, x - high


def _fused_64(a: Array, b: Array, c: Array) -> Array:
    """Dekker's exact product, and then Boldo and Melquiond's sum of three."""
    product, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    total, lost = two_sum(c, product)
    result = np.where(error == 0, total, total + _to_odd(*two_sum(lost, error)))
    if (hard := ~np.isfinite(result) | ((np.abs(product) < 2.0**-900) & (a != 0) & (b != 0))).any():
        a, b, c = (each[hard] for each in np.broadcast_arrays(a, b, c))
        guess = np.where(np.isfinite(a) & np.isfinite(b) & np.isinf(c), c, a * b + c)
        result[hard] = exactly(lambda x, y, z: x * y + z, guess, "rn", a, b, c)
    return result


def fused(a: Array, b: Array, c: Array, name: str, mode: str) -> Array:
    """a * b + c, of flat arrays."""
    if mode == "rm":  # which also gives an exact zero its sign
        return -fused(-a, b, -c, name, "rp")
    if name == "f64":
        nearest = _fused_64(a, b, c)
        return nearest if mode == "rn" else exactly(lambda x, y, z: x * y + z, nearest, mode, a, b, c)
    product = a.astype(np.float64) * b.astype(np.float64)
    if name == "f32" and mode == "rn":
        total = product + c.astype(np.float64)
        # Only a sum that lands halfway between two floats can go wrong by being rounded twice.
        is_halfway = total.view(np.int64) & _BELOW_FLOAT32 == _HALFWAY
        is_subnormal = (abs(total) < 2.0**-126) & (total != 0)  # where halfway lies at other bits
        if not np.count_nonzero(is_halfway | is_subnormal):
            return total.astype(np.float32)
    return finished(*two_sum(product, c.astype(np.float64)), name, mode)
