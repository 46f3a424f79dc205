"""The parts of a report that are made from our own IR.

passes                the text after each pass
layouts, picture/<n>  the tiles, and the picture of each
registers, allocation live ranges: predicted, and those of the SASS
fusion                the loops that were fused, and why others were not
widths                vector widths before and after cast decoupling
measured              the wavefronts that Nsight Compute counted
benchmark, timed/<n>  the times that are known; and the nth timing on the GPU, which adds to them
trace, traced/<n>     what a trace says, if there is one; and a new one, which takes its place
block/<n>, sms        its nth recorded block beside the prediction, and every block on its SM
perfetto              its trace events
values/<question>     one tile of one block; with no question, the one that stores the worst error
errors/<question>     an output beside its reference
standalone            one file of CUDA or LLVM IR
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tileexplore.analysis.memory.banks import BankReport
from tileexplore.bench import nsight
from tileexplore.bench.tracing.copies import trace_copies
from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import CompileError, Location
from tileexplore.hardware.gpus import named_in
from tileexplore.ir.core import Value
from tileexplore.views.explorer.native import (
    benchmark,
    error_map,
    fusion,
    passes,
    resources,
    scheduling,
    tiles,
    tracing,
    values,
    widths,
)
from tileexplore.views.explorer.native.kernel import TileKernel
from tileexplore.views.explorer.native.launches import unreached_locations
from tileexplore.views.explorer.report import Depth, Report
from tileexplore.views.explorer.tabs.banks import measured_data
from tileexplore.views.explorer.tabs.pipeline import pipeline_data
from tileexplore.views.explorer.tabs.trace import block_data, details, sms_data, trace_data
from tileexplore.views.view import Data


class TileReport(Report):
    explorable: TileKernel
    unkept = ("traced", "perfetto")
    _timed: Mapping[str, Any] = {}  # the latest timing

    @cached_property
    def trace(self) -> Trace | None:
        return tracing.trace_of(self.explorable, self.variants.traces)

    def part_names(self, depth: Depth) -> Iterator[str]:
        yield from super().part_names(depth)
        if depth is not Depth.NOTEBOOK and (blocks := self.part("trace").get("blocks")) is not None:
            yield from ("sms", *(f"block/{k}" for k in range(len(blocks))))

    @cached_property
    def _tiles(self) -> dict[Value, tiles.Tile]:
        analysis = self.explorable.analysis
        return tiles.find_tiles(analysis.functions, analysis.lowering.reasons)

    def _unreached(self) -> set[Location | None]:
        return unreached_locations(self.explorable.analysis) if self.explorable.functions else set()

    def _measures(self, final: bool) -> Data:
        measures, kernel = super()._measures(final), self.explorable
        return measures | {
            "launches": [len(kernel.functions), len(kernel.compiled().functions)],
            "caveat": kernel.compiled().target.caveat,
        }

    def _tile_id(self, report: BankReport) -> str:
        return tiles.tile_id(self._tiles[self.explorable.analysis.buffer_at(report.sites[0])])

    def _make_memory(self) -> Data:
        maps = resources.shared_maps_data(self.explorable.analysis, self._tiles, self.places)
        return super()._make_memory() | {"maps": maps}

    @property
    def _predicted_for(self) -> str:
        return f"predicted for the {self.explorable.analysis.ledger.gpu.name}"

    def _make_pipeline(self) -> Data:
        kernel, timelines = self.explorable, self.explorable.timelines()
        data = pipeline_data(timelines, self.places)
        for timeline, shown in zip(timelines, data["timelines"], strict=True):
            shown["advice"] = scheduling.advice(kernel, timeline, self.variants.labels)
            shown["title"] = self._predicted_for
            shown["switches"] = scheduling.switches(kernel.analysis, timeline)
        return data

    def _make_passes(self) -> Data:
        return passes.passes_data(self.explorable.compiled().lowering, self.places)

    def _make_standalone(self) -> Data:
        kernel = self.explorable
        source = kernel.compiled().generated
        return {"name": f"{kernel.name}{source.suffix}", "text": source.standalone()}

    def _make_layouts(self) -> Data:
        return tiles.layouts_data(self._tiles, self.places)

    def _make_picture(self, number: str) -> Data:
        return tiles.picture_data(tiles.distinct(self._tiles)[int(number)])

    def _make_values(self, question: str = "{}") -> Data:
        kernel, asked = self.explorable, json.loads(question)
        if (
            not asked
            and "errors" in kernel.parts
            and (errors := self.part("errors")).get("worst") is not None
        ):
            asked = {"output": errors["output"], "element": list(errors["worst"])}
        held = self._tiles if kernel.functions else {}
        return values.values_data(kernel.replay, asked, held, kernel.functions, self.places)

    def _make_errors(self, question: str = "{}") -> Data:
        return error_map.errors_data(self.explorable.replay, json.loads(question))

    def _make_registers(self) -> Data:
        return resources.registers_data(self.explorable.analysis, self._tiles, self.places)

    def _make_allocation(self) -> Data:
        kernel = self.explorable
        return resources.allocation_data(kernel.compiled(), kernel.analysis, self._tiles, self.places)

    def _make_fusion(self) -> Data:
        return fusion.fusion_data(self.explorable.compiled().lowering, self.places, self._unreached())

    def _make_widths(self) -> Data:
        return widths.widths_data(self.explorable.compiled().lowering, self.places, self._unreached())

    def _make_benchmark(self) -> Data:
        return benchmark.benchmark_data(self.explorable, self.verdict, self.trace, dict(self._timed))

    def _make_timed(self, attempt: str) -> Data:
        kernel = self.explorable
        self._timed = timed = benchmark.timed_data(
            kernel.compiled(), kernel.analysis.arguments, kernel.arguments
        )
        self.forget("benchmark")
        return timed

    def _make_trace(self) -> Data:
        if self.trace is None:
            return {"others": len(self.variants.traces)}
        gpu = named_in(self.trace.device, self.explorable.compiled().target.name)
        is_elsewhere = gpu and gpu.name != self.explorable.analysis.ledger.gpu.name
        return trace_data(self.trace, self.places) | {"target": gpu.name if gpu and is_elsewhere else None}

    def _make_traced(self, attempt: str) -> Data:
        kernel, compiled = self.explorable, self.explorable.compiled()
        for error in (each for each in kernel.diagnostics(final=False) if each.severity == "error"):
            raise CompileError(error.message, error.loc)
        if isinstance(
            call := benchmark.call_to_measure(compiled, kernel.analysis.arguments, kernel.arguments), str
        ):
            return {"why": call}
        trace = trace_copies(compiled, call)
        self.variants.traces[trace.identity] = trace
        vars(self).pop("trace", None)
        self.forget("trace", "block", "sms", "benchmark")
        if self.trace is None or self.trace.is_recorded:
            raise CompileError("the kernel compiled differently in the worker: use `explorer.compiled.trace`")
        return {}

    def _make_block(self, number: str) -> Data:
        assert self.trace
        launch, detail = details(self.trace)[int(number)]
        data = pipeline_data(tracing.prediction(self.explorable, launch.function, detail.block), self.places)
        predicted = [each | {"title": self._predicted_for} for each in data["timelines"]]
        return data | {"timelines": [block_data(self.trace, int(number), self.places), *predicted]}

    def _make_sms(self) -> Data:
        assert self.trace
        return sms_data(self.trace)

    def _make_perfetto(self) -> Data:
        assert self.trace
        text = json.dumps(self.trace.trace_events(), separators=(",", ":"))
        return {"name": f"{self.explorable.name}.perfetto.json", "text": text}

    def _make_profiler(self) -> Data:
        if source := self.explorable.compiled().target.banks.source:
            return {"why": f"Wavefronts are predicted from {source}. None has been measured on this chip."}
        why = nsight.why_unavailable()
        if not why and self.explorable.arguments is None:
            why = "Wavefronts are predicted. To measure them, give te.explore the kernel's arguments."
        return {"why": why}

    def _make_measured(self) -> Data:
        kernel = self.explorable
        return measured_data(nsight.measure(kernel.compiled(), *kernel.arguments or ()), self.places)
