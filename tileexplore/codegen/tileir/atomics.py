"""Scatters and atomics. What Tile IR has no atomic for is a loop of compare-and-swap."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from tileexplore import dtypes
from tileexplore.codegen.tileir.builder import Var
from tileexplore.codegen.tileir.dialect import Tile
from tileexplore.codegen.tileir.elementwise import cast, compute, unsigned
from tileexplore.codegen.tileir.memory import Place, elements, window, write
from tileexplore.codegen.tileir.tiles import fold
from tileexplore.codegen.tileir.writer import Memory, Writer, lowers, stored_as
from tileexplore.dtypes import DType
from tileexplore.hardware.nvidia import chips
from tileexplore.ir.core import Op

_RELAXED = {"ordering": "relaxed", "scope": "device"}


@lowers("tile.atomic")
def atomic(out: Writer, op: Op, memory: Memory, *operands: Var) -> None:
    *origin, tile = operands
    place = window(out, memory, origin, op.attrs["axes"], op.operand("tile").shape)
    _update(out, memory, place, op.attrs["combine"], tile, tile)


@lowers("tile.scatter")
def scatter(out: Writer, op: Op, memory: Memory, *operands: Var) -> None:
    *indices, mask, tile = operands
    place = elements(out, memory, indices, op.operand("tile").shape, mask)
    if "combine" in op.attrs:
        _update(out, memory, place, op.attrs["combine"], tile, tile)
    else:
        write(out, memory, place, tile)


@lowers("tile.fetch")
def fetch(out: Writer, op: Op, memory: Memory, *operands: Var) -> Var:
    *indices, mask, tile, expected = operands
    place = elements(out, memory, indices, op.result.shape, mask)
    return out.select(place[1] or mask, _update(out, memory, place, op.attrs["update"], tile, expected), 0)


def _mode(out: Writer, how: str, dtype: DType) -> str | None:
    if dtype.is_float and how == "add":
        is_missing = dtype.itemsize == 1 or (dtype is dtypes.bfloat16 and chips.version(out.target) < 90)
        return None if is_missing else "addf"
    if dtype.itemsize < 4 or how == "cas" or (dtype.is_float and how != "set"):
        return None
    return "xchg" if how == "set" else f"u{how}" if how in ("min", "max") and dtype.kind == "uint" else how


def _update(out: Writer, memory: Memory, place: Place, how: str, tile: Var, expected: Var) -> Var:
    """Gives what each update found."""
    (pointers, mask), dtype = place, tile.dtype
    if mode := _mode(out, how, dtype):
        return out.access(
            "atomic_rmw_tko", memory, [tile.type], pointers, tile, mode=mode, mask=mask, **_RELAXED
        )
    bits, word = unsigned(dtype), dtypes.uint64 if dtype.itemsize == 8 else dtypes.uint32
    address = out.value("ptr_to_int", Tile(dtypes.uint64, tile.shape), pointers)
    words = out.value("int_to_ptr", replace(pointers.type, dtype=word), address & -word.itemsize)
    shift = out.resized(address & word.itemsize - dtype.itemsize, word) << 3

    def as_bits(value: Var) -> Var:
        return out.bitcast(cast(value, stored_as(dtype)), bits)

    def element(found: Var) -> Var:
        return cast(out.bitcast(out.resized(found >> shift, bits), stored_as(dtype)), dtype)

    def attempt(guess: Var, pending: Var) -> list[Var]:
        old = element(guess)
        if how == "cas":
            new = out.select(as_bits(old).eq(as_bits(expected)), tile, old)
        else:
            new = tile if how == "set" else compute(f"arith.{how}", [old, tile], dtype)
        wanted = guess ^ out.resized(as_bits(old) ^ as_bits(new), word) << shift
        found = out.access(
            "atomic_cas_tko", memory, [guess.type], words, guess, wanted, mask=pending, **_RELAXED
        )
        state = [out.select(pending, found, guess), pending & found.ne(guess)]
        remaining = out.reshape(state[1], (prod(tile.shape),))
        out.leave_unless(out.reshape(fold(out, remaining, 0, "or"), ()), [*state, *out.latest(keys)])
        return state

    keys = [memory.key]
    start = [out.constant(0, word, tile.shape), mask or out.constant(True, dtypes.bool, tile.shape)]
    found, _ = out.resume(keys, out.repeat([*start, *out.latest(keys)], out.threading(keys, attempt)))
    return element(found)
