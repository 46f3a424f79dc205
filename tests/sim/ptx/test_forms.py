"""Each form of the register instructions, against what a GPU gave for the same PTX and inputs."""

from pathlib import Path

import ml_dtypes
import numpy as np

from tests.sim.ptx import forms
from tileexplore.sim import ptx

RECORD = Path(__file__).parents[2] / "data" / "hopper_ptx_forms.npz"
FLOATS = dict(f16=np.float16, bf16=ml_dtypes.bfloat16, f32=np.float32, tf32=np.float32, f64=np.float64)
FLOATS |= dict(e4m3=ml_dtypes.float8_e4m3fn, e5m2=ml_dtypes.float8_e5m2)


def agree(name, kind, ours, theirs):
    """To the bit, but for a NaN's payload and for the error that an approximation is allowed."""
    if (dtype := FLOATS.get(kind.removesuffix("x2"))) is None or name.startswith("set"):
        return ours == theirs
    count, info = 1 + kind.endswith("x2"), ml_dtypes.finfo(dtype)
    a, b = (each.view(dtype).reshape(forms.LANES, -1)[:, :count].astype(float) for each in (ours, theirs))
    same = (np.isnan(a) & np.isnan(b)) | ((a == b) & (np.signbit(a) == np.signbit(b)))
    if "approx" in name or "full" in name:
        error = 1e-5 if kind == "f64" or "tanh" in name else 5e-7
        floor = 1e-6 if name.startswith(("lg2", "sin", "cos")) else 2 * float(info.smallest_subnormal)
        same |= np.isclose(a, b, rtol=max(error, 2 * float(info.eps)), atol=floor)
    return same.all(axis=1)


def test_every_form_agrees_with_the_gpu():
    chosen, record = forms.forms(), np.load(RECORD)
    assert list(chosen) == record["names"].tolist()
    results = np.zeros((len(chosen), forms.LANES), np.uint64)
    arguments = [forms.inputs(), forms.matrix(), results]
    ptx.run(ptx.parse(forms.module(chosen)), None, arguments, grid=1, block=forms.LANES)
    with np.errstate(invalid="ignore"):
        rows = zip(chosen.items(), results, record["results"], strict=True)
        assert [name for (name, (kind, _)), *both in rows if not agree(name, kind, *both).all()] == []
