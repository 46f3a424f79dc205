"""LLVM IR to AMD's assembly, what LLVM says of it there, and the code object."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tileexplore.codegen.cuda.source import Line
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.amdgcn.family import Amdgcn
from tileexplore.codegen.llvm.printer import to_llvm
from tileexplore.codegen.llvm.source import LlvmSource
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

CODE_OBJECT_VERSION = 5  # which ROCm loads from 6.0 on
_DETAILS = {"vgprs": "NumVgprs", "agprs": "NumAgprs", "sgprs": "TotalNumSgprs", "waves_per_simd": "Occupancy"}


class Report(NamedTuple):
    registers: int  # VGPRs and AGPRs, which share one file
    spill_bytes: int  # of scratch memory. A spill to an AGPR or to a VGPR's lane costs none
    details: dict[str, int]


@dataclass(frozen=True)
class Assembly:
    text: str

    @property
    def reports(self) -> dict[str, Report]:
        """By symbol, from the comments after each kernel."""
        found = {}
        for section in self.text.split("\t.amdhsa_kernel ")[1:]:
            said = dict(reversed(re.findall(r"(?m)^; (\w+): (\d+)$", section)))
            details = {name: int(said[key]) for name, key in _DETAILS.items()}
            found[section.partition("\n")[0]] = Report(
                int(said["TotalNumVgprs"]), int(said["ScratchSize"]), details
            )
        return found

    @property
    def notes(self) -> list[str]:
        return []


def emit(module: Op, target: Target) -> LlvmSource:
    return to_llvm(module, target, Amdgcn())


def _machine(target: Target) -> tools.Machine:
    return tools.Machine(
        Amdgcn.triple, target.name, "", (f"-amdhsa-code-object-version={CODE_OBJECT_VERSION}",)
    )


def fingerprint(source: LlvmSource, target: Target) -> str:
    return tools.fingerprint(source, _machine(target))


def build(source: LlvmSource, target: Target) -> Assembly:
    return Assembly(tools.compiled(source, _machine(target)).decode(errors="replace"))


def files(source: LlvmSource, assembly: Assembly, target: Target) -> dict[str, bytes]:
    """A runtime loads only a linked code object. llvmlite has no linker; ROCm has, and lld 15 will do."""
    found = {".s": assembly.text.encode(), ".o": tools.compiled(source, _machine(target), "object")}
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")
    if linker := shutil.which("ld.lld", path=rocm) or shutil.which("ld.lld"):
        with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
            Path(directory, "kernel.o").write_bytes(found[".o"])
            command = [linker, "-shared", "kernel.o", "-o", "kernel.hsaco"]
            if not subprocess.run(command, cwd=directory, capture_output=True).returncode:
                found[".hsaco"] = Path(directory, "kernel.hsaco").read_bytes()
    return found


def lines(source: LlvmSource, assembly: Assembly) -> Iterator[Line]:
    """Labels, instructions and each kernel's resources, without the assembler's directives."""
    loc = None
    code = assembly.text.partition("\t.amdgpu_metadata")[0]
    for raw in re.sub(r"\n +; ([ =>]*(in Loop|This|Parent))", r", \1", code).splitlines():  # a label's loop
        text = re.sub(r"\s+", " ", raw.strip())
        if place := re.match(r"\.loc \d+ (\d+)", text):
            loc = source.origin("", int(place[1]))
        elif re.match(r"\t[a-z]", raw):
            yield Line(f"    {text.partition(' ;')[0]}", loc)
        elif re.match(r"\.LBB|; %bb", raw):
            yield Line(text)
        elif raw.partition(":")[0] in source.entry_names.values():
            yield Line(f"{raw.partition(':')[0]}:")
        elif re.match(r"; (\w*Num[SVA]gprs|ScratchSize|LDSByteSize|Occupancy):", raw):
            yield Line(text)
