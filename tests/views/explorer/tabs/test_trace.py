import json
import re
from dataclasses import replace

import pytest

import tileexplore as te
from benchmarks import traces
from tests.bench.tracing import made_up
from tests.views.explorer.test_explorable import Columns
from tileexplore.views.explorer.native import benchmark, report
from tileexplore.views.explorer.tabs.trace import MOST_BARS, sms_data

SQUARES = [te.spec((4096, 4096), te.bfloat16)] * 3


def gemm(*tensors, **options):
    return te.explore(te.kernels.gemm, *tensors or SQUARES, **traces.WIDE | {"target": "sm_90"} | options)


@pytest.fixture(scope="module")
def own():
    """As if the user had taken it, on another GPU."""
    trace = te.bench.recorded_trace(traces.compiled("gemm"))
    return replace(trace, is_recorded=False, device="NVIDIA H100 80GB HBM3")


def test_a_recorded_trace_is_found_for_its_own_configuration_alone():
    explorer = gemm(stages=[None, 3])
    shown = explorer._report.part("trace")
    assert (shown["origin"], shown["target"]) == ("recorded on an H200", "H200")
    assert "recorded on an H200" in explorer._still()
    line = int(shown["heat"]["hottest"].partition(":")[2])
    assert "te.dot" in te.kernels.gemm.source.text.splitlines()[line - te.kernels.gemm.source.first_line]
    for change in ({"stages": 3}, {"stages": None, "BK": 32}, {"BK": 64, "target": "sm_80"}):
        explorer.set(**change)
        assert explorer.trace is None and "origin" not in explorer._report.part("trace"), change
    explorer.set(target="H200")
    assert explorer._report.part("trace")["target"] is None


def test_a_given_trace_comes_before_a_recorded_one_and_stays_with_its_configuration(own):
    explorer = gemm(stages=[3, None], trace=[own])
    assert explorer._report.part("trace") == {"others": 1}
    explorer.set(stages=None)
    assert explorer.trace.origin == "measured on an H100"


def test_a_trace_of_something_else_is_refused(own):
    with pytest.raises(te.ArgumentError, match=r"(?s)traced: gemm\(4096x4096.*here: +gemm\(2048x2048"):
        gemm(*[te.spec((2048, 2048), te.bfloat16)] * 3, trace=own)
    with pytest.raises(te.ArgumentError, match="other sizes, strides"):
        gemm(SQUARES[0], te.spec((4096, 4096), te.bfloat16, (1, 4096)), SQUARES[0], trace=own)
    with pytest.raises(te.ArgumentError, match="other warps or stages"):
        gemm(trace=replace(own, launches=[replace(own.launches[0], warps=4)]))
    with pytest.raises(te.ArgumentError, match="of gemm, and not of add"):
        te.explore(te.kernels.add, trace=own)
    with pytest.raises(te.ArgumentError, match="is for tile kernels"):
        te.explore(Columns(), trace=own)
    with pytest.raises(te.ArgumentError, match="load_trace"):
        gemm(trace="gemm.json")


def test_each_recorded_block_lies_beside_its_own_prediction():
    shown = te.explore(te.kernels.attention, causal=True, target="H200")._report
    lengths = [[each["cycles"] for each in shown.part(f"block/{k}")["timelines"]] for k in range(2)]
    assert [each["title"] for each in shown.part("block/0")["timelines"]] == [
        "recorded on an H200",
        "predicted for the H200",
    ]
    (launch,) = shown.trace.launches
    assert [own for own, _ in lengths] == [max(sum(r.cycles) for r in each.roles) for each in launch.details]


def test_the_button_replaces_what_was_on_show_and_a_page_keeps_it(own, monkeypatch):
    shown = (explorer := gemm(stages=[None]))._report
    assert all("error" not in shown.part(name) for name in ("trace", "benchmark", "block/0"))
    monkeypatch.setattr(benchmark, "call_to_measure", lambda *_: None)
    monkeypatch.setattr(report, "trace_copies", lambda *_: replace(own, identity="other"))
    assert "compiled differently" in shown.part("traced/0")["error"] and explorer.trace.is_recorded
    monkeypatch.setattr(report, "trace_copies", lambda *_: own)
    assert shown.part("traced/0") == {}
    assert shown.part("benchmark")["points"][1]["origin"] == "measured"
    assert shown.part("block/0")["timelines"][0]["title"] == "measured on an H100"
    assert json.loads(shown.part("perfetto")["text"])["traceEvents"] and not shown.has("perfetto")
    assert {"trace", "block/0"} < set(explorer._latest_data({})["configurations"][""])


@pytest.mark.gpu
def test_the_button_traces_on_a_gpu():
    explorer = te.explore(te.kernels.gemm, *[te.spec((1024, 1024), te.bfloat16)] * 3)
    assert explorer._report.part("traced/0") == {} and explorer.trace.origin.startswith("measured")
    assert len(explorer._report.part("block/0")["timelines"]) == 2


def test_the_chart_of_100_000_blocks_is_light_and_loses_none(tmp_path):
    given, blocks = made_up.document(), range(100_000)
    starts = [block // 132 * 10 for block in blocks]
    given["launches"][0] |= {
        "sms": [b % 132 for b in blocks],
        "starts": starts,
        "ends": [t + 9 for t in starts],
    }
    given["launches"][0]["ends"][500] = 99_999  # a straggler
    bars = sms_data(made_up.loaded(tmp_path, given))["bars"]
    assert len(bars) <= MOST_BARS + 132 and sum(bar[5] for bar in bars) == len(blocks)
    assert [row for row, start, length, *_ in bars if start + length == 99_999] == [500 % 132]


@pytest.mark.browser
def test_a_saved_page_draws_it_beside_the_prediction(saved, expect, monkeypatch):
    monkeypatch.setattr("tileexplore.views.explorer.report.Report._make_machine", lambda _: {})
    monkeypatch.setattr("tileexplore.views.explorer.report.Report._make_listing", lambda *_: {"error": "no"})
    view = saved(gemm(persistent=[None, False]))
    expect(view.get_by_role("button", name="recorded on an H200")).to_have_attribute("aria-pressed", "true")
    view.get_by_role("tab", name="Pipeline").click()
    expect(view.locator(".te-origin")).to_have_text(["Recorded on an H200", "Predicted for the H100"])
    expect(view.get_by_role("button", name="Trace on the GPU")).to_have_count(0)
    view.locator("rect.te-bar-mma").nth(3).click()
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("te.dot")
    rows = view.locator("rect.te-bar-mma.te-on").evaluate_all(
        "bars => bars.map((bar) => bar.getAttribute('y'))"
    )
    assert len(set(rows)) == 4  # two warpgroups, in both timelines
    view.get_by_role("button", name="All", exact=True).click()
    assert view.locator(".te-span").count() < 1200
    view.get_by_label("block", exact=True).select_option(index=1)
    expect(view.get_by_role("tabpanel")).to_contain_text("block 66 of 132")
    view.get_by_label("blocks by SM").hover(position={"x": 300, "y": 19})
    expect(view.locator(".te-readout").last).to_contain_text(re.compile(r"SM \d+ block \d+ starts at"))
    view.get_by_role("tab", name="Benchmark").click()
    expect(view.get_by_role("table", name="trail")).to_contain_text(
        re.compile("predicted, H100.*recorded, H200")
    )
    view.get_by_label("persistent", exact=True).select_option("False")
    view.get_by_role("tab", name="Pipeline").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("Predicted: ")
    expect(view).not_to_contain_text("ecorded on an H200")


@pytest.mark.browser
def test_a_trace_displays_itself_and_its_text_stays_text(page, expect, tmp_path):
    given = made_up.document() | {"configuration": "</script><img src=x>"}
    page.set_content(made_up.loaded(tmp_path, given)._repr_html_())
    expect(page.locator(".te-trace")).to_contain_text("</script><img src=x>1 µs measured on an H200")
    lines = page.get_by_role("group", name="source").locator(".te-line")
    expect(lines).to_have_text([f"60%11{made_up.LOAD}", f"10%12{made_up.DOT}", f"30%13{made_up.STORE}"])
    lines.last.click()
    expect(page.locator(".te-span.te-on")).to_have_count(2)
