"""Compiles and runs with each change that might mend a finding, and keeps those that help."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tileexplore.diagnostics import Diagnostic, Fix
from tileexplore.errors import TileError
from tileexplore.runtime.reports.fixes import MOST_FIXES, count_codes, excess_of, resource_costs

if TYPE_CHECKING:
    from tileexplore.foreign.compiled import CompiledForeign

_MOST_TRIED = 8


def verified(old: CompiledForeign, found: Diagnostic, candidates: Sequence[Fix]) -> list[Fix]:
    """Those that clear it come first. Of several with the same outcome, the first proposed is kept."""
    kept: dict[object, tuple[float, Fix]] = {}
    for candidate in candidates[:_MOST_TRIED]:
        cleared = [fix for left, fix in kept.values() if not left]
        kinds = {fix.description.split()[0] for fix in cleared}
        if len(cleared) == MOST_FIXES or (candidate.edit and candidate.description.split()[0] in kinds):
            continue  # one padding is enough, and so is one barrier
        if tried := _tried(old, found, candidate):
            kept.setdefault((tried[1].gain, tried[1].cost, tuple(candidate.changes)), tried)
    return [fix for _, fix in sorted(kept.values(), key=lambda tried: tried[0])][:MOST_FIXES]


def _tried(old: CompiledForeign, found: Diagnostic, fix: Fix) -> tuple[float, Fix] | None:
    """What is left of the finding's excess, and the fix with its gain and cost."""
    new = old.with_fix(fix)
    try:
        before, after = old.findings, new.findings
    except TileError:
        return None
    if new.is_launchable and new.analysis.refusal and not (old.is_launchable and old.analysis.refusal):
        return None
    outcome = _after_race(old, new, found, fix) if found.code == "barrier" else _after_other(old, new, found)
    if outcome is None:
        return None
    left, gain = outcome
    was, now = old.resources, new.resources
    added = now.shared_bytes - was.shared_bytes
    costs = [
        *resource_costs(added, was.blocks_per_sm, now.blocks_per_sm),
        *(f"adds a {code} warning" for code in count_codes(after) - count_codes(before) if old.is_launchable),
    ]
    return left, replace(fix, gain=gain, cost=", ".join(costs), shared_bytes=added)


def _after_race(
    old: CompiledForeign, new: CompiledForeign, found: Diagnostic, fix: Fix
) -> tuple[float, str] | None:
    """The simulator reports the first race on a word, so mending one may bring out the next."""
    fault, others = old.fault_of(found), new.analysis.result.faults
    assert fault and fix.edit
    lines = [fix.edit.moved(party.loc) for party in fault.parties if party.loc]
    kinds = {"race", *(each.kind for each in old.analysis.result.faults)}
    if any(each.kind not in kinds or [p.loc.line for p in each.parties if p.loc] == lines for each in others):
        return None
    if others:
        return len(others), "clears it, but another fault is left"
    return 0, "clears it, and the run has no other fault"


def _after_other(old: CompiledForeign, new: CompiledForeign, found: Diagnostic) -> tuple[float, str] | None:
    before, after = old.findings, new.findings
    if count_codes(after, "error") - count_codes(before, "error") or not new.is_launchable:
        return None
    is_own = found.code in ("bank-conflict", "coalescing")
    left = excess_of(
        (each for each in after if not is_own or (each.line, each.tile) == (found.line, found.tile)),
        found.code,
    )
    if left >= found.excess or excess_of(after, found.code) >= excess_of(before, found.code):
        return None
    gain = "lessens it" if left else "clears it"
    if found.code == "bank-conflict":
        was, now = (sum(report.wavefronts for report in each.analysis.banks) for each in (old, new))
        gain += f", and the kernel's shared wavefronts go from {was:,} to {now:,} (predicted)"
    elif found.code == "coalescing":
        was, now = (sum(report.sectors or 0 for report in each.analysis.sectors) for each in (old, new))
        gain += f", and the kernel's sectors go from {was:,} to {now:,} (predicted)"
    elif left:
        gain += f", to {left:,} bytes"
    if is_own and now >= was:  # narrower accesses have eaten the gain
        return None
    if (
        old.kernel.language == "CUDA" and old.is_launchable
    ):  # its indices were changed, which Triton's never are
        if new.analysis.outputs != old.analysis.outputs:
            return None
        gain += ", with the same results"
    return left, gain
