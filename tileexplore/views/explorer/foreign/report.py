"""The parts of a report that are made from another compiler's output.

layouts, picture/<n>  the values of Triton's TTGIR, and the picture of each
registers             the live ranges of the SASS
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.views.explorer.controls import as_code
from tileexplore.views.explorer.foreign import layouts, registers
from tileexplore.views.explorer.names import name_of
from tileexplore.views.explorer.report import Report
from tileexplore.views.view import Data


class ForeignReport(Report):
    explorable: ForeignExplorable

    @cached_property
    def _values(self) -> layouts.Values:
        return layouts.Values(self.explorable.compiled().program)

    def _make_summary(self) -> Data:
        return super()._make_summary() | {"code": self._code()}

    def _code(self) -> str:
        """The call, with the user's names for the kernel and for whatever is not a number."""
        compiled = self.explorable.compiled()
        kernel, call = compiled.kernel, compiled.call

        def word(name: str, value: Any) -> str:
            return (
                as_code(value)
                if value is None or type(value) in (bool, int, float)
                else name_of(value) or name
            )

        jit = name_of(getattr(kernel, "given", kernel))
        callee = name_of(kernel) or (f"te.from_triton({jit})" if jit else compiled.name)
        words = [word(name.replace(" ", "_"), value) for name, value in call.arguments.items()]
        words += [f"{n}={word('...', v) if callable(v) else repr(v)}" for n, v in call.geometry.items()]
        words += [f"{name}={as_code(value)}" for name, value in kernel.stated(compiled.settings).items()]
        return f"{callee}({', '.join(words)})"

    def _measures(self, final: bool) -> Data:
        """ptxas has run by the time that there is anything to show."""
        measures = super()._measures(final=True)
        if not self.explorable.compiled().analysis.result.blocks_run:  # then "none" would be a guess
            unknown = {"value": None, "text": "–"}
            figures = [
                each | unknown if each["name"] == "conflicts" else each for each in measures["figures"]
            ]
            return measures | {"figures": figures}
        return measures

    def _make_layouts(self) -> Data:
        return self._values.data(self.places)

    def _make_picture(self, number: str) -> Data:
        return self._values.picture(int(number))

    def _make_registers(self) -> Data:
        return registers.registers_data(self.explorable.compiled(), self.places)
