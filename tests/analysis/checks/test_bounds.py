import pytest

import tileexplore as te
from tests.analysis.reading import findings, text_of

TEMPLATE = """
def kernel(X, Index, Y):
    for i in te.grid(te.cdiv(X.shape[0], 64)):
        S = te.shared((64,), te.float32)
        te.store(S, (0,), te.load(X, (i * 64,), (64,)))
        for k in range(100):
            {}
        te.store(Y, (i * 64,), te.load(S, (0,), (64,)))
"""


def compiled(statement, size=1000):
    kernel = te.kernel(TEMPLATE.format(statement))
    return kernel.compile(te.spec(size, "f32"), te.spec(8, "i32"), te.spec(size, "f32"))


@pytest.mark.parametrize(
    ("statement", "severity", "tile", "words"),
    [
        ("Y[0] = S[k + 64]", "error", "S", "index 64 on axis 0, which has 64 elements"),
        ("Y[0] = S[k]", "warning", "S", "at times lies outside S: it takes index 9"),
        ("Y[0] = S[Index[0] % 4 + 70]", "error", "S", "index 70 or beyond"),
        ("te.store(S, (40,), te.zeros((32,), te.float32))", "warning", "S", "runs past S: it takes 40:72"),
        ("te.store(S, (-32,), te.zeros((32,), te.float32))", "error", "S", "are dropped"),
        ("S[0] = X[X.shape[0]]", "error", "X", "index 1000 on axis 0"),
        ("te.store(S, (0,), te.load(X, (-64,), (64,)))", "error", "X", "starts at 0"),
        ("te.copy_async(S, X, (X.shape[0] + k,)); te.wait()", "error", "X", "become 0"),
        ("te.store(S, (0,), te.load(X, (i * 64 + 64,), (64,)))", "note", "X", "at times"),
        ("te.store(S, (0,), te.gather(X, (te.arange(64) + 5000,)))", "error", "X", "from 5000 to 5063"),
    ],
)
def test_accesses_that_provably_miss(statement, severity, tile, words):
    (found,) = findings(compiled(statement), "bounds")
    assert (found.severity, found.tile, text_of(found)) == (severity, tile, statement)
    assert words in found.message


@pytest.mark.parametrize(
    "statement",
    [
        "Y[0] = S[k % 64]",
        "Y[0] = S[Index[0]]",
        "if k < 64: Y[0] = S[k]",
        "if k < Index[0]: Y[0] = S[k]",
        "if X.shape[0] > 5000: S[0] = X[5000]",
        "te.store(S, (0,), te.load(X, (i * 64 - 1,), (64,)))",
        "te.store(S, (0,), te.gather(X, (te.arange(64) + 990,)))",
    ],
)
def test_accesses_that_may_be_right_are_left_alone(statement):
    assert findings(compiled(statement), "bounds") == []


@pytest.mark.parametrize(
    "statement",
    [
        "te.store(S, (0,), te.load(X, (i * 64 + 64,), (64,)))",
        "te.store(S, (0,), te.load(X, (i * 64 - 64,), (64,)))",
        "if Index[0] > 0: S[0] = X[5000]",
        "S[0] = Index[X.shape[0] - 1]",
        "te.store(S, (0,), te.gather(X, (te.arange(64) + 64,), te.arange(64) + 64 < X.shape[0]))",
    ],
)
def test_a_miss_that_other_sizes_or_data_would_mend_is_no_error(statement):
    assert [each.severity for each in findings(compiled(statement, size=64), "bounds")] == ["warning"]


@pytest.mark.parametrize("guard", ["if X.shape[0] == 77:", "for _ in range(2000, X.shape[0]):"])
def test_a_miss_that_never_runs_is_no_error(guard):
    assert findings(compiled(f"{guard} S[0] = X[5000]"), "bounds") == []


def test_an_empty_tensor_is_no_mistake():
    assert findings(compiled("S[0] = X[0]", size=0), "bounds") == []


def test_a_tile_that_is_stored_in_subtiles_is_judged_whole():
    a, b = te.spec((512, 512), te.bfloat16), te.spec((512, 64), te.bfloat16)
    narrow = te.kernels.gemm.compile(a, b, b, BM=128, BN=256, target="sm_90")
    assert narrow.inspect_ir("tile").count("tma.store ") > 1
    assert not findings(narrow, "bounds")
