import json
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from support.llvm.on_cpu import CpuModule
from tests.codegen.llvm.conftest import x86  # noqa: F401
from tests.codegen.llvm.kernels import CALLS
from tileexplore.codegen.cuda.listing import disassemble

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


def test_a_file_that_was_edited_since_is_the_users(tmp_path):
    compiled = te.kernels.add.compile(*[te.spec((64, 64), te.float32)] * 3, target="sm_80")
    paths = compiled.export(tmp_path)
    (tmp_path / "add.cu").write_text("mine now")
    with pytest.raises(te.ArgumentError, match=r"add\.cu' .* was edited since"):
        compiled.export(tmp_path)
    assert (tmp_path / "add.cu").read_text() == "mine now" and all(path.exists() for path in paths)


def test_no_file_tells_of_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEEXPLORE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "confidential").mkdir()
    monkeypatch.chdir(tmp_path / "confidential")
    compiled = te.kernels.add.compile(*[te.spec((64, 64), te.float32)] * 3, BM=2, BN=32, target="sm_80")
    assert not [path for path in compiled.export("out") if b"confidential" in path.read_bytes()]
    written = replace(compiled.binary, cubin=Path("out/add.cubin").read_bytes())
    assert b"confidential" in compiled.binary.cubin
    assert disassemble(written, "--print-code") == disassemble(compiled.binary, "--print-code")
