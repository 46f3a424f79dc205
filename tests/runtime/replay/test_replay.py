import math

import numpy as np
import pytest

import tileexplore as te
from tileexplore.runtime.replay import block as blocks
from tileexplore.sim import blocks as runner

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 100, 100)).astype(np.float32)


@te.kernel
def product(A, B, C, *, SKIP=0):
    for i, j in te.grid(te.cdiv(C.shape[0], 32), te.cdiv(C.shape[1], 32)):
        total = te.zeros((32, 32), te.float32)
        for k in range(0, A.shape[1] - SKIP * (i == 3), 32):
            a = te.load(A, (i * 32, k), (32, 32))
            total += te.dot(a, te.load(B, (k, j * 32), (32, 32)))
        te.store(C, (i * 32, j * 32), total)


@te.kernel
def normalize(X, Total):
    for i in te.grid(te.cdiv(X.shape[0], 8)):
        te.atomic_add(Total, 0, te.sum(te.load(X, i * 8, 8), keepdims=True))
    for i in te.grid(te.cdiv(X.shape[0], 8)):
        total = Total[0]
        te.store(X, i * 8, te.load(X, i * 8, 8) / total)


@te.kernel
def logs(X, Where, Y):
    for i in te.grid(X.shape[0] // 4):
        x = te.load(X, i * 4, 4)
        if i > 0:
            y = te.log(x)
            te.scatter(Y, te.load(Where, i * 4, 4), y)


def line_of(kernel, words):
    source = kernel.source
    return source.first_line + next(k for k, line in enumerate(source.text.split("\n")) if words in line)


@pytest.mark.parametrize("room", [blocks.MOST_KEPT_BYTES, 5000])
def test_each_iteration_of_each_line_is_an_array(room, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_KEPT_BYTES", room)
    c = np.zeros_like(A)
    block = te.replay(product, A, B, c).block(1, 2)
    np.testing.assert_array_equal(block.tile("a", iteration=1), A[32:64, 32:64])
    partial = [A[32:64, :end] @ B[:end, 64:96] for end in (32, 64, 96, 100)]
    np.testing.assert_allclose(block.tiles("total"), partial, atol=1e-4)
    np.testing.assert_allclose(block.tile(line=line_of(product, "+="), iteration=-2), partial[2], atol=1e-4)
    np.testing.assert_array_equal(block["C"], block["total"])
    assert not block.tile("total", line=line_of(product, "zeros")).any() and not c.any()


def test_a_wrong_element_leads_to_its_block_and_line():
    c = np.zeros((100, 200), np.float32)[::-1, ::2]
    run = te.replay(product, A, B, c, SKIP=4, reference=A @ B)
    before = run.writer((97, 70))  # found from the addresses alone
    errors = run.errors()
    assert errors.wrong[96:].mean() > 0.99 and not errors.wrong[:96].any()
    assert "all within C[96:100, 0:100]" in repr(errors)
    assert run.writer((97, 70)) == before
    assert (before.block, before.line, before.element) == ((3, 2), line_of(product, "te.store"), (1, 6))
    assert run.block(3, 2)["C"][1, 6] == errors.actual[97, 70]


def test_a_budget_runs_the_corners_first_and_judges_only_what_is_final():
    run = te.replay(product, A, B, np.zeros_like(A), reference=np.matmul)
    errors = run.errors(work=1)
    assert run.progress == (1, 16) and errors.known.sum() == errors.known[96:, 96:].size
    assert errors.verdict == "C is right in all 16 elements computed so far"
    assert run.errors().known.all() and run.errors().worst is None


def test_a_block_sees_earlier_launches_and_leaves_no_trace():
    x, total = np.arange(20, dtype=np.float32), np.zeros(1, np.float32)
    run = te.replay(normalize, x, total, reference={"X": x / 190, "Total": 190.0})
    x[:] = 0  # the arguments were copied
    for index in (1, 2, 1):
        np.testing.assert_allclose(run.block(index)["X"][:4], np.arange(8 * index, 8 * index + 4) / 190)
        assert run.block(0, launch=0)["Total"] == 28
    assert not run.errors("Total", work=1).known.any()
    assert run.errors("Total").worst is run.errors("X").worst is None
    assert (run.writer([0], "Total").launch, run.writer([9], "X").launch) == (0, 1)


def test_nans_scatters_and_elements_that_nothing_writes():
    x, where = np.float32([1, 1, 1, 1, 2, -1, 0, 4]), np.int32([0, 1, 2, 3, 7, 6, 5, 4])
    expected = np.float32([0, 0, 0, 9, math.log(4), -np.inf, 1, math.log(2)])
    run = te.replay(logs, x, where, np.zeros_like(x), reference=expected)
    assert run.writer([6]).element == (1,) and run.writer([3]) is None
    assert np.flatnonzero(run.errors().wrong).tolist() == [3, 6]
    assert run.errors().written.tolist() == [False] * 4 + [True] * 4
    assert (run.block(1).first_nan.name, run.block(0).first_nan) == ("y", None)
    with pytest.raises(te.ArgumentError, match=r"block \(0,\) does not compute y"):
        run.block(0)["y"]


def test_a_reference_function_gets_copies_of_the_kind_that_was_given():
    torch = pytest.importorskip("torch")
    a, b, c = (torch.tensor(each).bfloat16() for each in (A, B, 0 * A))

    def in_place(a, b, c):
        c.copy_(a.float() @ b.float())

    for reference in (in_place, lambda a, b: a.float() @ b.float(), a.float() @ b.float()):
        assert te.replay(product, a, b, c, reference=reference).errors().worst is None
    assert not c.any()


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("gemm", [(150, 40), (40, 72), (150, 72)]),
        ("softmax", [(5, 300)] * 2),
        pytest.param("attention", [(1, 2, 150, 64)] * 4, marks=pytest.mark.thorough),
        pytest.param("cumsum", [(3, 5000)] * 2, marks=pytest.mark.thorough),
    ],
)
def test_the_outputs_are_those_of_the_compiled_kernel(name, shapes):
    kernel = getattr(te.kernels, name)
    arrays = [RANDOM.normal(size=shape).astype(np.float16) for shape in shapes]
    run = te.replay(kernel, *arrays, reference=lambda *_: arrays[-1])
    run.block(*[0] * len(run.launches[-1].extents))
    kernel(*arrays, backend="sim")
    assert run.errors().worst is None and run.errors().written.all()


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda: te.replay(product, A, B, te.spec(A.shape, te.float32)), "C has only a shape"),
        (lambda: te.replay(product, A, B, 0 * A).block(4, 0), r"index into \(4, 4\)"),
        (lambda: te.replay(product, A, B, 0 * A).block(0, 0)["b"], r"no value 'b'. It has total \(line"),
        (lambda: te.replay(product, A, B, 0 * A).errors(), "pass reference="),
        (lambda: te.replay(product, A, B, 0 * A, reference=A[0]).errors(), r"has shape \(100,\)"),
        (lambda: te.replay(product, A, B, 0 * A, reference={"A": A}).errors(), r"outputs \(C\), got A"),
        (lambda: te.replay(product, A, B, 0 * A, tolerance=-1), "not negative"),
        (lambda: te.replay(len), "takes a tile kernel"),
    ],
)
def test_bad_input(act, words):
    with pytest.raises(te.ArgumentError, match=words):
        act()


def test_a_loop_that_never_ends_is_refused(monkeypatch):
    @te.kernel
    def spin(X):
        for i in te.grid(1):
            while X[i] == 0:
                X[1] = 2

    monkeypatch.setattr(runner, "MOST_STEPS", 100)
    with pytest.raises(te.SimulationError, match="up to 100 ops"):
        te.replay(spin, np.zeros(2, np.int32)).block(0)
