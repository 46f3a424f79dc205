"""Prints a kernel's own PTX, its prints, and the hardware's conversion to 8-bit floats."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import UNSIGNED, Reg, quoted, runs
from tileexplore.codegen.llvm.elementwise import computed
from tileexplore.codegen.llvm.nvptx.family import ptx
from tileexplore.codegen.llvm.writer import Writer, general_printer, prints
from tileexplore.dtypes import DType
from tileexplore.hardware.nvidia import chips
from tileexplore.ir.core import Op
from tileexplore.ir.ptx import OPERAND, elements_per_register, registers_for
from tileexplore.ir.text import conversion


@prints("cvt.satfinite", family="nvidia")
def _saturate(w: Writer, op: Op) -> Sequence[Reg] | None:
    if chips.version(w.target) < 89:
        return general_printer(op.name)(w, op)
    data, dtype = w[op.operand("data")], op.result.dtype
    text = f"cvt.rn.satfinite.{dtype.short}x2.f32 $0, $2, $1;"
    pairs = [ptx(w, text, [run[0], run[-1]], [dtypes.uint16], is_pure=True)[0] for run in runs(data, 2)]
    return [each for pair in pairs for each in w.unpack(pair, dtype)][: len(data)]


def _packed(dtype: DType, pack: int) -> DType:
    return UNSIGNED[dtype.itemsize * elements_per_register(dtype, pack)]


def _register(dtype: DType) -> DType:
    """PTX computes on no register of 8 bits."""
    return dtype if dtype.itemsize > 1 else dtypes.uint32


@prints("thread.ptx", family="nvidia")
def _inline_ptx(w: Writer, op: Op) -> Sequence[Reg]:
    pack, dtype, outputs = op.attrs["pack"], op.result.dtype, op.attrs["outputs"]
    parts = OPERAND.split(op.attrs["text"])
    parts[::2] = [re.sub("%%?", "%", part).replace("$", "$$") for part in parts[::2]]
    parts[1::2] = [f"${{{int(part)}}}" for part in parts[1::2]]
    kinds = [_register(_packed(each, pack)) for each in outputs for _ in range(registers_for(each, pack))]
    first, found = sum(registers_for(each, pack) for each in outputs[: op.attrs["output"]]), []
    for start in range(0, op.result.length, pack):
        inputs = []
        for arg in op.args:
            for run in runs(w[arg][start : start + pack], elements_per_register(arg.dtype, pack)):
                word = (
                    run[0] if len(run) == 1 and arg.dtype is dtypes.int8 else w.pack(run)
                )  # it keeps its sign
                inputs.append(word.to(_register(word.dtype)))
        words = ptx(w, f"{{ {''.join(parts)}\n}}", inputs, kinds, is_pure=True)
        for word in words[first : first + registers_for(dtype, pack)]:
            found += w.unpack(word.to(_packed(dtype, pack)), dtype)
    return found


@prints("thread.print", family="nvidia")
def _print(w: Writer, op: Op) -> None:
    pattern, *rest = (part.replace("\0", "").replace("%", "%%") for part in op.attrs["parts"])
    numbers = w.local(f"[{len(rest)} x i64]")
    for k, (arg, part) in enumerate(zip(op.args, rest, strict=True)):
        wide = (
            dtypes.float64
            if arg.dtype.is_float
            else dtypes.uint64
            if arg.dtype is dtypes.uint64
            else dtypes.int64
        )
        pattern += (
            f"%{conversion(arg.dtype) if wide.is_float else 'llu' if wide is dtypes.uint64 else 'lld'}{part}"
        )
        place = w.value(dtypes.uint64, f"getelementptr i64, {numbers}, i32 {k}", "ptr")
        w.effect(f"store {computed(w, 'cast', [w[arg]], wide)[0]}, {place}")
    name, text = f"text.{len(w.globals)}", f"{pattern}\n\0".encode(errors="replace")
    w.globals[name] = f"@{name} = private addrspace(1) constant [{len(text)} x i8] c{quoted(text)}"
    address = Reg(w, f"addrspacecast (ptr addrspace(1) @{name} to ptr)", "ptr", dtypes.uint64)
    w.call("vprintf", dtypes.int32, address, numbers, is_pure=False)


@prints("thread.read", family="nvidia")
def _read(w: Writer, op: Op) -> Sequence[Reg]:
    return ptx(w, f"mov.u32 $0, %{op.attrs['register']};", outputs=[op.result.dtype])
