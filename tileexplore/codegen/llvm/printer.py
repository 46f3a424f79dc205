"""Thread IR to LLVM IR, for any family.

    %1 = thread.iota {shape=[2], strides=[512], offset=0}      %t = inttoptr i64 %base to ptr addrspace(1)
    %2 = arith.add %base, %1                                   %a = load <4 x i32>, ptr addrspace(1) %t
    %a = ld.global %2, true, 0.0:bf16 {vector=8}               %t.1 = add i64 %base, 512   ...

`builder.py` spells instructions, `writer.py` keeps the values, and each op's printer is in `control.py`,
`registers.py`, `memory.py`, `atomics.py` or its family's folder.
"""

from __future__ import annotations

import re

from tileexplore import dtypes
from tileexplore.codegen.cuda.names import Names
from tileexplore.codegen.cuda.source import Line
from tileexplore.codegen.llvm import atomics, control, memory, registers  # noqa: F401
from tileexplore.codegen.llvm.source import LlvmSource, assemble
from tileexplore.codegen.llvm.writer import Family, Writer
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value

_TENSOR_MAP = 'ptr byval([128 x i8]) align 64 "nvvm.grid_constant"'


def to_llvm(module: Op, target: Target, family: Family) -> LlvmSource:
    symbols, entry_names, globals = Names(), dict[str, str](), dict[str, str]()
    lines = [Line(f'target triple = "{family.triple}"')]
    pointers = _addresses(module) if family.takes_pointers else set()
    for function in (op for op in module.region.ops if op.name == "thread.func"):
        name = function.attrs["name"]
        entry_names[name] = symbols.claim(name if name.endswith("_kernel") else f"{name}_kernel")
        lines += [Line(""), *_kernel(Writer(function, target, family, entry_names[name], globals), pointers)]
    used = set(re.findall(r"@([\w.]+)", "\n".join([*(line.text for line in lines), *_bodies(globals)])))
    rest = "\n".join(text for name, text in sorted(globals.items()) if name in used)
    return assemble([*lines, Line(""), *map(Line, rest.splitlines())], entry_names)


def _bodies(globals: dict[str, str]) -> list[str]:
    return [text.partition("\n")[2] for text in globals.values()]


def _addresses(module: Op) -> set[tuple[str, int]]:
    """Each parameter that is given a tensor's address: its function's name, and its position."""
    taken = {op.result for op in module.walk() if op.name == "host.address"}
    return {
        (op.attrs["function"], position)
        for op in module.walk()
        if op.name == "host.launch"
        for position, passed in enumerate(op.operands("arguments"))
        if passed in taken
    }


def _kernel(w: Writer, pointers: set[tuple[str, int]]) -> list[Line]:
    function, family = w.function, w.family
    params = ", ".join(
        _parameter(w, param, (function.attrs["name"], k) in pointers)
        for k, param in enumerate(function.region.params)
    )
    # Each is read once, at the top, where the warp is still whole.
    wanted = {"thread.id", *(op.name for op in function.walk())}
    for name in (name for name in registers.IDENTITIES if name in wanted):
        w.hint = registers.IDENTITIES[name]
        w.identities[name] = family.identity(w, name)
    w.ops(function.region)
    w.effect("ret void")
    head = f"define {family.convention} void @{w.symbol}({params}) {family.attributes(function, w.target)} {{"
    return [Line(head, function.loc), *w.lines(), Line("}")]


def _parameter(w: Writer, param: Value, is_pointer: bool) -> str:
    if is_pointer:
        given = w.parameter(param.name, param.dtype, "ptr addrspace(1)")
        w.values[param] = [w.value(param.dtype, f"ptrtoint {given} to i64")]
        return str(given)
    if not param.is_scalar:
        w.values[param] = [w.parameter(param.name, dtypes.uint64, "ptr")]
        return f"{_TENSOR_MAP} {w.scalar(param).text}"
    given = w.parameter(param.name, dtypes.uint8 if param.dtype is dtypes.bool else param.dtype)
    w.values[param] = [given.to(param.dtype)]
    return str(given)
