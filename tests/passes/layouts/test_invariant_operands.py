"""ptxas 13.0 reuses a wgmma's operand registers in a loop that needs them again: none may stay there."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.running import run_sm_90  # noqa: F401


@te.kernel(warps=4, overlap=False)
def chained(Q, K, O, *, made):
    for _ in te.grid(1):
        wide = te.load(Q, (0, 0), (128, 64)).astype(te.float32) + 1
        q, acc = wide.astype(te.float16), te.zeros((128, 64), te.float32)
        for n in range(0, len(K), 64):
            if made == "inside":
                q = wide.astype(te.float16)
            elif made == "of indices":
                q = (te.arange(128)[:, None] % 3 == te.arange(64)[None, :] % 2).astype(te.float16)
            k = te.load(K, (n, 0), (64, 64))
            scores = te.dot(q, k.T) + q.astype(te.float32)
            acc = te.dot(scores.astype(te.float16), k, acc)
        te.store(O, (0, 0), acc)


@pytest.mark.parametrize("made", ["before", "inside", "of indices"])
def test_a_first_operand_that_never_changes_comes_from_shared_memory(run_sm_90, made):  # noqa: F811
    given, k = (np.random.default_rng(0).integers(-1, 2, (n, 64)).astype(np.float16) for n in (128, 192))
    out = np.zeros((128, 64), np.float32)
    compiled = run_sm_90(chained, given, k, out, made=made)
    q = np.arange(128)[:, None] % 3 == np.arange(64) % 2 if made == "of indices" else given + 1
    q, blocks = q.astype(np.float32), k.astype(np.float32).reshape(3, 64, 64)
    np.testing.assert_array_equal(out, sum((q @ each.T + q) @ each for each in blocks))
    first, second = (op.operand("a") for op in compiled.functions[0].walk() if op.name == "tile.mma")
    assert (first.space, second.space) == ("shared", "reg")
