"""Counter-based random numbers: Philox4x32-10 (Salmon and others, SC 2011), in the language itself.

Integers and uniform numbers follow Triton's functions of the same names. Normal ones use only
arithmetic that every backend rounds alike, and not the GPU's own logarithm and cosine.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.dtypes import float32, int32, uint32, uint64
from tileexplore.errors import CompileError
from tileexplore.lang.context import language
from tileexplore.lang.ops.arithmetic import apply, astype, view, where
from tileexplore.lang.promotion import convert, find_kind, kind_of
from tileexplore.lang.values import Tile, describe, is_int

__all__ = ["philox", "rand", "rand4x", "randint", "randint4x", "randn", "randn4x"]

_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_MOST_ROUNDS = 16
_UNIT = (1 - 2**-24) / 2**31  # the largest float32 that keeps every product below 1
_LEAST_UNIFORM = 1e-7  # whose logarithm is taken
# log(1 + t) / t from 1 / sqrt(2) - 1 to sqrt(2) - 1, within 3e-8: the interpolant at nine Chebyshev points.
_LOG = [0.999999974, -0.499999964, 0.333341933, -0.250013522, 0.199559334, -0.165779929, 0.149774013]
_LOG += [-0.142692582, 0.0853331305]
_COS, _SIN = ([(-1) ** k / math.factorial(2 * k + odd) for k in range(5)] for odd in (0, 1))


def _words(number: Any, what: str) -> tuple[Any, Any]:
    """The low and high 32 bits. An integer of 32 bits or fewer has none of the second."""
    if (kind := find_kind(number)) is None or not kind.dtype.is_integer:
        raise CompileError(f"{what} must be an integer or a tile of integers, got {describe(number)}")
    wide = np.uint64(int(number) % 2**64) if is_int(number) else astype(number, uint64)
    high = astype(apply("shr", wide, 32), uint32) if kind.dtype.itemsize == 8 else np.uint32(0)
    return astype(wide, uint32), high


@language
def philox(seed: Any, counter: Any, rounds: int = 10) -> tuple[Any, ...]:
    """Four uint32 from a 64-bit `seed` and a `counter` of four 32-bit integers. Tiles broadcast together."""
    if not isinstance(counter, tuple | list) or len(counter) != 4:
        raise CompileError(f"te.philox needs a counter of four integers or tiles, got {describe(counter)}")
    if not is_int(rounds) or not 4 <= rounds <= _MOST_ROUNDS:
        raise CompileError(
            f"rounds must be a compile-time integer from 4 to {_MOST_ROUNDS}, got {describe(rounds)}"
        )
    keys, words = _words(seed, "the seed"), [_words(word, "each word of the counter")[0] for word in counter]
    for _ in range(rounds):
        second, first = (
            apply("mul", astype(w, uint64), m) for w, m in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        mixed = []
        for product, word, key in zip((first, second), words[1::2], keys, strict=True):
            high = astype(apply("shr", product, 32), uint32)
            mixed += [apply("xor", apply("xor", high, word), key), astype(product, uint32)]
        words, keys = mixed, (apply("add", keys[0], _KEY_STEPS[0]), apply("add", keys[1], _KEY_STEPS[1]))
    return tuple(words)


@language
def randint4x(seed: Any, offsets: Any, rounds: int = 10) -> tuple[Any, ...]:
    """Four random uint32 for each offset, at the cost of one."""
    if isinstance(offsets, tuple | list):
        raise CompileError("random numbers take a seed and a tile of offsets, such as start + te.arange(n)")
    return philox(seed, (*_words(offsets, "the offsets"), 0, 0), rounds)


@language
def randint(seed: Any, offsets: Any, rounds: int = 10) -> Any:
    """A random uint32 for each offset. The same seed and offset give the same number, in any tile."""
    return randint4x(seed, offsets, rounds)[0]


def _bits_as(x: Any, dtype: Any) -> Any:
    return view(Tile(convert(x, kind_of(x).dtype)), dtype)


def _uniform(word: Any) -> Any:
    signed = astype(word, int32)
    return astype(signed ^ (signed >> 31), float32) * _UNIT


@language
def rand4x(seed: Any, offsets: Any, rounds: int = 10) -> tuple[Any, ...]:
    """Four uniform float32 in [0, 1) for each offset, at the cost of one."""
    return tuple(map(_uniform, randint4x(seed, offsets, rounds)))


@language
def rand(seed: Any, offsets: Any, rounds: int = 10) -> Any:
    """A uniform float32 in [0, 1) for each offset. The same seed and offset give the same number."""
    return _uniform(randint(seed, offsets, rounds))


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients[::-1])


def _log(x: Any) -> Any:
    bits = _bits_as(x, int32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    rest = _bits_as(bits - (exponent << 23), float32) - 1
    return astype(exponent, float32) * math.log(2) + rest * _polynomial(_LOG, rest)


def _normal_pair(first: Any, second: Any) -> tuple[Any, Any]:
    """Box and Muller's, of two words."""
    radius = apply("sqrt", -2 * _log(apply("max", _uniform(first), _LEAST_UNIFORM)))
    quarters = 4 * _uniform(second)
    whole = apply("rint", quarters)
    angle, quadrant = (quarters - whole) * (math.pi / 2), astype(whole, int32)
    cos, sin = _polynomial(_COS, square := angle * angle), angle * _polynomial(_SIN, square)
    is_odd, radius = quadrant & 1 != 0, where(quadrant & 2 != 0, -radius, radius)
    return radius * where(is_odd, -sin, cos), radius * where(is_odd, cos, sin)


@language
def randn4x(seed: Any, offsets: Any, rounds: int = 10) -> tuple[Any, ...]:
    """Four standard normal float32 for each offset."""
    words = randint4x(seed, offsets, rounds)
    return *_normal_pair(*words[:2]), *_normal_pair(*words[2:])


@language
def randn(seed: Any, offsets: Any, rounds: int = 10) -> Any:
    """A standard normal float32 for each offset. The same seed and offset give the same number."""
    return _normal_pair(*randint4x(seed, offsets, rounds)[:2])[0]
