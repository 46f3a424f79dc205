"""A notebook's life, in a JupyterLab with its own settings: keys, edits, a busy kernel, a restart, reopening.

Starting a kernel is slow, so the tests are the steps of one day, and share one notebook.
"""

import json

import pytest

from support.browser import ROOT, Lab, click_cell, guarded_page, run_cell
from tests.views.uses import status

pytestmark = pytest.mark.browser

LIVE = ".te-view:not(:has(.te-not-live))"
SETUP = f"""import sys, time; sys.path.append({str(ROOT)!r})
from pathlib import Path
import tileexplore as te; from tests.views import samples
x = te.spec((256, 256), te.float32)
def helper(v):
    return v * 2"""
KERNEL = """@te.kernel
def scale(X, Y, *, BM=16):
    for i in te.grid(te.cdiv(X.shape[0], BM)):
        te.store(Y, (i * BM, 0), helper(te.load(X, (i * BM, 0), (BM, 64))))"""
LONG_SWEEP = """te.sweep(te.kernels.gemm, sizes=[4096], BM=128, BN=range(64, 257, 16), BK=[32, 64],
    stages=[2, 3, 4], order=range(1, 5), backend="sim")"""
MESH = """mesh = {"tp": 2}
te.show(te.distributed.spec((8, 8), te.float32, mesh, ("tp", None)))"""


class Day:
    def __init__(self, lab, page):
        self.lab, self.page = lab, page
        lab.open(page, "day")
        self.run(SETUP)
        self.run(KERNEL)
        self.explorer = self.run("explorer = te.explore(scale, x, x, BM=[16, 32, 64, 128])\nexplorer")
        self.explorer.locator(f"{LIVE} [data-figure=registers]").wait_for()

    def run(self, source):
        return run_cell(self.page, source)

    def do(self, command, **arguments):
        self.page.evaluate(
            "call => jupyterapp.commands.execute(...call).then(() => {})", [command, arguments]
        )

    def notebook(self, script, argument=None):
        """The script has `panel`, its `cells` and `argument`."""
        head = "const panel = jupyterapp.shell.currentWidget, cells = panel.content.model.sharedModel.cells"
        return self.page.evaluate(f"async (argument) => {{ {head}; {script} }}", argument)

    def run_again(self, source, edited=None):
        """The latest cell that has this source."""
        script = """const k = cells.findLastIndex((cell) => cell.source === argument[0]);
            cells[k].source = argument[1] ?? argument[0];
            panel.content.activeCellIndex = k;
            jupyterapp.commands.execute("notebook:run-cell");"""
        self.notebook(script, [source, edited])

    def until_copied(self, text):
        """Until the notebook, were it saved, would hold this."""
        script = "text => JSON.stringify(jupyterapp.shell.currentWidget.model.toJSON()).includes(text)"
        self.page.wait_for_function(script, arg=json.dumps(text)[1:-1], polling=300)


@pytest.fixture(scope="module")
def day(browser, tmp_path_factory):
    pytest.importorskip("jupyterlab")
    lab = Lab(tmp_path_factory.mktemp("lab"), plain=True)
    try:
        size = {"viewport": {"width": 900, "height": 1000}, "device_scale_factor": 2}
        with guarded_page(browser, console=False, **size) as page:
            yield Day(lab, page)
            # anywidget says this if a module takes over two seconds to load, and then runs it all the same.
            page.problems = [each for each in page.problems if "Failed to initialize model" not in each]
    finally:
        lab.stop()


def test_keys_stay_in_the_view_but_for_saving(day, expect):
    count = "return cells.length"
    before, view = day.notebook(count), day.explorer
    for place in (view.locator(".te-title").first, view.get_by_role("slider"), view.get_by_role("tab").first):
        place.click(position={"x": 5, "y": 5})
        for key in "xddbam":
            day.page.keyboard.press(key)
    assert day.notebook(count) == before
    # Its `dirty` is no sign: the view's copy may change meanwhile.
    day.notebook("panel.context.saveState.connect((_, state) => { window.saving = state; })")
    day.page.keyboard.press("Control+s")
    day.page.wait_for_function("window.saving === 'completed'")
    assert "def scale" in (day.lab.folder / "day.ipynb").read_text()


def test_a_move_is_marked_while_another_cell_runs(day, expect):
    view = day.explorer
    expect(day.run("print('busy')\nwhile not Path('go').exists(): time.sleep(0.05)")).to_contain_text("busy")
    view.get_by_role("slider", name="BM").fill("1")
    view.get_by_role("slider", name="BM").fill("2")
    expect(view.locator(".te-pending")).to_have_text("Waiting for the running cell to end…")
    expect(view.locator(".te-main")).to_have_css("opacity", "0.4")
    (day.lab.folder / "go").touch()
    expect(view.locator(".te-call")).to_contain_text("scale.compile(x, x, BM=64")
    expect(view.locator(".te-pending")).to_be_hidden()
    expect(view.locator(".te-main")).to_have_css("opacity", "1")


def test_an_edit_is_announced_and_followed_with_the_old_version_pinned(day, expect):
    view, source = day.explorer, day.explorer.get_by_role("group", name="source")
    day.run("def helper(v):\n    return v * 3")
    expect(view.locator(".te-edited")).to_contain_text("The source has changed")
    expect(source).to_contain_text("v * 2")
    view.get_by_role("button", name="Follow it").click()
    expect(source).to_contain_text("v * 3")
    expect(view.locator(".te-call")).to_contain_text("BM=64")
    view.locator(".te-edited").get_by_role("button", name="Compare").click()
    expect(view.get_by_role("tabpanel").locator(".te-line.te-removed")).to_contain_text("v * 2")
    expect(view.get_by_role("tabpanel").locator(".te-line.te-added")).to_contain_text("v * 3")


@pytest.mark.thorough
def test_a_cell_that_is_edited_and_run_again_pins_its_earlier_kernel(day, expect):
    cell = KERNEL.replace("scale", "other") + "\nte.explore(other, x, x)"
    view = day.run(cell)
    expect(view.locator(LIVE).get_by_role("button", name="Pin", exact=True)).to_be_visible()
    day.run_again(cell, cell.replace("64", "32"))
    view.locator(".te-edited").get_by_role("button", name="Compare").click()
    expect(view.get_by_role("tabpanel").locator(".te-line.te-removed")).to_contain_text("(BM, 64)")


@pytest.mark.thorough
def test_a_sweep_ends_with_its_cell_and_stops_during_a_wait(day, expect):
    cell = f"first = {LONG_SWEEP}\nfirst"
    view = day.run(cell)
    expect(view.get_by_role("progressbar")).to_be_visible()
    day.run_again(cell, f"second = {LONG_SWEEP}.wait()\nprint(first._sweep.phase, second._sweep.phase)")
    expect(view.locator(".te-sweep-header")).to_contain_text("unchecked")  # so it has had its turn
    view.get_by_role("button", name="Stop").click()
    expect(view).to_have_text("stopped stopped")


@pytest.mark.thorough
def test_a_view_is_live_again_after_a_reload_and_in_a_box_of_widgets(day, expect):
    boxed = day.run("import ipywidgets\nipywidgets.VBox([te.explore(scale, x, x, BM=[8, 24]).widget()])")
    expect(boxed.locator(LIVE)).to_be_visible()
    day.notebook("await panel.context.save()")
    day.lab.load(day.page, "day")
    for view, size in ((boxed, 24), (day.explorer, 32)):
        view.scroll_into_view_if_needed()
        view.locator(LIVE).get_by_role("slider", name="BM").fill("1")
        expect(view.locator(".te-call")).to_contain_text(f"BM={size}")
    day.until_copied("scale(X, Y, BM=32")
    day.notebook("panel.content.model.sharedModel.deleteCell(cells.length - 1)")  # the box is a true widget


def test_a_restart_ends_every_view_and_reopening_shows_what_was_last_seen(day, expect):
    page, explorer = day.page, day.explorer
    panel = day.run("te.show(samples.pitched, pitch=range(6, 40))")
    panel.locator(LIVE).get_by_role("slider", name="pitch").fill("30")
    picture, mesh = day.run("samples.im2col"), day.run(MESH)
    sweep = day.run('te.sweep(te.kernels.gemm, sizes=[4096], BM=128, BN=[64, 128], backend="sim")')
    explorer.get_by_role("slider", name="BM").fill("3")
    explorer.get_by_role("tab", name="Registers").click()
    expect(explorer.get_by_role("tabpanel")).to_contain_text("ptxas reports")
    for text in ("pitch=36", '"running":false', "scale(X, Y, BM=128", '"tab":"Registers"', '"machine":'):
        day.until_copied(text)

    def expect_as_last_seen(notice):
        for view in (explorer, panel, sweep):
            view.scroll_into_view_if_needed()
            expect(view.locator(".te-not-live")).to_contain_text(notice)
        expect(explorer.locator(".te-call")).to_contain_text("BM=128")
        expect(explorer.get_by_role("slider", name="BM")).to_be_disabled()
        expect(explorer.get_by_role("tabpanel")).to_contain_text("at the peak, on line")
        expect(panel).to_contain_text("onto 114 elements")
        panel.get_by_role("slider", name="pitch").fill("31")
        expect(panel).to_contain_text("This setting is not stored")
        panel.get_by_role("slider", name="pitch").fill("30")
        expect(sweep.locator(".te-sweep-header")).to_contain_text("done")
        expect(sweep.locator(".te-plot svg")).to_be_visible()
        click_cell(picture, "logical", 7, 5)
        expect(status(picture)).to_contain_text("element (7, 5) offset 10")
        expect(mesh.locator(".te-view")).to_contain_text("on each rank")

    day.notebook("await panel.sessionContext.restartKernel()")
    expect_as_last_seen("No longer live")

    day.notebook("await panel.context.save(); await panel.sessionContext.shutdown()")
    saved = (day.lab.folder / "day.ipynb").read_text()
    assert "widget-view" not in saved
    day.lab.load(page, "day")
    expect_as_last_seen("this is a saved copy")

    (day.lab.folder / "untrusted.ipynb").write_text(saved.replace("def helper", "def  helper"))
    day.do("docmanager:open", path="untrusted.ipynb")
    untrusted = page.locator(f"[id='{day.notebook('return panel.id')}']")
    for text in ("scale(X, Y, BM=128", "pitch=36", "The offset of each element", "BN=64 BM=128"):
        expect(untrusted.locator(".jp-RenderedHTML pre", has_text=text).first).to_be_attached()
    expect(untrusted.locator(".te-view")).to_have_count(0)
