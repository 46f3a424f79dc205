"""Everything known of one configuration, as named parts of plain data, each made when first asked for.

summary, machine             figures and findings, before and after ptxas
fixes/<finding>              those that helped when they were compiled
manual/<code>                a finding's page of the manual
listing/<stage>, passes      the text of a stage, and after each pass
layouts, picture/<n>         the tiles, and the picture of each
banks, access/<n>            the shared accesses, and the lanes of each
registers, memory, pipeline  the views of those names
fusion                       the loops that were fused, and why others were not
widths                       vector widths before and after cast decoupling
profiler, measured           whether Nsight Compute can run, and what it counted
benchmark, timed/<n>         the predicted and recorded times, and the nth timing on the GPU
standalone                   one CUDA file
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tileexplore.analysis.checks.asserts import assert_diagnostics
from tileexplore.analysis.diagnose import Analysis
from tileexplore.bench import nsight
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import CompileError, Location, TileError
from tileexplore.ir.core import Value
from tileexplore.runtime.compiled import STAGES, CompiledKernel
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs import (
    banks,
    benchmark,
    fusion,
    listings,
    resources,
    summary,
    tiles,
    widths,
)
from tileexplore.views.explorer.tabs.launches import reached, unreached_locations
from tileexplore.views.explorer.tabs.manual_page import manual_data
from tileexplore.views.explorer.tabs.pipeline import pipeline_data
from tileexplore.views.view import Data

if TYPE_CHECKING:
    from tileexplore.views.explorer.variants import Settings, Variants


class Depth(enum.Enum):
    """How much of a report is stored."""

    NOTEBOOK = 0  # parts that are small, quick, and the same with any version of CUDA
    PREDICTED = 1  # and the predicted time and the manual's pages
    MACHINE = 2


def explanation(error: Exception) -> str:
    if isinstance(error, TileError):
        return error.message
    if isinstance(error, MemoryError):
        return "the machine ran out of memory"
    if isinstance(error, OSError):
        return f"the system refused: {error}"
    return f"tileexplore itself failed here, which is a bug: {type(error).__name__}: {error}"


class Report:
    def __init__(self, variants: Variants, settings: Settings) -> None:
        self.variants, self.settings = variants, settings
        self.key = variants.key(settings)
        self._parts: dict[str, Data] = {}
        self._found: dict[str, Diagnostic] = {}  # by the id that a part has given it
        self._outcome: CompiledKernel | Exception
        try:
            self._outcome = variants.compile(settings)
            sources = self._outcome.graph.sources
        except Exception as error:  # whatever stops one configuration, the others can still be explored
            self._outcome, sources = error, ()
        self.places = Places([variants.kernel.source, *sources])

    @property
    def compiled(self) -> CompiledKernel:
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    @property
    def has_graph(self) -> bool:
        return not isinstance(self._outcome, Exception)

    def is_current(self) -> bool:
        """Whether the globals that the kernel reads are as they were. A failure is worth another try."""
        return self.has_graph and self.compiled.graph.is_current()

    @functools.cached_property
    def analysis(self) -> Analysis:
        """Of the launches that the arguments reach."""
        return reached(self.compiled.analysis_for(self.variants.example))

    @functools.cached_property
    def tiles(self) -> dict[Value, tiles.Tile]:
        return tiles.find_tiles(self.compiled, self.analysis.functions)

    def has(self, name: str) -> bool:
        return name in self._parts

    def part(self, name: str) -> Data:
        """A part that cannot be made is `{"error": why}`."""
        if name not in self._parts:
            kind, *arguments = name.split("/")
            make: Callable[..., Data] = getattr(self, f"_make_{kind}")
            try:
                self._parts[name] = make(*arguments)
            except Exception as error:
                self._parts[name] = {"error": explanation(error)}
        return self._parts[name]

    def part_names(self, depth: Depth) -> Iterator[str]:
        """Those that matter most come first, since a notebook's copy may not have room for all."""
        yield from ("summary", "layouts", "banks", "registers", "memory", "fusion", "widths")
        yield from (f"listing/{stage}" for stage in (STAGES if depth is Depth.MACHINE else STAGES[:3]))
        yield from (f"access/{k}" for k in range(len(self.part("banks").get("accesses", ()))))
        yield from (f"picture/{k}" for k in range(len(self.part("layouts").get("tiles", ()))))
        yield "pipeline"
        if depth is Depth.NOTEBOOK:
            return
        findings = self.part("summary")["findings"]
        if depth is Depth.MACHINE:
            findings = findings + self._final_findings()
            yield from ("machine", "passes", "standalone", *["measured"] * self.has("measured"))
            yield from (f"fixes/{finding['id']}" for finding in findings if finding["fixable"])
        yield from ("benchmark", "profiler", *(f"manual/{finding['code']}" for finding in findings))

    def diagnostics(self) -> list[Diagnostic]:
        """Worst first. It waits for ptxas."""
        return [self._found[finding["id"]] for finding in self._final_findings()]

    def fixes(self, finding: str) -> Sequence[Fix]:
        if finding not in self._found:  # the browser had it from a report that has since been forgotten
            self.diagnostics()
        return self._found[finding].fixes

    def _final_findings(self) -> list[Data]:
        return (self.part("summary") | self.part("machine"))["findings"]

    def _findings(self, found: Sequence[Diagnostic], is_lowered: bool = True) -> list[Data]:
        for each in found:
            self._found.setdefault(summary.finding_id(each), each)
        return summary.findings_data(found, self.analysis.banks if is_lowered else [], self.places)

    def _unreached(self) -> set[Location | None]:
        has_tile_ir = self.part("summary")["figures"]
        return unreached_locations(self.analysis) if has_tile_ir else set()

    def _make_summary(self) -> Data:
        try:
            measures = summary.measures(self.compiled, self.analysis, with_ptxas=False)
            findings = self._findings(self.compiled.static_diagnostics(self.variants.example))
        except Exception as error:
            failure = Diagnostic("configuration", "error", explanation(error), getattr(error, "loc", None))
            measures, findings = {"figures": []}, self._findings([failure], is_lowered=False)
        return {
            "settings": self.variants.labels(self.settings),
            "call": self.variants.code(self.settings),
            "sources": self.places.data(),
            "findings": findings,
            **measures,
        }

    def _make_machine(self) -> Data:
        analysis = self.analysis
        try:
            self.compiled.binary  # noqa: B018
            measures = summary.measures(self.compiled, analysis, with_ptxas=True)
        except CompileError:  # which is among the findings
            measures = {}
        return {"findings": self._findings(self.compiled.diagnostics_for(self.variants.example)), **measures}

    def _make_fixes(self, finding: str) -> Data:
        return {
            "fixes": [summary.fix_data(fix, self.variants.labels(fix.changes)) for fix in self.fixes(finding)]
        }

    def _make_manual(self, code: str) -> Data:
        return manual_data(code)

    def _make_listing(self, stage: str) -> Data:
        first = self.analysis.functions[:1] if self.part("summary")["figures"] else []
        launch = first[0].attrs["name"] if first else None
        return listings.stage_listing(self.compiled, self.places, stage, launch)

    def _make_passes(self) -> Data:
        return listings.pass_listings(self.compiled, self.places)

    def _make_standalone(self) -> Data:
        return {"name": f"{self.compiled.source.name}.cu", "text": self.compiled.cuda_source.standalone()}

    def _make_layouts(self) -> Data:
        return tiles.layouts_data(self.tiles, self.places)

    def _make_picture(self, number: str) -> Data:
        return tiles.picture_data(tiles.distinct(self.tiles)[int(number)])

    def _make_banks(self) -> Data:
        return banks.banks_data(self.analysis.banks, self.tiles, self.places)

    def _make_access(self, number: str) -> Data:
        return banks.access_data(self.analysis.banks[int(number)])

    def _make_registers(self) -> Data:
        return resources.registers_data(self.analysis, self.tiles, self.places)

    def _make_memory(self) -> Data:
        return resources.memory_data(self.analysis, self.tiles, self.places)

    def _make_pipeline(self) -> Data:
        for refusal in assert_diagnostics(self.analysis):  # a call that is refused has no timeline
            return {"error": refusal.message}
        return pipeline_data(self.compiled, self.analysis, self.places, self.variants.labels)

    def _make_fusion(self) -> Data:
        return fusion.fusion_data(self.compiled, self.places, self._unreached())

    def _make_widths(self) -> Data:
        return widths.widths_data(self.compiled, self.places, self._unreached())

    def _make_benchmark(self) -> Data:
        return benchmark.benchmark_data(self.compiled, self.analysis)

    def _make_timed(self, attempt: str) -> Data:
        return benchmark.timed_data(self.compiled, self.analysis.arguments, self.variants.arguments)

    def _make_profiler(self) -> Data:
        why = nsight.why_unavailable()
        if not why and self.variants.arguments is None:
            why = "Wavefronts are predicted. To measure them, give te.explore the kernel's arguments."
        return {"why": why}

    def _make_measured(self) -> Data:
        return banks.measured_data(nsight.measure(self.compiled, *self.variants.arguments or ()), self.places)
