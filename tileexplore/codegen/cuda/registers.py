"""Prints the ops that touch no memory: arithmetic, rearranging registers, and a thread's own identity."""

from __future__ import annotations

from tileexplore.codegen.cuda.code import Code, call, element, number, plus, strided_element, type_name
from tileexplore.codegen.cuda.elementwise import expression
from tileexplore.codegen.cuda.plan import rounds_in_pairs
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.ir.core import Op, Value
from tileexplore.ir.elementwise import ELEMENTWISE

# For each: its variable's name, and its value.
IDENTITIES = {
    "thread.id": ("thread", "threadIdx.x"),
    "thread.warp_id": ("warp", "te::warp_id()"),
    "thread.block_id": ("block", "blockIdx.x"),
    "thread.block_count": ("blocks", "gridDim.x"),
    "thread.shared_base": ("shared", "te::shared_base()"),
}


def define_identities(w: Writer, function: Op) -> None:
    """Each is read once, at the top, where the warp is still whole: te::warp_id shuffles."""
    first: dict[tuple[str, object], Value] = {}
    for op in function.walk():
        if op.name in IDENTITIES:
            if (known := first.setdefault((op.name, op.result.type), op.result)) is op.result:
                name, text = IDENTITIES[op.name]
                w.line(f"const {w.declaration(known, name)} = {text};")
            w.variables[op.result] = w.variables[known]
            w.read_only.add(op.result)


@prints(*IDENTITIES)
def _identity(w: Writer, op: Op) -> None:
    assert op.result in w.variables


@prints(*ELEMENTWISE, "thread.iota", "thread.splat", "thread.view")
def _pure(w: Writer, op: Op) -> None:
    result = op.result
    if rounds_in_pairs(op):
        source = w.variables.get(op.operand("a"))
        name = w.declare(result, f"{source.rstrip('_')}_{result.dtype.short}" if source else "rounded")

        def pair(index: Code) -> str:
            first, second = (w.element(op.operand("a"), at) for at in (index, plus(index, 1)))
            return f"te::round_pair(&{name}[{index}], {first}, {second})"

        w.unrolled(result.length, pair, step=2)
        return
    if op.name in ELEMENTWISE:
        # `acc = acc * scale` stays one variable.
        for old in w.plan.reads(op.args):
            if _succeeds(w, result, old) and w.can_take(old, op) and old not in w.plan.rearranged(op.args):
                w.variables[result] = w.variables[old]
                break
    w.define(result, lambda index: w.computed(op, index))


def _succeeds(w: Writer, new: Value, old: Value) -> bool:
    """Whether a reader would take the two for one variable."""
    if new.name or new.is_scalar:
        return new.type == old.type and new.name == old.name != ""
    return new.type == old.type and (not old.name or w.plan.is_accumulator(new))


@prints("thread.concat")
def _concat(w: Writer, op: Op) -> None:
    name, start = w.declare(op.result), 0

    def place(part: Value, start: int) -> None:
        w.unrolled(part.length, lambda index: f"{name}[{plus(index, start)}] = {w.element(part, index)}")

    for part in op.args:
        place(part, start)
        start += part.length


@prints("thread.reduce")
def _reduce(w: Writer, op: Op) -> None:
    (array,), result = op.args, op.result
    run = array.length // result.length

    def term(row: Code, column: Code) -> Code:
        if (view := w.plan.inlined.get(array)) and view.name == "thread.view":
            return w.element(view.operand("array"), strided_element(row, run, column, **view.attrs))
        return w.element(array, element(row, run, column))

    def step(row: Code, column: Code) -> str:
        total = w.element(result, row)
        return f"{total} = {_combined(op, total, term(row, column))}"

    w.define(result, lambda row: term(row, number(0)))
    w.unrolled_grid(result.length, run, step, first_column=1)


@prints("thread.scan")
def _scan(w: Writer, op: Op) -> None:
    result, run = op.result, op.attrs["run"]

    def step(row: Code, column: Code) -> str:
        at = element(row, run, column)
        previous, own = w.element(result, plus(at, -1)), w.element(result, at)
        return f"{own} = {_combined(op, previous, own)}"

    w.update(op, op.operand("array"), result)
    w.unrolled_grid(result.length // run, run, step, first_column=1)


@prints("cvt.satfinite")
def _saturate(w: Writer, op: Op) -> None:
    (data,), result = op.args, op.result
    if result.length % 4:
        w.define(result, lambda index: f"te::saturate<{type_name(result.dtype)}>({w.element(data, index)})")
        return
    name = w.declare(result, "saturated")

    def four(index: Code) -> str:
        numbers = ", ".join(str(w.element(data, plus(index, offset))) for offset in range(4))
        return f"te::saturate_four(&{name}[{index}], {numbers})"

    w.unrolled(result.length, four, step=4)


@prints("thread.elect")
def _elect(w: Writer, op: Op) -> None:
    w.define(op.result, lambda _: "te::elect()", "elected")


@prints("thread.read")
def _read(w: Writer, op: Op) -> None:
    w.define(op.result, lambda _: f"te::read_{op.attrs['register']}()")


@prints("thread.undefined")
def _undefined(w: Writer, op: Op) -> None:
    w.declare(op.result)


@prints("counter.new")
def _counter(w: Writer, op: Op) -> None:
    name = w.variables[op.result] = w.names.claim(op.result.name, "counter")
    w.line(f"u32 {name} = 0;")


@prints("counter.next")
def _count(w: Writer, op: Op) -> None:
    w.define(op.result, lambda _: f"{w.variables[op.operand('counter')]}++", "count")


@prints("shfl.sync")
def _shuffle(w: Writer, op: Op) -> None:
    (data, lane), function = op.args, f"te::shfl_{op.attrs['mode']}"
    w.define(op.result, lambda index: call(function, data.dtype, w.typed(data, index), w.element(lane)))


def _combined(op: Op, left: Code, right: Code) -> Code:
    return expression(op.attrs["combine"], [left, right], op.result.dtype, op.result.dtype)


@prints("thread.settle")
def _settle(w: Writer, op: Op) -> None:
    w.line(f"{w.declaration(op.result, 'index')} = te::settled({w.element(op.operand('number'))});")
