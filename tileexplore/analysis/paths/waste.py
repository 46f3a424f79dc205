"""Costs for the findings that count wasted wavefronts, sectors and registers, so that all can be ranked."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tileexplore.analysis.checks.words import line_key
from tileexplore.analysis.paths.ledger import Ledger, scaled, whole_sectors
from tileexplore.analysis.time.work import Launched
from tileexplore.diagnostics import Diagnostic


def with_cost(ledger: Ledger, found: Diagnostic) -> Diagnostic:
    """Conflicts and wasted sectors that are too mild to warn of become a warning if they are costly."""
    if found.code not in ("bank-conflict", "coalescing", "register-pressure") or not ledger.seconds:
        return found
    saving = sum(_saving(ledger, own, found) for own in ledger.launched.values())
    is_costly = found.code != "register-pressure" and ledger.is_costly(saving)
    return replace(found, cost=saving / ledger.seconds, severity="warning" if is_costly else found.severity)


def _saving(ledger: Ledger, own: Launched, found: Diagnostic) -> float:
    if found.code == "register-pressure":
        return ledger.saving(own.places, scaled(spilled_registers=0))
    reports: Any = ledger.reports.banks if found.code == "bank-conflict" else ledger.reports.sectors
    where, mended = (own.function.attrs["name"], line_key(found.loc), found.tile), own
    for report in (each for each in reports if (each.function, line_key(each.loc), each.tile) == where):
        is_shared = found.code == "bank-conflict"
        mend = scaled(wavefronts=report.ideal / max(report.wavefronts, 1)) if is_shared else whole_sectors
        mended = mended.mended(map(ledger.reports.op_at, report.sites), mend)
    return max(own.seconds - mended.seconds, 0)
