"""The parts of CuTe's prints: pointers, swizzles, shapes and strides, from C++, the Python DSL or pycute."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from tileexplore.layout.checks import LayoutError, integer
from tileexplore.layout.descriptors.transforms import checked_swizzle
from tileexplore.layout.text.tokens import BLANK, MAX_ITEMS, Tokens
from tileexplore.linear.digits import Swizzle

_SWIZZLE_NAMES = ("Sw", "S", "Swizzle", "SW")
_COMPOSE = ("o", "∘")
_ASSUMED_EXTENT = 8
_LABEL = re.compile(r"\A[\s\ufeff]*[A-Za-z]\w*[ \t]*(?::|=)(?!:)")
_DATA = re.compile(r",\s*data\s*=|\s=\s")


class Scaled(NamedTuple):
    """A stride along one coordinate: `_2@1`. The path is outermost first."""

    stride: int
    path: tuple[int, ...]


@dataclass
class Unknown:
    """A value known only at run time: `?`, or `?{div=8}`."""

    divisor: int = 1
    value: int | None = None


Tree = Any  # an int, a Scaled or an Unknown, or a list of trees
Leaves = tuple[tuple[int, Any], ...]  # one mode's (extent, stride), fastest first


@dataclass
class Printed:
    """swizzle(offset + layout), in elements. A tensor of coordinates has an `origin`, and no offset."""

    modes: tuple[Leaves, ...] = ()
    offset: int = 0
    swizzle: Swizzle | None = None
    origin: Tree = None
    element_bits: int | None = None
    is_shared: bool = False
    assumed: list[int] = field(default_factory=list)


def parse_cute(text: str, dynamic: Sequence[int] | None) -> Printed:
    """`dynamic` has the value of each `?`. With None, extents are assumed small, and strides compact."""
    return Parser(Tokens(text, "CuTe", _layout_span(text)), dynamic).printed()


def _layout_span(text: str) -> tuple[int, int]:
    """Without a label before the layout, or the table or values that follow it."""
    start = label.end() if (label := _LABEL.match(text)) else len(text) - len(text.lstrip(BLANK))
    data = _DATA.search(text, start)
    line, _, rest = text[start : data.start() if data else None].partition("\n")
    is_whole = re.search(r"[\d)}?]:[-_\d(?]", line) and line.count("(") == line.count(")")
    if is_whole and ":" not in rest and "/" not in rest:
        return start, start + len(line)
    return start, data.start() if data else len(text)


def element_bits(name: str) -> int | None:
    bits = re.match(r"[A-Za-z]+([0-9]{1,2})", name)
    return int(bits[1]) if bits else None


class Parser:
    def __init__(self, tokens: Tokens, dynamic: Sequence[int] | None = ()) -> None:
        self.tokens, self.dynamic = tokens, dynamic
        self.unknowns: list[Unknown] = []
        self.found = Printed()

    def printed(self) -> Printed:
        tokens, found = self.tokens, self.found
        closing = self._wrapper()
        while any(token.text in _COMPOSE for token in tokens.all[tokens.position :]):
            self._prefix()
        is_wrapped = tokens.peek().text == "(" and self._colon_depth() == 1
        if is_wrapped:
            tokens.take()
        found.modes = self.layout()
        for mark in ")" * is_wrapped + closing:
            tokens.expect(mark)
        tokens.accept(":", ";", ")")  # print_tensor ends the layout with one of these
        tokens.expect_end()
        if self.dynamic and len(self.dynamic) > len(self.unknowns):
            raise LayoutError(
                f"dynamic has {len(self.dynamic)} values, but the text has {len(self.unknowns)} '?'"
            )
        found.assumed = [u.value or 0 for u in self.unknowns] if self.dynamic is None else []
        digits = [(n, s.stride if isinstance(s, Scaled) else s) for mode in found.modes for n, s in mode]
        tokens.check_size(
            abs(found.offset) + sum((n - 1) * abs(s) for n, s in digits), "the layout's largest offset"
        )
        return found

    def layout(self) -> tuple[Leaves, ...]:
        shape = self.tree()
        has_stride = self.tokens.peek().text == ":" and self.tokens.peek(1).kind != "end"
        modes = _modes(shape, self.tokens.take() and self.tree() if has_stride else None)
        extents = [extent for mode in modes for extent, _ in mode]
        if len(extents) > MAX_ITEMS:
            raise LayoutError(f"the layout has {len(extents)} extents; the limit is {MAX_ITEMS}")
        self.tokens.check_size(prod(extents), "the layout's size")
        return modes

    def tree(self) -> Tree:
        tokens = self.tokens
        if tokens.peek().text == "(":
            return tokens.items("(", self.tree, ")")
        value = self._unknown() if tokens.peek().text == "?" else self._integer()
        path: list[int] = []
        while tokens.accept("@"):
            path.insert(0, tokens.number())
        return Scaled(_known(value, 1), tuple(path)) if path else value

    def _integer(self) -> int:
        self.tokens.accept("_")  # marks a compile-time value
        return self.tokens.number()

    def _unknown(self) -> Unknown:
        tokens, unknown = self.tokens, Unknown()
        mark = tokens.take()
        if tokens.accept("{"):
            tokens.accept("i32", "i64")
            if tokens.accept("div"):
                tokens.expect("=")
                unknown.divisor = integer(tokens.number(), "div", 1)
            tokens.expect("}")
        if self.dynamic is not None:
            if len(self.unknowns) == len(self.dynamic):
                tokens.fail(
                    "'?' is known only at run time: give the value of each, in order, as dynamic=[...]", mark
                )
            unknown.value = tokens.check_size(self.dynamic[len(self.unknowns)], "its value")
            if unknown.value % unknown.divisor:
                tokens.fail(f"this '?' is a multiple of {unknown.divisor}, but got {unknown.value}", mark)
        self.unknowns.append(unknown)
        return unknown

    def _wrapper(self) -> str:
        """Take the DSL's `tensor<` or MLIR's `!cute.memref<f16, smem, "`. Returns what must close it."""
        tokens = self.tokens
        if tokens.accept("tensor"):
            return ">" if tokens.expect("<", "(") == "<" else ""
        if not tokens.accept("!"):
            return ""
        tokens.expect("cute")
        tokens.expect(".")
        is_memref = tokens.name() == "memref"
        tokens.expect("<")
        if is_memref:
            self._typed_pointer('"', 0)
        else:
            tokens.expect('"')
        return '">'

    def _prefix(self) -> None:
        """One of the things that a layout is composed with."""
        tokens, found = self.tokens, self.found
        first = tokens.peek()
        if tokens.peek(first.text == "(").text in _SWIZZLE_NAMES:
            swizzle = self._swizzle()
            if found.offset or (found.swizzle and found.swizzle.bits):
                tokens.fail("only one swizzle can be read, before any offset", first)
            found.swizzle = swizzle
            tokens.accept(*_COMPOSE)
            return
        if "ptr" in first.text or first.text == "tmem_":
            self._pointer()
        elif tokens.accept("{"):
            found.offset += self._integer()
            tokens.expect("}")
        else:
            is_counting = tokens.accept("ArithTuple", "counting_iter") == "counting_iter"
            start = self.tree()
            start = start[0] if is_counting and isinstance(start, list) and start else start
            if isinstance(start, int | Unknown):
                found.offset += _known(start, 0)
            else:
                found.origin = start
        tokens.expect(*_COMPOSE)

    def _swizzle(self) -> Swizzle:
        tokens = self.tokens
        is_wrapped = tokens.accept("(")
        name = tokens.take()
        opening, closing = "()" if tokens.peek().text == "(" else "<>"
        numbers = tokens.items(opening, self._integer, closing)
        if len(numbers) != 3:
            tokens.fail(f"a swizzle has 3 numbers (bits, base, shift), got {len(numbers)}", name)
        if is_wrapped:
            tokens.expect(")")
        return checked_swizzle(*numbers)

    def _pointer(self) -> None:
        """C++'s `smem_ptr[16b](0x400)`, or the DSL's `ptr<f16, smem>` and `raw_ptr(0x400: f16, smem)`."""
        tokens = self.tokens
        self.found.is_shared = "smem" in tokens.take().text
        opening = tokens.expect("[", "<", "(")
        if opening == "[":
            self.found.element_bits = integer(tokens.number(), "an element's bits", 1, 1025)
            for mark in "b](":
                tokens.expect(mark)
        address = 0 if opening == "<" else self._address()
        if opening == "[":
            tokens.expect(")")
            self._in_elements(address)
        else:
            tokens.accept(":")
            self._typed_pointer(">" if opening == "<" else ")", address)

    def _address(self) -> int:
        digits = self.tokens.take().text  # or "unset"
        if self.tokens.accept("."):  # a part of a byte, or a column of tensor memory
            while self.tokens.peek().kind in ("number", "name"):
                self.tokens.take()
        return int(digits, 16) if re.fullmatch("0x[0-9a-fA-F]{1,16}", digits) else 0

    def _typed_pointer(self, closing: str, address: int) -> None:
        tokens, found = self.tokens, self.found
        found.element_bits = element_bits(tokens.name())
        while tokens.accept(",") and tokens.peek().text != closing:
            if tokens.peek().text in _SWIZZLE_NAMES:
                found.swizzle = self._swizzle()
            elif (name := tokens.name()) == "align":
                tokens.items("<", tokens.number, ">")
            else:
                found.is_shared |= name == "smem"
        tokens.expect(closing)
        self._in_elements(address)

    def _in_elements(self, address: int) -> None:
        """A swizzle on a pointer acts on the address, in bytes. Restate both in elements."""
        swizzle, bits = self.found.swizzle, self.found.element_bits or 0
        if not swizzle or not swizzle.bits:
            return
        base = swizzle.base + 3 - (bits.bit_length() - 1)
        if bits.bit_count() != 1 or base < 0:
            self.tokens.fail(f"a swizzle of {2**swizzle.base}-byte units would split {bits}-bit elements")
        self.found.swizzle = checked_swizzle(swizzle.bits, base, swizzle.shift)
        self.found.offset += address % 2 ** (swizzle.base + abs(swizzle.shift) + swizzle.bits) * 8 // bits

    def _colon_depth(self) -> int:
        """How many parentheses enclose the colon between shape and stride."""
        depth = 0
        for token in self.tokens.all[self.tokens.position :]:
            if token.text == ":":
                return depth
            depth += (token.text == "(") - (token.text == ")")
        return 0


def _known(value: Any, least: int) -> Any:
    """An unknown that was not given becomes the first multiple of its divisor from `least` on."""
    if not isinstance(value, Unknown):
        return value
    if value.value is None:
        value.value = least + -least % value.divisor
    return value.value


def origins(tree: Tree, path: tuple[int, ...] = ()) -> dict[tuple[int, ...], int]:
    """The start of each coordinate, by its path."""
    if isinstance(tree, list):
        return {p: n for k, part in enumerate(tree) for p, n in origins(part, (*path, k)).items()}
    return {} if tree is None else {path: integer(_known(tree, 0), "each coordinate of the origin")}


def _modes(shape: Tree, stride: Tree | None) -> tuple[Leaves, ...]:
    """Flatten each top-level mode. With no strides, a layout is column-major."""

    def leaves(extent: Tree, step: Tree | None, dim: int) -> list[tuple[int, Any]]:
        if not isinstance(extent, list) and not isinstance(step, list):
            return [(integer(_known(extent, _ASSUMED_EXTENT), f"each extent of mode {dim}", 1), step)]
        return [leaf for pair in pairs(extent, step, f"mode {dim}") for leaf in leaves(*pair, dim)]

    def pairs(extent: Tree, step: Tree | None, name: str) -> list[tuple[Tree, Tree | None]]:
        if isinstance(extent, list) and step is None:
            return [(part, None) for part in extent]
        if isinstance(extent, list) and isinstance(step, list) and len(extent) == len(step):
            return list(zip(extent, step, strict=True))
        raise LayoutError(
            f"{name} has shape {tree_text(extent):.200} but stride {tree_text(step):.200}:"
            " they must nest alike"
        )

    tops = pairs(shape, stride, "the layout") if isinstance(shape, list) else [(shape, stride)]
    modes = [leaves(*pair, dim) for dim, pair in enumerate(tops)]
    span = 1 + sum((n - 1) * abs(step) for mode in modes for n, step in mode if isinstance(step, int))
    for mode in modes:
        for k, (extent, step) in enumerate(mode):
            if step is None or isinstance(step, Unknown):
                mode[k] = extent, span if step is None else _known(step, span)
                span = min(max(span, extent * mode[k][1]), 2**62)
    return tuple(map(tuple, modes))


def tree_text(tree: Tree | None) -> str:
    if isinstance(tree, list):
        return f"({','.join(map(tree_text, tree))})"
    return "?" if isinstance(tree, Unknown) else f"_{getattr(tree, 'stride', tree)}"
