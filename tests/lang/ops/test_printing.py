import numpy as np
import pytest

import tileexplore as te

BACKENDS = ["reference", "sim", pytest.param("cuda", marks=pytest.mark.gpu)]
AWKWARD = '100% "%s" \\n é */ ??/'


def printed(capfd):
    import ctypes

    ctypes.CDLL(None).fflush(None)
    return capfd.readouterr().out.splitlines()


@te.kernel
def talk(X, n):
    te.print(AWKWARD, X.shape, n / 8)
    for i in te.grid(2):
        x = te.load(X, (i * 2, 0), (2, 18))
        if i == 1:
            te.print(f"block {i}", x, "end")
        te.print("sum", i, te.sum(x), te.max(x) > 20, te.uint64(-i))


@pytest.mark.parametrize("backend", BACKENDS)
def test_print_gives_each_line_once(backend, capfd):
    x = (np.arange(72).reshape(4, 18) / 2).astype(np.float16)
    talk(x, 3, backend=backend)
    lines = printed(capfd)
    assert lines[0] == f"{AWKWARD} (4, 18) 0.375"
    assert sorted(line for line in lines if line.startswith("sum")) == [
        "sum 0 315 0 0",
        f"sum 1 963 1 {2**64 - 1}",
    ]
    assert [line for line in lines if line.startswith("block")] == [
        f"block 1 [{row}, {start}:{stop}] {' '.join(f'{cell:g}' for cell in x[2 + row, start:stop])} end"
        for row in range(2)
        for start, stop in ((0, 16), (16, 18))
    ]
    assert len(lines) == 7


def test_printed_text_stays_text_in_cuda():
    compiled = talk.compile(te.spec((4, 18), te.float16), 3)
    assert "vprintf" in compiled.inspect_ir("ptx")
    assert r'::printf("100%% \042%%s\042 \134n \303\251 \052\057 \077\077\057 (%lld' in compiled.inspect_ir(
        "cuda"
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_host_checks_an_assert_at_each_call(backend):
    @te.kernel
    def fill(Y, n):
        assert Y.shape[0] == 2 * n, f"Y must have {2 * n} cells, got the shape {Y.shape}"
        for i in te.grid(Y.shape[0]):
            Y[i] += 1

    y = np.zeros(6, np.int32)
    fill(y, 3, backend=backend)
    with pytest.raises(te.ArgumentError, match=r"Y must have 8 cells, got the shape \(6,\)") as caught:
        fill(y, 4, backend=backend)
    assert "assert Y.shape" in caught.value.loc.text and (y == 1).all()


def test_an_assert_on_a_tensors_contents_is_refused():
    @te.kernel
    def peek(Y):
        assert Y[0] > 0

    with pytest.raises(te.CompileError, match="the host checks this assert"):
        peek(np.ones(1), backend="sim")
