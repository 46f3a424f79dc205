"""The default number of stages fits wherever fewer would, and fills the SM where a block is alone anyway."""

import pytest

import tileexplore as te
from tests.passes.data import assert_same, poisoned, product, whole


@te.kernel
def chained(A, B, W, C, *, N):
    """The second product's operands pass through shared memory, which no ring accounts for."""
    for _ in te.grid(1):
        acc = te.zeros((N, N), te.float32)
        for k in range(0, A.shape[1], 64):
            step = te.dot(te.load(A, (0, k), (N, 64)), te.load(B, (k, 0), (64, N)))
            acc = te.dot(te.load(W, (0, 0), (N, N)) * 2, step.astype(W.dtype).T, acc)
        te.store(C, (0, 0), acc)


@pytest.mark.parametrize("target", ["sm_86", "sm_90"])
def test_fewer_stages_are_taken_when_other_buffers_need_the_room(target):
    n = 128 if target == "sm_86" else 192
    arguments = whole(n, 128), whole(128, n), whole(n, n), poisoned(n, n)
    compiled = chained.compile(*arguments, N=n, target=target)
    (function,) = compiled.functions
    assert compiled.resources.shared_bytes <= compiled.target.shared_bytes_per_block
    assert f"stages={function.attrs['stages']}" in compiled.inspect_ir("schedule")
    more = chained.compile(*arguments, N=n, target=target, stages=function.attrs["stages"] + 1)
    assert "shared-memory" in [each.code for each in more.diagnostics]
    if target == "sm_86":
        compiled(*arguments, backend="sim")
        a, b, w, c = arguments
        assert_same(c, product(2 * w, product(a, b).T))


def test_one_warpgroup_that_waits_for_memory_leaves_room_for_a_second_block():
    @te.kernel
    def update(A, B, Y):
        for i in te.grid(te.cdiv(Y.shape[0], 64)):
            for n in range(0, Y.shape[1], 128):
                product = te.dot(te.load(A, (i * 64, n), (64, 64)), te.load(B, (0, n), (64, 128)))
                te.store(Y, (i * 64, n), te.load(Y, (i * 64, n), (64, 128)) + product)

    x = te.spec((16384, 4096), te.bfloat16)
    assert update.compile(x, x, x, target="sm_90").resources.blocks_per_sm == 2


@pytest.mark.parametrize(("depth", "stages", "blocks"), [(32, 8, 3), (64, 13, 1)])
def test_a_ring_goes_past_eight_stages_only_if_that_costs_no_block(depth, stages, blocks):
    x = te.spec((4096, 4096), te.bfloat16)
    compiled = te.kernels.gemm.compile(x, x, x, BM=64, BN=64, BK=depth, target="sm_90")
    assert (compiled.functions[0].attrs["stages"], compiled.resources.blocks_per_sm) == (stages, blocks)
