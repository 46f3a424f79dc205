import re

import pytest

from tests.codegen.cuda.programs import Program, module_of, warp_gemm, warpgroup_gemm
from tileexplore import dtypes as dt
from tileexplore.codegen.cuda.nvrtc import compile_cuda
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.codegen.cuda.writer import PRINTERS
from tileexplore.errors import CompileError, Location
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops import mesh, thread
from tileexplore.ir.types import I32


def test_every_op_of_a_thread_has_a_printer():
    declared = (info.name for info in (*thread.OPS, *mesh.THREAD_OPS))
    names = {name for name in declared if not name.startswith("host.")} - {"thread.func", "mfma", "dpas"}
    assert set(PRINTERS) == names | set(ELEMENTWISE) | {"scf.for", "scf.if", "scf.while"}


def test_an_op_of_another_stage_is_refused():
    p = Program()
    p.value("host.resident_blocks", I32, function="probe")
    with pytest.raises(CompileError, match=r"expected an op that a thread runs, got host\.resident_blocks"):
        to_cuda(p.module())


@pytest.mark.parametrize("build", [warp_gemm, warpgroup_gemm])
def test_the_accumulator_is_one_variable_and_addresses_are_none(build):
    text = to_cuda(build()).text
    assert re.findall(r"\b(float|int|i64) (\w+)\[", text) == [("float", "acc")]


def test_an_epilogue_is_one_loop():
    (line,) = (line for line in to_cuda(warp_gemm()).text.splitlines() if "te::max" in line)
    assert "te::round_pair" in line
    assert "acc[r] * 2.0f" in line


def test_work_is_not_moved_into_a_loop_or_past_a_barrier():
    p = Program()
    X = p.param("X")
    x = p.load(X, 4, dt.float32, called="x")
    swizzled, root = p.arith("xor", X, p.iota(4, 16)), p.arith("math.sqrt", x)
    p.loop((0, 9, 1), [], lambda _: p.store(X, swizzled))
    power = p.arith("math.exp", x)
    p.effect("bar.sync", id=0, threads=128)
    p.store(X, p.arith("add", root, power))
    text = to_cuda(p.module()).text
    assert max(text.index("^"), text.index("sqrtf")) < text.index("unroll 1")
    assert text.index("expf") < text.index("bar_sync")


def test_only_the_headers_and_wrappers_in_use_are_there():
    source = to_cuda(warpgroup_gemm(n=64))
    assert re.findall(r"void (wgmma_\w+)", source.text) == ["wgmma_m64n64k16_bf16_ss"]
    assert not {"tileexplore/fp8.cuh", "tileexplore/atomic.cuh"} & set(source.headers())
    assert list(to_cuda(Program().module()).headers()) == ["tileexplore/base.cuh"]


def test_the_text_does_not_depend_on_the_file():
    cell, file = (to_cuda(warp_gemm(file=name)) for name in ("Cell In[3]", '/tmp/x"\n#error 1.py'))
    assert cell.text == file.text
    assert '#line 5 "gemm"' in cell.text
    lines = dict(zip(cell.text.splitlines(), cell.locations, strict=True))
    (loc,) = (loc for line, loc in lines.items() if "mma_m16n8k16" in line)
    assert (loc.file, loc.line) == ("Cell In[3]", 5)


@pytest.mark.usefixtures("needs_nvrtc")
def test_any_name_and_any_source_text_compile():
    names = "int threadIdx NULL te r c t0 f16 __device__ _ größe θ λ 变量 x x x_1 sqrtf"
    names += " cudaStreamDefault TE_DEVICE STD"
    functions = []
    for kernel in ("exp", "main", "größe", "grosse", "a.b", "a_b", "1", ""):
        p = Program(kernel)
        X = p.param("class")
        total = p.load(X, 2, dt.float32, called="int")
        for line, name in enumerate(names.split() if kernel == "exp" else ["x"], 2):
            text = ["x = 1 + \\", "*/ é\n#error 1", "??/", "\\ \r\u2028"][line % 4]
            p.loc = Location("a.py", line, function='f"\n#error 2', text=text)
            total = p.arith("add", p.arith("math.sqrt", total, called=name), total)
        p.store(X, total)
        functions.append(p.function(buffers=(("a\n#error 3", 0, 0),)))
    source = to_cuda(module_of(*functions))
    binary = compile_cuda(source, "sm_80")
    assert len(binary.reports) == len(functions)
    assert set(binary.reports) == set(source.entry_names.values())
    assert binary.ptx.count("sqrt.rn.f32") == 2 * (len(names.split()) + len(functions) - 1)
    assert "float theta[2]" in source.text
