"""Composable Kernel's `tile_distribution_encoding<sequence<...>, ...>`, as it stands in C++ source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tileexplore.layout.checks import LayoutError, integer
from tileexplore.layout.distributions.distributions import (
    TileDistribution,
    encoding_of,
    make_static_tile_distribution,
)
from tileexplore.layout.distributions.encodings import TileDistributionEncoding
from tileexplore.layout.text.tokens import Tokens

TEMPLATE_NAMES = ("tile_distribution_encoding", "StaticTileDistributionEncoding")


def from_ck(text: str, /, **constants: int) -> TileDistribution:
    """The distribution of the one encoding in `text`. Code around it, such as `using X =`, is ignored.

    Lengths may be arithmetic on named constants. `Impl::kM` is given as `kM=32`, or by its full name.
    """
    tokens = Tokens(text, "CK")
    starts = [
        k + 1 for k, t in enumerate(tokens.all) if t.text in TEMPLATE_NAMES and tokens.peek(k + 1).text == "<"
    ]
    if len(starts) != 1:
        raise LayoutError(f"expected one tile_distribution_encoding<...> in the CK text, found {len(starts)}")
    tokens.position = starts[0]
    return make_static_tile_distribution(TileDistributionEncoding(*_Parser(tokens, constants).arguments()))


def to_ck(distribution: TileDistribution | TileDistributionEncoding) -> str:
    """The C++ type of a distribution's encoding."""
    encoding = encoding_of(distribution)

    def sequence(values: Iterable[int]) -> str:
        return f"sequence<{', '.join(map(str, values))}>"

    tuples = (encoding.hs_lengthss, encoding.ps_to_rhss_major, encoding.ps_to_rhss_minor)
    arguments = [
        sequence(encoding.rs_lengths),
        *(f"tuple<{', '.join(map(sequence, rows))}>" for rows in tuples),
        sequence(encoding.ys_to_rhs_major),
        sequence(encoding.ys_to_rhs_minor),
    ]
    return "tile_distribution_encoding<\n    " + ",\n    ".join(arguments) + ">"


class _Parser:
    def __init__(self, tokens: Tokens, constants: Mapping[str, int]) -> None:
        self.tokens, self.constants = tokens, constants
        self.missing: dict[str, None] = {}  # an ordered set, to report them all at once
        self.meanings: dict[str, str] = {}  # the qualified name that each keyword has stood for

    def arguments(self) -> list[Any]:
        arguments = []
        readers = (
            self.sequence,
            self.sequences,
            self.sequences,
            self.sequences,
            self.sequence,
            self.sequence,
        )
        for before, read in zip("<,,,,,", readers, strict=True):
            self.tokens.expect(before)
            arguments.append(read())
        self.tokens.expect(">")
        if self.missing:
            raise LayoutError(
                f"the CK text needs constants: pass {', '.join(f'{n}=...' for n in self.missing)}"
            )
        return arguments

    def template_name(self, *names: str) -> None:
        self.tokens.accept("::")
        while self.tokens.peek(1).text == "::":
            self.tokens.position += 2
        if not self.tokens.accept(*names):
            self.tokens.expected(f"{names[0]}<...>")

    def sequences(self) -> list[list[int]]:
        self.template_name("tuple", "Tuple")
        return self.tokens.items("<", self.sequence, ">")

    def sequence(self) -> list[int]:
        self.template_name("sequence", "Sequence", "S")
        return self.tokens.items("<", self.sum, ">")

    def sum(self) -> int:
        value = self.product()
        while operator := self.tokens.accept("+", "-"):
            value = self.tokens.check_size(
                value + self.product() * (1 if operator == "+" else -1), "this sum"
            )
        return value

    def product(self) -> int:
        value = self.atom()
        while self.tokens.peek().text in ("*", "/", "%"):
            operator, other = self.tokens.take(), self.atom()
            if operator.text == "*":
                value = self.tokens.check_size(value * other, "this product")
            elif other:
                quotient = (
                    abs(value) // abs(other) * (1 if value * other > 0 else -1)
                )  # C++ rounds toward zero
                value = quotient if operator.text == "/" else value - quotient * other
            elif not self.missing:
                self.tokens.fail("division by zero", operator)
        return value

    def atom(self) -> int:
        tokens = self.tokens
        with tokens.nested():
            if tokens.accept("-"):
                return -self.atom()
            if tokens.accept("("):
                value = self.sum()
                tokens.expect(")")
                return value
        if tokens.peek().kind == "name":
            return self.constant()
        if tokens.peek().text.startswith("0") and tokens.peek().text[1:2].isdigit():
            tokens.fail("C++ reads a number with a leading 0 as octal: write it in decimal")
        return tokens.number()

    def constant(self) -> int:
        tokens = self.tokens
        start, parts = tokens.peek(), [tokens.name()]
        while tokens.accept("::"):
            parts.append(tokens.name())
        if tokens.accept("("):  # a call such as get_warp_size()
            tokens.expect(")")
        full = "::".join(parts)
        keyword = full if full in self.constants else parts[-1]
        if self.meanings.setdefault(keyword, full) != full:
            tokens.fail(
                f"{keyword} could be {self.meanings[keyword]} or {full}: pass **{{{full!r}: ...}}", start
            )
        if keyword not in self.constants:
            self.missing[keyword] = None
            return 1
        return tokens.check_size(integer(self.constants[keyword], f"the constant {keyword}"), keyword)
