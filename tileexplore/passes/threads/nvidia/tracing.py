"""Rules for the ops of a traced twin. One thread of each role writes its clock to global memory.

A record is four 32-bit words. First come MOST_RECORDS for each chosen block and role: four times the number
of a mark, plus the count of readings that follow. Then each block has one for its start (its SM, the time and
the clock), and one for the end of each role (its count of records, the time and the clock). The producer is
the last role.
"""

from __future__ import annotations

from typing import NamedTuple

from tileexplore import dtypes
from tileexplore.ir.core import Constant, Op, Value
from tileexplore.ir.types import I32, ArrayType, HandleType, ScalarType
from tileexplore.passes.threads.emitter import Emitter, lowers

MOST_RECORDS = 2**15  # of a role. Later ones fall on the last place
RECORD_WORDS = 4
_WORD = ScalarType(dtypes.uint32)


class _Trace(NamedTuple):
    counter: Value
    marks: Value  # the address of this role's
    end: Value  # and of its end
    is_chosen: Value  # the block
    speaks: Value  # this thread, for its role


def default_blocks(count: int) -> tuple[int, int]:
    """The first starts on a cold chip, so one from the middle of the launch goes with it."""
    return 0, count // 2


def _read(out: Emitter, register: str) -> Value:
    return out.value("thread.read", _WORD, called=register, register=register)


def _store(out: Emitter, address: Value, mask: Value, *words: Value) -> None:
    data = out.value("thread.concat", ArrayType(len(words), dtypes.uint32), *words, called="record")
    out.effect("st.global", address, mask, data, vector=len(words))


def _edge(out: Emitter, address: Value, mask: Value, first: Value) -> None:
    _store(out, address, mask, first, _read(out, "globaltimer_lo"), _read(out, "clock"), first)


def _past(out: Emitter, address: Value, records: Value | int) -> Value:
    return out.arith("add", address, out.arith("mul", out.cast(records, dtypes.int64), RECORD_WORDS * 4))


@lowers("trace.begin", family="nvidia")
def begin(out: Emitter, op: Op) -> None:
    groups, records = op.attrs["groups"], out.address_of(op.operand("records"))
    block, count = (out.value(name, I32) for name in ("thread.block_id", "thread.block_count"))
    chosen = op.attrs.get("blocks", (0, out.arith("quot", count, 2)))
    place: Value = Constant(-1, dtypes.int32)
    for number, each in reversed(list(enumerate(chosen))):
        place = out.arith("select", out.arith("eq", block, each), Constant(number, dtypes.int32), place)
    size, roles = out.warps // groups * out.lanes, groups + 1
    role = out.arith("min", out.arith("quot", out.thread, size), groups, called="role")
    edges = _past(out, records, len(chosen) * roles * MOST_RECORDS)
    start = _past(out, edges, out.arith("mul", block, 1 + roles))
    _edge(out, start, out.arith("eq", out.thread, 0), _read(out, "smid"))
    out.trace = _Trace(
        out.value("counter.new", HandleType("counter"), called="marks"),
        _past(
            out,
            records,
            out.arith("mul", out.arith("add", out.arith("mul", place, roles), role), MOST_RECORDS),
        ),
        _past(out, start, out.arith("add", role, 1)),
        out.arith("ge", place, 0, called="is_chosen"),
        out.arith("eq", out.arith("rem", out.thread, size), 0, called="speaks"),
    )


def _speaks(out: Emitter, op: Op) -> Value:
    return out.leader if op.attrs["producer"] else out.trace.speaks


@lowers("trace.mark", family="nvidia")
def mark(out: Emitter, op: Op) -> Value:
    return _read(out, "clock")


@lowers("trace.record", family="nvidia")
def record(out: Emitter, op: Op) -> None:
    clocks, count = out.args(op), out.value("counter.next", _WORD, out.trace.counter, called="count")
    address = _past(out, out.trace.marks, out.arith("min", count, MOST_RECORDS - 1))
    head = Constant(RECORD_WORDS * op.attrs["first"] + len(clocks), dtypes.uint32)
    words = (head, *clocks, *[clocks[-1]] * (len(clocks) == 2))  # a store takes two words or four
    _store(out, address, out.arith("and", out.trace.is_chosen, _speaks(out, op)), *words)


@lowers("trace.end", family="nvidia")
def end(out: Emitter, op: Op) -> None:
    count = out.value("counter.next", _WORD, out.trace.counter, called="count")
    _edge(out, out.trace.end, _speaks(out, op), count)
