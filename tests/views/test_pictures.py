"""Hover and click in each picture, in a saved page and live in JupyterLab."""

import re

import numpy as np
import pytest

import tileexplore as te
from tests.views import samples
from tests.views.browser import ROOT, cell_color, cell_position, click_cell, grid, hover_cell
from tileexplore import layout as tl
from tileexplore.views.bundle import STATIC
from tileexplore.views.view import View

pytestmark = pytest.mark.browser


def status(root):
    return root.get_by_role("status")


def node_value(root, name):
    return root.locator(f'[data-node="{name}"] .te-now')


def use_distribution(root, expect):
    hover_cell(root, "tile", 70, 229)
    expect(status(root)).to_have_text("element (70, 229) thread 73 warp 1 lane 9 register 109 y (1, 2, 3, 1)")
    expect(node_value(root, "y2")).to_have_text("3")
    expect(root.locator(".te-lens:visible")).to_have_count(1)
    mine, other = (cell_color(root, "tile", 2, col) for col in (2, 10))
    assert mine == other
    click_cell(root, "threads", 0, 0)
    expect(status(root)).to_have_text("thread 0 warp 0 lane 0 holds 256 elements")
    assert cell_color(root, "tile", 2, 2) == mine != cell_color(root, "tile", 2, 10)
    root.get_by_role("button", name="register").click()
    assert cell_color(root, "tile", 194, 194) != mine


def use_descriptor(root, expect):
    hover_cell(root, "logical", 7, 5)
    expect(status(root)).to_contain_text("element (7, 5) offset 10 shared with (1, 8) (2, 7)")
    for hidden, value in enumerate(samples.im2col.calculate_hidden_index([7, 5])):
        expect(node_value(root, hidden)).to_have_text(str(value))
    hover_cell(root, "logical", 0, 1)
    expect(status(root)).to_contain_text("is padding")
    expect(root.locator(".te-flagged")).to_have_count(1)
    click_cell(root, "memory", 0, 6)
    root.locator(".te-title").hover()
    expect(status(root)).to_have_text("offset 6 not reached")
    expect(root.locator("math mfrac").first).to_be_visible()


def use_window(root, expect):
    click_cell(root, "tensor", 7, 6)
    expect(status(root)).to_have_text("element (7, 6) offset 146 value 1146 thread 5 register 2 access 1")
    canvas = grid(root, "tensor")
    canvas.page.mouse.down()
    canvas.hover(position=cell_position(canvas, 9, 9))
    canvas.page.mouse.up()
    root.get_by_role("button", name="Back").click()
    expect(status(root)).to_have_text(
        "origin (4, 7) access 0 thread 5 registers 0 1 elements (5, 9) (5, 10) offset 109"
    )
    hover_cell(root, "tensor", 0, 21)
    expect(status(root)).to_contain_text("value 1021 is outside the tensor, yet reads memory")


def use_sweep(root, expect):
    hover_cell(root, "tile", 5, 3)
    expect(status(root)).to_have_text("element (5, 3) thread 5 register 3 call 1")
    root.get_by_role("button", name="Next").click()
    expect(status(root)).to_have_text("call 1 thread 0 registers 1 3 elements (0, 1) (4, 1)")


def use_curve(root, expect):
    click_cell(root, "curve", 5, 9)
    expect(status(root)).to_have_text("element (5, 9) access 21 starts at (5, 8) next step (0, -4)")
    root.get_by_role("button", name="Play").click()
    expect(status(root)).to_have_text("access 23 starts at (5, 0)")


def use_panel(root, expect):
    root.get_by_role("slider", name="pitch").fill("30")  # beyond what a notebook's HTML stores
    expect(root).to_contain_text("onto 114 elements")
    click_cell(root, "logical", 2, 1)
    expect(status(root)).to_have_text("element (2, 1) offset 73")


USES = {
    "samples.rmsnorm": use_distribution,
    "samples.im2col": use_descriptor,
    "samples.window": use_window,
    "samples.sweep": use_sweep,
    "samples.curve": use_curve,
    "te.show(samples.pitched, pitch=range(6, 40))": use_panel,
}


@pytest.mark.parametrize("source", USES)
def test_saved(source, saved, expect):
    root = saved(te.show(eval(source)))
    USES[source](root, expect)
    assert root.evaluate("root => root.scrollWidth") <= 900


@pytest.fixture(scope="module")
def outputs(lab, lab_page):
    setup = f"import sys; sys.path.append({str(ROOT)!r})\n"
    setup += "import tileexplore as te; from tests.views import samples"
    stored = "import IPython; IPython.display.HTML(te.show(samples.im2col).html())"
    sources = [setup, *USES, stored]
    return dict(zip([*sources[:-1], "stored"], lab.run(lab_page, "layouts", sources), strict=True))


@pytest.mark.parametrize("source", USES)
def test_live(source, outputs, expect):
    USES[source](outputs[source].locator(".lm-Widget:not(.jp-RenderedHTML) > .te-view"), expect)


def test_html_works_in_jupyterlab_without_a_widget(outputs, expect):
    use_descriptor(outputs["stored"].locator(".te-view"), expect)


def test_live_keys_stay_in_the_picture_and_the_theme_is_followed(outputs, lab, lab_page, expect):
    root = outputs["samples.im2col"].locator(".te-view")
    lab_page.mouse.move(0, 0)
    for key in ["ArrowDown"] * 3 + ["ArrowRight"] * 4:
        grid(root, "logical").press(key)
    expect(status(root)).to_contain_text("element (2, 4) offset 2")
    assert min(cell_color(root, "memory", 0, 7)[:3]) > 200
    lab.set_theme(lab_page, dark=True)
    expect(root).to_have_attribute("data-theme", "dark")
    assert max(cell_color(root, "memory", 0, 7)[:3]) < 80
    lab.set_theme(lab_page, dark=False)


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
    root.get_by_role("slider", name="origin x1").fill("13")
    expect(status(root)).to_contain_text("crosses padding")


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
