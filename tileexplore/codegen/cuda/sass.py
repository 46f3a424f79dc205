"""Machine code, as nvdisasm reads it: the PTX line behind each instruction, and the live registers."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from tileexplore.codegen.cuda.listing import SASS_INSTRUCTION, SASS_PLACE, SASS_TARGET, disassemble
from tileexplore.codegen.cuda.nvrtc import Binary

_FULL_COUNT = re.compile(rb"(?s)(\x04\x2f\x08\0.{4})\xff\0\0\0")  # EIATTR_REGCOUNT, a symbol, and 255


class Instruction(NamedTuple):
    offset: int
    guard: str  # such as "@!P0"
    text: str
    ptx_line: int
    label: str  # if a branch goes to it

    @property
    def mnemonic(self) -> list[str]:
        """Such as ["LDS", "128"]."""
        return self.text.partition(" ")[0].split(".")


def _section(listing: str, symbol: str) -> list[str]:
    own = re.split(rf"(?m)^\.text\.{re.escape(symbol)}:", listing)[-1]
    return [row.strip() for row in re.split(r"(?m)^//-{5,} ", own)[0].splitlines()]


def instructions(binary: Binary, symbol: str, nvdisasm: str | None) -> list[Instruction]:
    rows = _section(disassemble(binary, "--print-code", "--print-line-info-ptx", program=nvdisasm), symbol)
    targets = set(SASS_TARGET.findall("".join(rows)))
    found: list[Instruction] = []
    line, fence, label = 0, 0, ""
    for row in rows:
        if place := SASS_PLACE.match(row):
            line = int(place[1])
        elif row.endswith(":") and row[:-1] in targets:
            label = row[:-1]
        elif parts := SASS_INSTRUCTION.match(row):
            offset, guard, text = parts.groups("")
            fence = line if text == "WARPGROUP.ARRIVE" else fence  # ptxas records no line for a wgmma
            found.append(Instruction(int(offset, 16), guard, text, fence if "GMMA." in text else line, label))
            label = ""
    # A function ends in a branch to itself, which is never reached, and NOPs up to its alignment.
    while found and found[-1].text in ("NOP", f"BRA `({found[-1].label})"):
        found.pop()
    return found


def live_registers(binary: Binary, symbol: str, nvdisasm: str | None) -> dict[int, str]:
    """By offset, a mark for each of R0, R1, ...: ^ written, v read, x both, : live, or a space."""
    # nvdisasm refuses a count of 255. That includes two which no instruction names, so 254 serves.
    binary = replace(binary, cubin=_FULL_COUNT.sub(lambda found: found[1] + b"\xfe\0\0\0", binary.cubin))
    listing = disassemble(binary, "--print-code", "--life-range-mode", "narrow", program=nvdisasm)
    marks = {}
    for row in _section(listing, symbol):
        if parts := SASS_INSTRUCTION.match(row):
            marks[int(parts[1], 16)] = row.rpartition("// |")[2].partition("|")[0]
    # The column opens with a count, which is right-aligned under the "#" of its heading.
    start = max((found.end() for row in marks.values() if (found := re.match(r" *\d+ ", row))), default=0)
    return {offset: row[start:].rstrip() for offset, row in marks.items()}
