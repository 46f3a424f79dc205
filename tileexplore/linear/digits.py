"""The one layout type behind code generation, diagnostics and pictures.

A layout cuts each input axis into mixed-radix digits, and adds each digit, times a stride, to an
output axis. Tile dimensions are the axes 0, 1, ... (written x0, x1); other axes have names.

A register layout maps (warp, lane, reg) to tile dimensions. The accumulator of one mma.sync is

    reg=(2:1@x1, 2:8@x0), lane=(4:2@x1, 8:1@x0)

so lane 5 (digits 1, 1) holds in register 3 (digits 1, 1) row 8 + 1 and column 1 + 2. A digit that
goes nowhere, `4:_`, replicates. A shared layout maps tile dimensions to an offset in elements:

    x0=(8:64@offset), x1=(64:1@offset), swizzle=(3, 3, 3)
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

Axis = int | str
WARP, LANE, REG, OFFSET = "warp", "lane", "reg", "offset"
_NAMED_ORDER = {REG: 0, LANE: 1, WARP: 2}


def axis_name(axis: Axis) -> str:
    return f"x{axis}" if isinstance(axis, int) else axis


def xor(a: Any, b: Any) -> Any:
    """Bitwise XOR. SymPy's own `^` is logical, so symbols get a function that waits for integers."""
    if hasattr(a, "free_symbols") or hasattr(b, "free_symbols"):
        from tileexplore.linear.symbolic import BitXor

        return BitXor(a, b)
    return a ^ b


def _wrap(value: Any, modulus: int) -> Any:
    """value % modulus. SymPy 1.14 simplifies nested remainders wrongly, so it is kept from trying."""
    if getattr(value, "free_symbols", None):
        return value - value // modulus * modulus
    return value % modulus


class Digit(NamedTuple):
    source: Axis
    extent: int
    target: Axis | None
    stride: int

    def __str__(self) -> str:
        goes = "_" if self.target is None else f"{self.stride}@{axis_name(self.target)}"
        return f"{self.extent}:{goes}"


class Swizzle(NamedTuple):
    """CuTe's Swizzle<bits, base, shift>: XOR `bits` bits at `base` with those `shift` higher up."""

    bits: int
    base: int
    shift: int

    def apply(self, offset: Any) -> Any:
        source, target = self.base + max(self.shift, 0), self.base + max(-self.shift, 0)
        return xor(offset, _wrap(offset // 2**source, 2**self.bits) * 2**target)


@dataclass(frozen=True)
class Layout:
    """Digits of one input axis are listed fastest first. Equal maps compare equal."""

    digits: tuple[Digit, ...]
    swizzle: Swizzle | None = None  # acts on the "offset" output

    def __init__(self, digits: Iterable[Digit], swizzle: Swizzle | None = None) -> None:
        object.__setattr__(self, "digits", _canonical(digits))
        object.__setattr__(self, "swizzle", swizzle if swizzle and swizzle.bits else None)

    def of(self, source: Axis) -> tuple[Digit, ...]:
        return tuple(digit for digit in self.digits if digit.source == source)

    def size(self, source: Axis) -> int:
        """How many values an input axis takes."""
        return prod(digit.extent for digit in self.digits if digit.source == source)

    def span(self, target: Axis) -> int:
        """One more than the largest value of an output axis, before any swizzle."""
        return 1 + sum((d.extent - 1) * d.stride for d in self.digits if d.target == target)

    def apply(self, inputs: Mapping[Any, Any], target: Axis) -> Any:
        """One output axis, from ints, NumPy arrays, SymPy symbols or IR values. Absent inputs are 0."""
        total: Any = 0
        for source, index in inputs.items():
            below, size = 1, self.size(source)
            for digit in self.of(source):
                if digit.target == target:
                    value = index // below if below > 1 else index
                    if below * digit.extent < size:
                        value = _wrap(value, digit.extent)
                    total = total + value * digit.stride
                below *= digit.extent
        return self.swizzle.apply(total) if self.swizzle and target == OFFSET else total

    def renamed(self, names: Mapping[Any, Axis]) -> Layout:
        """The same map with axes, on either side, called something else."""
        return Layout(
            (
                Digit(names.get(d.source, d.source), d.extent, names.get(d.target, d.target), d.stride)
                for d in self.digits
            ),
            self.swizzle,
        )

    def unswizzled(self) -> Layout:
        return replace(self, swizzle=None)

    def __str__(self) -> str:
        sources = dict.fromkeys(digit.source for digit in self.digits)
        parts = [f"{axis_name(s)}=({', '.join(map(str, self.of(s)))})" for s in sources]
        if self.swizzle:
            parts.append(f"swizzle={tuple(self.swizzle)}")
        return f"layout<{', '.join(parts)}>"

    __repr__ = __str__


def _canonical(digits: Iterable[Digit]) -> tuple[Digit, ...]:
    """Group digits by input axis, drop those of extent 1, and merge each that continues the last."""
    merged: list[Digit] = []
    for digit in sorted(digits, key=lambda d: (_NAMED_ORDER.get(str(d.source), 3), str(d.source))):
        if digit.extent == 1:
            continue
        if digit.target is None or digit.stride == 0:
            digit = Digit(digit.source, digit.extent, None, 0)
        last = merged[-1] if merged else None
        if last and digit == Digit(last.source, digit.extent, last.target, last.stride * last.extent):
            merged[-1] = last._replace(extent=last.extent * digit.extent)
        else:
            merged.append(digit)
    return tuple(merged)
