"""Opens the site that `make docs` has built, from file:// and offline. `make test` builds it first."""

import functools
import html
import re
from urllib.parse import unquote, urlsplit

import pytest

from docs.site import api
from support.browser import ROOT, guarded_page
from tileexplore.ir.ops import OPS
from tileexplore.manual import SITE

pytestmark = pytest.mark.skipif(not (SITE / "index.html").exists(), reason="run `make docs` first")


@functools.cache
def markup(path):
    return re.sub(r"(?s)(<script[^>]*>).*?</script>", r"\1", path.read_text(encoding="utf-8"))


def text_of(folder):
    return "".join(map(markup, (SITE / folder).glob("*.html")))


def lesson(name):
    (path,) = SITE.glob(f"notebooks/*_{name}.html")
    return path.as_uri()


def test_it_holds_every_page_lesson_name_and_op():
    sources = [*ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/[0-9]*.ipynb")]
    assert not [path for path in sources if not (SITE / path.relative_to(ROOT)).with_suffix(".html").exists()]
    entries, rows = text_of("docs/api"), text_of("docs/ir")
    names = [f"{title}.{name}" for title, objects in api.public().items() for name in objects]
    assert not [name for name in names if entries.count(f'id="{name}"') != 1]
    assert not [name for name in OPS if f'<span class="pre">{name}</span>' not in rows]


def test_links_lead_somewhere_and_no_page_names_this_machine():
    for path in SITE.rglob("*.html"):
        assert str(ROOT / "tileexplore") not in path.read_text(encoding="utf-8"), path
        for link in set(re.findall(r' (?:href|src)="([^"]*)"', markup(path))):
            parts = urlsplit(html.unescape(link))
            if not parts.scheme:
                target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
                assert target.is_file() and target.is_relative_to(SITE), f"{path.name} links to {link}"
                assert not parts.fragment or f'id="{unquote(parts.fragment)}"' in markup(target), (path, link)


@pytest.mark.browser
def test_every_page_opens_offline_and_draws_its_views(browser, tmp_path):
    # A hidden frame is laid out and runs its scripts, but is not painted, which is most of a page's cost.
    (tmp_path / "host.html").write_text(
        '<iframe width="940" height="900" style="visibility: hidden"></iframe>'
    )
    with guarded_page(browser, offline=True) as page:
        page.goto((tmp_path / "host.html").as_uri())
        (frame,) = page.main_frame.child_frames
        for path in sorted(SITE.rglob("*.html")):
            frame.goto(path.as_uri())
            drawn, overflow = frame.evaluate("""[
                document.querySelectorAll(".te-view").length,
                document.documentElement.scrollWidth - innerWidth,
            ]""")
            assert (drawn, overflow, page.problems) == (markup(path).count("data-tileexplore="), 0, []), path


@pytest.mark.browser
def test_a_picture_answers_the_pointer_and_follows_the_theme(page, expect):
    page.goto(lesson("distributions"))
    view = page.locator(".te-view").first
    before = view.inner_text()
    view.get_by_role("application").first.hover()
    expect(view).not_to_have_text(before, use_inner_text=True)

    expect(view).to_have_attribute("data-theme", "light")
    page.locator(".theme-toggle:visible").click()
    expect(view).to_have_attribute("data-theme", "dark")


@pytest.mark.browser
def test_the_explorers_sliders_work_with_no_kernel(page, expect):
    page.goto(lesson("first_kernel"))
    view = page.locator(".te-view").first
    shared = view.locator("[data-figure=shared]")
    expect(view).to_contain_text("bank conflicts")
    before = shared.inner_text()
    view.get_by_role("slider", name="stages").press("ArrowRight")
    expect(shared).not_to_have_text(before, use_inner_text=True)
    expect(shared).to_contain_text("KiB")


@pytest.mark.browser
def test_search_and_the_concept_map_work_from_a_file(page, expect):
    page.goto((SITE / "search.html").as_uri() + "?q=softmax_online")
    expect(page.locator("ul.search a").first).to_have_attribute("href", re.compile("#te.softmax_online"))
    page.goto((SITE / "docs" / "concepts.html").as_uri())
    page.locator(".concept-map a", has_text="Simulator").click()
    expect(page.locator("h1")).to_contain_text("The simulator")
