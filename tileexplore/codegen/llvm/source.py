"""LLVM IR as text, and its ties to Python lines.

The text is free of debug records, which would double its length. `pinned` adds them: each instruction cites
the first line of the text that has its Python line, so that no file's name reaches the machine code.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from tileexplore.codegen.cuda.source import Line, comment
from tileexplore.codegen.llvm.builder import LOOP_HINT
from tileexplore.errors import Location

FILE_NAME = "kernel.ll"
_KERNEL = re.compile(r"define (?!internal).* @([\w.]+)\(")
_RECORDS = f"""
!llvm.dbg.cu = !{{!2}}
!llvm.module.flags = !{{!4}}
!2 = distinct !DICompileUnit(language: DW_LANG_C, file: !3, emissionKind: DebugDirectivesOnly)
!3 = !DIFile(filename: "{FILE_NAME}", directory: "")
!4 = !{{i32 2, !"Debug Info Version", i32 3}}
!5 = !DISubroutineType(types: !{{}})
"""
_FIRST_RECORD = 6


@dataclass(frozen=True)
class LlvmSource:
    text: str
    entry_names: dict[str, str]  # the symbol of each thread.func
    locations: list[Location | None]  # one for each line of text
    codegen: ClassVar[str] = "llvm"
    suffix: ClassVar[str] = ".ll"

    def origin(self, file: str, line: int) -> Location | None:
        """The Python line behind a place that the machine code cites."""
        return self.locations[line - 1] if 0 < line <= len(self.locations) else None

    def standalone(self) -> str:
        return self.text

    def pinned(self) -> str:
        """What is compiled."""
        lines, records, scope = [], list[str](), ""
        cited: dict[Location | None, str] = {}

        def record(text: str) -> str:
            records.append(f"!{_FIRST_RECORD + len(records)} = {text}")
            return records[-1].partition(" ")[0]

        for number, (line, loc) in enumerate(zip(self.text.splitlines(), self.locations, strict=True), 1):
            if line.lstrip().startswith(";"):
                continue
            if kernel := _KERNEL.match(line):
                fields = f'name: "{kernel[1]}", file: !3, line: {number}, type: !5, unit: !2'
                scope, cited = record(f"distinct !DISubprogram({fields}, spFlags: DISPFlagDefinition)"), {}
                line = f"{line.removesuffix('{')}!dbg {scope} {{"
            elif line == "}":
                scope = ""
            elif scope and line.startswith("  "):
                if loc not in cited:
                    cited[loc] = record(f"!DILocation(line: {number}, scope: {scope})")
                line = f"{line}, !dbg {cited[loc]}"
            lines.append(line)
        return "\n".join([*lines, _RECORDS, *records, ""])


def assemble(lines: Iterable[Line], entry_names: dict[str, str]) -> LlvmSource:
    """Joins lines, with a comment wherever the Python line changes."""
    marked, current = list[Line](), None
    for text, loc in [*lines, Line(""), *map(Line, LOOP_HINT.splitlines())]:
        loc = loc and replace(loc, column=0, end_column=0)
        if loc and loc != current and text.startswith("  "):
            marked.append(Line(f"  ; {comment(loc.text).removeprefix('// ')}", current := loc))
        marked.append(Line(text, loc))
    return LlvmSource(
        "".join(f"{line.text}\n" for line in marked), entry_names, [line.loc for line in marked]
    )
