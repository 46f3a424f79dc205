"""A sweep in a real JupyterLab. Its times are the cost model's, so that it runs the same with any GPU."""

import json

import pytest

pytestmark = pytest.mark.browser

CELL = """import tileexplore as te
kept = 41
sweep = te.sweep(te.kernels.gemm, sizes=[4096], BM=128, BN=range(64, 257, 16), BK=[32, 64], stages=[2, 3, 4],
                 order=range(1, 9), backend="sim")
sweep"""


def test_points_arrive_the_sweep_stops_and_a_point_opens(lab, lab_page, expect):
    first, second = lab.run(lab_page, "sweep", [CELL, "kept + 1"])
    plot = first.get_by_role("application", name="plot")
    expect(second).to_contain_text("42", timeout=120_000)  # the notebook goes on meanwhile

    def spots_beyond(count):
        more = "([el, count]) => JSON.parse(el.dataset.spots ?? '[]').length > count"
        lab_page.wait_for_function(more, arg=[plot.element_handle(), count])
        return json.loads(plot.get_attribute("data-spots"))

    arrived = spots_beyond(len(spots_beyond(0)))
    expect(first.get_by_role("progressbar")).to_be_visible()
    first.get_by_role("button", name="Stop").click()
    expect(first.locator(".te-sweep-header")).to_contain_text("stopped")
    expect(first.locator(".te-sweep-header")).to_contain_text("skipped")

    x, y, _ = spots_beyond(len(arrived) - 1)[0]
    box = plot.bounding_box()
    plot.click(position={"x": x * box["width"], "y": y * box["height"]})
    expect(first.locator(".te-explorer")).to_be_visible(timeout=60_000)
    call = first.locator(".te-sweep code").inner_text()
    for setting in call.removeprefix("gemm(..., ").removesuffix(")").split(", "):
        expect(first.locator(".te-call")).to_contain_text(setting)
