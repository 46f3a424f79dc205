import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import tileexplore as te
from support.transformer import losses, our_attention, torch_attention
from tests.kernels import exact
from tests.kernels.test_flash import tensors
from tests.passes.running import cases, thorough
from tileexplore.kernels.registry import LIBRARY

backward = te.kernels.attention_backward


def arguments(q, k, v, causal):
    do = np.random.default_rng(1).standard_normal((*q.shape[:3], v.shape[3])).astype(q.dtype)
    o, sums = np.zeros_like(do), np.full(q.shape[:3], np.nan, np.float32)
    r = np.stack([sums] * 3, 2)
    te.kernels.attention(q, k, v, o, sums, causal=causal, backend="reference")
    gradients = (np.full_like(x, np.nan) for x in (q, k, v))
    return [q, k, v, o, sums, do, r, np.full(q.shape, np.nan, np.float32), *gradients]


def assert_as_autograd(given, causal):
    leaves = [torch.tensor(x.astype(float), requires_grad=True) for x in given[:3]]
    out = torch.nn.functional.scaled_dot_product_attention(*leaves, is_causal=causal, enable_gqa=True)
    expected = torch.autograd.grad(out, leaves, torch.tensor(given[5].astype(float)))
    for ours, wanted in zip(given[-3:], expected, strict=True):
        tolerance = (2e-2 if ours.dtype == bfloat16 else 3e-3) * max(float(wanted.abs().max()), 1)
        np.testing.assert_allclose(ours.astype(float), wanted, atol=tolerance, rtol=0)


@cases(
    "problem width causal",
    both=[(((2, 1), 136, 136, 128, "bfloat16"), 128, True)],
    sm_80=[(((1, 1), 50, 70, 40), 72, False)],
    sm_90=[(((1, 1), 70, 131, 64), 64, False), (((1, 1), 37, 200, 192), 128, True)],
    thorough=[
        (((4, 2), 300, 260, 64, "bfloat16", 2), 64, True),
        (((1, 1), 260, 300, 128), 128, False),
        (((1, 1), 70, 70, 256), 256, True),
        (((1, 1), 40, 40, 512), 512, False),
    ],
)
def test_against_autograd(run, problem, width, causal):
    q, k, *_ = tensors(*problem)
    given = arguments(q, k, tensors(*problem[:3], width, *problem[4:])[2], causal)
    run(backward, *given, causal=causal)
    assert_as_autograd(given, causal)


def test_padding_has_no_weight_where_all_scores_are_far_below_zero(backend):
    q, k, v, _ = tensors((1, 1), 20, 20, 64)
    q[..., 0], k[..., 0] = 64, -16
    backward(*(given := arguments(q, k, v, False)), backend=backend)
    assert_as_autograd(given, False)


@cases("dtype", sm_90=["bfloat16"], sm_80=["float16"])
def test_huge_scores(run, dtype):
    """The second head's queries each have their own size of score. Keys tie in pairs, in different tiles."""
    q, k, v, _ = tensors((2, 1), 40, 150, 64, dtype)
    largest = 15 if dtype == "float16" else 60
    k[:], q[0, 0, :, 0], q[0, 1] = 0, 0, 0
    q[0, 1, :, 0] = 2 ** np.linspace(0, largest, 40) * (-1) ** np.arange(40)
    k[0, 0, :, 0] = 2.0**largest * (1 + np.arange(150) % 75 / 128)
    run(backward, *(given := arguments(q, k, v, False)))
    q, k, _, _, _, do = (x.astype(float) for x in given[:6])
    expected = (exact.softmax(q @ k.swapaxes(2, 3) / 8).swapaxes(2, 3) @ do).sum(1, keepdims=True)
    np.testing.assert_allclose(given[-1].astype(float), expected, atol=2e-2, rtol=1e-2)


@pytest.mark.parametrize("dim", [thorough(64), 128])
def test_the_defaults_neither_spill_nor_serialise(dim):
    compiled = backward.compile(
        *LIBRARY["attention_backward"].specs((1, 1, 8, dim)), causal=True, target="sm_90"
    )
    assert (compiled.resources.spill_bytes, list(compiled.binary.notes)) == (0, [])


@pytest.mark.parametrize(
    ("device", "backend", "size"),
    [
        ("cpu", "sim", {"steps": 6, "batch": 1, "length": 16, "layers": 1, "groups": 1}),
        pytest.param("cuda", "cuda", {"steps": 60, "batch": 2, "length": 200}, marks=pytest.mark.gpu),
    ],
)
def test_a_transformer_follows_torchs_loss(device, backend, size):
    ours, torchs = (losses(each, device, **size) for each in (our_attention(backend), torch_attention))
    assert torchs[-1] < 0.8 * torchs[0]
    np.testing.assert_allclose(ours, torchs, rtol=0.02, atol=0.01)
