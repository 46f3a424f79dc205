import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileexplore as te
from support.attention import expected_attention, windowed_attention
from tests.kernels import exact
from tests.passes.data import names_in
from tests.passes.running import cases, thorough

attention = te.kernels.attention


def tensors(heads, queries, keys, dim, dtype=np.float16, batch=1):
    random = np.random.default_rng(0)
    sizes = zip((heads[0], heads[1], heads[1]), (queries, keys, keys), strict=True)
    q, k, v = (random.standard_normal((batch, count, length, dim)).astype(dtype) for count, length in sizes)
    return q, k, v, np.full(q.shape, np.nan, dtype)


def assert_close(actual, expected):
    tolerance = 2e-2 if actual.dtype == bfloat16 else 3e-3
    np.testing.assert_allclose(actual.astype(np.float64), expected, atol=tolerance)


@cases(
    "problem causal",
    both=[(((1, 1), 200, 136, 128, "bfloat16"), True), (((1, 1), 50, 70, 40), False)],
    sm_80=[(((1, 1), 1, 257, 128), False)],
    sm_90=[(((4, 2), 130, 130, 64, "float16", 2), True), (((1, 1), 136, 200, 256), True)],
    thorough=[(((2, 2), 130, 300, 64, "bfloat16", 2), False), (((4, 2), 260, 260, 64), True)],
)
def test_against_numpy(run, problem, causal):
    q, k, v, o = tensors(*problem)
    run(attention, q, k, v, o, causal=causal)
    assert_close(o, expected_attention(q, k, v, np.tri(*problem[1:3]) if causal else True))


@cases("options", sm_90=[{"pingpong": False}, {"overlap": False}, {"BM": 192}, {"stages": 1}])
def test_no_option_changes_the_result(run, options):
    q, k, v, o = tensors((1, 1), 200, 264, 64)
    run(attention, q, k, v, o, **options)
    assert_close(o, expected_attention(q, k, v))


@cases("dims", sm_90=[(192, 128), (512, 512)], sm_80=[(40, 72), (328, 328)])
def test_values_of_another_width_and_the_log_sum_exp(run, dims):
    (q, k, *_), (*_, v, o) = (tensors((1, 1), 70, 72, dim) for dim in dims)
    sums = np.full(q.shape[:3], np.nan, np.float32)
    run(attention, q, k, v, o, sums, causal=True)
    scores = np.where(np.tri(70, 72), q.astype(float) @ k.swapaxes(2, 3) / np.sqrt(dims[0]), -np.inf)
    assert_close(o, exact.softmax(scores) @ v)
    np.testing.assert_allclose(sums, np.logaddexp.reduce(scores, 3), atol=1e-4)


@cases("causal", sm_90=[True], sm_80=[False])
def test_packed_sequences_see_only_themselves(run, causal):
    """Some are empty, and tokens lie before the first and after the last."""
    starts = np.array([3, 3, 4, 140, 140, 160], np.int32)
    q, k, v, o = (x[0].swapaxes(0, 1) for x in tensors((2, 1), 165, 165, 64))
    k[160:], v[160:], sums = np.nan, np.nan, np.full(q.shape[:2], np.nan, np.float32)
    run(te.kernels.attention_packed, q, k, v, starts, o, sums, causal=causal)
    for start, end in [(3, 4), (4, 140), (140, 160)]:
        *own, out = (x[None, start:end].swapaxes(1, 2) for x in (q, k, v, o))
        assert_close(out, expected_attention(*own, np.tri(end - start) if causal else True))
    for output in (o, sums):
        assert (
            np.isnan(output[:3]).all() and np.isnan(output[160:]).all() and np.isfinite(output[3:160]).all()
        )


def test_a_row_that_sees_no_key_is_zero(run):
    q, k, v, o = tensors((1, 1), 8, 0, 64)
    run(attention, q, k, v, o)
    assert not o.astype(np.float32).any()

    q, k, v, o = tensors((1, 1), 8, 256, 64)
    q[:], k[..., 0] = 1, -np.inf
    run(attention, q, k, v, o)
    assert not o.astype(np.float32).any()


@cases("dtype", sm_90=["float16"], sm_80=["bfloat16"])
def test_huge_scores(run, dtype):
    """Each query has its own size of score. Keys tie in pairs that lie in different tiles."""
    q, k, v, o = tensors((1, 1), 64, 300, 40, dtype)
    largest = 15 if dtype == "float16" else 60
    q[:], k[:] = 0, 0
    q[0, 0, :, 0] = 2 ** np.linspace(0, largest, 64) * (-1) ** np.arange(64)
    k[0, 0, :, 0] = 2.0**largest * (1 + np.arange(300) % 150 / 256)
    run(attention, q, k, v, o)
    assert_close(o, exact.attention(*(x.astype(np.float64) for x in (q, k, v))))


def test_scores_that_share_a_large_offset():
    q, k, v, o = tensors((1, 1), 24, 500, 3, np.float32)
    q[..., 0], q[..., 1:] = 2.0 ** np.arange(24), 1
    k[..., 0], k[..., 1:] = 1, np.rint(k[..., 1:])  # float32 holds each score
    attention(q, k, v, o, BN=16, backend="reference")
    np.testing.assert_allclose(o, exact.attention(*(x.astype(np.float64) for x in (q, k, v))), atol=1e-5)


def test_a_users_sliding_window_gets_the_same_schedule(run):
    q, k, v, o = tensors((1, 1), 700, 700, 64)
    compiled = run(windowed_attention, q, k, v, o, 150, 4, BD=64)
    query, key = np.ogrid[:700, :700]
    assert_close(o, expected_attention(q, k, v, (key <= query) & ((key > query - 150) | (key < 4))))
    assert ("tile.take_turn" in names_in(compiled)) == (run.target == "sm_90")
    assert not [d for d in compiled.diagnostics if d.code in ("pipeline", "slow-path")]


def test_bad_shapes_are_refused():
    with pytest.raises(te.ArgumentError, match="heads must divide"):
        attention(*tensors((3, 2), 8, 8, 64), backend="sim")
    with pytest.raises(te.ArgumentError, match=r"L must have the shape \(1, 1, 8\), got \(1, 1, 7\)"):
        attention(*tensors((1, 1), 8, 8, 64), np.zeros((1, 1, 7), np.float32), backend="sim")
    with pytest.raises(te.ArgumentError, match="at least the dim, 128, got 64"):
        attention(*tensors((1, 1), 8, 8, 128), BD=64, backend="sim")


@pytest.mark.parametrize("dim", [thorough(64), 128, thorough(256), thorough(512)])
def test_the_defaults_neither_spill_nor_serialise(dim):
    compiled = attention.compile(*tensors((1, 1), 8, 8, dim, bfloat16), causal=True, target="sm_90")
    assert (compiled.resources.spill_bytes, list(compiled.binary.notes)) == (0, [])


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_a_hundred_runs_give_the_same_bits(causal):
    torch = pytest.importorskip("torch")
    q, k, v, first, again = (
        torch.randn(2, 8, 2000, 128, device="cuda", dtype=torch.bfloat16) for _ in range(5)
    )
    attention(q, k, v, first, causal=causal)
    for _ in range(100):
        attention(q, k, v, again.zero_(), causal=causal)
        assert torch.equal(first, again)
