"""Stops at the op that brings the first NaN into a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.sim.thread.intrinsics.transfers import existing
from tileexplore.sim.thread.intrinsics.wgmma import Fenced
from tileexplore.sim.thread.state import WarpBatch


def check_for_nan(batch: WarpBatch, op: Op, operands: Sequence[Any], result: Any) -> None:
    def nans(value: Any) -> Any:
        return np.isnan(value.registers if type(value) is Fenced else value)

    fresh = batch.spread(nans(result), op.result.length)
    if not fresh.any():
        return
    floats = [value for value, arg in zip(operands, op.args, strict=True) if arg.dtype.is_float]
    if op.name in ELEMENTWISE:
        for value in floats:
            fresh = fresh & ~nans(value)
    elif any(nans(value).any() for value in floats):
        if op.name == "ld.unaligned":
            _, low, high, _ = operands
            fresh = fresh & existing(batch, op, low, high)
        elif op.name.startswith("ld.") and op.name != "ld.realign":
            (addresses, _, _), (_, mask, _) = op.args, operands
            fresh = fresh & batch.spread(mask, addresses.length).repeat(op.attrs["vector"], axis=0)
        else:
            return
    if batch.active is not None:
        fresh = fresh & batch.active
    if not fresh.any():
        return
    lane, register = np.argwhere(fresh.T)[0]
    name = f", in `{op.result.name}`" if op.result.name else ""
    how = f"is loaded by {op.name}" if op.name.startswith("ld") else f"is made by {op.name}"
    if op.name in ELEMENTWISE:
        numbers = (batch.spread(value, op.result.length)[register, lane] for value in operands)
        how += f" of {' and '.join(map(str, numbers))}"
    raise batch.fault(
        "nan", f"the first NaN{name}{',' if name else ''} {how}", op, lane, value=op.result.name or None
    )
