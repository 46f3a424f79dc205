"""Reads a PTX module, in time proportional to its length. Malformed text gets an error at its line."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from math import prod
from typing import Any

from tileexplore.errors import CompileError, Location
from tileexplore.sim.ptx.text.operands import NAME, Malformed, Scope, read_operands, shown
from tileexplore.sim.ptx.text.syntax import (
    SIZES,
    Function,
    Instruction,
    Label,
    Module,
    Negated,
    Number,
    Register,
    Symbol,
    Variable,
    Vector,
    leaves,
)

MAX_VARIABLE = 2**31  # bytes
_MAX_INLINING = 32  # call sites kept for one location

Locate = Callable[[Location], Location | None]
Place = tuple[int | str, int, int]  # a file's number or name, a line and a column


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.A)


_COMMENT = _pattern(r'("[^"\n]*+"?)|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)')
_SPACE = _pattern(r"\s*+")
_WORD = _pattern(r"\.\w++")
_LINKAGE = _pattern(r"(?:\.(?:visible|extern|weak|common)\s++)*+")
_HEADER = _pattern(r"\.version\s++\d++\.\d++|\.target\s++(\w++)(?:\s*+,\s*+\w++)*+|\.address_size\s++64\b")
_FILE = _pattern(r'\.file\s++(\d{1,9})\s++"([^"\n]*+)"(?:\s++"([^"\n]*+)")?(?:\s*+,\s*+\d++)*+')
_SECTION = _pattern(r"\.section[^{};]*+\{[^{}]*+\}")
_PRAGMA = _pattern(r'\.pragma\s*+"[^"\n]*+"[^;]*+;')
_PLACE = r"(\d{1,9})\s++(\d{1,9})\s++(\d{1,9})\b"
_LOC = _pattern(rf"\.loc\s++{_PLACE}(?:\s*+,\s*+function_name[^,\n]*+)?(?:,\s*+inlined_at\s++{_PLACE})?")
_CALLER = _pattern(r"@\[ ([^:\n\[]++):(\d{1,9}):(\d{1,9})")  # how Triton notes inlining, in a comment
_FUNCTION = _pattern(
    rf"\.(entry|func)\s*+(?:\.attribute\([^)]*+\)+\s*+)?(?:\(([^()]*+)\)\s*+)?({NAME})\s*+(?:\(([^()]*+)\))?"
    r'((?:\s*+(?:\.pragma\s*+"[^"\n]*+"\s*+;|\.\w++[\s\d,]*+))*+)\s*+([{;])'
)
_DIRECTIVE = _pattern(r"\.(\w++)([\s\d,]*+)")
_LABEL = _pattern(rf"({NAME})\s*+:(?!:)")
_INSTRUCTION = _pattern(rf"(?:@\s*+(!?\s*+{NAME})\s++)?([a-z]\w*+(?:\.\w++(?:::\w++)*+)*+)([^;]*+);")
_STATEMENT = _pattern(r"([^;]*+);")
_QUALIFIER = _pattern(r"\s*+\.(?:align\s++(\d{1,9})|attribute\([^)]*+\)|(\w++))")
_DECLARATOR = _pattern(
    rf"\s*+({NAME})\s*+(?:<\s*+(\d{{1,9}})\s*+>|((?:\[\s*+\d{{0,12}}\s*+\]\s*+){{0,8}}))\s*+"
)
_SPACES = ("reg", "global", "const", "shared", "local", "param")


def parse(text: str, file: str = "<ptx>", locate: Locate | None = None) -> Module:
    """`locate` may rewrite each source location. An instruction with none is placed at its own line."""
    return _Parser(text, file).module_with(locate or (lambda location: location))


def _blanked(match: re.Match[str]) -> str:
    """Positions stay as they are."""
    text = match[0]
    if match[1] or (text.startswith("/*") and not text.endswith("*/", 2)):
        return text
    if "\n" not in text:
        return " " * len(text)
    return "\n".join(" " * len(line) for line in text.split("\n"))


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self.original = text = text.removeprefix("\ufeff").rstrip("\0")
        self.text = _COMMENT.sub(_blanked, text)
        self.lines = text.split("\n")
        self.breaks = [match.start() for match in re.finditer("\n", text)]
        self.file = file
        self.start = self.position = 0  # of the statement being read, and of what follows it
        self.module = Module()
        self.globals = Scope()
        self.files: dict[int | str, str] = {}
        self.chains: dict[Place, tuple[Place, ...]] = {}  # the latest call sites behind each place
        self.chain: tuple[Place, ...] = ()
        self.found: list[tuple[int, re.Match[str], Scope, Function, tuple[Place, ...]]] = []
        self.deferred: list[tuple[int, Callable[[], None]]] = []  # they may use names declared later

    def module_with(self, locate: Locate) -> Module:
        try:
            while self.advance():
                self.top_level()
            if not self.module.target:
                raise Malformed("it has no .target, so it is not a PTX module")
            for start, finish in self.deferred:
                self.start = start
                finish()
            self.resolve(locate)
        except Malformed as problem:
            raise CompileError(f"malformed PTX: {problem}", self.here()) from None
        return self.module

    def here(self) -> Location:
        index = bisect_left(self.breaks, self.start)
        return Location(self.file, index + 1, text=self.lines[index][:200].rstrip())

    def advance(self) -> bool:
        self.take(_SPACE)
        if more := self.position < len(self.text):
            self.start = self.position
        return more

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def need(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if not (match := self.take(pattern)):
            line = self.text[self.position : self.position + 200].partition("\n")[0]
            raise Malformed(f"expected {wanted}, got {shown(line)}")
        return match

    def word(self) -> str:
        match = _WORD.match(self.text, self.position)
        return match[0][1:] if match else ""

    def top_level(self) -> None:
        is_extern = "extern" in self.need(_LINKAGE, "")[0]
        word = self.word()
        if word in ("entry", "func"):
            self.function()
        elif word in ("global", "const", "shared"):
            declared = self.need(_STATEMENT, "a declaration that ends with `;`")[1]
            self.module.variables += self.declare(declared, self.globals, is_extern)
        elif word == "file":
            number, first, second = self.need(_FILE, "a number and a quoted name after .file").groups()
            self.files[int(number)] = f"{first}/{second}" if second else first
        elif word == "alias":
            names = [name.strip() for name in self.need(_STATEMENT, "`;`")[1][6:].split(",")]
            if len(names) != 2 or not isinstance(aliased := self.globals.find(names[1]), Function):
                raise Malformed(".alias needs a name and a function")
            self.globals.names[names[0]] = aliased
        elif not self.take(_SECTION) and not self.take(_PRAGMA):
            wanted = "`.address_size 64`" if word == "address_size" else "a directive, such as .entry"
            self.module.target = self.need(_HEADER, wanted)[1] or self.module.target

    def function(self) -> None:
        header = self.need(_FUNCTION, "a function's name, its parameters in parentheses, and `{` or `;`")
        kind, results, name, params, directives, end = header.groups()
        function = self.module.functions.setdefault(name, Function(name))
        self.globals.declare(name, function)
        if function.body is not None:
            if end == "{":
                raise Malformed(f"{shown(name)} is defined twice")
            return
        scope, function.is_kernel = Scope(self.globals), kind == "entry"
        function.results, function.params = (self.parameters(each, scope) for each in (results, params))
        for key, numbers in _DIRECTIVE.findall(directives):
            function.directives[key] = tuple(int(n[:10]) for n in numbers.replace(",", " ").split())
        if end == "{":
            self.body(function, scope)

    def parameters(self, text: str | None, scope: Scope) -> list[Variable]:
        parts = text.split(",") if text and text.strip() else []
        if any(not part.lstrip().startswith(".param") for part in parts):
            raise Malformed("each parameter must be declared with .param")
        return [variable for part in parts for variable in self.declare(part, scope)]

    def body(self, function: Function, scope: Scope) -> None:
        function.body, self.chain, count, opening = [], (), 0, self.start
        while scope is not self.globals:
            if not self.advance():
                self.start = opening
                raise Malformed(f"the body of {shown(function.name)} has no closing brace")
            first = self.text[self.position]
            if first in "{}":
                self.position += 1
                scope = Scope(scope) if first == "{" else scope.parent or self.globals
            elif first == ".":
                self.directive(function, scope)
            elif label := self.take(_LABEL):
                self.label(Label(label[1], count), scope)
            else:
                match = self.need(_INSTRUCTION, "an instruction that ends with `;`")
                self.found.append((self.start, match, scope, function, self.chain))
                count += 1

    def label(self, label: Label, scope: Scope) -> None:
        scope.declare(label.name, label)
        self.take(_SPACE)
        if (word := self.word()) not in ("branchtargets", "callprototype", "calltargets"):
            return
        listed = self.need(_STATEMENT, "`;`")[1][len(word) + 1 :]

        def finish() -> None:
            label.targets = read_operands(listed, scope)
            if not label.targets or any(type(each) is not Label for each in label.targets):
                raise Malformed(".branchtargets needs a list of labels")

        if word == "branchtargets":
            self.deferred.append((self.start, finish))

    def directive(self, function: Function, scope: Scope) -> None:
        word = self.word()
        if word == "loc":
            self.loc(self.need(_LOC, "a file, a line and a column after .loc"))
        elif word in _SPACES:
            declared = self.need(_STATEMENT, "a declaration that ends with `;`")[1]
            function.variables += self.declare(declared, scope)
        else:
            self.need(_PRAGMA, "a declaration or an instruction")

    def loc(self, match: re.Match[str]) -> None:
        place = int(match[1]), int(match[2]), int(match[3])
        if match[4]:
            caller = int(match[4]), int(match[5]), int(match[6])
            callers = self.chains.get(caller, (caller,))
        else:
            comment = self.original[match.end() : match.end() + 2000].partition("\n")[0]
            callers = tuple((name, int(line), int(column)) for name, line, column in _CALLER.findall(comment))
        self.chains[place] = chain = (place, *callers[-_MAX_INLINING:])
        if place[1]:  # line 0 marks code that belongs to no line
            self.chain = chain

    def declare(self, text: str, scope: Scope, is_extern: bool = False) -> list[Variable]:
        words, align, position = [], 0, 0
        while match := _QUALIFIER.match(text, position):
            position = match.end()
            if match[1] and "ptr" not in words:
                align = int(match[1])
            words.append(match[2])
        kinds = [word for word in words if word in SIZES]
        if len(kinds) != 1 or words[0] not in _SPACES or align & (align - 1) or align > 2**16:
            raise Malformed(f"a declaration needs a space, one type and any alignment as 2**n: {shown(text)}")
        (kind,), width = kinds, 2 if "v2" in words else 4 if "v4" in words else 1
        names, equals, initial = text[position:].partition("=")
        variables = []
        for part in names.split(","):
            if not (match := _DECLARATOR.fullmatch(part)):
                raise Malformed(f"expected a name to declare, got {shown(part)}")
            name, count, extents = match.groups()
            if words[0] == "reg":
                if extents or equals or (count and width > 1):
                    raise Malformed(f"a register cannot be declared as {shown(part)}")
                if count:
                    scope.families[name] = kind, int(count)
                else:
                    parts = tuple(Register(name, kind) for _ in range(width))
                    scope.declare(name, Vector(parts) if width > 1 else parts[0])
                continue
            element = SIZES[kind] * width
            size = element * prod(int(n.strip() or 0) for n in re.findall(r"\[([^]]*)]", extents or ""))
            if count or size > MAX_VARIABLE:
                raise Malformed(f"{shown(part)} needs a size of at most {MAX_VARIABLE} bytes, in brackets")
            variables.append(Variable(name, words[0], kind, size, align or element, is_extern))
            if not getattr(scope.names.get(name), "is_extern", False):
                scope.declare(name, variables[-1])
            scope.names[name] = variables[-1]
        if equals:
            self.deferred.append((self.start, lambda: _initialize(variables[-1], initial, scope)))
        return variables

    def resolve(self, locate: Locate) -> None:
        located: dict[tuple[Place, ...], Location | None] = {(): None}
        by_name = {name.rpartition("/")[2]: name for name in self.files.values()}
        for start, match, scope, function, chain in self.found:
            self.start = start
            if chain not in located:
                loc = None
                for file, line, column in reversed(chain):
                    name = self.files.get(file) or by_name.get(str(file), str(file))
                    loc = Location(name, line, max(column - 1, 0), caller=loc)
                located[chain] = loc and locate(loc)
            guard = read_operands(match[1], scope)[0] if match[1] else None
            if match[1] and (type(guard) not in (Register, Negated) or leaves(guard)[0].type != "pred"):
                raise Malformed(f"{shown(match[1])} is not a predicate")
            number, line = len(self.module.instructions), bisect_left(self.breaks, start) + 1
            operands, loc = read_operands(match[3], scope), located[chain] or self.here()
            instruction = Instruction(number, match[2], operands, guard, line, loc, function.name)
            self.module.instructions.append(instruction)
            assert function.body is not None
            function.body.append(instruction)


def _initialize(variable: Variable, text: str, scope: Scope) -> None:
    def flat(items: tuple[Any, ...]) -> list[Any]:
        return [each for item in items for each in (flat(item.items) if type(item) is Vector else [item])]

    variable.initial = flat(read_operands(text, scope))
    needed = len(variable.initial) * SIZES[variable.type]
    variable.size = variable.size or needed
    if variable.space not in ("global", "const"):
        raise Malformed(f"a .{variable.space} variable cannot have an initializer")
    if needed > variable.size or any(type(each) not in (Number, Symbol) for each in variable.initial):
        raise Malformed(
            f"{shown(variable.name)} needs numbers or addresses that fit its {variable.size} bytes"
        )
