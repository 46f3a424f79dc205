import numpy as np
import pytest

import tileexplore as te
from tests.lang.features import everywhere, ops_of, refused


def halves(*shape):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16)


@te.kernel
def batched(A, B, C):
    for i in te.grid(2):
        acc = te.zeros((2, 64, 64))
        for k in range(0, A.shape[2], 32):
            a, b = te.load(A, (2 * i, 0, k), (2, 64, 32)), te.load(B, (2 * i, 0, k), (2, 64, 32))
            acc += a @ b.transpose(0, 2, 1)
        te.store(C, (2 * i, 0, 0), acc)


def test_each_matrix_is_staged_and_the_sums_stay_in_registers(run):
    a, b = halves(2, 3, 64, 96)
    for (c,) in everywhere(run, batched, a, b, np.zeros((3, 64, 64), np.float32)):
        assert (c == a @ b.transpose(0, 2, 1)).all()
    compiled = batched.latest
    assert {"tile.mma", "tma.load" if run.target == "sm_90" else "tile.cp_async"} <= ops_of(compiled)
    assert {op.attrs.get("role") for op in compiled.module("tile").walk()} <= {None, "ring", "store"}


@pytest.mark.parametrize(
    ("left", "right"), [((3, 16, 32), (32, 16)), ((2, 1, 16, 16), (3, 16, 8)), ((1, 5, 3), (2, 3, 7))]
)
def test_batches_broadcast_and_chain(run, left, right):
    @te.kernel
    def kernel(A, B, C):
        for _ in te.grid(1):
            a, b = te.load(A, [0] * A.ndim, left), te.load(B, [0] * B.ndim, right)
            first = te.maximum(te.dot(a, b, 1), 0).astype(te.float16)
            te.store(
                C,
                [0] * C.ndim,
                te.dot(
                    first,
                    b.transpose(*range(B.ndim - 2), -1, -2),
                    a.astype(te.float32) + te.zeros(want.shape),
                ),
            )

    a, b = halves(*left), halves(*right)
    want = (np.maximum(a @ b + 1, 0) @ b.swapaxes(-1, -2) + a).astype(np.float32)
    for (c,) in everywhere(run, kernel, a, b, 0 * want):
        assert (c == want).all()


def test_errors():
    refused("te.zeros((2, 4, 4)) @ te.zeros((3, 4, 4))", "batch axes that broadcast")
    refused("te.zeros((2, 4, 4)) @ te.zeros(4)", "needs matrices")
    refused("te.zeros((65, 4, 4)) @ te.zeros((4, 4))", "64 at most")
