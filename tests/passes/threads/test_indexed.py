import numpy as np

import tileexplore as te
from tests.passes.data import whole
from tests.passes.oracle import agreeing, named
from tests.passes.running import cases

# Rows before the tensor and after it, and some that would be inside if only their low 32 bits counted.
ROWS = np.array([3, -1, 0, 9, 10, 2**32 + 1, -(2**32) + 2, 2**31, 7, 5, -(2**63), 8])


def moves(X, Rows, Y, n, *, shift=0, limit=8, combine=None):
    rows, columns = te.load(Rows, (0,), (12,))[:, None], te.arange(64)[None, :] + shift
    tile = te.gather(X, (rows, columns), mask=columns < n * limit, fill=2)
    te.scatter(Y, (9 - rows, columns), tile, mask=rows != 7, combine=combine)


@cases(
    "dtype settings widths",
    sm_90=[
        (np.float16, {"shift": -8}, (8, 8)),
        (np.float16, {"shift": 2}, (2, 2)),
        (np.float16, {"limit": 7}, (1, 8)),
        (np.float32, {"combine": "add"}, (4, 4)),
    ],
    thorough=[
        (np.int8, {"limit": 16}, (16, 16)),
        (np.int64, {}, (2, 2)),
        (np.int32, {"combine": "max"}, (4, 1)),
    ],
)
def test_rows_move_as_wide_as_their_indices_and_mask_allow(run, dtype, settings, widths):
    arguments = whole(10, 48, dtype=dtype), ROWS, whole(10, 48, dtype=dtype, seed=1), 5
    ops = named(
        agreeing(run, moves, *arguments, **settings).module("schedule"), "tile.gather", "tile.scatter"
    )
    has_no_vector_atomics = run.target == "sm_80" and "combine" in settings
    assert tuple(op.attrs.get("width", 1) for op in ops) == (
        widths[0],
        1 if has_no_vector_atomics else widths[1],
    )
