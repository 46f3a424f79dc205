"""Prints loops and branches. Narrow elements cross them packed, as the chip's registers hold them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, islice

from tileexplore.codegen.llvm.builder import Reg
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.dtypes import bool as BOOL
from tileexplore.ir.core import Op, Region, Value
from tileexplore.ir.query.loops import plain_direction


def _is_packed(value: Value) -> bool:
    size = value.dtype.itemsize
    return size < 4 and value.dtype is not BOOL and value.length * size % 4 == 0


def _count(value: Value) -> int:
    return value.length * value.dtype.itemsize // 4 if _is_packed(value) else value.length


def _carried(w: Writer, values: Sequence[Value]) -> list[Reg]:
    return [each for value in values for each in (w.words(w[value]) if _is_packed(value) else w[value])]


def _bind(w: Writer, values: Sequence[Value], carried: Sequence[Reg]) -> None:
    for value in values:
        own, carried = carried[: _count(value)], carried[_count(value) :]
        w.values[value] = w.from_words(own, value.dtype) if _is_packed(value) else own


def _run(w: Writer, region: Region, carried: Sequence[Reg] = ()) -> list[Reg]:
    _bind(w, region.params, carried)
    w.ops(region)
    return _carried(w, region.yielded)


def _joined(w: Writer, carried: Sequence[Reg], lengths: Sequence[int]) -> list[Reg]:
    rest = iter(carried)
    return [w.vector([*islice(rest, length)]) if length > 1 else next(rest) for length in lengths]


def _apart(w: Writer, carried: Sequence[Reg]) -> list[Reg]:
    return [part for each in carried for part in (w.elements(each) if each.type[0] == "<" else [each])]


def _vector_lengths(w: Writer, yielded: Sequence[Value]) -> list[int]:
    """Of each register that a loop carries."""
    lengths: list[int] = []
    for value in yielded:
        source = w.defined_by.get(value)
        is_words = _is_packed(value) or value.dtype.itemsize == 4
        length = w.family.carried_together(source) if source and is_words else 1
        lengths += [length] * (_count(value) // length)
    return lengths


def _hints(values: Sequence[Value]) -> list[str]:
    return [value.name for value in values for _ in range(_count(value))]


@prints("scf.for")
def _for(w: Writer, op: Op) -> None:
    start, stop, step = map(w.scalar, op.operands("start", "stop", "step"))
    lengths, hints = _vector_lengths(w, op.region.yielded), _hints(op.region.params)
    initial = [start, *_joined(w, _carried(w, op.operands("initial")), lengths)]
    hints = [hints[place - 1] for place in accumulate([1, *lengths])]

    def body(index: Reg, *carried: Reg) -> list[Reg]:
        following = _joined(w, _run(w, op.region, [index, *_apart(w, carried)]), lengths)
        w.hint = hints[0]
        return [index + step, *following]

    if direction := plain_direction(op):
        _, *final = w.loop(initial, lambda i, *_: i < stop if direction > 0 else i > stop, body, hints)
    else:  # it counts down the distance left, so an index near the type's limit cannot wrap round
        low, high = w.select(step > 0, start, stop), w.select(step > 0, stop, start)
        distance = w.select(step.ne(0) & (low < high), high - low, 0).bits
        stride = w.select(step > 0, step, -step).bits
        _, _, *final = w.loop(
            [distance, *initial],
            lambda left, *_: left.ne(0),
            lambda left, *rest: [w.intrinsic("usub.sat", left, stride), *body(*rest)],
            ["left", *hints],
        )
    _bind(w, op.results, _apart(w, final))


@prints("scf.while")
def _while(w: Writer, op: Op) -> None:
    test, body = op.regions
    final = w.loop(
        _carried(w, op.args),
        lambda *carried: _run(w, test, carried)[0],
        lambda *carried: _run(w, body, carried),
        _hints(body.params),
    )
    _bind(w, op.results, final)


@prints("scf.if")
def _if(w: Writer, op: Op) -> None:
    then, otherwise = op.regions
    other = (lambda: _run(w, otherwise)) if otherwise.body else _carried(w, otherwise.yielded)
    _bind(w, op.results, w.branch(w.scalar(op.operand("condition")), lambda: _run(w, then), other))
