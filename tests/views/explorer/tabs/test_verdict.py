import json
import re

import pytest

import tileexplore as te
from tests.views.explorer.kernels import scale
from tileexplore.diagnostics import Diagnostic
from tileexplore.views.explorer.report import Report
from tileexplore.views.explorer.tabs.summary import urgency

SQUARES = [te.spec((4096, 4096), te.bfloat16)] * 3
LARGE = [te.spec((8192, 8192), te.float32)] * 2


@pytest.fixture(scope="module")
def starved():
    return te.explore(te.kernels.gemm, *SQUARES, BM=128, BN=256, BK=64, stages=[1], target="sm_90")


def test_text_summary_and_json_lead_with_the_same_lines(starved):
    record = json.loads(json.dumps(starved.record(), allow_nan=False))
    verdict, sentences = starved.compiled.verdict, record["verdict"]["sentences"]
    assert sentences == list(verdict.sentences()) and record["verdict"]["seconds"] == verdict.seconds
    text, still = (" ".join(each.split()) for each in (str(starved), starved._still()))
    assert text.startswith(" ".join([record["call"], *sentences]))
    assert " ".join(sentences[:3]) in still and still.index(sentences[0]) < still.index("registers")
    first = record["findings"][0]
    assert first["saves_seconds"] == pytest.approx(verdict.saving(verdict.findings[0]))
    assert any(
        each.startswith("To save about") and first["fixes"][0]["description"] in each for each in sentences
    )


def test_one_fix_is_advised_once():
    verdict = te.kernels.gemm.compile(*SQUARES, BM=128, BN=128, swizzle="none", target="sm_80").verdict
    assert sum(each.code == "bank-conflict" for each in verdict.findings) > 1
    assert str(verdict).count('swizzle="xor"') == 1


def test_a_move_sends_its_findings_before_any_verdict_or_fix(monkeypatch):
    explorer = te.explore(te.kernels.gemm, *SQUARES, BM=128, BN=256, stages=[4, 1], target="sm_90")
    monkeypatch.setattr("tileexplore.runtime.compiled.CompiledKernel.variant", lambda *_: 1 / 0)
    explorer.set(stages=1)
    assert explorer._report.part("summary")["findings"] and "verdict" not in vars(explorer._report)
    assert explorer._report.part("verdict")["advice"][0]["text"].startswith("To save up to")


def test_findings_that_risk_a_result_lead_and_the_rest_go_by_their_savings():
    ranked = [
        ("bounds", "error", None),
        ("barrier", "warning", None),
        ("slow-path", "note", 0.4),
        ("occupancy", "warning", 0.2),
        ("register-pressure", "warning", None),
        ("bank-conflict", "warning", 0.01),
        ("fusion", "note", None),
    ]
    found = [Diagnostic(code, severity, "", cost=cost) for code, severity, cost in ranked]
    assert sorted(found[3:] + found[2::-1], key=urgency) == found


def test_a_calls_heat_includes_its_helpers():
    heat = te.explore(te.kernels.attention)._report.part("verdict")["heat"]
    own = {place: share for place, share in heat["shares"].items() if place.endswith("in _attend")}
    (call,) = (share for place, share in heat["shares"].items() if place.startswith("0:") and share > 0.5)
    assert heat["hottest"] == max(own, key=own.get) and call == pytest.approx(sum(own.values()), abs=0.06)


def test_the_target_control_offers_gpus_and_each_has_its_own_verdict():
    explorer = te.explore(scale, *LARGE)
    (control,) = (each for each in explorer._controls if each.name == "target")
    assert {"sm_90", "H200", "A100", "MI300X"} < set(control.values)
    points = {}
    for gpu in ("H100", "H200", "A100", "MI300X"):
        explorer.set(target=gpu)
        points[gpu] = explorer._report.part("verdict")["point"]
        assert points[gpu]["gpu"] == gpu and ("not fitted" in points[gpu]["text"]) == (gpu[0] != "H")
    assert points["H200"]["seconds"] < points["H100"]["seconds"] < points["A100"]["seconds"]
    assert explorer._report.part("summary")["stages"][-1] == "AMDGCN"


def test_a_configuration_with_an_error_has_no_verdict():
    explorer = te.explore(scale, BM=[-1])
    assert explorer._report.part("verdict") == {} and explorer.record()["verdict"] is None


@pytest.mark.browser
def test_the_page_opens_on_it_and_follows_a_fix(starved, page, expect, tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "_make_machine", lambda _: {})
    monkeypatch.setattr(Report, "_make_listing", lambda *_: {"error": "not needed"})
    starved.save(path := tmp_path / "page.html", limit=2)
    page.goto(path.as_uri())
    view = page.locator(".te-explorer")
    verdict, source = view.get_by_label("verdict"), view.get_by_role("group", name="source")
    expect(verdict).to_contain_text(starved.compiled.verdict.headline)
    expect(verdict).to_contain_text("To save about")
    expect(view.locator(".te-finding").first).to_contain_text(re.compile(r"saves ≈\d+ µs"))
    expect(source.locator(".te-line", has_text="a = te.load").locator(".te-heat")).to_contain_text("%")
    verdict.get_by_role("group", name="the rest").get_by_text("waiting for a, b to load").click()
    expect(source.locator(".te-on")).to_contain_text("te.load")
    view.get_by_role("button", name="Pin").click()
    view.get_by_role("button", name="Apply fix").first.click()
    expect(verdict).to_contain_text(f"Pinned: {starved.compiled.verdict.headline}")
    marks = [verdict.get_by_label("roofline").locator(f".te-is-{each}") for each in ("predicted", "pinned")]
    assert marks[0].bounding_box()["y"] < marks[1].bounding_box()["y"]
