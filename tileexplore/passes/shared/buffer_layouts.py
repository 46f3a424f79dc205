"""The layouts that a shared buffer might take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tileexplore.hardware.occupancy import round_up
from tileexplore.linear.digits import OFFSET, Digit, Layout, Swizzle

CHUNK_BYTES = 16  # what TMA's swizzles move as one
TMA_MAX_BOX = 256


class Candidate(NamedTuple):
    layout: Layout
    description: str


def _log2(number: int) -> int:
    return number.bit_length() - 1


def swizzle_period(swizzle: Swizzle | None) -> int:
    """Elements after which the pattern repeats."""
    return 2 ** (swizzle.base + swizzle.bits + abs(swizzle.shift)) if swizzle else 1


def buffer_elements(layout: Layout) -> int:
    """A swizzle may move the last elements up, within the group of elements that it permutes."""
    swizzle = layout.swizzle
    group = 2 ** (swizzle.base + swizzle.bits + max(-swizzle.shift, 0)) if swizzle else 1
    return round_up(layout.span(OFFSET), group)


def panels(
    shape: Sequence[int],
    axis: int,
    width: int,
    swizzle: Swizzle | None = None,
    pad: int = 0,
    stage_step: int = 0,
) -> Layout:
    """Rows of `width` elements along `axis`; a longer extent is cut into panels that lie one after another.

    With a `stage_step`, the first axis counts stages, which start on it and on the swizzle's period.
    """
    digits, stride = [Digit(axis, width, OFFSET, 1)], width + pad
    for other in reversed(range(1 if stage_step else 0, len(shape))):
        if other != axis:
            digits.append(Digit(other, shape[other], OFFSET, stride))
            stride *= shape[other]
    digits.append(Digit(axis, shape[axis] // width, OFFSET, stride))
    if stage_step:
        stage = round_up(stride * (shape[axis] // width), max(stage_step, swizzle_period(swizzle)))
        digits.append(Digit(0, shape[0], OFFSET, stage))
    return Layout(digits, swizzle)


def hardware_layouts(
    shape: Sequence[int], itemsize: int, axis: int, stage_step: int, wgmma_span: int | None
) -> Iterator[Candidate]:
    """Those that TMA writes and wgmma reads, widest swizzle first.

    `wgmma_span` is None if wgmma does not read the buffer; else a panel's width must divide it.
    """
    extent, chunk = wgmma_span or shape[axis], CHUNK_BYTES // itemsize
    for size in (128, 64, 32):
        if extent * itemsize % size == 0:
            swizzle = Swizzle(_log2(size // CHUNK_BYTES), _log2(chunk), 3)
            layout = panels(shape, axis, size // itemsize, swizzle, 0, stage_step)
            yield Candidate(layout, f"the hardware's {size}-byte swizzle")
    if wgmma_span:
        yield Candidate(panels(shape, axis, chunk, None, 0, stage_step), "wgmma's unswizzled 16-byte columns")
    else:
        width = next(w for w in range(TMA_MAX_BOX, 0, -chunk) if extent % w == 0)
        yield Candidate(panels(shape, axis, width, None, 0, stage_step), "plain rows")


def plain_layout(shape: Sequence[int], axis: int, pad: int, stage_step: int) -> Candidate:
    order = "rows" if axis == len(shape) - 1 else f"runs along axis {axis}"
    return Candidate(
        panels(shape, axis, shape[axis], None, pad, stage_step),
        f"plain {order}" + (f", padded by {pad}" if pad else ""),
    )


def xor_layouts(
    shape: Sequence[int], itemsize: int, axis: int, pad: int, stage_step: int, row_bytes: int, panel: int = 0
) -> Iterator[Candidate]:
    """XOR swizzles of 16-, 8- and 4-byte chunks, keyed on every row, or on every 2nd, 4th, ... row.

    With a `panel`, rows are cut to that many bytes.
    """
    extent = shape[axis]
    width = extent if pad or extent * itemsize <= row_bytes or extent.bit_count() == 1 else extent & -extent
    if width * itemsize < 2 * CHUNK_BYTES:
        width = extent
    if panel:
        if pad or width * itemsize <= panel or width * itemsize % panel:
            return
        width = panel // itemsize
    row_bits = _log2(max(width, row_bytes // itemsize))
    keys = [(size, row_bits + skipped) for size in (16, 8, 4) if size >= itemsize for skipped in range(5)]
    if width * itemsize > row_bytes:  # lanes that are far apart in one long row meet in a bank too
        keys.append((CHUNK_BYTES, _log2(row_bytes // itemsize)))
    for size, key in keys:
        base, bits = _log2(size // itemsize), _log2(row_bytes // size)
        swizzle = Swizzle(bits, base, key - base)
        layout = panels(shape, axis, width, swizzle, pad, stage_step)
        words = f"an XOR swizzle of {size}-byte chunks, Swizzle<{bits},{base},{swizzle.shift}>"
        yield Candidate(layout, words + f", in panels {panel} bytes wide" * bool(panel))


def padded_layouts(shape: Sequence[int], itemsize: int, axis: int, stage_step: int) -> Iterator[Candidate]:
    for size in (16, 32, 8, 4):
        if size >= itemsize:
            yield plain_layout(shape, axis, size // itemsize, stage_step)
