"""NVRTC writes its working directory into the line tables, which code that is handed on should not keep."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from tileexplore.codegen.cuda.nvrtc import Binary

_DIRECTORY = re.compile(r'(?m)^\s*\.file\s+\d+ "(.+)[/\\]')


def without_directory(binary: Binary) -> Binary:
    """The cubin keeps its length, and all but its table of lines."""
    if not (directory := min(_DIRECTORY.findall(binary.ptx), key=len, default="")):
        return binary
    cubin, spelt = bytearray(binary.cubin), directory.encode()
    for name, part in _sections(binary.cubin):
        if name == b".debug_line":
            cubin[part] = re.sub(re.escape(spelt) + rb"(?=[/\0])", b"/" * len(spelt), cubin[part])
    ptx = re.sub(rf'(?m)^(\s*\.file\s+\d+ "){re.escape(directory)}.', r"\1", binary.ptx)
    return replace(binary, cubin=bytes(cubin), ptx=ptx)


def _sections(elf: bytes) -> Iterator[tuple[bytes, slice]]:
    start, size, count, names = struct.unpack_from("<Q10x3H", elf, 0x28)
    headers = [struct.unpack_from("<I20x2Q", elf, start + size * k) for k in range(count)]
    for name, offset, length in headers:
        at = headers[names][1] + name
        yield elf[at : elf.index(0, at)], slice(offset, offset + length)
