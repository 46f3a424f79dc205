"""Runs ocloc, Intel's offline compiler, which needs no GPU."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tileexplore.errors import CompileError, DeviceError

INSTALL = "apt install intel-opencl-icd (on Debian 12; elsewhere the package may be intel-ocloc)"
TESTED = "22.43"
# Without it, a float32 quotient may be 2.5 ulp off, and a square root 3.
OPTIONS = "-cl-fp32-correctly-rounded-divide-sqrt"


class Output(NamedTuple):
    code: bytes  # an ELF file, in the format that Intel calls zebin
    assembly: dict[str, str]  # by symbol


def program() -> str:
    if not (found := shutil.which("ocloc")):
        raise DeviceError(f"machine code for Intel's GPUs needs ocloc on the PATH: {INSTALL}")
    return os.path.abspath(found)


def run(module: bytes, device: str, folder: Path) -> None:
    """Leaves the code in `folder`, with a dump of each stage of IGC, the compiler behind ocloc."""
    (folder / "kernel.spv").write_bytes(module)
    command = [program(), "compile", "-spirv_input", "-file", "kernel.spv", "-device", device]
    command += ["-options", OPTIONS, "--format", "zebin", "-output", "kernel", "-out_dir", "out"]
    # The user's own settings of IGC would change the code, and not the name that it is cached under.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("IGC_")}
    environment |= {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": "."}
    environment["IGC_DisableRecompilation"] = (
        "1"  # its second try after a spill forgets the large register file
    )
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
        said = [line.strip() for line in lines if not re.match("$|Compilation from IR|Command was", line)]
        details = "".join(f"\n  {line[:200]}" for line in said[:6]) or f" it ended with {done.returncode}"
        raise CompileError(f"ocloc rejected this kernel for {device}:{details}")


def compiled(module: bytes, device: str) -> Output:
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        run(module, device, folder := Path(directory))
        code, assembly = b"".join(file.read_bytes() for file in folder.glob("out/*.bin")), {}
        for dump in folder.glob("*.dat"):
            if dump.read_bytes() in code:  # so that the figures are never those of another attempt
                text = dump.with_suffix(".asm").read_text(encoding="utf-8", errors="replace")
                assembly[text.split(maxsplit=2)[1]] = text
    return Output(code, assembly)


@functools.cache
def version(path: str) -> str:
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        subprocess.run([path, "query", "OCL_DRIVER_VERSION"], cwd=directory, capture_output=True)
        if not (answer := Path(directory, "OCL_DRIVER_VERSION")).exists():
            raise DeviceError(f"{path} does not give its version. To install it again: {INSTALL}")
        return answer.read_text(encoding="utf-8").strip("\0 \n")
