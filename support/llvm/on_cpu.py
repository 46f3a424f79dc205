"""Runs the LLVM IR that is printed for AMD on an x86 CPU, since there is no AMD GPU to run it on.

AMD's intrinsics become the functions of `waves.c`, whose MFMA goes by AMD's own maps. So this checks the
printer and the layouts, and not LLVM's AMD back end. Workgroups run one after another.
"""

import ctypes
import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tileexplore.ir.host import Placement, launches

MAPS = Path(__file__).parents[2] / "tests/data/gfx942_mfma.json"
_MFMA = re.compile(
    r"declare (<(\d+) x (\w+)>) @(amdgcn_mfma_(\w+?_\d+x\d+x\d+)_?(f16|bf16|i8|f32)\w*)\(([^,]+),.*"
)
# For each kind of operand: its values in a lane, their type, and how they widen.
_OPERANDS = {
    "f16": (4, "half", "fpext"),
    "bf16": (4, "bfloat", "fpext"),
    "i8": (8, "i8", "sitofp"),
    "f32": (1, "float", "fpext"),
}


@functools.cache
def _runtime(file):
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with tempfile.TemporaryDirectory() as directory:
        built, source = Path(directory, "waves.so"), Path(__file__).with_name(file)
        flags = ["-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
        subprocess.run(["gcc", *flags, source, "-o", built, "-lm"], check=True)
        library = ctypes.CDLL(str(built))
    for name in re.findall(r"(?m)^(?!static)\w+\*? (\w+)\(", source.read_text()):
        llvm.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return llvm, library


def _mfma(found):
    total, count, kind, name, shape, operand, given = found.groups()
    (run, element, widen), maps = (
        _OPERANDS[operand],
        json.loads(MAPS.read_text())[f"v_mfma_{shape}_{operand}"],
    )
    numbers = np.concatenate([np.ravel(maps[each]) for each in "ABD"])
    inward, outward = ("fpext", "fptrunc") if kind == "float" else ("sitofp", "fptosi")
    wide, sums = f"<{run} x double>", f"<{count} x double>"
    staged = "".join(
        f"%{x}1 = bitcast {given} %{x} to <{run} x {element}>\n"
        f"%{x}2 = {widen} <{run} x {element}> %{x}1 to {wide}\n"
        f"%{x}3 = alloca {wide}\nstore {wide} %{x}2, ptr %{x}3\n"
        for x in "ab"
    )
    return f"""@{name}.maps = constant [{len(numbers)} x i32] [{", ".join(f"i32 {n}" for n in numbers)}]
define {total} @{name}({given} %a, {given} %b, {total} %c, i32, i32, i32) noinline {{
{staged}%c2 = {inward} {total} %c to {sums}\n%d = alloca {sums}\nstore {sums} %c2, ptr %d
call void @mfma(ptr @{name}.maps, i32 {run}, i32 {count}, ptr %a3, ptr %b3, ptr %d)
%d1 = load {sums}, ptr %d\n%d2 = {outward} {sums} %d1 to {total}\nret {total} %d2
}}"""


def _starter(symbol, params):
    """It takes the arguments from slots of 8 bytes."""
    types = [param.split()[0] for param in params.split(", ") if param]
    loads = "".join(
        f"%at{k} = getelementptr i64, ptr %slots, i32 {k}\n%p{k} = load {type}, ptr %at{k}\n"
        for k, type in enumerate(types)
    )
    passed = ", ".join(f"{type} %p{k}" for k, type in enumerate(types))
    call = f"call void @{symbol}({passed}) noinline"
    return f"define void @start.{symbol}(ptr %slots) {{\n{loads}{call}\nret void\n}}\n"


class CpuModule:
    runtime = "waves.c"

    def for_x86(self, source):
        text = re.sub(r"(?m)^ *;.*|amdgpu_(?=kernel )", "", source.text)
        text = re.sub(r"@llvm\.(amdgcn[\w.]+)", lambda found: f"@{found[1].replace('.', '_')}", text)
        return f"{_MFMA.sub(_mfma, text)}\ndeclare void @mfma(ptr, i32, i32, ptr, ptr, ptr)"

    def __init__(self, source, optimised=True):
        """`optimised` lets LLVM make the most of anything undefined, as it would for the GPU."""
        (llvm, self.library), self.source = _runtime(self.runtime), source
        text = self.for_x86(source)
        starters = [_starter(*found) for found in re.findall(r"define kernel void @(\w+)\((.*?)\)", text)]
        text = re.sub(
            r'target triple.*|(?<=define )kernel |(internal)? addrspace\(\d\)| syncscope\("\w+"\)', "", text
        )
        module = llvm.parse_assembly("\n".join([text, *starters]))
        machine = llvm.Target.from_default_triple().create_target_machine(
            "x86-64-v3", opt=int(optimised), jit=True
        )
        module.verify()
        if optimised:
            passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
            passes.getModulePassManager().run(module, passes)
        self.engine = llvm.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()

    def launch(self, name, arguments, blocks=1, threads=1):
        """Arguments are NumPy scalars."""
        slots = b"".join(each.tobytes().ljust(8, b"\0") for each in arguments)
        start = ctypes.c_void_p(self.engine.get_function_address(f"start.{self.source.entry_names[name]}"))
        for block in range(blocks):
            assert not self.library.run_group(start, slots, block, blocks, threads), (
                "a barrier is never passed"
            )

    def run(self, name, *arguments):
        """One thread. Arrays go as their addresses, and numbers as int64."""
        self.launch(name, [np.int64(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in arguments])


def placed(array, address):
    return Placement(address, array.shape, tuple(stride // array.itemsize for stride in array.strides))


def with_defaults(compiled, arguments):
    return [*arguments, *compiled.example[len(arguments) :]]


def run_on_cpu(compiled, arguments, resident_blocks=None, loader=CpuModule):
    arguments = with_defaults(compiled, arguments)
    cpu = loader(compiled.generated)
    given = [placed(a, a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arguments]
    for function, blocks, passed in launches(
        compiled.module("thread"), given, lambda _: resident_blocks or 8
    ):
        cpu.launch(function.attrs["name"], passed, blocks, function.attrs["threads"])
