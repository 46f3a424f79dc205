"""Conversions between float32 and the floats of 16 and 8 bits, which round as ml_dtypes does.

An 8-bit float is converted by integer arithmetic, so it is the OCP format on every chip: gfx942's own
instructions take the FNUZ formats, which have another bias and no negative zero.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.codegen.llvm.builder import Builder, Reg, runs
from tileexplore.dtypes import DType, bfloat16, float8_e4m3fn, float16, float32, uint8, uint16, uint32

_HALVES = {float16: "half", bfloat16: "bfloat"}


def widened(b: Builder, x: Reg) -> Reg:
    if x.dtype is float16:
        return b.value(float32, f"fpext {x.bitcast(float16, 'half')} to float")
    code = x.bits.to(uint32)
    if x.dtype is bfloat16:
        return (code << 16).bitcast(float32)
    if x.dtype is not float8_e4m3fn:  # e5m2 is the high byte of a float16
        return widened(b, b.pack([x.like(0), x]).bitcast(float16))
    # Multiplying moves the exponent to float32's bias, and normalises subnormals.
    finite = ((code & 0x80) << 24 | (code & 0x7F) << 20).bitcast(float32) * 2.0**120
    return b.select((code & 0x7F).eq(0x7F), (code << 24 | 0x7FC00000).bitcast(float32), finite)


def rounded(b: Builder, values: Sequence[Reg], dtype: DType) -> list[Reg]:
    """16-bit floats go two at a time, which is one instruction on some chips."""
    if dtype not in _HALVES:
        return [_to_float8(b, x, dtype) for x in values]
    half, found = _HALVES[dtype], []
    for run in runs(values, 2):
        if len(run) == 2:
            pair = b.value(dtype, f"fptrunc {b.vector(run)} to <2 x {half}>", f"<2 x {half}>")
            found += b.unpack(pair.bitcast(uint32), dtype)
        else:
            found.append(b.value(dtype, f"fptrunc {run[0]} to {half}", half).bitcast(dtype))
    return found


def to_bfloat16(b: Builder, x: Reg) -> Reg:
    """By integer arithmetic, for a back end that has no such type."""
    nearest = x.bits + 0x7FFF + (x.bits >> 16 & 1)
    return (b.select(x.eq(x), nearest, x.bits | 0x400000) >> 16).to(uint16).bitcast(bfloat16)


def saturated(b: Builder, x: Reg, dtype: DType) -> Reg:
    most = 448.0 if dtype is float8_e4m3fn else 57344.0
    return _to_float8(b, b.select(b.intrinsic("fabs", x) > most, b.intrinsic("copysign", most, x), x), dtype)


def _to_float8(b: Builder, x: Reg, dtype: DType) -> Reg:
    mantissa = 3 if dtype is float8_e4m3fn else 2
    bias, dropped = (1 << 6 - mantissa) - 1, 23 - mantissa
    magnitude, least_normal = b.intrinsic("fabs", x), 128 - bias << 23
    bits = magnitude.bits
    # The last place of this float is worth one subnormal step, so the addition does the rounding.
    anchor = bits.like(least_normal + (dropped << 23))
    subnormal = (magnitude + anchor.bitcast(float32)).bits - anchor
    nearest = bits + ((1 << dropped - 1) - 1 - (127 - bias << 23)) + (bits >> dropped & 1)
    code = b.select(bits < least_normal, subnormal, nearest >> dropped)
    if dtype is float8_e4m3fn:
        code = b.select(magnitude <= 464.0, code, 0x7F)
    else:
        code = b.select(magnitude < 61440.0, code, b.select(x.eq(x), code.like(0x7C), 0x7E))
    return (x.bits >> 24 & 0x80 | code).to(uint8).bitcast(dtype)
