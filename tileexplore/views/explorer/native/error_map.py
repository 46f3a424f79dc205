"""The Values view's error map: an output beside its reference, in few enough cells to draw."""

from __future__ import annotations

from math import ceil, prod

import numpy as np

from tileexplore.runtime.replay.errors import ErrorMap
from tileexplore.runtime.replay.replay import Replay
from tileexplore.views.explorer.native.values import packed
from tileexplore.views.view import Data

WORK_AT_A_TIME = 1.5e9  # of blocks for the error map: a second or two
MAP_ROWS, MAP_COLUMNS = 64, 64
_NOT_RUN, _NOT_WRITTEN = -1, -2  # in place of a ratio


def errors_data(replay: Replay, asked: Data) -> Data:
    """Each time that it is asked with a new `round`, it runs more blocks."""
    outputs = replay.outputs
    has_run = replay.progress[0] and not asked.get("round")
    errors = replay.errors(asked.get("output") or outputs[0], 0 if has_run else WORK_AT_A_TIME)
    return {
        "outputs": outputs,
        "output": errors.name,
        "shape": list(errors.ratio.shape),
        "verdict": errors.verdict,
        "worst": errors.worst,
        "tolerance": errors.tolerance,
        "progress": replay.progress,
        **_coarse(errors),
    }


def _coarse(errors: ErrorMap) -> Data:
    """Leading dimensions are stacked as rows, and one alone is folded. A cell shows its worst element."""
    shape, size = errors.ratio.shape, errors.ratio.size
    if not size:
        return {"cells": None}
    columns = (
        shape[-1] if prod(shape[:-1]) > 1 else min(size, MAP_COLUMNS * _step(size, MAP_ROWS * MAP_COLUMNS))
    )
    rows = ceil(size / columns)
    down, across = _step(rows, MAP_ROWS), _step(columns, MAP_COLUMNS)
    cells = [ceil(rows / down), ceil(columns / across)]
    ratio = np.full(rows * columns, -np.inf, np.float32)
    with np.errstate(over="ignore"):
        ratio[:size] = np.where(errors.known, errors.ratio, _NOT_RUN).ravel()
    padding = [(0, cells[0] * down - rows), (0, cells[1] * across - columns)]
    boxes = np.pad(ratio.reshape(rows, columns), padding, constant_values=-np.inf)
    boxes = boxes.reshape(cells[0], down, cells[1], across).swapaxes(1, 2).reshape(*cells, -1)
    (r, c), (i, j) = np.indices(cells), np.divmod(boxes.argmax(-1), across)
    numbers = np.minimum((r * down + i) * columns + c * across + j, size - 1)
    worst = boxes.max(-1)
    worst[(worst >= 0) & ~errors.written.flat[numbers]] = _NOT_WRITTEN
    arrays = {
        "ratio": worst,
        "actual": errors.actual.flat[numbers],
        "expected": errors.expected.flat[numbers],
    }
    arrays["number"] = numbers.astype(np.float32 if size <= 2**24 else np.float64)
    return {"cells": cells, "box": [down, across], "columns": columns} | {
        k: packed(v) for k, v in arrays.items()
    }


def _step(length: int, most: int) -> int:
    """A power of two, so that cells line up with tiles."""
    return 1 << (ceil(length / most) - 1).bit_length()
