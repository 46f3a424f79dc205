"""None, tuples and lists as arguments."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch

import tileexplore as te
from tests.lang.features import everywhere
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401
from tileexplore.runtime.repeats import likeness

Affine = namedtuple("Affine", "scale shift")


@te.kernel
def total(Xs, Y, Bias=None, affine=None, *, BLOCK=64):
    te.assert_disjoint(Y, Xs, Bias)
    for i in te.grid(te.cdiv(len(Y), BLOCK)):
        y = sum((te.load(X, i * BLOCK, BLOCK) for X in Xs if X is not None), te.zeros(BLOCK))
        if Bias is not None:
            y += te.load(Bias, i * BLOCK, BLOCK)
        te.store(Y, i * BLOCK, y * affine.scale + affine.shift[0] if affine else y)


def arrays():
    return np.arange(400, dtype=np.float32).reshape(4, 100)


def test_each_form_gets_its_own_compilation(run):
    a, b, c, y = arrays()
    for args, want in [(((a, None, b), y, None), a + b), (((), y, c), c), (((a,), y, c), a + c)]:
        for (found,) in everywhere(run, total, *args):
            assert (found == want).all()
    run(total, [a, b.astype(np.float16)], y, affine=Affine(2, c))
    assert (y == 2 * (a + b) + c[0]).all()


def test_a_compilation_keeps_its_forms():
    a, b, c, y = arrays()
    compiled = pickle.loads(pickle.dumps(total.compile((a, b), y)))
    compiled([b, c], y)
    assert (y == b + c).all()
    with pytest.raises(te.ArgumentError, match=r"Xs was compiled as \(_, _\), got \(_, _, _\)"):
        compiled((a, b, c), y)
    with pytest.raises(te.ArgumentError, match="Bias was compiled as None, got a rank-1 tensor"):
        compiled((a, b), y, c)


def test_errors_name_the_item():
    a, b, _, y = arrays()
    endless = [a]
    endless.append(endless)
    for xs, message in [
        ((a, y), r"Y overlaps Xs\[1\]"),
        ((a, "b"), r"Xs\[1\] must be a tensor"),
        ([1.0, 2.0], "np.array"),
        ([b] * 257, "256 tensors"),
        (endless, "8 deep"),
    ]:
        with pytest.raises(te.ArgumentError, match=message):
            total(xs, y)
    with pytest.raises(te.CompileError, match="if T is not None"):
        te.kernel("def f(X): te.load(X, 0, 4)")(None)


def test_a_sweep_gives_its_reference_the_same_forms():
    a, b, _, y = arrays()

    def reference(xs, bias, affine):
        return xs[0] + xs[1] + (bias is not None)

    results = te.sweep(total, (a, b), y, BLOCK=[32], reference=reference).wait().results
    assert [point.status for point in results.points] == ["ok"]


def test_calls_are_alike_only_in_one_form():
    forms = [(1, 2), ((1, 2),), ((1,), 2), (1, (2,)), (None, 2), (False, 2), ((), 2)]
    assert len({likeness(args, {})[0] for args in forms}) == len(forms)
    assert likeness(((1, None), 2.0), {})[1] == [1, False, 2.0]


@pytest.mark.gpu
def test_repeated_calls_take_new_tensors():
    for _ in range(3):
        a, b, y = torch.randn(3, 100, device="cuda")
        total([a, None, b], y)
        assert torch.equal(y, a + b)
