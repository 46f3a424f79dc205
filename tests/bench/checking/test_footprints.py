"""The search for races agrees with the simulator."""

import numpy as np
import pytest

import tileexplore as te
from tileexplore.bench.checking.footprints import find_race
from tileexplore.bench.worker.snapshot import Snapshot


def race_of(kernel, *args, **keywords):
    snapshot = Snapshot.of(kernel.bind(args, keywords))
    module = kernel.compile(*args, **keywords).graph.module
    return find_race(module, snapshot.values, lambda: snapshot.arrays(snapshot.filled_arena()))


@te.kernel
def windows(X, Y, *, STEP, SHIFT, ATOMIC):
    for i in te.grid(4):
        x = te.load(X, (i * STEP + SHIFT,), (32,))
        if ATOMIC:
            te.atomic_add(Y, (i * STEP,), x)
        else:
            te.store(Y, (i * STEP,), x)


@pytest.mark.parametrize(
    ("step", "shift", "atomic", "offset", "races"),
    [
        (32, 1, False, 128, False),
        (31, 0, False, 128, True),
        (31, 0, True, 128, False),
        (32, 0, False, 0, False),
        (32, 1, False, 0, True),
        (32, 0, True, 8, True),
    ],
)
def test_windows(step, shift, atomic, offset, races):
    memory = np.arange(256, dtype=np.float32)
    args, keywords = (
        (memory[:128], memory[offset : offset + 128]),
        {"STEP": step, "SHIFT": shift, "ATOMIC": atomic},
    )
    assert bool(race_of(windows, *args, **keywords)) == races
    try:
        windows(*args, **keywords, backend="sim")
    except te.SimulationError as fault:
        assert races and fault.kind == "race"
    else:
        assert not races


@te.kernel
def scatter(X, To, Y):
    for i in te.grid(2):
        te.scatter(Y, (te.load(To, (i * 32,), (32,)),), te.load(X, (i * 32,), (32,)))


@pytest.mark.parametrize(("twin", "words"), [(3, None), (4, "threads race"), (40, "tile [0] writes Y[3]")])
def test_indices_from_data(twin, words):
    x, to = np.arange(64, dtype=np.float32), np.arange(64)
    to[twin] = 3
    found = race_of(scatter, x, to, x.copy())
    assert words in found if words else found is None


def test_a_large_grid_is_searched_at_both_ends():
    @te.kernel
    def clamped(X, Y):
        for i in te.grid(te.cdiv(X.shape[0], 32)):
            at = min(i * 32, X.shape[0] - 32)
            te.store(Y, (at,), te.load(Y, (at,), (32,)) + te.load(X, (at,), (32,)))

    assert "tiles race" in race_of(clamped, *[te.spec(2**24 + 5, te.float32)] * 2)
