"""The explorer's Fusion tab, in a saved page."""

import numpy as np
import pytest

import tileexplore as te
from tests.views.conftest import browser, expect, page  # noqa: F401


@te.kernel
def three_steps(X, T, U, Y):
    for i in te.grid(te.cdiv(X.shape[0], 128)):
        te.store(T, (i * 128,), te.load(X, (i * 128,), (128,)) * 2)
    for i in te.grid(te.cdiv(U.shape[0], 128)):
        te.store(U, (i * 128,), te.load(T, (i * 128,), (128,)) + 1)
    for n in te.grid(te.cdiv(X.shape[0], 128)):
        te.store(Y, (n * 128,), te.load(U, (n * 128 + 1,), (128,)))


@pytest.mark.browser
def test_the_tab_shows_groups_costs_and_reasons(page, expect, tmp_path):  # noqa: F811
    path = tmp_path / "fusion.html"
    te.explore(three_steps, *np.zeros((4, 256), np.float32), fuse=[None, False]).save(path)
    page.goto(path.as_uri())
    view = page.locator(".te-explorer")
    view.get_by_role("tab", name="Fusion").click()
    expect(view.get_by_role("group", name="fused").locator(".te-nest")).to_have_count(2)
    expect(view.locator(".te-arc")).to_have_count(2)
    expect(view.get_by_role("tabpanel")).to_contain_text("cdiv(X.shape[0], 128) == cdiv(U.shape[0], 128)")
    write_cut = view.get_by_role("table", name="costs").locator("tr", has_text="write cut")
    expect(write_cut.locator(".te-number")).to_have_text(["2 KiB", "1 KiB"])
    expect(view.get_by_role("table", name="pairs that stay apart")).to_contain_text("reads cells of U")
    expect(view.get_by_role("table", name="loads that are gone").locator(".te-name")).to_have_text("T")
    view.get_by_role("group", name="alone").click()
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("for n in")
    view.get_by_label("fuse", exact=True).select_option("False")
    expect(view.get_by_role("tabpanel")).to_contain_text("Fusion is off")
