"""Small whole numbers, on which every dtype and order of summation gives the exact result."""

import numpy as np


def whole(*shape, dtype=np.float16, order="C", seed=0):
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return np.asarray(values.astype(dtype), order=order)


def poisoned(*shape, dtype=np.float32, order="C"):
    return np.full(shape, np.nan, dtype, order)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(actual.dtype).astype(np.float64))


def ops_of(compiled, stage="tile"):
    return list(compiled.lowering.at(stage).walk())


def names_in(compiled, stage="tile"):
    return {op.name for op in ops_of(compiled, stage)}


def notes_of(compiled, code):
    return [d.message for d in compiled.diagnostics if d.code == code]
