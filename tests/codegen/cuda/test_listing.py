import os
import sys

import pytest

from tests.codegen.cuda.programs import Program, warp_gemm, warpgroup_gemm
from tileexplore import dtypes as dt
from tileexplore.codegen.cuda.listing import ptx_lines, sass_lines
from tileexplore.codegen.cuda.nvrtc import Binary, compile_cuda
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.errors import DeviceError, Location

pytestmark = pytest.mark.usefixtures("needs_nvrtc")


def listings(module, target):
    source = to_cuda(module)
    binary = compile_cuda(source, target)
    return ptx_lines(source, binary), sass_lines(source, binary)


def lines_of(listing, word):
    return {loc and loc.line for text, loc in listing if word in text}


def test_instructions_from_headers_belong_to_the_python_line_that_called_them():
    ptx, sass = listings(warp_gemm(), "sm_80")
    for line, in_ptx, in_sass in [
        (4, "cp.async.cg", "LDGSTS"),
        (5, "mma.sync", "HMMA"),
        (6, "st.global", "STG"),
    ]:
        assert lines_of(ptx, in_ptx) == lines_of(sass, in_sass) == {line}
    assert {loc.file for _, loc in ptx + sass if loc} == {"Cell In[3]"}
    text = "\n".join(text for text, _ in ptx + sass)
    for noise in (".loc", ".file", ".debug", "inline asm", "//##", os.getcwd(), ".cuh"):
        assert noise not in text


def test_instructions_that_ptxas_leaves_unmarked_are_placed_too():
    ptx, sass = listings(warpgroup_gemm(n=32, a_in_registers=True), "sm_90")
    assert lines_of(ptx, "wgmma.mma_async") == lines_of(sass, "HGMMA") == {5}
    waits = [loc.line for text, loc in sass if "TRYWAIT" in text]
    assert waits.count(1) == waits.count(5) > 0  # the producer's and the consumers'


def test_each_call_of_a_helper_keeps_its_call_site():
    p = Program()
    X = p.param("X")
    x = p.load(X, 1, dt.float32)
    for line, file, name in [(7, "a.py", "math.exp2"), (8, "a.py", "math.floor"), (8, "b.py", "math.ceil")]:
        p.at(line)
        p.loc = Location(file, 2, function="helper", caller=p.loc)
        x = p.arith(name, x, called="x")
    p.store(X, x)
    ptx, sass = listings(p.module(), "sm_90")
    for listing, words in [(ptx, ["ex2", "cvt.rmi", "cvt.rpi"]), (sass, ["EX2", "FLOOR", "CEIL"])]:
        places = [(loc.file, loc.line, loc.caller.line) for text, loc in listing for w in words if w in text]
        assert places == [("a.py", 2, 7), ("a.py", 2, 8), ("b.py", 2, 8)]


def test_neighbouring_calls_of_one_header_function_keep_their_own_lines():
    p = Program()
    X = p.param("X")
    x = p.load(X, 1, dt.float32, called="x")
    for line in (2, 3, 4):
        p.at(line)
        p.store(p.arith("add", X, 64 * line), x)
    _, sass = listings(p.module(), "sm_90")
    assert [loc.line for text, loc in sass if "STG" in text] == [2, 3, 4]


def test_a_missing_or_failing_nvdisasm_is_a_device_error(monkeypatch):
    source, binary = to_cuda(Program().module()), Binary(b"not a cubin", "", "")
    with pytest.raises(DeviceError, match="nvdisasm failed"):
        sass_lines(source, binary)
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DeviceError, match=r"pip install .*nvidia-cuda-nvdisasm"):
        sass_lines(source, binary)
