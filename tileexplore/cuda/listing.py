"""PTX and SASS without their debug records, each line tied to the Python line that it came from."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tileexplore.cuda.nvrtc import Binary
from tileexplore.cuda.source import CudaSource, Line
from tileexplore.errors import DeviceError, Location

_PTX_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.MULTILINE)
_PTX_PLACE = re.compile(r"\.loc\s+(\d+ \d+ \d+)(?:.*inlined_at (\d+ \d+ \d+))?")
_PTX_DEBUG_SECTION = re.compile(r"^\s*\.section\s+\.debug_\w+\s*\{.*?\}", re.MULTILINE | re.DOTALL)
_SASS_PLACE = re.compile(r'"(.*?)", line (\d+)')
_SASS_TARGET = re.compile(r"`\((\S+?)\)")
_SASS_INSTRUCTION = re.compile(r"/\*([0-9a-f]+)\*/\s+(@\S+)?\s*(.*?)\s*;")


def ptx_lines(source: CudaSource, binary: Binary) -> list[Line]:
    files = dict(_PTX_FILE.findall(binary.ptx))
    known: dict[str, Location | None] = {}  # by "file line column", which is how `inlined_at` cites them
    lines: list[Line] = []
    loc = None
    for raw in _PTX_DEBUG_SECTION.sub("", binary.ptx).splitlines():
        text = raw.strip()
        if place := _PTX_PLACE.match(text):
            own, caller = place.groups()
            loc = _ptx_origin(source, files, own)
            if caller and not loc:
                loc = _ptx_origin(source, files, caller) or known.get(caller)
            known[own] = loc
        elif text and not text.startswith(("//", ".file", "$L__func_", "$L__tmp")):
            if re.match(r"(\.\w+ )?\.(entry|func)\b", text):
                loc = None
                lines.append(Line(""))
            is_outer = raw[0] not in " \t" and (text[0] in ".$()" or text in "{}")
            code = re.sub(r"\s+", " ", text)
            lines.append(Line(code, None) if is_outer else Line(f"    {code}", loc))
    return lines


def _ptx_origin(source: CudaSource, files: dict[str, str], place: str) -> Location | None:
    file, line, _ = place.split()
    return _origin(source, files[file], line)


def _origin(source: CudaSource, path: str, line: str) -> Location | None:
    """NVRTC puts the working directory in front of the name in a #line."""
    return source.origins.get((re.split(r"[/\\]", path)[-1], int(line)))


def sass_lines(source: CudaSource, binary: Binary) -> list[Line]:
    listing = disassemble(binary, "--print-code", "--print-line-info-inline")
    lines: list[Line] = []
    for section in re.split(r"^\.text\.", listing, flags=re.MULTILINE)[1:]:
        name, *rows = section.splitlines()
        lines += [Line(name), *_without_padding(list(_instructions(source, rows))), Line("")]
    return lines[:-1]


def _instructions(source: CudaSource, rows: Sequence[str]) -> Iterator[Line]:
    """An instruction with no record of its own has the line before it, but for two kinds that ptxas never
    marks: a wgmma takes the line of its fence, and a block moved out of line that of the branch to it."""
    targets = set(_SASS_TARGET.findall("".join(rows)))
    branches: dict[str, Location | None] = {}
    loc = fence = None
    places: list[tuple[str, str]] = []
    falls_through = True
    for row in map(str.strip, rows):
        if row.startswith("//## File"):
            places += _SASS_PLACE.findall(row)
        elif row.endswith(":") and row[:-1] in targets:
            loc = loc if falls_through else branches.get(row[:-1], loc)
            yield Line(row)
        elif found := _SASS_INSTRUCTION.match(row):
            if places:  # from the innermost inlined function outwards
                loc, places = next(filter(None, (_origin(source, *place) for place in places)), None), []
            address, predicate, text = found.groups("")
            fence = loc if text == "WARPGROUP.ARRIVE" else fence
            falls_through = bool(predicate) or not text.startswith(("BRA ", "EXIT"))
            branches.update(dict.fromkeys(_SASS_TARGET.findall(text), loc))
            yield Line(f"  /*{address}*/ {predicate:>6} {text};", fence if "GMMA." in text else loc)


def _without_padding(lines: list[Line]) -> list[Line]:
    """A function ends in a branch to itself, which is never reached, and NOPs up to its alignment."""
    while lines and lines[-1].text.endswith((" NOP;", ":")):
        lines.pop()
    is_trap = len(lines) > 1 and lines[-1].text.endswith(f" BRA `({lines[-2].text[:-1]});")
    return lines[:-2] if is_trap else lines


def disassemble(binary: Binary, *flags: str) -> str:
    """nvdisasm's own output."""
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        cubin = Path(directory, "kernel.cubin")
        cubin.write_bytes(binary.cubin)
        try:
            done = subprocess.run([nvdisasm(), *flags, cubin], capture_output=True, check=False)
        except OSError as error:
            raise DeviceError(f"nvdisasm did not start: {error}") from error
    if done.returncode:
        raise DeviceError(f"nvdisasm failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def nvdisasm() -> str:
    """The wheel's copy, which matches NVRTC's version, or else the one on PATH."""
    wheels = os.pathsep.join(str(Path(entry, "nvidia", "cu13", "bin")) for entry in sys.path if entry)
    if found := shutil.which("nvdisasm", path=wheels) or shutil.which("nvdisasm"):
        return found
    raise DeviceError('SASS needs nvdisasm, which was not found: pip install "nvidia-cuda-nvdisasm>=13,<14"')
