"""CuTe's thread-value layouts, alone or in the print of a TiledCopy or a TiledMMA, as distributions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import gcd, prod

from tileexplore.layout.checks import LayoutError
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.descriptors.strided import Mode, mode_size
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.text.cute_syntax import Parser
from tileexplore.layout.text.tokens import MAX_NUMBER, Tokens
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout

TILED = re.compile(r"\b(?:Thr|Tiled)[ _]?(Copy|MMA)\b|\b(MMA)[ _]Atom\b")
_FIELD = re.compile(r"^[ \t]*([A-Za-z][A-Za-z_ ]{0,24}):(.*)$", re.MULTILINE)
_OPERANDS = {"A": (0, 2), "B": (1, 2), "C": (0, 1)}  # their dimensions, among M, N and K


def thread_value(modes: Sequence[Mode], shape: Sequence[int], warp_size: int) -> TileDistribution:
    """`modes` map (thread, value) into a column-major tile of `shape`."""
    return _distribution(_in_tile(modes, shape), shape, warp_size)


def tiled_copy(text: str, shape: Sequence[int] | None, warp_size: int) -> TileDistribution:
    """What `partition_D` gives each thread."""
    fields = _Fields(text)
    tiler = [mode or () for mode in fields.tiler("Tiler_MN")]
    tile = list(map(mode_size, tiler))
    digits = _in_tile(fields.layout("TiledLayout_TV", "TV Layout tiled"), tile)
    return _over(digits, tile, tiler, shape, warp_size)


def tiled_mma(text: str, shape: Sequence[int] | None, warp_size: int, operand: str) -> TileDistribution:
    """What `partition_A`, `partition_B` or `partition_C` gives each thread."""
    if not isinstance(operand, str) or operand not in _OPERANDS:
        raise LayoutError(f"operand must be 'A', 'B' or 'C', got {operand!r}")
    fields, dims = _Fields(text), _OPERANDS[operand]
    is_tiled = fields.has("ThrLayoutVMNK")
    threads = fields.layout("ThrLayoutVMNK") if is_tiled else [sum(fields.layout("ThrID"), ()), (), (), ()]
    permutations = fields.tiler("PermutationMNK") if is_tiled else [None] * 3
    sizes = list(map(mode_size, fields.layout("Shape_MNK")))
    if (len(threads), len(permutations), len(sizes)) != (4, 3, 3):
        raise LayoutError("a tiled MMA has 4 modes of threads, and 3 in its shape and its permutation")
    atom = _in_tile(fields.layout(f"Layout{operand}_TV", f"TV Layout {operand}"), [sizes[d] for d in dims])

    # The atom's threads and then its copies along M, N and K, in the order of the threads' numbers.
    logical = [digit for digit in atom if digit.source == LANE]
    for d, mode in enumerate(threads[1:]):
        logical.append(Digit(LANE, mode_size(mode), dims.index(d) if d in dims else None, sizes[d]))
    digits = [*_renumbered(logical, sum(threads, ())), *(digit for digit in atom if digit.source == REG)]
    tile = [sizes[d] * mode_size(threads[1 + d]) for d in dims]
    return _over(digits, tile, [permutations[d] or () for d in dims], shape, warp_size)


class _Fields:
    """The `name: value` lines of a print. C++ and the DSL space their names differently."""

    def __init__(self, text: str) -> None:
        self._text = text.replace("\r", "\n").replace(";", ",").replace("[", "(").replace("]", ")")
        self._spans = {self._key(match[1]): match.span(2) for match in _FIELD.finditer(self._text)}

    @staticmethod
    def _key(name: str) -> str:
        return re.sub("[ _]", "", name).lower()

    def has(self, name: str) -> bool:
        return self._key(name) in self._spans

    def _parser(self, *names: str) -> Parser:
        for name in filter(self.has, names):
            return Parser(Tokens(self._text, "CuTe", self._spans[self._key(name)]))
        raise LayoutError(f"the text has no line for {names[0]}: paste all that was printed")

    def layout(self, *names: str) -> list[Mode]:
        return plain(self._parser(*names).printed().modes)

    def tiler(self, name: str) -> list[Mode | None]:
        """For each dimension an extent, a layout, or `_`."""
        parser = self._parser(name)
        tokens = parser.tokens

        def entry() -> Mode | None:
            if tokens.peek(1).text in (",", ")") and tokens.accept("_"):
                return None
            return sum(plain(parser.layout()), ())

        entries = tokens.items("(", entry, ")") if tokens.peek().text == "(" else [entry()]
        tokens.expect_end()
        return entries


def plain(modes: Sequence[Mode]) -> list[Mode]:
    if not all(isinstance(stride, int) for mode in modes for _, stride in mode):
        raise LayoutError("a thread-value layout cannot have basis strides, such as _1@0")
    return list(modes)


def _in_tile(modes: Sequence[Mode], shape: Sequence[int]) -> list[Digit]:
    if len(modes) != 2:
        raise LayoutError(f"a thread-value layout has 2 modes, got {len(modes)}")
    linear = (
        Layout(Digit(source, n, 0, stride) for n, stride in mode)
        for source, mode in zip((LANE, REG), modes, strict=True)
    )
    return [part for layout in linear for digit in layout.digits for part in _cut_at_dims(digit, shape)]


def _renumbered(digits: Iterable[Digit], numbering: Mode) -> list[Digit]:
    """The same digits, in the order of the strides that `numbering` gives them."""
    waiting, placed = [digit for digit in digits if digit.extent > 1], []
    for extent, stride in numbering:
        while extent > 1:
            common = gcd(waiting[0].extent, extent) if waiting else 1
            if common == 1:
                raise LayoutError("the layout of the threads does not match the atom's threads")
            digit = waiting.pop(0)
            placed.append((stride, digit._replace(extent=common)))
            if digit.extent > common:
                waiting.insert(0, digit._replace(extent=digit.extent // common, stride=digit.stride * common))
            extent, stride = extent // common, stride * common
    ordered: list[Digit] = []
    for stride, digit in sorted(placed, key=lambda pair: pair[0]):
        if stride != prod(earlier.extent for earlier in ordered):
            raise LayoutError("the threads are not numbered from 0 without a gap")
        ordered.append(digit)
    return ordered


def _over(
    digits: list[Digit],
    tile: list[int],
    permutations: list[Mode],
    shape: Sequence[int] | None,
    warp_size: int,
) -> TileDistribution:
    """The tile repeated in values until it covers `shape`, and each dimension then permuted."""
    permutations = [tuple(leaf for leaf in mode if leaf[0] > 1) for mode in permutations]
    least = [max(n, mode_size(mode)) for n, mode in zip(tile, permutations, strict=True)]
    shape = least if shape is None else shape
    if len(shape) != len(least) or any(
        n % part for n, part in zip([*shape, *least], [*least, *tile], strict=True)
    ):
        raise LayoutError(f"shape must be a multiple of the tile, {least}, got {list(shape)}")
    digits = [*digits, *(Digit(REG, shape[x] // n, x, n) for x, n in enumerate(tile))]
    permuted = []
    for digit in digits:
        if digit.target is None or digit.extent == 1:
            permuted.append(digit)
            continue
        mode = permutations[x := int(digit.target)]
        mode = (*mode, (shape[x] // mode_size(mode), mode_size(mode)))
        for part in _cut_at_dims(digit, [extent for extent, _ in mode]):
            permuted.append(part._replace(target=x, stride=part.stride * mode[int(part.target or 0)][1]))
    return _distribution(permuted, shape, warp_size)


def _distribution(digits: list[Digit], shape: Sequence[int], warp_size: int) -> TileDistribution:
    if prod(digit.extent for digit in digits) >= MAX_NUMBER:
        raise LayoutError("the layout is too large; the limit is 2**62")
    threads = _cut_at_warps(Layout(digit for digit in digits if digit.source == LANE), warp_size)
    layout = Layout([*threads, *(digit for digit in digits if digit.source == REG)])
    distribution = distribution_from_layout(layout, len(shape))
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
            return list(threads.digits)  # no digit ends where a warp does, so P is just the thread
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
