"""Triton's MLIR: a module's aliases, its values, and their types. Only what is asked for is parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from reprlib import repr as brief
from typing import Any, NamedTuple

from tileexplore.layout.checks import LayoutError, integers
from tileexplore.layout.text.encoding import MAX_RANK, Encoding
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.tokens import BLANK, MAX_DEPTH, Tokens, checked_text, without_comments
from tileexplore.layout.text.triton_types import TritonType, layout_of

_DIALECTS = ("ttg", "triton_gpu", "ttng", "triton_nvidia_gpu")
_ALIAS = re.compile(r"#(\w+)\s*=\s*(?:loc\(.*|(#?\w+\.\w+)\s*(<)?)")
_TYPE = re.compile(r"(?:\btensor|\bmemdesc)<")
_HEAD = re.compile(r"\s*((?:[0-9]{1,15}x)*)(!tt\.ptr<[^<>]*>|[a-zA-Z]\w*)")
_ALLOCATION = re.compile(r",\s*((?:[0-9]{1,15}x)*[0-9]{1,15})\s*>$")
_NAME = r"%[\w.$-]+"
_RESULTS = re.compile(rf"\s*((?:{_NAME}(?::\d{{1,3}})?(?:, )?)+) = ")
_DECLARED = re.compile(rf"({_NAME}): ")
_CARRIED = re.compile(rf"({_NAME}) = %")
_BRACKETS = re.compile(r"->|[<>(){}\[\],]| : ")
Span = tuple[int, int]


class TtgirValue(NamedTuple):
    name: str
    line: int
    type: str


class Ttgir:
    """A whole module, or any lines of one."""

    def __init__(self, text: str) -> None:
        self._text = checked_text(text, "Triton")
        self._code = without_comments(text)
        self._aliases: dict[str, Span] = {}
        self._definitions: list[Span] = []
        self._encodings: dict[str, Encoding] = {}
        self._resolving: list[str] = []
        self._layouts: dict[str, PastedLayout] = {}
        at = 0
        while match := _ALIAS.search(self._code, at):
            at = _closed(self._code, match.end()) if match[3] else match.end()
            self._definitions.append((match.start(), at))
            if match[3]:
                if (
                    match[1] in self._aliases
                    and self._alias_text(match[1]) != self._code[match.start(2) : at]
                ):
                    raise LayoutError(f"the alias {brief('#' + match[1])} is defined twice")
                self._aliases[match[1]] = match.start(2), at

    @cached_property
    def values(self) -> list[TtgirValue]:
        """The results, loop-carried values and arguments that are tensors or buffers, in order."""
        found = []
        waiting: list[list[tuple[int, str]]] = []  # for each open region, the results typed at its end
        for number, line in enumerate(self._code.split("\n"), 1):
            line = line.partition(" loc(")[0] if "%" not in line.partition(" loc(")[2] else line
            pairs = [
                (number, match[1], line[match.end() : _closed(line, line.index("<", match.end()) + 1)])
                for match in _DECLARED.finditer(line)
                if re.match(r"tensor<|!\w+\.memdesc<", line[match.end() : match.end() + 30])
            ]
            names = [(number, name) for name in _result_names(line)]
            if line.lstrip().startswith("})") and waiting:
                names = waiting.pop()
            if line.rstrip().endswith("({"):
                waiting.append(names)
                continue
            types = _result_types(line) if names else []
            carried = [(number, name) for name in _CARRIED.findall(line.partition("iter_args")[2])]
            for group in (names, carried):
                pairs += [(*name, text) for name, text in zip(group, types * len(group), strict=False)]
            found += [
                TtgirValue(name, at, text) for at, name, text in pairs if "#" in text and _TYPE.search(text)
            ]
        return sorted(found, key=lambda value: value.line)

    def layout(self, type_text: str) -> PastedLayout:
        """The layout of a type that may use this module's aliases."""
        if type_text not in self._layouts:
            spans = list(_types(checked_text(type_text, "Triton")))
            if not spans:
                raise LayoutError(f"expected a tensor or a memdesc, got {brief(type_text)}")
            self._layouts[type_text] = layout_of(self._type(type_text, spans[0]))
        return self._layouts[type_text]

    def subject(self) -> TritonType:
        """The one layout that pasted text is about: a type, an op's result, an encoding or an alias."""
        rest = list(self._code)
        for start, stop in self._definitions:
            rest[start:stop] = " " * (stop - start)
        code = "".join(rest)
        if spans := list(_types(code)):
            is_one_op = "\n" not in code[spans[0][0] : spans[-1][0]]
            if is_one_op and len(self.values) == 1:
                spans = [span for span in spans if code[slice(*span)] in self.values[0].type] or spans
            if not is_one_op and len(types := {code[slice(*span)] for span in spans}) > 1:
                raise LayoutError(
                    f"the text has {len(types)} types: keep the aliases, and one type or one op"
                )
            return self._type(self._text, spans[-1])
        if code.strip(BLANK) or not self._aliases:
            start = len(code) - len(code.lstrip())
            tokens = Tokens(self._text, "Triton", (start, len(code.rstrip())))
            encoding = self._encoding(tokens)
            tokens.expect_end()
            return TritonType(encoding)
        used = {name for alias in self._aliases for name in re.findall(r"#(\w+)", self._alias_text(alias))}
        names = [name for name in self._aliases if name not in used] or list(self._aliases)
        if len(names) > 1:
            raise LayoutError(
                f"the text defines {len(names)} layouts: end it with one's name, or with a type"
            )
        return TritonType(self._resolve(names[0]))

    def _alias_text(self, name: str) -> str:
        return self._code[slice(*self._aliases[name])]

    def _type(self, text: str, span: Span) -> TritonType:
        start, stop = span
        head = _HEAD.match(text, text.index("<", start) + 1, stop)
        tokens = Tokens(text, "Triton", (head.end() if head else start, stop))
        if not head:
            tokens.fail("expected a shape and an element type, as in tensor<64x32xf16, #blocked>")
        if not tokens.accept(","):
            tokens.fail("this type has no layout: take it from the TTGIR, where it has one after a comma")
        encoding = self._encoding(tokens)
        if tokens.expect(",", ">") == "," and tokens.all[-1].text != ">":
            tokens.fail("this type is never closed")
        shape = list(integers(map(int, head[1].split("x")[:-1]), "shape", 1))
        if len(shape) > MAX_RANK:
            raise LayoutError(f"the type has {len(shape)} dimensions; the limit is {MAX_RANK}")
        whole = _ALLOCATION.search(text, head.end(), stop)
        allocation = whole and list(integers(map(int, whole[1].split("x")), "the allocation's shape", 1))
        bits = re.match(r"[a-z]+([0-9]{1,2})", head[2])
        return TritonType(encoding, shape, int(bits[1]) if bits else 64, allocation)

    def _resolve(self, name: str) -> Encoding:
        if name not in self._encodings:
            if name in self._resolving:
                raise LayoutError(f"the alias {brief('#' + name)} is defined by itself")
            if len(self._encodings) > 4096 or len(self._resolving) > MAX_DEPTH // 4:
                raise LayoutError("the aliases nest too deeply")
            self._resolving.append(name)
            try:
                self._encodings[name] = self._encoding(Tokens(self._text, "Triton", self._aliases[name]))
            finally:
                self._resolving.pop()
        return self._encodings[name]

    def _encoding(self, tokens: Tokens) -> Encoding:
        start = tokens.peek()
        if tokens.accept("#") and tokens.peek(1).text != ".":
            if (name := tokens.name()) not in self._aliases:
                tokens.fail(f"the alias {brief('#' + name)} is not defined: paste its line too", start)
            return self._resolve(name)
        if not tokens.accept(*_DIALECTS):
            tokens.expected("an encoding, such as #ttg.blocked<{...}>")
        tokens.expect(".")
        encoding = Encoding(tokens.name()[:60], {})
        tokens.expect("<")
        if tokens.peek().text == "[":
            encoding.fields["padding"] = tokens.items("[", lambda: _padding(tokens), "]")
        if tokens.peek().text == "{":
            tokens.items("{", lambda: self._field(tokens, encoding.fields), "}")
        with tokens.nested():
            while tokens.accept(",") or tokens.peek().kind == "name":
                self._field(tokens, encoding.fields)
        tokens.expect(">")
        return encoding

    def _field(self, tokens: Tokens, fields: dict[str, Any]) -> None:
        if tokens.peek().text in fields:
            tokens.fail(f"the field {brief(tokens.peek().text)} is given twice")
        name = tokens.name()
        tokens.expect("=")
        fields[name] = self._value(tokens)

    def _value(self, tokens: Tokens) -> Any:
        if tokens.peek().text == "[":
            return tokens.items("[", lambda: self._value(tokens), "]")
        if tokens.peek().text == "#":
            return self._encoding(tokens)
        truth = tokens.accept("true", "false")
        return truth == "true" if truth else tokens.number()


def _padding(tokens: Tokens) -> list[int]:
    interval = tokens.number()
    tokens.expect(":")
    tokens.expect("+")
    return [interval, tokens.number()]


def _closed(code: str, at: int) -> int:
    """Where the angle bracket that opened just before `at` ends, or else the end of the text."""
    depth = 1
    for match in re.compile("[<>]").finditer(code, at):
        depth += 1 if match[0] == "<" else -1
        if not depth:
            return match.end()
    return len(code)


def _types(code: str) -> Iterator[Span]:
    at = 0
    while match := _TYPE.search(code, at):
        at = _closed(code, match.end())
        yield match.start(), at


def _result_names(line: str) -> list[str]:
    match = _RESULTS.match(line)
    results = (part.partition(":") for part in (match[1].split(", ") if match else ()))
    return [f"{name}#{k}" if count else name for name, _, count in results for k in range(int(count or 1))]


def _split(text: str, mark: str) -> list[str]:
    """At each `mark` outside all brackets."""
    parts, depth, start = [], 0, 0
    for match in _BRACKETS.finditer(text):
        if match[0] == mark and depth <= 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
        depth += (match[0] in "<({[") - (match[0] in ">)}]")
    return [*parts, text[start:].strip()]


def _result_types(line: str) -> list[str]:
    """Most ops print their results' types last. The others are named here."""
    line = line.strip().removeprefix("})").removesuffix("{")
    op = line.partition(" = ")[2].partition(" ")[0]
    *before, after = _split(line, "->")
    text = _split(after, " : ")[0 if before else -1]
    if text.startswith("("):
        text = text[1:].removesuffix(")")
    types = _split(text.rpartition(" to ")[2], ",")
    if op == "tt.load":
        return [re.sub(r"!tt\.ptr<(\w+)[^<>]*>", r"\1", types[0])]
    if op in ("arith.cmpi", "arith.cmpf"):
        return [re.sub(r"(?<=\dx)[a-z]\w*(?=,)", "i1", types[0], count=1)]
    if op == "ttg.async_copy_global_to_local":
        return []
    return types[-1:] if op == "arith.select" else types
