"""Traces a launch in the simulator, and counts its wavefronts and sectors."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tileexplore.analysis.checks.words import line_key
from tileexplore.analysis.memory.banks import BankReport, bank_reports
from tileexplore.analysis.memory.sectors import SectorReport, sector_reports
from tileexplore.errors import CompileError, DeviceError
from tileexplore.foreign.analysis.machine import MachineAccesses, guarded_loads
from tileexplore.foreign.memory import Memory
from tileexplore.foreign.program import Dispatch, Program, SharedArray
from tileexplore.foreign.simulating import simulate
from tileexplore.records import Access
from tileexplore.sim import ptx

TIME_LIMIT = 60  # seconds, after which a loop counts as a runaway
_LANES = 8192  # that the simulator steps together
_STEPS = 12_000  # of so many lanes, that a launch may take unasked: a second or two
_FEWEST_BLOCKS, _LARGE = 2, 256
_STEPS_SHOWN = 16  # executions of one instruction that the Banks tab can step through
_USES_SHARED = re.compile(
    r"\b(?:ttg|ttng|tt)\.(convert_layout|reduce|scan|gather|histogram|local_\w+|async_\w*copy\w*|dot)\b"
)


class Analysis:
    """Of one launch. `banks` and `sectors` are totals over it."""

    def __init__(
        self, program: Program, dispatch: Dispatch, memory: Memory, sample: int | str | None, runs: bool
    ) -> None:
        self.program, self.dispatch = program, dispatch
        self.refusal: CompileError | None = None  # why the simulator cannot run it
        self.notes: list[str] = []
        self.outputs: list[int] = []  # a checksum of each region of memory, after the run
        self.result = ptx.Result(
            dispatch.blocks, 0, False, accesses=[], executed={}, faults=[], notes=[], instructions=0
        )
        self._machine: MachineAccesses | None = None
        if not runs:
            return
        with ThreadPoolExecutor(1) as pool:  # nvdisasm takes half a second to start
            disassembly = pool.submit(self._disassemble)
            if guarded_loads(program.module):
                disassembly.result()
            try:
                self._trace(memory, sample, self._machine.unguarded() if self._machine else frozenset())
            except ptx.Unsupported as error:
                self.refusal = error
            disassembly.result()

    def _disassemble(self) -> None:
        try:
            self._machine = MachineAccesses(self.program.module, self.program.instructions)
        except DeviceError as error:
            self.notes.append(f"The counts are of the PTX, whose loads ptxas may merge. {error.message}.")

    def _trace(self, memory: Memory, sample: int | str | None, unguarded: frozenset[int]) -> None:
        def run(blocks: int | None) -> ptx.Result:
            # A large launch's first run leaves the tensors alone, unless a fix will be judged by them.
            writes = blocks != _FEWEST_BLOCKS or self.dispatch.blocks < _LARGE or bool(self.program.arrays)
            copies = memory.read() if writes else memory.lend()
            result = simulate(
                self.program,
                self.dispatch,
                memory,
                copies,
                sample=blocks,
                trace=True,
                keep_going=True,
                write_back=writes,
                unguarded=unguarded,
                seconds=None if sample else TIME_LIMIT,
                write=lambda text: None,
            )
            self.outputs = list(map(zlib.crc32, copies)) if writes else []
            return result

        together = max(_LANES // self.dispatch.threads, 1)
        if sample or self.dispatch.blocks <= together or self.dispatch.is_cooperative:
            self.result = run(sample if isinstance(sample, int) else None)
        else:
            # A few blocks show what one costs. By steps, not seconds, so that every machine gives one answer.
            self.result = few = run(_FEWEST_BLOCKS)
            steps = few.instructions / -(-few.blocks_run // together)
            affordable = int(_STEPS / max(steps, 1)) * together
            is_stuck = any(fault.kind == "deadlock" for fault in few.faults)  # on blocks that did not run
            if few.sampled and (is_stuck or affordable >= few.blocks):
                self.result = run(None)
            elif few.sampled and affordable > 2 * together:
                self.result = run(affordable // 4)
        self.notes += self.result.notes

    @cached_property
    def accesses(self) -> list[Access]:
        found = self._machine.of(self.result.accesses) if self._machine else self.result.accesses
        return [part for each in found for part in _in_parts(self._named(each))]

    @cached_property
    def banks(self) -> list[BankReport]:
        return _by_line(bank_reports(self.accesses, self.program.target.banks))

    @cached_property
    def sectors(self) -> list[SectorReport]:
        return _by_line(sector_reports(self.accesses))

    @cached_property
    def _purposes(self) -> dict[object, str]:
        """Triton has one array. What a line uses it for is in its TTGIR."""
        found: dict[object, str] = {}
        for text, loc in self.program.code("ttgir").lines if "ttgir" in self.program.stages else ():
            if op := _USES_SHARED.search(text):
                found.setdefault(line_key(loc), op[1])
        return found

    def _named(self, access: Access) -> Access:
        """With the source's line, and its array's name and elements."""
        loc = self.program.loc_at(self.program.module.instructions[access.site.id].line)
        access, buffer = replace(access, site=replace(access.site, loc=loc)), access.buffer
        if buffer.space == "global":
            return access
        array = self.program.arrays.get(buffer.name) or SharedArray(
            self._purposes.get(line_key(loc), buffer.name)
        )
        named = replace(buffer, name=array.name, label=array.name, shape=())
        if array.shape and buffer.shape[0] % prod(array.shape) == 0:
            itemsize = buffer.shape[0] // prod(array.shape)
            if itemsize <= access.lane_bytes:
                with suppress(ValueError):  # an index past the array's end
                    flat = np.where(access.active, access.elements[0], 0) // itemsize
                    named = replace(
                        named, shape=array.shape, itemsize=itemsize, contiguous_axis=len(array.shape) - 1
                    )
                    return replace(access, buffer=named, elements=np.unravel_index(flat, array.shape))
        return replace(access, buffer=replace(named, itemsize=access.lane_bytes), elements=())


def _in_parts(access: Access) -> Iterator[Access]:
    if access.buffer.space == "global":
        yield access
        return
    active = np.broadcast_to(access.active, access.addresses.shape)
    for start in range(0, active.shape[1], _STEPS_SHOWN):
        part = np.s_[:, start : start + _STEPS_SHOWN]
        elements = [each[part] for each in access.elements]
        yield replace(access, addresses=access.addresses[part], active=active[part], elements=elements)


def _by_line(reports: Sequence[Any]) -> list[Any]:
    return sorted(
        reports, key=lambda each: [link.line for link in each.loc.chain()][::-1] if each.loc else []
    )
