"""Browser fixtures. Tests that use them are skipped where Playwright or Chromium is missing."""

import contextlib
import functools

import pytest

from support.browser import FLAGS, PATIENCE, find_chromium, guarded_page


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running, which would trouble the notebook tests that follow.
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := find_chromium()):
        pytest.skip("needs chromium on PATH")
    api.expect.set_options(timeout=PATIENCE)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=PATIENCE)
        with contextlib.closing(browser), contextlib.ExitStack() as pages:
            # A new window costs more than most tests do, so those of a file take turns with one.
            browser.shared_page = functools.cache(lambda: pages.enter_context(guarded_page(browser)))
            yield browser


@pytest.fixture(scope="module")
def expect(browser):
    """Playwright's waiting assertions, as a fixture so that test files need not import it."""
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(browser):
    page = browser.shared_page()
    size = page.viewport_size
    yield page
    page.evaluate("() => { try { localStorage.clear(); } catch {} }")
    page.goto("about:blank")
    page.context.set_offline(False)
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(size)
    problems, page.problems = page.problems, []
    assert not problems, problems


@pytest.fixture
def saved(page, tmp_path):
    """`saved(view)` saves a view, opens the page, and returns the locator of the view in it."""

    def open_saved(view):
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return page.locator(".te-view")

    return open_saved


ECHO = """
import { greet as hello } from "./helper.js";
export function draw(root, data, host) {
  const button = document.createElement("button");
  button.textContent = hello(data.text);
  root.append(button);
}
"""


@pytest.fixture
def module(tmp_path):
    """Of a view with one button."""
    (tmp_path / "helper.js").write_text('export const greet = (text) => "</script>" + text;\n')
    (tmp_path / "helper.css").write_text("/* a comment */ .te-view button { width: 123px; }")
    (tmp_path / "echo.js").write_text(ECHO)
    return tmp_path / "echo.js"
