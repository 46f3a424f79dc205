"""A foreign kernel and its arguments as an `Explorable`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tileexplore.analysis.explorable import Explorable
from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import TileError
from tileexplore.records import Code, Launch, Source
from tileexplore.runtime.keys import value_key

if TYPE_CHECKING:
    from tileexplore.foreign.compiled import CompiledForeign


class ForeignExplorable(Explorable):
    automatic = ("maxnreg",)

    def __init__(self, compiled: CompiledForeign) -> None:
        self._compiled, self._kernel = compiled, compiled.kernel
        self.name, self.settings = compiled.name, compiled.settings
        self.stages, self.main_stage = self._kernel.stages, self._kernel.main_stage
        self.parts = (*["layouts"] * ("TTGIR" in self.stages), "banks", "registers", "memory")

    def with_settings(self, changes: Mapping[str, Any]) -> ForeignExplorable:
        if value_key({**self.settings, **changes}) == value_key(dict(self.settings)):
            return self
        return ForeignExplorable(self._compiled.with_fix(Fix("", changes)))

    def compiled(self) -> CompiledForeign:
        return self._compiled

    def sources(self) -> Sequence[Source]:
        with suppress(TileError):
            return self._compiled.program.sources
        return self._kernel.sources()

    def resources(self, final: bool) -> list[Launch]:
        return [self._compiled.launch]

    def diagnostics(self, final: bool) -> list[Diagnostic]:
        return self._compiled.diagnostics

    def verdict(self, final: bool) -> Verdict | None:
        return self._compiled.verdict

    def listing(self, stage: str) -> Code:
        return self._compiled.program.code(stage.lower())

    def banks(self) -> list[BankReport]:
        return self._compiled.analysis.banks

    def sectors(self) -> list[SectorReport]:
        return self._compiled.analysis.sectors

    def call(self) -> str:
        return self._compiled.as_code()

    def choices(self) -> Mapping[str, Sequence[Any]]:
        return self._kernel.choices(self._compiled.call)

    def check(self, name: str, value: Any) -> None:
        self._kernel.check(name, value)

    def on_show(self) -> None:
        with suppress(TileError):
            self._kernel.latest = self._compiled.program
