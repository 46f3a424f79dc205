"""exp, log, sin and the like, in float32 and float64, for every family.

Each vendor's own library comes only with its toolkit, so these are ours. Each reduces its argument, then
sums a Taylor series or a fit. It is printed once, as a function that LLVM inlines.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache

import numpy as np

from tileexplore.codegen.llvm.angles import quarter_turns
from tileexplore.codegen.llvm.builder import SIGNED, Builder, Reg
from tileexplore.codegen.llvm.writer import Family
from tileexplore.dtypes import float32, float64

_LN2 = Decimal(2).ln()
_NAN, _INFINITY = math.nan, math.inf


def applied(b: Builder, family: Family, name: str, *operands: Reg) -> Reg:
    first = operands[0]
    if first.dtype is float32 and (quick := family.quick(b, name, *operands)):
        return quick
    if name in ("div", "rsqrt"):
        return first / operands[1] if name == "div" else 1 / b.intrinsic("sqrt", first)
    symbol = f"te.{name}.{first.suffix}"
    if symbol not in b.globals:
        inner = _Functions(b.globals, family, first.dtype is float32)
        params = [inner.parameter(letter, first.dtype) for letter in "xy"[: len(operands)]]
        inner.effect(f"ret {getattr(inner, name)(*params)}")
        head = f"define internal {first.type} @{symbol}({', '.join(map(str, params))}) alwaysinline {{"
        b.globals[symbol] = "\n".join([head, *(line.text for line in inner.lines()), "}"])
    return b.call(symbol, first.dtype, *operands)


@cache
def erf_parts(is_single: bool) -> tuple[list[float], list[float], float]:
    """Taylor's series up to 1, a fit of erfc from there, and the end from which erf rounds to 1."""
    end, degree, terms = (4.0, 6, 11) if is_single else (6.0, 18, 19)
    series = [(-1) ** k * 2 / math.sqrt(math.pi) / math.factorial(k) / (2 * k + 1) for k in range(terms)]
    return series, _erfc_fit(end, degree), end


def _erfc_fit(end: float, degree: int) -> list[float]:
    """The powers' coefficients for log(erfc(x)) + x * x, as [-1, 1] goes from 1 to `end`."""
    from numpy.polynomial import chebyshev  # slow to import, and only erf needs it

    nodes = np.cos(np.pi * (np.arange(512) + 0.5) / 512)
    x = 1 + (nodes + 1) * (end - 1) / 2
    tails = np.vectorize(math.erfc)(x)
    # Weighted, since an error counts in erf only as much as erfc is large.
    wanted, series = np.log(tails * np.exp(x * x)), np.zeros(degree + 1)
    for _ in range(2):  # the second fit takes out the first's rounding
        series += chebyshev.chebfit(
            nodes, wanted - chebyshev.chebval(nodes, series), degree, w=np.sqrt(tails)
        )
    return chebyshev.cheb2poly(series).tolist()


class _Functions(Builder):
    def __init__(self, globals: dict[str, str], family: Family, is_single: bool) -> None:
        super().__init__(globals)
        self.family, self.is_single = family, is_single
        self.real = float32 if is_single else float64
        self.mantissa, self.bias = (23, 127) if is_single else (52, 1023)
        # With its low bits clear, a multiple of the first part is exact.
        self.ln2_high = round(_LN2 * 2 ** (self.mantissa // 2 + 3)) / 2 ** (self.mantissa // 2 + 3)
        self.ln2_low = float(_LN2 - Decimal(self.ln2_high))

    def fma(self, *operands: Reg | float) -> Reg:
        return self.intrinsic("fma", *operands)

    def fabs(self, x: Reg) -> Reg:
        return self.intrinsic("fabs", x)

    def quotient(self, x: Reg, y: Reg) -> Reg:
        return applied(self, self.family, "div", x, y)

    def polynomial(self, x: Reg, coefficients: Sequence[float]) -> Reg:
        total = x.like(coefficients[-1])
        for each in reversed(coefficients[:-1]):
            total = self.fma(total, x, each)
        return total

    def terms(self, single: int, double: int) -> range:
        return range(single if self.is_single else double)

    def clamped(self, x: Reg, limit: float) -> Reg:
        """NaN becomes a number, whose exponent is safe to take."""
        return self.intrinsic("minnum", self.intrinsic("maxnum", x, -limit), limit)

    def or_nan(self, x: Reg, result: Reg) -> Reg:
        return self.select(x.eq(x), result, x)

    def two_to(self, n: Reg) -> Reg:
        return (n + self.bias << self.mantissa).bitcast(self.real)

    def scaled(self, x: Reg, whole: Reg) -> Reg:
        """x * 2**whole, in two steps so that it may be subnormal or overflow."""
        n = whole.to(SIGNED[4]).to(SIGNED[self.real.itemsize])
        return x * self.two_to(n >> 1) * self.two_to(n - (n >> 1))

    def reduced(self, x: Reg) -> tuple[Reg, Reg]:
        """n and r, where x = n log(2) + r."""
        x = self.clamped(x, self.bias)
        n = self.intrinsic("rint", x * float(1 / _LN2))
        return n, self.fma(n, -self.ln2_low, self.fma(n, -self.ln2_high, x))

    def small_expm1(self, r: Reg) -> Reg:
        return self.fma(r * r, self.polynomial(r, [1 / math.factorial(k + 2) for k in self.terms(6, 12)]), r)

    def exp(self, x: Reg) -> Reg:
        n, r = self.reduced(x)
        quick = self.family.quick(self, "exp2", r * float(1 / _LN2)) if self.is_single else None
        return self.or_nan(x, self.scaled(quick or self.small_expm1(r) + 1, n))

    def exp2(self, x: Reg) -> Reg:
        within = self.clamped(x, 1.5 * self.bias)
        n = self.intrinsic("rint", within)
        result = self.scaled(self.small_expm1((within - n) * float(_LN2)) + 1, n)
        return self.or_nan(x, self.select(x < -126, 0, result) if self.is_single else result)

    def expm1(self, x: Reg) -> Reg:
        n, r = self.reduced(x)
        small, power = self.small_expm1(r), self.scaled(x.like(1), n)
        result = self.select(n > 60, self.scaled(small + 1, n), self.fma(power, small, power - 1))
        return self.select(self.fabs(x) > 0, result, x)

    def tanh(self, x: Reg) -> Reg:
        grown = self.expm1(2 * self.fabs(self.clamped(x, 20)))
        return self.or_nan(x, self.intrinsic("copysign", grown / (grown + 2), x))

    def split(self, x: Reg) -> tuple[Reg, Reg]:
        """e and f, where x = 2**e (1 + f), and 1 + f is within a factor of sqrt(2) from 1."""
        is_tiny, integer = x < 2.0 ** (1 - self.bias), SIGNED[self.real.itemsize]
        bits = self.select(is_tiny, x * 2.0**64, x).bitcast(integer)
        e = bits - x.like(math.sqrt(0.5)).bitcast(integer) >> self.mantissa
        f = (bits - (e << self.mantissa)).bitcast(self.real) - 1
        return e.to(SIGNED[4]).to(self.real) - self.select(is_tiny, x.like(64), 0), f

    def atanh_tail(self, s: Reg) -> Reg:
        """2 atanh(s) / s - 2"""
        return s * s * self.polynomial(s * s, [2 / (2 * k + 3) for k in self.terms(4, 11)])

    def small_log1p(self, f: Reg) -> Reg:
        s = self.quotient(f, f + 2)  # log(1 + f) = 2 atanh(s), and 2 s = f - s f
        return self.fma(s, self.atanh_tail(s) - f, f)

    def logarithm(self, x: Reg, result: Reg) -> Reg:
        """With the cases that have no exponent."""
        special = self.select(x.eq(0), -_INFINITY, self.select(x < 0, _NAN, x))
        return self.select((x > 0) & (x < _INFINITY), result, special)

    def log(self, x: Reg) -> Reg:
        e, f = self.split(x)
        return self.logarithm(x, self.fma(e, self.ln2_high, self.fma(e, self.ln2_low, self.small_log1p(f))))

    def log2(self, x: Reg) -> Reg:
        e, f = self.split(x)
        return self.logarithm(x, self.fma(self.small_log1p(f), float(1 / _LN2), e))

    def log1p(self, x: Reg) -> Reg:
        u = x + 1
        lost = self.select((u > 0) & (u < 2.0**60), self.quotient(x - (u - 1), u), 0)
        return self.select(u.eq(1), x, self.log(u) + lost)

    def sin(self, x: Reg, ahead: int = 0) -> Reg:
        quadrant, r = quarter_turns(self, self.fabs(x))
        quadrant, z = quadrant + ahead, r * r
        odd, even = ([(-1) ** (k + 1) / math.factorial(2 * k + n) for k in self.terms(5, 8)] for n in (3, 2))
        sine, cosine = self.fma(r * z, self.polynomial(z, odd), r), self.fma(z, self.polynomial(z, even), 1)
        result = self.select((quadrant & 1).ne(0), cosine, sine)
        result = self.select((quadrant & 2).ne(0), -result, result)
        result = result if ahead else result * self.intrinsic("copysign", 1, x)
        return self.select(self.fabs(x) < _INFINITY, result, _NAN)

    def cos(self, x: Reg) -> Reg:
        return self.sin(x, ahead=1)

    def erf(self, x: Reg) -> Reg:
        series, tail, end = erf_parts(self.is_single)
        near = self.fma(x, self.polynomial(x * x, [series[0] - 1, *series[1:]]), x)
        size = self.intrinsic("minnum", self.fabs(x), end)
        fit = self.polynomial(self.fma(size - 1, 2 / (end - 1), -1), tail)
        far = 1 - self.exp(self.fma(-size, size, fit))
        return self.select(self.fabs(x) >= 1, self.intrinsic("copysign", far, x), near)

    def pow(self, x: Reg, y: Reg) -> Reg:
        if self.is_single:
            return applied(self, self.family, "pow", x.to(float64), y.to(float64)).to(float32)
        size = self.fabs(x)
        is_plain = (size > 0) & (size < _INFINITY) & (self.fabs(y) < 2.0**64)
        limit = self.select((size > 1).eq(y > 0), x.like(_INFINITY), 0)
        result = self.select(is_plain, self.positive_power(size, y), self.or_nan(x, self.or_nan(y, limit)))
        result = self.select(y.eq(0) | x.eq(1) | (size.eq(1) & y.eq(y)), 1, result)
        is_whole = self.intrinsic("trunc", y).eq(y)
        is_odd = is_whole & self.intrinsic("trunc", y * 0.5).ne(y * 0.5)
        result = self.select(is_odd, self.intrinsic("copysign", result, x), result)
        return self.select((x < 0) & (size < _INFINITY) & ~is_whole, _NAN, result)

    def positive_power(self, x: Reg, y: Reg) -> Reg:
        """The exponent magnifies the logarithm's error, so that is kept as a sum of two floats."""
        e, f = self.split(x)
        s = f / (f + 2)
        s_low = self.fma(-s, f, self.fma(-2, s, f)) / (f + 2)
        whole = e * self.ln2_high
        high = whole + 2 * s
        low = (
            (whole - high + 2 * s)
            + self.fma(e, self.ln2_low, 2 * s_low / (1 - s * s))
            + s * self.atanh_tail(s)
        )
        high, low = high + low, low - (high + low - high)
        product = y * high
        rest = self.select(self.fabs(product) < self.bias, self.fma(y, low, self.fma(y, high, -product)), 0)
        n, r = self.reduced(product)
        return self.scaled(self.small_expm1(r + rest) + 1, n)

    def fmod(self, x: Reg, y: Reg) -> Reg:
        """Long division, in which every step is exact."""
        size, divisor = self.fabs(x), self.fabs(y)
        is_defined = (size < _INFINITY) & (divisor > 0)
        size, divisor = self.select(is_defined, size, 0), self.select(is_defined, divisor, 1)
        (top,) = self.loop([divisor], lambda t: t + t <= size, lambda t: [t + t])
        rest, _ = self.loop(
            [size, top], lambda r, t: r >= divisor, lambda r, t: [self.select(r >= t, r - t, r), t * 0.5]
        )
        return self.select(is_defined, self.intrinsic("copysign", rest, x), _NAN)

    def mod(self, x: Reg, y: Reg) -> Reg:
        rest = self.fmod(x, y)
        signed = self.select((rest < 0).ne(y < 0), rest + y, rest)
        return self.select(rest.eq(0), self.intrinsic("copysign", 0, y), signed)

    def floordiv(self, x: Reg, y: Reg) -> Reg:
        """Flooring x / y would be wrong where the division rounds up to a whole number, as 1 / 0.1 does."""
        rest = self.fmod(x, y)
        quotient = (x - rest) / y - (rest.ne(0) & (rest < 0).ne(y < 0)).to(self.real)
        whole = self.intrinsic("floor", quotient)
        whole = self.select(quotient - whole > 0.5, whole + 1, whole)
        return self.select(
            y.eq(0), x / y, self.select(quotient.eq(0), self.intrinsic("copysign", 0, x / y), whole)
        )
