"""The explorer in a saved page, offline."""

import itertools
import re
import runpy

import numpy as np
import pytest

import tileexplore as te
from support.browser import click_cell
from tests.views.explorer.kernels import columns, doubled, scale, small_gemm, three_steps, to_float8
from tileexplore.views.bundle import bundle

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def gemm_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "gemm.html"
    small_gemm(swizzle="none", target=["sm_80", "sm_90"]).save(path)
    return path


@pytest.fixture
def view(page, gemm_page):
    page.context.set_offline(True)
    page.goto(gemm_page.as_uri())
    return page.locator(".te-explorer")


@pytest.fixture
def no_tools(monkeypatch):
    """For pages whose machine code nobody looks at. They must work without it, and are quicker to make."""

    def missing(*_):
        raise te.DeviceError("NVRTC is missing")

    monkeypatch.setattr("tileexplore.runtime.compiled.cached_binary", missing)


def open_tab(view, name):
    view.get_by_role("tab", name=name).click()


def conflict(view):
    return view.locator("[data-code=bank-conflict]").first


def pick_line(view, text):
    view.get_by_role("group", name="source").locator(".te-line", has_text=text).click()


@pytest.mark.parametrize(
    ("target", "instruction", "line", "opcode"),
    [("sm_80", "ldmatrix", "te.dot", "LDSM"), ("sm_90", "stmatrix", "te.store", "STSM")],
)
def test_click_a_conflict_see_its_lanes_and_sass_and_fix_it(view, expect, target, instruction, line, opcode):
    view.get_by_label("target").select_option(target)
    finding = view.locator(".te-finding", has_text=instruction).first
    finding.locator(".te-message").click()
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text(line)
    expect(view.locator(".te-phase").first.locator(".te-waits")).to_have_text(
        [f"lane {k}" for k in range(1, 8)]
    )
    expect(view.get_by_role("group", name="its SASS")).to_contain_text(opcode)
    finding.get_by_role("button", name="manual").click()
    expect(view.get_by_role("document", name="manual")).to_contain_text("32 banks")
    finding.get_by_role("button", name="Apply fix").first.click()
    expect(view.get_by_label("swizzle")).to_have_value("xor")
    expect(view.locator("[data-code=bank-conflict]")).to_have_count(0)
    expect(view.locator(".te-word")).to_have_count(32)
    expect(view.locator(".te-waits, .te-mark.te-is-warning")).to_have_count(0)


def test_a_line_is_lit_in_every_stage(view, expect):
    pick_line(view, "acc = te.dot")
    stages = {"Graph": "tile.dot", "Tile": "tile.mma", "CUDA": "mma", "PTX": "mma.sync", "SASS": "HMMA"}
    for stage, word in stages.items():
        view.get_by_role("button", name=stage, exact=True).click()
        listing = view.get_by_role("group", name=f"{stage} listing")
        expect(listing.locator(".te-on", has_text=word).first).to_be_attached()
    listing.locator(".te-line", has_text="STG").first.dispatch_event("click")
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("te.store")


def test_lane_element_thread_and_bank_are_one_selection(view, expect):
    open_tab(view, "Banks")
    view.get_by_role("button", name="lane 19", exact=True).click()
    selection = view.get_by_role("status", name="selection")
    expect(selection).to_contain_text("tile a element (3, 8) thread 19 bank 4")
    open_tab(view, "Layouts")
    expect(view.locator(".te-readout")).to_contain_text("(3, 8)")
    canvas = view.get_by_role("application").first.get_attribute("aria-label")
    click_cell(view, canvas, 21, 10)
    open_tab(view, "Banks")
    expect(view.locator(".te-readout")).to_contain_text(re.compile(r"lane 21 .*element \(21, 8\)"))
    conflict(view).get_by_role("button", name="Apply fix").first.click()
    expect(selection).to_contain_text("element (21, 10)")
    expect(selection).not_to_contain_text("bank")
    view.get_by_role("tab", name="Banks").press("Escape")
    expect(selection).to_be_empty()


def test_side_by_side_and_the_diff_of_a_pass(view, expect):
    view.get_by_label("view", exact=True).select_option("side by side")
    view.get_by_label("left").select_option("Graph")
    expect(view.get_by_role("group", name="Graph listing")).to_contain_text("tile.dot")
    expect(view.get_by_role("group", name="SASS listing")).to_contain_text("HMMA")
    view.get_by_label("view", exact=True).select_option("passes")
    view.get_by_role("button", name="insert-barriers").click()
    expect(view.locator(".te-line.te-added").first).to_contain_text("tile.barrier")
    expect(view.locator(".te-line.te-removed")).to_have_count(0)


def test_registers_memory_and_pipeline(view, expect):
    open_tab(view, "Registers")
    expect(view.get_by_role("tabpanel")).to_contain_text("from the live ranges of the SASS")
    expect(view.get_by_role("row", name=re.compile("^acc"))).to_contain_text("64×64 float32")
    view.get_by_role("button", name="predicted", exact=True).click()
    # 64 x 64 float32 elements over 128 threads.
    expect(view.get_by_role("row", name=re.compile("^acc"))).to_contain_text("64×64 float323232")
    expect(view.locator("text.te-reported")).to_contain_text("ptxas")
    view.get_by_role("tab", name="Registers").press("ArrowRight")
    expect(view.get_by_role("table", name="shared buffers")).to_contain_text("16,384")
    expect(view.locator(".te-sector")).to_have_count(16)
    expect(view.get_by_role("table", name="occupancy")).to_contain_text("the limit")
    open_tab(view, "Pipeline")
    lanes, source = view.locator(".te-lane"), view.get_by_role("group", name="source")
    expect(lanes).to_have_text(["cp.async", "a, b", "4 warps", "tensor cores"])
    expect(view.locator(".te-advice")).to_contain_text("swizzle=xor")
    view.locator(".te-advice").get_by_role("button", name="Apply").click()
    expect(view.get_by_label("swizzle")).to_have_value("xor")
    view.get_by_label("target").select_option("sm_90")
    expect(lanes).to_have_text(["producer", "copy engine", "a, b", "4 warps", "tensor cores"])
    view.locator(".te-span.te-bar-wait-full").first.hover()
    expect(view.locator(".te-readout")).to_contain_text(
        re.compile("waits for a stage to fill.*by a, b stage 0")
    )
    expect(view.locator(".te-focus rect, .te-focus .te-arrow")).to_have_count(3)
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        view.get_by_role("application", name="timeline").press(key)
    expect(view.locator(".te-readout")).to_contain_text(re.compile(r"tensor cores MMA acc iteration \d"))
    expect(source.locator(".te-on")).to_contain_text("te.dot")
    expect(view.locator(".te-span.te-bar-mma.te-on")).to_have_count(4)
    for _ in range(5):
        view.get_by_role("application", name="timeline").press("+")
    expect(view.locator(".te-span.te-bar-store")).to_have_count(0)
    view.get_by_role("button", name="All", exact=True).click()
    expect(view.locator(".te-span.te-bar-store")).to_have_count(1)


def test_pin_compare_copy_and_export(view, page, expect):
    view.get_by_role("button", name="Pin").click()
    conflict(view).get_by_role("button", name="Apply fix").first.click()
    expect(view.locator("[data-figure=conflicts]")).to_contain_text("nonewas 8-way")
    open_tab(view, "Compare")
    expect(view.get_by_role("row", name="swizzle")).to_have_text("swizzlenonexor")
    expect(view.locator(".te-line.te-added").first).to_contain_text("swizzle=(3, 3, 3)")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    view.get_by_role("button", name="Copy call").click()
    expect(view.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").endswith('swizzle="xor", target="sm_80")')
    with page.expect_download() as download:
        view.get_by_role("button", name="Export CUDA").click()
    expected = small_gemm(swizzle="xor", target="sm_80").compiled.generated.standalone()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("gemm.cu", expected)


def test_a_fix_in_the_source_is_shown_as_an_edit(saved, expect, no_tools):
    view = saved(te.show(columns.compile(*columns.example_arguments())))
    view.locator("[data-code=bank-conflict]").get_by_role("button", name="Apply fix").first.click()
    expect(view.locator(".te-edit:visible .te-removed")).to_contain_text('swizzle="none"')
    expect(view.locator(".te-edit:visible .te-added")).to_contain_text("te.shared((32, 32)")


def test_failed_and_missing_configurations_leave_the_page_working(page, tmp_path, expect):
    te.explore(scale, BM=[32, -1, 64]).save(tmp_path / "page.html", limit=2)
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.get_by_role("group", name="source")).to_contain_text("</script><img src=x")
    pick_line(page, "return x * 2")
    helper_line = f"line {doubled.__code__.co_firstlineno + 1} in doubled"
    expect(page.get_by_role("status", name="selection")).to_contain_text(helper_line)
    expect(page.get_by_role("group", name="Tile listing").locator(".te-on").first).to_contain_text("mul")
    page.get_by_label("BM").press("ArrowRight")
    expect(page.locator("[data-code=configuration]")).to_contain_text("-1")
    for tab in ("Layouts", "Banks", "Registers", "Memory", "Pipeline", "IR"):
        open_tab(page, tab)
        expect(page.get_by_role("tabpanel").get_by_role("alert")).to_contain_text("-1")
    page.get_by_label("BM").press("ArrowRight")
    page.get_by_role("button", name="Go back").click()
    expect(page.get_by_role("group", name="Tile listing")).to_contain_text("32x64")


AWKWARD = "</script><!-- <script> <img src=x onerror=alert(1)> \"' `${x}` &amp; größe 行 \u2028 end"
AWKWARD_KERNEL = """
import tileexplore as te

@te.kernel
def größe(行, B, C, *, label={text!r}):
    for i in te.grid(1):  # {text}
        Σ = te.zeros((16, 16), te.float32)
        for k in range(2):
            é = te.load(行, (0, k * 16), (16, 16))
            Σ = te.dot(é, te.load(B, (k * 16, 0), (16, 16)), Σ)
        te.store(C, (0, 0), Σ)
"""


def test_names_and_source_stay_text_in_saved_and_inline_pages(page, tmp_path, expect, no_tools):
    path = tmp_path / "<!--<script>'\".py"
    path.write_text(AWKWARD_KERNEL.format(text=AWKWARD), encoding="utf-8")
    kernel = runpy.run_path(str(path))["größe"]
    explorer = te.explore(kernel, *[te.spec((32, 32), te.float16)] * 3, label=[AWKWARD], target="sm_80")
    explorer.save(tmp_path / "page.html")
    for show in (
        lambda: page.set_content(explorer.html()),
        lambda: page.goto((tmp_path / "page.html").as_uri()),
    ):
        show()
        expect(page.locator(".te-title").first).to_contain_text(f"größesm_80 · {path.name}")
        lines = page.get_by_role("group", name="source").locator(".te-line").all_text_contents()
        assert lines[2].endswith(f"# {AWKWARD}") and lines[-1].endswith("te.store(C, (0, 0), Σ)")
        expect(page.locator(".te-call")).to_contain_text("</script><!--")
        for tab in ("Layouts", "Banks", "Registers", "Memory", "Pipeline"):
            open_tab(page, tab)
            expect(page.get_by_role("tabpanel")).to_contain_text("é")
        pick_line(page, "te.dot")
        expect(page.get_by_role("group", name="source").locator(".te-on")).to_contain_text("Σ = te.dot")
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_the_notebook_copy_works_with_no_kernel(page, expect):
    page.set_content(small_gemm(swizzle="none", target="sm_80").html())
    conflict(page).locator(".te-message").click()
    expect(page.locator(".te-waits")).to_have_count(28)
    expect(page.locator(".te-sass")).to_contain_text("Run the cell")


def test_a_stale_answer_never_replaces_a_newer_one(page, expect):
    explorer = te.explore(scale, warps=[2, 4])
    data, old, old_machine = explorer._live_data(), explorer._answer({}), explorer._report.part("machine")
    explorer.set(warps=4)
    new = explorer._answer({})
    new["state"]["parts"].pop("machine", None)
    page.set_content("<div></div>")
    script = f"""(data) => {{ {bundle(explorer._module)}
        window.asked = [];
        const ask = async (message) => (asked.push(message.key), {{}});
        const host = {{live: true, listen: (callback) => (window.send = callback), ask}};
        start(document.querySelector("div"), data, host);
    }}"""
    page.evaluate(script, data)
    page.wait_for_function("asked.includes('')")
    for message in (new, {"key": "", "name": "machine", "part": old_machine}, old):
        page.evaluate("message => send(message)", message)
    page.wait_for_function("asked.includes('warps=4')")
    expect(page.locator("[data-figure=threads]")).to_contain_text("128")
    expect(page.locator("[data-figure=registers]")).to_contain_text("predicted")
    late = {"key": "warps=4", "name": "machine", "part": explorer._report.part("machine")}
    page.evaluate("message => send(message)", late)
    expect(page.locator("[data-figure=registers]")).to_contain_text("ptxas")


def test_the_switch_changes_the_width_of_the_store(page, expect, tmp_path, no_tools):
    tensors = te.spec((4096,), te.float32), te.spec((4096,), te.float8_e4m3fn)
    te.explore(to_float8, *tensors, decouple=[True, False]).save(tmp_path / "widths.html")
    page.goto((tmp_path / "widths.html").as_uri())
    page.get_by_role("tab", name="Widths").click()
    after = page.get_by_role("row").filter(has_text="store").get_by_role("cell").last
    expect(after).to_have_text("16 × 1 B")
    page.get_by_role("switch").click()
    expect(after).to_have_text("4 × 1 B")


def test_the_benchmark_tab_keeps_a_trail(view, expect):
    open_tab(view, "Benchmark")
    trail = view.get_by_role("table", name="trail")
    expect(trail).to_contain_text("predicted")
    view.get_by_label("target").select_option("sm_90")
    expect(trail).to_contain_text("target=sm_90")
    expect(trail).to_contain_text("target=sm_80")
    expect(trail).not_to_contain_text("measured")


def test_the_fusion_tab_shows_groups_costs_and_reasons(page, expect, tmp_path):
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
    expect(view.get_by_role("table", name="pairs that stay apart")).to_contain_text("reads elements of U")
    expect(view.get_by_role("table", name="loads that are gone").locator(".te-name")).to_have_text("T")
    view.get_by_role("group", name="alone").click()
    expect(view.get_by_role("group", name="source").locator(".te-on")).to_contain_text("for n in")
    view.get_by_label("fuse", exact=True).select_option("False")
    expect(view.get_by_role("tabpanel")).to_contain_text("Fusion is off")


def test_a_click_on_a_lane_moves_nothing_and_bank_numbers_stand_apart(view, page, expect):
    page.set_viewport_size({"width": 740, "height": 1200})  # what JupyterLab leaves of 900
    conflict(view).locator(".te-message").click()
    lane = view.get_by_role("button", name="lane 5", exact=True)
    lane.hover()
    before = lane.bounding_box()
    lane.click()
    expect(view.get_by_label("selection", exact=True)).to_contain_text("thread 5")
    assert lane.bounding_box() == before
    edges = view.locator(".te-ruler span:visible").evaluate_all("""labels => labels.map((label) => {
        const range = new Range();
        range.selectNodeContents(label);
        return [range.getBoundingClientRect().left, range.getBoundingClientRect().right];
    })""")
    assert len(edges) >= 16 and all(b[0] - a[1] >= 2 for a, b in itertools.pairwise(edges))


def test_every_tab_fits_a_phone(view, page, expect):
    page.set_viewport_size({"width": 360, "height": 700})
    beyond = """(view) => [view, document.documentElement].map((el) => el.scrollWidth - el.clientWidth)"""
    for tab in view.get_by_role("tab").all_inner_texts():
        open_tab(view, tab)
        expect(view.get_by_role("tabpanel")).not_to_be_empty()
        assert view.evaluate(beyond) == [0, 0], tab


def test_another_makers_chip_has_its_own_lanes_registers_and_code(page, expect, tmp_path):
    small_gemm(swizzle="auto", target="gfx942").save(path := tmp_path / "amd.html")
    page.goto(path.as_uri())
    view = page.locator(".te-explorer")
    expect(view.locator(".te-title")).to_contain_text("never run on this hardware, and times are unfitted")
    expect(view.locator('[data-figure="blocks/CU"]')).to_be_visible()
    view.get_by_role("tab", name="Banks").click()
    expect(view.get_by_role("group", name="lanes on banks").get_by_role("button")).to_have_count(64)
    expect(view.get_by_role("group", name="its AMDGCN")).to_contain_text("ds_")
    view.get_by_role("tab", name="Registers").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("AGPRs")
    view.get_by_role("tab", name="Layouts").click()
    expect(view.get_by_role("tabpanel")).to_contain_text("tile_distribution_encoding<")


def test_intels_chip_has_its_banks_drawn_with_no_compiler_of_its_own(page, expect, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    small_gemm(BN=32, BK=32, target="pvc").save(path := tmp_path / "intel.html")
    page.goto(path.as_uri())
    view = page.locator(".te-explorer")
    expect(view.locator(".te-title")).to_contain_text("never run on this hardware")
    view.get_by_role("tab", name="Banks").click()
    expect(view.get_by_role("group", name="lanes on banks").get_by_role("button")).to_have_count(16)
    expect(view.get_by_role("tabpanel")).to_contain_text("intel-opencl-icd")


def test_atomics_on_one_word_are_drawn_taking_turns(page, expect, tmp_path):
    count = te.from_cuda("""
        __global__ void count(const int* bins, int* out) {
          __shared__ int counts[32];
          counts[threadIdx.x] = 0;
          __syncthreads();
          atomicAdd(&counts[bins[threadIdx.x]], threadIdx.x);
          __syncthreads();
          out[threadIdx.x] = counts[threadIdx.x];
        }""")
    bins = np.arange(32, dtype=np.int32) // 4
    te.explore(count, bins, bins.copy(), grid=1, block=32, target="sm_90").save(tmp_path / "count.html")
    page.goto((tmp_path / "count.html").as_uri())
    conflict(page).locator(".te-message").click()
    expect(page.locator(".te-word")).to_have_count(32)
    expect(page.locator(".te-waits")).to_have_count(24)
