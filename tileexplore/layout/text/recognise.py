"""Which tool printed a layout."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from reprlib import repr as brief
from typing import Any

from tileexplore.layout.checks import LayoutError, instance
from tileexplore.layout.text.ck import TEMPLATE_NAMES, from_ck
from tileexplore.layout.text.cute import read_cute
from tileexplore.layout.text.gluon import is_gluon
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.tokens import checked_text, without_comments
from tileexplore.layout.text.triton import read_triton

READING_OPTIONS = ("shape", "warp_size", "operand", "dynamic", "constants")

_TRITON = re.compile(r"#\w|\b(?:ttg|triton_gpu|tt)\.|\btensor<\d+x")
_CUTE = re.compile(r"[\d)?}]\s*:\s*[-_\d(?]|\(\s*_?\d")


def read_layout(text: str, **options: Any) -> PastedLayout:
    """The layout in any tool's text. What the text leaves open, such as CuTe's `?`, is assumed."""
    code = without_comments(checked_text(text, "layout"))
    reader: Callable[..., PastedLayout]
    if any(name in code for name in TEMPLATE_NAMES):
        tool, reader = "Composable Kernel", _read_ck
    elif _TRITON.search(code) or is_gluon(code):
        tool, reader = "Triton", read_triton
    elif _CUTE.search(text):
        tool, reader = "CuTe", read_cute
    else:
        raise LayoutError(
            f"{brief(text)} is not a layout as Triton, Gluon, CuTe or Composable Kernel prints one"
        )
    if unused := options.keys() - inspect.signature(reader).parameters.keys():
        raise LayoutError(f"this is {tool} text, which takes no {min(unused)}=")
    return reader(text, **options)


def _read_ck(text: str, constants: Mapping[str, int] | None = None) -> PastedLayout:
    distribution = from_ck(text, **instance({} if constants is None else constants, dict, "constants"))
    return PastedLayout(distribution, "Composable Kernel encoding", tuple(distribution.get_lengths()))
