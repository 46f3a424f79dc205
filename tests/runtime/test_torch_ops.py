import numpy as np
import pytest
import torch

import tileexplore as te

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@te.kernel
def axpy(X, Y, Total, a=2.0, *, BLOCK=128):
    for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
        x = te.load(X, i * BLOCK, BLOCK)
        te.store(Y, i * BLOCK, a * x + te.load(Y, i * BLOCK, BLOCK))
        te.atomic_add(Total, 0, te.sum(x))
        if X.dtype is te.float64:
            X[i] = 0


EXAMPLES = [te.spec(128, te.float32)] * 3


def test_privileges_decide_what_the_op_mutates():
    op = te.torch_op(axpy, *EXAMPLES, name="tests::axpy")
    schema = torch.ops.tests.axpy.default._schema
    assert [argument.name for argument in schema.arguments if argument.is_write] == ["Y", "Total"]
    x, y, total = torch.ones(200), torch.ones(200), torch.zeros(1)
    op(x, y, total)
    torch.ops.tests.axpy(x, y, total, a=10)
    assert (y == 13).all() and total == 400 and y._version == 2
    torch.library.opcheck(op, (x, y, total, 0.5), test_utils=("test_schema", "test_faketensor"))


def test_a_write_that_was_not_declared_is_refused():
    x, y, total = (torch.ones(8, dtype=torch.float64) for _ in range(3))
    with pytest.raises(te.ArgumentError, match="registered as not writing X"):
        te.torch_op(axpy, *EXAMPLES)(x, y, total)
    assert (x == 1).all() and (y == 1).all()


def test_other_options_get_an_op_of_their_own():
    first, second = te.torch_op(axpy, *EXAMPLES), te.torch_op(axpy, *EXAMPLES, BLOCK=64)
    assert te.torch_op(axpy, *EXAMPLES) is first and second is not first
    for op, block in ((first, 128), (second, 64)):
        op(torch.ones(8), torch.ones(8), torch.ones(1))
        assert axpy.latest.constants == {"BLOCK": block}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([axpy], {}, r"give examples, as in te.torch_op\(axpy"),
        ([print], {}, "expected a kernel"),
        ([axpy, *EXAMPLES], {"name": "axpy"}, "my_library::my_op"),
        ([axpy, *EXAMPLES], {"BLOK": 1}, "Did you mean 'BLOCK'"),
    ],
)
def test_mistakes(arguments, options, message):
    with pytest.raises(te.ArgumentError, match=message):
        te.torch_op(*arguments, **options)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_compile_traces_it_whole(device):
    rmsnorm = te.torch_op(te.kernels.rmsnorm, WIDTHS=(128,))

    def layer(x, w):
        y = torch.empty_like(x)
        rmsnorm(x + 1, w, y, 0.5)
        return y * 2

    # Inductor would need a C++ compiler on the CPU. aot_eager still functionalises the mutation.
    compiled = torch.compile(layer, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    for rows in (3, 5):
        x, w = torch.randn(rows, 64, device=device), torch.randn(64, device=device)
        torch.testing.assert_close(compiled(x, w), 2 * torch.nn.functional.rms_norm(x + 1, (64,), w, 0.5))


@pytest.mark.gpu
def test_a_cuda_graph_replays_ops_and_plain_calls():
    softmax = te.torch_op(te.kernels.softmax)
    a, b, c, y = (torch.randn(128, 128, device="cuda", dtype=torch.float16) for _ in range(4))

    def step():
        te.kernels.gemm(a, b, c)
        softmax(c, y)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    a.normal_(0, 0.1)
    graph.replay()
    torch.testing.assert_close(y, torch.softmax(a @ b, 1), atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("default", [np.inf, -np.inf, np.nan, 5e-324, -(2**63), True, np.float32(0.1)])
def test_any_default(default):
    @te.kernel
    def put(Y, first=default, second=1):
        for _ in te.grid(1):
            Y[0] = first
            Y[1] = second

    y = torch.zeros(2, dtype=torch.float64)
    op = te.torch_op(put, y)
    op(y, second=3)
    np.testing.assert_array_equal(y, [default, 3])
    op(y, np.inf)
    assert y.tolist() == [np.inf, 1]


def test_a_name_that_is_used_again_is_replaced():
    for block in (32, 64):
        op = te.torch_op(axpy, *EXAMPLES, name="tests::again", BLOCK=block)
        for call in (op, torch.ops.tests.again):
            call(torch.ones(8), torch.ones(8), torch.ones(1))
            assert axpy.latest.constants == {"BLOCK": block}
