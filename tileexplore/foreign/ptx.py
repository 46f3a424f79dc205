"""`te.from_ptx`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

from tileexplore import dtypes
from tileexplore.codegen.cuda import ptxas
from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.errors import ArgumentError
from tileexplore.foreign import launched
from tileexplore.foreign.call import Call, check_complete, match
from tileexplore.foreign.kernel import ForeignKernel
from tileexplore.foreign.memory import Pointer
from tileexplore.foreign.program import Dispatch, Program, location
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import TARGETS
from tileexplore.records import Source
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.sim import ptx


def from_ptx(source: str | os.PathLike[str], name: str | None = None) -> PtxKernel:
    """An `.entry` of PTX, from text or a path, as a kernel for the simulator and the explorer.

        k = te.from_ptx("scale.ptx")
        k(x, 2.0, n, grid=4, block=256)

    `name` chooses among several. Findings point at lines of the PTX itself.
    """
    with pointing_at_caller():
        text, path = launched.read_source(source, "PTX")
        return PtxKernel(text, str(path or "<ptx>"), name)


class PtxKernel(ForeignKernel):
    language, stages, main_stage = "PTX", ("PTX", "SASS"), "PTX"

    def __init__(self, text: str, label: str, name: str | None) -> None:
        module = self._module = ptx.parse(text, label, lambda loc: None)
        self._entry = module.kernel(name)
        super().__init__(self._entry.name)
        entry = re.search(rf"\.entry\s+{re.escape(self.name)}", text)
        line = text.count("\n", 0, entry.start() if entry else 0) + 1
        self._source = Source(self.name, label, text, 1, line, "ptx")
        self._names = [each.name.removeprefix(f"{self.name}_") for each in self._entry.params]
        self._own_target = module.target.rstrip("af")

    def sources(self) -> list[Source]:
        return [self._source]

    def take_arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        check_complete(self.name, self._names, given := match(self.name, self._names, args, keywords))
        return given

    def make_call(self, given: dict[str, Any], keywords: dict[str, Any]) -> Call:
        for name, value in keywords.items():
            self.check(name, value)
        if keywords.get("target") is None and self._own_target in TARGETS:
            keywords["target"] = self._own_target
        return launched.make_call(given, keywords)

    def check(self, name: str, value: Any) -> None:
        super().check(name, value)
        if name not in ("target", *launched.GEOMETRY):
            raise ArgumentError(
                f"PTX takes grid, block, shared_bytes, target, backend and sample, got {name}"
            )
        launched.check_geometry(name, value)

    def program(self, call: Call) -> Program:
        return self.remembered(call.target, lambda: self._build(call.target))

    def _build(self, target: Target) -> Program:
        source, assembler = self._source, find_program("ptxas")
        binary = Binary(b"", source.text, "")
        if assembler:
            binary = ptxas.assemble(
                assembler, source.text, target, origin=lambda line: location(source, line)
            )
        report, shared = binary.reports.get(self.name), ptxas.static_shared_bytes(binary, self.name)
        if not assembler:
            with suppress(ptx.Unsupported):
                shared = ptx.program(self._module, self.name).shared_bytes
        return Program(self.name, self.name, target, binary, None, [source], report, shared)

    def dispatch(self, call: Call, program: Program) -> Dispatch:
        parameters = [
            _parameter(name, call.memory.pointers.get(name, call.arguments[name]), each.type, each.size)
            for name, each in zip(self._names, self._entry.params, strict=True)
        ]
        return launched.dispatch(call, program, parameters)


def _parameter(name: str, value: Any, kind: str, size: int) -> Pointer | bytes:
    """PTX does not say which integers are signed, nor which are pointers."""
    if isinstance(value, Pointer) or value is None:
        if kind not in ("u64", "s64", "b64"):
            raise ArgumentError(f"{name} is a .{kind}, and cannot be a pointer")
        return value or bytes(size)
    if isinstance(value, bytes) or not kind.endswith(str(8 * size)):
        return launched.struct(name, value, size)
    if kind[0] == "f" or (kind[0] == "b" and size > 1 and not isinstance(value, Integral)):
        return launched.scalar(name, value, dtypes.as_dtype(f"f{8 * size}"))
    is_negative = isinstance(value, Integral) and int(value) < 0
    return launched.scalar(name, value, dtypes.as_dtype(f"{'i' if is_negative else 'u'}{8 * size}"))
