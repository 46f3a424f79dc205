"""`te.show` of tensors and kernels on a mesh. test_pictures.py has the page."""

import numpy as np
import pytest

import tileexplore as te
from tests.views.mesh.kernels import SINGLE, problem, spread
from tileexplore import distributed as dist
from tileexplore.errors import ArgumentError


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
