"""Loads, stores, sub-tensors, descriptors and the explicit tier."""

import math

import ml_dtypes
import numpy as np
import pytest

import tileexplore as te
from tests.lang.running import graph, parameter, run, text
from tileexplore.lang.frontend.graph import Parameter
from tileexplore.layout.convert import distribution_from_layout
from tileexplore.layout.descriptors import descriptors, transforms
from tileexplore.linear.digits import Digit, Layout
from tileexplore.sim.reference import interpret


def gemm(A, B, C, *, BM=16, BN=24, BK=32):
    for i, j in te.grid(te.cdiv(C.shape[0], BM), te.cdiv(C.shape[1], BN)):
        acc = te.zeros((BM, BN), te.float32)
        for k in range(te.cdiv(A.shape[1], BK)):
            a = te.load(A, (i * BM, k * BK), (BM, BK))
            b = te.load(B, (k * BK, j * BN), (BK, BN))
            acc = te.dot(a, b, acc)
        te.store(C, (i * BM, j * BN), acc)


@pytest.mark.parametrize(("m", "n", "k"), [(33, 50, 70), (4, 4, 0), (0, 4, 4), (1, 1, 1)])
def test_gemm(m, n, k):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (n, k)))
    assert np.array_equal(run(gemm, a, b.T, np.full((m, n), 9, np.float32)), a @ b.T)


def test_values_keep_their_names_and_ops_their_columns():
    x = np.zeros((1, 1), np.float16)
    ops = list(graph(gemm, x, x, x).module.walk())
    (dot,) = (op for op in ops if op.name == "tile.dot")
    assert [value.name for value in (*dot.args, dot.result)] == ["a", "b", "acc", "acc"]
    assert dot.loc.text[dot.loc.column : dot.loc.end_column] == "te.dot(a, b, acc)"
    assert (dot.loc.line, dot.loc.function) == (gemm.__code__.co_firstlineno + 6, "gemm")
    assert all(op.loc for op in ops)
    assert sum(op.name == "tile.dim" for op in ops) == 3


def test_privileges():
    def kernel(n, Unused, Read, Written, Both, Summed):
        Written[0] = Read[0] + Unused.shape[0]
        Both[0] += n
        te.atomic_add(Summed, 0, 1)

    (function,) = graph(kernel, 1, *[np.zeros(1)] * 5).module.region.ops
    assert function.attrs["privileges"] == ("none", "none", "read", "write", "readwrite", "reduce")


def test_sub_tensors():
    def kernel(X, b, Y):
        te.store(Y[0], (0, 0), te.load(X[b, -1], (0, 0), (4, 5)))
        te.store(Y[1].T, (0, 0), te.load(X[b, :, 2].T, (0, 0), (5, 3)))
        te.store(Y[2], (0, 0), te.load(te.transpose(X, (3, 0, 2, 1))[1][..., 2], (0, 0), (2, 4)))
        te.store(Y[3], (0, 0), te.load(X[b + 5, 0], (0, 0), (4, 5), fill=-1))
        Y[-1, -1, -1] = X[1][2][3][4] + X[-b, 0, 0, 0]

    x, expected = np.arange(120.0).reshape(2, 3, 4, 5) + 1, np.zeros((4, 4, 5))
    expected[0], expected[1, :3], expected[2, :2, :4], expected[3] = x[1, -1], x[1, :, 2], x[:, 2, :, 1], -1
    expected[-1, -1, -1] = 120
    assert np.array_equal(run(kernel, x, 1, np.zeros((4, 4, 5))), expected)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.float8_e4m3fn, np.int8])
def test_padding_never_wins_a_reduction(dtype):
    def kernel(X, low, Y):
        Y[0] = te.max(te.load(X, 0, 3))
        Y[1] = te.max(te.load(X, 0, 32, fill=-math.inf))
        Y[2] = te.max(te.load(X, -4, 32, fill=low))
        Y[3] = te.min(te.load(X, 0, 32, fill=math.inf))

    assert run(kernel, np.array([-3, -2, -5], dtype), -math.inf, np.zeros(4)).tolist() == [-2, -2, -2, -5]


def test_atomics_gather_and_scatter():
    def kernel(X, Indices, Y):
        at = te.load(Indices, 0, 5)
        te.store(Y[0], 0, te.gather(X, (1, at), mask=at != 0, fill=-1))
        te.scatter(Y[1], at, te.arange(5) + 1, mask=te.arange(5) != 1)
        te.scatter(Y[2], at, 1, combine="add")
        for i in te.grid(2):
            te.atomic_add(Y[3], -1, te.load(X[i], 0, 3))
            te.atomic_max(Y[3], 2, i + 4)
            te.atomic_min(Y[3], 3, te.full(1, -i))

    got = run(kernel, np.arange(6).reshape(2, 3), np.int8([2, 2, 0, -1, 9]), np.zeros((4, 5), int))
    assert got.tolist() == [[5, 5, -1, -1, -1], [3, 0, 1, 0, 0], [1, 0, 2, 0, 0], [5, 7, 5, -1, 0]]


def test_shared_stages_and_async_copies():
    def kernel(X, slot, Y):
        S = te.shared((2, 2, 3), X.dtype, swizzle="none", pad=1)
        te.copy_async(S[slot].T, X, (1, 0))
        te.wait()
        te.barrier()
        te.store(Y, (0, 0, 0), te.load(S, (0, 0, 0), S.shape))

    x = np.arange(6.0).reshape(3, 2)
    got = run(kernel, x, 1, np.zeros((2, 2, 3)))
    assert np.isnan(got[0]).all() and got[1].tolist() == [[2, 4, 0], [3, 5, 0]]
    assert np.isnan(run(kernel, x, 2, np.zeros((2, 2, 3)))).all()
    assert '%S = tile.shared.alloc {swizzle="none", pad=1, user=true}' in text(kernel, x, 1, got)


def test_a_shared_tensor_takes_the_layout_of_a_descriptor():
    def kernel(*, layout):
        te.shared((4, 8), te.float32, layout=layout)

    columns = descriptors.make_naive_tensor_descriptor([4, 8], [1, 5])
    assert "layout<x0=(4:1@offset), x1=(8:5@offset)>" in text(kernel, layout=columns)
    with pytest.raises(te.CompileError, match=r"lengths \(4, 8\), got \(8, 4\)"):
        text(kernel, layout=descriptors.make_naive_tensor_descriptor_packed([8, 4]))


def test_distribute_pins_a_layout():
    def kernel(*, rows, spread):
        te.distribute(te.zeros((rows, 2)), spread)

    def spread(lanes):
        return distribution_from_layout(Layout([Digit("lane", lanes, 0, 1), Digit("reg", 2, 1, 1)]), 2)

    assert "layout<reg=(2:1@x1), lane=(32:1@x0)>" in text(kernel, rows=32, spread=spread(32))
    with pytest.raises(te.CompileError, match="covers 32x2, but the tile is 16x2"):
        text(kernel, rows=16, spread=spread(32))
    with pytest.raises(te.CompileError, match="16 or 32 or 64 lanes, but the distribution has 8"):
        text(kernel, rows=8, spread=spread(8))


def test_a_descriptor_stands_between_a_kernel_and_its_buffer():
    def kernel(X, Y, Z):
        te.store(Y, (0, 0), te.load(X, (-1, 0), (X.shape[0] + 2, X.shape[1] + 1), fill=-1))
        Z[0], Z[1], Z[2] = X[1, 2], X[0, 0], te.sum(te.gather(X, (te.arange(4), 1)))
        te.atomic_add(X[1], 0, te.full(8, 100))
        X[0, 0] = X[0, 1] = 50

    columns = descriptors.make_naive_tensor_descriptor([2, 3], [1, 2])
    steps = [transforms.PassThroughTransform(2), transforms.PadTransform(3, 1, 1)]
    padded = descriptors.transform_tensor_descriptor(columns, steps, [[0], [1]], [[0], [1]])
    x, y, z = np.arange(1.0, 9), np.zeros((4, 6)), np.zeros(3)
    expected = np.pad(x[:6].reshape(3, 2).T, ((1, 1), (1, 2)), constant_values=-1)
    interpret(graph(kernel, Parameter(parameter(x).type, descriptor=padded), y, z).module, [x, y, z])
    assert np.array_equal(y, expected)
    assert z.tolist() == [4, 0, 3]
    assert x.tolist() == [50, 102, 3, 104, 5, 106, 7, 8]
