"""The types and ops of CUDA Tile IR that we use, and how version 13.5 of its bytecode lays each op out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import Location

VERSION = (13, 5)
TF32 = DType("tfloat32", "tf32", "float", np.dtype(np.float32))
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Tile:
    """Its extents are powers of two, and a scalar has none. Tile IR's integers have no sign: its ops do."""

    dtype: DType
    shape: Shape = ()
    is_pointer: bool = False


@dataclass(frozen=True)
class TensorView:
    """Its extents are operands, as are the strides that are None."""

    dtype: DType
    strides: tuple[int | None, ...]


@dataclass(frozen=True)
class TileView:
    """Tiles of a tensor, which start `steps` apart. One that starts outside the tensor is undefined."""

    tensor: TensorView
    tile: Shape
    steps: Shape
    padding: str | None


@dataclass(frozen=True)
class Token:
    """It orders memory ops. Those that no token joins may run in any order."""


Type = Tile | TensorView | TileView | Token


@dataclass(eq=False)
class Result:
    type: Any


class Block(NamedTuple):
    params: Sequence[Result]
    nodes: list[Node]


@dataclass(eq=False)
class Node:
    name: str
    results: Sequence[Result]
    fields: Mapping[str, Any]  # operands and attributes, by the names in FORMATS
    blocks: Sequence[Block] = ()
    loc: Location | None = None

    def inputs(self) -> Iterator[Result]:
        for value in self.fields.values():
            yield from (v for v in (value if isinstance(value, tuple) else [value]) if isinstance(v, Result))


@dataclass
class Entry:
    symbol: str
    body: Block
    loc: Location | None
    hints: dict[str, int] = field(default_factory=dict)


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from walk(block.nodes)


# Each attribute's values, in the order of their codes.
ENUMS = {
    "rounding": "nearest_even zero negative_inf positive_inf approx full nearest_int_to_zero",
    "overflow": "none",
    "signedness": "unsigned signed",
    "predicate": "eq ne lt le gt ge",
    "nan": "unordered ordered",
    "ordering": "weak relaxed",
    "scope": "tl_blk device",
    "mode": "and or xor add addf max min umax umin xchg",
    "padding": "zero neg_zero nan pos_inf neg_inf",
}

# An op's code, and what follows it. `types` are its results'. A field with a * comes after its length.
# [a,b] is a word with a bit for each of those fields that is given; one that is not given takes no room.
_PLAIN = "types operands"
_ROUNDED = "types [flush] rounding operands"
_WRAPPING = "types overflow operands"
_SIGNED = "types signedness operands"
_LISTS = "types* operands*"
FORMATS: dict[str, tuple[int, str]] = {
    "absf": (0, _PLAIN),
    "absi": (1, _PLAIN),
    "addf": (2, _ROUNDED),
    "addi": (3, _WRAPPING),
    "andi": (4, _PLAIN),
    "assume": (6, "types fact operands"),
    "atomic_cas_tko": (7, "types [mask,token] ordering scope operands mask token"),
    "atomic_rmw_tko": (8, "types [mask,token] ordering scope mode operands mask token"),
    "bitcast": (9, _PLAIN),
    "break": (10, _LISTS),
    "broadcast": (11, _PLAIN),
    "cat": (12, "types axis operands"),
    "ceil": (13, _PLAIN),
    "cmpf": (14, "types predicate nan operands"),
    "cmpi": (15, "types predicate signedness operands"),
    "constant": (16, "types data"),
    "continue": (17, _LISTS),
    "cos": (18, _PLAIN),
    "divf": (20, _ROUNDED),
    "divi": (21, "types signedness rounding operands"),
    "exp": (23, "types rounding operands"),
    "exp2": (24, "types [flush] operands"),
    "exti": (37, _SIGNED),
    "extract": (38, _LISTS),
    "floor": (39, _PLAIN),
    "fma": (40, _ROUNDED),
    "for": (41, "types* [unsigned] operands*"),
    "ftof": (42, "types rounding operands"),
    "ftoi": (43, "types [saturating] signedness rounding operands"),
    "get_num_tile_blocks": (46, "types"),
    "get_tile_block_id": (48, "types"),
    "if": (50, "types* operands"),
    "int_to_ptr": (51, _PLAIN),
    "iota": (58, "types"),
    "itof": (59, "types signedness rounding operands"),
    "load_ptr_tko": (61, "types [scope,hints,mask,fill,token] ordering scope operands mask fill token"),
    "load_view_tko": (62, "types* [scope,hints,token] ordering inbounds* operands index* token"),
    "log": (63, _PLAIN),
    "log2": (64, _PLAIN),
    "loop": (65, _LISTS),
    "make_partition_view": (66, _PLAIN),
    "make_tensor_view": (67, "types* operands shape* strides*"),
    "make_token": (68, "types"),
    "maxf": (69, "types [keeps_nan] operands"),
    "maxi": (70, _SIGNED),
    "minf": (71, "types [keeps_nan] operands"),
    "mini": (72, _SIGNED),
    "mmaf": (73, "types [fast] operands"),
    "mmai": (74, "types signedness signedness operands"),
    "mulf": (76, _ROUNDED),
    "muli": (78, _WRAPPING),
    "negf": (79, _PLAIN),
    "offset": (81, _PLAIN),
    "ori": (82, _PLAIN),
    "permute": (83, "types order operands"),
    "pow": (84, _PLAIN),
    "ptr_to_int": (86, _PLAIN),
    "reduce": (88, "types* axis identities* operands*"),
    "remf": (89, _PLAIN),
    "remi": (90, _SIGNED),
    "reshape": (91, _PLAIN),
    "return": (92, _LISTS),
    "rsqrt": (93, "types [flush] operands"),
    "select": (95, _PLAIN),
    "shli": (96, _WRAPPING),
    "shri": (97, _SIGNED),
    "sin": (98, _PLAIN),
    "sqrt": (100, _ROUNDED),
    "store_ptr_tko": (101, "types [scope,hints,mask,token] ordering operands mask token"),
    "store_view_tko": (102, "types* [scope,hints,token] ordering inbounds* operands index* token"),
    "subf": (103, _ROUNDED),
    "subi": (104, _WRAPPING),
    "tanh": (106, "types rounding operands"),
    "trunci": (107, _WRAPPING),
    "xori": (108, _PLAIN),
    "yield": (109, _LISTS),
    "alloca": (113, "types [is_global] count alignment"),
    "make_strided_view": (116, _PLAIN),
}
DEFAULTS = {"rounding": "nearest_even", "overflow": "none", "ordering": "weak"}


class DivisibleBy(NamedTuple):
    divisor: int


class Bounded(NamedTuple):
    low: int
    high: int


class Literal(NamedTuple):
    dtype: DType
    number: Any

    @property
    def bits(self) -> int:
        return int.from_bytes(np.asarray(self.number).astype(self.dtype.dtype).tobytes(), "little")
