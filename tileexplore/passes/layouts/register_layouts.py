"""Making and changing layouts of register tiles.

A layout may cover more elements than its tile has, since extents need not be powers of two. The spare
elements hold rubbish, and are masked wherever they could be seen: memory, reductions and scans.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import accumulate
from math import prod
from operator import mul

from tileexplore.ir.query.ranges import power_of_two_in
from tileexplore.linear.digits import LANE, REG, WARP, Axis, Digit, Layout


def _primes(number: int) -> list[int]:
    factor = next((f for f in range(2, number + 1) if number % f == 0), None)
    return [factor, *_primes(number // factor)] if factor else []


def coalesced(
    shape: Sequence[int],
    fastest: int | None,
    vector: int,
    warps: int,
    lanes: int,
    whole_vectors: bool = False,
    reduced: Container[int] = (),
) -> Layout:
    """Vectors, then lanes, along the fastest axis (or the last); warps on the slowest axis that they divide.

    128x64 with vectors of 8 and four warps is reg=(8:1@x1, 8:16@x0), lane=(8:8@x1, 4:1@x0), warp=(4:4@x0).
    A small tile gets shorter vectors, so that every thread has a part, unless `whole_vectors` is set.
    Warps keep off the `reduced` axes while another has room, so that a reduction stays within each.
    """
    order = sorted(range(len(shape)), key=lambda axis: (axis != fastest, -axis))
    digits: list[Digit] = []
    covered = dict.fromkeys(order, 1)

    def left(axis: int) -> int:
        return -(-shape[axis] // covered[axis])

    def place(source: Axis, extent: int, axis: int | None) -> None:
        digits.append(Digit(source, extent, axis, 0 if axis is None else covered[axis]))
        if axis is not None:
            covered[axis] *= extent

    def first_with_room(axes: Iterable[int], factor: int) -> int | None:
        """The first axis that this factor pads little, or else the one that it pads least."""
        waste = {axis: -(-left(axis) // factor) * factor / left(axis) for axis in axes if left(axis) > 1}
        return min(waste, key=lambda axis: max(waste[axis], 1.13), default=None)

    if order:
        share = vector if whole_vectors else max(prod(shape) // (warps * lanes), 1)
        place(REG, min(vector, power_of_two_in(shape[order[0]]), 2 ** (share.bit_length() - 1)), order[0])
    for _ in _primes(lanes):
        place(LANE, 2, first_with_room(order, 2))
    for_warps = sorted(order, key=lambda axis: (axis in reduced, -order.index(axis)))
    for factor in _primes(warps):
        place(WARP, factor, first_with_room(for_warps, factor))
    for axis in order:
        place(REG, left(axis), axis)
    return Layout(digits)


def with_warps_apart(layout: Layout, axis: int) -> Layout:
    """The same digits, but each warp holds one unbroken stretch along this axis."""
    along = sorted((d for d in layout.digits if d.target == axis), key=lambda d: (d.source == WARP, d.stride))
    strides = dict(zip(along, accumulate((d.extent for d in along), mul, initial=1), strict=False))
    return Layout(d._replace(stride=strides.get(d, d.stride)) for d in layout.digits)


def in_blocks(
    shape: Sequence[int], fastest: int, vector: int, run: int, warps: int, lanes: int
) -> Layout | None:
    """Each thread holds `run` vectors, one under another, and so can store their columns as vectors.

    Sixteen lanes make a square, whose rows are runs of global memory and whose columns are runs of shared.
    """
    other, run = 1 - fastest, min(run, power_of_two_in(max(prod(shape) // (warps * lanes * vector), 1)))
    square = {fastest: 4 * vector, other: 4 * run}
    if run == 1 or lanes % 16 or any(shape[axis] % extent for axis, extent in square.items()):
        return None
    squares = coalesced([shape[axis] // square[axis] for axis in (0, 1)], fastest, 1, warps, lanes // 16)
    return Layout(
        [
            *(Digit(REG, vector, fastest, 1), Digit(REG, run, other, 1)),
            *(Digit(LANE, 4, fastest, vector), Digit(LANE, 4, other, run)),
            *(
                d._replace(stride=d.stride * square[d.target]) if isinstance(d.target, int) else d
                for d in squares.digits
            ),
        ]
    )


def project(layout: Layout, axis: int) -> Layout:
    """For a tile whose extent along `axis` has shrunk to 1: threads along it now hold copies."""
    kept = (d for d in layout.digits if d.target != axis or d.source != REG)
    return Layout(d._replace(target=None) if d.target == axis else d for d in kept)


def same_threads(a: Layout, b: Layout) -> bool:
    """Whether the two can differ only in the order of each thread's registers."""
    return a.of(LANE) == b.of(LANE) and a.of(WARP) == b.of(WARP)


def is_replicated(layout: Layout) -> bool:
    return any(digit.target is None for digit in layout.digits)


def is_padded(layout: Layout, shape: Sequence[int]) -> bool:
    return any(layout.span(axis) > extent for axis, extent in enumerate(shape))


def run_length(layout: Layout, axis: int) -> int:
    """How many neighbouring elements along an axis one thread holds."""
    return next((d.extent for d in layout.of(REG) if d.target == axis and d.stride == 1), 1)


def adjacent(layout: Layout, axis: int) -> int:
    """The longest run of elements along an axis that neighbouring lanes cover together."""
    covered = run_length(layout, axis)
    for digit in sorted(layout.of(LANE), key=lambda digit: digit.stride):
        if digit.target == axis and digit.stride == covered:
            covered *= digit.extent
    return covered


def reshaped(layout: Layout, old: Sequence[int], new: Sequence[int]) -> Layout | None:
    """The layout under which a reshape moves nothing, if there is one."""
    old_axes, new_axes = ([axis for axis, length in enumerate(shape) if length > 1] for shape in (old, new))
    if [old[axis] for axis in old_axes] == [new[axis] for axis in new_axes]:
        return layout.renamed(dict(zip(old_axes, new_axes, strict=True)))
    if is_padded(layout, old):
        return None
    digits = []
    for source, extent, target, stride in layout.digits:
        if not isinstance(target, int):
            digits.append(Digit(source, extent, None, 0))
            continue
        stride *= prod(old[target + 1 :])
        while extent > 1:
            axis = next(axis for axis in new_axes if prod(new[axis + 1 :]) <= stride)
            below, above = prod(new[axis + 1 :]), prod(new[axis:])
            part = min(extent, above // stride)
            if stride % below or above % (stride * part) or extent % part:
                return None
            digits.append(Digit(source, part, axis, stride // below))
            extent, stride = extent // part, stride * part
    return Layout(digits)


def sliced(layout: Layout, axis: int, length: int) -> Layout | None:
    """The layout of each run of `length` elements along an axis, if only registers tell the runs apart."""
    digits = []
    for digit in layout.digits:
        if digit.target == axis and digit.stride * digit.extent > length:
            inside = max(length // digit.stride, 1)
            if digit.source != REG or digit.extent % inside or (digit.stride * inside) % length:
                return None
            digit = digit._replace(extent=inside)
        digits.append(digit)
    return Layout(digits)
