"""Our own kernels by way of NVRTC. They have what Triton's lack: producer warps, multicast, split sums."""

import numpy as np
import pytest

import tileexplore as te
from support.llvm.as_ptx import run_as_ptx
from tests.sim.ptx.toolchain import aligned
from tileexplore.sim import ptx

pytest.importorskip("cuda.bindings.nvrtc")


@pytest.mark.parametrize(
    "uses, options",
    [
        pytest.param("multicast", dict(target="sm_90", cluster=2), marks=pytest.mark.thorough),
        ("multicast::cluster.L2::cache_hint", dict(target="sm_90", cluster="2x2", split=2, evict_first=True)),
        pytest.param(
            "L2::cache_hint",
            dict(target="sm_90", cluster="2x1", evict_first=True, codegen="llvm"),
            marks=pytest.mark.thorough,
        ),
        pytest.param("mapa", dict(target="sm_90", split=2), marks=pytest.mark.thorough),
        pytest.param("setmaxnreg", dict(target="sm_90", BN=256), marks=pytest.mark.thorough),
        pytest.param("cp.async", dict(target="sm_80"), marks=pytest.mark.thorough),
    ],
)
def test_gemm(uses, options):
    random = np.random.default_rng(0)
    a, b, c = (aligned(random.integers(-2, 3, (504, 504)).astype(np.float16)) for _ in "abc")
    compiled = te.kernels.gemm.compile(a, b, c, **dict(BM=128, BN=128, BK=64) | options)
    run_as_ptx(compiled, [a, b, c], 8)
    assert uses in " ".join(each.name for each in ptx.parse(compiled.binary.ptx).instructions)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
