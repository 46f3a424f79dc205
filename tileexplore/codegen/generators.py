"""The code generators, and which of them serves a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from tileexplore.codegen.cuda import listing, nvrtc
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.codegen.cuda.source import CudaSource
from tileexplore.codegen.llvm.amdgcn import build as amdgcn
from tileexplore.codegen.llvm.nvptx import build as nvptx
from tileexplore.codegen.llvm.xe import build as xe
from tileexplore.codegen.tileir import source as tileir
from tileexplore.codegen.tileir import tools as tileiras
from tileexplore.codegen.tileir.cubin import Cubin
from tileexplore.errors import ArgumentError, DeviceError, Location
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.passes.manager import Lowering
from tileexplore.passes.options import Options

Lines = Iterable[tuple[str, Location | None]]  # each with the user's line behind it


class Generated(Protocol):
    """The source that a code generator prints."""

    codegen: ClassVar[str]  # its name
    suffix: ClassVar[str]  # of a file

    @property
    def text(self) -> str: ...
    @property
    def entry_names(self) -> dict[str, str]: ...  # the symbol of each function
    def standalone(self) -> str: ...
    def origin(self, file: str, line: int) -> Location | None: ...


def _cubin_files(source: Generated, binary: nvrtc.Binary, target: Target) -> dict[str, bytes]:
    return {".ptx": binary.ptx.encode(), ".cubin": binary.cubin}


@dataclass(frozen=True, kw_only=True)
class Codegen:
    name: str  # as `codegen=` has it
    family: str  # of target
    starts_from: str  # a stage of the IR
    emit: Callable[
        ..., Generated
    ]  # from that stage's module and the target; and the options, if it `schedules`
    build: Callable[[Any, Target], Any]  # the binary
    fingerprint: Callable[[Any, Target], str]  # of all that the binary depends on
    # By name, from the source and a function that gives the binary, which may take seconds.
    listings: Mapping[str, Callable[[Any, Callable[[], Any]], Lines]]
    # A dataclass of text and bytes, with `notes`, and `reports` of registers and spills by symbol.
    binary: type = nvrtc.Binary
    allocator: str = "ptxas"  # what gives out the registers
    # What `export` writes beside the source, by suffix, from the source, the binary and the target.
    files: Callable[[Any, Any, Target], dict[str, bytes]] = _cubin_files

    @property
    def schedules(self) -> bool:
        """Whether its own tools choose layouts, shared memory and pipelines, so that ours do not apply."""
        return self.starts_from == "graph"

    def generate(self, lowering: Lowering) -> Generated:
        return self.emit(lowering.at(self.starts_from), lowering.target, *[lowering.options] * self.schedules)

    def launcher(self, lowering: Lowering, source: Any) -> Op:
        """The module whose host function launches the source's functions."""
        return source.launcher if self.schedules else lowering.at("thread")


def own_lines(source: Any, _: object) -> Lines:
    return zip(source.text.splitlines(), source.locations, strict=True)


def _build_cuda(source: CudaSource, target: Target) -> nvrtc.Binary:
    source.check_size()
    return nvrtc.compile_cuda(source, target)


_FROM_PTX: dict[str, Callable[[Any, Callable[[], Any]], Lines]] = {
    "ptx": lambda source, binary: listing.ptx_lines(source, binary()),
    "sass": lambda source, binary: listing.sass_lines(source, binary()),
}
CODEGENS = (  # a family's first is its default
    Codegen(
        name="cuda",
        family="nvidia",
        starts_from="thread",
        emit=lambda module, _: to_cuda(module),
        build=_build_cuda,
        fingerprint=nvrtc.fingerprint,
        listings={"cuda": own_lines, **_FROM_PTX},
    ),
    Codegen(
        name="llvm",
        family="nvidia",
        starts_from="thread",
        emit=nvptx.emit,
        build=nvptx.build,
        fingerprint=nvptx.fingerprint,
        listings={"llvm": own_lines, **_FROM_PTX},
    ),
    Codegen(
        name="tileir",
        family="nvidia",
        starts_from="graph",
        emit=tileir.emit,
        build=tileiras.build,
        fingerprint=tileiras.fingerprint,
        listings={
            "tileir": lambda source, _: source.lines,
            "sass": lambda source, binary: tileiras.sass_lines(source, binary()),
        },
        binary=Cubin,
        allocator="tileiras",
        files=tileiras.files,
    ),
    Codegen(
        name="llvm",
        family="amd",
        starts_from="thread",
        emit=amdgcn.emit,
        build=amdgcn.build,
        fingerprint=amdgcn.fingerprint,
        listings={"llvm": own_lines, "amdgcn": lambda source, binary: amdgcn.lines(source, binary())},
        binary=amdgcn.Assembly,
        allocator="LLVM",
        files=amdgcn.files,
    ),
    Codegen(
        name="llvm",
        family="intel",
        starts_from="thread",
        emit=xe.emit,
        build=xe.build,
        fingerprint=xe.fingerprint,
        listings={"llvm": own_lines, "xe": lambda source, binary: xe.lines(source, binary())},
        binary=xe.Zebin,
        allocator="IGC",
        files=xe.files,
    ),
)


def codegens_for(target: Target) -> list[Codegen]:
    return [each for each in CODEGENS if each.family == target.family]


def codegen_for(target: Target, name: str | None = None) -> Codegen:
    if not (serving := codegens_for(target)):
        raise DeviceError(f"there is no code generator for {target.name}: it runs only in the simulator")
    for each in serving:
        if name in (None, each.name):
            return each
    names = " or ".join(f'"{each.name}"' for each in serving)
    raise ArgumentError(f"codegen must be {names} for {target.name}, got {name!r}")


def is_scheduled_elsewhere(lowering: Lowering) -> bool:
    name = lowering.options.codegen
    return bool(name) and codegen_for(lowering.target, name).schedules


def analysed(lowering: Lowering) -> Lowering:
    """Where the schedule is not ours, our default one stands in, to count the work and to find errors."""
    if not is_scheduled_elsewhere(lowering):
        return lowering
    return Lowering(
        lowering.steps("graph")[0].module, Options(codegen=lowering.options.codegen), lowering.target
    )
