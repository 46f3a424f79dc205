import pytest
import torch
from torch.autograd import forward_ad

import tileexplore as te

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
pytestmark = pytest.mark.parametrize("device", DEVICES)


@te.kernel
def split(X, Twice, Half):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        x = te.load(X, i * 32, 32)
        te.store(Twice, i * 32, 2 * x)
        te.store(Half, i * 32, x / 2)


def through_views(*tensors):
    split(*(te.layout.make_naive_tensor_view_packed(tensor, [8]) for tensor in tensors))


EXAMPLES = [te.spec(8, te.float32)] * 3
WAYS = {
    "call": lambda: split,
    "compiled": lambda: split.compile(*EXAMPLES),
    "op": lambda: te.torch_op(split, *EXAMPLES),
    "layout views": lambda: through_views,
}


@pytest.fixture(params=WAYS)
def call(request):
    return WAYS[request.param]()


def tensors(device, requires_grad=False):
    x = torch.full((8,), 4.0, device=device, requires_grad=requires_grad)
    return x, torch.zeros(8, device=device), torch.zeros(8, device=device)


def test_each_call_bumps_what_it_writes(call, device):
    x, twice, half = tensors(device)
    for _ in range(3):  # on a GPU, the later ones take the short cut
        weight = torch.ones(8, device=device, requires_grad=True)
        stale, sound = (weight * half).sum(), (weight * x).sum()
        call(x, twice, half)
        sound.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()
    assert not twice.requires_grad


def test_backward_through_any_output_raises(call, device):
    for requires_grad in (False, True, True, False):
        x, twice, _ = tensors(device, requires_grad)
        base = torch.zeros(16, device=device)
        call(x, twice, base[8:])
        assert twice.tolist() == [8] * 8 and base.tolist() == [0] * 8 + [2] * 8
        for output in (twice, base):
            assert output.requires_grad == requires_grad
            if requires_grad:
                with pytest.raises(RuntimeError, match="split has no derivative"):
                    torch.autograd.grad(output.sum() + x.sum(), x)


def test_an_overwritten_result_loses_its_derivative(call, device):
    x, _, half = tensors(device)
    result = 3 * torch.ones(8, device=device, requires_grad=True)
    call(x, result, half)
    with pytest.raises(RuntimeError, match="no derivative"):
        result.sum().backward()


def test_a_leaf_is_written_only_under_no_grad(call, device):
    x, twice, _ = tensors(device)
    leaf = torch.nn.Parameter(torch.zeros(8, device=device))
    for _ in range(2):
        for output in (leaf, leaf[:]):
            with pytest.raises(te.ArgumentError, match="Half is written, but it is a leaf"):
                call(x, twice, output)
        assert not leaf.any() and not twice.requires_grad
        with torch.no_grad():
            call(x, twice, leaf)
            assert (leaf == 2).all() and leaf.is_leaf
            leaf.zero_()


def test_inference_tensors(call, device):
    weight = tensors(device, requires_grad=True)[0]
    with torch.inference_mode():
        x, twice, half = tensors(device)
        for source in (x, weight, weight):
            call(source, twice, half)
    call(x + 1, twice, half)
    with pytest.raises(te.ArgumentError, match="Twice is an inference tensor"):
        call(weight, twice, half)
    assert (twice == 10).all()


def test_a_tangent_is_refused(call, device):
    x, twice, half = tensors(device)
    call(x, twice, half)
    with forward_ad.dual_level():
        call(x, twice, half)
        with pytest.raises(te.ArgumentError, match="X has a forward-mode tangent"):
            call(forward_ad.make_dual(x + 1, x), twice, half)
    assert (twice == 8).all()


def test_an_autograd_function_gives_it_a_derivative(call, device):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            call(x, y := torch.empty_like(x), torch.empty_like(x))
            context.save_for_backward(y)
            return y

        @staticmethod
        def backward(context, gradient):
            assert context.saved_tensors
            call(gradient.contiguous(), y := torch.empty(8, device=device), torch.empty_like(y))
            return y

        @staticmethod
        def jvp(context, tangent):
            return 2 * tangent

    x = tensors(device, requires_grad=True)[0]
    for _ in range(2):
        assert torch.autograd.grad(Double.apply(x).sum(), x)[0].tolist() == [2] * 8
    with forward_ad.dual_level():
        assert (forward_ad.unpack_dual(Double.apply(forward_ad.make_dual(x, x))).tangent == 8).all()


@pytest.mark.parametrize("output", ["new", "view", "argument"])
def test_under_torch_compile(device, output):
    op = WAYS["op"]()

    def layer(x, given):
        twice = {"new": torch.empty_like(x), "view": x.new_empty(2, 8)[1], "argument": given}[output]
        op(x + 1, twice, torch.empty_like(x))
        return twice + x

    compiled = torch.compile(layer, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    x, given, _ = tensors(device, requires_grad=True)
    result = compiled(x, given)
    assert (result == 14).all()
    with pytest.raises(RuntimeError, match="split has no derivative"):
        (given if output == "argument" else result).sum().backward()


def test_a_plain_call_under_torch_compile(device):
    @torch.compile(backend="aot_eager")
    def layer(x):
        split(x + 1, twice := torch.empty_like(x), torch.empty_like(x))
        return twice + x

    assert (layer(tensors(device)[0]) == 14).all()
    with pytest.raises(RuntimeError, match="split has no derivative"):
        layer(tensors(device, requires_grad=True)[0]).sum().backward()
