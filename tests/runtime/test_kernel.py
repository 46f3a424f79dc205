import inspect
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch

import tileexplore as te
from tests.runtime.arguments.test_tensors import OnlyDLPack
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.process.shipping import ship


def scale_function(X, Y, factor=2, *, BLOCK=64, OFFSET=0):
    """Y = factor * X + OFFSET."""
    for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
        te.store(Y, (i * BLOCK,), te.load(X, (i * BLOCK,), (BLOCK,)) * factor + OFFSET)


@pytest.fixture
def scale():
    return te.kernel(scale_function)


def arrays(size=100):
    return np.arange(size, dtype=np.float32), np.full(size, -1, np.float32)


def test_importing_the_package_loads_nothing_slow():
    script = (
        "import sys, tileexplore as te; assert 'numpy' not in sys.modules; te.kernels.gemm; "
        "print(*{'torch', 'sympy', 'matplotlib', 'IPython', 'pygments', 'cuda'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
    )


def test_public_names():
    assert {"kernel", "spec", "grid", "max", "bool", "bfloat16", "TileError", "show", "layout"} <= set(
        dir(te)
    )
    assert "max" not in te.__all__ and "load" in te.__all__
    assert not hasattr(te, "no_such_name")


def test_a_kernel_looks_like_its_function(scale):
    assert repr(scale) == "<kernel scale_function(X, Y, factor=2, *, BLOCK=64, OFFSET=0)>"
    assert scale.__doc__ == scale_function.__doc__
    assert list(inspect.signature(scale).parameters) == ["X", "Y", "factor", "BLOCK", "OFFSET"]


@pytest.mark.parametrize("backend", [None, "sim", "reference"])
def test_arguments_by_position_name_and_default(scale, backend):
    x, y = arrays()
    scale(x, y, backend=backend)
    np.testing.assert_array_equal(y, 2 * x)
    scale(Y=y, X=x, factor=0.5, OFFSET=3, BLOCK=np.int64(32), warps=np.int32(2), backend=backend)
    np.testing.assert_array_equal(y, x / 2 + 3)


@pytest.mark.parametrize("backend", ["sim", "reference"])
def test_kinds_of_tensor_mix(scale, backend):
    x = torch.arange(100, dtype=torch.bfloat16).requires_grad_()
    y = torch.zeros(100, dtype=torch.float16)
    scale(x, OnlyDLPack(y), ml_dtypes.bfloat16(2), backend=backend)
    assert y.tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize("backend", ["sim", "reference"])
def test_a_layout_view_is_seen_through_its_descriptor(backend):
    @te.kernel
    def copy(X, Y):
        for _ in te.grid(1):
            te.store(Y, (0, 0), te.load(X, (0, 0), (4, 8)))

    view = te.layout.make_naive_tensor_view(np.arange(64, dtype=np.float32), [4, 8], [1, 5])
    y = np.zeros((4, 8), np.float32)
    copy(view, y, backend=backend)
    np.testing.assert_array_equal(y, view.to_numpy())
    padded = te.layout.pad_tensor_view(
        te.layout.make_naive_tensor_view_packed(np.zeros(15), [3, 5]), [4, 8], [1, 1]
    )
    copy(y, padded, backend=backend)
    np.testing.assert_array_equal(padded.to_numpy()[:3, :5], y[:3, :5])
    for strides in ([1, 1], [0, 1], [0, 0]):
        with pytest.raises(te.ArgumentError, match=r"Y is written.*overlaps itself"):
            copy(y, te.layout.make_naive_tensor_view(np.zeros(64), [4, 8], strides), backend=backend)


def test_a_kernel_from_text_with_its_own_defaults():
    fill = te.kernel(
        "def fill(Y, *, warps=5):\n    for i in te.grid(Y.shape[0]):\n        Y[i] = warps\n", stages=3
    )
    y = np.zeros(3, np.int32)
    fill(y, warps=70)
    assert y.tolist() == [70] * 3
    assert (fill.latest.options.warps, fill.latest.options.stages) == (None, 3)
    assert fill.compile(y, stages=2).options.stages == 2
    assert te.kernel(warps=2)(scale_function).compile(y, y).options.warps == 2


def test_an_edited_or_shipped_kernel_keeps_its_choices():
    kernel = te.kernel(scale_function, stages=2, choose=lambda *_: {"BLOCK": 32})
    for twin in (kernel.with_source(kernel.source), ship(kernel, "it").unpack()):
        compiled = twin.compile(*arrays())
        assert (compiled.constants["BLOCK"], compiled.options.stages) == (32, 2)


def test_a_shipped_compilation_keeps_a_parameter_that_is_named_like_an_option():
    fill = te.kernel("def fill(Y, sync):\n    Y[0] = sync\n")
    y = np.zeros(1, np.int32)
    ship(fill.compile(y, 1), "it").unpack()(y, 7)
    assert y[0] == 7


def test_what_shares_a_compilation(scale):
    x, y = arrays(256)
    first = scale.compile(x, y)
    assert scale.compile(x[:128], y[64:], 7, BLOCK=np.int64(64)) is first
    assert scale.compile(te.spec(1024, "float32"), te.spec([4], torch.float32)) is first
    assert scale.compile(x, y, warps=2).graph is first.graph
    others = [
        scale.compile(x[1:-3], y),
        scale.compile(x, x),
        scale.compile(x, y, 2.0),
        scale.compile(x, y, np.int64(2)),
        scale.compile(x, y, target="sm_86"),
        *(scale.compile(x, y, OFFSET=offset) for offset in (1, 1.0, True)),
    ]
    assert len({first, *others}) == 1 + len(others)


def test_a_list_that_changes_is_compiled_again():
    @te.kernel
    def fill(Y, *, VALUES):
        for i in te.grid(1):
            Y[i] = VALUES[0]

    y, values = np.zeros(1, np.int32), [2]
    fill(y, VALUES=values)
    values[0] = 3
    fill(y, VALUES=values)
    assert y[0] == 3


def test_inspect_ir_shows_the_latest_compilation(scale):
    with pytest.raises(te.ArgumentError, match=r"what X, Y will be.*te\.spec"):
        scale.inspect_ir("tile")
    for block in (48, 80, 48):
        scale.compile(*arrays(), BLOCK=block)
        assert f"tile.tensor<{block}, f32" in scale.inspect_ir("graph")


def test_inspect_ir_starts_from_annotations():
    @te.kernel
    def fill(Y: te.spec(100, te.float16), value: float):
        for i in te.grid(Y.shape[0]):
            Y[i] = value

    assert "f16, space=global" in fill.inspect_ir("graph")
    y = np.zeros(3, np.float32)  # an annotation's numbers and dtype are only an example
    fill(y, 1.5)
    assert y.tolist() == [1.5] * 3


def test_an_error_underlines_the_call(scale):
    with pytest.raises(te.ArgumentError) as caught:
        _größe = scale(*arrays(), num_warps=4)
    assert "Did you mean 'warps'?" in caught.value.message
    loc = caught.value.loc
    assert (loc.file, loc.function) == (__file__, "test_an_error_underlines_the_call")
    assert loc.text[loc.column : loc.end_column] == "scale(*arrays(), num_warps=4)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k, x, y: k(x), "missing a required argument: 'Y'"),
        (lambda k, x, y: k(x, y, 2, 64), r"takes 3 positional arguments \(X, Y, factor\), got 4"),
        (lambda k, x, y: k(x, y, X=x), "multiple values for argument 'X'"),
        (lambda k, x, y: k(x, y, block=32), "Did you mean 'BLOCK'"),
        (lambda k, x, y: k(x, y, warps=0), "warps must be a whole number from 1 to 32, got 0"),
        (lambda k, x, y: k(x, y, backend="gpu"), "backend must be .* got 'gpu'"),
        (lambda k, x, y: k(x, y, target="sm_70"), "target must be one of .* got 'sm_70'"),
        (lambda k, x, y: k([1.0], y), "X must be a tensor .* got list"),
        (lambda k, x, y: k(x, y, {}), "factor must be .* got dict"),
        (lambda k, x, y: k(x, y, np.complex64(1)), "factor must be .* got complex64"),
        (lambda k, x, y: k(x, y, 2**63), "factor must fit in int64"),
        (lambda k, x, y: k(x.astype(">f4"), y), "X must be in native byte order"),
        (lambda k, x, y: k(te.spec(100, "float32"), y), "X has a shape but no data"),
        (lambda k, x, y: k.inspect_ir("llvm"), "stage must be one of .* got 'llvm'"),
        (lambda k, x, y: te.spec((4, -1), "float32"), r"got \(4, -1\)"),
        (lambda k, x, y: te.spec((4, 4), "float32", strides=[1]), "expected 2 whole numbers"),
        (lambda k, x, y: te.kernel(scale_function, warp=2), "Did you mean 'warps'"),
        (lambda k, x, y: te.kernel(scale_function, factor=3), "factor is a run-time parameter"),
        (lambda k, x, y: te.kernel(scale_function, choose=3), "choose must be a function, got int"),
        (lambda k, x, y: te.kernel(scale_function, choose=lambda *_: None)(x, y), "must give a dict"),
    ],
)
def test_bad_arguments_write_nothing(scale, call, message):
    x, y = arrays()
    with pytest.raises(te.ArgumentError, match=message) as caught:
        call(scale, x, y)
    assert caught.value.loc.file == __file__
    assert (y == -1).all()


def test_the_cuda_backend_says_why_there_is_no_gpu(scale, monkeypatch):
    monkeypatch.setattr(driver, "why_unavailable", lambda: "it is unplugged")
    x, y = arrays()
    with pytest.raises(te.DeviceError, match=r'it is unplugged.*backend="sim"'):
        scale(x, y, backend="cuda")
    assert (y == -1).all()
    assert scale.latest.target.name == "sm_90"


def test_habits_from_triton_get_our_spelling():
    with pytest.raises(te.ArgumentError, match=r"a call takes no grid: write gemm\(\.\.\.\)"):
        te.kernels.gemm[(4,)]
    with pytest.raises(AttributeError, match="a compile-time value is a keyword-only parameter"):
        te.constexpr  # noqa: B018


def test_defaults_that_are_patched_in_place():
    def put(Y, a=1, *, B=2):
        for i in te.grid(1):
            Y[i] = a + B

    kernel, y = te.kernel(put), np.zeros(1)
    kernel(y)
    put.__defaults__, put.__kwdefaults__ = (10,), {"B": 20}
    kernel(y)
    assert y[0] == 30


def test_a_library_kernels_assert_points_at_the_call():
    with pytest.raises(te.TileError, match="assertion failed") as caught:
        te.kernels.topk(
            np.zeros((1, 300), np.float32), np.zeros((1, 1), np.float32), np.zeros((1, 1), np.int8)
        )
    assert caught.value.loc.file == __file__
