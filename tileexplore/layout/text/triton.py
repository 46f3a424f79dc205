"""Triton's `#ttg.blocked<{...}>` and `#ttg.linear<{...}>` attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileexplore.layout.checks import LayoutError, integer_lists, integers, permutation
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.text.tokens import MAX_NUMBER, Tokens
from tileexplore.linear.digits import LANE, REG, WARP, Digit, Layout

_BLOCKED = {"sizePerThread": REG, "threadsPerWarp": LANE, "warpsPerCTA": WARP}
_LINEAR = {"register": REG, "lane": LANE, "warp": WARP}
_CLUSTER_FIELDS = ("CTAsPerCGA", "CTASplitNum", "CTAOrder", "CGALayout", "block")


def from_triton(text: str, shape: Sequence[int] | None = None) -> TileDistribution:
    """The distribution of a tensor of `shape`; by default, of the tile that the layout covers once.

    As in Triton, a blocked layout repeats in registers over a larger tensor, and threads hold replicas
    of a smaller one. Registers of one thread that would hold the same element count once.
    """
    kind, fields = _parse(Tokens(text, "Triton"))
    required = [*_BLOCKED, "order"] if kind == "blocked" else list(_LINEAR)
    for name in required:
        if name not in fields:
            raise LayoutError(f"a {kind} layout needs the field {name}")
    for name, value in fields.items():
        if name not in (*required, *_CLUSTER_FIELDS):
            raise LayoutError(f"a {kind} layout has the fields {', '.join(required)}, got {name}")
        if name in _CLUSTER_FIELDS and name != "CTAOrder" and any(entry != 1 for entry in value):
            raise LayoutError(f"{name} = {value} spans several blocks, but a distribution describes one")
    shape = None if shape is None else _powers_of_two(shape, "shape")
    digits, shape = _blocked(fields, shape) if kind == "blocked" else _linear(fields, shape)
    if 2 ** len(digits) >= MAX_NUMBER:
        raise LayoutError(f"the layout has 2**{len(digits)} elements; the limit is 2**62")
    layout = Layout(
        d if d.target is None or d.stride < shape[int(d.target)] else d._replace(target=None) for d in digits
    )
    distribution = distribution_from_layout(layout, len(shape), drop_repeated_registers=True)
    for x, (covered, length) in enumerate(zip(distribution.get_lengths(), shape, strict=True)):
        if covered != length:
            raise LayoutError(f"dimension {x} has length {length}, but the layout's bases cover {covered}")
    return distribution


def _parse(tokens: Tokens) -> tuple[str, dict[str, list[Any]]]:
    if tokens.peek(2).text == "=":  # an alias: #blocked1 = ...
        tokens.expect("#")
        tokens.position += 2
    tokens.accept("#")
    tokens.expect("ttg", "triton_gpu")
    tokens.expect(".")
    kind = tokens.expect("blocked", "linear")
    fields: dict[str, list[Any]] = {}

    def value() -> Any:
        return tokens.items("[", value, "]") if tokens.peek().text == "[" else tokens.number()

    def field() -> None:
        if tokens.peek().text in fields:
            tokens.fail(f"the field {tokens.peek().text} is given twice")
        name = tokens.name()
        tokens.expect("=")
        fields[name] = tokens.items("[", value, "]")

    tokens.expect("<")
    tokens.items("{", field, "}")
    tokens.expect(">")
    tokens.expect_end()
    return kind, fields


def _powers_of_two(values: Any, name: str, count: int | None = None) -> Sequence[int]:
    numbers = integers(values, name, 1, count)
    for x, number in enumerate(numbers):
        if number.bit_count() != 1:
            raise LayoutError(f"{name}[{x}] must be a power of two in Triton, got {number}")
    return numbers


def _blocked(fields: dict[str, list[Any]], shape: Sequence[int] | None) -> tuple[list[Digit], Sequence[int]]:
    """One binary digit for each doubling of registers, lanes, warps and then registers again."""
    order = list(integers(fields["order"], "order"))
    permutation(order, len(order), "order")
    digits: list[Digit] = []
    covered = [1] * len(order)

    def grow(source: str, counts: Sequence[int]) -> None:
        for x in order:
            for _ in range(counts[x].bit_length() - 1):
                digits.append(Digit(source, 2, x, covered[x]))
                covered[x] *= 2

    for name, source in _BLOCKED.items():
        grow(source, _powers_of_two(fields[name], name, len(order)))
    shape = integers(covered if shape is None else shape, "shape", count=len(order))
    grow(REG, [length // tile for length, tile in zip(shape, covered, strict=True)])
    return digits, shape


def _linear(fields: dict[str, list[Any]], shape: Sequence[int] | None) -> tuple[list[Digit], Sequence[int]]:
    """One binary digit for each basis."""
    bases = {name: integer_lists(fields[name], name, 0) for name in _LINEAR}
    every_basis = [basis for rows in bases.values() for basis in rows]
    rank = len(shape) if shape is not None else len(every_basis[0]) if every_basis else 0
    digits = []
    seen: dict[Sequence[int], str] = {}
    for name, rows in bases.items():
        for k, basis in enumerate(rows):
            label = f"{name}[{k}]"
            moves = [(x, step) for x, step in enumerate(integers(basis, label, count=rank)) if step]
            if sum(step.bit_count() for _, step in moves) > 1:
                raise LayoutError(
                    f"{label} = {basis} flips several bits at once: that XOR has no distribution"
                )
            if moves and seen.setdefault(basis, label) != label:
                raise LayoutError(f"{label} repeats {seen[basis]} = {basis}: that XOR has no distribution")
            digits.append(Digit(_LINEAR[name], 2, *(moves[0] if moves else (None, 0))))
    if shape is None:
        shape = [max(1, *(2 * basis[x] for basis in every_basis)) for x in range(rank)]
    return digits, shape
