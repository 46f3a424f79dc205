import numpy as np
import pytest

import tileexplore as te
from tests.kernels import exact
from tests.passes.running import cases


def arguments(lengths, heads=(8, 2), page=16, dims=(64, 64), parts=8, dtype=np.float16):
    """Whatever no sequence owns is NaN, or names no page."""
    random, pages = np.random.default_rng(0), -(-max(lengths) // page) + 1
    table = random.permutation(len(lengths) * pages).reshape(-1, pages).astype(np.int32)
    q = random.standard_normal((len(lengths), heads[0], dims[0])).astype(dtype)
    k, v = (np.full((table.size, page, heads[1], dim), np.nan, dtype) for dim in dims)
    for b, length in enumerate(lengths):
        column, slot = divmod(np.arange(length), page)
        for cache in (k, v):
            cache[table[b, column], slot] = random.standard_normal((length, *cache.shape[2:]))
        table[b, -(-length // page) :] = -1
    p = np.full((*q.shape[:2], parts, dims[1] + 2), np.nan, np.float32)
    return q, k, v, table, np.array(lengths, np.int32), p, np.full((*q.shape[:2], dims[1]), np.nan, dtype)


def assert_right(given):
    expected = exact.paged_decode(*(x.astype(float) for x in given[:5]))
    np.testing.assert_allclose(given[-1].astype(float), expected, atol=3e-3)


@cases(
    "problem",
    both=[{"lengths": [0, 1, 300], "heads": (4, 1)}],
    sm_90=[{"lengths": [70, 3], "heads": (40, 2), "page": 7, "dims": (72, 40), "parts": 0}],
    thorough=[{"lengths": [130], "dims": (512, 512)}, {"lengths": [1000, 5], "page": 1}],
)
def test_against_numpy(run, problem):
    run(te.kernels.paged_decode, *(given := arguments(**problem)))
    assert_right(given)


@pytest.mark.parametrize(("blocks", "parts"), [(1, 0), (5, 5), (99, 40)])
def test_few_sequences_are_split_to_fill_the_gpu(blocks, parts):
    given = arguments([1400], heads=(2, 1), dims=(16, 16), parts=40)
    te.kernels.paged_decode(*given, BN=16, BD=16, BLOCKS=blocks, backend="reference")
    assert (~np.isnan(given[5][0, 0, :, 0])).sum() == parts
    assert_right(given)


def test_huge_scores_tie_across_parts(backend):
    q, k, *_ = given = arguments([400], heads=(2, 1))
    q[:], k[:], q[0, :, 0] = 0, 0, (2**15, -(2**15))
    k[..., 0, 0] = 2.0**15 * (1 + np.arange(16) / 32)
    te.kernels.paged_decode(*given, backend=backend)
    assert_right(given)
