"""Prints loads and stores. A vector is one instruction, and neighbours with one mask share a branch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tileexplore.codegen.llvm.builder import Reg, quoted, runs
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.dtypes import DType, int64
from tileexplore.ir.core import Constant, Op
from tileexplore.ir.elementwise import cast
from tileexplore.ir.query.memory import VECTOR_BYTES


def payload(w: Writer, elements: Sequence[Reg]) -> Reg:
    """What one instruction moves: an integer, or a vector of words."""
    return (
        w.pack(elements) if len(elements) * elements[0].dtype.itemsize <= 4 else w.vector(w.words(elements))
    )


def elements_of(w: Writer, moved: Reg, dtype: DType) -> list[Reg]:
    return w.from_words(w.elements(moved), dtype) if moved.type.startswith("<") else w.unpack(moved, dtype)


def masked(
    w: Writer, masks: Sequence[Reg], access: Callable[[int], Reg | None], fill: Reg | None = None
) -> list[Reg]:
    """Makes each access whose mask holds. If they give values, the others give `fill`."""

    def accesses(places: list[int]) -> list[Reg]:
        given = [access(place) for place in places]
        return [each for each in given if each and fill]

    found = []
    for _, group in itertools.groupby(range(len(masks)), lambda place: masks[place].text):
        places = list(group)
        found += w.branch(masks[places[0]], partial(accesses, places), [fill] * len(places) if fill else ())
    return found


def read(w: Writer, space: str, address: Reg, like: Reg, align: int) -> Reg:
    text = f"load {like.type}, {w.family.pointer(w, space, address)}, align {align}"
    return w.value(like.dtype, text, like.type, is_pure=False)


def _write(w: Writer, space: str, address: Reg, elements: Sequence[Reg], align: int) -> None:
    w.effect(f"store {payload(w, elements)}, {w.family.pointer(w, space, address)}, align {align}")


@prints("ld.global", "ld.shared")
def _load(w: Writer, op: Op) -> Sequence[Reg]:
    addresses, vector, dtype = w[op.operand("address")], op.attrs["vector"], op.result.dtype
    fill, space = payload(w, w.spread(op.operand("fill"), vector)), op.name.partition(".")[2]
    masks = w.spread(op.operand("mask"), len(addresses))
    moved = masked(w, masks, lambda k: read(w, space, addresses[k], fill, vector * dtype.itemsize), fill)
    return [each for one in moved for each in elements_of(w, one, dtype)]


@prints("ld.global", family="amd")
@prints("ld.global", family="intel")
def _load_without_a_branch(w: Writer, op: Op) -> Sequence[Reg] | None:
    """A lane that is masked off reads a constant that holds the fill.

    A branch would cost 7 instructions on AMD's chips, and on Intel's a wait for the load.
    """
    addresses, mask, fill = w[op.operand("address")], op.operand("mask"), op.operand("fill")
    if not isinstance(fill, Constant) or isinstance(mask, Constant):
        return _load(w, op)
    dtype, vector = fill.dtype, op.attrs["vector"]
    pattern = np.full(VECTOR_BYTES // dtype.itemsize, cast(fill.value, dtype)).tobytes()
    name, like = f"fill.{pattern[:8].hex()}", payload(w, w.spread(fill, vector))
    # Were it a constant to LLVM, the branch would come back.
    kind = f"internal addrspace(1) externally_initialized global [{VECTOR_BYTES} x i8]"
    w.globals[name] = f"@{name} = {kind} c{quoted(pattern)}, align {VECTOR_BYTES}"
    spare, found = w.value(int64, f"ptrtoint ptr addrspace(1) @{name} to i64"), []
    for address, is_inside in zip(addresses, w.spread(mask, len(addresses)), strict=True):
        moved = read(w, "global", w.select(is_inside, address, spare), like, vector * dtype.itemsize)
        found += elements_of(w, moved, dtype)
    return found


@prints("st.global", "st.shared")
def _store(w: Writer, op: Op) -> None:
    addresses, data, space = w[op.operand("address")], op.operand("data"), op.name.partition(".")[2]
    vectors, size = runs(w[data], op.attrs["vector"]), op.attrs["vector"] * data.dtype.itemsize
    masks = w.spread(op.operand("mask"), len(addresses))
    masked(w, masks, lambda k: _write(w, space, addresses[k], vectors[k], size))


class _Chunk:
    """Up to 16 bytes of a row that may start and end anywhere. It moves whole if it all exists."""

    def __init__(self, w: Writer, op: Op, row: tuple[Reg, ...], first: int, dtype: DType) -> None:
        address, low, high = row
        self.w, self.dtype, self.count = w, dtype, op.attrs["bytes"] // dtype.itemsize
        self.align = min(op.attrs["align"], op.attrs["bytes"])
        self.is_whole = (low <= first) & (high >= first + self.count)
        self._row, self._places = (address.to(int64), low, high), range(first, first + self.count)

    def address(self, k: int) -> Reg:
        return self._row[0] + self._places[k] * self.dtype.itemsize

    def masks(self) -> list[Reg]:
        _, low, high = self._row
        return [(low <= place) & (high > place) for place in self._places]

    def read(self, fill: Reg) -> list[Reg]:
        w, size = self.w, self.dtype.itemsize
        like = payload(w, [fill] * self.count)

        def one_by_one() -> list[Reg]:
            bits = fill.bits
            return [
                payload(
                    w,
                    masked(w, self.masks(), lambda k: read(w, "global", self.address(k), bits, size), bits),
                )
            ]

        (moved,) = w.branch(
            self.is_whole, lambda: [read(w, "global", self.address(0), like, self.align)], one_by_one
        )
        return elements_of(w, moved, self.dtype)

    def write(self, data: Sequence[Reg]) -> None:
        w, size = self.w, self.dtype.itemsize
        w.branch(
            self.is_whole,
            lambda: _write(w, "global", self.address(0), data, self.align),
            lambda: masked(w, self.masks(), lambda k: _write(w, "global", self.address(k), [data[k]], size)),
        )


def _chunks(w: Writer, op: Op, dtype: DType) -> Iterator[_Chunk]:
    """LLVM is told how little is aligned, and splits a chunk only for a chip that needs it."""
    rows, attrs = op.operand("address").length, op.attrs
    for row in zip(*(w.spread(each, rows) for each in op.operands("address", "low", "high")), strict=True):
        for vector in range(attrs["count"]):
            for first in range(0, attrs["vector"], attrs["bytes"] // dtype.itemsize):
                yield _Chunk(w, op, row, vector * attrs["step"] + first, dtype)


@prints("ld.unaligned")
def _load_rows(w: Writer, op: Op) -> Sequence[Reg]:
    fill = w.scalar(op.operand("fill"))
    return [each for chunk in _chunks(w, op, op.result.dtype) for each in chunk.read(fill)]


@prints("ld.realign")
def _realign(w: Writer, op: Op) -> Sequence[Reg]:
    return w[op.operand("chunks")]


@prints("st.unaligned")
def _store_rows(w: Writer, op: Op) -> None:
    data = op.operand("data")
    pieces = runs(w[data], op.attrs["bytes"] // data.dtype.itemsize)
    for chunk, piece in zip(_chunks(w, op, data.dtype), pieces, strict=True):
        chunk.write(piece)
