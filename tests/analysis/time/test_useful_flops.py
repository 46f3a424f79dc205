import pytest

import tileexplore as te
from tileexplore.analysis.time.useful_flops import useful_flops


def flops_of(kernel, *shapes, **keywords):
    compiled = kernel.compile(*(te.spec(shape, te.float16) for shape in shapes), **keywords)
    return useful_flops(compiled.graph.module, compiled.example)


@pytest.mark.parametrize(("m", "n", "k"), [(16, 4096, 4096), (1, 7, 3), (3000, 130, 1001)])
def test_a_product_counts_no_padding(m, n, k):
    assert flops_of(te.kernels.gemm, (m, k), (k, n), (m, n), BM=128, BN=128).products == 2 * m * n * k


@pytest.mark.parametrize(("causal", "pairs"), [(False, 70 * 300), (True, 70 * 71 // 2)])
def test_attention_counts_the_pairs_that_it_sees(causal, pairs):
    q, k = (2, 3, 70, 48), (2, 3, 300, 48)
    assert flops_of(te.kernels.attention, q, k, k, q, causal=causal).products == 4 * 6 * pairs * 48


def test_elementwise_work_counts_no_padding():
    assert flops_of(te.kernels.add, *[(5, 33)] * 3).others == 5 * 33


def test_the_verdict_counts_no_padding():
    compiled = te.kernels.gemm.compile(*(te.spec(s, te.float16) for s in [(16, 512), (512, 256), (16, 256)]))
    assert compiled.verdict.flops == 2 * 16 * 512 * 256
