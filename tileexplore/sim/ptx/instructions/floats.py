"""Float arithmetic. An approximate instruction gives NumPy's result, which is within the GPU's own error."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.decoding import DTYPES, FLOAT_DECODERS, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.rounding import MODES, exactly, flushed, fused, root, rounded, widened

FLOATS = ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2")
_ONE = np.ones(1)
_APPROXIMATE: dict[str, Callable[[Array], Array]] = {
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "rsqrt": lambda a: 1 / np.sqrt(a),
}
# On arrays, on fractions, and the number of operands.
_EXACT: dict[str, tuple[Any, Any, int]] = {
    "mul": (np.multiply, operator.mul, 2),
    "div": (np.divide, operator.truediv, 2),
    "rcp": (np.reciprocal, lambda a: 1 / a, 1),
    "sqrt": (np.sqrt, root, 1),
}


def clamped(x: Array) -> Array:
    """.sat: to [0, 1], with NaN as 0."""
    return np.where(x > 0, np.minimum(x, 1), 0).astype(x.dtype)


def rectified(x: Array) -> Array:
    return np.where(x <= 0, 0, x).astype(x.dtype)


def halves(words: Array) -> tuple[Array, Array]:
    return words.astype(np.uint16), (words >> 16).astype(np.uint16)


def paired(low: Array, high: Array) -> Array:
    narrow, wide = f"u{low.itemsize}", f"u{2 * low.itemsize}"
    return high.view(narrow).astype(wide) << 8 * low.itemsize | low.view(narrow)


def _on_floats(decoding: Decoding, kind: str, function: Callable[..., Array], count: int) -> Step:
    """`function` takes float32 or float64. What it gives is rounded to nearest, unless it has the type."""
    name, flushes = kind.removesuffix("x2"), decoding.flag("ftz")
    limit = {"sat": clamped, "relu": rectified}.get(decoding.option(("sat", "relu")))
    if name in ("f32", "f64") and not flushes and not limit:
        return decoding.pure(function, *[kind] * (count + 1))

    def single(*operands: Array) -> Array:
        values = [widened(each, name) for each in operands]
        result = rounded(function(*([flushed(each, name) for each in values] if flushes else values)), name)
        if flushes or limit:
            wide = widened(result.view(DTYPES[name]), name)
            wide = flushed(wide, name) if flushes else wide
            result = rounded(limit(wide) if limit else wide, name)
        return result.view(DTYPES[name])

    def both(*operands: Array) -> Array:
        return paired(*(single(*each) for each in zip(*map(halves, operands), strict=True)))

    return decoding.pure(single if name == kind else both, *[kind] * (count + 1))


def _mode(decoding: Decoding, kind: str) -> str:
    return decoding.option(MODES if kind in ("f32", "f64") else ["rn"], "rn")


@decodes("add", "sub", table=FLOAT_DECODERS)
def add(decoding: Decoding) -> Step:
    kind, sign = decoding.choice(FLOATS), _ONE if decoding.opcode == "add" else -_ONE
    if (mode := _mode(decoding, kind)) == "rn":
        return _on_floats(decoding, kind, np.add if decoding.opcode == "add" else np.subtract, 2)
    return _on_floats(decoding, kind, lambda a, b: fused(b, sign, a, kind, mode), 2)


@decodes("fma", "mad", table=FLOAT_DECODERS)
def multiply_add(decoding: Decoding) -> Step:
    kind = decoding.choice(FLOATS)
    name, mode = kind.removesuffix("x2"), _mode(decoding, kind)
    return _on_floats(decoding, kind, lambda a, b, c: fused(a, b, c, name, mode), 3)


@decodes(*_EXACT, table=FLOAT_DECODERS)
def exact(decoding: Decoding) -> Step:
    function, rational, count = _EXACT[decoding.opcode]
    kind = decoding.choice(FLOATS if decoding.opcode == "mul" else FLOATS[:2])
    approximation = decoding.option({"mul": (), "div": ("approx", "full")}.get(decoding.opcode, ["approx"]))
    if decoding.opcode == "div" and approximation == "approx":  # it multiplies by a flushed reciprocal
        return _on_floats(
            decoding, kind, lambda a, b: np.where(np.abs(b) > 2.0**126, a * (0 / np.sign(b)), a / b), 2
        )
    if (mode := _mode(decoding, kind)) == "rn":
        return _on_floats(decoding, kind, function, count)

    def directed(*values: Array) -> Array:
        wide = function(*(each.astype(np.float64) for each in values))
        return exactly(rational, wide, mode, *values) if kind == "f64" else rounded(wide, kind, mode)

    return _on_floats(decoding, kind, directed, count)


@decodes(*_APPROXIMATE, table=FLOAT_DECODERS)
def approximate(decoding: Decoding) -> Step:
    decoding.choice(["approx"])
    return _on_floats(decoding, decoding.choice(FLOATS), _APPROXIMATE[decoding.opcode], 1)


@decodes("abs", "neg", table=FLOAT_DECODERS)
def sign(decoding: Decoding) -> Step:
    return _on_floats(
        decoding, decoding.choice(FLOATS), np.abs if decoding.opcode == "abs" else np.negative, 1
    )


@decodes("copysign", table=FLOAT_DECODERS)
def copy_sign(decoding: Decoding) -> Step:
    return decoding.pure(lambda a, b: np.copysign(b, a), *[decoding.choice(FLOATS[:2])] * 3)


@decodes("min", "max", table=FLOAT_DECODERS)
def extreme(decoding: Decoding) -> Step:
    kind, keeps_nan, is_least = decoding.choice(FLOATS), decoding.flag("NaN"), decoding.opcode == "min"
    by_size = decoding.flag("xorsign") and decoding.choice(["abs"])
    choose = ((np.fmax, np.fmin), (np.maximum, np.minimum))[keeps_nan][is_least]
    tie = np.bitwise_or if is_least else np.bitwise_and  # -0 is less than +0

    def function(a: Array, b: Array) -> Array:
        if by_size:
            size = choose(np.abs(a), np.abs(b))
            return np.where(np.signbit(a) ^ np.signbit(b), -size, size)
        result = choose(a, b)
        if result.all():
            return result
        bits = f"u{a.itemsize}"
        return np.where(a == b, tie(a.view(bits), b.view(bits)).view(a.dtype), result)

    return _on_floats(decoding, kind, function, 2)


_TESTS: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: a == a,
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ((a == 0) | (np.abs(a) >= np.finfo(a.dtype).tiny)),
    "subnormal": lambda a: (a != 0) & (np.abs(a) < np.finfo(a.dtype).tiny),
}


@decodes("testp", table=FLOAT_DECODERS)
def classify(decoding: Decoding) -> Step:
    return decoding.pure(_TESTS[decoding.choice(_TESTS)], "pred", decoding.choice(FLOATS[:2]))
