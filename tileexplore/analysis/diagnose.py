"""A compilation's reports, and the diagnostics that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tileexplore.analysis.barriers.findings import barrier_diagnostics
from tileexplore.analysis.checks.asserts import assert_diagnostics
from tileexplore.analysis.checks.bounds import bounds_diagnostics
from tileexplore.analysis.checks.coalescing import coalescing_diagnostics, vector_diagnostics
from tileexplore.analysis.checks.conflicts import conflict_diagnostics
from tileexplore.analysis.memory.shared_map import limit_diagnostics
from tileexplore.analysis.paths.accesses import access_misses
from tileexplore.analysis.paths.arithmetic import arithmetic_misses, unexplained_work
from tileexplore.analysis.paths.dots import dot_misses
from tileexplore.analysis.paths.launches import launch_misses
from tileexplore.analysis.paths.ledger import Ledger
from tileexplore.analysis.paths.waste import with_cost
from tileexplore.analysis.registers.spills import spill_diagnostics
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.breakdown import verdict
from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic


class Analysis(Reports):
    """A compiled kernel's `analysis`. All of it is predicted, for the arguments that it was given."""

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self)

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Worst first, then by cost and by line. Their `candidates` are not yet verified into `fixes`.

        The kernel's own refusal leads, since it often explains the rest.
        """
        found = [with_cost(self.ledger, diagnostic) for check in CHECKS for diagnostic in check(self)]
        found += [*unexplained_work(self.ledger, found)]
        found.sort(key=lambda each: (each.rank, each.line or 0))
        return [*assert_diagnostics(self), *found]

    @cached_property
    def under_any_schedule(self) -> list[Diagnostic]:
        """The diagnostics that follow from the kernel and its arguments alone."""
        return [*assert_diagnostics(self), *bounds_diagnostics(self)]

    @cached_property
    def _verdict(self) -> Verdict | None:
        return verdict(self, list(self.ledger.launched.values()))

    def verdict(self, findings: Sequence[Diagnostic]) -> Verdict | None:
        return self._verdict and self._verdict.with_findings(findings)


def _misses(ledger: Ledger) -> list[Diagnostic]:
    searches = (access_misses, dot_misses, arithmetic_misses, launch_misses)
    return list(dict.fromkeys(miss for search in searches for miss in search(ledger)))


CHECKS: tuple[Callable[[Analysis], Iterable[Diagnostic]], ...] = (
    limit_diagnostics,
    lambda analysis: conflict_diagnostics(analysis, analysis.banks),
    lambda analysis: coalescing_diagnostics(analysis, analysis.sectors),
    vector_diagnostics,
    bounds_diagnostics,
    barrier_diagnostics,
    lambda analysis: spill_diagnostics(analysis, analysis.registers),
    lambda analysis: _misses(analysis.ledger),
    lambda analysis: analysis.lowering.notes,
)
