"""The list that orders the passes, and a run through it that keeps every result."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import CompileError
from tileexplore.hardware.targets import Target
from tileexplore.ir.core import Op, Value
from tileexplore.passes.accesses import plan_accesses
from tileexplore.passes.allocate import allocate
from tileexplore.passes.barriers import insert_barriers
from tileexplore.passes.clusters import drain_rings, plan_clusters
from tileexplore.passes.coalesce import coalesce
from tileexplore.passes.collectives import expand_collectives
from tileexplore.passes.context import Context
from tileexplore.passes.conversions import expand_conversions
from tileexplore.passes.dots import expand_dots
from tileexplore.passes.fusion.fuse import fuse
from tileexplore.passes.fusion.report import Report, report
from tileexplore.passes.handshakes import expand_handshakes
from tileexplore.passes.isolate import isolate
from tileexplore.passes.layouts import infer_layouts
from tileexplore.passes.masks import guard_masks
from tileexplore.passes.meshes import place_collectives, plan_transfers
from tileexplore.passes.moves import expand_moves
from tileexplore.passes.narrow import narrow
from tileexplore.passes.options import Options
from tileexplore.passes.outline import outline
from tileexplore.passes.overlap import overlap_mma
from tileexplore.passes.prefetch import prefetch
from tileexplore.passes.rings import make_rings
from tileexplore.passes.roles import split_roles
from tileexplore.passes.schedule import schedule
from tileexplore.passes.simplify import simplify
from tileexplore.passes.split import place_sum_barriers, plan_split, sum_parts
from tileexplore.passes.stagger import stagger_dots
from tileexplore.passes.swizzle import choose_swizzles
from tileexplore.passes.threads.hoist import hoist
from tileexplore.passes.threads.module import lower_to_threads
from tileexplore.passes.threads.saturate import merge_saturation
from tileexplore.passes.widths import decouple_casts, plan_widths

Pass = Callable[[Op, Context], Op]
STAGES = ("graph", "schedule", "tile", "thread")


def _each(function_pass: Pass, kind: str = "tile.func") -> Pass:
    def run(module: Op, context: Context) -> Op:
        return module.with_body(
            function_pass(op, context) if op.name == kind else op for op in module.region.ops
        )

    return run


PASSES: tuple[tuple[str, str, Pass], ...] = (
    ("graph", "simplify", _each(simplify)),
    ("schedule", "isolate", _each(isolate)),
    ("schedule", "gathers", _each(place_collectives)),
    ("schedule", "fuse", _each(fuse)),
    ("schedule", "schedule", _each(schedule)),
    ("schedule", "masks", _each(guard_masks)),
    ("schedule", "widths", _each(plan_widths)),
    ("schedule", "decouple", _each(decouple_casts)),
    ("schedule", "split", _each(plan_split)),
    ("schedule", "clusters", _each(plan_clusters)),
    ("schedule", "transfers", _each(plan_transfers)),
    ("tile", "handshakes", _each(expand_handshakes)),
    ("tile", "outline", outline),
    ("tile", "rings", _each(make_rings)),
    ("tile", "prefetch", _each(prefetch)),
    ("tile", "roles", _each(split_roles)),
    ("tile", "drain", _each(drain_rings)),
    ("tile", "layouts", _each(infer_layouts)),
    ("tile", "sums", _each(sum_parts)),
    ("tile", "dots", _each(expand_dots)),
    ("tile", "overlap", _each(overlap_mma)),
    ("tile", "stagger", _each(stagger_dots)),
    ("tile", "collectives", _each(expand_collectives)),
    ("tile", "moves", _each(expand_moves)),
    ("tile", "coalesce", _each(coalesce)),
    ("tile", "conversions", _each(expand_conversions)),
    ("tile", "swizzle", _each(choose_swizzles)),
    ("tile", "accesses", _each(plan_accesses)),
    ("tile", "allocate", _each(allocate)),
    ("tile", "meetings", _each(place_sum_barriers)),
    ("tile", "barriers", _each(insert_barriers)),
    ("tile", "narrow", _each(narrow)),
    ("thread", "threads", lower_to_threads),
    ("thread", "saturate", _each(merge_saturation, "thread.func")),
    ("thread", "hoist", _each(hoist, "thread.func")),
)
_SCHEDULE, _ALLOCATE = (1 + [name for _, name, _ in PASSES].index(name) for name in ("schedule", "meetings"))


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
        count = 1 + sum(STAGES.index(of) <= STAGES.index(stage) for of, _, _ in PASSES)
        with self._lock:
            if len(self._steps) <= _SCHEDULE < count:
                self._fit_stages()
            self._run_to(count)
        return self._steps[:count]

    def _run_to(self, count: int) -> None:
        for of, name, run in PASSES[len(self._steps) - 1 : count - 1]:
            module = self._steps[-1].module
            try:
                self._steps.append(Step(name, of, run(module, self._context)))
            except RecursionError:
                message = f"a chain of values is too long for the {name} pass to follow"
                raise CompileError(f"{message}; loop with range, which stays a loop", module.loc) from None

    def _fit_stages(self) -> None:
        """Only `allocate` knows what a block needs. If a default is too much, schedules again with less."""
        self._run_to(_SCHEDULE)
        notes, limit = list(self._context.notes), self.target.shared_bytes_per_block
        while self.options.stages is None:
            try:
                self._run_to(_ALLOCATE + 1)
            except CompileError:  # it is raised again for whoever asks for that stage
                return
            *functions, _ = (function.attrs for function in self._steps[-1].module.region.ops)
            fewer = {
                k: attrs["stages"] - 1
                for k, attrs in enumerate(functions)
                if attrs["shared_bytes"] > limit and attrs["stages"] > 1
            }
            if not fewer:
                return
            most_stages = self._context.most_stages | fewer
            self._context = replace(self._context, notes=list(notes), reasons={}, most_stages=most_stages)
            del self._steps[_SCHEDULE:]

    def at(self, stage: str) -> Op:
        return self.steps(stage)[-1].module

    @property
    def notes(self) -> list[Diagnostic]:
        self.steps("tile")
        return list(self._context.notes)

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
