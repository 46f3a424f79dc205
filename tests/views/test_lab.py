"""Every live view, in a real JupyterLab. They share one server, page and kernel, which are slow to start."""

import json
import shutil
import urllib.error
import urllib.request

import pytest

from support.browser import ROOT, Lab, cell_color, click_cell, grid, guarded_page, run_cell
from tests.views.uses import USES, status

pytestmark = pytest.mark.browser

SETUP = f"""import sys; sys.path.append({str(ROOT)!r})
import tileexplore as te; from tests.views import samples
"""
# Its times are the time model's, so that it runs the same with any GPU.
SWEEP = """kept = 41
te.sweep(te.kernels.gemm, sizes=[4096], BM=128, BN=range(64, 257, 16), BK=[32, 64], stages=[2, 3, 4],
         order=range(1, 9), backend="sim")"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    pytest.importorskip("jupyterlab")
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()


@pytest.fixture(scope="module")
def lab_page(browser, lab):
    """With the first lesson open. JupyterLab logs errors of its own, so only uncaught ones fail the test."""
    import nbformat

    shutil.copy(ROOT / "notebooks" / "course.py", lab.folder)
    cells = nbformat.read(ROOT / "notebooks" / "01_first_kernel.ipynb", as_version=4).cells
    code = [nbformat.v4.new_code_cell(cell.source) for cell in cells if cell.cell_type == "code"]
    with guarded_page(browser, console=False, viewport={"width": 1100, "height": 1300}) as page:
        lab.open(page, "lesson", code)
        yield page
        # anywidget says this if a module takes over two seconds to load, and then runs it all the same.
        page.problems = [each for each in page.problems if "Failed to initialize model" not in each]


@pytest.fixture
def run(lab_page):
    """Runs a cell below the lesson's, and gives its output. The cell goes when the test ends."""
    model = lab_page.evaluate_handle("jupyterapp.shell.currentWidget.content.model.sharedModel")
    count = model.evaluate("model => model.cells.length")
    yield lambda source: run_cell(lab_page, SETUP + source)
    model.evaluate("(model, count) => model.deleteCellRange(count, model.cells.length)", count)


def test_the_server_is_private_and_loads_the_extension(run, lab, lab_page, expect):
    expect(run("'tileexplore' in get_ipython().extension_manager.loaded")).to_contain_text("True")
    assert not lab_page.evaluate(
        "jupyterapp.isPluginActivated('@jupyterlab/apputils-extension:announcements')"
    )
    assert lab.info["hostname"] == "127.0.0.1"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(lab.info["url"] + "api/contents")


@pytest.mark.parametrize("source", USES)
def test_a_picture_answers_the_pointer(source, run, expect):
    """The panel's slider goes to a setting that only Python can give."""
    USES[source](run(source).locator(".te-view:not(:has(.te-not-live))"), expect)


def test_keys_stay_in_the_picture_and_the_theme_is_followed(run, lab, lab_page, expect):
    root = run("samples.im2col").locator(".te-view")
    lab_page.mouse.move(0, 0)
    for key in ["ArrowDown"] * 3 + ["ArrowRight"] * 4:
        grid(root, "logical").press(key)
    expect(status(root)).to_contain_text("element (2, 4) offset 2")
    assert min(cell_color(root, "memory", 0, 7)[:3]) > 200
    lab.set_theme(lab_page, dark=True)
    expect(root).to_have_attribute("data-theme", "dark")
    assert max(cell_color(root, "memory", 0, 7)[:3]) < 80


def test_points_arrive_the_sweep_stops_and_a_point_opens(run, lab_page, expect):
    first, second = run(SWEEP), run("kept + 1")
    plot = first.locator(".te-view:not(:has(.te-not-live))").get_by_role("application", name="plot")
    expect(second).to_contain_text("42")  # the notebook goes on meanwhile

    def spots_beyond(count):
        more = "([el, count]) => JSON.parse(el.dataset.spots ?? '[]').length > count"
        lab_page.wait_for_function(more, arg=[plot.element_handle(), count], polling=100)
        return json.loads(plot.get_attribute("data-spots"))

    arrived = spots_beyond(len(spots_beyond(0)))
    expect(first.get_by_role("progressbar")).to_be_visible()
    first.get_by_role("button", name="Stop").click()
    expect(first.locator(".te-sweep-header")).to_contain_text("stopped")
    expect(first.locator(".te-sweep-header")).to_contain_text("skipped")

    x, y, _ = spots_beyond(len(arrived) - 1)[0]
    box = plot.bounding_box()
    plot.click(position={"x": x * box["width"], "y": y * box["height"]})
    expect(first.locator(".te-explorer")).to_be_visible()
    call = first.locator(".te-sweep code").inner_text()
    for setting in call.removeprefix("gemm(..., ").removesuffix(")").split(", "):
        expect(first.locator(".te-call")).to_contain_text(setting)


TRACING = """from dataclasses import replace
from unittest.mock import patch
from benchmarks import traces
own = replace(te.bench.recorded_trace(traces.compiled("gemm_tail")), is_recorded=False)
patch("tileexplore.views.explorer.native.benchmark.call_to_measure").start()
patch("tileexplore.views.explorer.native.report.trace_copies", return_value=own).start()
te.show(traces.compiled("gemm_tail"))"""


def test_a_new_trace_reaches_every_view_and_saves_for_perfetto(run, lab_page, expect):
    """A recorded trace stands in for the GPU's."""
    view = run(TRACING).locator(".te-explorer:not(:has(.te-not-live))")
    view.get_by_role("tab", name="Pipeline").click()
    view.get_by_role("button", name="Trace on the GPU").click()
    expect(view.locator(".te-origin").first).to_have_text("Measured on an H200")
    expect(view.get_by_label("verdict")).to_contain_text("measured on an H200")
    expect(view).not_to_contain_text("ecorded on an H200")
    with lab_page.expect_download() as download:
        view.get_by_role("button", name="Save for Perfetto").click()
    assert json.loads(download.value.path().read_text())["traceEvents"]
    expect(run("patch.stopall(); 'done'")).to_contain_text("done")


@pytest.fixture(scope="module")
def live(lab_page):
    """The lesson's explorer, once all its cells have run."""
    lab_page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
    live = lab_page.locator(".te-explorer:not(:has(.te-not-live))")
    live.wait_for()
    return live


def slide(live, name, *keys):
    handle = live.get_by_role("slider", name=name)
    for key in keys:
        handle.press(key)


def test_a_slider_changes_the_ir(live, lab_page, expect):
    expect(lab_page.locator(".jp-mod-error, [data-mime-type$='stderr']")).to_have_count(0)
    listing = live.get_by_role("group", name="Tile listing")
    expect(listing).to_contain_text("block=[128, 64, 64]")
    slide(live, "BN", "ArrowRight")
    expect(listing).to_contain_text("block=[128, 128, 64]")
    expect(live.locator("[data-figure=registers]")).to_contain_text("ptxas")


def test_apply_fix_moves_the_control_and_clears_the_conflict(live, expect):
    finding = live.locator("[data-code=bank-conflict]")
    finding.locator(".te-message").click()
    expect(live.locator(".te-waits")).to_have_count(28)
    expect(live.get_by_role("group", name="its SASS")).to_contain_text("STSM")
    finding.get_by_role("button", name="Apply fix").first.click()
    expect(finding).to_have_count(0)
    expect(live.get_by_label("swizzle")).to_have_value("xor")
    expect(live.locator(".te-word:not(.te-waits)")).to_have_count(32)


def test_an_impossible_configuration_is_explained_and_the_explorer_goes_on(live, expect):
    slide(live, "BN", "End")
    slide(live, "stages", "End")
    error = live.locator("[data-code=shared-memory]")
    expect(error).to_contain_text("bytes of shared memory")
    slide(live, "stages", "Home")
    expect(live.locator(".te-call")).to_contain_text("BN=256, BK=64, stages=2")
    expect(error).to_have_count(0)


def test_a_wrong_element_leads_to_its_block_line_iteration_and_thread(run, expect):
    source = "from tests.views.explorer.tabs.test_values import wrong_product\nwrong_product()"
    view = run(source).locator(".te-explorer:not(:has(.te-not-live))")
    panel, selection = view.get_by_role("tabpanel"), view.get_by_role("status", name="selection")
    click_cell(view, "errors", 48, 20)
    expect(panel).to_contain_text("block 3, 1. C[9")
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("te.store")
    view.get_by_role("group", name="source").locator(".te-line", has_text="a = te.load").click()
    iteration = view.get_by_role("slider", name="iteration")
    expect(iteration).to_have_attribute("aria-valuetext", "2: k = 64")  # it never reaches k = 96
    slide(view, "block i", "Home")
    expect(iteration).to_have_attribute("aria-valuetext", "3: k = 96")
    view.get_by_role("table", name="values").get_by_text("total", exact=True).last.click()
    expect(panel.locator(".te-caption").last).to_contain_text("total")
    click_cell(view, "values", 31, 31)
    expect(selection).to_contain_text("element (31, 31) thread 127")
    slide(view, "warps", "End")
    expect(panel).to_contain_text("thread 63")
