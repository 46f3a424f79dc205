"""`te.show` of tensors and kernels on a mesh: the data, then the page."""

import numpy as np
import pytest

import tileexplore as te
from support.browser import click_cell, hover_cell
from tileexplore import distributed as dist
from tileexplore.errors import ArgumentError

SINGLE = te.float32


@te.kernel
def spread(X, Y, F, *, COUNT=1):
    """Row `rank` of Y, on the next two ranks, becomes X."""
    me = dist.rank()
    assert dist.ranks() != 16, "<b>not</b> sixteen"
    for step in te.grid(2):
        dist.put(
            Y, (me, 0), X, (0, 0), (2, 1024), (me + 1 + step) % dist.ranks(), signal=(F, 0)
        )  # <img src=x>
    dist.wait(F, 0, ">=", 2 * COUNT)


def problem(mesh):
    return te.spec((1, 1000), SINGLE), dist.spec((64, 1000), SINGLE, mesh), dist.spec(4, te.uint64, mesh)


@pytest.fixture(scope="module")
def view():
    return te.show(spread.compile(*problem(4)), scaling=problem)


def unrolled(runs, width):
    return [runs[k + 1 : k + width] for k in range(0, len(runs), width) for _ in range(runs[k])]


@pytest.mark.parametrize("sharding", [("y", None), ("y", "x"), (None, None)])
def test_parts_are_held_where_a_job_puts_them(sharding):
    whole = np.arange(36, dtype=np.float32).reshape(6, 6)
    tensors = dist.launch(lambda mesh: mesh.shard(whole, sharding), (2, 3), backend="sim")
    data = te.show(tensors[4]).data
    parts, seen = data["tensor"]["parts"], []
    for index, holders in zip(np.ndindex(*parts["counts"]), parts["holders"], strict=True):
        part = whole[
            tuple(slice(k * step, (k + 1) * step) for k, step in zip(index, parts["steps"], strict=True))
        ]
        seen += [rank for rank in holders if np.array_equal(tensors[rank].numpy(), part)]
    assert sorted(seen) == list(range(6)) and data["rank"] == 4
    assert (
        te.show(dist.spec(tensors[0].shape, SINGLE, (2, 3), sharding, False)).data["tensor"] == data["tensor"]
    )


def test_each_row_of_a_symmetric_tensor_names_its_writer(view):
    (written,) = view.data["tensors"][1]["maps"]
    assert (written["verb"], written["steps"], written["coarse"]) == ("written", [1, 1000], False)
    groups, lengths = written["runs"][1][::2], written["runs"][1][1::2]
    rows = [written["groups"][group] for group in np.repeat(groups, lengths)]
    assert rows == [[0], [], [], [3], *[[]] * 60]  # the window has two rows, but X has only one


def test_lanes_hold_the_time_that_blocks_spend(view):
    data = view.data
    each = data["end"] / data["bins"]
    for rank, launches in enumerate(data["launches"]):
        bins = [k for k, (blocks, _) in enumerate(unrolled(data["lanes"][1][rank], 3)) if blocks]
        first = min(flow[3] for flow in data["flows"] if flow[0] == rank)
        sent = max(arrow[3] for arrow in data["arrows"] if arrow[0] == rank)
        assert (bins[0] * each, bins[-1] * each) == pytest.approx((first, sent), abs=1.01 * each)
        assert [launch[-1] for launch in launches] == [2, 1]


def test_scaling_has_a_row_for_each_mesh_and_leaves_the_kernel_alone(view):
    rows = {row["ranks"]: row for row in view.data["scaling"]}
    assert list(rows) == [2, 4, 8, 16, 32, 64] and "sixteen" in rows[16]["problem"]
    assert rows[4]["time"] == view.data["figures"]["time"] and rows[64]["time"] > rows[8]["time"]
    assert (rows[2]["sent"], rows[64]["sent"]) == (4000, 8000)
    assert "no link speed was measured" in str(view) and "450 GB/s" in str(view)
    compiled = spread.compile(*problem({"a": 2, "b": 2}))
    asked = []
    te.show(compiled, scaling=lambda mesh: asked.append(mesh) or problem(mesh))
    assert asked == [{"a": n, "b": n} for n in (2, 4, 8)] and spread.latest is compiled


def test_link_figures_are_the_user_s_to_change(view):
    slow = te.show(spread.compile(*problem(4)), links={"bandwidth": 1e8})
    assert slow.data["figures"]["communicating"] == pytest.approx(8000 / 100 + 2 * 0.6, abs=0.01)
    assert "your figures, 0.1 GB/s" in str(slow) and "NVLink" not in str(slow)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"links": "ethernet"}, "links must be 'nvlink' or 'pcie'"),
        ({"links": {"bandwidth": 450}}, "bytes a second"),
        ({"links": {"latency": float("nan")}}, "in seconds"),
        ({"links": {"node_size": 0}}, "whole number"),
        ({"scaling": [2, 4]}, "must be a function"),
        ({"scaling": lambda mesh: None}, "tuple of arguments"),
        ({"scaling": lambda mesh: problem(4)}, r"given the mesh \(x=2\)"),
        ({"scaling": problem, "meshes": 8}, "list of meshes"),
        ({"meshes": [2]}, "needs scaling"),
        ({"COUNT": 2}, "to `compile`"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ArgumentError, match=words):
        te.show(spread.compile(*problem(4)), **options)


def test_a_spec_with_no_mesh_is_refused():
    with pytest.raises(ArgumentError, match=r"te\.distributed\.spec"):
        te.show(te.spec(4, SINGLE))


def test_one_selection_links_the_parts(view, saved, expect):
    shown = saved(view)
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

    parts = saved(te.show(dist.spec((8, 4), SINGLE, (2, 2), ("y", None)), title="<i>W</i>"))
    hover_cell(parts, "parts", 1, 0)
    expect(parts).to_contain_text("<i>W</i>[8:16, 0:4] is held by ranks 1, 3")
