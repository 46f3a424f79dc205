"""How LLVM spells a kernel for AMD's chips, and their own intrinsics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import Builder, Reg, runs
from tileexplore.codegen.llvm.writer import Family, Writer, prints
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

_GRID_SIZE = 12  # in the dispatch packet, in threads
# For each dtype: the end of the intrinsic's name, and the type in which it takes a lane's run.
_OPERANDS = {
    dtypes.float16: ("f16", "<4 x half>"),
    dtypes.bfloat16: ("bf16.1k", "<4 x i16>"),
    dtypes.int8: (".i8", "i64"),
    dtypes.float32: ("f32", "float"),
}


class Amdgcn(Family):
    triple = "amdgcn-amd-amdhsa"
    convention = "amdgpu_kernel"
    scopes: ClassVar[dict[str, str]] = {"block": "workgroup", "gpu": "agent", "system": ""}

    def attributes(self, function: Op, target: Target) -> str:
        threads = function.attrs["threads"]
        return f'"amdgpu-flat-work-group-size"="{threads},{threads}" "uniform-work-group-size"="true"'

    def identity(self, w: Writer, name: str) -> Reg:
        match name:
            case "thread.id":
                return w.call("llvm.amdgcn.workitem.id.x", dtypes.int32)
            case "thread.warp_id":
                return w.call("llvm.amdgcn.readfirstlane.i32", dtypes.int32, w.identities["thread.id"] >> 6)
            case "thread.block_id":
                return w.call("llvm.amdgcn.workgroup.id.x", dtypes.int32)
            case "thread.block_count":
                packet = w.call("llvm.amdgcn.dispatch.ptr", dtypes.uint64, type="ptr addrspace(4)")
                place = w.value(dtypes.uint64, f"getelementptr i8, {packet}, i32 {_GRID_SIZE}", packet.type)
                threads = w.value(dtypes.uint32, f"load i32, {place}, align 4")
                return (threads / w.function.attrs["threads"]).to(dtypes.int32)
        return w.i32(0)  # addresses in the LDS count from the kernel's one array

    def pointer(self, w: Writer, space: str, address: Reg) -> Reg:
        return super().pointer(w, space, address) if space == "global" else w.in_shared_array("lds", address)

    def shuffle(self, w: Writer, word: Reg, lane: Reg, mode: str) -> Reg:
        distance = int(lane.text) if mode == "xor" and lane.text.isdigit() else w.target.lanes
        if distance < 4:  # DPP permutes each four lanes, as part of the instruction that takes the value
            order = sum((k ^ distance) << 2 * k for k in range(4))
            controls = (*map(w.i32, (order, 15, 15)), w.constant(True, dtypes.bool))
            return w.call("llvm.amdgcn.update.dpp.i32", word.dtype, word, word, *controls, is_pure=False)
        if distance < 32:  # the pattern is an XOR, an OR and an AND of 5 bits each
            return w.call(
                "llvm.amdgcn.ds.swizzle", word.dtype, word, w.i32(distance << 10 | 31), is_pure=False
            )
        source = (lane ^ w.identities["thread.id"] if mode == "xor" else lane) & w.target.lanes - 1
        return w.call("llvm.amdgcn.ds.bpermute", word.dtype, source << 2, word, is_pure=False)

    def quick(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        return b.intrinsic("amdgcn.exp2", *operands) if name == "exp2" else None


@prints("bar.sync", "bar.warp.sync", family="amd")
def _barrier(w: Writer, op: Op) -> None:
    """The instruction orders no memory by itself."""
    if op.name == "bar.sync" and op.attrs["threads"] != w.function.attrs["threads"]:
        raise w.refusal(op)
    scope, barrier = ("workgroup", "s") if op.name == "bar.sync" else ("wavefront", "wave")
    w.effect(f'fence syncscope("{scope}") release')
    w.effect(w.declare(f"llvm.amdgcn.{barrier}.barrier", "void", ()))
    w.effect(f'fence syncscope("{scope}") acquire')


@prints("mfma", family="amd")
def _mfma(w: Writer, op: Op) -> Sequence[Reg]:
    extent, dtype, total = op.attrs["extent"], op.operand("a").dtype, op.result.dtype
    ending, type = _OPERANDS[dtype]
    run = op.operand("a").length // op.attrs["tiles"][0]
    name = f"llvm.amdgcn.mfma.{total.short}.{extent}x{extent}x{run * w.target.lanes // extent}{ending}"
    a, b = (
        [(w.vector(w.words(each)) if run > 1 else each[0]).bitcast(dtype, type) for each in runs(w[arg], run)]
        for arg in op.operands("a", "b")
    )
    sums, found = iter(runs(w[op.operand("acc")], extent**2 // w.target.lanes)), []
    for right in b:
        for left in a:
            acc, plain = w.vector(next(sums)), [w.i32(0)] * 3  # no broadcast, and no swizzle of lanes
            found += w.elements(w.call(name, total, left, right, acc, *plain, type=acc.type, is_pure=False))
    return found
