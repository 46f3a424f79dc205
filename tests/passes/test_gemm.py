"""One GEMM source over both paths: problems, operand orders, tiles and schedules."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileexplore as te
from tests.analysis.reading import thorough_but
from tests.passes.data import assert_same, names_in, notes_of, poisoned, product, whole
from tests.passes.running import cases, thorough
from tileexplore.hardware.nvidia import chips

gemm = te.kernels.gemm
TARGETS = [chip.name for chip in chips.TARGETS]
SMALL = {"BM": 64, "BN": 64, "BK": 32}

PROBLEMS = {
    "aligned": ((256, 256, 128), "CCC"),
    "ragged": ((200, 136, 72), "CCC"),
    "unaligned": ((131, 67, 33), "CCC"),
    "four-byte aligned": ((70, 66, 38), "CCC"),
    "tiny": ((1, 8, 8), "CCC"),
    "one element": ((1, 1, 1), "CCC"),
    "a transposed": ((136, 136, 72), "FCC"),
    "b transposed": ((136, 136, 72), "CFC"),
    "all transposed": ((136, 136, 72), "FFF"),
}
USUAL = ["aligned", "ragged", "tiny", "all transposed"]


def problem(sizes, orders="CCC", dtype=bfloat16, out=None):
    m, n, k = sizes
    a, b = whole(m, k, dtype=dtype, order=orders[0]), whole(k, n, dtype=dtype, order=orders[1], seed=1)
    return a, b, poisoned(m, n, dtype=out or dtype, order=orders[2])


def check(run, arguments, **options):
    a, b, c = arguments
    compiled = run(gemm, a, b, c, **options)
    assert_same(c, product(a, b))
    return compiled


@cases(
    "name",
    both=[*USUAL, "unaligned", "four-byte aligned"],
    sm_80=["a transposed"],
    sm_90=["b transposed", "one element"],
)
def test_problems(run, name):
    check(run, problem(*PROBLEMS[name]), BM=128, BN=128, BK=64)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(("aligned", target) for target in TARGETS),
        *(("unaligned", t) if t == "sm_90" else thorough("unaligned", t) for t in TARGETS),
    ],
)
def test_every_target_compiles_with_no_spill(name, target):
    compiled = gemm.compile(*problem(*PROBLEMS[name]), **SMALL, target=target)
    assert compiled.resources.spill_bytes == 0
    assert ("wgmma.mma_async" if target == "sm_90" else "mma.sync") in compiled.inspect_ir("ptx")


# nvdisasm is slow to start, so CI reads one chip of each generation.
@pytest.mark.parametrize("target", thorough_but(TARGETS, "sm_80", "sm_90", "sm_100", "sm_120"))
def test_the_sass_has_tensor_core_instructions(target):
    compiled = gemm.compile(*problem(*PROBLEMS["aligned"]), **SMALL, target=target)
    assert ("HGMMA" if target == "sm_90" else "HMMA") in compiled.inspect_ir("sass")


@pytest.mark.parametrize("name", [name if name in USUAL else thorough(name) for name in PROBLEMS])
def test_every_problem_reaches_cuda_for_every_target(name):
    for target in TARGETS:
        assert "__global__" in gemm.compile(*problem(*PROBLEMS[name]), target=target).inspect_ir("cuda")


@cases(
    "dtype out orders",
    both=[("float16", "float32", "FFC"), ("float64", "float32", "CCC")],
    sm_80=[("float32", "float32", "FFC")],
    sm_90=[("float16", "float16", "CCC"), ("float32", "float32", "CCC")],
    thorough=[("float16", "float16", "FFC"), ("float16", "float32", "CCC"), ("float64", "float32", "FFC")],
)
def test_dtypes(run, dtype, out, orders):
    check(run, problem((72, 72, 40), orders, dtype, out), **SMALL)


def test_float32_is_exact(run):
    a, b = np.full((16, 4), 1 + 2**-20, np.float32), np.ones((4, 16), np.float32)
    c = poisoned(16, 16)
    run(gemm, a, b, c, BM=16, BN=16, BK=4)
    assert (c == 4 + 2**-18).all()


@cases(
    "tile orders",
    both=[((64, 24, 48), "CCC"), ((64, 176, 32), "FFF"), ((192, 96, 32), "CCC")],
    sm_80=[((16, 8, 16), "CCC"), ((32, 64, 16), "FFF"), ((20, 12, 10), "CCC"), ((256, 64, 32), "CCC")],
    sm_90=[((256, 64, 32), "FFF"), ((128, 256, 64), "CCC"), ((64, 64, 128), "FFF"), ((64, 176, 32), "CCC")],
    thorough=[
        *((tile, "CCC") for tile in [(32, 64, 16), (64, 64, 128)]),
        *((tile, "FFF") for tile in [(16, 8, 16), (64, 24, 48), (192, 96, 32), (128, 256, 64), (20, 12, 10)]),
    ],
)
def test_tiles(run, tile, orders):
    sizes = [-(-side * halves // 16) * 8 + 8 for side, halves in zip(tile, (2, 2, 4), strict=True)]
    check(run, problem(sizes, orders), **dict(zip(("BM", "BN", "BK"), tile, strict=True)))


@cases(
    "options",
    both=[{"stages": 1}, {"warps": 8}, {"vector": 2}, {"swizzle": "none"}],
    sm_80=[{"stages": 5}, {"warps": 1}, {"vector": 1}, {"swizzle": "xor"}, {"persistent": True}],
    sm_90=[
        *({"stages": stages, "specialize": False} for stages in (1, 4)),
        {"stages": 2},
        {"warps": 3},
        {"warps": 32},
        {"order": "column"},
        {"order": 2},
        {"persistent": False},
        {"persistent": True, "specialize": False},
    ],
    thorough=[
        {"stages": 2, "specialize": False},
        {"warps": 16},
        {"vector": 4},
        {"vector": 16},
        {"order": "row"},
    ],
)
def test_no_option_changes_the_result(run, options):
    check(run, problem((136, 72, 104)), **SMALL, **options)


@cases("orders", both=["CFC"], sm_90=["FCF"])
def test_unswizzled_operands_in_either_order(run, orders):
    check(run, problem((136, 72, 104), orders), **SMALL, swizzle="none")


def test_strided_operands_take_a_slower_path_and_say_why(run):
    a, b, c = whole(70, 80)[:, ::2], whole(40, 72)[::-1], poisoned(70, 144)[:, ::2]
    notes = notes_of(check(run, (a, b, c), **SMALL), "slow-path")
    assert any("A has no stride of 1" in note for note in notes)
    assert any("B is empty, reversed or broadcast" in note for note in notes) == (run.target == "sm_90")


def test_the_two_paths_use_their_own_instructions():
    arguments = problem(*PROBLEMS["aligned"])
    hopper, ampere = (gemm.compile(*arguments, target=target) for target in ("sm_90", "sm_80"))
    assert {"cp.bulk.load", "mbarrier.wait", "wgmma.mma", "cp.bulk.store"} <= names_in(hopper, "thread")
    assert "tile.roles" in names_in(hopper)
    assert {"cp.async", "ldmatrix", "mma.sync"} <= names_in(ampere, "thread")
    assert not notes_of(hopper, "slow-path") + notes_of(ampere, "slow-path")


def test_the_largest_tile_keeps_wgmma_asynchronous():
    compiled = gemm.compile(*problem(*PROBLEMS["aligned"]), BM=128, BN=256, BK=64, target="sm_90")
    assert compiled.resources.spill_bytes == 0
    assert not compiled.binary.notes


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [32, 128])
def test_many_small_blocks_never_read_a_refilled_stage(columns):
    a, b, c = problem((2048, 2048, 2048), out=np.float32)
    gemm(a, b, c, BM=32, BN=columns, BK=32, stages=2, backend="cuda")
    assert {"cp.bulk.load", "ldmatrix"} <= names_in(gemm.latest, "thread")
    assert_same(c, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("rows", [1, 128])
def test_an_accumulator_that_starts_from_memory_does_not_serialise_wgmma(rows):
    @te.kernel
    def add_product(A, B, C):
        for i, j in te.grid(len(C) // 128, C.shape[1] // 128):
            acc = te.broadcast_to(te.load(C, (i * 128, j * 128), (rows, 128)), (128, 128))
            for k in range(0, len(B), 64):
                acc = te.dot(te.load(A, (i * 128, k), (128, 64)), te.load(B, (k, j * 128), (64, 128)), acc)
            te.store(C, (i * 128, j * 128), acc)

    a, c = (te.spec((4096, 4096), dtype) for dtype in (te.bfloat16, te.float32))
    assert not add_product.compile(a, a, c, target="sm_90").finish().ptxas_diagnostics()
