from dataclasses import replace

import numpy as np
import pytest

import tileexplore as te
from support.costs import predicted, rank_correlation
from tileexplore.analysis.time.cost import times
from tileexplore.analysis.time.timeline.drawing import block_timeline
from tileexplore.analysis.time.timeline.idle import busy_share
from tileexplore.bench import recorded
from tileexplore.kernels.tiles import as_case
from tileexplore.kernels.waves import Case, predicted_time


def launch(kernel, *shapes, **settings):
    specs = [te.spec(shape, te.bfloat16) if isinstance(shape, tuple) else shape for shape in shapes]
    (own,) = kernel.compile(*specs, **{"target": "sm_90"} | settings).analysis.ledger.launched.values()
    return own


def gemm(m, n, k, **settings):
    return launch(te.kernels.gemm, (m, k), (k, n), (m, n), **{"BM": 128, "BN": 128, "BK": 64} | settings)


def test_the_work_of_a_gemm_is_what_arithmetic_gives():
    m, n, k = 2048, 1024, 512
    work = gemm(m, n, k).work
    assert (work.tiles, work.load, work.wgmma_flops, work.product_flops) == (16 * 8, 1, *[2 * m * n * k] * 2)
    assert work.loaded_bytes == work.copied_bytes == 2 * k * (128 + 128) * work.tiles
    assert work.first_bytes == work.dram_bytes == pytest.approx(2 * (k * (m + n) + m * n))


def test_what_outgrows_l2_is_read_again_and_an_order_by_groups_reads_less():
    rows, groups = (gemm(8192, 8192, 8192, order=order).work for order in ("row", 8))
    assert rows.first_bytes == pytest.approx(groups.first_bytes) == pytest.approx(3 * 2 * 8192**2)
    assert groups.first_bytes < groups.dram_bytes < rows.dram_bytes / 2


def test_a_cluster_loads_a_shared_operand_once_and_8_bit_products_take_half_as_long():
    assert (
        gemm(2048, 2048, 512, cluster=2).work.loaded_bytes == gemm(2048, 2048, 512).work.loaded_bytes * 3 / 4
    )
    a, b = te.spec((512, 512), "int8"), te.spec((512, 512), "int8", (1, 512))
    work = launch(te.kernels.gemm, a, b, te.spec((512, 512), "int32"), BM=128, BN=128, BK=128).work
    assert work.wgmma_flops == work.product_flops / 2 == 512**3


def test_each_gather_of_a_line_counts():
    def loaded(count):
        @te.kernel
        def lookup(X, Index, Y):
            for _ in te.grid(1):
                at = te.load(Index, (0,), (128,))
                te.store(Y, (0,), sum([te.gather(X, (at + k,)) for k in (0, 1, 2)[:count]]))

        return launch(lookup, te.spec(999, "f32"), te.spec(128, "i32"), te.spec(128, "f32")).work.loaded_bytes

    assert (loaded(1), loaded(3)) == (128 * 4 + 128 * 32, 128 * 4 + 3 * 128 * 32)


def test_bank_conflicts_cost_time_and_no_launch_costs_none():
    plain, swizzled = (launch(te.kernels.transpose, *[(1024, 1024)] * 2, swizzle=s) for s in ("none", "auto"))
    assert plain.work.wavefronts > swizzled.work.wavefronts and plain.seconds > swizzled.seconds
    empty = te.kernels.add.compile(*[te.spec((0, 8), "f32")] * 3)
    assert empty.analysis.ledger.seconds == 0 and empty.verdict is None


@te.kernel
def sums(X, Lengths, Y, *, WHILE=False):
    for i in te.grid(len(Y)):
        total, at = te.zeros((1024,), te.float32), 0
        if WHILE:
            while at < Lengths[i]:
                total += te.load(X[i], (at,), (1024,))
                at += 1024
        else:
            for at in range(0, Lengths[i], 1024):
                total += te.load(X[i], (at,), (1024,))
        Y[i] = total.sum()


@pytest.mark.parametrize("as_while", [False, True])
def test_a_loop_is_as_long_as_the_real_arguments_make_it(as_while):
    def run(lengths):
        return launch(sums, te.spec((264, 2**16), "f32"), lengths, te.spec(264, "f32"), WHILE=as_while)

    lengths = np.full(264, 8192, np.int32)
    even = run(lengths)
    lengths[-1] = 2**16
    uneven, unknown = run(lengths), run(te.spec(264, "i32"))
    assert not even.control.guessed and even.work.loaded_bytes == pytest.approx(264 * 8192 * 4, rel=0.02)
    assert uneven.work.longest > 5 and uneven.seconds > 1.5 * even.seconds
    assert list(unknown.control.guessed.values()) == [64]  # all of X, once


def test_a_causal_mask_halves_the_work():
    full, causal = (launch(te.kernels.attention, *[(4, 16, 4096, 128)] * 4, causal=c) for c in (False, True))
    assert causal.work.wgmma_flops == pytest.approx(full.work.wgmma_flops * 33 / 64)
    assert 0.5 < causal.seconds / full.seconds < 0.6


def test_a_gpu_is_predicted_by_its_own_figures():
    seconds = {
        name: launch(te.kernels.add, *[(32768, 4096)] * 3, target=name).seconds
        for name in ("H100", "h200", "A100")
    }
    assert seconds["H100"] / seconds["h200"] == pytest.approx(4.8 / 3.35, rel=0.03)
    assert seconds["A100"] / seconds["H100"] == pytest.approx(3.35 / 2.039, rel=0.03)
    with pytest.raises(te.ArgumentError, match="These GPUs will do too: A100"):
        launch(te.kernels.add, *[(8, 8)] * 3, target="H300")


def test_more_work_or_fewer_resident_blocks_never_take_less_time():
    own = launch(te.kernels.softmax, *[(4096, 4096)] * 2)
    loads = times(replace(own.work, load=np.arange(1, 60) / 2), own.gpu).seconds
    blocks = times(replace(own.work, blocks_per_sm=np.array([1, 2, 4, 8, 16])), own.gpu).seconds
    assert (np.diff(loads) >= 0).all() and (np.diff(blocks) <= 0).all()


@pytest.mark.parametrize(
    ("shape", "tile"),
    [
        ((4096, 4096, 4096), {"BM": 128, "BN": 256, "BK": 64}),
        ((1024, 1024, 1024), {"BM": 64, "BN": 128, "BK": 64}),
        ((4000, 4104, 4040), {"BM": 192, "BN": 192, "BK": 64, "cluster": "2x1"}),
        ((512, 576, 12800), {"BM": 64, "BN": 96, "BK": 64, "cluster": "2x2", "split": 2}),
        ((128, 8192, 8192), {"BM": 64, "BN": 128, "BK": 64, "evict_first": True}),
        ((256, 256, 16384), {"BM": 64, "BN": 64, "BK": 128, "split": 4}),
    ],
)
def test_gemm_chooses_by_what_its_compiled_tile_would_be_predicted(shape, tile):
    (m, n, k), own = shape, gemm(*shape, **tile)
    case = as_case(*(te.spec(each, te.bfloat16) for each in ((m, k), (k, n), (m, n))), tile)
    quick = predicted_time(Case(*map(np.array, case)), own.gpu)
    assert quick == pytest.approx(own.seconds + own.rates.call_seconds, rel=0.2)


def test_the_timeline_and_the_time_agree_on_how_busy_the_tensor_cores_are():
    compiled = te.kernels.attention.compile(*[te.spec((4, 16, 4096, 128), te.bfloat16)] * 4, target="sm_90")
    (own,) = compiled.analysis.ledger.launched.values()
    drawn = busy_share(block_timeline(compiled.analysis, own))
    assert drawn == pytest.approx(own.times.units["tensor"] / own.seconds, abs=0.05)


@pytest.mark.parametrize(
    ("shape", "step"),
    [([2048, 2048, 2048], 11), pytest.param([128, 8192, 8192], 1, marks=pytest.mark.thorough)],
)
def test_it_predicts_an_h100s_times_though_fitted_to_none_of_them(shape, step):
    (problem,) = (problem for problem in recorded.document()["problems"] if problem["shape"] == shape)
    guesses, seconds = predicted(problem, step)
    assert len(seconds) >= 15 and rank_correlation(guesses, seconds) >= 0.8
    assert np.median(np.abs(guesses / seconds - 1)) < 0.12
