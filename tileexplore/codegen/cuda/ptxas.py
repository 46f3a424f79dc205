"""Assembles PTX text with ptxas."""

from __future__ import annotations

import functools
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.errors import CompileError, Location
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target

_MOST_ERRORS = 8
_TIME_LIMIT = 120  # seconds


def assemble(
    program: str,
    ptx: str,
    target: Target,
    flags: Sequence[str] = (),
    origin: Callable[[int], Location | None] = lambda line: None,
) -> Binary:
    is_specific = re.search(rf"(?m)^\s*\.target\s+{target.name}a\b", ptx)
    chip = f"{target.name}a" if is_specific else chips.architecture(target)
    command = [program, "-lineinfo", "-v", *flags, f"--gpu-name={chip}", "kernel.ptx", "-o", "kernel.cubin"]
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        Path(directory, "kernel.ptx").write_bytes(ptx.encode(errors="replace"))
        try:
            done = subprocess.run(command, cwd=directory, capture_output=True, timeout=_TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise CompileError(f"ptxas took over {_TIME_LIMIT} s, and was stopped") from None
        log = (done.stdout + done.stderr).decode(errors="replace")
        if not done.returncode:
            return Binary(Path(directory, "kernel.cubin").read_bytes(), ptx, log)
    errors = re.findall(r"(?m)^ptxas (?:\S+, line (\d+); )?(?:error|fatal) *: (.*)", log)[:_MOST_ERRORS]
    details = "".join(f"\n  {f'line {line}: ' * bool(line)}{text}" for line, text in errors)
    loc = next((origin(int(line)) for line, _ in errors if line), None)
    raise CompileError(f"ptxas rejected this kernel for {target.name}:{details or ' ' + log[:400]}", loc)


@functools.cache
def version(program: str) -> str:
    said = subprocess.run([program, "--version"], capture_output=True).stdout.decode(errors="replace")
    return found[1] if (found := re.search(r"\bV([\d.]+)", said)) else said


def static_shared_bytes(binary: Binary, symbol: str) -> int:
    own = binary.log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry")[0]
    return int(found[1]) if (found := re.search(r"(\d+) bytes smem", own)) else 0
