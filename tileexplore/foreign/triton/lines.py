"""The source line behind each line of TTIR, TTGIR, LLVM IR and Triton's PTX."""

from __future__ import annotations

import functools
import inspect
import linecache
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from tileexplore.errors import Location
from tileexplore.foreign.program import location
from tileexplore.lang.source.notebook import cell_of
from tileexplore.records import Code, Source

Frames = tuple[tuple[str, int], ...]  # files and lines, from the innermost call out
_MLIR_FRAME = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)":(\d+):\d+')
_MLIR_LOC = re.compile(r' loc\((?:[^()"]|"(?:[^"\\]|\\.)*"|\((?:[^()"]|"(?:[^"\\]|\\.)*"|\([^()]*\))*\))*\)')


class Lines:
    """It knows the kernel and the helpers that are not Triton's own, whose lines count as their callers'."""

    def __init__(self, function: Any) -> None:
        self._known: list[tuple[str, int, Source]] = []  # the file's name, the lines that a cell dropped
        self.library_files: set[str] = set()
        for each in _reached(function):
            file = each.fn.__code__.co_filename
            if each is not function and str(each.fn.__module__).startswith("triton."):
                self.library_files.add(PurePath(file).name)
                continue
            label, dropped = cell_of(file, "".join(linecache.getlines(file))) or (file, 0)
            text = "".join(each.raw_src)
            first = each.fn.__code__.co_firstlineno + dropped
            body = re.search(r"(?ms)^\s*def .*?:[ \t]*(#[^\n]*)?$", text)
            start = first + text[: body.end()].count("\n") + 1 if body else first
            source = Source(each.fn.__name__, label, text, first, min(start, first + len(each.raw_src) - 1))
            self._known.append((PurePath(file).name, dropped, source))
        self.sources = [source for *_, source in self._known]
        self.loc = functools.cache(self._loc)

    def _loc(self, frames: Frames) -> Location | None:
        """Triton's cache may give the code of an equal function in another file, so names need not match."""
        loc = None
        for file, line in reversed(frames):
            name = PurePath(file).name
            known = [each for each in self._known if each[0] == name]
            if not known and name not in self.library_files:
                known = self._known[1:] if loc else self._known
            found = (location(source, line + dropped, loc) for _, dropped, source in known)
            loc = next((each for each in found if each and each.text), loc)
        return loc

    def locate(self, loc: Location) -> Location | None:
        return self.loc(tuple((each.file, each.line) for each in loc.chain()))

    def of_mlir(self, text: str) -> list[Location | None]:
        aliases = dict(re.findall(r"(?m)^(#loc\d*) = loc\((.*)\)$", text))

        @functools.cache
        def frames(body: str) -> Frames:
            parts = [
                frames(aliases.get(alias, "")) if alias else ((file, int(line)),)
                for alias, file, line in _MLIR_FRAME.findall(body)
            ]
            return sum(parts[:1] if body.startswith("fused") else parts, ())

        lines = text.split("\n")
        locations: list[Location | None] = [None] * len(lines)
        opened: list[int] = []  # an op with regions has its location after the last of them
        for k, line in enumerate(lines):
            last = next(reversed(_MLIR_LOC.findall(line)), "") if line.endswith(")") else ""
            locations[k] = self.loc(frames(last[5:-1]))
            code = line.strip()
            if code.startswith("}") and opened and not code.endswith("{"):
                locations[opened.pop()] = locations[k]
            elif code.endswith("{") and not code.startswith("}"):
                opened.append(k)
        return locations

    def mlir_code(self, text: str) -> Code:
        pairs = zip(text.split("\n"), self.of_mlir(text), strict=True)
        return Code([(_MLIR_LOC.sub("", line), loc) for line, loc in pairs if line and line[:4] != "#loc"])

    def llvm_code(self, text: str) -> Code:
        nodes = dict(re.findall(r"(?m)^(!\d+) = (.*)$", text))

        def linked(node: str, name: str) -> str:
            found = re.search(rf"\b{name}: (!\d+)", node)
            return nodes.get(found[1], "") if found else ""

        @functools.cache
        def frames(node: str) -> Frames:
            line = re.search(r"DILocation\(line: (\d+)", node)
            file = re.search(r'filename: "(.*?)"', linked(linked(node, "scope"), "file"))
            return ((file[1], int(line[1])), *frames(linked(node, "inlinedAt"))) if line and file else ()

        lines = []
        for line in text.split("\n"):
            if line and not line.startswith(("!", "; ", "source_filename")):
                found = re.search(r",? !dbg (!\d+)", line)
                loc = self.loc(frames(nodes.get(found[1], ""))) if found else None
                lines.append((line.replace(found[0], "") if found else line, loc))
        return Code(lines, next((k for k, (line, _) in enumerate(lines) if line.startswith("define")), 0))


def _reached(kernel: Any) -> Sequence[Any]:
    """The kernel, then each jit function that its code names, as `helper` or as `module.helper`."""
    from triton.runtime.jit import JITFunction

    found = [kernel]
    for function in found:
        code = function.fn.__code__
        scope = {**function.fn.__globals__, **inspect.getclosurevars(function.fn).nonlocals}
        values = [scope[name] for name in (*code.co_names, *code.co_freevars) if name in scope]
        for value in values:
            if inspect.ismodule(value):
                inner = (vars(value).get(name) for name in code.co_names)
                values += [each for each in inner if not any(each is other for other in values)]
            elif isinstance(value, JITFunction) and not any(value is other for other in found):
                found.append(value)
    return found
