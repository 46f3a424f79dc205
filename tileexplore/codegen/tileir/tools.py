"""Runs NVIDIA's assembler and disassembler for CUDA Tile IR."""

from __future__ import annotations

import functools
import hashlib
import platform
import re
import subprocess
import tempfile
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from tileexplore.codegen.cuda import listing
from tileexplore.codegen.cuda.source import Line
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.codegen.tileir.cubin import Cubin
from tileexplore.codegen.tileir.dialect import VERSION
from tileexplore.errors import CompileError, DeviceError
from tileexplore.hardware.target import Target

if TYPE_CHECKING:
    from tileexplore.codegen.tileir.source import TileIrSource

INSTALL = 'pip install "tileexplore[tileir]"'
_FLAGS = ("--lineinfo", "--remarks=all")
_TIME_LIMIT = 120  # seconds
_MOST_ERRORS = 4


def _program(name: str) -> str:
    if not (found := find_program(name)):
        raise DeviceError(f'codegen="tileir" needs {name}, which was not found: {INSTALL}')
    return found


@functools.cache
def _version_of(program: str) -> str:
    said = subprocess.run([program, "--version"], capture_output=True).stdout.decode(errors="replace")
    found = re.search(r"\bV((\d+)\.(\d+)[\d.]*)", said)
    if not found or (int(found[2]), int(found[3])) < VERSION:
        wanted, own = ".".join(map(str, VERSION)), found[1] if found else "of no known version"
        raise DeviceError(
            f'codegen="tileir" needs tileiras {wanted} or later, but {program} is {own}: {INSTALL}'
        )
    return found[1]


def version() -> str:
    return _version_of(_program("tileiras"))


def _run(name: str, bytecode: bytes, *flags: str) -> tuple[bool, str, bytes]:
    """Whether it succeeded, what it said, and the cubin if it wrote one."""
    version()
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        Path(directory, "kernel.tilebc").write_bytes(bytecode)
        command, cubin = [_program(name), *flags, "kernel.tilebc"], Path(directory, "kernel.cubin")
        try:
            done = subprocess.run(command, cwd=directory, capture_output=True, timeout=_TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise CompileError(
                f"{name} took over {_TIME_LIMIT} s, and was stopped: use smaller tiles"
            ) from None
        said = (done.stdout + done.stderr).decode(errors="replace")
        return not done.returncode, said, cubin.read_bytes() if cubin.exists() else b""


def disassemble(bytecode: bytes) -> str:
    is_done, said, _ = _run("tileirdisasm", bytecode, "--print-debug-info")
    if not is_done:
        raise CompileError(f"tileirdisasm rejected this kernel: {said[:400]}")
    return said


def build(source: TileIrSource, target: Target) -> Cubin:
    is_done, said, cubin = _run(
        "tileiras", source.bytecode, *_FLAGS, f"--gpu-name={target.name}", "-o", "kernel.cubin"
    )
    if is_done:
        return Cubin(cubin, said)
    errors = re.findall(r"(?m)^(?:.*?:(\d+):\d+\W*)?.*?error *: (.*)", said)[:_MOST_ERRORS]
    details = "".join(f"\n  {text[:300]}" for _, text in errors) or f" {said[:400]}"
    loc = next((source.origin("", int(line)) for line, _ in errors if line), None)
    if any(entry.hints for entry in source.entries):
        details += "\nIt may fail to follow a hint: try without warps= and cluster="
    raise CompileError(f"tileiras rejected this kernel for {target.name}:{details}", loc)


def fingerprint(source: TileIrSource, target: Target) -> str:
    """A cubin holds code for the host too, which makes its tensor maps."""
    settings = repr(("tileiras", version(), _FLAGS, target.name, platform.system(), platform.machine()))
    return hashlib.sha256(settings.encode() + source.bytecode).hexdigest()


def sass_lines(source: TileIrSource, binary: Cubin) -> list[Line]:
    """In the order of the source's entries."""
    lines = listing.located_sass(binary, "--print-line-info", dict(enumerate(source.cited, 1)))
    parts = (list(part) for has_text, part in groupby(lines, lambda line: bool(line.text)) if has_text)
    functions = {part[0].text: part for part in parts}
    return [line for entry in source.entries for line in (Line(""), *functions[f"{entry.symbol}:"])][1:]


def files(source: TileIrSource, binary: Cubin, target: Target) -> dict[str, bytes]:
    return {".tilebc": source.bytecode, ".cubin": binary.cubin}
