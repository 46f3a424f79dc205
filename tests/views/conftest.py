"""Browser fixtures. Tests that use them are skipped where Playwright or Chromium is missing."""

import pytest

from tests.views.browser import FLAGS, Lab, find_chromium, guarded_page


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running, which would trouble the notebook tests that follow.
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := find_chromium()):
        pytest.skip("needs chromium on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def expect(browser):
    """Playwright's waiting assertions, as a fixture so that test files need not import it."""
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(browser):
    with guarded_page(browser) as page:
        yield page


@pytest.fixture
def saved(page, tmp_path):
    """`saved(view)` saves a view, opens the page, and returns the locator of the view in it."""

    def open_saved(view):
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return page.locator(".te-view")

    return open_saved


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    pytest.importorskip("jupyterlab")
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()


@pytest.fixture(scope="module")
def lab_page(browser, lab):
    """A page for `lab.run`. JupyterLab logs errors of its own, so only uncaught ones fail the test."""
    with guarded_page(browser, console=False, viewport={"width": 1100, "height": 1300}) as page:
        yield page
