"""Every analysis of one compilation, each made when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from tileexplore.analysis.barriers.findings import barrier_diagnostics
from tileexplore.analysis.checks.asserts import assert_diagnostics
from tileexplore.analysis.checks.bounds import bounds_diagnostics
from tileexplore.analysis.checks.coalescing import coalescing_diagnostics, vector_diagnostics
from tileexplore.analysis.checks.conflicts import conflict_diagnostics
from tileexplore.analysis.memory.accesses import global_accesses, shared_accesses
from tileexplore.analysis.memory.banks import BankReport, bank_reports
from tileexplore.analysis.memory.sectors import SectorReport, sector_reports
from tileexplore.analysis.memory.shared_map import SharedMap, limit_diagnostics, shared_maps
from tileexplore.analysis.occupancy import Occupancy, occupancy
from tileexplore.analysis.registers.report import RegisterReport, register_report
from tileexplore.analysis.registers.spills import spill_diagnostics
from tileexplore.analysis.subject import Subject
from tileexplore.analysis.time.timeline.rings import RingOrder, ring_orders
from tileexplore.diagnostics import SEVERITIES, Diagnostic
from tileexplore.ir.core import Op


class Analysis(Subject):
    """A compiled kernel's `analysis`. All of it is predicted, for the arguments that it was given."""

    @cached_property
    def banks(self) -> list[BankReport]:
        return bank_reports(shared_accesses(self), self.target.banks)

    @cached_property
    def sectors(self) -> list[SectorReport]:
        return sector_reports(global_accesses(self))

    @cached_property
    def shared_maps(self) -> list[SharedMap]:
        return shared_maps(self)

    @cached_property
    def timelines(self) -> list[RingOrder]:
        return ring_orders(self)

    @cached_property
    def registers(self) -> list[RegisterReport]:
        """One for each of `functions`."""
        return [register_report(function, self.target) for function in self.functions]

    def occupancy(self, function: Op, registers: int | None) -> Occupancy:
        """Of one of `functions`, if a thread takes this many registers."""
        return occupancy(self.target, registers, function.attrs["threads"], function.attrs["shared_bytes"])

    def registers_of(self, function: Op) -> RegisterReport:
        return next(report for report in self.registers if report.function == function.attrs["name"])

    def resident_blocks(self, function: Op) -> int:
        """On one SM, by the estimate of its registers; 1 even if it does not fit, so that it has a time."""
        return max(self.occupancy(function, self.registers_of(function).estimate).blocks, 1)

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Worst first, then by line. Their `candidates` are not yet verified, so their `fixes` are empty.

        The kernel's own refusal leads, since it often explains the rest.
        """
        found = [diagnostic for check in CHECKS for diagnostic in check(self)]
        found.sort(key=lambda each: (SEVERITIES.index(each.severity), each.line or 0))
        return [*assert_diagnostics(self), *found]


CHECKS: tuple[Callable[[Analysis], Iterable[Diagnostic]], ...] = (
    limit_diagnostics,
    lambda analysis: conflict_diagnostics(analysis, analysis.banks),
    lambda analysis: coalescing_diagnostics(analysis, analysis.sectors),
    vector_diagnostics,
    bounds_diagnostics,
    barrier_diagnostics,
    lambda analysis: spill_diagnostics(analysis, analysis.registers),
    lambda analysis: analysis.lowering.notes,
)
