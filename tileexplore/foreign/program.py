"""What a compiler gives for one configuration, and a launch of it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tileexplore.codegen.cuda import sass
from tileexplore.codegen.cuda.listing import tidy_ptx
from tileexplore.codegen.cuda.nvrtc import Binary, PtxasReport
from tileexplore.errors import DeviceError, Location
from tileexplore.foreign.memory import Pointer
from tileexplore.hardware.target import Target
from tileexplore.ir.host import TensorMap
from tileexplore.records import Code, Source
from tileexplore.runtime.reports.live_ranges import LiveRanges, live_ranges
from tileexplore.sim import ptx
from tileexplore.sim.ptx.text.syntax import Module

Dims = tuple[int, int, int]
_OWN_LINES = "<ptx>"
_INLINE_ASSEMBLY = re.compile(r"(?s)// begin inline asm.*?// end inline asm")


class SharedArray(NamedTuple):
    """What the source says of a variable in shared memory."""

    name: str
    shape: tuple[int, ...] = ()  # if it is known


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    symbol: str
    target: Target
    binary: Binary  # its cubin is empty if there is no ptxas
    locate: Callable[[Location], Location | None] | None  # the source behind a `.loc`, unless that is PTX
    sources: Sequence[Source]
    report: PtxasReport | None
    static_shared_bytes: int = 0
    arrays: Mapping[str, SharedArray] = field(default_factory=dict)  # by symbol
    stages: Mapping[str, tuple[str, Callable[[], Code]]] = field(
        default_factory=dict
    )  # before PTX: text, code
    nvdisasm: str | None = None  # if the compiler has its own
    details: Any = None  # what its own kind of kernel needs, to launch it

    @cached_property
    def module(self) -> Module:
        if self.locate is None:
            return ptx.parse(self.binary.ptx, self.sources[0].file, lambda loc: None)
        # Newer LLVMs count on through the lines of inline assembly, as if those were the source's.
        text = _INLINE_ASSEMBLY.sub(lambda found: re.sub(r"\.loc\s.*", "", found[0]), self.binary.ptx)
        return ptx.parse(text, _OWN_LINES, self.locate)

    @cached_property
    def _locations(self) -> dict[int, Location | None]:
        """By PTX line. Code that its compiler has tied to no line goes with what precedes it."""
        if self.locate is None:
            return {each.line: location(self.sources[0], each.line) for each in self.module.instructions}
        found, loc = {}, None
        for each in self.module.instructions:
            found[each.line] = loc = loc if each.loc is None or each.loc.file == _OWN_LINES else each.loc
        return found

    @cached_property
    def instructions(self) -> list[sass.Instruction]:
        return sass.instructions(self._machine_code(), self.symbol, self.nvdisasm)

    @cached_property
    def live_ranges(self) -> LiveRanges:
        marks = sass.live_registers(self._machine_code(), self.symbol, self.nvdisasm)
        return live_ranges(self.instructions, marks, self.loc_at)

    def _machine_code(self) -> Binary:
        if not self.binary.cubin:
            raise DeviceError("SASS needs ptxas, which was not found: pip install 'tileexplore[cuda]'")
        return self.binary

    @property
    def is_replicated(self) -> bool:
        """Whether threads hold copies of one value, as Triton's do. Its PTX is known by this array too."""
        return "ttgir" in self.stages or " global_smem[]" in self.binary.ptx

    def loc_at(self, ptx_line: int) -> Location | None:
        return self._locations.get(ptx_line)

    def code(self, stage: str) -> Code:
        if stage in self.stages:
            return self.stages[stage][1]()
        if stage == "ptx":
            tidy = tidy_ptx(self.binary.ptx, map(self.loc_at, itertools.count(1)))
            lines = [(text.partition(" //")[0], loc) for text, loc in tidy]
            start = (k for k, (text, _) in enumerate(lines) if f".entry {self.symbol}(" in text)
            return Code(lines, next(start, 0))
        lines = [(f"{self.name}:", None)]
        for each in self.instructions:
            lines += [(f"{each.label}:", None)] * bool(each.label)
            lines.append(
                (f"  /*{each.offset:04x}*/ {each.guard:>6} {each.text};", self.loc_at(each.ptx_line))
            )
        return Code(lines)

    def text(self, stage: str) -> str:
        """As its compiler wrote it."""
        if stage in self.stages:
            return self.stages[stage][0]
        return (
            self.binary.ptx if stage == "ptx" else "".join(f"{text}\n" for text, _ in self.code(stage).lines)
        )


class Descriptor(NamedTuple):
    """A tensor map that is passed by value."""

    pointer: Pointer
    fields: TensorMap  # but for the address


class Scratch(NamedTuple):
    """Global memory that the launch itself needs."""

    size: int


@dataclass(frozen=True)
class Dispatch:
    """All that a launch needs, but for the memory."""

    binary: Binary
    symbol: str
    target: Target
    grid: Dims
    block: Dims
    shared_bytes: int  # dynamic
    parameters: Sequence[Pointer | Descriptor | Scratch | bytes]
    cluster: int = 1
    is_cooperative: bool = False
    variables: Mapping[str, Pointer] = field(default_factory=dict)  # contents for the module's own, by symbol

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)


def location(
    source: Source, line: int, caller: Location | None = None, function: str = ""
) -> Location | None:
    """A whole line, if the source has it."""
    if not 0 <= line - source.first_line < len(source.lines):
        return None
    text = source.lines[line - source.first_line].rstrip()
    return Location(source.file, line, 0, 0, function or source.name, text, caller)
