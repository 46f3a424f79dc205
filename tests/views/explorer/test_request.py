"""What the explorer keeps of its call: assumed extents, the kernel's own choices, names, and the source."""

import numpy as np
import pytest

import tileexplore as te
from tests.views.explorer.kernels import scale
from tileexplore.kernels.registry import LIBRARY
from tileexplore.views.explorer.report import Report

SOURCE = """
import tileexplore as te
x = te.spec((256, 64), te.float32)
FACTOR = 2
def helper(v):
    return v * FACTOR
@te.kernel
def rows(X, Y, *, BM=16):
    for i in te.grid(te.cdiv(X.shape[0], BM)):
        te.store(Y, (i * BM, 0), helper(te.load(X, (i * BM, 0), (BM, 64))))
"""
HELPER, KERNEL = SOURCE[SOURCE.index("def helper") :].replace("@", "\0@").split("\0")


def state(explorer):
    return explorer._answer({})["state"]


def summary(explorer):
    return state(explorer)["parts"]["summary"]


@pytest.fixture
def run(tmp_path):
    """Runs text as a notebook would a cell. `run.space` has the variables."""

    def run_cell(text):
        path = tmp_path / f"cell{len(list(tmp_path.iterdir()))}.py"
        path.write_text(text)
        exec(compile(text, str(path), "exec"), run_cell.space)
        if explorer := run_cell.space.get("explorer"):
            explorer._after_cell()
        return explorer

    run_cell.space = {"__name__": "cells"}
    run_cell(SOURCE)
    return run_cell


@pytest.mark.parametrize(
    "name",
    [name if name == "attention" else pytest.param(name, marks=pytest.mark.thorough) for name in LIBRARY],
)
def test_a_library_kernel_opens_on_its_usual_problem(name):
    explorer = te.explore(LIBRARY[name].kernel)
    shapes = [each.shape for each in explorer.compiled.example if hasattr(each, "shape") and each.shape]
    assert shapes == [spec.extents for spec in LIBRARY[name].specs()]
    assert not [found for found in summary(explorer)["findings"] if found["severity"] == "error"]


def test_assumed_extents_can_be_changed_and_the_kernel_chooses_again():
    explorer = te.explore(te.kernels.attention, causal=[False, True])
    explorer.set(causal=True)
    explorer.assume(G=4)
    explorer.assume(M=1000, D=64, H=8)
    assert summary(explorer)["assumed"] == {"B": 4, "H": 8, "M": 1000, "D": 64, "G": 4, "N": 1000, "E": 64}
    q, k = (te.spec((4, heads, 1000, 64), te.bfloat16) for heads in (8, 4))
    assert explorer.compiled is te.kernels.attention.compile(q, k, k, q, causal=True).with_backend(None)
    for extents, message in (({"Z": 1}, "Z is not an assumed extent"), ({"M": 0}, "M must be an integer")):
        with pytest.raises(te.ArgumentError, match=message):
            explorer.assume(**extents)
    assert summary(te.explore(scale))["assumed"] == {}


def test_another_target_gets_its_own_tiles_but_for_those_that_were_moved(monkeypatch):
    def own(target):
        return te.explore(te.kernels.gemm, target=target)._report.settings

    explorer = te.explore(te.kernels.gemm, target=["sm_90", "sm_80"])
    explorer.set(target="sm_80")
    assert explorer._report.settings == own("sm_80") != {**own("sm_90"), "target": "sm_80"}
    explorer.set(BM=32)
    explorer.set(target="sm_90")
    assert explorer._report.settings == {**own("sm_90"), "BM": 32}

    monkeypatch.setattr(Report, "part_names", lambda *_: ["summary"])
    monkeypatch.setattr(Report, "diagnostics", lambda _: [])
    explorer = te.explore(te.kernels.gemm, target=["sm_90", "sm_80"])
    assert list(explorer._page_data(4)["configurations"]) == ["", explorer._variants.key(own("sm_80"))]


@pytest.mark.parametrize(
    ("call", "start"),
    [
        ("te.explore(scale, a, b, BM=[16, 64])", "scale(a, b, BM=16"),
        ("te.explore(scale, a.T, pair[1][:32])", "scale(a.T, pair[1][:32], "),
        ("te.explore(scale, *pair)", "scale(*pair, "),
        ("te.explore(scale, Y=b, X=a)", "scale(a, b, "),
        ("(lambda p, q: te.explore(scale, p, q))(a, b)", "scale(a, b, "),
        ("[te.explore(scale, p, b) for p in [a]][0]", "scale(a, b, "),
        (
            "(lambda: te.explore(scale, a.T, b))()",
            "scale.compile(te.spec((64, 64), te.float32, (1, 64)), b, ",
        ),
        ("te.explore(scale)", "scale.compile(te.spec((256, 256), te.float32), "),
        ("scale(a, b) or te.show(scale.latest)", "scale.compile(te.spec((64, 64), te.float32), "),
        ("te.explore(plain := rows.source.function, x, x)", "te.kernel(plain).compile(x, x, "),
        ("te.explore(te.kernels.gemm, stages=[None])", "te.kernels.gemm.compile(te.spec((4096, 4096), "),
    ],
)
def test_the_copied_call_can_be_pasted_and_gives_the_configuration_on_show(run, call, start):
    a, b = np.zeros((2, 64, 64), np.float32)
    run.space.update(scale=scale, a=a, b=b, pair=(a, b))
    explorer = run(f"explorer = {call}")
    code, shown = summary(explorer)["code"], explorer.compiled
    assert code.startswith(start)
    pasted = eval(code, run.space) or shown.kernel.latest
    assert pasted.inspect_ir() == shown.inspect_ir()


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        ("FACTOR = 3", "outdated"),
        (HELPER.replace("FACTOR", "3"), "outdated"),
        (KERNEL.replace("helper(", "3 * ("), "changed"),
    ],
    ids=["global", "helper", "kernel"],
)
def test_an_edit_is_announced_and_followed(run, edit, kind):
    explorer = run("explorer = te.explore(rows, x, x, BM=[16, 32])\nexplorer.set(BM=32)")
    old = explorer.compiled.inspect_ir()
    run(HELPER * (kind == "outdated") + KERNEL)
    assert state(explorer)["edit"] is None  # the same text again
    run(edit)
    assert state(explorer)["edit"] == {"kind": kind} and explorer.compiled.inspect_ir() == old
    explorer.follow()
    assert "3.0:f32" in explorer.compiled.inspect_ir() and explorer.compiled.constants == {"BM": 32}
    pinned = explorer._answer({"key": state(explorer)["pinned"], "part": "listing/tile"})["part"]
    assert pinned["lines"] == old.splitlines()


def test_a_move_keeps_to_the_old_source_while_it_can_and_else_says_so(run):
    explorer = run("explorer = te.explore(rows, x, x, BM=[16, 32])")
    run(KERNEL.replace("helper(", "3 * helper("))
    explorer.set(BM=32)
    assert "3.0:f32" not in explorer.compiled.inspect_ir() and state(explorer)["edit"] == {"kind": "changed"}
    run("FACTOR = 5")
    explorer.set(BM=16)
    assert "5.0:f32" in explorer.compiled.inspect_ir() and state(explorer)["edit"] == {"kind": "followed"}


def test_an_edit_may_mend_a_kernel_add_a_constant_or_not_fit_the_call(run):
    explorer = run(HELPER.replace("FACTOR", "missing") + "explorer = te.explore(rows, x, x)")
    assert state(explorer)["edit"] is None and summary(explorer)["figures"] == []
    run("missing = 1")
    assert state(explorer)["edit"] == {"kind": "outdated"}
    run(KERNEL.replace("X, Y,", "X, Y, Z,"))
    assert state(explorer)["edit"]["kind"] == "unfit" and "Z" in state(explorer)["edit"]["why"]
    run(KERNEL.replace("BM=16", "BM=32, BN=32").replace("64", "BN"))
    explorer.follow()
    assert explorer.compiled.constants == {"BM": 32, "BN": 32}
    assert "BN" in [control["name"] for control in state(explorer)["controls"]]


def test_a_spill_is_one_warning_and_comes_before_conflicts():
    x = te.spec((4096, 4096), te.bfloat16)
    explorer = te.explore(te.kernels.gemm, x, x, x, BM=64, BN=256, BK=16, warps=4, target="sm_90")
    explorer.set(BM=128, swizzle="none")
    warnings = [f for f in explorer._report.part("machine")["findings"] if f["severity"] == "warning"]
    assert warnings[0]["message"].startswith("ptxas spills") and "256 for acc" in warnings[0]["message"]
    assert {found["code"] for found in warnings[1:]} <= {
        "bank-conflict",
        "slow-path",
        "pipeline",
        "occupancy",
    }
    assert not [note for note in explorer.compiled.binary.notes if " line " in note]


def test_a_cuda_kernel_is_followed_by_its_variable_and_its_call_can_be_pasted(run):
    made = 'fill = te.from_cuda("__global__ void set(int* y, int n) { y[threadIdx.x] = n + 1; }")\n'
    run.space["out"] = out = np.zeros(32, np.int32)
    explorer = run(made + "explorer = te.explore(fill, out, 4, grid=1, block=32)")
    run(made)
    assert state(explorer)["edit"] is None
    run(made.replace("n + 1", "n + 2"))
    assert state(explorer)["edit"] == {"kind": "changed"}
    run("explorer.follow()")
    assert state(explorer)["edit"] == {"kind": "followed"} and "n + 2" in str(summary(explorer)["sources"])
    run(summary(explorer)["code"].removesuffix(")") + ', backend="sim")')
    assert out.tolist() == [6] * 32
