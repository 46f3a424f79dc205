"""Barriers, fences and flags.

LLVM's SPIR-V back end names no memory in a fence or in an atomic's order, so they would order nothing. It
makes an atomic load or store a plain one, and drops a trap. So a flag is a relaxed update between fences.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.codegen.llvm.atomics import update, waited
from tileexplore.codegen.llvm.builder import Reg
from tileexplore.codegen.llvm.writer import Writer, prints
from tileexplore.codegen.llvm.xe.family import mangled
from tileexplore.ir.core import Op

# SPIR-V's Scope and Memory Semantics.
_SCOPES = {"system": 0, "gpu": 1, "block": 2, "warp": 3}
_ORDERS = {"acquire": 0x2, "release": 0x4, "acq_rel": 0x8}
_SPACES = {"shared": 0x100, None: 0x100 | 0x200}


def _call(w: Writer, name: str, order: str, *scopes: str, space: str | None = None) -> None:
    operands = [*(_SCOPES[scope] for scope in scopes), _ORDERS[order] | _SPACES[space]]
    w.effect(w.declare(mangled(f"__spirv_{name}", "i" * len(operands)), "void", list(map(w.i32, operands))))


@prints("bar.sync", "bar.warp.sync", family="intel")
def _barrier(w: Writer, op: Op) -> None:
    if op.name == "bar.sync" and op.attrs["threads"] != w.function.attrs["threads"]:
        raise w.refusal(op)
    scope = "block" if op.name == "bar.sync" else "warp"
    _call(w, "ControlBarrier", "acq_rel", scope, scope, space=op.attrs.get("space"))


@prints("fence", family="intel")
def _fence(w: Writer, op: Op) -> None:
    _call(w, "MemoryBarrier", "acq_rel", op.attrs["scope"])


@prints("atomic.load", "atomic.wait", "atomic.store", "atomic.update", family="intel")
def _flag(w: Writer, op: Op) -> Sequence[Reg] | None:
    order, scope = op.attrs["order"], op.attrs["scope"]
    pointer = w.family.pointer(w, "global", w.scalar(op.operand("address")))
    if op.name in ("atomic.load", "atomic.wait"):
        how, given = "or", [w.constant(0, op.result.dtype).bits] * 2
    elif op.name == "atomic.store":
        how, given = "set", [w.scalar(op.operand("value"))] * 2
    else:
        how, given = op.attrs["combine"], [w.scalar(each) for each in op.operands("value", "expected")]

    def access() -> Reg:
        old = update(w, how, pointer, given[0], given[1], "relaxed", scope)
        return old.bitcast(op.result.dtype) if op.results else old

    if order in ("release", "acq_rel"):
        _call(w, "MemoryBarrier", "release", scope)
    found = waited(w, op, access) if op.name == "atomic.wait" else access()
    if order in ("acquire", "acq_rel"):
        _call(w, "MemoryBarrier", "acquire", scope)
    return [found] if op.results else None


@prints("thread.trap", family="intel")
def _trap(w: Writer, op: Op) -> None:
    raise w.refusal(op)
