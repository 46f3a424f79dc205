"""Each rounding mode, against mpmath."""

import numpy as np
import pytest
from mpmath import libmp

from tileexplore.sim import ptx
from tileexplore.sim.ptx.instructions.rounding import fused

OPERATIONS = {
    "add": (2, libmp.mpf_add),
    "sub": (2, libmp.mpf_sub),
    "mul": (2, libmp.mpf_mul),
    "div": (2, libmp.mpf_div),
    "sqrt": (1, libmp.mpf_sqrt),
    "fma": (3, lambda a, b, c, *rounding: libmp.mpf_add(libmp.mpf_mul(a, b), c, *rounding)),
}


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize("size, precision", [(4, 24), (8, 53)])
def test_a_result_is_rounded_once(size, precision, mode):
    random, kind = np.random.default_rng(0), f"f{8 * size}"
    x = (random.random((3, 128)) * 2.0 ** random.integers(-30, 30, (3, 128))).astype(f"f{size}")
    x[1, ::2] *= -1
    x[2, :40] = -x[0, :40] * x[1, :40]
    x[:, -1] = 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80  # just past halfway, by less than float64 can see
    loads = "".join(f"ld.global.{kind} v{i}, [p+{128 * size * i}];" for i in range(3))
    for name, (count, exact) in OPERATIONS.items():
        text = f""".target sm_80\n.entry k(.param .u64 x) {{ .reg .{kind} v<3>; .reg .u64 p; .reg .u32 t;
          ld.param.u64 p, [x]; mov.u32 t, %tid.x; mad.wide.u32 p, t, {size}, p; {loads}
          {name}.{mode}.{kind} v0, {", ".join(f"v{i}" for i in range(count))}; st.global.{kind} [p], v0; }}"""
        ptx.run(ptx.parse(text), None, [y := x.copy()], grid=1, block=128)
        rounding = precision, dict(rn="n", rz="d", rm="f", rp="c")[mode]
        expected = [exact(*map(libmp.from_float, row), *rounding) for row in x[:count].T.tolist()]
        assert y[0].tolist() == list(map(libmp.to_float, expected)), name


def test_a_subnormal_fma_is_rounded_once():
    """The product is just under half of the least subnormal, and float64's sum loses the difference."""
    a, b = np.float32([[(1 + 2**-23) * 2**-75], [(1 - 2**-23) * 2**-75]])
    c = np.uint32([0x00400001]).view(np.float32)
    assert fused(a, b, c, "f32", "rn").view(np.uint32) == 0x00400001
