"""The text of the IR after each pass."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tileexplore.errors import CompileError
from tileexplore.ir.core import Op
from tileexplore.ir.ops import OPS
from tileexplore.ir.ops.table import STAGES
from tileexplore.ir.printer import to_lines
from tileexplore.lang.frontend.graph import build_graph
from tileexplore.passes.manager import PASSES, Lowering, Step
from tileexplore.records import Code
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.listings import listing_data
from tileexplore.views.view import Data


def module_code(module: Op) -> Code:
    lines = list(to_lines(module))
    names = sorted({op.name for _, op in lines if op})
    located = [(text, op.loc if op else None) for text, op in lines]
    return Code(located, help={name: OPS[name].help for name in names})


def passes_data(lowering: Lowering, places: Places, stages: Sequence[str] = STAGES) -> Data:
    """A pass that changes nothing has no listing. If one fails, the list ends at the stage before."""
    steps: list[Step] = []
    with suppress(CompileError):
        for stage in stages:
            steps = lowering.steps(stage)
    passes, before = [], None
    for step in steps:
        listing = listing_data(Code(module_code(step.module).lines), places)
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
