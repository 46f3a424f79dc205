"""LLVM IR to PTX, and by ptxas to a cubin."""

from __future__ import annotations

from tileexplore.codegen.cuda import ptxas
from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.cuda.source import ptx_locations
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.codegen.llvm import tools
from tileexplore.codegen.llvm.nvptx import copies, matrix, registers  # noqa: F401
from tileexplore.codegen.llvm.nvptx.family import Nvptx
from tileexplore.codegen.llvm.printer import to_llvm
from tileexplore.codegen.llvm.source import LlvmSource
from tileexplore.errors import DeviceError
from tileexplore.hardware.nvidia import chips
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

_FIRST_PTX = {103: 88, 110: 90, 120: 87, 121: 88}  # that knows the chip. Our own instructions need 8.6


def emit(module: Op, target: Target) -> LlvmSource:
    return to_llvm(module, target, Nvptx())


def _machine(target: Target) -> tools.Machine:
    features = f"+ptx{_FIRST_PTX.get(chips.version(target), 86)}"
    options = ("-nvptx-short-ptr", "-nvptx-fma-level=0")  # a * b + c rounds twice, unless the IR says fma
    return tools.Machine(Nvptx.triple, chips.architecture(target), features, options)


def _ptxas() -> str:
    if not (program := find_program("ptxas")):
        raise DeviceError(f"machine code through LLVM needs ptxas, which was not found: {tools.INSTALL}")
    return program


def fingerprint(source: LlvmSource, target: Target) -> str:
    return tools.fingerprint(source, _machine(target), ptxas.version(_ptxas()))


def build(source: LlvmSource, target: Target) -> Binary:
    text = tools.compiled(source, _machine(target)).decode(errors="replace")
    return ptxas.assemble(
        _ptxas(), text, target, origin=lambda line: ptx_locations(source.origin, text)[line - 1]
    )
