"""Finds things in CUDA source by their brackets. It is no parser: what it proposes, NVRTC then judges."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\bR"(\w*)\(.*?(?:\)\1"|\Z)|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:\\\n|[^\n])*")
_ATTRIBUTES = (
    "__launch_bounds__",
    "__cluster_dims__",
    "__maxnreg__",
    "__attribute__",
    "__declspec",
    "alignas",
)
_DEFINE = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+([^\n\\]*?\S)[ \t]*$")
_CONSTANT = re.compile(
    r"\b(?:constexpr|const)\s+(?:(?:unsigned|int|long|short|bool|\w+_t|uint)\s+)+(\w+)\s*=\s*([^;,]*?\S)\s*;"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda a, b: a << min(b, 64),
    ast.RShift: operator.rshift,
}


class Span(NamedTuple):
    start: int
    stop: int

    def holds(self, position: int) -> bool:
        return self.start <= position < self.stop


class Declared(NamedTuple):
    """A parameter of a function or a template."""

    name: str
    type: str
    default: str | None


class Function(NamedTuple):
    name: str
    scope: str  # such as "library::"
    head: str  # what precedes its name
    template: tuple[Declared, ...]
    parameters: tuple[Declared, ...]
    span: Span
    body: Span

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.head


class Array(NamedTuple):
    """A variable in shared memory."""

    name: str
    position: int
    extents: tuple[Span, ...]


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


class Text:
    """`code` is the text with comments, strings and directives blanked, so that positions hold in both."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.with_directives = _COMMENT_OR_STRING.sub(lambda found: blanked(found[0]), text)
        self.code = _DIRECTIVE.sub(lambda found: blanked(found[0]), self.with_directives)

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def line_span(self, line: int) -> Span:
        start = sum(len(each) + 1 for each in self.text.split("\n")[: line - 1])
        return Span(start, (self.text + "\n").index("\n", min(start, len(self.text))))

    def at(self, span: Span) -> str:
        return self.code[span.start : span.stop]

    def after(self, opener: int) -> int:
        """The position after the bracket that closes this one."""
        pair, depth = self.code[opener] + _CLOSERS[self.code[opener]], 0
        for found in re.compile(f"[{re.escape(pair)}]").finditer(self.code, opener):
            depth += 1 if found[0] == pair[0] else -1
            if not depth:
                return found.end()
        return len(self.code)

    def subscripts(self, position: int) -> tuple[Span, ...]:
        """The insides of the square brackets that start here."""
        found = []
        while opener := re.compile(r"\s*\[").match(self.code, position):
            position = self.after(opener.end() - 1)
            found.append(Span(opener.end(), position - 1))
        return tuple(found)

    @cached_property
    def functions(self) -> list[Function]:
        """Those that are defined outside any class."""
        found, scopes, start, position = list[Function](), list[str](), 0, 0
        while mark := re.compile(r"[;{}(]").search(self.code, position):
            head, position = self.code[start : mark.start()], mark.end()
            if mark[0] == "(":
                position = self.after(mark.start())
                continue
            if mark[0] == "}":
                scopes[-1:] = []
            elif mark[0] == "{" and (scope := re.search(r"\b(?:namespace\s*([\w:]*)|extern)\s*$", head)):
                scopes.append(f"{scope[1]}::" if scope[1] else "")
            elif mark[0] == "{":
                position = self.after(mark.start())
                span = Span(start + len(head) - len(head.lstrip()), position)
                found += filter(None, [self._function("".join(scopes), span, Span(mark.start(), position))])
            start = position
        return found

    def _function(self, scope: str, span: Span, body: Span) -> Function | None:
        position, template = span.start, tuple[Declared, ...]()
        if opener := re.compile(r"template\s*<").match(self.code, position):
            position = self.after(opener.end() - 1)
            template = _declared(self.code[opener.end() : position - 1])
        start = position
        if re.compile(r"(?:typedef\s+)?(?:struct|class|union|enum)\b").match(self.code, start):
            return None
        while call := re.compile(r"\b(\w+)\s*(?:<[^()]*>\s*)?\(").search(self.code, position, body.start):
            position, head = self.after(call.end() - 1), self.code[start : call.start()]
            if call[1] not in (*_ATTRIBUTES, "__align__"):
                parameters = _declared(self.code[call.end() : position - 1])
                return (
                    None if "=" in head else Function(call[1], scope, head, template, parameters, span, body)
                )
        return None

    def function_at(self, position: int) -> Function | None:
        return next((each for each in self.functions if each.span.holds(position)), None)

    @cached_property
    def constants(self) -> dict[str, list[Span]]:
        """Where the value of each macro and integer constant is written."""
        found: dict[str, list[Span]] = {}
        for each in (*_DEFINE.finditer(self.with_directives), *_CONSTANT.finditer(self.code)):
            found.setdefault(each[1], []).append(Span(*each.span(2)))
        return found

    def value(self, expression: str, known: Mapping[str, Any], depth: int = 8) -> int | None:
        """Of integer arithmetic on `known` values and the source's constants."""

        def of(node: ast.AST) -> Any:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](of(node.left), of(node.right))
            if not isinstance(node, ast.Name):
                return operator.index(ast.literal_eval(ast.unparse(node)))
            if node.id in known:
                return operator.index(known[node.id])
            ((start, stop),) = self.constants[node.id]
            return self.value(self.with_directives[start:stop], known, depth - 1) if depth else None

        plain = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", " ".join(expression.split()))
        try:
            return of(ast.parse(plain[:200], mode="eval").body)
        except (SyntaxError, KeyError, TypeError, ValueError, ZeroDivisionError):
            return None

    @cached_property
    def arrays(self) -> list[Array]:
        found = []
        for start in re.finditer(r"\b__shared__\b([^;{]*\{)?", self.code):
            position = self.after(start.end() - 1) if start[1] else start.start()  # past a union's members
            end = self.code.find(";", position) + 1
            while name := re.compile(r"\b(\w+)\s*(?=[\[,;])").search(self.code, position, end):
                found.append(Array(name[1], name.start(), extents := self.subscripts(name.end())))
                position = extents[-1].stop if extents else name.end()
        return found

    def statements(self, block: Span) -> Iterator[Span]:
        """Those between a pair of braces."""
        position = block.start + 1
        while first := re.compile(r"\S").search(self.code, position, block.stop - 1):
            position = self._statement_end(first.start())
            yield Span(first.start(), position)

    def _statement_end(self, start: int) -> int:
        if keyword := re.compile(r"\s*(if|for|while|switch)\s*(?:constexpr\s*)?\(").match(self.code, start):
            end = self._statement_end(self.after(keyword.end() - 1))
            other = keyword[1] == "if" and re.compile(r"\s*else\b").match(self.code, end)
            return self._statement_end(other.end()) if other else end
        if brace := re.compile(r"\s*\{").match(self.code, start):
            return self.after(brace.end() - 1)
        while (mark := re.compile(r"[;({]").search(self.code, start)) and mark[0] != ";":
            start = self.after(mark.start())
        return mark.end() if mark else len(self.code)

    def enclosing(self, line: int) -> list[Span]:
        """The statements that hold a line's code and lie directly within braces, from the outermost in."""
        span = self.line_span(line)
        position = span.start + len(self.at(span).rstrip(" \t{}")) - 1
        function, found = self.function_at(position), []
        block = function and function.body
        while block and (statement := next((s for s in self.statements(block) if s.holds(position)), None)):
            found.append(statement)
            opens = (statement.start + each.start() for each in re.finditer(r"\{", self.at(statement)))
            block = next(
                (b for start in opens if (b := Span(start, self.after(start))).holds(position)), None
            )
        return found


def _declared(text: str) -> tuple[Declared, ...]:
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "(<[{") - (letter in ")>]}")
        items[-1:] = [items[-1], ""] if letter == "," and depth <= 0 else [items[-1] + letter]
    found = []
    for item in (each for each in map(str.strip, items) if each not in ("", "void")):
        declaration, _, default = item.partition("=")
        name = re.search(r"(\w*)\s*\)?\s*(?:\[[^\]]*\]\s*)*$", declaration)
        assert name
        found.append(Declared(name[1], declaration[: name.start()].strip(), default.strip() or None))
    return tuple(found)
