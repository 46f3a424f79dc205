"""Prints the atomics, waits and fences by which blocks synchronise, as calls of csrc's flags.cuh."""

from __future__ import annotations

from tileexplore.codegen.cuda.memory import statement
from tileexplore.codegen.cuda.source import comment
from tileexplore.codegen.cuda.writer import Writer, prints
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import COMPARISONS

_OPERATORS = {name: operator for operator, name in COMPARISONS.items()}
_SCOPES = {"block": "cta", "gpu": "gpu", "system": "sys"}


def _ordering(op: Op) -> str:
    return f"te::{op.attrs['order']}_{_SCOPES[op.attrs['scope']]}"


@prints("atomic.load", "atomic.wait")
def _load(w: Writer, op: Op) -> None:
    declared = w.declaration(op.result, "seen")
    seen, type = w.variables[op.result], declared.split()[0]
    load = statement(f"flag_load<{type}>", f"{_ordering(op)}()", w.element(op.operand("address")))
    w.line(f"{declared} = {load};")
    if op.name == "atomic.wait":
        compare, value = _OPERATORS[op.attrs["compare"]], w.typed(op.operand("value"))
        w.line(f"while (!({seen} {compare} ({value}))) {seen} = {load};")


@prints("atomic.store")
def _store(w: Writer, op: Op) -> None:
    address, value = w.element(op.operand("address")), w.typed(op.operand("value"))
    w.line(statement("flag_store", f"{_ordering(op)}()", address, value) + ";")


@prints("atomic.update")
def _update(w: Writer, op: Op) -> None:
    combine, (address, *numbers) = op.attrs["combine"], op.args
    operands = [w.typed(number) for number in numbers[: 2 if combine == "cas" else 1]]
    name = f"bit_{combine}" if combine in ("and", "or", "xor") else combine
    call = statement(f"flag_{name}", f"{_ordering(op)}()", w.element(address), *operands)
    w.line(f"[[maybe_unused]] {w.declaration(op.result, 'old')} = {call};")


@prints("fence")
def _fence(w: Writer, op: Op) -> None:
    w.line(f"te::flag_fence_{_SCOPES[op.attrs['scope']]}();")


@prints("thread.trap")
def _trap(w: Writer, op: Op) -> None:
    w.line(f"__trap();  {comment(op.attrs['message'])}")
