"""Each library kernel's result in NumPy's float64, on problems that cross small tiles."""

from itertools import pairwise
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import tileexplore as te
from tileexplore.kernels.registry import LIBRARY

ROWS = {"TILE": 32, "WIDTHS": (16,)}
TILES = {"BM": 16, "BN": 16, "BK": 32}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def normalized(x, eps):
    return x / np.hypot(np.hypot.reduce(x, 1, keepdims=True) / np.sqrt(x.shape[1]), np.sqrt(eps))


def layernorm(x, w, b):
    return normalized(x - x.sum(1, keepdims=True) / x.shape[1], 1e-5) * w + b


def topk(x):
    columns = np.argsort(-x, 1, kind="stable")[:, :3]
    return np.take_along_axis(x, columns, 1), columns


def unpacked(q, s, length):
    codes = np.stack([q % 16, q // 16], 2).reshape(len(q), 2 * q.shape[1])
    return (codes[:, :length] - 8) * s.repeat(128, 1)[:, :length]


def conv2d(x, f):
    (_, height, width, _), padded = x.shape, np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return sum(padded[:, r : r + height, s : s + width] @ f[r, s] for r, s in np.ndindex(3, 3))


def attention(q, k, v):
    return softmax(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) @ v


def attention_backward(q, k, v, o, sums, do):
    """From the O that it is given, which is rounded."""
    scale = 1 / np.sqrt(max(q.shape[3], 1))
    weights = softmax(q @ k.swapaxes(2, 3) * scale)
    ds = weights * (do @ v.swapaxes(2, 3) - (o * do).sum(3, keepdims=True)) * scale
    return ds @ k, ds.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ do


def attention_packed(q, k, v, starts):
    out = np.zeros((*q.shape[:2], v.shape[2]))
    for start, end in pairwise(starts.astype(int)):
        out[start:end] = attention(*(x[None, start:end].swapaxes(1, 2) for x in (q, k, v)))[0].swapaxes(0, 1)
    return out


def paged_decode(q, k, v, table, lengths):
    out = np.zeros((*q.shape[:2], v.shape[3]))
    for b, h in np.ndindex(q.shape[:2]):
        page, slot = divmod(np.arange(int(lengths[b])), k.shape[1])
        rows = table[b, page].astype(int), slot, h * k.shape[2] // q.shape[1]
        out[b, h] = softmax(k[rows] @ q[b, h] / np.sqrt(q.shape[2])) @ v[rows]
    return out


def gemm_grouped(a, b, starts):
    groups = np.searchsorted(starts, np.arange(len(a)), "right") - 1
    return np.einsum("mk,mkn->mn", a, b[groups])


class Problem(NamedTuple):
    shape: tuple
    constants: dict
    solve: Any


PROBLEMS = {
    "add": Problem((20, 20), {"BM": 8, "BN": 16}, np.add),
    "transpose": Problem((20, 20), {"BM": 16, "BN": 16}, np.transpose),
    "softmax": Problem((3, 40), ROWS, softmax),
    "rmsnorm": Problem((3, 40), ROWS, lambda x, w: normalized(x, 1e-6) * w),
    "add_rmsnorm": Problem((3, 40), ROWS, lambda x, r, w: (x + r, normalized(x + r, 1e-6) * w)),
    "layernorm": Problem((3, 40), ROWS, layernorm),
    "cast_fp8": Problem((3, 40), ROWS, lambda x: (x / (s := abs(x).max(1, initial=1e-30) / 448)[:, None], s)),
    "cumsum": Problem((3, 40), ROWS, lambda x: x.cumsum(1)),
    "topk": Problem((3, 40, 3), ROWS, topk),
    "gemv": Problem((40, 40), {"BK": 32}, np.matmul),
    "gemm": Problem((40, 40, 40), TILES, np.matmul),
    "gemm_batched": Problem((2, 40, 40, 40), TILES, np.matmul),
    "gemm_split_k": Problem((40, 40, 40, 2), TILES, np.matmul),
    "gemv_int4": Problem((41, 41), {"BK": 32}, lambda q, s, x: unpacked(q, s, len(x)) @ x),
    "gemm_int4": Problem((20, 41, 41), TILES, lambda a, q, s: a @ unpacked(q, s, a.shape[1]).T),
    "conv2d": Problem((1, 2, 18, 16, 16, 3, 3), {"BQ": 16, "BK": 16, "BC": 16}, conv2d),
    "attention": Problem((1, 1, 80, 16), {"BM": 64, "BN": 32, "BD": 16}, attention),
    "attention_backward": Problem((1, 1, 40, 16), {"BM": 16, "BN": 32, "BD": 16}, attention_backward),
    "attention_packed": Problem((2, 1, 40, 16), {"BM": 32, "BN": 32, "BD": 16}, attention_packed),
    "paged_decode": Problem((2, 2, 1, 80, 16), {"BN": 16, "BD": 16}, paged_decode),
    "gemm_grouped": Problem((3, 40, 40, 40), TILES, gemm_grouped),
}


def example(name, dtype, output=None, shape=None):
    """Inputs that fill the range of small integers. `dtype` and `output` stand for bfloat16."""
    entry, random, shape = LIBRARY[name], np.random.default_rng(0), shape or PROBLEMS[name].shape

    def drawn(spec):
        if spec.dtype.is_float:
            return random.standard_normal(spec.extents).astype(spec.dtype)
        return random.integers(0, 2 if spec.dtype is te.bool else 256, spec.extents).astype(spec.dtype)

    inputs = [drawn(spec) for spec in entry.inputs(entry.specs(shape, dtype))]
    rest = [np.ones(s.extents, s.dtype) for s in entry.specs(shape, output or dtype)[len(inputs) :]]
    return entry.prepared(inputs + rest)


def check(name, arguments, backend="reference", slack=1e-5, **keywords):
    """Calls the kernel. Outputs may be off by their rounding, and by `slack` of their largest value."""
    entry, problem = LIBRARY[name], PROBLEMS[name]
    with np.errstate(all="ignore"):
        expected = problem.solve(*(x.astype(np.float64) for x in entry.inputs(arguments)))
    entry.kernel(*arguments, backend=backend, **problem.constants | keywords)
    expected = expected if entry.outputs > 1 else [expected]
    for output, wanted in zip(arguments[-entry.outputs :], expected, strict=True):
        relative = absolute = 0
        if output.dtype.kind not in "biu":
            info = ml_dtypes.finfo(output.dtype)
            relative = float(info.eps)
            absolute = float(info.smallest_subnormal) + slack * abs(wanted).max(initial=0)
        np.testing.assert_allclose(output.astype(np.float64), wanted, relative, absolute, equal_nan=False)
