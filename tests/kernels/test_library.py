import numpy as np
import pytest
import torch

import tileexplore as te
from tests.passes.running import thorough
from tileexplore.ir.host import launches
from tileexplore.kernels.registry import LIBRARY
from tileexplore.runtime.arguments.tensors import describe

ROW_KERNELS = ["softmax", "rmsnorm", "layernorm", "add_rmsnorm", "cast_fp8", "cumsum", "topk"]
# Ragged against every tile. Rows of 100 are not 16-byte aligned, which takes a compilation of its own.
ROWS = [(35, 100), (35, 128), (5, 144), (3, 4096), (2, 4112), (2, 8208)]
SHAPES = {
    **dict.fromkeys(ROW_KERNELS, ROWS),
    "topk": [(*shape, 3) for shape in ROWS],
    "add": [(35, 100), (2, 1040)],
    "transpose": [(35, 100), (136, 200)],
    "gemv": [(7, 2104), (5, 33)],
    "gemv_int4": [(13, 1280), (3, 131)],
    "gemm_int4": [(40, 136, 288)],
    "gemm_batched": [(2, 136, 72, 136)],
    "gemm_grouped": [(3, 200, 72, 136)],
    "attention_backward": [(1, 1, 72, 40)],
    "attention_packed": [(2, 1, 40, 40)],
    "paged_decode": [(1, 4, 2, 256, 40)],
    "gemm_split_k": [(40, 136, 328, 4), (40, 72, 72, 3)],
    "conv2d": [(2, 2, 70, 72, 24, 2, 3), (1, 4, 5, 3, 8, 2, 5)],
}


def check(name, arguments, **options):
    LIBRARY[name].kernel(*arguments, **options)
    assert LIBRARY[name].mismatch(arguments) is None


@pytest.mark.parametrize("name", SHAPES)
def test_a_kernel_agrees_with_torch(backend, name):
    for shape in SHAPES[name]:
        check(name, LIBRARY[name].example(shape), backend=backend)


@pytest.mark.parametrize("name", [*ROW_KERNELS, "add"])
@pytest.mark.parametrize(
    "backend", ["reference", thorough("sim"), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_very_long_rows(backend, name):
    entry = LIBRARY[name]
    check(name, entry.example((2, 200_000, 3)[: len(entry.extents)]), backend=backend)


@pytest.mark.parametrize("name", SHAPES)
def test_float32(name):
    check(name, LIBRARY[name].example(SHAPES[name][0], "float32"), backend="reference")


@pytest.mark.gpu
def test_a_transpose_of_very_long_rows():
    check("transpose", LIBRARY["transpose"].example((3, 200_000)), backend="cuda")


@pytest.mark.parametrize("name", ROW_KERNELS)
def test_one_compilation_reads_whole_rows_once(name):
    entry, compilations, functions = LIBRARY[name], set(), set()
    for width in (128, 1024, 4096, 8192, 200_000):
        specs = entry.specs((64, width, 16)[: len(entry.extents)])
        compiled = entry.kernel.compile(*specs)
        arguments = [describe(spec).placement for spec in specs] + [1e-6] * (
            len(compiled.parameters) - len(specs)
        )
        (launch,) = launches(compiled.module("thread"), arguments, lambda function: 132)
        (function,) = (f for f in compiled.functions if f.attrs["name"] == launch.function.attrs["name"])
        reads = [op for op in function.walk() if op.name == "tile.load" and op.args[0].name == "X"]
        assert (len(reads) == 1 and reads[0].result.shape[1] == width) == (width <= 8192)
        compilations.add(compiled)
        functions.add(function)
    assert len(compilations) == 1 and len(functions) == 5


@pytest.mark.parametrize("length", [64, 8208])
def test_the_residual_sum_and_norm_in_place(backend, length):
    entry = LIBRARY["add_rmsnorm"]
    x, r, w, s, y = entry.example((2, length))
    expected = entry.reference(x, r, w)
    entry.kernel(x, r, w, r, x, backend=backend)
    assert entry.mismatch([s, y, w, r, x], expected) is None


def test_layernorm_with_a_large_mean(backend):
    x, w, b, y = LIBRARY["layernorm"].example((3, 100), "float32")
    te.kernels.layernorm(x + 4096, w, b, y, backend=backend, WIDTHS=(128,))
    np.testing.assert_allclose(y, LIBRARY["layernorm"].reference(x, w, b), atol=5e-3)


@pytest.mark.parametrize(("dtype", "largest"), [("float8_e4m3fn", 448), ("float8_e5m2", 57344)])
def test_the_fp8_cast_spans_the_range_and_keeps_zeros(backend, dtype, largest):
    x, y, s = np.array([[0, 0], [3, -6]], np.float32), np.ones((2, 2), dtype), np.zeros(2, np.float32)
    te.kernels.cast_fp8(x, y, s, backend=backend, WIDTHS=(128,))
    assert y.astype(float).tolist() == [[0, 0], [largest / 2, -largest]] and s[0] > 0
    np.testing.assert_allclose(s[1], 6 / largest, rtol=1e-6)


@pytest.mark.parametrize("width", [4, 8])
def test_topk_orders_ties_zeros_infinities_and_nan(backend, width):
    x = np.array([[-np.inf, -0.0, 2, np.nan, 0, 2, -1]], np.float32)
    values, columns = np.zeros_like(x), np.zeros(x.shape, np.int32)
    te.kernels.topk(x, values, columns, backend=backend, TILE=8, WIDTHS=(width,))
    assert columns.tolist() == [[3, 2, 5, 1, 4, 6, 0]] and values.tobytes() == x[:, columns[0]].tobytes()


def test_a_strided_convolution(backend):
    x, f, _ = LIBRARY["conv2d"].example((1, 5, 9, 8, 8, 3, 3), "float16")
    images, filters = torch.tensor(x).float().permute(0, 3, 1, 2), torch.tensor(f).float().permute(3, 2, 0, 1)
    expected = torch.nn.functional.conv2d(images, filters, stride=2, padding=2).permute(0, 2, 3, 1)
    y = np.full(expected.shape, np.nan, np.float32)
    te.kernels.conv2d(x, f, y, stride=2, padding=2, BK=16, BC=16, backend=backend)
    np.testing.assert_allclose(y, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "cut", "message"),
    [
        ("topk", (2, 4, 8), None, "expected K <= N < 2**32, got K = 8 and N = 4"),
        ("gemv_int4", (8, 512), 1, "with K = 512, Q and S must have (256, 4) columns, got (256, 3)"),
        ("conv2d", (1, 4, 4, 8, 8, 3, 3), 2, "Y must have 4 x 4 pixels, got the shape (1, 3, 4, 8)"),
        ("gemm_split_k", (8, 8, 8, 0), None, "P must have room for 1 part or more"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(backend, name, shape, cut, message):
    arguments = LIBRARY[name].example(shape)
    if cut:
        arguments[cut] = arguments[cut][:, 1:]
    before = arguments[-1].tobytes()
    with pytest.raises(te.ArgumentError) as caught:
        LIBRARY[name].kernel(*arguments, backend=backend)
    assert message in caught.value.message and arguments[-1].tobytes() == before


@pytest.mark.parametrize(
    ("name", "wrong"), [("softmax", np.nan), ("softmax", 0), ("topk", 99), ("cast_fp8", 1)]
)
def test_the_check_finds_one_wrong_element(name, wrong):
    entry = LIBRARY[name]
    arguments = entry.example(SHAPES[name][0])
    entry.kernel(*arguments, backend="reference")
    arguments[-1].flat[1] = wrong
    assert entry.mismatch(arguments).startswith(f"1 of {arguments[-1].size} elements")
