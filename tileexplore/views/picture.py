"""The view of one layout object."""

from __future__ import annotations

from typing import Any

from tileexplore.views.bundle import STATIC
from tileexplore.views.stills import still
from tileexplore.views.view import Data, View, preformatted


class Picture(View):
    """`kind` names both the module under static/ and the function in figures.py that draw `data`."""

    def __init__(self, kind: str, data: Data) -> None:
        (module,) = STATIC.rglob(f"{kind}.js")
        super().__init__(module, {**data, "kind": kind}, f"{data['title']}: {data['detail']}")

    def _still(self) -> str:
        return preformatted(still(self.data))

    def figure(self) -> Any:
        from tileexplore.views import figures

        return getattr(figures, self.data["kind"])(self.data)
