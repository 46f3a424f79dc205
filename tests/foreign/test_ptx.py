import numpy as np
import pytest

import tileexplore as te

COLUMN = """\
.version 8.0
.target sm_80
.address_size 64
.visible .entry column(.param .u64 out, .param .f32 value, .param .u32 pitch)
.reqntid 32
{
  .reg .b32 %r<4>; .reg .b64 %rd<3>; .reg .f32 %f<3>;
  .shared .align 8 .b8 tile[8192];
  ld.param.u64 %rd0, [out]; ld.param.f32 %f0, [value]; ld.param.u32 %r0, [pitch];
  mov.u32 %r1, %tid.x; mov.u32 %r2, tile;
  mad.lo.u32 %r3, %r1, %r0, %r2;
  st.shared.f32 [%r3], %f0;
  bar.sync 0;
  ld.shared.f32 %f1, [%r2];
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  st.global.f32 [%rd1], %f1;
  ret;
}
"""
Y = te.spec(32, te.float32)


def test_it_runs_and_its_findings_point_at_its_own_lines():
    kernel = te.from_ptx(COLUMN)
    kernel[1](y := np.zeros(32, np.float32), 2.5, pitch=128, backend="sim")
    assert set(y) == {2.5}
    compiled = kernel.compile(Y, 1, 128, grid=1)
    assert [(each.code, each.line) for each in compiled.diagnostics] == [("bank-conflict", 12)]
    assert (compiled.target.name, compiled.resources.shared_bytes) == ("sm_80", 8192)
    assert not kernel.compile(Y, 1, 132, grid=1).diagnostics


def test_with_no_ptxas_it_still_runs_and_says_what_is_counted(monkeypatch):
    monkeypatch.setattr("tileexplore.foreign.ptx.find_program", lambda name: None)
    record = te.explore(te.from_ptx(COLUMN), Y, 1, 128, grid=1).record()
    assert record["resources"]["registers"] is None and record["resources"]["shared_bytes"] == 8192
    assert record["shared_accesses"][0]["ways"] == 32 and "needs ptxas" in record["findings"][-1]["message"]


@pytest.mark.parametrize(
    ("old", "new", "line"), [("bar.sync 0;", "bar.sync [;", 13), ("mad.lo.u32", "mad.lo.f32", 11)]
)
def test_malformed_text_is_refused_at_its_line(old, new, line):
    with pytest.raises(te.CompileError) as caught:
        te.from_ptx(COLUMN.replace(old, new)).compile(Y, 1, 4, grid=1)
    assert caught.value.loc.line == line


@pytest.mark.parametrize(("args", "words"), [((Y, Y, 4), "cannot be a pointer"), ((Y, 1, 2**32), "must fit")])
def test_a_wrong_argument_is_refused(args, words):
    with pytest.raises(te.ArgumentError, match=words):
        te.from_ptx(COLUMN).compile(*args, grid=1)
