"""The tokeniser that the parsers share, and its limits. Pasted text is never executed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from reprlib import repr as brief
from typing import NamedTuple, NoReturn, TypeVar

from tileexplore.layout.checks import LayoutError, instance

T = TypeVar("T")

MAX_TEXT = 4_000_000  # which may be a whole module, or end in a table
MAX_CHARACTERS = 20_000  # of one layout in it
MAX_DEPTH = 32  # of brackets
MAX_ITEMS = 64  # in one list
MAX_NUMBER = 2**62  # so that index arrays cannot overflow
BLANK = " \t\r\n\xa0\ufeff\u200b"

_TOKEN = re.compile(
    r"""(?P<skip>   [\s\ufeff\u200b]+ | \\(?=[\r\n]) | //[^\r\n]* | /\*.*?\*/ )
      | (?P<open>   /\* )
      | (?P<number> (?: 0[xX][0-9a-fA-F]+ | [0-9]+ ) [uUlL]* )
      | (?P<name>   (?: [A-Za-z] | _+[A-Za-z] ) \w* )
      | (?P<symbol> :: | . )""",
    re.VERBOSE | re.DOTALL,
)


_NOT_CODE = re.compile(r"""//[^\r\n]* | /\*.*?(?:\*/|\Z) | "[^"\n]{0,2000}" """, re.VERBOSE | re.DOTALL)


def checked_text(text: str, language: str) -> str:
    if len(instance(text, str, f"the {language} text")) > MAX_TEXT:
        raise LayoutError(f"the {language} text has {len(text)} characters; the limit is {MAX_TEXT}")
    return text


def without_comments(text: str) -> str:
    """With spaces for its comments and strings, so that all else keeps its line and column."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]), text)


class Token(NamedTuple):
    kind: str  # number, name, symbol or end
    text: str
    start: int


class Tokens:
    """A cursor over the tokens of `text`, or of a `span` of it, without its spacing and its C comments."""

    def __init__(self, text: str, language: str, span: tuple[int, int] | None = None) -> None:
        self._text, self._language = checked_text(text, language), language
        start, self._stop = span or (0, len(text))
        if self._stop - start > MAX_CHARACTERS:
            raise LayoutError(
                f"the {language} layout has {self._stop - start} characters; the limit is {MAX_CHARACTERS}"
            )
        self.all: list[Token] = []
        self.position = self._depth = 0
        for match in _TOKEN.finditer(text, start, self._stop):
            token = Token(str(match.lastgroup), match.group(), match.start())
            if token.kind == "open":
                self.fail("this comment is never closed", token)
            if token.kind != "skip":
                self.all.append(token)

    def peek(self, ahead: int = 0) -> Token:
        at = self.position + ahead
        return self.all[at] if at < len(self.all) else Token("end", "", self._stop)

    def take(self) -> Token:
        self.position += 1
        return self.peek(-1)

    def accept(self, *texts: str) -> str | None:
        """Take the next token if it is one of these."""
        return self.take().text if self.peek().text in texts else None

    def expect(self, *texts: str) -> str:
        return self.accept(*texts) or self.expected(" or ".join(map(repr, texts)))

    def name(self) -> str:
        return self.take().text if self.peek().kind == "name" else self.expected("a name")

    def number(self) -> int:
        sign = -1 if self.accept("-") else 1
        if self.peek().kind != "number":
            self.expected("a number")
        digits = self.peek().text.rstrip("uUlL").lower()
        value = MAX_NUMBER if len(digits) > 20 else int(digits, 16 if digits.startswith("0x") else 10)
        self.check_size(value, "this number")
        self.take()
        return sign * value

    def check_size(self, value: int, what: str) -> int:
        if abs(value) >= MAX_NUMBER:
            self.fail(f"{what} is too large; the limit is 2**62")
        return value

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self.fail(f"brackets nest too deeply; the limit is {MAX_DEPTH}")
        yield
        self._depth -= 1

    def items(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """A bracketed list with commas between its items, and perhaps after the last."""
        self.expect(opening)
        items: list[T] = []
        with self.nested():
            while not self.accept(closing):
                if len(items) == MAX_ITEMS:
                    self.fail(f"this list is too long; the limit is {MAX_ITEMS} items")
                items.append(item())
                if self.expect(",", closing) == closing:
                    break
        return items

    def expect_end(self) -> None:
        if self.peek().kind != "end":
            self.expected("the end of the text")

    def expected(self, what: str) -> NoReturn:
        token = self.peek()
        self.fail(
            f"expected {what}, got {'the end of the text' if token.kind == 'end' else brief(token.text)}"
        )

    def fail(self, message: str, token: Token | None = None) -> NoReturn:
        lines = re.split(r"\r\n|\r|\n", self._text[: (token or self.peek()).start])
        raise LayoutError(f"{self._language} text, line {len(lines)}, column {len(lines[-1]) + 1}: {message}")
