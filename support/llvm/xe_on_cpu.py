"""Runs what Intel's compiler reads from our SPIR-V on an x86 CPU, since there is no Intel GPU to run it on.

IGC dumps the module as LLVM IR, before any pass of its own. Its built-in functions are defined here by the
specifications of OpenCL and SPIR-V. So this checks the printer, the layouts and LLVM's SPIR-V back end, and
not the machine code. The names are those of the IGC in Debian 12.
"""

import re
import tempfile
from pathlib import Path

from support.llvm.on_cpu import CpuModule
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.xe import build, ocloc, spirv

_DECLARATION = re.compile(r"(?m)^declare (.+?) @((?:__builtin|_Z)\w+)\((.*)\).*")
_RUNTIME = """
declare i32 @xe_sub_group()\ndeclare i32 @xe_lane()\ndeclare i32 @xe_group()\ndeclare i32 @xe_groups()
declare i32 @xe_shuffle(i32, i32)\ndeclare void @xe_barrier(i32)\ndeclare void @xe_dpas(i32, ptr, ptr, ptr)
"""
_INTRINSICS = {
    **{name: name for name in ("ceil", "copysign", "fabs", "floor", "fma", "rint", "sqrt", "trunc")},
    **{f"{sign}_{name}": sign + name for sign in "su" for name in ("min", "max")},
    **{"fmin": "minnum", "fmax": "maxnum", "exp2": "exp2", "u_sub_sat": "usub.sat"},
}
_UPDATES = {"Exchange": "xchg", "IAdd": "add", "FAddEXT": "fadd", "SMin": "min", "SMax": "max"}
_ELEMENTS = {
    "f16": ("half", "fpext", 1),
    "bf16": ("bfloat", "fpext", 1),
    "i8": ("i8", "sitofp", 2),
    "u8": ("i8", "uitofp", 2),
}


def _dpas(element, types):
    (type, widen, run), is_float = _ELEMENTS[element], "float" in types[2]
    inward, outward = ("fpext", "fptrunc") if is_float else ("sitofp", "fptosi")
    staged = "".join(
        f"%e{k} = bitcast {types[k]} %x{k} to <{n} x {type}>\n"
        f"%w{k} = {widen} <{n} x {type}> %e{k} to <{n} x double>\n"
        f"%p{k} = alloca <{n} x double>\nstore <{n} x double> %w{k}, ptr %p{k}\n"
        for k, n in enumerate((8 * run, 16 * run))
    )
    return f"""{staged}%w2 = {inward} {types[2]} %x2 to <8 x double>
%p2 = alloca <8 x double>\nstore <8 x double> %w2, ptr %p2
call void @xe_dpas(i32 {run}, ptr %p0, ptr %p1, ptr %p2)
%d = load <8 x double>, ptr %p2\n%r = {outward} <8 x double> %d to {types[2]}"""


def _body(name, returns, types):
    """Instructions that make %r from %x0, %x1, ..."""
    given = [f"{type} %x{k}" for k, type in enumerate(types)]
    if found := re.search(r"intel_sub_group_([a-z]+\d+)_\w+_matrix_mad", name):
        return _dpas(found[1], types)
    name = re.sub(r"__builtin_spirv_(OpenCL_|Op|BuiltIn)|(_(p\d|v\d+)?[if]\d+)+$", "", name)
    if name in _INTRINSICS:
        return f"%r = call {returns} @llvm.{_INTRINSICS[name]}({', '.join(given)})"
    match name:
        case "ConvertFToS_Sat" | "ConvertFToU_Sat":
            return f"%r = call {returns} @llvm.fpto{name[-5].lower()}i.sat({given[0]})"
        case "Unordered":
            return f"%r = fcmp uno {given[0]}, %x1"
        case "s_mul_hi" | "u_mul_hi":
            wide = "".join(f"%w{k} = {name[0].replace('u', 'z')}ext {given[k]} to i128\n" for k in (0, 1))
            return f"{wide}%p = mul i128 %w0, %w1\n%h = lshr i128 %p, 64\n%r = trunc i128 %h to i64"
        case "SubgroupId" | "SubgroupLocalInvocationId":
            return f"%r = call i32 @xe_{'sub_group' if name == 'SubgroupId' else 'lane'}()"
        case "WorkgroupId" | "NumWorkgroups":
            asked = f"%n = call i32 @xe_group{'s' * (name == 'NumWorkgroups')}()\n%w = zext i32 %n to i64\n"
            return f"{asked}%r = insertelement {returns} poison, i64 %w, i32 0"
        case "SubgroupShuffleINTEL":
            return "%r = call i32 @xe_shuffle(i32 %x0, i32 %x1)"
        case "SubgroupShuffleXorINTEL":
            return (
                "%l = call i32 @xe_lane()\n%o = xor i32 %l, %x1\n%r = call i32 @xe_shuffle(i32 %x0, i32 %o)"
            )
        case "ControlBarrier":
            return "call void @xe_barrier(i32 %x0)"
        case "MemoryBarrier":
            return "fence seq_cst"
        case "AtomicCompareExchange":
            swap = f"%b = cmpxchg {given[0]}, {given[5]}, {given[4]} seq_cst seq_cst\n"
            return f"{swap}%r = extractvalue {{{returns}, i1}} %b, 0"
        case _ if name.startswith("Atomic"):
            return f"%r = atomicrmw {_UPDATES.get(name[6:], name[6:].lower())} {given[0]}, {given[3]} seq_cst"
    raise NotImplementedError(name)


def _definition(found):
    returns, name, types = found[1], found[2], found[3].split(", ") if found[3] else []
    params = ", ".join(f"{type} %x{k}" for k, type in enumerate(types))
    end = "ret void" if returns == "void" else f"ret {returns} %r"
    return f"define {returns} @{name}({params}) {{\n{_body(name, returns, types)}\n{end}\n}}"


class XeModule(CpuModule):
    runtime = "sub_groups.c"

    def for_x86(self, source):
        module = spirv.finished(tools.compiled(source, build.MACHINE, "object"))
        with tempfile.TemporaryDirectory() as directory:
            ocloc.run(module, "pvc", Path(directory))
            text = next(Path(directory).glob("*_beforeUnification.ll")).read_text()
        text = re.sub(
            r"(?m)^(!|target|attributes|;).*|,? ![\w.]+ !\d+| #\d+|spir_func |spir_(?=kernel )", "", text
        )
        text = re.sub(r"(internal)? addrspace\(\d\)", "", text)
        return _DECLARATION.sub(_definition, text) + _RUNTIME
