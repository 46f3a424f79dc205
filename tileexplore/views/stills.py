"""The corner of each layout picture as text, for a viewer that runs no scripts."""

from __future__ import annotations

import numpy as np

from tileexplore.views.distribution import holders
from tileexplore.views.sheets import Sheet
from tileexplore.views.tables import decode
from tileexplore.views.view import Data

_ROWS, _WIDTH, _STEPS = 12, 76, 10


def still(data: Data) -> str:
    if data["kind"] == "curve":
        starts = " ".join(f"({', '.join(map(str, start))})" for start in data["starts"][:_STEPS])
        return f"Where each access starts:\n{starts}{' …' * (len(data['starts']) > _STEPS)}"
    if data["kind"] == "descriptor":
        lengths = data["lengths"]
        lower = [decode(data["hidden"][str(k)], lengths) for k in data["bottom"]]
        caption = f"The {', '.join(data['lower']['names'])} of each element"
        return _grid(caption, ",".join(["{}"] * len(lower)), decode(data["valid"], lengths) > 0, *lower)
    if spread := data if data["kind"] == "distribution" else data["distribution"]:
        thread, register = holders(spread)
        return _grid("The thread and register of each element", "T{}r{}", thread >= 0, thread, register)
    lengths = data["tensor"]["lengths"]
    valid, offsets = (decode(data["tensor"][name], lengths) for name in ("valid", "offsets"))
    return _grid("The offset of each element round the window", "{}", valid > 0, offsets)


def _grid(caption: str, form: str, valid: np.ndarray, *numbers: np.ndarray) -> str:
    def plane(array: np.ndarray) -> np.ndarray:
        return Sheet(valid.shape, folds=False).of(np.asarray(array))[:_ROWS, : _WIDTH // 2]

    texts = [
        [form.format(*each) if is_valid else "·" for is_valid, *each in zip(*row, strict=True)]
        for row in zip(*map(plane, (valid, *numbers)), strict=True)
    ]
    width = 1 + max((len(text) for row in texts for text in row), default=0)
    rows = [row[: _WIDTH // width] for row in texts]
    is_part = sum(map(len, rows)) < valid.size
    lines = ("".join(text.rjust(width) for text in row) for row in rows)
    return "\n".join([caption + ", in the first corner of the picture" * is_part + ":", *lines])
