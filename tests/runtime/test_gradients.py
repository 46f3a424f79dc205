"""te.torch_op(backward=...), against torch's own gradients."""

import pickle
import shutil
import sys
from functools import partial

import pytest
import torch

import tileexplore as te

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@te.kernel
def norm(X, W, Y, Scale, Bias=None, eps=1e-3, *, N=16):
    for i in te.grid(te.cdiv(len(X), 8)):
        x = te.load(X, (8 * i, 0), (8, N))
        scale = te.rsqrt(te.sum(x * x, 1) / X.shape[1] + eps)
        y = x * scale[:, None] * te.load(W, 0, N)
        te.store(Y, (8 * i, 0), y if Bias is None else y + te.load(Bias, 0, N))
        te.store(Scale, 8 * i, scale)


@te.kernel
def norm_backward(dY, X, W, Scale, dX, dW, dBias, *, N=16):
    for i in te.grid(te.cdiv(len(X), 8)):
        scale, dy = te.load(Scale, 8 * i, 8)[:, None], te.load(dY, (8 * i, 0), (8, N))
        unit, pulled = te.load(X, (8 * i, 0), (8, N)) * scale, dy * te.load(W, 0, N)
        te.store(dX, (8 * i, 0), scale * (pulled - unit * te.sum(pulled * unit, 1, True) / X.shape[1]))
        te.atomic_add(dW, 0, te.sum(dy * unit, 0))
        if dBias is not None:
            te.atomic_add(dBias, 0, te.sum(dy, 0))


def in_two_steps(x, w, scale, grad_y, dx, dw, dbias, *, N):
    assert N == 32
    norm_backward(grad_y, x, w, scale, dx, dw, None, N=N)
    if dbias is not None:
        dbias.copy_(grad_y.sum(0))


def by_torch(X, W, Bias, eps, dY):
    unit = X * (scale := torch.rsqrt(X.square().mean(1, True) + eps))
    pulled = dY * W
    return scale * (pulled - unit * (pulled * unit).mean(1, True)), (dY * unit).sum(0), dY.sum(0)


def expected(x, w, bias=None, eps=1e-3):
    return torch.nn.functional.rms_norm(x, w.shape, w, eps) + (0 if bias is None else bias)


EXAMPLES = [te.spec(shape, te.float32) for shape in [(8, 16), 16, (8, 16), 8]]


def norm_op(backward=norm_backward):
    def outputs(x):
        return torch.empty_like(x), x.new_empty(len(x))

    return te.torch_op(norm, *EXAMPLES, backward=backward, outputs=outputs, N=32)


def compiled(function, device):
    torch._dynamo.reset()
    # Inductor would need a C++ compiler on the CPU. aot_eager still traces both passes.
    return torch.compile(function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")


def leaves(device, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def assert_same_gradients(ours, theirs, inputs):
    found, wanted = (torch.autograd.grad(each(*inputs).sin().sum(), inputs) for each in (ours, theirs))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("backward", [norm_backward, in_two_steps, by_torch])
def test_gradients(backward, is_compiled, device):
    op = norm_op(backward)

    def layers(x, w, bias):
        return op(op(x + 1, w)[0], w, bias, 0.5)[0]

    ours, inputs = compiled(layers, device) if is_compiled else layers, leaves(device, (11, 20), 20, 20)
    assert_same_gradients(ours, lambda x, w, bias: expected(expected(x + 1, w), w, bias, 0.5), inputs)


@te.kernel
def products(Xs, Ys):
    for _ in te.grid(1):
        a, b = (te.load(X, 0, 8) for X in Xs)
        te.store(Ys[0], 0, a * b)
        te.store(Ys[1], 0, a + b)


def products_backward(Xs, dYs):
    return [[dYs[0] * other + dYs[1] for other in Xs[::-1]]]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_tuples_and_outputs_that_are_views(is_compiled):
    pair = (te.spec(8, te.float32),) * 2
    op = pickle.loads(pickle.dumps(te.torch_op(products, pair, pair, backward=products_backward)))

    def ours(a, b):
        y = torch.zeros(3, 8)
        op([a, b], [y[0], y[2]])
        return y

    inputs = leaves("cpu", 8, 8)
    ours = compiled(ours, "cpu") if is_compiled else ours
    assert_same_gradients(ours, lambda a, b: torch.stack([a * b, 0 * a, a + b]), inputs)


@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_model_follows_torchs_loss(device):
    op = norm_op()

    def losses(normalise, prepare):
        x, target, *weights = leaves(device, (16, 8), (16, 4), (8, 16), 16, (16, 4))
        loss_of = prepare(
            lambda up, w, down: (
                (normalise(x.detach() @ up, w).tanh() @ down - target.detach()).square().mean()
            )
        )
        optimizer, found = torch.optim.SGD(weights, 0.1), []
        for _ in range(12):
            optimizer.zero_grad()
            found.append(loss := loss_of(*weights))
            loss.backward()
            optimizer.step()
        return torch.stack(found)

    ours = losses(lambda x, w: op(x, w)[0], lambda function: compiled(function, device))
    torch.testing.assert_close(ours, losses(expected, lambda function: function), rtol=1e-4, atol=0)
    assert ours[-1] < ours[0] / 2


def test_what_would_give_a_wrong_gradient_is_refused():
    op, (x, w) = te.torch_op(norm, *EXAMPLES, backward=lambda X, dY, dX: None), leaves("cpu", (8, 16), 16)
    y, scale = torch.zeros(8, 16), torch.zeros(8)
    for args, message in [
        ((x, w, y, scale), "takes no dW"),
        ((x, w.detach(), x + 1, scale), "Y is written, but already requires grad"),
        ((x, w.detach(), x.detach(), scale), "Y is written over it"),
    ]:
        with pytest.raises(te.ArgumentError, match=message):
            op(*args)
    assert not y.any()
    op(changed := x + 1, w.detach(), y, scale)
    assert y.requires_grad and not scale.requires_grad
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (3, "a kernel or a function"),
        (lambda ctx, dY: 0, "parameter ctx must"),
        (lambda X, dX: 0, "such as dY"),
    ],
)
def test_mistakes(backward, message):
    with pytest.raises(te.ArgumentError, match=message):
        te.torch_op(norm, *EXAMPLES, backward=backward)


@te.kernel
def cube(X, Y):
    for _ in te.grid(1):
        te.store(Y, 0, te.load(X, 0, 8) ** 3)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_compile_keeps_no_graph_of_an_op_that_had_the_same_name(device, tmp_path, monkeypatch, request):
    if device == "cpu" and not shutil.which("g++"):
        pytest.skip("Inductor needs a C++ compiler")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)  # which takes seconds to find out
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))  # Inductor raises it
    (x,) = leaves(device, 8)
    for backward in (lambda X, dY: 3 * X * X * dY, lambda dY, X: 3 * X * X * dY):
        te.torch_op(cube, x, x.clone(), name="tests::cube", backward=backward)

        def ours(x):
            torch.ops.tests.cube(x, y := torch.empty_like(x))
            return y

        torch._dynamo.reset()
        assert_same_gradients(torch.compile(ours, fullgraph=True), lambda x: x**3, [x])
