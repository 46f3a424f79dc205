"""The data behind the Widths tab, which static/tabs/widths.js draws."""

from __future__ import annotations

from tileexplore.errors import Location
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import VECTOR_BYTES
from tileexplore.passes.manager import Lowering
from tileexplore.views.explorer.places import Places
from tileexplore.views.view import Data


def widths_data(lowering: Lowering, places: Places, unreached: set[Location | None]) -> Data:
    steps = {step.name: step.module for step in lowering.steps("schedule")}
    before, after = (
        [op for op in steps[name].walk() if "width" in op.attrs]
        for name in ("vector-widths", "decouple-casts")
    )
    rows: list[Data] = []
    for old, new in zip(before, after, strict=True):
        row = _describe(old) | {
            "before": old.attrs["width"],
            "after": new.attrs["width"],
            "places": places.of(old.loc),
        }
        if row not in rows and old.loc not in unreached:
            rows.append(row)
    return {"on": lowering.options.decouple is not False, "widest": VECTOR_BYTES, "rows": rows}


def _describe(op: Op) -> Data:
    if op.name == "arith.cast":
        old, new = op.operand("a").dtype, op.result.dtype
        return {
            "step": "cast",
            "what": f"{old.short} to {new.short}",
            "size": max(old.itemsize, new.itemsize),
        }
    tensor = op.operand("tensor")
    return {
        "step": op.name.removeprefix("tile."),
        "what": f"{tensor.name}, {tensor.dtype.short}",
        "size": tensor.dtype.itemsize,
    }
