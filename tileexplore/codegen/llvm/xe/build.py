"""LLVM IR to SPIR-V, then to Xe's machine code, and what Intel's compiler says of it in its assembly."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tileexplore.codegen.cuda.source import Line
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.printer import to_llvm
from tileexplore.codegen.llvm.source import LlvmSource
from tileexplore.codegen.llvm.xe import ocloc, ordering, spirv  # noqa: F401
from tileexplore.codegen.llvm.xe.family import Xe
from tileexplore.errors import DeviceError
from tileexplore.hardware.intel.instructions import LANES
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

# IGC optimises for itself, and does not read all that LLVM's own passes make.
MACHINE = tools.Machine(
    Xe.triple, "", "", ("-spirv-ext=+SPV_INTEL_subgroups,+SPV_EXT_shader_atomic_float_add",), optimises=False
)


class Report(NamedTuple):
    registers: int  # that the kernel is given, which is 128 or 256. IGC does not say how few would do
    spill_bytes: int  # a lane's share of its sub-group's
    details: dict[str, int]


def _report(assembly: str) -> Report:
    def figure(name: str) -> int:
        return int(found[1]) if (found := re.search(rf"(?m)^//\.{name}(\d+)", assembly)) else 0

    registers, spilled = figure("thread_config numGRF="), figure("spill size ")
    return Report(registers, -(-spilled // LANES), {"instructions": figure("instCount ")})


@dataclass(frozen=True)
class Zebin:
    code: bytes
    spirv: bytes
    text: str  # each kernel's assembly

    @property
    def reports(self) -> dict[str, Report]:
        """By symbol."""
        return {part.split()[0]: _report(part) for part in re.split(r"(?m)^//\.kernel ", self.text)[1:]}

    @property
    def notes(self) -> list[str]:
        return []


def emit(module: Op, target: Target) -> LlvmSource:
    return spirv.MarkedSource(**vars(to_llvm(module, target, Xe())))


def fingerprint(source: LlvmSource, target: Target) -> str:
    steps = [Path(file).read_text(encoding="utf-8") for file in (__file__, ocloc.__file__, spirv.__file__)]
    return tools.fingerprint(source, MACHINE, target.name, ocloc.version(ocloc.program()), steps)


def build(source: LlvmSource, target: Target) -> Zebin:
    """A kernel gets the large register file, and so half the sub-groups, only if it spills in the small."""
    ocloc.program()  # if it is missing, say so at once
    module = tools.compiled(source, MACHINE, "object")

    def attempt(large: list[str]) -> Zebin:
        code, assembly = ocloc.compiled(finished := spirv.finished(module, large), target.name)
        if set(source.entry_names.values()) - assembly.keys():
            raise DeviceError(
                f"this ocloc wrote no code or no assembly. Release {ocloc.TESTED} does: {ocloc.INSTALL}"
            )
        return Zebin(code, finished, "".join(assembly[symbol] for symbol in source.entry_names.values()))

    small = attempt([])
    spilling = [symbol for symbol, report in small.reports.items() if report.spill_bytes]
    return attempt(spilling) if spilling else small


def files(source: LlvmSource, binary: Zebin, target: Target) -> dict[str, bytes]:
    return {".spv": binary.spirv, ".asm": binary.text.encode(), ".bin": binary.code}


def lines(source: LlvmSource, binary: Zebin) -> Iterator[Line]:
    """Labels, instructions and each kernel's resources, without its variables and the schedule's marks."""
    loc = None
    for raw in binary.text.splitlines():
        if place := re.match(r"// Line (\d+)", raw):
            loc = source.origin("", int(place[1]))
        elif kernel := re.match(r"//\.kernel (\w+)", raw):
            loc = None
            yield Line(f"{kernel[1]}:")
        elif re.match(r"//\.(thread_config|instCount|spill size)", raw):
            yield Line(f"// {raw[3:]}")
        elif re.match(r"\w+:", raw):
            yield Line(raw.partition(":")[0] + ":")
        elif code := " ".join(raw.partition("//")[0].split()):
            # A send is named only by its comment.
            what = (
                re.search(r"(fence\.[\w.]+|signal barrier|end of thread|spill|fill)", raw)
                if "send" in code
                else None
            )
            yield Line(f"    {code}" + (f"  // {what[1]}" if what else ""), loc)
