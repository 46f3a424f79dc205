"""A call with a `bounds` or `barrier` error raises, and writes nothing."""

import numpy as np
import pytest

import tileexplore as te

BACKENDS = pytest.mark.parametrize("backend", [None, "sim", "cuda"])


@te.kernel
def last_column(X, Y, *, COLUMN=5):
    for i in te.grid(X.shape[0]):
        Y[i] = X[i, COLUMN] + 1


@BACKENDS
def test_a_load_that_can_only_read_its_fill(backend):
    x, y = np.ones((3, 5), np.float32), np.full(3, 9, np.float32)
    with pytest.raises(te.CompileError, match="lies outside X: it takes index 5 on axis 1") as caught:
        last_column(x, y, backend=backend)
    assert "X[i, COLUMN]" in caught.value.loc.text and (y == 9).all()
    assert not last_column.compile(x, y).check(x, y)


def test_the_verdict_follows_the_shapes():
    y = np.zeros(3, np.float32)
    last_column(np.ones((3, 6), np.float32), y)
    assert (y == 2).all()
    with pytest.raises(te.CompileError):
        last_column(np.ones((3, 2), np.float32), y)


def test_a_neighbours_tile_may_lie_outside_a_small_tensor():
    @te.kernel
    def next_tile(X, Y):
        for i in te.grid(te.cdiv(X.shape[0], 8)):
            te.store(Y, i * 8, te.load(X, i * 8, 8) + te.load(X, i * 8 + 8, 8, fill=4))

    next_tile(np.ones(8, np.float32), y := np.zeros(8, np.float32))
    assert (y == 5).all()


def test_the_kernels_own_assert_speaks_first():
    @te.kernel
    def checked(X, Y):
        assert X.shape[1] > 5, "X is too narrow"
        last_column(X, Y)

    x, y = np.ones((3, 5), np.float32), np.zeros(3, np.float32)
    with pytest.raises(te.ArgumentError, match="too narrow"):
        checked(x, y)
    first = checked.compile(x, y).diagnostics[0]
    assert (first.code, first.severity) == ("configuration", "error") and "too narrow" in first.message


@te.kernel(sync="manual")
def rotate(X, Y, rounds):
    for _ in te.grid(1):
        S = te.shared((128,), X.dtype)
        for k in range(rounds):
            te.store(S, 0, te.load(X, 0, 128) + k)
            if X[0] > 0:
                te.barrier()
            te.store(Y, 0, te.load(S, 64, 64))


@BACKENDS
def test_a_race_that_this_data_happens_to_avoid(backend):
    x, y = np.ones(128, np.float32), np.full(64, 9, np.float32)
    with pytest.raises(te.CompileError, match=r"no te\.barrier\(\) between them"):
        rotate(x, y, 1, backend=backend)
    assert (y == 9).all()


@te.kernel(sync="manual")
def safe_once(X, Y, rounds):
    for _ in te.grid(1):
        S = te.shared((128,), X.dtype)
        for k in range(rounds):
            te.store(S, 0, te.load(X, 0, 128) + k)
            te.barrier()
            te.store(Y, 0, te.load(S, 64, 64))


def test_the_simulator_shows_the_race_itself():
    with pytest.raises(te.SimulationError) as caught:
        safe_once(np.ones(128, np.float32), np.zeros(64, np.float32), 2, backend="sim")
    assert caught.value.kind == "race"


@pytest.mark.gpu
def test_a_repeated_call_is_judged_on_its_own_scalars():
    import torch

    x, y = torch.ones(128, device="cuda"), torch.zeros(64, device="cuda")
    for _ in range(3):
        safe_once(x, y, 1)
    with pytest.raises(te.CompileError, match="barrier"):
        safe_once(x, y, 2)
    assert (y == 1).all()
