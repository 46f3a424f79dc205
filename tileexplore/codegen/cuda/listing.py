"""PTX and SASS without their debug records, each line tied to the Python line that it came from."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.cuda.source import PTX_FUNCTION, Cited, Line, ptx_locations
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.errors import DeviceError, Location

_INSTALL = "pip install --upgrade nvidia-cuda-nvdisasm"  # one wheel serves CUDA 12 and 13
_PTX_DEBUG_SECTION = re.compile(r"\.section\s+\.debug_")
SASS_PLACE = re.compile(r'//## File ".*", line (\d+)')
SASS_TARGET = re.compile(r"`\((\S+?)\)")
SASS_INSTRUCTION = re.compile(r"/\*([0-9a-f]+)\*/\s+(@\S+)?\s*(.*?)\s*;")


class HasCubin(Protocol):
    @property
    def cubin(self) -> bytes: ...


def ptx_lines(source: Cited, binary: Binary) -> list[Line]:
    return tidy_ptx(binary.ptx, ptx_locations(source.origin, binary.ptx))


def tidy_ptx(ptx: str, locations: Iterable[Location | None]) -> list[Line]:
    """`locations` has one for each line of the text."""
    lines: list[Line] = []
    for raw, loc in zip(_PTX_DEBUG_SECTION.split(ptx)[0].splitlines(), locations, strict=False):
        text = re.sub(r"\s+", " ", raw.strip())
        if not text or text.startswith(("//", ".loc ", ".file ", "$L__func_", "$L__tmp")):
            continue
        if PTX_FUNCTION.match(text):
            lines.append(Line(""))
        is_outer = not raw[0].isspace() and (text[0] in ".$()" or text in "{}")
        lines.append(Line(text) if is_outer else Line(f"    {text}", loc))
    return lines


def sass_lines(source: Cited, binary: Binary) -> list[Line]:
    # By way of PTX lines: the cubin's own source lines merge neighbouring calls of one inlined function.
    locations = dict(enumerate(ptx_locations(source.origin, binary.ptx), 1))
    return located_sass(binary, "--print-line-info-ptx", locations)


def located_sass(binary: HasCubin, flag: str, locations: dict[int, Location | None]) -> list[Line]:
    """`locations` are by the lines that nvdisasm cites under this flag."""
    listing = disassemble(binary, "--print-code", flag)
    lines: list[Line] = []
    for section in re.split(r"^\.text\.", listing, flags=re.MULTILINE)[1:]:
        name, *rows = section.splitlines()
        lines += [Line(name), *_without_padding(list(_instructions(rows, locations))), Line("")]
    return lines[:-1]


def _instructions(rows: Sequence[str], locations: dict[int, Location | None]) -> Iterator[Line]:
    targets = set(SASS_TARGET.findall("".join(rows)))
    loc = fence = None
    for row in map(str.strip, rows):
        if place := SASS_PLACE.match(row):
            loc = locations.get(int(place[1]))
        elif row.endswith(":") and row[:-1] in targets:
            yield Line(row)
        elif found := SASS_INSTRUCTION.match(row):
            address, predicate, text = found.groups("")
            # ptxas records no line for a wgmma, which therefore takes that of its fence.
            fence = loc if text == "WARPGROUP.ARRIVE" else fence
            yield Line(f"  /*{address}*/ {predicate:>6} {text};", fence if "GMMA." in text else loc)


def _without_padding(lines: list[Line]) -> list[Line]:
    """A function ends in a branch to itself, which is never reached, and NOPs up to its alignment."""
    while lines and lines[-1].text.endswith((" NOP;", ":")):
        lines.pop()
    is_trap = len(lines) > 1 and lines[-1].text.endswith(f" BRA `({lines[-2].text[:-1]});")
    return lines[:-2] if is_trap else lines


def disassemble(binary: HasCubin, *flags: str, program: str | None = None) -> str:
    """nvdisasm's own output."""
    if not (program := program or find_program("nvdisasm")):
        raise DeviceError(f"SASS needs nvdisasm, which was not found: {_INSTALL}")
    try:
        with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
            cubin = Path(directory, "kernel.cubin")
            cubin.write_bytes(binary.cubin)
            done = subprocess.run([program, *flags, cubin], capture_output=True, check=False)
    except OSError as error:
        raise DeviceError(f"nvdisasm did not start: {error}") from error
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise DeviceError(f"nvdisasm failed: {cause}. If it is older than NVRTC: {_INSTALL}")
    return done.stdout.decode(errors="replace")
