"""Ops that the Schedule and Tile stages add."""

from __future__ import annotations

from tileexplore.ir.ops.table import OpInfo

OPS: list[OpInfo] = []
