"""The report of a kernel whose schedule another compiler makes, as tileiras does under codegen="tileir"."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tileexplore.analysis.memory.banks import BankReport
from tileexplore.records import Launch
from tileexplore.views.explorer.controls import Settings
from tileexplore.views.explorer.native import passes
from tileexplore.views.explorer.native.kernel import TileKernel
from tileexplore.views.explorer.native.report import TileReport
from tileexplore.views.explorer.tabs import summary
from tileexplore.views.explorer.variants import Variants
from tileexplore.views.view import Data

_NOT_OURS = {
    "layouts": "which thread holds which element",
    "banks": "what lies where in shared memory",
    "registers": "which tiles stay in registers",
    "allocation": "which tiles stay in registers",
    "memory": "how each access is made, and what lies in shared memory",
    "pipeline": "the stages of each loop, and the roles of the warps",
    "fusion": "how loops run, and ours are not fused",
    "widths": "the width of each access",
    "benchmark": "the schedule, which our model of time needs (te.sweep times it on a GPU)",
}


def tile_report(explorable: TileKernel, variants: Variants, settings: Settings) -> TileReport:
    return (ElsewhereReport if explorable.is_scheduled_elsewhere else TileReport)(
        explorable, variants, settings
    )


class ElsewhereReport(TileReport):
    @cached_property
    def banks(self) -> Sequence[BankReport]:
        return []

    @cached_property
    def verdict(self) -> None:
        return None

    def part(self, name: str) -> Data:
        if (what := _NOT_OURS.get(name)) is None:
            return super().part(name)
        why = (
            f'With codegen="tileir", NVIDIA\'s tileiras chooses {what}. It does not say what it chose, so '
            'nothing is drawn here. The IR tab has its SASS, and codegen="cuda" shows our own choices.'
        )
        return self._parts.setdefault(name, {"error": why, "absent": True})

    def _measures(self, final: bool) -> Data:
        """Nothing is predicted: the figures come with the cubin."""
        compiled, launches = self.explorable.compiled(), []
        symbols, reached = compiled.generated.entry_names, compiled.reached(self.explorable.example)
        for name in reached if final else ():
            report = compiled.binary.reports[symbols[name]]
            figures = report.threads, report.shared_bytes, report.registers, report.spill_bytes  # type: ignore[attr-defined]
            launches.append(Launch(symbols[name], compiled.target, *figures, allocator=compiled.allocator))
        measures = summary.measures(launches, (), final)
        shown = [figure for figure in measures["figures"] if figure["name"] != "conflicts"]
        for figure in shown:
            figure["tab"] = "IR"
            if not figure["name"].startswith("blocks"):
                figure["origin"] = compiled.allocator
            if not final:
                figure.update(value=None, text="–")
        return measures | {
            "chip": measures["chip"] | {"allocator": compiled.allocator},
            "figures": shown,
            "launches": [len(reached), len(symbols)],
            "caveat": compiled.target.caveat,
        }

    def _make_passes(self) -> Data:
        return passes.passes_data(self.explorable.compiled().lowering, self.places, ["graph"])

    def _make_profiler(self) -> Data:
        return {"why": "Wavefronts are neither predicted nor measured, since the layouts are not ours."}
