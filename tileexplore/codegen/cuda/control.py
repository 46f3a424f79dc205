"""Prints loops and branches. A carried value has one variable, which each iteration updates."""

from __future__ import annotations

from tileexplore.codegen.cuda.code import binary, type_name, unary
from tileexplore.codegen.cuda.elementwise import true_value
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.dtypes import bool as BOOL
from tileexplore.ir.core import Op, Value
from tileexplore.ir.query.loops import plain_direction


@prints("scf.for")
def _for(w: Writer, op: Op) -> None:
    index, *carried = op.region.params
    for initial, param, result in zip(op.operands("initial"), carried, op.results, strict=True):
        w.variables[result] = w.update(op, initial, param)
        if w.plan.needs_pin(initial, result):
            w.line(f"te::pin({w.variables[result]});")
    w.read_only.add(index)
    with w.names.scope():
        w.line("#pragma unroll 1")
        with w.block(_loop_head(w, op, index)):
            w.ops(op.region)
            w.assign(carried, op.region.yielded)


def _loop_head(w: Writer, op: Op, index: Value) -> str:
    declared, name = w.declaration(index, "turn"), w.element(index)
    start, stop, step = (
        true_value(w.element(bound), index.dtype) for bound in op.operands("start", "stop", "step")
    )
    if not (direction := plain_direction(op)):
        return f"for ({declared} : te::range<{type_name(index.dtype)}>({start}, {stop}, {step}))"
    test = binary(name, "<" if direction > 0 else ">", stop, BOOL)
    return f"for ({declared} = {start}; {test}; {f'++{name}' if step.constant == 1 else f'{name} += {step}'})"


@prints("scf.while")
def _while(w: Writer, op: Op) -> None:
    test, body = op.regions
    for initial, tested, param, result in zip(op.args, test.params, body.params, op.results, strict=True):
        w.variables[tested] = w.variables[result] = w.update(op, initial, param)
    is_plain = all(inner.results and inner.results[0] in w.plan.inlined for inner in test.body)
    w.line("#pragma unroll 1")
    with w.block(f"while ({w.element(test.yielded[0]) if is_plain else 'true'})"):
        if not is_plain:
            w.ops(test)
            w.line(f"if ({unary('!', w.element(test.yielded[0]))}) break;")
        w.ops(body)
        w.assign(body.params, body.yielded)


@prints("scf.if")
def _if(w: Writer, op: Op) -> None:
    then, otherwise = op.regions
    taken: set[Value] = set()
    for result, *choices in zip(op.results, then.yielded, otherwise.yielded, strict=True):
        if kept := next((value for value in choices if value not in taken and w.can_take(value, op)), None):
            taken.add(kept)
            w.variables[result] = w.variables[kept]
        else:
            w.declare(result)
    with w.block(f"if ({w.element(op.operand('condition'))})"):
        w.ops(then)
        w.assign(op.results, then.yielded)
    unchanged = [w.variables.get(value) for value in otherwise.yielded] == [
        w.variables[r] for r in op.results
    ]
    if otherwise.body or not unchanged:
        with w.block("else"):
            w.ops(otherwise)
            w.assign(op.results, otherwise.yielded)
