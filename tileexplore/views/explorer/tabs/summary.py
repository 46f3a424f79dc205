"""What is always on screen: the resource strip, the findings and their fixes."""

from __future__ import annotations

import hashlib
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.verdict import tried_fix
from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.hardware.targets import DEFAULT_TARGET
from tileexplore.records import Launch
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.banks import access_id, ways
from tileexplore.views.explorer.tabs.memory import occupancy_data
from tileexplore.views.view import Data

# The view that explains each kind of finding. The IR explains the rest.
_TABS = {
    "bank-conflict": "Banks",
    "register-pressure": "Registers",
    "shared-memory": "Memory",
    "threads": "Memory",
    "coalescing": "Memory",
    "vectorization": "Memory",
    "occupancy": "Memory",
    "pipeline": "Pipeline",
    "fusion": "Fusion",
}
_OF_RESULTS = ("barrier", "bounds", "configuration", "simulation")
_UNPRICED_WARNING = 0.1  # it ranks as the least that a priced one costs


def finding_id(found: Diagnostic) -> str:
    return hashlib.sha256(str(found).encode(errors="replace")).hexdigest()[:10]


def findings_data(
    diagnostics: Iterable[Diagnostic], banks: Sequence[BankReport], places: Places
) -> list[Data]:
    def access(found: Diagnostic) -> str | None:
        here = (r for r in banks if r.tile == found.tile and places.of(r.loc)[:1] == places.of(found.loc)[:1])
        worst = max(here, key=ways, default=None)
        return access_id(worst, places) if worst and found.code == "bank-conflict" else None

    return [
        {
            "id": finding_id(found),
            "code": found.code,
            "severity": found.severity,
            "message": found.message,
            "help": found.help_command,
            "tile": found.tile,
            "line": found.line,
            "places": places.of(found.loc),
            "tab": _TABS.get(found.code, "IR"),
            "access": access(found),
            "cost": found.cost and round(found.cost, 4),
            "isTried": tried_fix(found) is not None,
            "fixable": bool(found.candidates),
        }
        for found in sorted(diagnostics, key=urgency)
    ]


def urgency(found: Diagnostic) -> tuple[Any, ...]:
    """What may give a wrong result comes first, and the rest by the time that a fix would save."""
    if found.severity == "error" or (found.severity == "warning" and found.code in _OF_RESULTS):
        return 0, found.rank
    unknown = _UNPRICED_WARNING * (found.severity == "warning")
    return 1, -round(unknown if found.cost is None else found.cost, 3), found.rank


def fix_data(fix: Fix, labels: dict[str, str]) -> Data:
    edit = None
    if fix.edit:
        lines = textwrap.dedent("\n".join([*fix.edit.old, *fix.edit.new])).split("\n")
        edit = {"line": fix.edit.line, "old": lines[: len(fix.edit.old)], "new": lines[len(fix.edit.old) :]}
    return {
        "description": fix.description,
        "gain": fix.gain,
        "cost": fix.cost,
        "changes": labels,
        "edit": edit,
    }


def measures(launches: Sequence[Launch], banks: Sequence[BankReport], final: bool) -> Data:
    """The strip's figures, and the counts that they come from. Of several launches the worst is shown."""
    occupancy = [occupancy_data(launch) for launch in launches]
    shared, threads = (max((each[key] for each in occupancy), default=0) for key in ("shared", "threads"))
    blocks = min((each["blocks"] for each in occupancy), default=0)
    counts = [launch.registers for launch in launches if launch.registers is not None]
    registers = max(counts, default=None if launches else 0)
    spills = {launch.function: launch.spill_bytes for launch in launches if launch.spill_bytes is not None}
    with_ptxas = final and len(spills) == len(launches)
    spilled = max(spills.values(), default=0) if with_ptxas else None
    is_short = bool(spilled) if with_ptxas else any(launch.may_spill for launch in launches)
    worst = max(map(ways, banks), default=1)
    is_too_big = any(launch.shared_bytes > launch.target.shared_bytes_per_block for launch in launches)
    target, allocator = (launches[0].target, launches[0].allocator) if launches else (DEFAULT_TARGET, "ptxas")
    origin = allocator if with_ptxas else "predicted"
    return {
        "chip": {"lanes": target.lanes, "sm": target.sm_name, "allocator": allocator},
        "figures": [
            _figure("registers", registers, origin, "Registers", is_short),
            _figure("spills", spilled, allocator, "Registers", bool(spilled), _size_text(spilled)),
            _figure("shared", shared, "compiler", "Memory", is_too_big, _size_text(shared)),
            _figure("threads", threads, "compiler", "Memory", False),
            _figure(
                f"blocks/{target.sm_name}", blocks, "predicted", "Memory", bool(occupancy) and not blocks
            ),
            _figure(
                "conflicts", worst, "predicted", "Banks", worst > 1, f"{worst}-way" if worst > 1 else "none"
            ),
        ],
        "occupancy": occupancy,
        "spills": spills if with_ptxas else None,
    }


def _figure(name: str, value: int | None, origin: str, tab: str, is_bad: bool, text: str = "") -> Data:
    text = text or ("–" if value is None else f"{value:,}")
    return {"name": name, "value": value, "text": text, "origin": origin, "tab": tab, "bad": is_bad}


def _size_text(size: int | None) -> str:
    if size is None:
        return "–"
    return f"{size} B" if size < 1024 else f"{size / 1024:.1f}".removesuffix(".0") + " KiB"
