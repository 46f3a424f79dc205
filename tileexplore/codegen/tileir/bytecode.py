"""Encodes entries in the bytecode of CUDA Tile IR's specification.

A file is a header and sections. Ops cite values by their order of definition, and all else by its place in a
table. An op's line is the number of its Location, so that moving a kernel leaves its machine code as it is.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tileexplore import dtypes
from tileexplore.codegen.tileir import dialect
from tileexplore.codegen.tileir.dialect import Block, Entry, Literal, Node, Result, TensorView, Tile, TileView
from tileexplore.dtypes import DType
from tileexplore.errors import Location

FILE_NAME = "kernel.tileir"
_MAGIC = b"\x7fTileIR\x00"
_END, _STRINGS, _FUNCTIONS, _DEBUG, _CONSTANTS, _TYPES = range(6)  # sections
_ELEMENTS = "bool i8 i16 i32 i64 f16 bf16 f32 tf32 f64 e4m3 e5m2".split()  # noqa: SIM905
_POINTER, _TILE, _TENSOR_VIEW, _PARTITION_VIEW, _FUNCTION, _TOKEN, _STRIDED_VIEW = *range(12, 18), 21  # types
_INTEGER, _FLOAT, _ARRAY, _DIVISIBLE, _DICTIONARY, _HINTS, _BOUNDED = 1, 2, 6, 8, 10, 11, 12  # attributes
_UNIT, _FILE, _PLACE, _SUBPROGRAM = 1, 2, 4, 5  # debug records
_IS_ENTRY, _ALIGNED, _DYNAMIC = 2, 0x80, -(2**63)


def encode(entries: Sequence[Entry]) -> tuple[bytes, list[Location | None]]:
    """With the Location behind each line that it cites, from line 1."""
    encoder = _Encoder()
    return encoder.module(entries), list(encoder.lines)


def _varints(*numbers: int) -> bytes:
    data = bytearray()
    for number in numbers:
        while number > 0x7F:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def _zigzag(number: int) -> int:
    return 2 * number if number >= 0 else -2 * number - 1


def _array(code: str, numbers: Sequence[int]) -> bytes:
    return _varints(len(numbers)) + struct.pack(f"<{len(numbers)}{code}", *numbers)


def _padded(data: bytes, alignment: int) -> bytes:
    return data + b"\xcb" * (-len(data) % alignment)


def _aligned_array(before: bytes, code: str, numbers: Sequence[int]) -> bytes:
    start = _padded(before + _varints(len(numbers)), struct.calcsize(code))
    return start + struct.pack(f"<{len(numbers)}{code}", *numbers)


def _starts(items: Iterable[Sequence[Any]]) -> list[int]:
    return [0, *itertools.accumulate(map(len, items))][:-1]


def _enum(name: str, value: str) -> int:
    return dialect.ENUMS[name].split().index(value)


class _Table(dict[bytes, int]):
    def __missing__(self, item: bytes) -> int:
        return self.setdefault(item, len(self))

    def encoded(self, code: str = "I", before: bytes = b"") -> bytes:
        return _aligned_array(before, code, _starts(self)) + b"".join(self)


class _Encoder:
    def __init__(self) -> None:
        self.strings, self.types, self.constants, self.records = _Table(), _Table(), _Table(), _Table()
        self.lines: dict[Location | None, int] = {}
        self.numbers: dict[Result, int] = {}  # of the values in scope
        self.places: list[list[int]] = []  # for each function: its own record, then each op's
        self.scope = 0

    def module(self, entries: Sequence[Entry]) -> bytes:
        file = self.record(_FILE, self.string(FILE_NAME), self.string(""))
        functions = _varints(len(entries)) + b"".join(self.function(entry, file) for entry in entries)
        places = _aligned_array(_aligned_array(b"", "I", _starts(self.places)), "Q", sum(self.places, []))  # noqa: RUF017
        data = _MAGIC + struct.pack("<BBH", *dialect.VERSION, 0)
        for kind, alignment, body in (
            (_FUNCTIONS, 8, functions),
            (_CONSTANTS, 8, self.constants.encoded("Q")),
            (_DEBUG, 8, self.records.encoded(before=places)),
            (_TYPES, 4, self.types.encoded()),
            (_STRINGS, 4, self.strings.encoded()),
        ):
            data = _padded(data + bytes([kind | _ALIGNED]) + _varints(len(body), alignment), alignment) + body
        return data + bytes([_END])

    def string(self, text: str) -> int:
        return self.strings[text.encode()]

    def record(self, *numbers: int) -> int:
        return 1 + self.records[_varints(*numbers)]

    def line(self, loc: Location | None) -> int:
        return self.lines.setdefault(loc, len(self.lines) + 1)

    def place(self, loc: Location | None) -> int:
        return self.record(_PLACE, self.scope, self.string(FILE_NAME), self.line(loc), 0)

    def function(self, entry: Entry, file: int) -> bytes:
        name, line, params = self.string(entry.symbol), self.line(entry.loc), entry.body.params
        self.scope = self.record(_SUBPROGRAM, file, line, name, name, self.record(_UNIT, file), line, 0)
        self.places.append([self.place(entry.loc)])
        signature = self.types[_varints(_FUNCTION, len(params), *(self.type(p.type) for p in params), 0)]
        head = _varints(name, signature, _IS_ENTRY, len(self.places))
        body = self.nodes(entry.body)
        return head + self.hints(entry.hints) + _varints(_ARRAY, 0, len(body)) + body

    def hints(self, hints: Mapping[str, int]) -> bytes:
        pairs = (_varints(self.string(k)) + self.literal(Literal(dtypes.int32, n)) for k, n in hints.items())
        return _varints(_HINTS, 1, self.string("default"), _DICTIONARY, len(hints)) + b"".join(pairs)

    def element(self, dtype: DType) -> int:
        return self.types[_varints(_ELEMENTS.index(dtype.short.replace("u", "i")))]

    def type(self, type: dialect.Type) -> int:
        match type:
            case Tile(dtype, shape, is_pointer):
                element = self.element(dtype)
                element = self.types[_varints(_POINTER, 0, element)] if is_pointer else element
                return self.types[_varints(_TILE, element) + _array("q", shape)]
            case TensorView(dtype, strides):
                sizes = _array("q", [_DYNAMIC] * len(strides)) + _array("q", [s or _DYNAMIC for s in strides])
                return self.types[_varints(_TENSOR_VIEW, 0, self.element(dtype)) + sizes]
            case TileView(tensor, tile, steps, padding):
                kind, apart = (_PARTITION_VIEW, b"") if steps == tile else (_STRIDED_VIEW, _array("i", steps))
                head = _varints(kind, bool(padding)) + _array("i", tile) + apart + _varints(self.type(tensor))
                fill = _varints(_enum("padding", padding)) if padding else b""
                return self.types[head + _array("i", range(len(tile))) + fill]
        return self.types[_varints(_TOKEN)]

    def literal(self, literal: Literal) -> bytes:
        bits, dtype = literal.bits, literal.dtype
        if dtype.is_float:
            return _varints(_FLOAT, self.element(dtype), _zigzag(bits - (bits >> 63 << 64)))
        return _varints(_INTEGER, self.element(dtype), bits)

    def define(self, results: Iterable[Result]) -> None:
        for result in results:
            self.numbers[result] = len(self.numbers)

    def nodes(self, block: Block) -> bytes:
        outer = len(self.numbers)
        self.define(block.params)
        data = b"".join(map(self.node, block.nodes))
        while len(self.numbers) > outer:
            self.numbers.popitem()
        return data

    def node(self, node: Node) -> bytes:
        self.places[-1].append(self.place(node.loc))
        code, layout = dialect.FORMATS[node.name]
        fields = {**dialect.DEFAULTS, "operands": (), **node.fields}
        fields["types"] = tuple(self.type(result.type) for result in node.results)
        data = _varints(code)
        for word in layout.split():
            if word[0] == "[":
                data += _varints(sum(bool(fields.get(f)) << k for k, f in enumerate(word[1:-1].split(","))))
            elif (value := fields.get(name := word.removesuffix("*"))) is not None:
                data += (_varints(len(value)) if word != name else b"") + self.field(name, value)
        data += _varints(len(node.blocks)) if node.blocks else b""
        for block in node.blocks:
            types = (self.type(param.type) for param in block.params)
            data += _varints(1, len(block.params), *types, len(block.nodes)) + self.nodes(block)
        self.define(node.results)
        return data

    def field(self, name: str, value: Any) -> bytes:
        match value:
            case Result():
                return _varints(self.numbers[value])
            case dialect.DivisibleBy(divisor):
                return _varints(_DIVISIBLE, divisor, 0)
            case dialect.Bounded(low, high):
                return _varints(_BOUNDED, 0b11, _zigzag(low), _zigzag(high))
            case Literal():
                return self.literal(value)
            case bytes():
                return _varints(self.constants[_varints(len(value)) + value])
            case str():
                return _varints(_enum(name, value))
            case tuple():
                return _array("i", value) if name == "order" else b"".join(self.field(name, v) for v in value)
        return _varints(value)
