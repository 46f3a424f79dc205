"""Descriptors in the form that CuTe and the compiler share: swizzle(offset + sum of digit * stride)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from tileexplore.layout.checks import MAX_ENUMERATED, LayoutError
from tileexplore.layout.descriptors.descriptors import TensorDescriptor, transform_tensor_descriptor
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.descriptors.transforms import (
    EmbedTransform,
    MergeTransform,
    OffsetTransform,
    PassThroughTransform,
    SwizzleTransform,
    UnmergeTransform,
    swizzle_block,
)
from tileexplore.layout.indices import dot, every_index, unflat
from tileexplore.linear.digits import Swizzle

Mode = tuple[tuple[int, int], ...]  # one dimension's digits as (extent, stride), fastest first


class StridedForm(NamedTuple):
    modes: tuple[Mode, ...]
    offset: int = 0
    swizzle: Swizzle | None = None


def mode_size(mode: Mode) -> int:
    return prod(extent for extent, _ in mode)


def strided_descriptor(form: StridedForm) -> TensorDescriptor:
    """From the bottom: the swizzle, the offset, an Embed of all digits, and a Merge for each dimension."""
    modes = [mode[::-1] or ((1, 0),) for mode in form.modes]
    embed = EmbedTransform([n for mode in modes for n, _ in mode], [s for mode in modes for _, s in mode])
    chain: list[Transform] = [embed]
    size = embed.get_lower_lengths()[0]
    if form.offset:
        chain.insert(0, OffsetTransform(size, form.offset))
        size += max(form.offset, 0)
    if form.swizzle and form.swizzle.bits:
        size += -size % swizzle_block(form.swizzle)
        chain.insert(0, SwizzleTransform(size, *form.swizzle))
    top = range(len(chain), len(chain) + len(embed.lengths))
    lower_ids = [[k] for k in range(len(chain))]
    desc = TensorDescriptor(chain, lower_ids, [*lower_ids[1:], top], top, size)
    if all(len(mode) == 1 for mode in modes):
        return desc
    joins = [
        MergeTransform([n for n, _ in m]) if len(m) > 1 else PassThroughTransform(m[0][0]) for m in modes
    ]
    dims = iter(range(len(top)))
    lower_dims = [[next(dims) for _ in mode] for mode in modes]
    return transform_tensor_descriptor(desc, joins, lower_dims, [[k] for k in range(len(modes))])


@lru_cache(maxsize=64)
def strided_form(desc: TensorDescriptor) -> StridedForm:
    """The form that gives all the same offsets. The slowest digit may overshoot its dimension's length."""
    return _read_chain(desc) or _fit_offsets(desc)


def _read_chain(desc: TensorDescriptor) -> StridedForm | None:
    """Follow strides up a chain that is plainly affine. This works at any size."""
    modes: dict[int, Mode] = {0: ((desc.element_space_size, 1),)}
    offset, swizzle = 0, None
    for transform, lower_ids, upper_ids in desc.steps():
        below = [modes[hidden] for hidden in lower_ids]
        # An exact type is required, because a subclass may compute anything.
        if type(transform) is MergeTransform or type(transform) is PassThroughTransform:
            if list(map(mode_size, below)) != transform.get_lower_lengths():
                return None
            above = [tuple(digit for mode in reversed(below) for digit in mode)]
        elif len(below) != 1 or len(below[0]) != 1:
            return None
        elif type(transform) is EmbedTransform or type(transform) is UnmergeTransform:
            above = [
                ((n, below[0][0][1] * transform.calculate_lower_index(unit)[0]),)
                for n, unit in zip(transform.lengths, np.eye(len(upper_ids), dtype=int).tolist(), strict=True)
            ]
        elif type(transform) is OffsetTransform:
            offset += transform.offset * below[0][0][1]
            above = [((transform.length, below[0][0][1]),)]
        elif type(transform) is SwizzleTransform and lower_ids == [0]:
            swizzle, above = transform.swizzle, [((transform.length, 1),)]
        else:
            return None
        modes.update(zip(upper_ids, above, strict=True))
    return StridedForm(tuple(modes[hidden] for hidden in desc.top_dimension_hidden_ids), offset, swizzle)


def _fit_offsets(desc: TensorDescriptor) -> StridedForm:
    """Compute every offset, and look for digits and a swizzle that give them all."""
    lengths = desc.get_lengths()
    if prod(lengths) > MAX_ENUMERATED:
        raise LayoutError(f"lengths {lengths} are too many elements to check; the limit is {MAX_ENUMERATED}")
    offsets, valid = desc.offset_and_validity(every_index(lengths))
    if not np.all(valid):
        raise LayoutError(
            f"element {unflat(int(np.argmin(valid)), lengths)} is padding, which strides cannot express"
        )
    offsets = np.reshape(offsets, lengths)
    lines = [
        offsets[tuple(slice(None) if k == dim else 0 for k in range(len(lengths)))]
        for dim in range(len(lengths))
    ]
    sample = np.random.default_rng(0).integers(offsets.size, size=64)
    sample_index, sample_offsets = unflat(sample, lengths), offsets.ravel()[sample]

    def fit(swizzle: Swizzle) -> StridedForm:
        origin = int(swizzle.apply(offsets.flat[0]))  # a swizzle is its own inverse
        modes = (_fit_line(line, swizzle, origin) for line in lines)
        return StridedForm(tuple(modes), origin, swizzle if swizzle.bits else None)

    own = [transform.swizzle for transform in desc.transforms if isinstance(transform, SwizzleTransform)]
    for swizzle in [*own, _NO_SWIZZLE, *_swizzles(int(offsets.max()).bit_length())]:
        form = fit(swizzle)
        if np.all(_offsets(form, sample_index) == sample_offsets) and np.all(_grid(form, lengths) == offsets):
            return form
    expected = _grid(fit(_NO_SWIZZLE), lengths)
    at = tuple(np.argwhere(expected != offsets)[0].tolist())
    moved = [dim for dim, value in enumerate(at) if value]
    fault = (
        f"dimension {moved[0]} is not a sum of strided digits"
        if len(moved) == 1
        else f"dimensions {moved} interact"
    )
    raise LayoutError(
        f"{fault}, under any one swizzle: element {list(at)} is at offset {offsets[at]},"
        f" where strides would put it at {expected[at]}"
    )


_NO_SWIZZLE = Swizzle(0, 0, 0)


def _swizzles(width: int) -> Iterator[Swizzle]:
    """Every swizzle within `width` bits, the usual direction and the simplest first."""
    for sign in (1, -1):
        for bits in range(1, min(width // 2, 8) + 1):
            for shift in range(bits, width - bits + 1):
                for base in range(width - bits - shift + 1):
                    yield Swizzle(bits, base, sign * shift)


def _fit_line(line: np.ndarray, swizzle: Swizzle, origin: int) -> Mode:
    """The digits of one dimension: each runs for as long as its stride holds."""
    digits = []
    while len(line) > 1:
        stride, seen = int(swizzle.apply(line[1])) - origin, 64
        while True:  # most runs are short, and most swizzles tried are wrong, so look at little first
            head = swizzle.apply(line[:seen]) - origin
            breaks = np.flatnonzero(head != stride * np.arange(len(head)))
            if breaks.size or seen >= len(line):
                break
            seen *= 16
        extent = int(breaks[0]) if breaks.size else len(line)
        digits.append((extent, stride))
        line = line[::extent]
    return tuple(digits)


def _offsets(form: StridedForm, index: Sequence[np.ndarray]) -> np.ndarray:
    total = np.asarray(form.offset)
    for mode, value in zip(form.modes, index, strict=True):
        total = total + dot(unflat(value, [n for n, _ in mode[::-1]]), [s for _, s in mode[::-1]])
    return form.swizzle.apply(total) if form.swizzle else total


def _grid(form: StridedForm, lengths: Sequence[int]) -> np.ndarray:
    return np.broadcast_to(_offsets(form, np.indices(lengths, sparse=True)), lengths)
