"""How LLVM spells a kernel for NVIDIA's chips, and inline PTX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import Builder, Reg, quoted, type_of
from tileexplore.codegen.llvm.writer import Family, Writer
from tileexplore.dtypes import DType
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

_CONSTRAINTS = {"i1": "b", "i16": "h", "i32": "r", "float": "f", "double": "d", "ptr addrspace(3)": "r"}
_REGISTERS = {"thread.id": "tid", "thread.block_id": "ctaid", "thread.block_count": "nctaid"}
_QUICK = {
    "div": "div.full.f32 $0, $1, $2;",
    "exp2": "ex2.approx.ftz.f32 $0, $1;",
    "rsqrt": "rsqrt.approx.f32 $0, $1;",
}
_SCOPES = {"block": "cta", "gpu": "gpu", "system": "sys"}


def ptx(
    b: Builder,
    text: str,
    inputs: Sequence[Reg] = (),
    outputs: Sequence[DType] = (),
    updated: Sequence[Reg] = (),
    is_pure: bool = False,
) -> list[Reg]:
    """Operands are numbered from the outputs, or from the registers that it updates, to the inputs."""
    outputs = [each.dtype for each in updated] or outputs
    types = [type_of(dtype) for dtype in outputs]
    constraints = [f"={_CONSTRAINTS.get(type, 'l')}" for type in types]
    constraints += [*(_CONSTRAINTS.get(each.type, "l") for each in inputs), *map(str, range(len(updated)))]
    returns = f"{{{', '.join(types)}}}" if len(types) > 1 else "".join(types) or "void"
    kind, after = ("asm", "memory(none)") if is_pure else ("asm sideeffect", "convergent")
    listed = ",".join(constraints if is_pure else [*constraints, "~{memory}"])
    code, operands = quoted(text.encode(errors="replace")), ", ".join(map(str, [*inputs, *updated]))
    call = f'call {returns} {kind} {code}, "{listed}"({operands}) nounwind {after}'
    if not outputs:
        b.effect(call)
        return []
    whole = b.value(outputs[0], call, returns, is_pure)
    if len(outputs) == 1:
        return [whole]
    return [b.value(dtype, f"extractvalue {whole}, {k}") for k, dtype in enumerate(outputs)]


def listed(first: int, count: int) -> str:
    return f"{{{', '.join(f'${k}' for k in range(first, first + count))}}}"


class Nvptx(Family):
    triple = "nvptx64-nvidia-cuda"
    convention = "ptx_kernel"
    scopes: ClassVar[dict[str, str]] = {"block": "block", "gpu": "device", "system": ""}

    def attributes(self, function: Op, target: Target) -> str:
        names = {"threads": "maxntid", "min_blocks": "minctasm", "cluster": "cluster_dim"}
        return " ".join(
            f'"nvvm.{name}"="{n}"' for key, name in names.items() if (n := function.attrs.get(key))
        )

    def identity(self, w: Writer, name: str) -> Reg:
        if name in _REGISTERS:
            return w.call(f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[name]}.x", dtypes.int32)
        if name == "thread.warp_id":  # the shuffle tells ptxas that the whole warp agrees
            return self.shuffle(w, w.identities["thread.id"].bits >> 5, w.i32(0), "index").to(dtypes.int32)
        w.globals["shared"] = "@shared = external addrspace(3) global [0 x i8], align 1024"
        return w.value(dtypes.int32, "ptrtoint ptr addrspace(3) @shared to i32")

    def shuffle(self, w: Writer, word: Reg, lane: Reg, mode: str) -> Reg:
        name = f"llvm.nvvm.shfl.sync.{'bfly' if mode == 'xor' else 'idx'}.i32"
        return w.call(name, word.dtype, w.i32(-1), word, lane, w.i32(31), is_pure=False)

    def quick(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        return ptx(b, _QUICK[name], operands, [dtypes.float32], is_pure=True)[0] if name in _QUICK else None

    def atomic(self, w: Writer, how: str, pointer: Reg, value: Reg, order: str, scope: str) -> Reg | None:
        """LLVM drops an atomicrmw's order and scope."""
        dtype, bits = value.dtype, 8 * value.dtype.itemsize
        is_half = dtype is dtypes.float16 or (dtype is dtypes.bfloat16 and chips.version(w.target) >= 90)
        if is_half and how == "add":
            form = f"add.noftz.{dtype.short}"
        elif (
            bits < 32
            or (dtype.is_float and how in ("min", "max"))
            or (order == "relaxed" and scope != "system")
        ):
            return None
        elif how in ("add", "min", "max"):
            kind = "f" if dtype.is_float else "s" if dtype.kind == "int" and how != "add" else "u"
            form = f"{how}.{kind}{bits}"
        else:
            form = f"{'exch' if how == 'set' else how}.b{bits}"
        space = "shared" if "(3)" in pointer.type else "global"
        return ptx(
            w, f"atom.{order}.{_SCOPES[scope]}.{space}.{form} $0, [$1], $2;", [pointer, value], [dtype]
        )[0]
