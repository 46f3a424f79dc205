import pytest

import tileexplore as te
from support.costs import counted, rank_correlation
from tileexplore.analysis.time.cost import predict, seconds
from tileexplore.analysis.time.rates import RATES
from tileexplore.analysis.time.work import count_work
from tileexplore.bench import recorded


def works(kernel, *shapes, **settings):
    specs = [te.spec(shape, te.bfloat16) for shape in shapes]
    return count_work(kernel.compile(*specs, target="sm_90", **settings).analysis)


def test_the_work_of_a_gemm_is_what_arithmetic_gives():
    m, n, k = 2048, 1024, 512
    (work,) = works(te.kernels.gemm, (m, k), (k, n), (m, n), BM=128, BN=128, BK=64, stages=3, cluster=1)
    assert (work.tiles, work.iterations, work.stages, work.launches) == (16 * 8, 16 * 8 * 8, 3, 1)
    assert work.wgmma_flops == work.product_flops == 2 * m * n * k
    assert work.loaded_bytes == 2 * k * (128 + 128) * work.tiles == 128 * work.copied_rows
    assert (work.input_bytes, work.output_bytes) == (2 * k * (m + n), 2 * m * n)


def test_each_gather_of_a_line_counts():
    def loaded(count):
        @te.kernel
        def lookup(X, Index, Y):
            for _ in te.grid(1):
                at = te.load(Index, (0,), (128,))
                te.store(Y, (0,), sum([te.gather(X, (at + k,)) for k in (0, 1, 2)[:count]]))

        compiled = lookup.compile(te.spec(999, "f32"), te.spec(128, "i32"), te.spec(128, "f32"))
        return count_work(compiled.analysis)[0].loaded_bytes

    assert (loaded(1), loaded(3)) == (128 * 4 + 128 * 32, 128 * 4 + 3 * 128 * 32)


def test_bank_conflicts_cost_time_and_no_launch_costs_none():
    plain, swizzled = (works(te.kernels.transpose, *[(1024, 1024)] * 2, swizzle=s) for s in ("none", "auto"))
    assert plain[0].wavefronts > swizzled[0].wavefronts and predict(plain) > predict(swizzled)
    assert predict(works(te.kernels.add, *[(0, 8)] * 3)) == 0


@pytest.mark.parametrize(
    "shape", [[2048, 2048, 2048], pytest.param([128, 8192, 8192], marks=pytest.mark.thorough)]
)
def test_it_ranks_recorded_times_that_it_was_not_fitted_to(shape):
    (problem,) = (problem for problem in recorded.document()["problems"] if problem["shape"] == shape)
    work, times = counted(problem, step=11)
    assert problem["use"] == "judge" and len(times) >= 20
    assert rank_correlation(seconds(work, RATES), times) >= 0.8
