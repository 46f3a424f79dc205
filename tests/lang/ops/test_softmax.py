import math

import numpy as np
import pytest

import tileexplore as te
from tests.kernels.exact import softmax


@te.kernel
def weighted_mean(X, V, Y, scale, *, SCALE=None):
    for _ in te.grid(1):
        top, total, acc = -math.inf, 1, 0
        for j in range(0, X.shape[1], 8):
            x = te.load(X, (0, j), (2, 8), fill=-math.inf)
            step = te.softmax_online(x, top, total, scale=scale if SCALE is None else SCALE)
            top, total = step.top, step.total
            acc = acc * step.rescale + te.sum(step.weights * te.load(V, j, 8), axis=1, keepdims=True)
        te.store(Y, (0, 0), acc / total)


@pytest.mark.parametrize("scale", [0.5, -30.0, 0.0, 1e-60, -1e60, np.float16(3), -2], ids=repr)
@pytest.mark.parametrize("backend", ["reference", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_any_scale_at_run_time_or_compile_time(backend, scale):
    x, v, _ = np.random.default_rng(0).standard_normal((3, 2, 21), np.float32)
    expected = softmax(float(scale) * x.astype(float)) @ v[0]
    for constants in ({}, {"SCALE": scale})[: 1 + (backend == "reference")]:
        y = np.zeros((2, 1), np.float32)
        weighted_mean(x, v[0], y, scale, backend=backend, **constants)
        np.testing.assert_allclose(y[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("length", [0, 9])
@pytest.mark.parametrize("scale", [1.0, 0.0, -1.0])
def test_a_row_with_no_keys_gives_zero(length, scale):
    x, y = np.full((2, length), -np.inf, np.float32), np.ones((2, 1), np.float32)
    weighted_mean(x, np.ones(length, np.float32), y, scale, backend="reference")
    assert y.tolist() == [[0], [0]]
