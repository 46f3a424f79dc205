"""Reads what a kernel takes of the chip from its cubin, since tileiras does not pass on ptxas's report."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

_SECTION, _SYMBOL = struct.Struct("<I20xQQ24x"), struct.Struct("<I20x")  # name, offset and size; name
_SIZED = 4  # the format of a record of .nv.info that has a length
_THREADS, _FRAME_BYTES, _REGISTERS = 0x10, 0x11, 0x2F
_REMARK = re.compile(r"remark\[(\w+)\]: (.*)\n\s*--> .*:(\d+):\d+\n((?:\s+[|=].*\n)*)")


class Report(NamedTuple):
    registers: int
    spill_bytes: int  # a thread's stack frame
    threads: int
    shared_bytes: int

    @property
    def details(self) -> dict[str, int]:
        return {}


class Remark(NamedTuple):
    kind: str  # passed, missed, failed or analysis
    text: str
    line: int


@dataclass(frozen=True)
class Cubin:
    cubin: bytes
    log: str

    @property
    def notes(self) -> list[str]:
        return []

    def remarks(self, symbol: str) -> list[Remark]:
        """tileiras's account of the instructions that it chose."""
        own = "".join(part for part in self.log.split("in function: ") if part.startswith(f"{symbol}:"))
        return [
            Remark(
                kind,
                "; ".join([text, *re.findall(r"= (?:note|reason): (?:loc\(.*?\): )?(.*)", notes)]),
                int(line),
            )
            for kind, text, line, notes in _REMARK.findall(own)
        ]

    @property
    def reports(self) -> dict[str, Report]:
        """By symbol."""
        strings, sizes = self.section(".strtab"), {name: size for name, _, size in self._sections()}
        symbols = [_string(strings, at) for (at,) in _SYMBOL.iter_unpack(self.section(".symtab"))]
        figures = {
            (symbols[words[0]], kind): words[1]
            for kind, words in self._records(".nv.info")
            if kind in (_REGISTERS, _FRAME_BYTES)
        }
        return {
            symbol: Report(
                figures[symbol, _REGISTERS],
                figures[symbol, _FRAME_BYTES],
                prod(dict(self._records(f".nv.info.{symbol}"))[_THREADS]),
                sizes.get(f".nv.shared.{symbol}", 0),
            )
            for symbol, kind in figures
            if kind == _REGISTERS
        }

    def section(self, name: str) -> bytes:
        return next((self.cubin[at : at + size] for own, at, size in self._sections() if own == name), b"")

    def _sections(self) -> list[tuple[str, int, int]]:
        start, count, names = struct.unpack_from("<Q12xHH", self.cubin, 0x28)
        rows = list(_SECTION.iter_unpack(self.cubin[start : start + count * _SECTION.size]))
        return [(_string(self.cubin, rows[names][1] + name), at, size) for name, at, size in rows]

    def _records(self, section: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        data, at = self.section(section), 0
        while at < len(data):
            format, kind, size = struct.unpack_from("<BBH", data, at)
            size *= format == _SIZED
            yield kind, struct.unpack_from(f"<{size // 4}I", data, at + 4)
            at += 4 + size


def _string(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode()
