import pickle

import numpy as np
import pytest

import tileexplore as te
from tileexplore.bench.recorded import problem_identity
from tileexplore.bench.tracing import copies


@te.kernel
def affine(X, Y, scale, shift, Extra=None, *, BLOCK=64):
    for i in te.grid(te.cdiv(Y.shape[0], BLOCK)):
        x = te.load(X[0], i * BLOCK, BLOCK) + te.load(X[1], i * BLOCK, BLOCK)
        te.store(Y, i * BLOCK, x * scale + shift)


def call():
    x = np.arange(2048, dtype=np.float16)
    arguments = (x[1:1001], x[:2000:2]), np.zeros(1000, np.float16), 0.5, np.float32(2)
    return affine.compile(*arguments, BLOCK=128, warps=2), affine.bind(arguments, {}), arguments


def test_the_worker_compiles_the_same_problem_on_copies():
    compiled, bound, arguments = call()
    there, given = copies.unpacked(*pickle.loads(pickle.dumps(copies.packed(compiled, bound))))
    assert there is not compiled and there.parameters == compiled.parameters
    assert len({problem_identity(each, each.analysis.arguments) for each in (there, compiled)}) == 1
    assert np.array_equal(given[0][1], arguments[0][1]) and not np.shares_memory(given[1], arguments[1])


@pytest.mark.gpu
def test_it_traces_and_writes_nothing():
    compiled, bound, arguments = call()
    trace = copies.trace_copies(compiled, bound)
    assert trace.identity == problem_identity(compiled, compiled.analysis.arguments)
    assert len(trace.launches[0].sms) == 8 and not arguments[1].any()
