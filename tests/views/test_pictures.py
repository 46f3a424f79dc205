"""Hover and click in each picture, in a saved page. test_lab.py has them live."""

import re

import numpy as np
import pytest

import tileexplore as te
from support.browser import cell_color, cell_position, click_cell, grid, guarded_page, hover_cell
from tests.analysis.reading import thorough_but
from tests.views import samples
from tests.views.mesh.kernels import SINGLE, last_two_wait, problem, spread
from tests.views.sweep.samples import HOSTILE, made_up
from tests.views.uses import USES, status
from tileexplore import distributed as dist
from tileexplore import layout as tl
from tileexplore.linear.digits import Digit, Layout
from tileexplore.views.bundle import STATIC
from tileexplore.views.view import View

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("source", USES)
def test_saved(source, saved, expect):
    root = saved(te.show(eval(source)))
    USES[source](root, expect)
    assert root.evaluate("root => root.scrollWidth") <= 900


def test_every_object_draws_and_answers_the_keyboard(page):
    page.set_content("".join(te.show(obj).html() for obj in samples.EVERYTHING.values()))
    script = """root => {
        for (const slider of root.querySelectorAll("input")) {
            slider.value = slider.max;
            slider.dispatchEvent(new Event("input"));
        }
        for (const canvas of root.querySelectorAll(".te-top")) {
            const press = (key) => canvas.dispatchEvent(new KeyboardEvent("keydown", {key}));
            ["ArrowDown", "Enter"].forEach(press);
        }
        return [root.querySelector(".te-top").dataset.width > 0, root.innerText];
    }"""
    for name, root in zip(samples.EVERYTHING, page.locator(".te-view").all(), strict=True):
        painted, text = root.evaluate(script)
        assert painted and not re.search("undefined|NaN|null|false", text), (name, text)
        assert not page.problems, name


@pytest.fixture(scope="module")
def narrow(browser):
    """JupyterLab leaves an output about 700 px of a 900 px window. The display is a 2x one."""
    with guarded_page(browser, viewport={"width": 700, "height": 1200}, device_scale_factor=2) as page:
        yield page


@pytest.mark.parametrize("name", thorough_but([*samples.EVERYTHING, "mesh"], "encoding", "window"))
def test_in_a_narrow_notebook_no_grid_moves_under_the_pointer(narrow, name):
    obj = spread.compile(*problem(12)) if name == "mesh" else samples.EVERYTHING[name]
    narrow.set_content(te.show(obj).html())
    root = narrow.locator(".te-view")
    top = "canvas => canvas.getBoundingClientRect().top + scrollY"
    for canvas in root.locator(".te-top").all():
        at, before = cell_position(canvas, 0, 0), canvas.evaluate(top)
        canvas.click(position=at)
        assert canvas.evaluate(top) == before, canvas.get_attribute("aria-label")
    assert root.evaluate("root => root.scrollWidth <= root.clientWidth")


def test_owners_of_a_replicated_element(saved, expect):
    root = saved(te.show(samples.replicated))
    for element in [(0, 0), (4, 1), (5, 2)]:
        owners = samples.replicated.calculate_owners(element)
        first, *others = (int(np.ravel_multi_index(p, (4, 4))) for p, _ in owners)
        hover_cell(root, "tile", *element)
        expect(status(root)).to_contain_text(f"thread {first} ")
        expect(status(root)).to_contain_text(f"y {tuple(owners[0][1])} also in threads {str(others)[1:-1]}")


def test_slices_and_parts_of_large_objects(saved, expect):
    root = saved(te.show(samples.patches))
    root.get_by_role("group", name="rows").get_by_role("button", name="x0").click()
    root.get_by_role("slider", name="x1").fill("4")
    root.get_by_role("slider", name="x2").fill("1")
    hover_cell(root, "logical", 3, 2)
    expect(status(root)).to_contain_text(
        f"(3, 4, 1, 2) offset {samples.patches.calculate_offset([3, 4, 1, 2])}"
    )
    root = saved(te.show(samples.huge))
    root.get_by_role("slider", name="x1").fill("15")
    expect(root).to_contain_text("showing x0 0–255, x1 3840–4095 of 4096×4096")
    hover_cell(root, "tile", 9, 6)
    expect(status(root)).to_contain_text("element (9, 3846) thread 9 ")


def test_gather_shows_the_elements_that_are_loaded(saved, expect):
    root = saved(te.show(samples.gather))
    hover_cell(root, "registers", 1, 1)
    expect(status(root)).to_contain_text(f"value {samples.gather.load().get_element([1, 1]):.0f} thread 0")


def test_a_vector_that_crosses_padding_is_pointed_out(saved, expect):
    view = tl.pad_tensor_view(samples.matrix, [8, 8], [True, True])
    root = saved(te.show(tl.make_tile_window(view, [8, 8], [0, 12], samples.small), thread=3))
    expect(status(root)).to_contain_text("elements (0, 18) (0, 19)")
    expect(status(root)).not_to_contain_text("crosses padding")
    root.get_by_role("slider", name="origin x1").fill(str(2 + 13))
    expect(status(root)).to_contain_text("crosses padding")


@pytest.mark.parametrize("side", [16, 4096])
def test_a_window_can_be_dragged_over_any_edge_and_what_strays_stays_marked(saved, expect, side):
    view = tl.make_naive_tensor_view_packed(np.zeros(side * side, np.int8), [side, side], 2)
    root = saved(te.show(tl.make_tile_window(view, [8, 8], [0, 0], samples.small)))
    canvas = grid(root, "tensor")
    canvas.hover(position=cell_position(canvas, 3, 3))
    root.page.mouse.down()
    canvas.hover(position=cell_position(canvas, 4, 1))
    root.page.mouse.up()
    root.locator(".te-title").hover()
    expect(status(root)).to_contain_text("origin (1, -2)")
    purple = (168, 80, 138, 255)
    assert cell_color(root, "tensor", 7, 1) == purple != cell_color(root, "tensor", 7, 6)
    if side > 16:
        root.get_by_role("button", name="last corner").click()
    for name in ("origin x0", "origin x1"):
        root.get_by_role("slider", name=name).press("End")
    expect(status(root)).to_contain_text(f"origin ({side - 6}, {side - 6})")


@pytest.mark.parametrize(
    ("make", "name", "before", "after"),
    [
        (lambda n: samples.pitched(n), "logical", "element (2, 1) offset 17", "element (2, 1) offset 33"),
        (lambda n: tl.wgmma_accumulator_distribution(n), "tile", "(2, 1) thread 8", "(2, 1) thread 8"),
        (lambda n: tl.SpaceFillingCurve([4, n], [0, 1], [1, 1]), "curve", "access 17", "access 17"),
    ],
)
def test_a_slider_keeps_what_was_picked(saved, expect, make, name, before, after):
    root = saved(te.show(make, n=[8, 16]))
    click_cell(root, name, 2, 1)
    expect(status(root)).to_contain_text(before)
    root.get_by_role("slider", name="n", exact=True).fill("1")
    root.locator(".te-title").first.hover()
    expect(status(root)).to_contain_text(after)


def test_a_staged_layout_opens_on_a_whole_stage(saved, expect):
    root = saved(te.show(samples.EVERYTHING["staged"]))
    root.get_by_role("slider", name="x2").fill("2")
    hover_cell(root, "logical", 127, 63)
    expect(status(root)).to_contain_text("element (127, 63, 2) offset 24519 bank 3")


def test_a_notebooks_html_states_its_cap(page, expect):
    page.set_content(te.show(samples.pitched, pitch=range(6, 40)).html())
    expect(page.locator(".te-view")).to_contain_text("stores 16 of the 34 settings")
    page.get_by_role("slider", name="pitch").fill("30")
    expect(page.get_by_role("alert")).to_contain_text("not stored in the page")


def test_pictures_as_components(saved, page, tmp_path, expect):
    (tmp_path / "static").symlink_to(STATIC)
    (tmp_path / "pair.js").write_text("""
import { drawDescriptor } from "./static/descriptor.js";
import { drawDistribution } from "./static/distribution.js";
export function draw(root, [tile, memory]) {
  const box = () => root.appendChild(document.createElement("div"));
  const first = drawDistribution(box(), tile, { onSelect: (picked) => second.select(picked) });
  const second = drawDescriptor(box(), memory, { onSelect: (picked) => first.select(picked) });
}""")
    title = "</script><b>größe</b>"
    data = [te.show(samples.small, title=title).data, te.show(samples.swizzled, element_bytes=2).data]
    root = saved(View(tmp_path / "pair.js", data, "pair"))
    expect(root).to_contain_text(title)
    click_cell(root, "tile", 3, 5)
    expect(status(root).last).to_have_text("element (3, 5) offset 221 bank 14")
    click_cell(root, "memory", 1, 8)
    expect(status(root).first).to_contain_text("element (1, 0) thread 4")


@pytest.mark.parametrize("shape", [(1, 1024), (1024, 1)])
def test_a_tile_of_one_row_or_column_is_folded(saved, expect, shape):
    axis = shape.index(1024)
    element = tuple(5 * 32 + 9 if n > 1 else 0 for n in shape)
    layout = Layout([Digit("reg", 32, axis, 1), Digit("lane", 32, axis, 32)])
    root = saved(te.show(layout, shape=shape))
    hover_cell(root, "tile", 5, 9)
    expect(status(root)).to_contain_text(f"element {element} thread 5 lane 5 register 9")
    root = saved(te.show(tl.make_naive_tensor_descriptor_packed(shape)))
    hover_cell(root, "logical", 5, 9)
    expect(status(root)).to_have_text(f"element {element} offset 169")


def test_saved_page_keeps_text_as_text_and_follows_the_system_theme(module, saved, page, expect):
    root = saved(View(module, {"text": samples.AWKWARD}, samples.AWKWARD))
    assert root.locator("button").text_content() == "</script>" + samples.AWKWARD
    assert page.title().strip() == samples.AWKWARD.strip()
    expect(root.locator("button")).to_have_css("width", "123px")
    expect(root).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", "rgb(22, 25, 29)")


def test_the_same_view_twice_in_a_page(module, page):
    page.set_content(View(module, {"text": "a"}, "echo").html() * 2)
    assert page.locator(".te-view button").count() == 2


def test_a_saved_sweep_answers_offline_and_keeps_text_as_text(saved, expect):
    view = saved(made_up().show())
    expect(view.get_by_role("table", name="faults")).to_contain_text(HOSTILE)
    for name in ("configurations", "roofline", "heat map"):
        view.get_by_role("button", name=name).click()
    plot = view.get_by_role("application", name="plot")
    plot.press("ArrowRight")
    expect(view.get_by_role("status")).to_contain_text("BN=64 stages=2 measured 10.0 µs")
    plot.press("Enter")
    expect(view.locator("code")).to_have_text("gemm(..., BN=64, stages=2)")
    assert view.locator("img").count() == 0


def test_one_selection_links_the_parts_of_a_mesh(saved, expect):
    shown = saved(te.show(spread.compile(*problem(4)), scaling=problem))
    arrows, lines = shown.get_by_label("timeline").locator(".te-mesh-arrow"), shown.locator(".te-mesh-line")
    expect(arrows).to_have_count(8)
    click_cell(shown, "traffic", 3, 1)
    expect(arrows).to_have_count(2)  # the data, and its signal
    expect(shown.locator(".te-mesh-lit")).to_have_count(2)
    expect(lines.first).to_contain_text("<img src=x>4.01 kB")
    hover_cell(shown, "written by", 3, 0)
    expect(shown).to_contain_text("Y[3, 0:1000] on rank 1 is written by rank 3")
    shown.page.keyboard.press("Escape")
    expect(arrows).to_have_count(8)
    shown.get_by_label("timeline").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        shown.page.keyboard.press(key)
    expect(shown).to_contain_text("launching a grid of 2 tiles")
    expect(shown).to_contain_text("Arrows into rank 2")
    expect(shown.get_by_label("predicted scaling")).to_contain_text("<b>not</b> sixteen")

    stuck = saved(te.show(spread.compile(*problem(3), COUNT=2)))
    expect(stuck).to_contain_text("for F[0] >= 4, which holds 2. No rank would ever change that")
    expect(stuck.locator(".te-mesh-stuck")).to_have_count(3)

    twelve = saved(te.show(last_two_wait.compile(*problem(12))))
    expect(twelve.get_by_role("listitem").filter(has_text="It needs")).to_contain_text(["Rank 10", "Rank 11"])
    expect(twelve).to_contain_text("Held up by that: ranks 0")
    expect(twelve.locator(".te-mesh-stuck")).to_have_count(2)

    parts = saved(te.show(dist.spec((8, 4), SINGLE, (2, 2), ("y", None)), title="<i>W</i>"))
    hover_cell(parts, "parts", 1, 0)
    expect(parts).to_contain_text("<i>W</i>[8:16, 0:4] is held by ranks 1, 3")
