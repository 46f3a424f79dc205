"""Between the compiler's `Layout` and the distributions and descriptors that people read and write."""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.layout.checks import LayoutError, instance, integer, integers
from tileexplore.layout.descriptors.descriptors import TensorDescriptor, transform_tensor_descriptor
from tileexplore.layout.descriptors.strided import StridedForm, strided_descriptor, strided_form
from tileexplore.layout.descriptors.transforms import PassThroughTransform, SliceTransform, checked_swizzle
from tileexplore.layout.distributions.distributions import (
    TileDistribution,
    encoding_of,
    make_static_tile_distribution,
)
from tileexplore.layout.distributions.encodings import Factor, TileDistributionEncoding
from tileexplore.layout.indices import row_major_strides
from tileexplore.linear.digits import LANE, OFFSET, REG, WARP, Axis, Digit, Layout, axis_name


def _check_axes(layout: Layout, kind: str, sources: Sequence[Axis], targets: Sequence[Axis]) -> None:
    for digit in instance(layout, Layout, "layout").digits:
        if digit.source not in sources or digit.target not in (None, *targets):
            expected = " to ".join(f"({', '.join(map(axis_name, axes))})" for axes in (sources, targets))
            raise LayoutError(
                f"a {kind} layout maps {expected}, but {axis_name(digit.source)} has the digit {digit}"
            )


def distribution_from_layout(
    layout: Layout, rank: int, *, drop_repeated_registers: bool = False
) -> TileDistribution:
    """The distribution of a register layout. P is [warp, lane], or [lane] for one warp; slot d is `reg`.

    A distribution cannot hold one element in two slots of a thread. `drop_repeated_registers` keeps
    the first of them, and so renumbers the slots, where that would otherwise be an error.
    """
    _check_axes(layout, "register", [WARP, LANE, REG], range(integer(rank, "rank", 0)))
    digits = list(layout.digits)
    for digit in layout.of(REG):
        if digit.target is None:
            if not drop_repeated_registers:
                raise LayoutError(
                    f"reg's digit {digit} repeats an element within a thread, but no Y can be an R"
                )
            digits.remove(digit)

    # Positions in `digits` stand for the digits, since two that replicate can be equal.
    rhs = [[k for k, digit in enumerate(digits) if digit.target is None][::-1]]
    for x in range(rank):
        factors = sorted(
            (k for k, digit in enumerate(digits) if digit.target == x), key=lambda k: digits[k].stride
        )
        covered = 1
        for digit in (digits[k] for k in factors):
            if digit.stride != covered:
                raise LayoutError(
                    f"X{x} has {'a gap' if digit.stride > covered else 'an overlap'}: the next stride must be"
                    f" {covered}, but {digit.source} has the digit {digit}"
                )
            covered *= digit.extent
        rhs.append(factors[::-1])
    names = {k: (major, minor) for major, row in enumerate(rhs) for minor, k in enumerate(row)}

    def factors_of(source: str) -> list[Factor]:
        return [names[k] for k, digit in enumerate(digits) if digit.source == source][::-1]

    ps = [factors_of(WARP), factors_of(LANE)] if layout.of(WARP) else [factors_of(LANE)]
    lengths = [[digits[k].extent for k in row] or [1] * bool(major) for major, row in enumerate(rhs)]
    return make_static_tile_distribution(TileDistributionEncoding.from_factors(lengths, ps, factors_of(REG)))


def layout_from_distribution(distribution: TileDistribution | TileDistributionEncoding) -> Layout:
    """The register layout, from (warp, lane, reg) to the tile's dimensions."""
    encoding = encoding_of(distribution)
    if encoding.ndim_p > 2:
        raise LayoutError(f"P must be [lane] or [warp, lane], but there are {encoding.ndim_p} P dimensions")
    sources = {REG: encoding.y_factors, **dict(zip([LANE, WARP], encoding.p_factors[::-1], strict=False))}
    lengths = encoding.rhs_lengthss
    return Layout(
        Digit(
            source,
            lengths[major][minor],
            major - 1 if major else None,
            row_major_strides(lengths[major])[minor],
        )
        for source, factors in sources.items()
        for major, minor in reversed(factors)
    )


def descriptor_from_layout(layout: Layout, shape: Sequence[int]) -> TensorDescriptor:
    """The descriptor of a shared layout, which may cover more than `shape`."""
    shape = integers(shape, "shape", 1)
    dims = range(len(shape))
    _check_axes(layout, "shared", dims, [OFFSET])
    for x in dims:
        if shape[x] > layout.size(x):
            raise LayoutError(
                f"dimension {x} has length {shape[x]}, but the layout covers only {layout.size(x)}"
            )
    modes = tuple(tuple((digit.extent, digit.stride) for digit in layout.of(x)) for x in dims)
    desc = strided_descriptor(StridedForm(modes, 0, layout.swizzle and checked_swizzle(*layout.swizzle)))
    if desc.get_lengths() == shape:
        return desc
    cuts = [
        SliceTransform(size, 0, length) if length < size else PassThroughTransform(size)
        for size, length in zip(desc.get_lengths(), shape, strict=True)
    ]
    return transform_tensor_descriptor(desc, cuts, [[x] for x in dims], [[x] for x in dims])


def layout_from_descriptor(descriptor: TensorDescriptor) -> Layout:
    """The shared layout with the same offsets. Raises, with the reason, if there is none."""
    form = strided_form(instance(descriptor, TensorDescriptor, "descriptor"))
    digits = [
        Digit(x, extent, OFFSET, stride) for x, mode in enumerate(form.modes) for extent, stride in mode
    ]
    for digit in digits:
        if digit.stride < 0 and digit.extent > 1:
            raise LayoutError(
                f"dimension {digit.source} has stride {digit.stride}, but a layout's are not negative"
            )
    if form.offset:
        first = [0] * len(form.modes)
        raise LayoutError(
            f"a layout starts at offset 0, but element {first} is at {descriptor.calculate_offset(first)}"
        )
    return Layout(digits, form.swizzle)
