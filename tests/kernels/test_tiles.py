"""The library's choice of tiles. `python -m benchmarks.defaults` checks every choice; here is a sample."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, poisoned, product, whole
from tileexplore.hardware.targets import find_target
from tileexplore.kernels.attention_tiles import forward_tiles
from tileexplore.kernels.tiles import gemm_choices, gemm_tiles

H100 = find_target("sm_90")


def chosen(m, n, k, dtype=te.bfloat16, transposed=False, **given):
    b = te.spec((k, n), dtype, (1, k) if transposed else None)
    return gemm_tiles({"A": te.spec((m, k), dtype), "B": b, "C": te.spec((m, n), te.bfloat16)}, given, H100)


def blocks(m, n, choice):
    return -(-m // choice["BM"]) * -(-n // choice["BN"]) * choice.get("split", 1)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(1536, 1536, 1536), (5120, 5120, 1024), (1024, 6656, 4608)], ids=str)
def test_the_last_wave_is_nearly_full(shape, transposed):
    count = blocks(*shape[:2], chosen(*shape, transposed=transposed))
    assert count / (-(-count // H100.sms) * H100.sms) > 0.9


def test_extras_are_for_the_shapes_that_need_them():
    assert chosen(4096, 4096, 4096) == {"BM": 128, "BN": 256, "BK": 64}
    assert chosen(1024, 1024, 1024) == {"BM": 64, "BN": 128, "BK": 64}
    assert chosen(256, 256, 16384)["split"] > 1
    assert "cluster" in chosen(4000, 4104, 4040)
    assert chosen(256, 256, 16384, stages=2).keys() == {"BM", "BN", "BK"}
    assert chosen(256, 256, 16384, BM=64) == {}


def test_only_large_operands_that_one_wave_reads_leave_l2_first():
    assert chosen(128, 8192, 8192)["evict_first"]
    assert not any(
        "evict_first" in chosen(*shape)
        for shape in [(128, 1024, 1024), (8192, 8192, 8192), (128, 8191, 8191)]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(0, 0, 0), (1, 1, 1), (5, 0, 7), (8, 8, 0), (2**31, 8, 2**31)], ids=str)
def test_every_shape_gets_a_tile(shape):
    assert chosen(*shape).keys() >= {"BM", "BN", "BK"}


def test_what_tma_cannot_load_is_never_multicast_or_swapped():
    for dtype, side in [(te.bfloat16, 4002), (te.int8, 4096)]:
        matrix = te.spec((side, side), dtype)
        assert not [choice for choice in gemm_choices(matrix, matrix) if choice.keys() & {"cluster", "swap"}]


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tf32_takes_wgmma_with_a_row_major_b(backend):
    a, b, c = np.float32(whole(72, 136)), np.float32(whole(136, 72)), poisoned(72, 72, dtype=np.float32)
    te.kernels.gemm(a, b, c, precision="tf32", backend=backend, target="sm_90")
    assert_same(c, a @ b)
    assert "wgmma" in te.kernels.gemm.inspect_ir("schedule")


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("order", "choice"),
    [
        ("C", {"BM": 176, "BN": 128, "BK": 64, "swap": True}),  # an odd number of subtiles, and a remainder
        ("F", {"BM": 128, "BN": 224, "BK": 64, "cluster": "2x1"}),
        ("F", {"BM": 16, "BN": 64, "BK": 128, "swap": True, "split": 2}),
        ("C", {"BM": 128, "BN": 256, "BK": 64, "split": 2}),  # summed by halves
        ("F", {"BM": 192, "BN": 112, "BK": 64}),  # stored in half-width subtiles
        ("C", {"BM": 64, "BN": 64, "BK": 128, "cluster": "1x4"}),
        ("C", {"BM": 56, "BN": 64, "BK": 128, "swap": True, "cluster": "1x2", "split": 2}),
    ],
    ids=str,
)
def test_a_sample_of_the_choices(backend, order, choice):
    m, n, k = choice["BM"] + 8, choice["BN"] + 8, 2 * choice["BK"] + 8
    a, b, c = whole(m, k), whole(k, n, order=order), poisoned(m, n, dtype=np.float16)
    assert choice in gemm_choices(
        te.spec((m, k), te.float16), te.spec((k, n), te.float16, np.array(b.strides) // 2)
    )
    te.kernels.gemm(a, b, c, backend=backend, target="sm_90", **choice)
    assert_same(c, product(a, b))
    assert "tma.store" in te.kernels.gemm.inspect_ir("tile")


@pytest.mark.parametrize(("queries", "dim", "rows"), [(4096, 64, 192), (128, 64, 128), (4096, 128, 128)])
def test_attention_takes_a_third_warpgroup_only_at_dim_64_with_rows_for_it(queries, dim, rows):
    tensors = dict.fromkeys("QV", te.spec((4, 32, queries, dim), te.bfloat16))
    assert forward_tiles(tensors, {}, H100)["BM"] == rows


@pytest.mark.parametrize("dtype", [te.bfloat16, te.float32, te.float64], ids=str)
def test_a_transpose_has_no_bank_conflict(dtype):
    for tile in [{"BM": 64, "BN": 64}, {}]:
        assert not te.kernels.transpose.compile(*[te.spec((256, 256), dtype)] * 2, **tile).diagnostics
