"""The code generators, and which of them serves a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tileexplore.codegen.cuda import listing, nvrtc
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.errors import DeviceError, Location
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op

Lines = Iterable[tuple[str, Location | None]]  # each with the user's line behind it


@dataclass(frozen=True, kw_only=True)
class Codegen:
    """A source and a binary are of whatever types its own functions agree on."""

    name: str
    family: str  # of target
    starts_from: str  # a stage of the IR
    emit: Callable[[Op], Any]  # the source
    build: Callable[[Any, Target], Any]  # the binary
    fingerprint: Callable[[Any, Target], str]  # of all that the binary depends on
    # By name, from the source and a function that gives the binary, which may take seconds.
    listings: Mapping[str, Callable[[Any, Callable[[], Any]], Lines]]


CUDA = Codegen(
    name="cuda",
    family="nvidia",
    starts_from="thread",
    emit=to_cuda,
    build=nvrtc.compile_cuda,
    fingerprint=nvrtc.fingerprint,
    listings={
        "cuda": lambda source, _: zip(source.text.splitlines(), source.locations, strict=True),
        "ptx": lambda source, binary: listing.ptx_lines(source, binary()),
        "sass": lambda source, binary: listing.sass_lines(source, binary()),
    },
)
CODEGENS = (CUDA,)


def codegen_for(target: Target) -> Codegen:
    for each in CODEGENS:
        if each.family == target.family:
            return each
    raise DeviceError(f"there is no code generator for {target.name}: it runs only in the simulator")
