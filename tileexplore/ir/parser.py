"""Reads back the text that `printer.py` writes. `//` starts a comment.

Each op's location is its place in the text. Parsing checks only the form: `verify` checks the rest.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple, NoReturn, TypeVar, get_args, get_type_hints

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.errors import CompileError, Location
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.types import ArrayType, Facts, HandleType, ScalarType, Space, TensorType, Type
from tileexplore.linear.digits import Axis, Digit, Layout, Swizzle

MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""[ \t\r]*(?:(?P<comment>//.*)
    |(?P<shape>(?:\d{1,30}|\?)(?:x(?:\d{1,30}|\?))+|\?)
    |(?P<number>-?(?:\d{1,30}(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan)(?!\w))
    |(?P<value>%\w+)|(?P<alias>\#\w+)|(?P<string>"(?:[^"\\]|\\.)*"?)|(?P<word>[\w.]+)|(?P<mark>[^ \t\r]))""",
    re.VERBOSE,
)
_DTYPES = {dtype.short: dtype for dtype in dtypes.ALL}
_WORDS = {"true": True, "false": False, "none": None, **_DTYPES}
_HANDLES = get_args(get_type_hints(HandleType)["kind"])

T = TypeVar("T")


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int


def parse(text: str) -> Op:
    """The one op, usually a tile.module, that the text holds."""
    parser = _Parser(text)
    parser.skip_lines()
    while parser.next.kind == "alias":
        name = parser.take().text
        parser.expect("=")
        parser.layouts[name] = parser.layout()
        parser.skip_lines()
    op = parser.op({}, 0)
    parser.take("end", "the end of the text")
    return op


class _Parser:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.tokens: list[_Token] = []
        for number, line in enumerate(self.lines, 1):
            for match in _TOKEN.finditer(line.rstrip()):
                if (kind := match.lastgroup or "") != "comment":
                    self.tokens.append(_Token(kind, match[kind], number, match.start(kind)))
            self.tokens.append(_Token("newline", "\n", number, len(line)))
        self.tokens += [self.tokens[-1]._replace(kind="end", text="")] * 3
        self.position = 0
        self.layouts: dict[str, Layout] = {}

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def locate(self, token: _Token) -> Location:
        end = token.column + len(token.text)
        return Location("<ir>", token.line, token.column, end, text=self.lines[token.line - 1])

    def fail(self, expected: str, token: _Token | None = None) -> NoReturn:
        token = token or self.next
        got = {"newline": "the end of the line", "end": "the end of the text"}.get(token.kind, token.text)
        raise CompileError(f"expected {expected}, got {got:.60}", self.locate(token))

    def take(self, kind: str | None = None, expected: str = "more text") -> _Token:
        token = self.next
        if token.kind != kind and (kind or token.kind == "end"):
            self.fail(expected)
        self.position += 1
        return token

    def accept(self, text: str) -> bool:
        is_next = self.next.text == text
        self.position += is_next
        return is_next

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                self.fail(text)

    def one_of(self, choices: Any, expected: str) -> Any:
        if self.next.text not in choices:
            self.fail(expected)
        return self.take().text

    def skip_lines(self) -> None:
        while self.accept("\n"):
            pass

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, start: str, item: Callable[[], T], end: str) -> list[T]:
        """A list in brackets, which may span lines and end in a comma."""
        self.expect(start)
        items = []
        self.skip_lines()
        while not self.accept(end):
            items.append(item())
            self.skip_lines()
            if not self.accept(",") and self.next.text != end:
                self.fail(f"a comma or {end}")
            self.skip_lines()
        return items

    def op(self, scope: dict[str, Value], depth: int) -> Op:
        if depth > MAX_DEPTH:
            self.fail(f"at most {MAX_DEPTH} nested regions")
        names = []
        if self.next.kind == "value":
            names = self.separated(lambda: self.take("value", "a %value"))
            self.expect("=")
        name = self.take("word", "an op")
        attrs: dict[str, Any] = {"name": self.symbol()} if self.accept("@") else {}
        has_args = self.next.kind in ("value", "number") or self.next.text in ("true", "false")
        args = self.separated(lambda: self.operand(scope)) if has_args else []
        brace, key, equals = self.tokens[self.position : self.position + 3]
        if (brace.text, key.kind, equals.text) == ("{", "word", "="):  # any other brace opens a region
            attrs.update(self.enclosed("{", self.entry, "}"))
        types = self.separated(self.type) if self.accept(":") else []
        if len(types) != len(names):
            raise CompileError(f"expected {len(names)} result types, got {len(types)}", self.locate(name))
        regions = []
        while self.next.text in ("(", "{"):
            regions.append(self.region(scope, depth))
        results = tuple(self.define(scope, token, type) for token, type in zip(names, types, strict=True))
        if self.next.text != "}":
            self.take("newline", "the end of the line")
        self.skip_lines()
        return Op(name.text, tuple(args), results, attrs, tuple(regions), self.locate(name))

    def symbol(self) -> str:
        if self.next.kind == "string":
            return self.attr()
        return self.take("number" if self.next.text in ("inf", "nan") else "word", "a name").text

    def region(self, scope: dict[str, Value], depth: int) -> Region:
        outer = len(scope)

        def parameter() -> Value:
            name = self.take("value", "a %value")
            self.expect(":")
            return self.define(scope, name, self.type())

        params = self.enclosed("(", parameter, ")") if self.next.text == "(" else []
        self.expect("{")
        self.skip_lines()
        ops = []
        while not self.accept("}"):
            ops.append(self.op(scope, depth + 1))
        while len(scope) > outer:
            scope.popitem()
        return Region(tuple(params), tuple(ops))

    def define(self, scope: dict[str, Value], token: _Token, type: Type) -> Value:
        if token.text in scope:
            self.fail("a new name", token)
        name = token.text[1:]
        scope[token.text] = Value(type, "" if name.isdigit() else name)
        return scope[token.text]

    def operand(self, scope: dict[str, Value]) -> Value:
        token = self.next
        if token.kind == "value":
            return scope[self.one_of(scope, "a value that is defined here")]
        if token.text in ("true", "false"):
            return Constant(self.take().text == "true", dtypes.bool)
        number = self.number()
        dtype = dtypes.float64 if isinstance(number, float) else dtypes.int64
        if self.next.text == ":" and self.tokens[self.position + 1].text in _DTYPES:
            self.take()
            dtype = self.dtype()
        if dtype.is_integer:
            low = -(2 ** (8 * dtype.itemsize - 1)) if dtype.kind == "int" else 0
            if isinstance(number, float) or not low <= number < low + 2 ** (8 * dtype.itemsize):
                self.fail(f"a number that fits {dtype}", token)
        return Constant(number, dtype)

    def number(self) -> int | float:
        text = self.take("number", "a number").text
        return int(text) if text.lstrip("-").isdigit() else float(text)

    def integer(self, least: float = 0) -> int:
        token, number = self.next, self.number()
        if isinstance(number, float) or number < least:
            self.fail(f"an integer, {least} or more", token)
        return number

    def dtype(self) -> DType:
        return _DTYPES[self.one_of(_DTYPES, "a dtype, such as f32")]

    def entry(self) -> tuple[str, Any]:
        key = self.take("word", "an attribute's name").text
        self.expect("=")
        return key, self.attr()

    def attr(self, depth: int = 0) -> Any:
        token = self.next
        if token.text == "[" and depth < MAX_DEPTH:
            return tuple(self.enclosed("[", lambda: self.attr(depth + 1), "]"))
        if token.kind == "alias" or token.text == "layout":
            return self.layout()
        if token.kind == "string":
            try:
                return json.loads(self.take().text)
            except ValueError:
                self.fail("a string in JSON's form", token)
        return (
            self.number() if token.kind == "number" else _WORDS[self.one_of(_WORDS, "an attribute's value")]
        )

    def type(self) -> Type:
        kind = self.one_of(("tile.scalar", "tile.tensor", "tile.handle", "thread.array"), "a type")
        self.expect("<")
        type: Type
        if kind == "tile.scalar":
            type = ScalarType(self.dtype())
        elif kind == "tile.handle":
            type = HandleType(self.one_of(_HANDLES, "a kind of handle"))
        elif kind == "thread.array":
            length = self.integer()
            self.expect(",")
            type = ArrayType(length, self.dtype())
        else:
            type = self.tensor_type()
        self.expect(">")
        return type

    def tensor_type(self) -> TensorType:
        shape: tuple[int, ...] = ()
        if self.accept("("):
            self.expect(")")
        elif self.next.kind == "shape":
            shape = tuple(-1 if extent == "?" else int(extent) for extent in self.take().text.split("x"))
        else:
            shape = (self.integer(),)
        self.expect(",")
        dtype = self.dtype()
        self.expect(",", "space", "=")
        space = self.one_of(get_args(Space), "a space")
        layout = None
        facts: dict[str, Any] = {}
        while self.accept(","):
            if self.next.text in (field.name for field in fields(Facts)):
                facts.update([self.entry()])
            else:
                layout = self.layout()
        has_facts = facts or space in ("global", "mesh")
        return TensorType(shape, dtype, space, layout, Facts(**facts) if has_facts else None)

    def layout(self) -> Layout:
        if not self.accept("layout"):
            return self.layouts[self.one_of(self.layouts, "a layout that is defined above")]
        digits: list[Digit] = []
        swizzles: list[Swizzle] = []

        def part() -> None:
            token, source = self.next, self.axis()
            self.expect("=")
            if source != "swizzle":
                digits.extend(self.enclosed("(", lambda: self.digit(source), ")"))
            elif len(numbers := self.enclosed("(", lambda: self.integer(-64), ")")) == 3:
                swizzles.append(Swizzle(*numbers))
            else:
                raise CompileError(f"expected 3 numbers, got {len(numbers)}", self.locate(token))

        self.enclosed("<", part, ">")
        return Layout(digits, swizzles[-1] if swizzles else None)

    def axis(self) -> Axis:
        name = self.take("word", "an axis").text
        return int(name[1:]) if re.fullmatch(r"x\d{1,3}", name) else name

    def digit(self, source: Axis) -> Digit:
        extent = self.integer(1)
        self.expect(":")
        if self.accept("_"):
            return Digit(source, extent, None, 0)
        stride = self.integer(-(2**63))
        self.expect("@")
        return Digit(source, extent, self.axis(), stride)
