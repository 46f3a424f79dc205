import contextlib

import numpy as np
import pytest

import tileexplore as te

dist = te.distributed


@te.kernel
def increment(X, Y):
    te.assert_disjoint(Y, X, unless_same=X)
    for _ in te.grid(1):
        te.store(Y, (0, 0), te.load(X, (0, 0), (4, 4)) + 1)


def refused_if(condition):
    return pytest.raises(te.ArgumentError, match="overlaps") if condition else contextlib.nullcontext()


def test_it_agrees_with_a_list_of_the_elements():
    random, refusals = np.random.default_rng(0), 0
    places = np.arange(144).reshape(12, 12)

    def window(matrix, row, column, down, across, turned):
        part = matrix[row::down, column::across][:4, :4]
        return part.T if turned else part

    for _ in range(60):
        first, second = random.integers([0, 0, 1, 1, 0], [5, 5, 3, 3, 2], (2, 5))
        read, written, data = window(places, *first), window(places, *second), places.copy()
        clashes = bool(set(read.flat) & set(written.flat)) and (read != written).any()
        with refused_if(clashes):
            increment(window(data, *first), window(data, *second), backend="reference")
        assert (window(data, *second) == (written if clashes else read + 1)).all()
        refusals += clashes
    assert 10 < refusals < 55


def test_the_same_bytes_must_be_the_same_elements():
    x = np.zeros((4, 4), np.float32)
    increment(x, x.view(np.int32), backend="reference")
    with pytest.raises(te.ArgumentError, match=r"Y overlaps X.* or be X element for element"):
        increment(x, x.view(np.int16)[:, ::2], backend="reference")
    with refused_if(True):
        increment.compile(x, x.T).check(x, x.T)


@pytest.mark.parametrize(
    ("parts", "clashes"),
    [
        (lambda X, Y, i: (X[0], X[1]), False),
        (lambda X, Y, i: (X[0], Y[0]), False),
        (lambda X, Y, i: (X[i], Y[i]), False),
        (lambda X, Y, i: (X[i], X[i + 1]), False),
        (lambda X, Y, i: (X[0], X[0].T), True),
        (lambda X, Y, i: (X[0], Y[:, 1]), True),
        (lambda X, Y, i: (X[i], Y[i].T), True),
    ],
)
def test_an_inlined_kernel_asserts_of_sub_tensors(parts, clashes):
    @te.kernel
    def outer(X, Y, i):
        increment(*parts(X, Y, i))

    x = np.zeros((4, 4, 4), np.float32)
    with refused_if(clashes):
        outer(x, x, 1, backend="reference")
    assert x.sum() == (0 if clashes else 16)


@pytest.mark.parametrize("shift", [0, 1])
def test_the_host_knows_the_rank(shift):
    def main(mesh):
        x = mesh.symmetric((2, 8), te.float32)
        x[:] = np.float32([[1], [10]]) * (mesh.rank + 1)
        dist.kernels.reduce_scatter(x, x[(mesh.rank + shift) % 2], BLOCK=32)
        return x.numpy()[mesh.rank, 0]

    with refused_if(shift):
        assert dist.launch(main, 2, backend="sim") == [3, 30]
