"""How a kernel is spelt for SPIR-V and Intel's chips, and their own intrinsics.

What LLVM IR has no word for is a call to a built-in function of OpenCL C or SPIR-V, by its mangled name.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tileexplore import dtypes
from tileexplore.codegen.llvm.builder import Builder, Reg, runs
from tileexplore.codegen.llvm.narrow_floats import to_bfloat16
from tileexplore.codegen.llvm.writer import Family, Writer, prints
from tileexplore.dtypes import DType
from tileexplore.hardware.intel.instructions import DEPTH_BYTES, REPEATS
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

_LETTERS = {dtypes.int64: "l", dtypes.uint64: "m"}  # in a mangled name
# For each dtype: DPAS's name in the extension, and its mangled parameters.
_DPAS = {
    dtypes.float16: ("f16_f16_matrix_mad_k16", "Dv8_sDv8_iDv8_f"),
    dtypes.bfloat16: ("bf16_bf16_matrix_mad_k16", "Dv8_sDv8_iDv8_f"),
    dtypes.int8: ("i8_i8_matrix_mad_k32", "Dv8_sDv8_iS0_"),
    dtypes.uint8: ("u8_u8_matrix_mad_k32", "Dv8_tDv8_jDv8_i"),
}


def mangled(name: str, parameters: str) -> str:
    return f"_Z{len(name)}{name}{parameters}"


class Xe(Family):
    triple = "spirv64v1.4-unknown-unknown"
    convention = "spir_kernel"
    scopes: ClassVar[dict[str, str]] = {"block": "workgroup", "gpu": "device", "system": ""}
    takes_pointers = True
    least_swap_bytes = 4

    def attributes(self, function: Op, target: Target) -> str:
        group = f"!reqd_work_group_size !{{i32 {function.attrs['threads']}, i32 1, i32 1}}"
        return f"{group} !intel_reqd_sub_group_size !{{i32 {target.lanes}}}"

    def identity(self, w: Writer, name: str) -> Reg:
        match name:
            case "thread.id":  # OpenCL does not say which work-items make a sub-group, so it is asked
                lane = w.call(mangled("get_sub_group_local_id", "v"), dtypes.int32)
                return self.identity(w, "thread.warp_id") * w.target.lanes + lane
            case "thread.warp_id":
                return w.call(mangled("get_sub_group_id", "v"), dtypes.int32)
            case "thread.block_id" | "thread.block_count":
                asked = "get_group_id" if name == "thread.block_id" else "get_num_groups"
                return w.call(mangled(asked, "j"), dtypes.uint64, w.i32(0)).to(dtypes.int32)
        return w.i32(0)  # addresses in SLM count from the kernel's one array

    def pointer(self, w: Writer, space: str, address: Reg) -> Reg:
        return super().pointer(w, space, address) if space == "global" else w.in_shared_array("slm", address)

    def shuffle(self, w: Writer, word: Reg, lane: Reg, mode: str) -> Reg:
        name = mangled("intel_sub_group_shuffle" + "_xor" * (mode == "xor"), "jj")
        lane = w.i32(int(lane.text) % w.target.lanes) if lane.text.isdigit() else lane & w.target.lanes - 1
        return w.call(name, word.dtype, word, lane, is_pure=False)

    def carried_together(self, source: Op) -> int:
        """Else IGC copies each accumulator into DPAS's run of registers, and out again."""
        return REPEATS if source.name == "dpas" else 1

    def quick(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        return b.select(operands[0] < -126, 0, b.intrinsic("exp2", *operands)) if name == "exp2" else None

    def elementwise(self, b: Builder, name: str, *operands: Reg) -> Reg | None:
        x, y = operands[0], operands[-1]
        if name in ("min", "max") and x.dtype.is_float:  # llvm.maximum would become fmax, which drops a NaN
            has_nan = b.value(dtypes.bool, f"fcmp uno {x}, {y.text}")
            return b.select(has_nan, float("nan"), b.intrinsic(f"{name}num", x, y))
        if name == "mulhi" and x.dtype in _LETTERS:  # there is no i128
            return b.call(mangled("mul_hi", 2 * _LETTERS[x.dtype]), x.dtype, x, y)
        return None

    def rounded(self, b: Builder, values: Sequence[Reg], dtype: DType) -> list[Reg]:
        if dtype is dtypes.bfloat16:  # a type that Intel's compiler does not read
            return [to_bfloat16(b, x) for x in values]
        return super().rounded(b, values, dtype)


@prints("dpas", family="intel")
def _dpas(w: Writer, op: Op) -> Sequence[Reg]:
    """A lane gives a short for each row of A, and the eight ints of its column of B."""
    size, total = op.operand("a").dtype.itemsize, op.result.dtype
    ending, parameters = _DPAS[op.operand("a").dtype]
    name = mangled(f"intel_sub_group_{ending}", parameters)
    a, b = (
        [w.vector(w.words(fragment)) for fragment in runs(w[op.operand(operand)], lane_bytes // size)]
        for operand, lane_bytes in (("a", 2 * REPEATS), ("b", DEPTH_BYTES))
    )
    a = [each.bitcast(dtypes.int16, f"<{REPEATS} x i16>") for each in a]
    sums, found = iter(runs(w[op.operand("acc")], REPEATS)), []
    for right in b:
        for left in a:
            acc = w.vector(next(sums))
            found += w.elements(w.call(name, total, left, right, acc, type=acc.type, is_pure=False))
    return found
