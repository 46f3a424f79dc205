"""Everything known of one configuration, as named parts of plain data, each made when first asked for.

summary, machine   figures and findings, before and after ptxas
verdict            the predicted time, what bounds it, and each line's share
savings            the findings again, with what their best fixes would save
fixes/<finding>    those that helped when they were compiled
manual/<code>      a finding's page of the manual
listing/<stage>    the text of a stage
banks, access/<n>  the shared accesses, and the lanes of each
profiler           why their wavefronts cannot be measured, if they cannot
memory, pipeline   the tabs of those names

Those are made from what any `Explorable` gives. A subclass adds others: see native/report.py.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tileexplore.analysis.explorable import Explorable
from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.verdict import Verdict
from tileexplore.bench.tracing.trace import Trace
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import ArgumentError, CompileError, TileError
from tileexplore.views.explorer.controls import Settings
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs import summary
from tileexplore.views.explorer.tabs.banks import access_data, banks_data
from tileexplore.views.explorer.tabs.listings import listing_data
from tileexplore.views.explorer.tabs.manual_page import manual_data
from tileexplore.views.explorer.tabs.memory import memory_data
from tileexplore.views.explorer.tabs.pipeline import pipeline_data
from tileexplore.views.explorer.tabs.verdict import advice_data, verdict_data
from tileexplore.views.view import Data

if TYPE_CHECKING:
    from tileexplore.views.explorer.variants import Variants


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
    unkept: tuple[str, ...] = ()  # kinds of part that are made anew each time

    def __init__(self, explorable: Explorable, variants: Variants, settings: Settings) -> None:
        for name in explorable.parts:
            if not hasattr(self, f"_make_{name}"):
                raise ArgumentError(
                    f"{explorable.name} lists the part {name!r}, which no report makes for it"
                )
        self.explorable, self.variants, self.settings = explorable, variants, settings
        self.key = variants.key(settings)
        self.places = Places(explorable.sources())
        self._stages = {stage.lower(): stage for stage in explorable.stages}
        self._main_stage = explorable.main_stage or next(iter(explorable.stages), None)
        self._parts: dict[str, Data] = {}
        self._found: dict[str, Diagnostic] = {}  # by the id that a part has given it

    @functools.cached_property
    def banks(self) -> Sequence[BankReport]:
        return self.explorable.banks()

    @functools.cached_property
    def sectors(self) -> Sequence[SectorReport]:
        return self.explorable.sectors()

    @functools.cached_property
    def verdict(self) -> Verdict | None:
        return self.explorable.verdict(final=False) if self.part("summary")["figures"] else None

    @functools.cached_property
    def final_verdict(self) -> Verdict | None:
        """It waits for ptxas, and for the fixes of findings that have a cost."""
        found = self.diagnostics()
        if "point" not in self.part("verdict") or any(each.severity == "error" for each in found):
            return None
        return self.explorable.verdict(final=True) if any(each.cost for each in found) else self.verdict

    def ranked(self) -> list[Diagnostic]:
        """The final findings, each with the cost that its best fix would save."""
        tried = {summary.finding_id(f): f for f in self.final_verdict.findings} if self.final_verdict else {}
        return sorted((tried.get(summary.finding_id(f), f) for f in self.diagnostics()), key=summary.urgency)

    @functools.cached_property
    def trace(self) -> Trace | None:
        return None

    @property
    def first_listings(self) -> list[str]:
        """The parts for the stages up to the one that opens first."""
        count = self.explorable.stages.index(self._main_stage) + 1 if self._main_stage else 0
        return [f"listing/{stage}" for stage in self._stages][:count]

    @property
    def made(self) -> list[str]:
        """The names of the parts so far, oldest first."""
        return list(self._parts)

    def has(self, name: str) -> bool:
        return name in self._parts

    def part(self, name: str) -> Data:
        """A part that cannot be made is `{"error": why}`."""
        if (part := self._parts.get(name)) is None:
            kind, *arguments = name.split("/", 1)
            make: Callable[..., Data] = getattr(self, f"_make_{kind}")
            try:
                part = make(*arguments)
            except Exception as error:
                part = {"error": explanation(error)}
            if kind not in self.unkept:
                self._parts[name] = part
        return part

    def forget(self, *kinds: str) -> None:
        """Parts that a new measurement has outdated."""
        for name in self.made:
            if name.partition("/")[0] in kinds:
                self._parts.pop(name, None)

    def part_names(self, depth: Depth) -> Iterator[str]:
        """Those that matter most come first, since a notebook's copy may not have room for all."""

        def offered(*names: str) -> list[str]:
            return [name for name in names if name in self.explorable.parts]

        yield from ("summary", "verdict", *offered("benchmark", "trace"))
        yield from offered("layouts", "banks", "registers", "memory", "fusion", "widths")
        every_listing = (f"listing/{stage}" for stage in self._stages)
        yield from every_listing if depth is Depth.MACHINE else self.first_listings
        for name, items, each in (("banks", "accesses", "access"), ("layouts", "tiles", "picture")):
            if offered(name):
                yield from (f"{each}/{k}" for k in range(len(self.part(name).get(items, ()))))
        yield from offered("pipeline")
        if offered("errors") and (depth is Depth.MACHINE or self.has("errors")):
            yield from ("errors", "values")
        if depth is Depth.NOTEBOOK:
            return
        findings = self.part("summary")["findings"]
        if depth is Depth.MACHINE:
            findings = findings + self._final_findings()
            yield from (
                "machine",
                *offered("passes", "standalone", "allocation"),
                *["measured"] * self.has("measured"),
            )
            yield from (f"fixes/{finding['id']}" for finding in findings if finding["fixable"])
            yield from ["savings"] * any(each["fixable"] and each["cost"] for each in findings)
        yield from ("profiler", *(f"manual/{each['code']}" for each in findings))

    def diagnostics(self) -> list[Diagnostic]:
        """Worst first. It waits for ptxas."""
        return [self._found[finding["id"]] for finding in self._final_findings()]

    def fixes(self, finding: str) -> Sequence[Fix]:
        if finding not in self._found:  # the browser had it from a report that has since been forgotten
            self.diagnostics()
        return self._found[finding].fixes

    def _final_findings(self) -> list[Data]:
        return (self.part("summary") | self.part("machine"))["findings"]

    def _findings(self, found: Sequence[Diagnostic], banks: Sequence[BankReport]) -> list[Data]:
        for each in found:
            self._found.setdefault(summary.finding_id(each), each)
        return summary.findings_data(found, banks, self.places)

    def _measures(self, final: bool) -> Data:
        return summary.measures(self.explorable.resources(final), self.banks, final)

    def _tile_id(self, report: BankReport) -> str:
        """What the selection holds for its buffer. The first word is shown."""
        return f"{report.tile or report.buffer.name} shared"

    def _make_summary(self) -> Data:
        explorable = self.explorable
        try:
            measures = self._measures(final=False)
            findings = self._findings(explorable.diagnostics(final=False), self.banks)
        except Exception as error:
            failure = Diagnostic("configuration", "error", explanation(error), getattr(error, "loc", None))
            measures, findings = {"figures": []}, self._findings([failure], ())
        return {
            "settings": self.variants.labels(self.settings),
            "call": explorable.call(),
            "code": explorable.code(),
            "assumed": dict(explorable.assumed),
            "sources": self.places.data(),
            "parts": list(explorable.parts),
            "stages": list(explorable.stages),
            "mainStage": self._main_stage,
            "findings": findings,
            **measures,
        }

    def _make_machine(self) -> Data:
        if not self.part("summary")["figures"]:
            return {"error": self.part("summary")["findings"][0]["message"]}
        try:
            measures = self._measures(final=True)
        except CompileError:  # which is among the findings
            measures = {}
        return {"findings": self._findings(self.explorable.diagnostics(final=True), self.banks), **measures}

    def _make_verdict(self) -> Data:
        return verdict_data(self.verdict, self.places)

    def _make_savings(self) -> Data:
        return {
            "findings": summary.findings_data(self.ranked(), self.banks, self.places),
            "advice": advice_data(self.final_verdict, self.places) if self.final_verdict else [],
        }

    def _make_fixes(self, finding: str) -> Data:
        return {
            "fixes": [summary.fix_data(fix, self.variants.labels(fix.changes)) for fix in self.fixes(finding)]
        }

    def _make_manual(self, code: str) -> Data:
        return manual_data(code)

    def _make_listing(self, stage: str) -> Data:
        return listing_data(self.explorable.listing(self._stages[stage]), self.places)

    def _make_banks(self) -> Data:
        return banks_data(self.banks, self._tile_id, self.places)

    def _make_access(self, number: str) -> Data:
        return access_data(self.banks[int(number)])

    def _make_profiler(self) -> Data:
        return {"why": "Wavefronts are predicted, not measured."}

    def _make_memory(self) -> Data:
        return memory_data(self.sectors, self.places)

    def _make_pipeline(self) -> Data:
        return pipeline_data(self.explorable.timelines(), self.places)


@functools.singledispatch
def report_of(explorable: Explorable, variants: Variants, settings: Settings) -> Report:
    """A kind of kernel that has parts of its own registers its subclass of `Report` here."""
    return Report(explorable, variants, settings)
