"""The parts of a report that are made from another compiler's output.

layouts, picture/<n>  the values of Triton's TTGIR, and the picture of each
registers             the live ranges of the SASS
"""

from __future__ import annotations

from functools import cached_property

from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.views.explorer.foreign import layouts, registers
from tileexplore.views.explorer.report import Report
from tileexplore.views.view import Data


class ForeignReport(Report):
    explorable: ForeignExplorable

    @cached_property
    def _values(self) -> layouts.Values:
        return layouts.Values(self.explorable.compiled().program)

    def _measures(self, final: bool) -> Data:
        """ptxas has run by the time that there is anything to show."""
        return super()._measures(final=True)

    def _make_layouts(self) -> Data:
        return self._values.data(self.places)

    def _make_picture(self, number: str) -> Data:
        return self._values.picture(int(number))

    def _make_registers(self) -> Data:
        return registers.registers_data(self.explorable.compiled(), self.places)
