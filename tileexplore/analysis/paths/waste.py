"""Costs for the findings that count wasted wavefronts, sectors and registers, so that all can be ranked."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from tileexplore.analysis.checks.words import line_key
from tileexplore.analysis.paths.ledger import Ledger
from tileexplore.analysis.time.work import traffic
from tileexplore.diagnostics import Diagnostic
from tileexplore.ir.core import Op


def with_cost(ledger: Ledger, found: Diagnostic) -> Diagnostic:
    """Bank conflicts that are too mild to warn of become a warning if they are costly all the same."""
    if found.code not in ("bank-conflict", "coalescing", "register-pressure") or not ledger.seconds:
        return found
    saving = sum(ledger.saving(function, _wasted(ledger, function, found)) for function in ledger.works)
    is_costly = found.code == "bank-conflict" and ledger.is_costly(saving)
    return replace(found, cost=saving / ledger.seconds, severity="warning" if is_costly else found.severity)


def _wasted(ledger: Ledger, function: Op, found: Diagnostic) -> dict[str, float]:
    if found.code == "register-pressure":
        return {"spilled_registers": ledger.works[function].spilled_registers}
    reports: Any = ledger.reports.banks if found.code == "bank-conflict" else ledger.reports.sectors
    where, less = (function.attrs["name"], line_key(found.loc), found.tile), Counter[str]()
    for report in (each for each in reports if (each.function, line_key(each.loc), each.tile) == where):
        if found.code == "bank-conflict":
            less["wavefronts"] += report.wavefronts - report.ideal
        elif report.sectors:
            for field, amount in traffic(ledger.reports, report):
                less[field] += round(amount * (1 - report.ideal / report.sectors))
    return dict(less)
