"""target="pvc". No Intel GPU has run this: the simulator runs its Thread IR, and the CPU its SPIR-V."""

import json
import re
import shutil
import struct
import subprocess
from functools import partial

import numpy as np
import pytest

import tileexplore as te
from support.fuzz import checks
from support.llvm.on_cpu import run_on_cpu
from support.llvm.xe_on_cpu import XeModule
from tests.analysis.reading import thorough_but
from tests.codegen.cuda import edges
from tests.codegen.cuda.test_elementwise import results
from tests.codegen.llvm import kernels
from tests.codegen.llvm.kernels import CALLS, check, whole
from tests.codegen.llvm.test_elementwise import printed, usual
from tests.codegen.llvm.test_nvptx import talkative
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.xe import build, spirv
from tileexplore.hardware.intel.chips import PVC
from tileexplore.runtime.reports import doctor

INTEL_GT = 205  # in an ELF header
OP_LINE, OP_FUNCTION_CALL, OP_LABEL = 8, 57, 248


def compiled_call(name):
    kernel, arguments, keywords = CALLS[name]()
    return kernel.compile(*arguments, **keywords, target="pvc")


def opcodes(assembly):
    return re.findall(r"(?m)^ +(?:\(\S+\) )?([\w.]+)", assembly)


@pytest.fixture
def no_ocloc(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("name", CALLS)
def test_a_call_runs_in_the_simulator(name):
    compiled = check(name, lambda compiled, arguments: compiled(*arguments), target="pvc")
    uses_dpas = name == "attention" or ("gemm" in name and name != "float32 gemm")
    assert ("dpas" in compiled.inspect_ir("thread")) == uses_dpas


@pytest.mark.parametrize("name", thorough_but(CALLS, "atomics", "bfloat16 gemm"))
def test_its_spirv_agrees_with_the_reference(x86, ocloc, name):
    check(name, partial(run_on_cpu, loader=XeModule), target="pvc")


@pytest.mark.thorough
def test_unsigned_bytes_have_a_dpas_of_their_own(x86, ocloc):
    kernel, (a, b, c), keywords = kernels.gemm(np.uint8, np.int32)
    compiled = kernel.compile(a, b, c, **keywords, target="pvc")
    run_on_cpu(compiled, (a, b, c), loader=XeModule)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
    assert a.max() > 127 and re.search(r"dpas.*:ub.*:ub", compiled.inspect_ir("xe"))


@pytest.mark.parametrize("dtype", usual("bfloat16"), ids=str)
def test_every_op_means_in_spirv_what_the_ir_says(x86, ocloc, dtype):
    inputs, (names, dtypes) = edges.operands(dtype), zip(*edges.cases(dtype), strict=True)
    outputs = results(XeModule(printed(dtype, "pvc")), dtype.name, inputs, dtypes)
    problems = [edges.problem(name, inputs, actual) for name, actual in zip(names, outputs, strict=True)]
    assert not any(problems), "\n".join(filter(None, problems))


@pytest.mark.parametrize("seed", thorough_but(range(40), 3, 4, 5))
def test_random_kernels(seed):
    program = checks.generate(seed, target="pvc")
    if compiled := checks.compile_program(program):
        checks.check(program, compiled, ["sim"])


@pytest.mark.skipif(not shutil.which("spirv-val"), reason="needs spirv-val: apt install spirv-tools")
@pytest.mark.parametrize("name", thorough_but(CALLS, "softmax"))
def test_khronos_validator_takes_the_module_with_our_additions(name):
    source = compiled_call(name).generated
    module = spirv.finished(tools.compiled(source, build.MACHINE, "object"), source.entry_names.values())
    done = subprocess.run(["spirv-val"], input=module, capture_output=True)
    assert not done.returncode, done.stderr.decode()


def test_spirv_needs_no_ocloc_and_each_call_in_it_has_its_python_line():
    source = compiled_call("int8 gemm").generated
    module = spirv.finished(tools.compiled(source, build.MACHINE, "object"))
    line, at_calls = None, []
    for opcode, *operands in spirv._instructions(tuple(np.frombuffer(module, "<u4").tolist())):
        line = operands[1] if opcode == OP_LINE else None if opcode == OP_LABEL else line
        at_calls += [line] * (opcode == OP_FUNCTION_CALL)
    assert len(at_calls) == len(re.findall(r"call .*matrix_mad", source.text)) > 0
    assert {source.origin("", line).text.strip()[:12] for line in at_calls} == {"acc = te.dot"}


@pytest.fixture(scope="module")
def default_gemm():
    return te.kernels.gemm.compile(*[te.spec((4096, 4096), te.float16)] * 3, target="pvc")


def test_the_default_gemm_has_no_predicted_conflict(default_gemm):
    assert [report.has_conflict for report in default_gemm.analysis.banks] == [False] * 4


def test_the_default_gemm_is_on_the_fast_path(ocloc, default_gemm):
    names = opcodes(default_gemm.inspect_ir("xe"))
    assert names.count("dpas.8x8") == 32
    assert {name for name in names if re.match(r"load\.ugm.*a64", name)} == {"load.ugm.d32x4.a64"}
    assert (default_gemm.resources.registers, default_gemm.resources.spill_bytes) == (256, 0)
    assert not [each for each in default_gemm.diagnostics if each.severity != "note"]


def test_the_assembly_keeps_the_source_lines(ocloc, default_gemm):
    lines = {loc.text.strip() for text, loc in default_gemm.code_lines("xe") if "dpas" in text}
    assert lines == {"acc = te.dot(a, b, acc, precision=precision)"}


def test_an_export_has_the_code_and_says_that_it_never_ran(ocloc, default_gemm, tmp_path):
    paths = default_gemm.export(tmp_path)
    assert [path.suffix for path in paths] == [".ll", ".spv", ".asm", ".bin", ".json"]
    described, code = json.loads(paths[-1].read_text()), paths[-2].read_bytes()
    (function,), (launch,) = described["functions"], described["example"]["launches"]
    assert struct.unpack_from("<H", code, 18) == (INTEL_GT,) and "never run" in described["caveat"]
    info = code.decode("latin-1")  # its .ze_info section is text
    assert re.search(rf"name: +{function['symbol']}\n", info) and re.search(r"grf_count: +256", info)
    assert re.search(rf"required_work_group_size: \[ {function['threads']}, 1, 1", info)
    assert re.search(rf"slm_size: +{function['static_shared_bytes']}\n", info)
    pointers = re.findall(r"arg_bypointer(?:\n.*){2}\n +arg_index: +(\d+)", info)
    addresses = {k for k, each in enumerate(launch["arguments"]) if isinstance(each, dict)}
    assert set(map(int, pointers)) == addresses and len(addresses) == 3


def test_only_a_kernel_that_would_spill_takes_the_large_register_file(ocloc):
    @te.kernel(warps=4)
    def two(X, Y):
        for _ in te.grid(1):
            x = te.load(X, (0,), (64 * 272,))
            te.store(Y, (0,), x - te.sum(x, 0))
        for i in te.grid(2):
            te.store(X, (64 * i,), te.load(Y, (1 + i,), (64,)))

    compiled = two.compile(*[te.spec((64 * 272,), te.float32)] * 2, target="pvc").finish()
    crowded, plain = compiled.ptxas_reports().values()
    assert (crowded.registers, plain.registers, plain.spill_bytes) == (256, 128, 0)
    (size,) = re.findall(r"spill size (\d+)", compiled.inspect_ir("xe"))
    assert crowded.spill_bytes == int(size) // 16 >= 4 * (272 - 256)
    assert any(each.message.startswith("IGC spills") for each in compiled.diagnostics)


def test_a_product_and_a_sum_round_apart_and_a_quotient_once(ocloc):
    @te.kernel
    def arithmetic(X, Y, *, divides):
        for _ in te.grid(1):
            x = te.load(X, (0,), (256,))
            te.store(Y, (0,), 3 / x if divides else x * x + x)

    tensors = [whole(256, dtype=np.float32)] * 2
    summed, divided = (
        arithmetic.compile(*tensors, divides=divides, target="pvc").inspect_ir("xe") for divides in (0, 1)
    )
    assert re.search(r"mul .*:f", summed) and not re.search(r"mad .*:f", summed)
    assert "math.invm" in divided  # the first step of IEEE's division


def shuffled(X, Y, *, how):
    for _ in te.grid(1):
        turned = te.load(X, (0, 0), (32, 32)).T
        if how == "twice":
            te.store(Y, (1, 0), turned)
        if how == "loop":
            for k in range(X.shape[0]):
                te.store(Y, (k, 0), turned)
        elif how == "atomic":
            te.atomic_add(Y, (0, 0), turned)
        else:
            te.store(X if how == "in place" else Y, (0, 0), turned)


@pytest.mark.parametrize("how", ["once", "twice", "loop", "atomic", "in place", "overlapping"])
def test_a_barrier_orders_global_memory_unless_no_two_accesses_can_meet(how):
    x, y = whole(2, 64, 64, dtype=np.float32)
    text = te.kernel(shuffled).compile(x, x[1:] if how == "overlapping" else y, how=how, target="pvc")
    semantics = re.findall(r"call .*ControlBarrier\w+\(i32 2, i32 2, i32 (\d+)", text.inspect_ir("llvm"))
    assert {bool(int(each) & 0x200) for each in semantics} == {how != "once"}


def test_a_locks_atomics_have_their_fences_in_the_machine_code(x86, ocloc):
    @te.kernel
    def locked(Total, Lock):
        for _ in te.grid(3):
            while te.atomic_cas(Lock, (0,), 0, 1, order="acquire") != 0:
                pass
            te.store(Total, (0,), te.load(Total, (0,), (64,)) + 1)
            te.atomic_xchg(Lock, (0,), 0, order="release")

    total, lock = np.zeros(64, np.float32), np.zeros(1, np.int32)
    compiled = locked.compile(total, lock, target="pvc")
    run_on_cpu(compiled, (total, lock), loader=XeModule)
    assert (total == 3).all() and not lock.any()
    steps = " ".join(re.findall(r"fence\.ugm|atomic_\w+|store\.slm|sync\.bar", compiled.inspect_ir("xe")))
    assert "atomic_icas fence.ugm store.slm" in steps and "sync.bar fence.ugm atomic_store" in steps


def test_a_meshs_flags_are_refused():
    @te.kernel
    def waiting(Flags):
        te.distributed.wait(Flags, 0, ">=", 1)

    with pytest.raises(te.CompileError, match=r"thread\.trap has no machine code on pvc"):
        waiting.compile(te.distributed.spec(1, te.uint64, 2), target="pvc").inspect_ir("llvm")


def test_what_has_no_machine_code_is_refused_by_name_at_its_line():
    x, y = whole(64, dtype=np.float32), np.zeros(64, np.float32)
    compiled = talkative.compile(x, y, target="pvc")
    compiled(x, y)
    with pytest.raises(te.CompileError, match=r"thread\.print has no machine code on pvc") as caught:
        compiled.inspect_ir("xe")
    assert "te.print(" in caught.value.loc.text


def test_without_ocloc_every_earlier_stage_works(no_ocloc):
    kernel, arguments, keywords = kernels.gemm(np.float16, BM=16, BN=32)
    compiled = kernel.compile(*arguments, **keywords, target="pvc")
    *earlier, last = compiled.stages
    assert all(map(compiled.inspect_ir, earlier)) and "matrix_mad_k16" in compiled.inspect_ir("llvm")
    assert compiled.resources.registers is None and compiled.resources.blocks_per_sm
    with pytest.raises(te.DeviceError, match="apt install intel-opencl-icd"):
        compiled.inspect_ir(last)
    with pytest.raises(doctor._Absent, match="apt install intel-opencl-icd"):
        doctor._route(compiled.codegen)


@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        ("echo 'error: no such device'; exit 3", te.CompileError, "no such device"),
        ("kill -SEGV $$", te.CompileError, "ended with -11"),
        ("exit 0", te.DeviceError, "no code or no assembly"),
    ],
)
def test_an_ocloc_that_fails_is_reported(no_ocloc, tmp_path, script, error, words):
    (tmp_path / "ocloc").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "ocloc").chmod(0o755)
    with pytest.raises(error, match=words):
        build.build(compiled_call("stepping").generated, PVC)
