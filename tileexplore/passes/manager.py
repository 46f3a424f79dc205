"""The list that orders the passes, and a run through it that keeps every result."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import CompileError, Location
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value
from tileexplore.ir.verifier import check_legal
from tileexplore.passes.context import Context, Fallback, FastPath
from tileexplore.passes.divide_by_invariants import divide_by_invariants
from tileexplore.passes.graph.align_slices import align_slices
from tileexplore.passes.graph.coarsen import coarsen
from tileexplore.passes.graph.contract_products import contract_products
from tileexplore.passes.graph.fusion.fuse import fuse
from tileexplore.passes.graph.fusion.report import Report, report
from tileexplore.passes.graph.induction_variables import induction_variables
from tileexplore.passes.graph.isolate_grids import isolate_grids
from tileexplore.passes.graph.plain_copies import plain_copies
from tileexplore.passes.graph.quick_exp import quick_exp
from tileexplore.passes.graph.reverse_rereads import reverse_rereads
from tileexplore.passes.graph.simplify import simplify
from tileexplore.passes.graph.speculate_loads import speculate_loads
from tileexplore.passes.graph.split_loads import split_loads
from tileexplore.passes.layouts.coalesce import coalesce
from tileexplore.passes.layouts.expand_conversions import expand_conversions
from tileexplore.passes.layouts.expand_dots import expand_dots
from tileexplore.passes.layouts.expand_reductions import expand_reductions
from tileexplore.passes.layouts.expand_shuffles import expand_shuffles
from tileexplore.passes.layouts.infer_layouts import infer_layouts
from tileexplore.passes.multiblock.cluster_barriers import cluster_barriers
from tileexplore.passes.multiblock.drain_pipeline import drain_pipeline
from tileexplore.passes.multiblock.expand_sync import expand_sync
from tileexplore.passes.multiblock.multicast import multicast
from tileexplore.passes.multiblock.place_collectives import place_collectives
from tileexplore.passes.multiblock.plan_transfers import plan_transfers
from tileexplore.passes.multiblock.split_k import split_k
from tileexplore.passes.multiblock.split_k_reduce import split_k_reduce
from tileexplore.passes.narrow_integers import narrow_integers
from tileexplore.passes.options import Options
from tileexplore.passes.outline import outline
from tileexplore.passes.pipelining.async_mma import async_mma
from tileexplore.passes.pipelining.multibuffer import multibuffer
from tileexplore.passes.pipelining.overlap_dots import overlap_dots
from tileexplore.passes.pipelining.pair_iterations import pair_iterations
from tileexplore.passes.pipelining.prefetch import prefetch
from tileexplore.passes.pipelining.prefetch_loads import prefetch_loads
from tileexplore.passes.pipelining.schedule_dots import schedule_dots
from tileexplore.passes.pipelining.warp_specialize import warp_specialize
from tileexplore.passes.schedule.decouple_casts import decouple_casts
from tileexplore.passes.schedule.schedule import schedule, takes_too_much
from tileexplore.passes.schedule.skip_masks import skip_masks
from tileexplore.passes.schedule.vector_widths import vector_widths
from tileexplore.passes.shared.allocate_shared import allocate_shared
from tileexplore.passes.shared.insert_barriers import insert_barriers
from tileexplore.passes.shared.plan_accesses import plan_accesses
from tileexplore.passes.shared.sink_operands import sink_operands
from tileexplore.passes.shared.swizzle import choose_swizzles
from tileexplore.passes.threads.batch_loads import batch_loads
from tileexplore.passes.threads.fuse_saturate import fuse_saturate
from tileexplore.passes.threads.hoist_invariants import hoist_invariants
from tileexplore.passes.threads.lower_to_threads import lower_to_threads


class Pass(NamedTuple):
    stage: str
    name: str
    run: Callable[[Op, Context], Op]
    on: str = "tile.func"  # the op that it takes

    def __call__(self, module: Op, context: Context) -> Op:
        if self.on == module.name:
            return self.run(module, context)
        return module.with_body(
            self.run(op, context) if op.name == self.on else op for op in module.region.ops
        )


PASSES = (
    Pass("graph", "simplify", simplify),
    Pass("graph", "align-slices", align_slices),
    Pass("graph", "split-loads", split_loads),
    Pass("graph", "plain-copies", plain_copies),
    Pass("schedule", "isolate-grids", isolate_grids),
    Pass("schedule", "place-collectives", place_collectives),
    Pass("schedule", "fuse-loops", fuse),
    Pass("schedule", "induction-variables", induction_variables),
    Pass("schedule", "reverse-rereads", reverse_rereads),
    Pass("schedule", "coarsen", coarsen),
    Pass("schedule", "speculate-loads", speculate_loads),
    Pass("schedule", "contract-products", contract_products),
    Pass("schedule", "quick-exp", quick_exp),
    Pass("schedule", "schedule", schedule),
    Pass("schedule", "skip-masks", skip_masks),
    Pass("schedule", "vector-widths", vector_widths),
    Pass("schedule", "decouple-casts", decouple_casts),
    Pass("schedule", "split-k", split_k),
    Pass("schedule", "multicast", multicast),
    Pass("schedule", "plan-transfers", plan_transfers),
    Pass("tile", "expand-sync", expand_sync),
    Pass("tile", "outline", outline, on="tile.module"),
    Pass("tile", "multibuffer", multibuffer),
    Pass("tile", "prefetch", prefetch),
    Pass("tile", "warp-specialize", warp_specialize),
    Pass("tile", "drain-pipeline", drain_pipeline),
    Pass("tile", "infer-layouts", infer_layouts),
    Pass("tile", "split-k-reduce", split_k_reduce),
    Pass("tile", "sink-operands", sink_operands),
    Pass("tile", "expand-dots", expand_dots),
    Pass("tile", "async-mma", async_mma),
    Pass("tile", "overlap-dots", overlap_dots),
    Pass("tile", "pair-iterations", pair_iterations),
    Pass("tile", "schedule-dots", schedule_dots),
    Pass("tile", "prefetch-loads", prefetch_loads),
    Pass("tile", "expand-reductions", expand_reductions),
    Pass("tile", "expand-shuffles", expand_shuffles),
    Pass("tile", "coalesce", coalesce),
    Pass("tile", "expand-conversions", expand_conversions),
    Pass("tile", "swizzle", choose_swizzles),
    Pass("tile", "plan-accesses", plan_accesses),
    Pass("tile", "allocate-shared", allocate_shared),
    Pass("tile", "cluster-barriers", cluster_barriers),
    Pass("tile", "insert-barriers", insert_barriers),
    Pass("tile", "divide-by-invariants", divide_by_invariants),
    Pass("tile", "narrow-integers", narrow_integers),
    Pass("thread", "lower-to-threads", lower_to_threads, on="tile.module"),
    Pass("thread", "fuse-saturate", fuse_saturate, on="thread.func"),
    Pass("thread", "hoist-invariants", hoist_invariants, on="thread.func"),
    Pass("thread", "batch-loads", batch_loads, on="thread.func"),
)
# Steps count from the front end's, which is 0.
_STEPS = {each.name: number for number, each in enumerate(PASSES, 1)}
_ENDS = {each.stage: _STEPS[each.name] for each in PASSES}
_SCHEDULE, _ALLOCATE = _STEPS["schedule"], _STEPS["cluster-barriers"]


class Step(NamedTuple):
    name: str
    stage: str
    module: Op


class Lowering:
    """Runs passes only as far as it is asked. Safe to share between threads."""

    def __init__(self, graph: Op, options: Options, target: Target) -> None:
        self.options, self.target = options, target
        self._context = Context(options, target)
        self._steps = [Step("front end", "graph", graph)]
        self._lock = threading.Lock()

    def steps(self, stage: str) -> list[Step]:
        """The front end's result and every pass's, to the end of a stage."""
        count = 1 + _ENDS[stage]
        with self._lock:
            if len(self._steps) <= _SCHEDULE < count:
                self._fit_stages()
            self._run_to(count)
        return self._steps[:count]

    def _run_to(self, count: int) -> None:
        for each in PASSES[len(self._steps) - 1 : count - 1]:
            module = self._steps[-1].module
            try:
                module = each(module, self._context)
            except RecursionError:
                message = f"a chain of values is too long for the {each.name} pass to follow"
                raise CompileError(f"{message}; loop with range, which stays a loop", module.loc) from None
            if len(self._steps) == _ENDS[each.stage]:
                check_legal(module, each.stage, self.target)
            self._steps.append(Step(each.name, each.stage, module))

    def _fit_stages(self) -> None:
        """Only allocation shows what a block needs. If a default is too much, schedules again with less."""
        self._run_to(_SCHEDULE)
        notes = list(self._context.notes)
        while self.options.stages is None:
            try:
                self._run_to(_ALLOCATE + 1)
            except CompileError:  # it is raised again for whoever asks for that stage
                return
            *functions, _ = self._steps[-1].module.region.ops
            fewer = {
                k: function.attrs["stages"] - 1
                for k, function in enumerate(functions)
                if takes_too_much(function, self.target, k in self._context.sharing)
            }
            if not fewer:
                return
            most_stages = self._context.most_stages | fewer
            self._context = replace(
                self._context, notes=list(notes), reasons={}, fallbacks={}, most_stages=most_stages
            )
            del self._steps[_SCHEDULE:]

    def to_threads(self, tiles: Op) -> Op:
        """Thread IR for an altered copy of the final Tile IR."""
        context = Context(self.options, self.target)
        for each in PASSES[_ENDS["tile"] :]:
            tiles = each(tiles, context)
        return tiles

    def at(self, stage: str) -> Op:
        return self.steps(stage)[-1].module

    @property
    def notes(self) -> list[Diagnostic]:
        self.steps("tile")
        return list(self._context.notes)

    @property
    def fallbacks(self) -> dict[tuple[FastPath, Location | None], Fallback]:
        """Why ops missed fast paths, by the path and the op's place in the source."""
        self.steps("tile")
        return self._context.fallbacks

    @property
    def speculated(self) -> set[Location | None]:
        """The places of the loads that run even where their branches do not."""
        self.steps("schedule")
        return self._context.speculated

    @property
    def fusion(self) -> Report:
        """The loops that fusion considered, what it chose, and why."""
        self.steps("schedule")
        with self._lock:
            return report(self._context.fusion)

    @property
    def reasons(self) -> dict[Value, str]:
        """Why tiles and buffers of the final Tile IR got their layouts."""
        self.steps("tile")
        return self._context.reasons
