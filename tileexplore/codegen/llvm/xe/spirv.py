"""Adds to LLVM's SPIR-V what its back end cannot say: source lines, and a kernel's size of register file.

The LLVM IR calls an empty function where the Python line changes, and each call is replaced here:

    call void @te.line(i32 17)    ->    OpFunctionCall %te.line %17    ->    DebugScope %kernel
                                                                             OpLine %file 17 0
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tileexplore.codegen.llvm.source import FILE_NAME, LlvmSource
from tileexplore.errors import Location

Instruction = tuple[int, ...]  # its opcode, then its operands

_MARK = "te.line"
_LEADING = re.compile(" = (phi|alloca) ")  # what must come first in a block
_HEADER, _BOUND = 5, 3  # its words, and the one that is above every id
# From the specifications of SPIR-V and OpenCL.DebugInfo.100.
_NAME, _STRING, _LINE, _IMPORT, _EXTENDED, _MEMORY_MODEL, _ENTRY_POINT = 5, 7, 8, 11, 12, 14, 15
_SOURCE, _VOID, _CONSTANT, _FUNCTION, _CALL, _DECORATE = 3, 19, 43, 54, 57, 71
_TYPES = range(19, 40)
_DEBUG_UNIT, _DEBUG_TYPE, _DEBUG_FUNCTION, _DEBUG_SCOPE, _DEBUG_SOURCE = 1, 8, 20, 23, 35
_OPENCL_C, _DWARF, _IS_DEFINITION, _USER_SEMANTIC = 3, 4, 8, 5635
_LARGE_FILE = "num-thread-per-eu 4"  # half the threads, each with twice the registers


@dataclass(frozen=True)
class MarkedSource(LlvmSource):
    def pinned(self) -> str:
        """A line lasts only to the end of its block."""
        lines, is_kernel, marked = [], False, 0
        cited: dict[Location | None, int] = {}
        for number, (line, loc) in enumerate(zip(self.text.splitlines(), self.locations, strict=True), 1):
            if line.lstrip().startswith(";"):
                continue
            if not line.startswith("  "):
                is_kernel, marked = line.startswith("define spir_kernel") or (is_kernel and line != "}"), 0
            elif is_kernel and marked != cited.setdefault(loc, number) and not _LEADING.search(line):
                marked = cited[loc]
                lines.append(f"  call void @{_MARK}(i32 {marked})")
            lines.append(line)
        return "\n".join([*lines, f"define internal void @{_MARK}(i32 %line) {{", "  ret void", "}", ""])


def _words(text: str) -> tuple[int, ...]:
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.encode().ljust(4 * count, b"\0"))


def _text(words: Instruction) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode()


def _instructions(words: tuple[int, ...]) -> Iterator[Instruction]:
    at = _HEADER
    while at < len(words):
        count, opcode = divmod(words[at], 1 << 16)
        yield opcode, *words[at + 1 : at + count]
        at += count


def finished(module: bytes, large: Collection[str] = ()) -> bytes:
    """With its lines, and with 256 registers for each kernel whose symbol is in `large`."""
    words = struct.unpack(f"<{len(module) // 4}I", module)
    old, ids = list(_instructions(words)), itertools.count(words[_BOUND])
    kernels = {each[2]: _text(each[3:]) for each in old if each[0] == _ENTRY_POINT}
    numbers = {each[2]: each[3] for each in old if each[0] == _CONSTANT}
    void = next(each[1] for each in old if each[0] == _VOID)
    mark = next(each[1] for each in old if each[0] == _NAME and _text(each[2:]) == _MARK)
    debug, strings, records = next(ids), list[Instruction](), list[Instruction]()

    def string(text: str) -> int:
        strings.append((_STRING, next(ids), *_words(text)))
        return strings[-1][1]

    def record(*operands: int) -> int:
        records.append((_EXTENDED, void, next(ids), debug, *operands))
        return records[-1][2]

    file = string(FILE_NAME)
    source, type = record(_DEBUG_SOURCE, file), record(_DEBUG_TYPE, 0, void)
    unit, scopes = record(_DEBUG_UNIT, 1 << 16, _DWARF, source, _OPENCL_C), {}
    for kernel, symbol in kernels.items():
        name, place = string(symbol), (source, 1, 0, unit)
        scopes[kernel] = record(_DEBUG_FUNCTION, name, type, *place, name, _IS_DEFINITION, 1, kernel)
    sizes = [(_DECORATE, k, _USER_SEMANTIC, *_words(_LARGE_FILE)) for k in kernels if kernels[k] in large]
    # Each goes before the first instruction of a kind, as a module's sections have a fixed order.
    waiting: dict[int, list[Instruction]] = {
        _MEMORY_MODEL: [(_IMPORT, debug, *_words("OpenCL.DebugInfo.100"))],
        _SOURCE: strings,
        _TYPES[0]: sizes,
        _FUNCTION: records,
    }
    new, function = list[Instruction](), 0
    for each in old:
        new += waiting.pop(_TYPES[0] if each[0] in _TYPES else each[0], ())
        function = each[2] if each[0] == _FUNCTION else function
        if each[0] == _CALL and each[3] == mark:
            new.append((_EXTENDED, void, next(ids), debug, _DEBUG_SCOPE, scopes[function]))
            each = (_LINE, file, numbers[each[4]], 0)
        new.append(each)
    body = [word for opcode, *rest in new for word in (1 + len(rest) << 16 | opcode, *rest)]
    return struct.pack(f"<{_HEADER + len(body)}I", *words[:_BOUND], next(ids), 0, *body)
