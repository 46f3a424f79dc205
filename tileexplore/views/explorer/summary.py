"""What is always on screen: the resource strip and the findings."""

from __future__ import annotations

import hashlib

from tileexplore import hardware
from tileexplore.diagnostics import Diagnostic
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data

SEVERITIES = ("error", "warning", "note")


def finding_id(found: Diagnostic) -> str:
    return hashlib.sha256(str(found).encode(errors="replace")).hexdigest()[:10]


def findings_data(diagnostics: list[Diagnostic], places: Places) -> list[Data]:
    return [
        {
            "id": finding_id(found),
            "code": found.code,
            "severity": found.severity,
            "message": found.message,
            "tile": found.tile,
            "line": found.line,
            "places": places.of(found.loc),
        }
        for found in sorted(diagnostics, key=lambda found: SEVERITIES.index(found.severity))
    ]


def figure(name: str, value: float | None, origin: str, tab: str, text: str = "", bad: bool = False) -> Data:
    text = text or ("–" if value is None else f"{value:,}")
    return {"name": name, "value": value, "text": text, "origin": origin, "tab": tab, "bad": bad}


def figures_data(compiled: CompiledKernel, with_ptxas: bool) -> list[Data]:
    resources, target = compiled.resources, compiled.target
    threads, shared = resources.threads, resources.shared_bytes
    registers = resources.registers if with_ptxas else resources.registers_estimate
    spills = resources.spill_bytes if with_ptxas else None
    blocks = (
        resources.blocks_per_sm
        if with_ptxas
        else hardware.blocks_per_sm(target, registers or 1, threads or 1, shared)
    )
    return [
        figure("registers", registers, "ptxas" if with_ptxas else "predicted", "Registers"),
        figure("bytes spilled", spills, "ptxas", "Registers", bad=bool(spills)),
        figure(
            "shared memory",
            shared,
            "compiler",
            "Memory",
            size_text(shared),
            shared > target.shared_bytes_per_block,
        ),
        figure("threads", threads, "compiler", "Memory"),
        figure("blocks per SM", blocks, "predicted", "Memory", bad=not blocks),
    ]


def size_text(size: int) -> str:
    return f"{size} B" if size < 1024 else f"{size / 1024:.1f}".removesuffix(".0") + " KiB"
