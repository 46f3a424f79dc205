"""Everything known of one configuration, as named parts of plain data, each made when first asked for.

summary, machine      figures and findings, before and after ptxas
listing/<stage>       a stage's text;  passes: the text after each pass
layouts, picture/<n>  the tiles, and the picture of each
standalone            one CUDA file
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import CompileError, TileError
from tileexplore.ir.core import Value
from tileexplore.runtime.compiled import STAGES, CompiledKernel
from tileexplore.views.explorer import listings, summary, tiles
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

if TYPE_CHECKING:
    from tileexplore.views.explorer.variants import Settings, Variants

FROM_TOOLS = (
    "machine",
    "listing/ptx",
    "listing/sass",
)  # slow, and unlike from one version of CUDA to the next


def explanation(error: Exception) -> str:
    if isinstance(error, TileError):
        return error.message
    return f"tileexplore itself failed here, which is a bug: {type(error).__name__}: {error}"


class Report:
    def __init__(self, variants: Variants, settings: Settings) -> None:
        self.variants, self.settings = variants, settings
        self.key = variants.key(settings)
        self._parts: dict[str, Data] = {}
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

    def part_names(self, everything: bool) -> Iterator[str]:
        """Without `everything`, only parts that are small and always come out the same."""
        yield "summary"
        yield from (f"listing/{stage}" for stage in (STAGES if everything else STAGES[:3]))
        yield "layouts"
        yield from (f"picture/{k}" for k in range(len(self.part("layouts").get("tiles", ()))))
        if everything:
            yield from ("machine", "passes", "standalone")

    @functools.cached_property
    def tiles(self) -> dict[Value, tiles.Tile]:
        return tiles.find_tiles(self.compiled)

    def _make_summary(self) -> Data:
        try:
            figures, found = summary.figures_data(self.compiled, False), self.compiled._static_diagnostics()
        except Exception as error:
            figures, found = [], [_failure(error)]
        return {
            "settings": self.variants.labels(self.settings),
            "call": self.variants.code(self.settings),
            "sources": self.places.data(),
            "figures": figures,
            "findings": summary.findings_data(found, self.places),
        }

    def _make_machine(self) -> Data:
        try:
            self.compiled.binary  # noqa: B018
        except CompileError as error:
            known = self.part("summary")
            if any(finding["severity"] == "error" for finding in known["findings"]):
                raise
            findings = [*summary.findings_data([_failure(error)], self.places), *known["findings"]]
            return {"figures": known["figures"], "findings": findings}
        return {
            "figures": summary.figures_data(self.compiled, True),
            "findings": summary.findings_data(self.compiled.diagnostics, self.places),
        }

    def _make_listing(self, stage: str) -> Data:
        return listings.stage_listing(self.compiled, self.places, stage)

    def _make_passes(self) -> Data:
        return listings.pass_listings(self.compiled, self.places)

    def _make_standalone(self) -> Data:
        return {"name": f"{self.compiled.source.name}.cu", "text": self.compiled.cuda_source.standalone()}

    def _make_layouts(self) -> Data:
        return tiles.layouts_data(self.tiles, self.places)

    def _make_picture(self, number: str) -> Data:
        return tiles.picture_data(tiles.distinct(self.tiles)[int(number)])


def _failure(error: Any) -> Diagnostic:
    return Diagnostic("configuration", "error", explanation(error), getattr(error, "loc", None))
