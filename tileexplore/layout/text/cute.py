"""CuTe layouts as C++, the Python DSL and pycute print them: `Sw<3,3,3> o _0 o (_8,_64):(_64,_1)`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tileexplore.layout.checks import LayoutError, integer, integers
from tileexplore.layout.convert import layout_from_distribution
from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.descriptors.descriptors import TensorDescriptor
from tileexplore.layout.descriptors.strided import (
    Mode,
    StridedForm,
    mode_size,
    strided_descriptor,
    strided_form,
)
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.distributions.distributions import TileDistribution, encoding_of
from tileexplore.layout.distributions.encodings import TileDistributionEncoding
from tileexplore.layout.text.cute_syntax import Printed, Scaled, origins, parse_cute, tree_text
from tileexplore.layout.text.cute_tiled import TILED, plain, thread_value, tiled_copy, tiled_mma
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.tokens import checked_text
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout


def from_cute(
    text: str,
    shape: Sequence[int] | None = None,
    warp_size: int = 32,
    *,
    operand: str = "C",
    dynamic: Sequence[int] = (),
) -> Any:
    """A descriptor with a dimension for each top-level mode. `dynamic` has the value of each `?`.

    With `shape`, the text is a thread-value layout into a column-major tile of that shape, and the
    result is its distribution. So is that of a printed TiledCopy, or of a TiledMMA's `operand`, whose
    `shape` is by default its own tile. Basis strides, such as `_1@0`, give an adaptor onto coordinates.
    """
    return read_cute(text, shape, warp_size, operand, dynamic).layout


def read_cute(
    text: str,
    shape: Sequence[int] | None = None,
    warp_size: int = 32,
    operand: str = "C",
    dynamic: Sequence[int] | None = None,
) -> PastedLayout:
    shape = None if shape is None else integers(shape, "shape", 1)
    warp_size = integer(warp_size, "warp_size", 1)
    if tiled := TILED.search(checked_text(text, "CuTe")):
        if tiled[1] == "Copy":
            return _pasted(tiled_copy(text, shape, warp_size), "tiled copy")
        return _pasted(tiled_mma(text, shape, warp_size, operand), f"MMA, operand {operand}")
    found = parse_cute(text, None if dynamic is None else integers(dynamic, "dynamic"))
    assumed = f", with each ? assumed: dynamic={found.assumed}" if found.assumed else ""
    if shape is not None:
        if found.offset or (found.swizzle and found.swizzle.bits):
            raise LayoutError("a thread-value layout with a swizzle or an offset has no distribution")
        return _pasted(thread_value(plain(found.modes), shape, warp_size), f"thread-value layout{assumed}")
    if found.origin is not None or any(isinstance(step, Scaled) for mode in found.modes for _, step in mode):
        inputs = tuple(f"m{k}" for k in range(len(found.modes)))
        return _pasted(_coordinates(found), f"layout of coordinates{assumed}", inputs=inputs)
    descriptor = strided_descriptor(StridedForm(found.modes, found.offset, found.swizzle))
    return _pasted(descriptor, f"layout{assumed}", element_bits=found.element_bits, is_shared=found.is_shared)


def _pasted(layout: TileDistribution | TensorAdaptor, title: str, **more: Any) -> PastedLayout:
    return PastedLayout(layout, f"CuTe {title}", tuple(layout.get_lengths()), **more)


class BasisStridesTransform(Transform):
    """lower[x] = origin[x] + the sum of each digit that points along x, times its stride"""

    def __init__(self, lengths: Sequence[int], layout: Layout, origin: Sequence[int]) -> None:
        self.lengths, self.layout, self.origin = tuple(lengths), layout, tuple(origin)

    def get_upper_lengths(self) -> list[int]:
        return list(self.lengths)

    def get_lower_lengths(self) -> list[int]:
        return [max(1, start + self.layout.span(x)) for x, start in enumerate(self.origin)]

    def calculate_lower_index(self, upper: Sequence[Any]) -> list[Any]:
        return [self.layout.apply(dict(enumerate(upper)), x) + start for x, start in enumerate(self.origin)]


def _coordinates(found: Printed) -> TensorAdaptor:
    """Nested coordinates are flattened, in order."""
    leaves = [(k, extent, step) for k, mode in enumerate(found.modes) for extent, step in mode]
    if found.offset or found.swizzle or any(step and not isinstance(step, Scaled) for *_, step in leaves):
        raise LayoutError("a layout of coordinates needs a basis, such as _1@0, on each stride that is not 0")
    starts = origins(found.origin)
    paths = sorted({*starts, *(step.path for *_, step in leaves if step)})
    layout = Layout(
        Digit(k, extent, paths.index(step.path), step.stride) if step else Digit(k, extent, None, 0)
        for k, extent, step in leaves
    )
    lengths = list(map(mode_size, found.modes))
    transform = BasisStridesTransform(lengths, layout, [starts.get(path, 0) for path in paths])
    lower, upper = range(len(paths)), range(len(paths), len(paths) + len(lengths))
    return TensorAdaptor([transform], [lower], [upper], lower, upper)


def to_cute(obj: TensorDescriptor | TileDistribution | TileDistributionEncoding) -> str:
    """A descriptor as a CuTe layout, or a distribution as a thread-value layout. Raises if there is none."""
    if isinstance(obj, TileDistribution | TileDistributionEncoding):
        return _print(_thread_value_form(encoding_of(obj)))
    if not isinstance(obj, TensorDescriptor):
        raise LayoutError(
            f"to_cute takes a descriptor, a distribution or an encoding, got {type(obj).__name__}"
        )
    form = strided_form(obj)
    for dim, (mode, length) in enumerate(zip(form.modes, obj.get_lengths(), strict=True)):
        if mode_size(mode) != length:
            raise LayoutError(
                f"dimension {dim} has length {length}, which stops partway through {mode_size(mode)}"
            )
    return _print(form)


def _thread_value_form(encoding: TileDistributionEncoding) -> StridedForm:
    layout, lengths = layout_from_distribution(encoding), encoding.get_x_lengths()

    def mode(*sources: str) -> Mode:
        digits = (digit for source in sources for digit in layout.of(source))
        return tuple((d.extent, d.stride * prod(lengths[: int(d.target or 0)])) for d in digits)

    return StridedForm((mode(LANE, WARP), mode(REG)))


def _print(form: StridedForm) -> str:
    modes = [mode or ((1, 0),) for mode in form.modes]
    sides = (
        [[d[side] for d in mode] if len(mode) > 1 else mode[0][side] for mode in modes] for side in (0, 1)
    )
    text = ":".join(map(tree_text, sides))
    if form.swizzle or form.offset:
        return f"Sw<{','.join(map(str, form.swizzle or (0, 0, 0)))}> o _{form.offset} o {text}"
    return text
