"""Moves, comparisons and selections, and conversions of addresses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.memory import UNITS
from tileexplore.sim.ptx.decoding import BITS, DTYPES, INTEGERS, Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.floats import FLOATS, halves, paired
from tileexplore.sim.ptx.instructions.integers import parts
from tileexplore.sim.ptx.instructions.rounding import flushed, widened
from tileexplore.sim.ptx.memory import RANK_BITS, WINDOW_BITS, WINDOWS
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.ptx.text.syntax import Pair, Register, Vector

_ANY = (*BITS, *INTEGERS, *FLOATS)
_ORDERS: dict[str, Any] = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
_ORDERS |= {"gt": np.greater, "ge": np.greater_equal}
_UNSIGNED = {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_FLOAT_ORDERS: dict[str, Any] = _ORDERS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_JOINS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def packed(values: list[Array], count: int) -> Array:
    """A row of these for each of `count` lanes."""
    rows = np.empty((count, len(values)), values[0].dtype)
    for column, value in enumerate(values):
        rows[:, column] = value
    return rows


@decodes("mov")
def move(decoding: Decoding) -> Step:
    kind, (target, source) = decoding.choice((*_ANY, "pred", "b128")), decoding.operands(2)
    vectors = [each for each in (source, target) if type(each) is Vector and len(each.items) != 1]
    if not vectors:
        write, read = decoding.writer(target, kind), decoding.reader(source, kind)
        if type(source) is Register:  # which may be in flight, and stays so
            slot = decoding.names.slot(source)
            return lambda batch: write(batch, batch.registers[slot])
        return lambda batch: write(batch, read(batch))
    items, size = vectors[0].items, DTYPES[kind].itemsize
    if len(vectors) > 1 or len(items) not in (2, 4) or size < len(items):
        raise decoding.malformed("packs or unpacks 2 or 4 parts of whole bytes")
    part = f"b{8 * size // len(items)}"
    if vectors[0] is source:
        write, readers = decoding.writer(target, kind), [decoding.reader(each, part) for each in items]

        def pack(batch: Batch) -> None:
            values = [read(batch) for read in readers]
            write(batch, packed(values, max(map(len, values))).view(UNITS[size])[:, 0])

        return pack
    read, writers = decoding.reader(source, kind), [decoding.writer(each, part) for each in items]

    def unpack(batch: Batch) -> None:
        for write, column in zip(writers, parts(read(batch), DTYPES[part]).T.copy(), strict=True):
            write(batch, column)

    return unpack


def _comparison(decoding: Decoding, kind: str) -> Callable[[Batch], list[Array]]:
    """It gives the test and its negation; or, for a packed type, the test of each half."""
    name = kind.removesuffix("x2")
    orders = _FLOAT_ORDERS if kind in FLOATS else _ORDERS | (_UNSIGNED if kind[0] == "u" else {})
    order, join = orders[decoding.choice(orders)], _JOINS.get(decoding.option(_JOINS))
    flushes, operands = kind in FLOATS and decoding.flag("ftz"), decoding.operands(4 if join else 3)
    left, right = (decoding.reader(each, kind) for each in operands[1:3])
    other = decoding.reader(operands[3], "pred") if join else None
    wants_both = type(operands[0]) is Pair

    def test(a: Array, b: Array) -> Array:
        if kind in FLOATS:
            a, b = widened(a, name), widened(b, name)
        return order(flushed(a, name), flushed(b, name)) if flushes else order(a, b)

    def compare(batch: Batch) -> list[Array]:
        if name != kind:
            results = list(map(test, halves(left(batch)), halves(right(batch))))
        else:
            results = [test(left(batch), right(batch))]
            results += [~results[0]] if wants_both else []
        return [join(each, other(batch)) for each in results] if join and other else results

    return compare


@decodes("setp")
def set_predicate(decoding: Decoding) -> Step:
    compare, target = _comparison(decoding, decoding.choice(_ANY)), decoding.given[0]
    writers = [decoding.writer(each, "pred") for each in (target if type(target) is Pair else [target])]

    def step(batch: Batch) -> None:
        for write, result in zip(writers, compare(batch), strict=False):
            write(batch, result)

    return step


@decodes("set")
def set_value(decoding: Decoding) -> Step:
    result, kind = decoding.choice(_ANY), decoding.choice(_ANY)
    compare, write = _comparison(decoding, kind), decoding.writer(decoding.given[0], result)
    is_packed, name = kind.endswith("x2"), result.removesuffix("x2")
    if (name != result and not is_packed) or (is_packed and DTYPES[result].itemsize != 4) or name == "f64":
        raise decoding.unsupported("it cannot give this type")
    bits = np.dtype(np.uint16 if is_packed else UNITS[DTYPES[result].itemsize])
    true = np.array([{"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000}.get(name, -1)]).astype(bits)

    def step(batch: Batch) -> None:
        values = [each * true for each in compare(batch)]
        write(batch, paired(*values) if is_packed else values[0])

    return step


def _selected(a: Array, b: Array, chosen: Array) -> Array:
    return np.where(chosen, a, b) if len(chosen) > 1 else a if chosen[0] else b


@decodes("selp")
def select(decoding: Decoding) -> Step:
    return decoding.pure(_selected, *[decoding.choice(_ANY)] * 3, "pred")


@decodes("slct")
def select_by_sign(decoding: Decoding) -> Step:
    kind, by = decoding.choice(_ANY), decoding.choice(("s32", "f32"))
    flushes = by == "f32" and decoding.flag("ftz")
    return decoding.pure(
        lambda a, b, c: _selected(a, b, (flushed(c) if flushes else c) >= 0), *[kind] * 3, by
    )


def _space(decoding: Decoding) -> str:
    if (space := decoding.space()) is None:
        raise decoding.unsupported("it needs a state space")
    return "const" if space == "param" else space


@decodes("cvta")
def convert_address(decoding: Decoding) -> Step:
    sign, window = -1 if decoding.flag("to") else 1, WINDOWS.get(_space(decoding), 0)
    decoding.choice(["u64"])
    return decoding.pure(lambda a: a + sign * window if window else a, "s64", "s64")


@decodes("isspacep")
def is_in_space(decoding: Decoding) -> Step:
    number = WINDOWS.get(_space(decoding), 0) >> WINDOW_BITS

    def function(a: Array) -> Array:
        windows = a >> WINDOW_BITS
        return windows == number if number else (windows == 0) | (windows > len(WINDOWS))

    return decoding.pure(function, "pred", "u64")


@decodes("mapa")
def map_address(decoding: Decoding) -> Step:
    decoding.flag("shared::cluster")
    kind = decoding.choice(("u32", "u64"))
    field = np.array([0xFF << RANK_BITS], DTYPES[kind])
    return decoding.pure(
        lambda a, rank: a & ~field | np.minimum(rank, 254) + 1 << RANK_BITS, kind, kind, "u32"
    )


@decodes("getctarank")
def rank_of_address(decoding: Decoding) -> Step:
    decoding.flag("shared::cluster")
    target, source = decoding.operands(2)
    write, read = decoding.writer(target, "u32"), decoding.reader(source, decoding.choice(("u32", "u64")))

    def step(batch: Batch) -> None:
        ranks = read(batch).astype(np.uint32) >> RANK_BITS
        write(batch, np.where(ranks, ranks - 1, batch.block_of % batch.cluster).astype(np.uint32))

    return step
