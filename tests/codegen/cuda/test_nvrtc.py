"""Compiles hand-built Thread IR, and reads the real PTX and SASS."""

import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.codegen.cuda.programs import TRUE, Program, i32, warp_gemm, warpgroup_gemm
from tests.passes.running import thorough
from tileexplore import dtypes as dt
from tileexplore.codegen.cuda.listing import sass_lines
from tileexplore.codegen.cuda.nvrtc import compile_cuda, fingerprint
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.codegen.cuda.source import CudaSource
from tileexplore.errors import CompileError
from tileexplore.hardware.targets import names_in
from tileexplore.ir.core import Constant
from tileexplore.ir.ops.mesh import COMBINES
from tileexplore.ir.types import BOOL, I32, ArrayType, HandleType, ScalarType

pytestmark = pytest.mark.usefixtures("needs_nvrtc")


def compiled(module, target):
    """The binary and its SASS, which use no local memory and draw no remark."""
    source = to_cuda(module)
    binary = compile_cuda(source, target)
    (report,) = binary.reports.values()
    assert (report.spill_bytes, report.stack_bytes, binary.notes) == (0, 0, [])
    assert "warning" not in binary.log
    return binary, "\n".join(line.text for line in sass_lines(source, binary))


def opcodes(sass):
    return Counter(re.findall(r"\*/\s+(?:@\S+ )?([\w.]+)", sass))


@pytest.mark.parametrize(
    "target", [t if t in ("sm_80", "sm_86") else thorough(t) for t in names_in("nvidia")]
)
def test_the_warp_path_compiles_for_every_target(target):
    _, sass = compiled(warp_gemm(dt.float16 if target == "sm_86" else dt.bfloat16), target)
    counts = {
        name: sass.count(name) for name in ("HMMA.16816", "LDSM", "LDGSTS", "STG.E.128", "F2FP", "PRMT")
    }
    assert counts == {"HMMA.16816": 8, "LDSM": 4, "LDGSTS": 2, "STG.E.128": 4, "F2FP": 16, "PRMT": 0}


@pytest.mark.parametrize(("n", "a_in_registers"), [thorough(256, False), (176, True)])
def test_wgmma_stays_asynchronous(n, a_in_registers):
    _, sass = compiled(warpgroup_gemm(n, a_in_registers), "sm_90")
    counts = opcodes(sass)
    assert (counts[f"HGMMA.64x{n}x16.F32.BF16"], counts["WARPGROUP.ARRIVE"]) == (4, 1)
    for name in ("UTMALDG.2D", "UTMASTG.2D", "USETMAXREG", "TRYWAIT", "STSM", "ELECT"):
        assert name in sass


def test_ptxas_notes_are_kept():
    source = to_cuda(warpgroup_gemm(n=32))
    unbounded = replace(source, text=source.text.replace("__launch_bounds__(384, 1)", ""))
    (note,) = compile_cuda(unbounded, "sm_90").notes
    assert "setmaxnreg" in note


def test_spills_are_reported():
    p = Program()
    X = p.param("X")
    x = p.load(X, 96, dt.float32, vector=4)
    p.effect("bar.sync", id=0, threads=1024)
    p.store(X, x, vector=4)
    (report,) = compile_cuda(to_cuda(p.module(threads=1024)), "sm_80").reports.values()
    assert report.registers <= 64
    assert min(report.spill_bytes, report.stack_bytes) >= 4 * (96 - 64)


@pytest.mark.parametrize("target", ["sm_80", thorough("sm_120")])
def test_each_vector_access_is_one_instruction(target):
    p = Program()
    X, shared, expected = p.param("X"), p.param("shared", I32), Counter()
    mask = p.arith("lt", p.value("thread.id", I32), 5)
    for dtype, size in itertools.product(
        [dt.bool, dt.float8_e5m2, dt.bfloat16, dt.int32, dt.float64], range(5)
    ):
        if vector := 2**size // dtype.itemsize:
            p.store(shared, p.load(X, vector, dtype, vector, mask), vector, space="shared")
            p.effect("bar.sync", id=0, threads=128)
            p.store(
                X, p.load(p.arith("xor", shared, 16), vector, dtype, vector, space="shared"), vector, mask
            )
            expected[[".U8", ".U16", "", ".64", ".128"][size]] += 1
    counts = opcodes(compiled(p.module(), target)[1].replace(".S8", ".U8"))
    for name in ("LDG.E", "STG.E", "LDS", "STS"):
        assert {width: counts[name + width] for width in expected} == expected, name


def test_masked_copies_of_narrow_elements_neither_branch_nor_repack():
    p = Program()
    X, thread = p.param("X"), p.value("thread.id", I32)
    mask = p.arith("lt", p.iota(4, 32, dt.int32), thread)
    p.store(p.param("Y"), p.load(X, 32, dt.bfloat16, 8, mask), 8, mask)
    _, sass = compiled(p.module(), "sm_90")
    assert len(re.findall(r"@!?P\d LDG.E.128", sass)) == sass.count("STG.E.128") == 4
    assert "BRA" not in sass
    assert "PRMT" not in sass


@pytest.mark.parametrize("dtype", [dt.float16, dt.bfloat16], ids=str)
def test_16_bit_arithmetic_avoids_the_slow_conversion(dtype):
    p = Program()
    X = p.param("X")
    x = p.load(X, 8, dtype, 8)
    p.store(X, p.arith("add", p.arith("mul", x, 3.0), x), 8)
    _, sass = compiled(p.module(), "sm_90")
    assert "F2FP" in sass
    assert "F2F." not in sass


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_atomics_are_native_where_they_can_be(target):
    p = Program()
    addresses = {"global": p.param("X"), "shared": p.param("shared", I32)}
    for dtype in dt.ALL:
        data = p.load(addresses["global"], 1, dtype)
        for (space, address), combine in itertools.product(addresses.items(), ["add", "min", "max"]):
            p.effect(f"red.{space}", address, TRUE, data, combine=combine)
    ptx = compile_cuda(to_cuda(p.module()), target).ptx
    native = {"add.f32", "add.f64", "add.u32", "add.u64", "add.noftz.f16"}
    native |= {f"{how}.{type}" for how in ("min", "max") for type in ("s32", "u32", "s64", "u64")}
    native |= {"add.noftz.bf16"} if target == "sm_90" else set()
    for space in addresses:
        found = re.findall(rf"red\.{space}\.(\S+)", ptx)
        assert set(found) == native
        assert len(found) + ptx.count(f"atom.{space}.cas") >= 3 * len(dt.ALL)


def test_flags_take_their_order_scope_and_sign_into_ptx():
    p, expected = Program(), []
    at = p.param("flags")
    for dtype, order, scope, spelt in [
        (dt.int32, "acq_rel", "system", "acq_rel.sys"),
        (dt.uint32, "relaxed", "block", "relaxed.cta"),
        (dt.int64, "release", "gpu", "release.gpu"),
        (dt.uint64, "acquire", "system", "acquire.sys"),
    ]:
        value, old, bits = Constant(7, dtype), Constant(5, dtype), 8 * dtype.itemsize
        sign = "s" if dtype.kind == "int" else "u"
        forms = {"set": "exch.b", "add": "add.u", "min": f"min.{sign}", "max": f"max.{sign}"}
        for combine in COMBINES:
            p.value(
                "atomic.update", ScalarType(dtype), at, value, old, combine=combine, order=order, scope=scope
            )
            expected.append(f"atom.{spelt}.global.{forms.get(combine, f'{combine}.b')}{bits}")
        p.effect("atomic.store", at, value, order="release", scope=scope)
        p.value("atomic.load", ScalarType(dtype), at, order="acquire", scope=scope)
        p.effect("fence", scope=scope)
        reach = spelt.partition(".")[2]
        expected += [f"st.release.{reach}.global.b{bits}", f"ld.acquire.{reach}.global.b{bits}"]
        expected.append(f"fence.acq_rel.{reach}")
    ptx = compile_cuda(to_cuda(p.module()), "sm_80").ptx
    assert re.findall(r"\b(?:atom|st|ld(?!\.param)|fence)\.[\w.]+", ptx) == expected
    for operands in re.findall(r"cas\.b\d+ \S+ \S+ (\S+), (\S+);", ptx):
        assert [re.search(rf"mov\.\w+\s+{name}, (\d+);", ptx)[1] for name in operands] == ["5", "7"]


@pytest.mark.parametrize("target", ["sm_80", thorough("sm_100")])
def test_shuffles_and_barriers_compile_without_hopper(target):
    p = Program()
    X, shared = p.param("X"), p.value("thread.shared_base", I32)
    for dtype, mode in zip(dt.ALL, itertools.cycle(["xor", "index"])):
        data = p.load(X, 1, dtype)
        p.store(X, p.value("shfl.sync", data.type, data, p.value("thread.block_count", I32), mode=mode))
    with p.when(p.value("thread.elect", BOOL)):
        p.effect("mbarrier.init", shared, count=1)
        p.effect("fence.proxy.async")
        p.effect("mbarrier.arrive", shared)
    p.effect("bar.warp.sync")
    p.effect("mbarrier.wait", shared, i32(0))
    for size in (4, 8, 16):
        p.effect("cp.async", shared, X, p.arith("lt", X, 0), i32(size), bytes=size)
    ptx = compiled(p.module(), target)[0].ptx
    assert ptx.count("shfl.sync") == sum(max(dtype.itemsize // 4, 1) for dtype in dt.ALL)
    assert re.findall(r"@p cp\.async\.(c.)", ptx) == ["ca", "ca", "cg"]


def test_every_form_of_matrix_move_and_tma_compiles():
    p = Program()
    shared, tensor_map = p.param("shared", I32), p.param("A", HandleType("tensor_map"))
    for count, transpose in itertools.product([1, 2, 4], [False, True]):
        data = p.value("ldmatrix", ArrayType(2 * count, dt.float16), shared, count=count, transpose=transpose)
        p.effect("stmatrix", shared, data, count=count, transpose=transpose)
    for rank in range(1, 6):
        p.effect("cp.bulk.load", shared, tensor_map, shared, *map(i32, range(rank)))
        p.effect("cp.bulk.store", shared, tensor_map, *map(i32, range(rank)))
    counts = opcodes(compiled(p.module(), "sm_90")[1])
    for family, forms in {"LDSM": 6, "STSM": 6, "UTMALDG": 5, "UTMASTG": 5}.items():
        assert sum(name.startswith(family) for name in counts) == forms


def test_an_instruction_that_the_target_lacks_is_an_error():
    with pytest.raises(CompileError, match=r"(?s)rejected this kernel for sm_80.*sm_90"):
        compile_cuda(to_cuda(warpgroup_gemm(n=16)), "sm_80")


def test_an_error_in_the_text_cites_the_python_line():
    source = to_cuda(warp_gemm())
    with pytest.raises(CompileError, match="no_such") as caught:
        compile_cuda(replace(source, text=source.text.replace("mma_m16n8k16", "no_such")), "sm_80")
    assert caught.value.loc.line == 5


def test_the_standalone_text_needs_no_header_and_compiles_in_a_thread():
    text = to_cuda(warp_gemm()).standalone()
    assert "#include" not in text
    alone = CudaSource(text.replace("#line", "//"), {}, [None] * len(text.splitlines()), {})
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(compile_cuda, [alone, to_cuda(warp_gemm())], ["sm_80"] * 2)
    assert first.reports == second.reports != {}


def test_the_fingerprint_follows_code_target_and_headers_but_not_the_cell(monkeypatch):
    source = to_cuda(warp_gemm())
    key = fingerprint(source, "sm_80")
    assert key == fingerprint(to_cuda(warp_gemm(file="Cell In[9]")), "sm_80")
    assert key != fingerprint(source, "sm_86")
    assert key != fingerprint(to_cuda(warp_gemm(dt.float16)), "sm_80")
    monkeypatch.setattr("tileexplore.codegen.cuda.source._header", lambda name: "// edited")
    assert key != fingerprint(source, "sm_80")
