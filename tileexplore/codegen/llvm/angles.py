"""Reduces an angle of any size to within pi / 4 of a multiple of pi / 2, with no table in memory."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache

from tileexplore.codegen.llvm.builder import Builder, Reg
from tileexplore.dtypes import float32, float64, int32, int64, uint64

_BITS = 1408  # of 2 / pi: for the largest float64, and 192 more


@cache
def _half_pi() -> Fraction:
    """By Machin's formula."""
    one = 1 << _BITS + 64

    def arccot(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(_BITS // 4))

    return Fraction(8 * arccot(5) - 2 * arccot(239), one)


def quarter_turns(b: Builder, x: Reg) -> list[Reg]:
    """An int32 n and a float r, where x = n pi / 2 + r, but for whole turns. x is not negative."""
    return b.branch(x > 2.0 ** (15 if x.dtype is float32 else 30), lambda: _far(b, x), lambda: _near(b, x))


def _near(b: Builder, x: Reg) -> list[Reg]:
    n, left, r = b.intrinsic("rint", b.intrinsic("maxnum", x, 0) * (2 / math.pi)), _half_pi(), x
    for _ in range(3):
        part = float(x.dtype.dtype.type(float(left)))
        r, left = b.intrinsic("fma", n, -part, r), left - Fraction(part)
    return [n.to(int32), r]


def _far(b: Builder, x: Reg) -> list[Reg]:
    """x is an integer times a power of two, so 192 bits of 2 / pi do: earlier ones add whole turns."""
    bits = x.to(float64).bits
    whole, start = bits & 2**52 - 1 | 2**52, (bits >> 52) - (1075 + 2 - 64)  # 64 zeros come before the point
    digits, count = int(2**_BITS / _half_pi()), 3 if x.dtype is float32 else 17
    table = [digits >> _BITS - 64 * k & 2**64 - 1 for k in range(count + 4)]
    words = [bits.like(word) for word in table[:4]]
    for k in range(1, count):
        words = [b.select((start >> 6).eq(k), table[k + j], word) for j, word in enumerate(words)]
    high, middle, low = (b.intrinsic("fshl", words[j], words[j + 1], start) for j in range(3))

    def product(word: Reg) -> tuple[Reg, Reg]:
        (a, c), (d, e) = ((each >> 32, each & 2**32 - 1) for each in (whole, word))
        cross = (c * e >> 32) + (a * e & 2**32 - 1) + (c * d & 2**32 - 1)
        return a * d + (a * e >> 32) + (c * d >> 32) + (cross >> 32), whole * word

    (carried, _), (upper, lower) = product(low), product(middle)
    lower = lower + carried
    upper = upper + whole * high + (lower < carried).to(uint64)
    fraction = b.intrinsic("fshl", upper, lower, 2).to(int64)  # signed, so the nearest multiple is taken
    turns = b.intrinsic(
        "fma", (lower << 2 & -(2**11)).to(float64), 2.0**-64, (fraction & 2**11 - 1).to(float64)
    )
    turns = (fraction & -(2**11)).to(float64) + turns
    return [(upper + 2**61 >> 62).to(int32), (turns * (math.pi * 2.0**-65)).to(x.dtype)]
