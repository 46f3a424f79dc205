import json
import queue
import threading

import numpy as np
import pytest

import tileexplore as te
from tests.views.explorer.kernels import SQUARE, scale, small_gemm
from tileexplore.views.bundle import bundle
from tileexplore.views.explorer import explorer as module
from tileexplore.views.explorer.report import Report
from tileexplore.views.explorer.stored import NOTEBOOK_BYTES

FACTOR = 2


def state(explorer):
    return explorer._answer({})["state"]


def summary(explorer):
    return state(explorer)["parts"]["summary"]


def controls(explorer):
    """Each one's labels, and the label that it is at."""
    now = state(explorer)
    return {each["name"]: (each["labels"], now["settings"][each["name"]]) for each in now["controls"]}


def test_numbers_get_sliders_and_the_rest_dropdowns():
    explorer = te.explore(scale, BM=range(16, 65, 16), target=["sm_80", "sm_90"], BN=32)
    assert {c["name"]: c["slider"] for c in state(explorer)["controls"]} == {"BM": True, "target": False}
    explorer._answer({"move": {"BM": "64"}})
    assert summary(explorer)["call"] == 'scale(X, Y, BM=64, BN=32, target="sm_80")'
    assert state(explorer)["parts"]["listing/tile"]["lines"] == explorer.compiled.inspect_ir().splitlines()
    assert scale.inspect_ir() == scale.compile(SQUARE, SQUARE, BM=64, BN=32, target="sm_80").inspect_ir()


def test_with_no_list_the_usual_controls_start_at_the_call():
    found = controls(te.explore(scale, warps=3))
    assert [found[name][1] for name in ("BM", "BN", "warps")] == ["32", "64", "3"]
    assert found["warps"][0] == ["auto", "1", "2", "3", "4", "8", "16"]
    assert "stages" not in found and "stages" in controls(small_gemm())


def test_set_adds_values_and_controls():
    explorer = te.explore(scale, BM=[16, 64])
    explorer.set(BM=32, vector=2)
    assert controls(explorer) == {"BM": (["16", "32", "64"], "32"), "vector": (["auto", "2"], "2")}


def test_the_copied_call_runs_the_configuration_on_show():
    explorer = te.explore(scale, BM=[16, 64], warps=[2, 4])
    X, Y = np.arange(64 * 64, dtype=np.float32).reshape(64, 64), np.zeros((64, 64), np.float32)
    eval(summary(explorer)["call"], {"scale": scale, "X": X, "Y": Y})
    np.testing.assert_array_equal(Y, 2 * X)
    assert scale.latest.inspect_ir() == explorer.compiled.inspect_ir()


def test_arguments_may_come_from_the_last_call_or_a_compilation():
    kernel = te.kernel(
        "def copy(X, Y, *, N=32):\n for i in te.grid(1):\n  te.store(Y, (0,), te.load(X, (0,), (N,)))"
    )
    with pytest.raises(te.ArgumentError, match="X, Y"):
        te.explore(kernel)
    compiled = kernel.compile(*[te.spec(64, te.int8)] * 2, warps=2)
    for explorer in (te.explore(kernel, N=[64]), te.explore(compiled, N=[64])):
        assert "64, i8" in explorer.compiled.inspect_ir()
    assert te.show(compiled).compiled is compiled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"BM": []}, "BM must list 1 to 1024 values, but lists none"),
        ({"BM": range(10**12)}, "lists more"),
        ({"warps": [4, 0]}, "warps must be a whole number from 1 to 32, got 0"),
        ({"target": ["sm_80", "sm_7"]}, "target must be one of"),
        ({"stage": [1, 2]}, "Did you mean 'stages'"),
        ({"backend": ["sim", "reference"]}, "cannot be a control"),
    ],
)
def test_bad_controls_are_refused_at_the_call(options, message):
    with pytest.raises(te.ArgumentError, match=message) as caught:
        te.explore(scale, **options)
    assert caught.value.loc.file == __file__


def test_a_configuration_that_fails_is_explained_and_the_rest_go_on():
    explorer = te.explore(scale, BM=[-1, 32])
    (finding,) = summary(explorer)["findings"]
    assert (finding["severity"], finding["places"]) == ("error", [f"0:{scale.source.first_line + 3}"])
    assert "-1" in finding["message"] and "data-tileexplore" in explorer.html()
    explorer.set(BM=32)
    assert summary(explorer)["findings"] == []


def test_a_changed_global_is_noticed(monkeypatch):
    @te.kernel
    def fill(Y: SQUARE, *, N=32):
        for _ in te.grid(1):
            te.store(Y, (0, 0), te.full((N, N), FACTOR, te.float32))

    explorer = te.explore(fill, N=[16, 32])
    monkeypatch.setitem(globals(), "FACTOR", 3)
    explorer.set(N=16)
    assert "3.0:f32" in explorer.compiled.inspect_ir()


def test_slow_parts_follow_from_the_background_unless_the_controls_have_moved_on(monkeypatch):
    explorer, sent, gate = te.explore(scale, BM=[8, 16]), queue.Queue(), threading.Event()
    monkeypatch.setattr(explorer, "_send", sent.put)
    module._TOOLS.submit(gate.wait, 60)
    try:
        assert explorer._answer({"key": "", "part": "machine"}) == {}
        explorer.set(BM=16)
        assert explorer._answer({"key": "BM=16", "part": "machine"}) == {}
        assert sent.get_nowait()["state"]["key"] == "BM=16"
    finally:
        gate.set()
    late = sent.get(timeout=60)
    assert (late["key"], late["name"]) == ("BM=16", "machine")
    registers = late["part"]["figures"][0]
    assert (registers["value"], registers["origin"]) == (explorer.compiled.resources.registers, "ptxas")


def test_the_notebook_copy_is_small_and_owes_nothing_to_nvidia_tools():
    before = small_gemm(target="sm_80", stages=[3, 4]).html()
    explorer = small_gemm(target="sm_80", stages=[3, 4])
    explorer.compiled.finish()
    assert explorer.html() == before
    assert te.kernels.gemm.source.file not in before
    large = small_gemm(BM=128, BN=256, warps=8, target="sm_80")
    assert len(large.html()) < len(bundle(large._module)) + 1.05 * NOTEBOOK_BYTES


def test_a_page_holds_the_nearest_configurations_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "_make_machine", lambda _: {})
    monkeypatch.setattr(Report, "_make_listing", lambda *_: {})
    te.explore(scale, BM=[16, 32, 64], BN=[32, 64]).save(tmp_path / "page.html", limit=4)
    line = next(
        line for line in (tmp_path / "page.html").read_text().split("\n") if line.startswith("const data = {")
    )
    data = json.loads(line.removeprefix("const data = ").removesuffix(";"))
    assert set(data["configurations"]) == {"", "BM=32", "BM=64", "BN=64"}
    assert "holds 4 of the controls' 6" in data["note"]
    assert len({parts["profiler"] for parts in data["configurations"].values()}) == 1


def test_controls_that_nobody_listed_cost_no_machine_code(monkeypatch):
    monkeypatch.setattr(Report, "_make_machine", lambda _: {})
    monkeypatch.setattr(Report, "_make_listing", lambda *_: {})
    explorer = te.explore(scale)
    held = explorer._page_data(limit=64)["configurations"]
    assert [key for key, parts in held.items() if "machine" in parts] == [""]
    assert len(held) == 1 + sum(len(control.values) - 1 for control in explorer._controls)


def test_a_page_that_will_be_too_large_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "_make_machine", lambda _: {})
    monkeypatch.setattr(Report, "_make_listing", lambda *_: {})
    monkeypatch.setattr("tileexplore.views.view.MOST_PAGE_BYTES", 1_000_000)
    explorer = te.explore(scale, BM=range(16, 1024, 16), BN=range(16, 1024, 16))
    with pytest.raises(te.ArgumentError, match=r"up to 1 MB, but .* MB: save fewer than its 3,969"):
        explorer.save(tmp_path / "page.html", limit=4096)
    assert len(explorer._variants._reports) == 4 and not (tmp_path / "page.html").exists()


def test_save_refuses_a_bad_path_or_limit(tmp_path):
    explorer = te.explore(scale, BM=[16])
    with pytest.raises(te.ArgumentError, match="no such directory"):
        explorer.save(tmp_path / "missing" / "page.html")
    with pytest.raises(te.ArgumentError, match="limit must be an integer from 1"):
        explorer.save(tmp_path / "page.html", limit=0)


@pytest.mark.parametrize(
    ("target", "part"), [("sm_90", "allocation"), ("gfx942", "listing/amdgcn"), ("pvc", "listing/xe")]
)
def test_no_part_that_runs_a_tool_holds_up_the_next_move(monkeypatch, target, part):
    explorer, sent = te.explore(scale, target=target), queue.Queue()
    monkeypatch.setattr(explorer, "_send", sent.put)
    assert explorer._answer({"key": "", "part": part}) == {}
    assert sent.get(timeout=60)["name"] == part
