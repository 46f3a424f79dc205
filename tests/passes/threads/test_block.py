import numpy as np
import pytest

import tileexplore as te
from tileexplore.sim.simulator import simulate


@te.kernel
def ticket(Counter, Order):
    for i, j in te.grid(*Order.shape):
        Order[i, j] = te.atomic_add(Counter, (0,), 1)


@te.kernel
def product(A, B, C, *, precision="full"):
    for i, j in te.grid(te.cdiv(len(C), 128), te.cdiv(C.shape[1], 128)):
        acc = te.zeros((128, 128), te.float32)
        for k in range(0, len(B), 128):
            a, b = te.load(A, (i * 128, k), (128, 128)), te.load(B, (k, j * 128), (128, 128))
            acc = te.dot(a, b, acc, precision=precision)
        te.store(C, (i * 128, j * 128), acc)


@pytest.mark.parametrize(
    ("rows", "columns", "order"), [(8, 3, 4), (7, 3, 4), (3, 5, 8), (9, 1, 2), (10, 4, 3)]
)
def test_a_group_of_rows_is_taken_column_by_column(rows, columns, order):
    turns = np.zeros((rows, columns), np.int32)
    compiled = ticket.compile(np.zeros(1, np.int32), turns, order=order, persistent=True, target="sm_90")
    simulate(compiled.module("thread"), [np.zeros(1, np.int32), turns], resident_blocks=1, progress=False)
    tiles = sorted(np.ndindex(rows, columns), key=lambda tile: (tile[0] // order, tile[1], tile[0]))
    assert [turns[tile] for tile in tiles] == list(range(rows * columns))


@pytest.mark.parametrize(
    ("dtype", "settings", "settled"),
    [
        ("bfloat16", {}, ["i", "j"]),
        ("bfloat16", {"order": "row"}, []),
        ("float8_e4m3fn", {"order": "row"}, ["stop"]),
        ("float8_e4m3fn", {"order": "row", "precision": "fast"}, []),
    ],
    ids=str,
)
def test_only_grouped_indices_and_the_bound_of_a_waiting_loop_are_settled(dtype, settings, settled):
    a, b = te.spec((4096, 4096), dtype), te.spec((4096, 4096), dtype, (1, 4096))
    compiled = product.compile(a, b, te.spec((4096, 4096), te.bfloat16), target="sm_90", **settings)
    ops = compiled.module("thread").walk()
    assert sorted({op.result.name for op in ops if op.name == "thread.settle"}) == settled
