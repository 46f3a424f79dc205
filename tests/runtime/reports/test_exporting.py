import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from support.llvm.on_cpu import CpuModule
from tests.codegen.llvm.conftest import x86  # noqa: F401
from tests.codegen.llvm.kernels import CALLS

pytest.importorskip("llvmlite")
AMDGPU, GFX942 = 224, 0x4C  # in an ELF header


def exported(folder, target="gfx942"):
    kernel, arguments, keywords = CALLS["gemm"]()
    compiled = kernel.compile(*arguments, **keywords, target=target)
    paths = compiled.export(folder)
    return compiled, arguments, json.loads(paths[-1].read_text())


def test_the_description_alone_is_enough_to_launch(x86, tmp_path):  # noqa: F811
    compiled, (a, b, c), described = exported(tmp_path / "new" / "folder")
    (function,), (launch,) = described["functions"], described["example"]["launches"]
    addresses = {"A": a.ctypes.data, "B": b.ctypes.data, "C": c.ctypes.data}
    given = [
        np.dtype(argument["type"]).type(addresses[value["address"]] if isinstance(value, dict) else value)
        for argument, value in zip(function["arguments"], launch["arguments"], strict=True)
    ]
    CpuModule(compiled.generated).launch(launch["function"], given, launch["blocks"], function["threads"])
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    assert described["version"] == 1 and "never run" in described["caveat"]


def test_the_code_object_is_for_the_chip_and_has_the_arguments_where_they_are_said_to_be(tmp_path):
    (function,) = exported(tmp_path)[2]["functions"]
    code, assembly = (tmp_path / "gemm.o").read_bytes(), (tmp_path / "gemm.s").read_text()
    assert struct.unpack_from("<H", code, 18) == (AMDGPU,) and code[48] == GFX942
    assert f"{function['symbol']}.kd".encode() in code
    assert [each["offset"] for each in function["arguments"]] == [
        int(offset) for offset in re.findall(r"\.offset: +(\d+)", assembly)
    ]
    assert f".group_segment_fixed_size: {function['static_shared_bytes']}\n" in assembly


def test_with_a_linker_it_is_linked(tmp_path, monkeypatch):
    if not (linkers := sorted(Path("/usr/lib").glob("llvm-*/bin/ld.lld"))) or "llvm-14" in str(linkers[-1]):
        pytest.skip("needs Debian's lld-15 or later")
    monkeypatch.setenv("PATH", str(linkers[-1].parent))
    assert "gemm.hsaco" in exported(tmp_path)[2]["files"]
    assert struct.unpack_from("<HH", (tmp_path / "gemm.hsaco").read_bytes(), 16) == (3, AMDGPU)  # shared


def test_it_replaces_its_own_files_and_no_others(tmp_path):
    (tmp_path / "gemm.s").write_text("mine")
    with pytest.raises(te.ArgumentError, match=r"gemm\.s' is not of an earlier export"):
        exported(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("gemm.s", "mine")]
    (tmp_path / "gemm.s").rename(tmp_path / "gemm.txt")
    exported(tmp_path)
    files = exported(tmp_path, "sm_90")[2]["files"]
    assert {path.name for path in tmp_path.iterdir()} == {*files, "gemm.launch.json", "gemm.txt"}
    with pytest.raises(te.ArgumentError, match="cannot write to"):
        exported(tmp_path / "gemm.txt")
