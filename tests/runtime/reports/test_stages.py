"""`compiled.check`, with passes broken on purpose."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import tileexplore as te
from tileexplore.ir.core import Constant, Region
from tileexplore.passes import manager


def difference(X, Y, Z):
    for i in te.grid(te.cdiv(X.shape[0], 256)):
        te.store(Z, (i * 256,), (te.load(X, (i * 256,), (256,)) - te.load(Y, (i * 256,), (256,))) * 3)


def row_sums(X, Y):
    for i in te.grid(X.shape[0]):
        Y[i] = te.sum(te.load(X[i], (0,), (4096,)))


def logarithm(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 256)):
        logged = te.log(te.load(X, (i * 256,), (256,), fill=1))
        te.store(Y, (i * 256,), logged * 2)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def vectors(dtype=np.float32):
    return (normal(600) * 9).astype(dtype), (normal(601)[1:] * 9).astype(dtype), np.zeros(600, dtype)


def check(function, *args, **keywords):
    return te.kernel(function).compile(*args).check(*args, **keywords)


def rewritten(op, change):
    regions = (Region(r.params, tuple(rewritten(inner, change) for inner in r.ops)) for r in op.regions)
    return change(replace(op, regions=tuple(regions)))


def break_pass(monkeypatch, name, change):
    def broken(run):
        return lambda module, context: rewritten(run(module, context), change)

    passes = [each._replace(run=broken(each.run)) if each.name == name else each for each in manager.PASSES]
    monkeypatch.setattr(manager, "PASSES", tuple(passes))


def swap_operands(op):
    is_data = op.name == "arith.sub" and not op.result.is_scalar
    return replace(op, args=op.args[::-1]) if is_data else op


def test_a_correct_kernel_passes_every_stage_and_its_arguments_stay():
    x, y, z = vectors()
    result = check(difference, x, y, z)
    assert result and result.failure is None and result.fault is None and not z.any()
    outcomes = {each.name: each.outcome for each in result.stages}
    assert outcomes.pop("front end") == "ran" and outcomes.pop("gpu") in ("agrees", "skipped")
    assert {"simplify", "schedule", "simulator"} <= set(outcomes) and set(outcomes.values()) == {"agrees"}


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize(
    ("broken", "named"), [("simplify", "simplify"), ("schedule", "schedule"), ("infer-layouts", "simulator")]
)
def test_it_names_the_first_stage_that_changes_the_answer(monkeypatch, broken, named, dtype):
    break_pass(monkeypatch, broken, swap_operands)
    result = check(difference, *vectors(dtype))
    assert not result and result.failure is result.stages[-1] and result.failure.name == named
    assert f'"{named}" is the first stage to change the answer' in str(result) and "Z[0] is" in str(result)


def test_an_error_of_a_part_in_ten_thousand_is_not_rounding(monkeypatch):
    three, nearly = Constant(3, te.float32), Constant(3.0003, te.float32)
    break_pass(
        monkeypatch,
        "isolate-grids",
        lambda op: replace(op, args=tuple(nearly if a == three else a for a in op.args)),
    )
    assert check(difference, *vectors()).failure.name == "isolate-grids"


def test_a_sum_that_cancels_is_rounding():
    x = normal(4, 4096) * 1000
    x -= x.mean(axis=1, keepdims=True)
    ours, theirs = np.zeros(4, np.float32), np.zeros(4, np.float32)
    te.kernel(row_sums)(x, ours, backend="sim")
    te.kernel(row_sums)(x, theirs, backend="reference")
    assert not np.allclose(ours, theirs, rtol=1e-2)
    assert check(row_sums, x, ours)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_gemm_of_torch_tensors_passes(target):
    a, b = (torch.from_numpy(normal(*shape)).bfloat16() for shape in ((72, 200), (200, 64)))
    c = torch.zeros(72, 64, dtype=torch.bfloat16)
    assert te.kernels.gemm.compile(a, b, c, BM=64, BN=64, target=target).check(a, b, c, seed=1)
    assert not c.any()


def test_a_lost_barrier_is_the_simulators_race(monkeypatch):
    break_pass(
        monkeypatch,
        "insert-barriers",
        lambda op: replace(op, name="tile.wait") if op.name == "tile.barrier" else op,
    )
    result = check(row_sums, normal(2, 4096), np.zeros(2, np.float32))
    assert result.failure.name == "simulator" and result.fault.kind in ("race", "uninitialized")
    assert "te.sum(" in str(result)


def test_the_first_nan_is_found_on_request_and_in_chosen_blocks():
    x, y = np.ones(1000, np.float32), np.zeros(1000, np.float32)
    x[600] = -1
    assert check(logarithm, x, y)
    fault = check(logarithm, x, y, find_nan=True).fault
    assert (fault.kind, fault.value, fault.parties[0].block) == ("nan", "logged", 2)
    assert not check(logarithm, x, y, find_nan=True, blocks=[2])
    assert str(check(logarithm, x, y, find_nan=True, blocks=[0, 3])).startswith("logarithm: no fault")


def test_copies_keep_strides_and_overlaps():
    x = normal(1200)
    before, every_other = x.copy(), x[::-2]
    assert check(difference, every_other, normal(600), every_other)
    np.testing.assert_array_equal(x, before)
    assert check(difference, x[:0], x[:0], x[:0])


def test_other_alignments_are_compiled_for():
    x, y, z = vectors()
    assert te.kernel(difference).compile(x, x.copy(), z).check(x[1:], y[1:], z[1:])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"find_nan": "yes"}, "find_nan"),
        ({"seed": 0.5}, "seed"),
        ({"blocks": [9]}, "blocks"),
        ({"warps": 2}, "fixed"),
    ],
)
def test_bad_keywords_are_refused(keywords, words):
    with pytest.raises(te.ArgumentError, match=words):
        check(difference, *vectors(), **keywords)


def test_a_spec_has_nothing_to_run_on():
    with pytest.raises(te.ArgumentError, match="no data"):
        check(difference, *[te.spec(600, te.float32)] * 3)


@pytest.mark.gpu
def test_the_gpu_is_the_last_stage():
    x, y, z = (torch.from_numpy(array).cuda() for array in vectors())
    result = check(difference, x, y, z)
    assert result and (result.stages[-1].name, result.stages[-1].outcome) == ("gpu", "agrees")
    assert not z.any()
