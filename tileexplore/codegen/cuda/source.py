"""CUDA text, the headers that it includes, and its ties to Python lines.

A `#line` directive names the Python *function*, and for a helper its call site too: `relu@gemm:9`. File
names stay out of the text, since those of elements and temporary files change while the code does not.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from tileexplore.codegen.cuda.names import identifier
from tileexplore.errors import CompileError, Location

FILE_NAME = "kernel.cu"
MAX_THREAD_CELLS = 1024  # of one tile. Past this, NVRTC can take minutes, and cannot be interrupted
_ARRAY = re.compile(r" +(?:alignas\(4\) )?\w+ \w+\[(\d+)\];")
_INCLUDE = re.compile(r'^#include "(tileexplore/\w+\.cuh)"$', re.MULTILINE)
_CAPITALS = re.compile(r"\b(?!TE_)[A-Z][A-Z\d_]{3,}\b")
_DIRECTIVE = re.compile(r'#line \d+ "[^"]*"')
_PTX_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.MULTILINE)
_PTX_PLACE = re.compile(r"\.loc\s+((\d+) (\d+) \d+)(?:.*inlined_at (\d+ \d+ \d+))?")
PTX_FUNCTION = re.compile(r"(\.\w+ )?\.(entry|func)\b")


class Line(NamedTuple):
    text: str
    loc: Location | None = None


class Cited(Protocol):
    """A source whose lines the PTX cites."""

    def origin(self, file: str, line: int) -> Location | None: ...


@dataclass(frozen=True)
class CudaSource:
    text: str
    entry_names: dict[str, str]  # the C symbol of each thread.func
    locations: list[Location | None]  # one for each line of text
    origins: dict[tuple[str, int], Location]  # what the name and number in each #line stand for
    codegen: ClassVar[str] = "cuda"
    suffix: ClassVar[str] = ".cu"

    def headers(self) -> dict[str, str]:
        """The text of each header that it needs, by name, each after those that it needs in turn."""
        return {name: _header(name) for name in _included(self.text)}

    def origin(self, file: str, line: int) -> Location | None:
        """The Python line behind a place that NVIDIA's tools cite. They put a directory before its name."""
        return self.origins.get((re.split(r"[/\\]", file)[-1], line))

    def check_size(self) -> None:
        for line, loc in zip(self.text.splitlines(), self.locations, strict=True):
            if (found := _ARRAY.fullmatch(line)) and int(found[1]) > MAX_THREAD_CELLS:
                raise too_many_elements(int(found[1]), loc)

    def pinned(self) -> str:
        """What is compiled. `text` marks only where the Python line changes, which reads better, but a
        compiler counts on from a directive, so here each line has its own."""
        lines, directive = [], ""
        for number, (line, loc) in enumerate(zip(self.text.splitlines(), self.locations, strict=True), 1):
            if found := _DIRECTIVE.match(line):
                directive = found[0]
                continue
            if directive and line.strip(" }") and not line.lstrip().startswith("#"):
                lines.append(directive if loc else f'#line {number} "{FILE_NAME}"')
            lines.append(line)
        return "\n".join(lines) + "\n"

    def standalone(self) -> str:
        """One file that needs no header. nvcc adds C's, whose macros may have the names of variables."""
        parts = [text.replace("#pragma once\n", "") for text in self.headers().values()]
        code = re.sub(r'"[^"\n]*"|//.*', "", self.text)
        parts += [f"#undef {name}" for name in sorted(set(_CAPITALS.findall(code)))]
        return _INCLUDE.sub("", "\n".join([*parts, self.pinned()]))


def too_many_elements(count: int, loc: Location | None) -> CompileError:
    return CompileError(
        f"machine code can hold {MAX_THREAD_CELLS} of a tile's elements in a thread, but this "
        f"tile needs {count}: use smaller tiles or more warps",
        loc,
    )


def assemble(lines: Iterable[Line], entry_names: Mapping[str, str]) -> CudaSource:
    """Joins lines, with a directive wherever the Python line changes."""
    labels = _Labels()
    marked: list[Line] = []
    origins: dict[tuple[str, int], Location] = {}
    current = None
    for line in lines:
        if line.loc and (key := (labels.of(line.loc), max(line.loc.line, 1))) != current:
            current = key
            origins.setdefault(key, replace(line.loc, column=0, end_column=0))
            marked.append(Line(f'#line {key[1]} "{key[0]}"  {comment(line.loc.text)}'.rstrip(), line.loc))
        marked.append(line)
    text = "".join(f"{line.text}\n" for line in marked)
    return CudaSource(text, dict(entry_names), [line.loc for line in marked], origins)


def ptx_locations(origin: Callable[[str, int], Location | None], ptx: str) -> list[Location | None]:
    """One for each line of the PTX. Code inlined from a header has the line that called it."""
    files = dict(_PTX_FILE.findall(ptx))
    known: dict[str, Location | None] = {}  # by "file line column", which is how `inlined_at` cites them
    locations: list[Location | None] = []
    loc = None
    for text in map(str.strip, ptx.splitlines()):
        if place := _PTX_PLACE.match(text):
            own, file, line, caller = place.groups()
            loc = known[own] = origin(files[file], int(line)) or known.get(caller)
        elif PTX_FUNCTION.match(text):
            loc = None
        locations.append(loc)
    return locations


def comment(text: str) -> str:
    """A comment that ends with its line, whatever the text holds."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    plain = printable.replace("??/", "?? /").strip().rstrip("\\ ")
    return f"// {plain}" if plain else ""


def same_line(a: Location | None, b: Location | None) -> bool:
    return a is None or b is None or (a.file, a.line) == (b.file, b.line)


class _Labels:
    def __init__(self) -> None:
        self._files: dict[str, list[str]] = {}  # by function name: two files may each have a `relu`

    def of(self, loc: Location) -> str:
        name = identifier(loc.function) or "python"
        files = self._files.setdefault(name, [])
        if loc.file not in files:
            files.append(loc.file)
        label = name + "'" * files.index(loc.file)
        return f"{label}@{self.of(loc.caller)}:{loc.caller.line}" if loc.caller else label


def _included(text: str) -> Iterator[str]:
    for name in _INCLUDE.findall(text):
        yield from _included(_header(name))
        yield name


@functools.cache
def _header(name: str) -> str:
    return (include_directory() / name).read_text(encoding="utf-8")


def include_directory() -> Path:
    """csrc/ is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "csrc" if (package / "csrc").is_dir() else package.parent / "csrc"
