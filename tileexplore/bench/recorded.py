"""Times that were recorded on an H100, for those with no GPU. benchmarks/tuning.py records them."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tileexplore.bench.compiling import Assessment
from tileexplore.ir.host import Placement
from tileexplore.ir.printer import to_text
from tileexplore.runtime.compiled import CompiledKernel

PATH = Path(__file__).with_name("recorded_h100.json")


class Record(NamedTuple):
    seconds: float
    baselines: dict[str, float]  # of the same run


def identity(compiled: CompiledKernel, arguments: Sequence[Any], assessment: Assessment) -> str:
    """Equal only for the same problem, lowered to the same kind of block."""
    return problem_identity(compiled, arguments, assessment.blocks)


def problem_identity(compiled: CompiledKernel, arguments: Sequence[Any], *more: Any) -> str:
    """Equal only for the same computation, options, target and sizes."""
    options = {name: value for name, value in vars(compiled.options).items() if value not in (None, "auto")}
    given = [
        [a.shape, a.strides] if isinstance(a, Placement) else repr(np.asarray(a).item()) for a in arguments
    ]
    parts = [to_text(compiled.graph.module), options, compiled.target.name, given, *more]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


@functools.cache
def document() -> dict[str, Any]:
    return json.loads(PATH.read_text(encoding="utf-8"))


def origin() -> str:
    found = document()
    return f"{found['device']} ({found['created'][:10]}, tileexplore {found['versions']['tileexplore']})"


def find(compiled: CompiledKernel, arguments: Sequence[Any], assessment: Assessment) -> Record | None:
    return _records().get(identity(compiled, arguments, assessment))


@functools.cache
def _records() -> dict[str, Record]:
    return {
        key: Record(micro / 1e6, {name: time / 1e6 for name, time in problem["baselines_us"].items()})
        for problem in document()["problems"]
        for key, micro, *_ in problem["rows"]
    }
