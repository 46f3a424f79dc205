"""Triton's layouts, as MLIR or Gluon prints them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileexplore.layout.checks import LayoutError, integers
from tileexplore.layout.text.gluon import is_gluon, parse_gluon
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.tokens import checked_text, without_comments
from tileexplore.layout.text.triton_types import TritonType, layout_of
from tileexplore.layout.text.ttgir import Ttgir


def from_triton(text: str, shape: Sequence[int] | None = None) -> Any:
    """A distribution for a register layout, or a descriptor for a shared one.

    `text` is an encoding, or a type or an op with the aliases that it uses, or a Gluon layout. An encoding
    alone is laid over `shape`; by default, over the tile that it covers once. As in Triton, it repeats in
    registers over a larger tensor, and threads hold replicas of a smaller one. Registers of one thread that
    would hold the same element count once.

    Register bases that XOR have no distribution, and give an adaptor from (warp, lane, reg) to the tile.
    """
    return read_triton(text, shape).layout


def read_triton(text: str, shape: Sequence[int] | None = None) -> PastedLayout:
    is_python = is_gluon(without_comments(checked_text(text, "Triton")))
    typed = TritonType(parse_gluon(text)) if is_python else Ttgir(text).subject()
    if shape is not None:
        shape = list(integers(shape, "shape", 1))
        if typed.shape not in (None, shape):
            raise LayoutError(f"shape is {shape}, but the type in the text has the shape {typed.shape}")
        typed = typed._replace(shape=shape)
    return layout_of(typed)
