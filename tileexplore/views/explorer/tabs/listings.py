"""The text of each stage and of each pass's result, with the source line behind every line."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tileexplore.errors import CompileError, Location
from tileexplore.ir.core import Op
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.table import STAGES
from tileexplore.ir.printer import to_lines
from tileexplore.lang.frontend.graph import build_graph
from tileexplore.passes.manager import PASSES, Step
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data


def stage_listing(compiled: CompiledKernel, places: Places, stage: str, launch: str | None) -> Data:
    """`opens` is the line where the function of this launch begins."""
    listing = _stage_listing(compiled, places, stage)
    if stage in STAGES:
        start = re.compile(rf"\s*(tile|thread)\.func @{re.escape(launch or '')} ")
    else:
        start = re.compile(rf"(.* )?{re.escape(compiled.cuda_source.entry_names.get(launch or '', '?'))}[(:]")
    return listing | {"opens": next((k for k, line in enumerate(listing["lines"]) if start.match(line)), 0)}


def _stage_listing(compiled: CompiledKernel, places: Places, stage: str) -> Data:
    if stage in STAGES:
        module = compiled.module(stage)
        names = sorted({op.name for op in module.walk()})
        return {**_module_listing(module, places), "help": {name: OPS[name].help for name in names}}
    return _listing(compiled.code_lines(stage), places)


def pass_listings(compiled: CompiledKernel, places: Places) -> Data:
    """A pass that changes nothing has no listing. If one fails, the list ends at the stage before."""
    steps: list[Step] = []
    with suppress(CompileError):
        for stage in STAGES:
            steps = compiled.lowering.steps(stage)
    passes, before = [], None
    for step in steps:
        listing = _module_listing(step.module, places)
        changed = listing["lines"] != before
        before = listing["lines"]
        passes.append(
            {
                "name": step.name,
                "stage": step.stage,
                "help": _help(step),
                "listing": listing if changed else None,
            }
        )
    return {"passes": passes}


def _help(step: Step) -> str:
    """The first line of the documentation of the pass's file."""
    run: Any = next((each.run for each in PASSES if each.name == step.name), build_graph)
    return (inspect.getdoc(inspect.getmodule(run)) or "").partition("\n")[0]


def _module_listing(module: Op, places: Places) -> Data:
    return _listing(((text, op.loc if op else None) for text, op in to_lines(module)), places)


def _listing(lines: Iterable[tuple[str, Location | None]], places: Places) -> Data:
    """`at` has, for each line, its position in `places`."""
    texts, at = [], []
    known: dict[tuple[str, ...], int] = {}
    for text, loc in lines:
        texts.append(text)
        at.append(known.setdefault(tuple(places.of(loc)), len(known)))
    return {"lines": texts, "at": at, "places": [list(chain) for chain in known]}
