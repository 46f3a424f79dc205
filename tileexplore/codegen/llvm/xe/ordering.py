"""Barriers, fences and ordered atomics.

LLVM's SPIR-V back end names no memory in a fence or in an atomic's order, so they would order nothing. An
ordered update is therefore a relaxed one between fences of our own. It also drops a trap, and makes an atomic
load or store a plain one. Only a mesh's flags need those, and they are refused.
"""

from __future__ import annotations

from collections.abc import Sequence

from tileexplore.codegen.llvm.builder import Reg
from tileexplore.codegen.llvm.writer import Writer, general_printer, prints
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


@prints("atomic.update", family="intel")
def _update(w: Writer, op: Op) -> Sequence[Reg] | None:
    order, scope = op.attrs["order"], op.attrs["scope"]
    if order in ("release", "acq_rel"):
        _call(w, "MemoryBarrier", "release", scope)
    old = general_printer(op.name)(w, op.with_attrs(order="relaxed"))
    if order in ("acquire", "acq_rel"):
        _call(w, "MemoryBarrier", "acquire", scope)
    return old


@prints("thread.trap", "atomic.load", "atomic.wait", "atomic.store", family="intel")
def _refuse(w: Writer, op: Op) -> None:
    raise w.refusal(op)
