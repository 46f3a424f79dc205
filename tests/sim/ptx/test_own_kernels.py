"""Our own kernels by way of NVRTC. They have what Triton's lack: producer warps, multicast, split sums."""

import numpy as np
import pytest

import tileexplore as te
from tests.sim.ptx.toolchain import aligned
from tileexplore.ir import host
from tileexplore.sim import ptx

pytest.importorskip("cuda.bindings.nvrtc")


def run_as_ptx(kernel, arrays, **options):
    compiled = kernel.compile(*arrays, **options)
    module = ptx.parse(str(compiled.inspect_ir("ptx")))
    named = {(n + 1) << 50: ptx.Argument(f"tensor {n}", array) for n, array in enumerate(arrays)}
    placed = [
        host.Placement(address, each.array.shape, tuple(s // each.array.itemsize for s in each.array.strides))
        for address, each in named.items()
    ]

    def converted(value):
        if isinstance(value, host.TensorMap):
            return ptx.TensorMap(named[value.address], value.sizes, value.strides, value.box, value.swizzle)
        return named.get(value, value)

    (launch,) = host.launches(compiled.module("thread"), placed, lambda function: 4)
    attrs = launch.function.attrs
    shape = dict(grid=launch.blocks, block=attrs["threads"], cluster=attrs.get("cluster"))
    ptx.run(module, None, list(map(converted, launch.arguments)), shared_bytes=attrs["shared_bytes"], **shape)
    return " ".join(each.name for each in module.instructions)


@pytest.mark.parametrize(
    "uses, options",
    [
        ("multicast", dict(target="sm_90", cluster=2)),
        pytest.param("mapa", dict(target="sm_90", split=2), marks=pytest.mark.thorough),
        pytest.param("setmaxnreg", dict(target="sm_90", BN=256), marks=pytest.mark.thorough),
        pytest.param("cp.async", dict(target="sm_80"), marks=pytest.mark.thorough),
    ],
)
def test_gemm(uses, options):
    random = np.random.default_rng(0)
    a, b, c = (aligned(random.integers(-2, 3, (504, 504)).astype(np.float16)) for _ in "abc")
    assert uses in run_as_ptx(te.kernels.gemm, [a, b, c], **dict(BM=128, BN=128, BK=64) | options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
