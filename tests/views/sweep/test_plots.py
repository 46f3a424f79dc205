import json
import sys
import threading
from dataclasses import replace

import pytest

import tileexplore as te
from support.browser import guarded_page
from tests.bench.kernels import arrays, double
from tests.bench.samples import PROBLEM, results, timed
from tests.views.sweep.samples import made_up
from tileexplore.views.sweep.figures import comparison


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_plots_hold_the_results_own_numbers():
    view = made_up().show()
    lines = {line.get_label(): line for line in view.figure("configurations", problem=0).axes[0].lines}
    speeds = [PROBLEM.flops / 1e6 / micro for micro in (10, 11, 18, 19)]
    assert lines["measured on Test GPU"].get_ydata() == pytest.approx(speeds)
    heat = view.figure("heat map", "stages", "BN", problem=0).axes[0]
    assert heat.collections[0].get_array()[:2].ravel().tolist() == pytest.approx(speeds)
    assert "wrong" in [text.get_text() for text in heat.texts]
    roof = view.figure("roofline")
    assert "device copy, 1000 GB/s, measured" in legend(roof)
    assert roof.axes[0].lines[0].get_xdata()[0] == pytest.approx(PROBLEM.flops / PROBLEM.bytes_moved)


def test_either_axis_of_a_heat_map_may_be_chosen_alone():
    axes = made_up().show().figure("heat map", y="BN").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("stages", "BN")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "warps"}, "x must be one of 'BN', 'stages'"),
        ({"x": "BN", "y": "BN"}, "both are 'BN'"),
        ({"problem": 2}, "problem must be an integer from -2 to 1"),
        ({"problem": "M=512"}, "problem must be an integer"),
    ],
)
def test_bad_figures(options, message):
    with pytest.raises(te.ArgumentError, match=message):
        made_up().show().figure("heat map", **options)


def test_with_no_gpu_nothing_is_called_measured():
    space = {"BM": 128, "BN": [128, 256], "stages": [3, 4]}
    view = te.sweep(te.kernels.gemm, sizes=[256, 8192], **space, backend="sim")
    for plot in ("configurations", "size", "roofline"):
        labels = " ".join(legend(view.figure(plot)))
        assert "predicted" in labels and "measured" not in labels and "not checked" in labels
    assert "predicted" in view.figure("heat map").axes[0].get_title("left")
    explorer = view.explore(view.results.ranked(view.results.problems[0])[-1])
    assert explorer.compiled.example[0].shape == (256, 256)
    with pytest.raises(te.ArgumentError, match="got int"):
        view.explore(3)


def test_a_function_makes_the_arguments_of_each_size():
    view = te.sweep(double, arrays, sizes=[64, 256], BLOCK=[32], backend="sim")
    assert [(p.size, p.bytes_moved) for p in view.results.problems] == [(64, 512), (256, 2048)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sizes": [4]}, "sizes needs specs with named extents"),
        ({"sizes": 4}, "sizes must list"),
        ({"baselines": [abs]}, "baselines must map names"),
        ({"baselines": {"a": 1}}, "must be callable"),
        ({"rounds": 1}, "rounds must be"),
        ({"target": ["sm_80", "sm_90"]}, "target cannot"),
    ],
)
def test_bad_requests(settings, message):
    with pytest.raises(te.ArgumentError, match=message):
        te.sweep(double, *arrays(), **settings)


def test_what_cannot_reach_the_worker_is_refused_at_once():
    pytest.importorskip("cloudpickle")
    lock = threading.Lock()
    with pytest.raises(te.ArgumentError, match=r"the baseline 'a' cannot be sent.*lock"):
        te.sweep(double, *arrays(), baselines={"a": lambda x: lock})


def test_a_point_of_an_autotuned_kernel_opens_as_it_was_swept():
    kernel = te.kernel.autotune(double, space={"BLOCK": [256, 512], "warps": [1, 2]})
    view = te.sweep(kernel, *arrays(), BLOCK=[64, 128], backend="sim")
    for point, candidate in zip(view.results.points, view._sweep.cases[0].candidates, strict=True):
        explorer = view.explore(point)
        assert explorer.compiled.inspect_ir() == candidate.compiled.inspect_ir()
        assert "warps=None" in explorer.record()["call"]  # or the pasted call would tune it


def test_sizes_are_named_by_what_differs():
    found = made_up()
    labels = {each: f"A[16, {k}] B[8, 8], float32" for k, each in enumerate(found.problems)}
    points = [
        replace(p, problem=replace(p.problem, label=labels[p.problem], size=None)) for p in found.points
    ]
    axes = replace(found, points=points).show().figure("size").axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["A[16, 0]", "A[16, 1]"]


def test_a_comparison_plots_a_kernel_that_now_fails():
    old = made_up()
    broken = replace(old.points[0], status="failed", note="it hung", samples=())
    figure = comparison(te.bench.compare_results(old, replace(old, points=[broken, *old.points[1:]]))).figure
    assert len(figure.axes[0].get_yticks()) == 8
    assert figure.axes[1].texts[0].get_text() == "now failed: regression"


@pytest.mark.browser
def test_a_click_opens_the_point_in_the_ring_and_all_of_a_cell_answers(browser, expect, tmp_path):
    points = [timed(10 + k / 1000, BN=k) for k in range(900)]
    results(*points).show().save(tmp_path / "crowded.html")
    made_up().show().save(tmp_path / "few.html")
    with guarded_page(browser, device_scale_factor=2) as page:
        page.goto((tmp_path / "crowded.html").as_uri())
        plot, facts = page.get_by_role("application"), page.get_by_role("status")
        box = plot.bounding_box()
        for x, y, _ in json.loads(plot.get_attribute("data-spots"))[400:404]:
            page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
            label = facts.locator("b").first.inner_text()
            expect(page.locator("code")).to_contain_text(label.replace(" ", ", ") + ")")

        page.goto((tmp_path / "few.html").as_uri())
        page.get_by_role("button", name="heat map").click()
        box, spots = plot.bounding_box(), json.loads(plot.get_attribute("data-spots"))
        (left, second, _), (top, bottom) = (sorted({spot[k] for spot in spots}) for k in (0, 1))
        x, y = left + 0.47 * (second - left), bottom + 0.47 * (bottom - top)
        page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
        expect(page.locator("code")).to_contain_text("BN=64, stages=2")


@pytest.mark.gpu
def test_frames_follow_a_sweep_on_the_gpu_with_no_widget_library(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    a, b, c = torch.randn(3, 2048, 2048, device="cuda", dtype=torch.bfloat16)
    view = te.sweep(te.kernels.gemm, a, b, c, BN=[64, 128, 256], stages=[2, 3, 4], wait=False)
    frames, ended = [], threading.Event()
    view._watch(lambda frame: (frames.append(frame), frame["progress"]["running"] or ended.set()))
    assert ended.wait(120) and not frames[-1]["error"]
    assert len({len(frame["spots"]) for frame in frames}) > 1 and frames[-1]["counts"] == [["ok", 9]]
    assert "cuBLAS, measured" in legend(view.figure("configurations"))
    assert (
        view.results.best.measured
        > view.results.problems[0].flops / view.results.ceilings["flops_per_second"] / 1.3
    )
