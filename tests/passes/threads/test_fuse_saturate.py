import re

import numpy as np
import pytest

import tileexplore as te
from tests.codegen.cuda.edges import rounding_cases
from tests.passes.data import names_in, ops_of
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401
from tileexplore.analysis.time.counts import float_instructions
from tileexplore.ir.core import definitions


@te.kernel
def narrow(X, Y, *, LIMIT=None):
    for i in te.grid(te.cdiv(X.shape[0], 4096)):
        x = te.load(X, i * 4096, 4096)
        te.store(Y, i * 4096, x.clip(-LIMIT, LIMIT) if LIMIT else x.astype(Y.dtype, saturate=True))


@pytest.mark.parametrize(
    ("dtype", "limit", "largest"),
    [("float8_e4m3fn", None, 448), ("float8_e5m2", None, 57344), ("float8_e4m3fn", 6, 6)],
)
def test_every_tie_rounds_as_ml_dtypes_does(run, dtype, limit, largest):
    x = rounding_cases()
    y = np.zeros(x.shape, dtype)
    run(narrow, x, y, LIMIT=limit)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(y.astype(float), x.clip(-largest, largest).astype(dtype).astype(float))


def test_the_model_prices_a_clamp_on_one_side_as_the_long_cast_that_it_is():
    @te.kernel
    def capped(X, Y):
        te.store(Y, 0, te.minimum(te.load(X, 0, 4096), 448.0))

    specs = te.spec(4096, te.float32), te.spec(4096, te.float8_e4m3fn)
    for kernel, is_fused in [(capped, False), (narrow, True)]:
        compiled = kernel.compile(*specs, target="sm_90")
        assert ("cvt.satfinite" in names_in(compiled, "thread")) == is_fused
        (cast,) = (op for op in ops_of(compiled) if op.name == "arith.cast" and op.result.is_tile)
        assert float_instructions(cast, definitions(compiled.functions))[0] == (0.5 if is_fused else 8)


def test_two_elements_take_one_instruction():
    compiled = narrow.compile(
        te.spec(4096, te.float32), te.spec(4096, te.float8_e4m3fn), warps=4, target="sm_90"
    )
    ptx = compiled.inspect_ir("ptx")
    assert ptx.count("cvt.rn.satfinite.e4m3x2.f32") == 4096 // 128 // 2
    assert not re.search(r"(min|max)\.NaN|abs\.f32", ptx)
