"""CuTe layouts as C++, the Python DSL and pycute print them: `Sw<3,3,3> o _0 o (_8,_64):(_64,_1)`."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import Any, overload

from tileexplore.layout.checks import LayoutError, integer, integers
from tileexplore.layout.convert import distribution_from_layout, layout_from_distribution
from tileexplore.layout.descriptors.descriptors import TensorDescriptor
from tileexplore.layout.descriptors.strided import (
    Mode,
    StridedForm,
    mode_size,
    strided_descriptor,
    strided_form,
)
from tileexplore.layout.descriptors.transforms import checked_swizzle
from tileexplore.layout.distributions.distributions import TileDistribution, encoding_of
from tileexplore.layout.distributions.encodings import TileDistributionEncoding
from tileexplore.layout.text.tokens import MAX_ITEMS, Tokens
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout, Swizzle

_SWIZZLE_NAMES = ("Sw", "S", "Swizzle", "SW")
Tree = int | list[Any]


@overload
def from_cute(text: str) -> TensorDescriptor: ...
@overload
def from_cute(text: str, shape: Sequence[int], warp_size: int = 32) -> TileDistribution: ...
def from_cute(text: str, shape: Sequence[int] | None = None, warp_size: int = 32) -> Any:
    """A descriptor with a dimension for each top-level mode.

    With `shape`, the text is a thread-value layout into a column-major tile of that shape, and the
    result is its distribution.
    """
    form = _parse(Tokens(text, "CuTe"))
    if shape is None:
        return strided_descriptor(form)
    return _distribution(form, integers(shape, "shape", 1), integer(warp_size, "warp_size", 1))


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


def _parse(tokens: Tokens) -> StridedForm:
    swizzle, offset = None, 0
    if tokens.peek(tokens.peek().text == "(").text in _SWIZZLE_NAMES:
        swizzle = _swizzle(tokens)
        tokens.accept("o", "∘")
        if "ptr" in tokens.peek().text:
            swizzle = _in_elements(swizzle, tokens)
            tokens.expect("o", "∘")
    elif "ptr" in tokens.peek().text:
        _in_elements(Swizzle(0, 0, 0), tokens)
        tokens.expect("o", "∘")
    if any(token.text in ("o", "∘") for token in tokens.all[tokens.position :]):
        braced = tokens.accept("{")
        offset = _integer(tokens)
        if braced:
            tokens.expect("}")
        tokens.expect("o", "∘")

    wrapped = tokens.peek().text == "(" and _colon_depth(tokens) == 1
    if wrapped:
        tokens.take()
    shape = _tree(tokens)
    stride = _tree(tokens) if tokens.accept(":") else None
    if wrapped:
        tokens.expect(")")
    tokens.accept(":", ";")  # print_tensor ends the layout with a colon
    tokens.expect_end()

    modes = _modes(shape, stride)
    digits = [digit for mode in modes for digit in mode]
    if len(digits) > MAX_ITEMS:
        raise LayoutError(f"the layout has {len(digits)} extents; the limit is {MAX_ITEMS}")
    tokens.check_size(prod(extent for extent, _ in digits), "the layout's size")
    tokens.check_size(abs(offset) + sum((n - 1) * abs(s) for n, s in digits), "the layout's largest offset")
    return StridedForm(modes, offset, swizzle)


def _colon_depth(tokens: Tokens) -> int:
    """How many parentheses enclose the colon between shape and stride."""
    depth = 0
    for token in tokens.all[tokens.position :]:
        if token.text == ":":
            return depth
        depth += (token.text == "(") - (token.text == ")")
    return 0


def _integer(tokens: Tokens) -> int:
    tokens.accept("_")  # marks a compile-time value
    return tokens.number()


def _tree(tokens: Tokens) -> Tree:
    return tokens.items("(", lambda: _tree(tokens), ")") if tokens.peek().text == "(" else _integer(tokens)


def _swizzle(tokens: Tokens) -> Swizzle:
    wrapped = tokens.accept("(")
    name = tokens.take()
    opening, closing = "()" if tokens.peek().text == "(" else "<>"
    numbers = tokens.items(opening, lambda: _integer(tokens), closing)
    if len(numbers) != 3:
        tokens.fail(f"a swizzle has 3 numbers (bits, base, shift), got {len(numbers)}", name)
    if wrapped:
        tokens.expect(")")
    return checked_swizzle(*numbers)


def _in_elements(swizzle: Swizzle, tokens: Tokens) -> Swizzle:
    """Read `smem_ptr[16b](unset)`. A swizzle on a pointer acts on bytes, so restate it in elements."""
    pointer = tokens.take()
    tokens.expect("[")
    bits = tokens.number()
    tokens.expect("b")
    tokens.expect("]")
    tokens.items("(", tokens.take, ")")
    if not swizzle.bits:
        return swizzle
    base = swizzle.base + 3 - (bits.bit_length() - 1)
    if bits < 1 or bits.bit_count() != 1 or base < 0:
        tokens.fail(f"a swizzle of {2**swizzle.base}-byte units would split {bits}-bit elements", pointer)
    return checked_swizzle(swizzle.bits, base, swizzle.shift)


def _modes(shape: Tree, stride: Tree | None) -> tuple[Mode, ...]:
    """Flatten each top-level mode. With no strides, a layout is column-major."""
    compact = 1

    def leaves(extent: Tree, step: Tree | None, dim: int) -> Mode:
        nonlocal compact
        if isinstance(extent, int) and not isinstance(step, list):
            digit = integer(extent, f"each extent of mode {dim}", 1), compact if step is None else step
            compact *= extent
            return (digit,)
        return tuple(d for pair in pairs(extent, step, f"mode {dim}") for d in leaves(*pair, dim))

    def pairs(extent: Tree, step: Tree | None, name: str) -> list[tuple[Tree, Tree | None]]:
        if isinstance(extent, list) and step is None:
            return [(part, None) for part in extent]
        if isinstance(extent, list) and isinstance(step, list) and len(extent) == len(step):
            return list(zip(extent, step, strict=True))
        raise LayoutError(f"{name} has shape {_text(extent)} but stride {_text(step)}: they must nest alike")

    if isinstance(shape, int):
        return (leaves(shape, stride, 0),)
    return tuple(leaves(*pair, dim) for dim, pair in enumerate(pairs(shape, stride, "the layout")))


def _distribution(form: StridedForm, shape: Sequence[int], warp_size: int) -> TileDistribution:
    if len(form.modes) != 2:
        raise LayoutError(f"a thread-value layout has 2 modes, got {len(form.modes)}")
    if form.offset or (form.swizzle and form.swizzle.bits):
        raise LayoutError("a thread-value layout with a swizzle or an offset has no distribution")
    threads = Layout(Digit(LANE, extent, 0, stride) for extent, stride in form.modes[0])
    values = Layout(Digit(REG, extent, 0, stride) for extent, stride in form.modes[1])
    digits = [*_cut_at_warps(threads, warp_size), *values.digits]
    distribution = distribution_from_layout(
        Layout(d for digit in digits for d in _cut_at_dims(digit, shape)), len(shape)
    )
    for x, (covered, length) in enumerate(zip(distribution.get_lengths(), shape, strict=True)):
        if covered != length:
            raise LayoutError(
                f"dimension {x} of the tile has length {length}, but the layout covers {covered}"
            )
    return distribution


def _cut_at_warps(threads: Layout, warp_size: int) -> list[Digit]:
    if threads.size(LANE) <= warp_size:
        return list(threads.digits)
    digits, lanes_left = [], warp_size
    for digit in threads.digits:
        lanes = gcd(digit.extent, lanes_left)
        if lanes not in (digit.extent, lanes_left):
            raise LayoutError(f"the thread mode's extent {digit.extent} straddles warps of {warp_size} lanes")
        digits += [
            digit._replace(extent=lanes),
            Digit(WARP, digit.extent // lanes, digit.target, digit.stride * lanes),
        ]
        lanes_left //= lanes
    return digits


def _cut_at_dims(digit: Digit, shape: Sequence[int]) -> list[Digit]:
    """Turn a digit of the column-major index into digits of the tile's dimensions."""
    if digit.target is None or digit.extent == 1:
        return [digit]
    digits: list[Digit] = []
    extent, stride = digit.extent, digit.stride
    for x, length in enumerate(shape):
        if stride % length == 0:
            stride //= length
        elif extent * stride <= length:
            return [*digits, Digit(digit.source, extent, x, stride)]
        elif length % stride == 0 and extent % (length // stride) == 0:
            digits.append(Digit(digit.source, length // stride, x, stride))
            extent, stride = extent // (length // stride), 1
        else:
            raise LayoutError(
                f"{digit.extent}:{digit.stride} straddles the end of dimension {x}, of length {length}"
            )
    raise LayoutError(f"{digit.extent}:{digit.stride} reaches outside a tile of shape {shape}")


def _thread_value_form(encoding: TileDistributionEncoding) -> StridedForm:
    layout, lengths = layout_from_distribution(encoding), encoding.get_x_lengths()

    def mode(*sources: str) -> Mode:
        digits = (digit for source in sources for digit in layout.of(source))
        return tuple((d.extent, d.stride * prod(lengths[: int(d.target or 0)])) for d in digits)

    return StridedForm((mode(LANE, WARP), mode(REG)))


def _text(tree: Tree | None) -> str:
    return f"({','.join(map(_text, tree))})" if isinstance(tree, list) else f"_{tree}"


def _print(form: StridedForm) -> str:
    modes = [mode or ((1, 0),) for mode in form.modes]
    sides = (
        [[d[side] for d in mode] if len(mode) > 1 else mode[0][side] for mode in modes] for side in (0, 1)
    )
    text = ":".join(map(_text, sides))
    if form.swizzle or form.offset:
        return f"Sw<{','.join(map(str, form.swizzle or (0, 0, 0)))}> o _{form.offset} o {text}"
    return text
