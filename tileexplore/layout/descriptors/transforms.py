"""The built-in transforms. Each maps upper indices to lower ones, and back."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import gcd, prod
from typing import Any

from tileexplore.layout.checks import LayoutError, integer, integers
from tileexplore.layout.descriptors.transform import ClosedFormTransform, Guarantee, Transform
from tileexplore.layout.indices import (
    MultiIndex,
    digits_of,
    dot,
    in_range,
    modulo,
    row_major_strides,
    shielded,
    shifted,
)
from tileexplore.linear.digits import Swizzle, xor


class _PartialTransform(ClosedFormTransform):
    """Reaches only part of its one lower dimension, which may so be longer."""

    def fits_lower_length(self, dim: int, length: int) -> bool:
        return (self.get_lower_lengths() or [0])[dim] <= length


class PassThroughTransform(ClosedFormTransform):
    """lower = upper"""

    def __init__(self, length: int) -> None:
        self.length = integer(length, "PassThrough's length", 1)

    def get_upper_lengths(self) -> list[int]:
        return [self.length]

    def get_lower_lengths(self) -> list[int]:
        return [self.length]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return upper

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return lower

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        return list(lower)


class PadTransform(ClosedFormTransform):
    """lower = upper - left_pad, valid only inside [0, lower_length)"""

    def __init__(self, lower_length: int, left_pad: int, right_pad: int) -> None:
        self.lower_length = integer(lower_length, "Pad's lower_length", 1)
        self.left_pad = integer(left_pad, "Pad's left_pad", 0)
        self.right_pad = integer(right_pad, "Pad's right_pad", 0)

    def get_upper_lengths(self) -> list[int]:
        return [self.left_pad + self.lower_length + self.right_pad]

    def get_lower_lengths(self) -> list[int]:
        return [self.lower_length]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [shifted(upper[0], -self.left_pad)]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return [shifted(lower[0], self.left_pad)]

    def is_valid_upper_index(self, upper: Sequence[Any]) -> Any:
        return in_range(self.calculate_lower_index(upper)[0], self.lower_length)

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        return [Guarantee()] if self.left_pad and self.right_pad else list(lower)


class EmbedTransform(_PartialTransform):
    """lower = sum(upper[k] * strides[k])"""

    def __init__(self, lengths: Sequence[int], strides: Sequence[int]) -> None:
        self.lengths = integers(lengths, "Embed's lengths", 1)
        self.strides = integers(strides, "Embed's strides", count=len(self.lengths))

    def get_upper_lengths(self) -> list[int]:
        return list(self.lengths)

    def get_lower_lengths(self) -> list[int]:
        return [1 + sum((n - 1) * max(s, 0) for n, s in zip(self.lengths, self.strides, strict=True))]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [dot(upper, self.strides)]

    @cached_property
    def _nesting(self) -> list[int] | None:
        """Dimensions by falling stride, if each stride clears all the smaller ones together."""
        dims = sorted((k for k, n in enumerate(self.lengths) if n > 1), key=self.strides.__getitem__)
        reach = 0
        for k in dims:
            if self.strides[k] <= reach:
                return None
            reach += (self.lengths[k] - 1) * self.strides[k]
        return dims[::-1]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        upper: list[Any] = [0] * len(self.lengths)
        rest = lower[0]
        for k in self._nesting or []:
            upper[k], rest = rest // self.strides[k], modulo(rest, self.strides[k])
        return upper

    def calculate_upper_index(self, lower: Sequence[Any]) -> MultiIndex:
        if self._nesting is None:  # division would find a wrong preimage, or hide a second one
            return MultiIndex.of(Transform.calculate_upper_index(self, lower))
        return super().calculate_upper_index(lower)


class UnmergeTransform(ClosedFormTransform):
    """Splits one lower dimension: lower = the row-major linear index of upper"""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = integers(lengths, "Unmerge's lengths", 1)

    def get_upper_lengths(self) -> list[int]:
        return list(self.lengths)

    def get_lower_lengths(self) -> list[int]:
        return [prod(self.lengths)]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [dot(upper, row_major_strides(self.lengths))]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return digits_of(lower[0], self.lengths)

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        upper = super().calculate_upper_guarantees(lower)
        if upper:
            length, stride = lower[0]
            upper[-1] = Guarantee(gcd(length, self.lengths[-1]) if length > 0 else -1, stride)
        return upper


class MergeTransform(ClosedFormTransform):
    """Joins lower dimensions: lower = the digits of upper, last fastest"""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = integers(lengths, "Merge's lengths", 1)

    def get_upper_lengths(self) -> list[int]:
        return [prod(self.lengths)]

    def get_lower_lengths(self) -> list[int]:
        return list(self.lengths)

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return digits_of(upper[0], self.lengths)

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return [dot(lower, row_major_strides(self.lengths))]

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        return [lower[-1] if lower else Guarantee()]


class _BroadcastTransform(ClosedFormTransform):
    """Has no lower dimensions, so every upper index sees the same data."""

    def get_lower_lengths(self) -> list[int]:
        return []

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return []

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return [0] * self.get_num_of_upper_dimension()


class ReplicateTransform(_BroadcastTransform):
    """Adds upper dimensions that do not move in memory."""

    def __init__(self, upper_lengths: Sequence[int]) -> None:
        self.upper_lengths = integers(upper_lengths, "Replicate's upper_lengths", 1)

    def get_upper_lengths(self) -> list[int]:
        return list(self.upper_lengths)


class InsertTransform(_BroadcastTransform):
    """Adds one upper dimension that does not move in memory."""

    def __init__(self, length: int) -> None:
        self.length = integer(length, "Insert's length", 1)

    def get_upper_lengths(self) -> list[int]:
        return [self.length]


class OffsetTransform(ClosedFormTransform):
    """lower = upper + offset"""

    def __init__(self, length: int, offset: int) -> None:
        self.length = integer(length, "Offset's length", 1)
        self.offset = integer(offset, "Offset's offset")

    def get_upper_lengths(self) -> list[int]:
        return [self.length]

    def get_lower_lengths(self) -> list[int]:
        return [self.length + max(self.offset, 0)]

    def fits_lower_length(self, dim: int, length: int) -> bool:
        return self.length <= length  # ck_tile shifts a whole dimension and keeps its length

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [shifted(upper[0], self.offset)]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return [shifted(lower[0], -self.offset)]


class SliceTransform(ClosedFormTransform):
    """lower = upper + begin"""

    def __init__(self, lower_length: int, begin: int, end: int) -> None:
        self.lower_length = integer(lower_length, "Slice's lower_length", 1)
        self.begin = integer(begin, "Slice's begin", 0, self.lower_length)
        self.end = integer(end, "Slice's end", self.begin + 1, self.lower_length + 1)

    def get_upper_lengths(self) -> list[int]:
        return [self.end - self.begin]

    def get_lower_lengths(self) -> list[int]:
        return [self.lower_length]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [shifted(upper[0], self.begin)]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return [shifted(lower[0], -self.begin)]


class FreezeTransform(_PartialTransform):
    """Removes a dimension: lower = index"""

    def __init__(self, index: int) -> None:
        self.index = integer(index, "Freeze's index", 0)

    def get_upper_lengths(self) -> list[int]:
        return []

    def get_lower_lengths(self) -> list[int]:
        return [self.index + 1]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [self.index]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return []


class ModuloTransform(_PartialTransform):
    """lower = upper % modulus. The inverse gives the smallest preimage."""

    def __init__(self, modulus: int, length: int) -> None:
        self.modulus = integer(modulus, "Modulo's modulus", 1)
        self.length = integer(length, "Modulo's length", 1)

    def get_upper_lengths(self) -> list[int]:
        return [self.length]

    def get_lower_lengths(self) -> list[int]:
        return [min(self.modulus, self.length)]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [modulo(upper[0], self.modulus)]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return lower


class XorTransform(ClosedFormTransform):
    """lower = (u0, u1 ^ (u0 % lengths[1])). It is its own inverse."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = integers(lengths, "Xor's lengths", 1, count=2)
        if self.lengths[1].bit_count() != 1:
            raise LayoutError(f"Xor's lengths[1] must be a power of two, got {self.lengths[1]}")

    def get_upper_lengths(self) -> list[int]:
        return list(self.lengths)

    def get_lower_lengths(self) -> list[int]:
        return list(self.lengths)

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [upper[0], xor(upper[1], modulo(upper[0], self.lengths[1]))]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return self._lower(*lower)

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        return list(lower)


class SwizzleTransform(ClosedFormTransform):
    """CuTe's Swizzle<bits, base, shift> on one dimension. It is its own inverse."""

    def __init__(self, length: int, bits: int, base: int, shift: int) -> None:
        self.length = integer(length, "Swizzle's length", 1)
        self.bits, self.base, self.shift = checked_swizzle(bits, base, shift)
        if self.length % (block := swizzle_block(self.swizzle)):
            raise LayoutError(f"Swizzle's length must be a multiple of the {block} it permutes, got {length}")

    @property
    def swizzle(self) -> Swizzle:
        return Swizzle(self.bits, self.base, self.shift)

    def get_upper_lengths(self) -> list[int]:
        return [self.length]

    def get_lower_lengths(self) -> list[int]:
        return [self.length]

    def _lower(self, *upper: Any) -> Sequence[Any]:
        return [self.swizzle.apply(shielded(upper[0]))]

    def _upper(self, *lower: Any) -> Sequence[Any]:
        return self._lower(*lower)

    def calculate_upper_guarantees(self, lower: Sequence[Guarantee]) -> list[Guarantee]:
        length, stride = lower[0]
        return [Guarantee(gcd(length, 2**self.base) if length > 0 else -1, stride)]


def checked_swizzle(bits: int, base: int, shift: int) -> Swizzle:
    bits, base = integer(bits, "Swizzle's bits", 0), integer(base, "Swizzle's base", 0)
    if abs(shift := integer(shift, "Swizzle's shift")) < bits:
        raise LayoutError(f"Swizzle's shift must be at least its {bits} bits in size, got {shift}")
    if (reach := bits + base + abs(shift)) > 62:
        raise LayoutError(f"a swizzle must stay within 62 bits, but this one reaches bit {reach}")
    return Swizzle(bits, base, shift)


def swizzle_block(swizzle: Swizzle) -> int:
    """A swizzle moves offsets only within aligned blocks of this size."""
    return 2 ** (swizzle.base + max(-swizzle.shift, 0) + swizzle.bits) if swizzle.bits else 1
