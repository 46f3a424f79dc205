"""The first notebook, in a real JupyterLab."""

import shutil

import pytest

from tests.views.browser import ROOT

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def live(lab, lab_page):
    shutil.copy(ROOT / "notebooks" / "01_first_kernel.ipynb", lab.folder)
    lab.open(lab_page, "01_first_kernel")
    lab_page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
    lab_page.locator(".te-live .te-explorer").wait_for(timeout=120_000)
    return lab_page.locator(".te-live")


def slide(live, name, *keys):
    handle = live.locator(".widget-hslider", has_text=name).get_by_role("slider")
    for key in keys:
        handle.press(key)


def test_a_slider_changes_the_ir(live, lab_page, expect):
    expect(lab_page.locator(".jp-mod-error, [data-mime-type$='stderr']")).to_have_count(0)
    listing = live.get_by_role("group", name="Tile listing")
    expect(listing).to_contain_text("block=[128, 64, 64]")
    slide(live, "BN", "ArrowRight")
    expect(listing).to_contain_text("block=[128, 128, 64]", timeout=30_000)
    expect(live.locator("[data-figure=registers]")).to_contain_text("ptxas", timeout=60_000)
