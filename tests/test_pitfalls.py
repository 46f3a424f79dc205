"""Inputs that have broken other tile compilers, on every backend and both paths."""

import math
import mmap
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tileexplore as te
from tileexplore.ir.host import launches
from tileexplore.runtime.arguments.tensors import describe

gemm = te.kernels.gemm
SMALL = {"BM": 64, "BN": 64, "BK": 32}
FACTOR = 2


def place(backend, target=None, marks=()):
    return pytest.param(
        {"backend": backend, "target": target}, id=f"{backend}-{target or 'any'}", marks=marks
    )


PLACES = [place("reference"), place("sim", "sm_90")]
PLACES += [place("cuda", target, pytest.mark.gpu) for target in ("sm_80", "sm_90")]
on_both_paths = pytest.mark.parametrize("where", [*PLACES, place("sim", "sm_80")])
# The targets differ in their products and 8-bit casts, so other kernels are simulated on one in CI.
on_one_path = pytest.mark.parametrize("where", [*PLACES, place("sim", "sm_80", pytest.mark.thorough)])


@te.kernel
def copy(X, Y, *, BM=8, BN=32):
    for i, j in te.grid(te.cdiv(Y.shape[0], BM), te.cdiv(Y.shape[1], BN)):
        te.store(Y, (i * BM, j * BN), te.load(X, (i * BM, j * BN), (BM, BN)))


def ones(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


def poisoned(*shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


@on_one_path
def test_signed_division_rounds_as_python_does(where):
    @te.kernel
    def divide(Y, a, b, c, d, *, A=-7, B=2):
        for _ in te.grid(1):
            Y[0, 0] = a // b
            Y[0, 1] = a % b
            Y[0, 2] = te.cdiv(c, d)
            Y[1, 0] = A // B
            Y[1, 1] = A % B
            Y[1, 2] = te.cdiv(-36, 5)
            Y[2, 0] = a // B
            Y[2, 1] = a % B
            Y[2, 2] = te.cdiv(c, 5)
            te.store(Y[3], (0,), te.full((1,), A, te.int32) // b)
            te.store(Y[3], (1,), te.full((1,), a, te.int32) % B)
            te.store(Y[3], (2,), te.cdiv(te.full((1,), c, te.int32), d))

    y = np.zeros((4, 3), np.int32)
    divide(y, -7, 2, -36, 5, **where)
    assert y.tolist() == [[-4, 1, -7]] * 4


@on_one_path
def test_offsets_past_32_bits(where):
    if where["backend"] == "cuda":
        import torch

        x = torch.empty_strided((3, 8), (2**30, 1), dtype=torch.uint8, device="cuda").zero_()
        y = torch.ones((3, 8), dtype=torch.uint8, device="cuda")
    else:  # pages that are never touched take no memory
        x = np.ndarray((3, 8), np.uint8, mmap.mmap(-1, 2**31 + 8), strides=(2**30, 1))
        y = np.ones((3, 8), np.uint8)
    x[2, 5] = 7
    copy(x, y, **where)
    assert y.tolist() == [[0] * 8, [0] * 8, [0, 0, 0, 0, 0, 7, 0, 0]]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.float8_e4m3fn, np.int8])
@pytest.mark.parametrize("width", [3, 32])
@on_one_path
def test_padding_stays_out_of_a_maximum(where, dtype, width):
    @te.kernel
    def largest(X, Y):
        for _ in te.grid(1):
            x = te.load(X, 0, width) if width == 3 else te.load(X, 0, width, fill=-math.inf)
            Y[0] = te.max(x)
            Y[1] = te.argmax(x)

    y = poisoned(2)
    largest(np.array([-3, -2, -5], dtype), y, **where)
    assert y.tolist() == [-2, 1]


@te.kernel
def softmax_in_pairs(X, Y, Mean):
    """Mean is attention's output for the values 0, 1, 2, ..."""
    for _ in te.grid(1):
        top, total, acc = -math.inf, 0, 0
        for j in range(0, X.shape[0], 2):
            weights, rescale, top, total = te.softmax_online(te.load(X, j, 2), top, total)
            acc = acc * rescale + te.dot(weights, (j + te.arange(2)).astype(te.float32))
        te.store(Mean, 0, acc / total)
        for j in range(0, X.shape[0], 2):
            te.store(Y, j, te.exp(te.load(X, j, 2) - top) / total)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([-math.inf, -math.inf, 0, 0], [0, 0, 0.5, 0.5]),
        ([0, 0, -math.inf, -math.inf], [0.5, 0.5, 0, 0]),
        ([-1e5, -1e5], [0.5, 0.5]),
        ([np.finfo(np.float32).min] * 4, [0.25] * 4),
        ([-math.inf] * 4, [0] * 4),
    ],
)
@on_one_path
def test_online_softmax(where, row, expected):
    x, y, mean = np.array(row, np.float32), poisoned(len(row)), poisoned(1)
    softmax_in_pairs(x, y, mean, **where)
    np.testing.assert_allclose([*y, *mean], [*expected, np.dot(expected, range(len(row)))], rtol=1e-6)
    y = poisoned(1, len(row))
    te.kernels.softmax(x[None], y, TILE=2, WIDTHS=(2,), **where)
    np.testing.assert_allclose(y[0], expected, rtol=1e-6)


@te.kernel
def cast(X, Y, Saturated, *, WIDTH):
    for _ in te.grid(1):
        x = te.load(X, 0, WIDTH)
        te.store(Y, 0, x)
        te.store(Saturated, 0, x.astype(Y.dtype, saturate=True))


@pytest.mark.parametrize("width", [8, 1024])
@pytest.mark.parametrize(
    ("dtype", "plain", "saturated"),
    [
        ("float8_e5m2", [math.inf, math.inf, 57344, 512, -math.inf], [57344, 57344, 57344, 512, -57344]),
        ("float8_e4m3fn", [math.nan] * 5, [448, 448, 448, 448, -448]),
    ],
)
@on_both_paths
def test_fp8_casts_overflow_unless_told_to_saturate(where, width, dtype, plain, saturated):
    x = np.array([math.inf, 1e5, 57344, 500, -1e9, math.nan, -0.3], np.float32)
    y, clamped, rest = np.zeros(7, dtype), np.zeros(7, dtype), [math.nan, -0.3125]
    cast(x, y, clamped, WIDTH=width, **where)
    np.testing.assert_array_equal(y.astype(float), plain + rest)
    np.testing.assert_array_equal(clamped.astype(float), saturated + rest)


@te.kernel
def fill_shared_memory(Y, row, *, ROWS=448):
    """Sets every bit, which is NaN in each float type. The read keeps the stores from being dropped."""
    for block in te.grid(Y.shape[0]):
        buffer = te.shared((ROWS, 128), te.int32, swizzle="none")
        for start in range(0, ROWS, 16):
            te.store(buffer, (start, 0), te.full((16, 128), -1, te.int32))
        te.store(Y, (block, 0), te.load(buffer, (row, 0), (1, 128)))


@pytest.mark.parametrize("pitch", [33, 40], ids=["unaligned", "aligned"])
@on_both_paths
def test_stale_shared_memory_stays_out_of_a_ragged_product(where, pitch):
    # The simulator's shared memory starts poisoned.
    if where["backend"] == "cuda":
        witness = np.zeros((1024, 128), np.int32)
        fill_shared_memory(witness, 100, backend="cuda")
        assert (witness == -1).all()
    c = poisoned(64, 64)
    gemm(ones(64, pitch)[:, :33], ones(33, 64), c, **SMALL, **where)
    assert (c == 33).all()


VIEWS = {
    "transposed": lambda x: x[:48, :40].T,
    "stepped": lambda x: x[::2, ::2],
    "reversed": lambda x: x[:40, :48][::-1, ::-1],
    "rows reversed": lambda x: x[:40, :48][::-1],
    "broadcast rows": lambda x: np.broadcast_to(x[0, :48], (40, 48)),
    "broadcast columns": lambda x: np.broadcast_to(x[:40, :1], (40, 48)),
}


def small_integers(*shape):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float16)


@pytest.mark.parametrize("view", VIEWS)
@on_one_path
def test_a_strided_copy_to_a_column_major_output(where, view):
    a, y = VIEWS[view](small_integers(80, 96)), poisoned(48, 40, dtype=np.float16).T
    copy(a, y, **where)
    np.testing.assert_array_equal(y, a)


@pytest.mark.parametrize("view", VIEWS)
@on_both_paths
def test_strided_inputs_and_a_column_major_output(where, view):
    a, b, c = VIEWS[view](small_integers(80, 96)), small_integers(48, 24), poisoned(24, 40).T
    gemm(a, b, c, **SMALL, **where)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@on_one_path
def test_read_only_and_self_overlapping_outputs_are_refused_by_name(where):
    x, y = ones(4, 4), np.zeros((4, 4), np.float16)
    with pytest.raises(te.ArgumentError, match=r"^Y .* overlaps itself"):
        copy(x, as_strided(y, strides=(4, 2)), **where)
    with pytest.raises(te.ArgumentError, match=r"^Y .* overlaps itself"):
        copy(x, as_strided(y, strides=(0, 2)), **where)
    y.flags.writeable = False
    with pytest.raises(te.ArgumentError, match=r"^Y .* read-only"):
        copy(x, y, **where)
    assert not y.any()


@on_one_path
def test_a_misaligned_call_after_an_aligned_one(where):
    x = np.arange(260, dtype=np.float32)
    for source, start in ((0, 0), (1, 0), (0, 1), (2, 3), (0, 0)):
        y = poisoned(260)
        copy(x[None, source : source + 256], y[None, start : start + 256], BM=1, BN=256, warps=1, **where)
        np.testing.assert_array_equal(y[start : start + 256], x[source : source + 256])
        assert np.isnan(y).sum() == 4


@pytest.mark.parametrize("k", [32, 64, 96])
@on_both_paths
def test_pipelines_longer_than_their_loops(where, k):
    c = poisoned(64, 64)
    gemm(ones(64, k), ones(k, 64), c, stages=4, **SMALL, **where)
    assert (c == k).all()


@on_both_paths
def test_an_empty_sum_is_zero(where):
    c = poisoned(4, 4)
    gemm(ones(4, 0), ones(0, 4), c, **SMALL, **where)
    assert (c == 0).all()


@on_one_path
def test_an_empty_output_launches_nothing(where):
    arguments = ones(0, 8), ones(8, 8), poisoned(0, 8)
    gemm(*arguments, **SMALL, **where)
    placements = [describe(argument).placement for argument in arguments]
    assert launches(gemm.latest.module("thread"), placements, lambda function: 132) == []


@on_both_paths
def test_bfloat16_arrays_on_the_cpu(where):
    a, c = ones(16, 16, dtype=ml_dtypes.bfloat16), poisoned(16, 16, dtype=ml_dtypes.bfloat16)
    gemm(a, a, c, **SMALL, **where)
    assert (c == 16).all()


def factor():
    return 2


@on_one_path
def test_a_changed_global_closure_value_or_helper_is_seen(where, monkeypatch):
    enclosed = 2

    @te.kernel
    def report(Y):
        for _ in te.grid(1):
            Y[0] = FACTOR
            Y[1] = enclosed
            Y[2] = factor()

    def values():
        y = np.zeros(3, np.int32)
        report(y, **where)
        return y.tolist()

    def other_factor():
        return 3

    assert values() == [2, 2, 2]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert values() == [3, 2, 2]
    enclosed = 3
    assert values() == [3, 3, 2]
    monkeypatch.setitem(globals(), "factor", other_factor)
    assert values() == [3, 3, 3]


@pytest.mark.parametrize("target", ["sm_90", pytest.param("sm_80", marks=pytest.mark.thorough)])
def test_unchanged_code_hits_the_disk_cache_after_a_restart(tmp_path, monkeypatch, target):
    monkeypatch.setenv("TILEEXPLORE_CACHE", str(tmp_path))
    options = {"BM": 64, "BN": 16, "BK": 16, "stages": 2, "target": target}
    gemm.compile(*[te.spec((256, 256), te.float16)] * 3, **options).finish()
    script = f"""
import os
import tileexplore as te
from tileexplore.runtime import cache

cache.write = lambda *args: print("missed", flush=True) or os._exit(0)
for dtype in (te.float16, te.bfloat16):
    te.kernels.gemm.compile(*[te.spec((256, 256), dtype)] * 3, **{options}).binary
    print("hit", flush=True)
"""
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}  # not this process's
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["hit", "missed"]
