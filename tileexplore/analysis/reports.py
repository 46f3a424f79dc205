"""The figures of one compilation, each made when first asked for. Times and diagnostics build on them."""

from __future__ import annotations

from functools import cached_property

from tileexplore.analysis.memory.accesses import global_accesses, shared_accesses
from tileexplore.analysis.memory.banks import BankReport, bank_reports
from tileexplore.analysis.memory.sectors import SectorReport, sector_reports
from tileexplore.analysis.memory.shared_map import SharedMap, shared_maps
from tileexplore.analysis.occupancy import Occupancy, occupancy
from tileexplore.analysis.registers.report import RegisterReport, register_report
from tileexplore.analysis.subject import Subject
from tileexplore.analysis.time.timeline.rings import RingOrder, ring_orders
from tileexplore.ir.core import Op


class Reports(Subject):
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
