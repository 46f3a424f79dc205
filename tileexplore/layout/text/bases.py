"""Triton's linear layouts, in our terms. Each input bit has a basis, and the set bits' bases are XORed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any

from tileexplore.layout.checks import LayoutError, integer_lists, integers
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.descriptors.descriptors import TensorDescriptor, transform_tensor_descriptor
from tileexplore.layout.descriptors.strided import StridedForm, strided_descriptor
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.descriptors.transforms import PassThroughTransform
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.indices import modulo
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP, Digit, Layout, Swizzle, xor

Basis = tuple[int, ...]
Padding = Sequence[tuple[int, int]]  # after every `interval` elements come `count` unused ones
THREAD_INPUTS = (WARP, LANE, REG)
MAX_BITS = 48


class BasesTransform(Transform):
    """lower = the XOR of bases[k][bit], over the set bits of each upper[k]"""

    def __init__(self, bases: Sequence[Sequence[Basis]], lower_lengths: Sequence[int]) -> None:
        self.lower_lengths = integers(lower_lengths, "lower_lengths", 1)
        self.bases = tuple(integer_lists(rows, "bases", 0) for rows in bases)

    def get_upper_lengths(self) -> list[int]:
        return [2 ** len(rows) for rows in self.bases]

    def get_lower_lengths(self) -> list[int]:
        return list(self.lower_lengths)

    def calculate_lower_index(self, upper: Sequence[Any]) -> list[Any]:
        bits = [
            (modulo(index // 2**k, 2), basis)
            for index, rows in zip(upper, self.bases, strict=True)
            for k, basis in enumerate(rows)
        ]
        terms = ([bit * basis[x] for bit, basis in bits if basis[x]] for x in range(len(self.lower_lengths)))
        return [reduce(xor, each) if each else 0 for each in terms]


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def check_bits(count: int) -> None:
    if count > MAX_BITS:
        raise LayoutError(f"the layout has 2**{count} elements; the limit is 2**{MAX_BITS}")


def from_register_bases(
    bases: Mapping[str, list[Basis]], shape: Sequence[int]
) -> TileDistribution | TensorAdaptor:
    """A distribution; or, if bases XOR, an adaptor from (warp, lane, reg). Repeated registers count once."""
    bases = {**bases, REG: [basis for basis in bases[REG] if any(basis)]}
    moving = [basis for rows in bases.values() for basis in rows if any(basis)]
    _inverse(moving, shape)  # which raises unless every element is held
    if len(set(moving)) < len(moving) or any(sum(map(int.bit_count, basis)) > 1 for basis in moving):
        transform = BasesTransform([bases[source] for source in THREAD_INPUTS], shape)
        lower, upper = range(len(shape)), range(len(shape), len(shape) + len(THREAD_INPUTS))
        return TensorAdaptor([transform], [lower], [upper], lower, upper)
    digits = (
        Digit(source, 2, basis.index(max(basis)) if any(basis) else None, max(basis, default=0))
        for source, rows in bases.items()
        for basis in rows
    )
    return distribution_from_layout(Layout(digits), len(shape))


def from_offset_bases(
    bases: Sequence[Basis], shape: Sequence[int], stages: Sequence[int] = (), padding: Padding = ()
) -> TensorDescriptor:
    """The descriptor of `stages` tiles in a row, where `bases` say which element each offset holds."""
    offsets = _inverse(bases, shape)

    def padded(offset: int) -> int:
        return offset + sum(offset // interval * count for interval, count in padding)

    outer = tuple(((n, padded(2 ** len(bases)) * prod(stages[k + 1 :])),) for k, n in enumerate(stages))
    swizzle = _swizzle_of([offset for row in offsets for offset in row])
    if swizzle is not None and not (swizzle.bits and padding):
        modes = (_merged([padded(2 ** log2(offset)) for offset in row]) for row in offsets)
        return strided_descriptor(StridedForm((*outer, *modes), 0, swizzle))
    line = strided_descriptor(StridedForm((*outer, _merged([padded(2**k) for k in range(len(bases))]))))
    tile = BasesTransform([[(offset,) for offset in row] for row in offsets], [2 ** len(bases)])
    kept = [[k] for k in range(len(stages))]
    return transform_tensor_descriptor(
        line,
        [*map(PassThroughTransform, stages), tile],
        [*kept, [len(stages)]],
        [*kept, list(range(len(stages), len(stages) + len(shape)))],
    )


def _merged(strides: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple((d.extent, d.stride) for d in Layout(Digit(0, 2, OFFSET, s) for s in strides).digits)


def _swizzle_of(offsets: Sequence[int]) -> Swizzle | None:
    """The swizzle that makes each of these offsets from its top bit alone, if there is one."""
    tops = [2 ** log2(offset) for offset in offsets]
    moved = sorted((top, offset ^ top) for top, offset in zip(tops, offsets, strict=True) if offset != top)
    base, source = (log2(moved[0][1]), log2(moved[0][0])) if moved else (0, 0)
    swizzle = Swizzle(len(moved), base, source - base)
    is_valid = len(set(tops)) == len(tops) and swizzle.shift >= swizzle.bits
    return swizzle if is_valid and list(map(swizzle.apply, tops)) == list(offsets) else None


def _inverse(bases: Sequence[Basis], shape: Sequence[int]) -> list[list[int]]:
    """For each bit of each dimension, the input that reaches it: Gaussian elimination, modulo 2."""
    check_bits(len(bases))
    shifts = [sum(map(log2, shape[:x])) for x in range(len(shape))]
    pivots: dict[int, tuple[int, int]] = {}

    def eliminate(element: int, source: int) -> tuple[int, int]:
        while log2(element) in pivots:
            other, other_source = pivots[log2(element)]
            element, source = element ^ other, source ^ other_source
        return element, source

    for k, basis in enumerate(bases):
        element, source = eliminate(
            sum(step << shift for step, shift in zip(basis, shifts, strict=True)), 2**k
        )
        if element:
            pivots[log2(element)] = element, source
    inputs: list[list[int]] = [[] for _ in shape]
    for x, length in enumerate(shape):
        for bit in range(log2(length)):
            rest, source = eliminate(1 << (shifts[x] + bit), 0)
            if rest:
                raise LayoutError(
                    f"dimension {x} has length {length}, but the layout's bases miss index {2**bit}"
                )
            inputs[x].append(source)
    return inputs
