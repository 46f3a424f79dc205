import numpy as np
import pytest

import tileexplore as te
from tests.views import samples
from tests.views.test_expressions import as_python
from tileexplore import layout as tl
from tileexplore.hardware.nvidia import fragments
from tileexplore.views.distribution import holders
from tileexplore.views.tables import decode


@pytest.mark.parametrize("name", samples.EVERYTHING)
def test_every_object_displays_as_a_small_picture(name):
    obj = samples.EVERYTHING[name]
    html = te.show(obj).html()
    assert len(html) < 500_000
    if hasattr(obj, "_repr_mimebundle_"):
        assert obj._repr_mimebundle_()["text/html"] == html


def test_a_viewer_with_no_scripts_gets_the_offsets_as_text():
    html = te.show(tl.make_naive_tensor_descriptor([2, 3], [10, 2])).html()
    caption, *rows = html.partition("</pre>")[0].rpartition(">")[2].split("\n")
    assert caption == "The offset of each element:"
    assert [row.split() for row in rows] == [["0", "2", "4"], ["10", "12", "14"]]


@pytest.mark.parametrize("dist", [samples.rmsnorm, samples.small, samples.replicated])
def test_distribution_data_agrees_with_the_adaptor(dist):
    data = te.show(dist).data
    thread, register = holders(data)
    elements = dist.calculate_all_indices()
    np.testing.assert_array_equal(
        np.moveaxis(elements[thread, register], -1, 0), np.indices(dist.get_lengths())
    )
    tid, slot = np.indices(elements.shape[:2])
    names = dict(
        zip([p["name"] for p in data["ps"]], np.unravel_index(tid, dist.get_p_lengths()), strict=True)
    )
    names |= {f"y{j}": y for j, y in enumerate(np.unravel_index(slot, dist.get_y_lengths()))}
    for x, formula in enumerate(data["formulas"]):
        np.testing.assert_array_equal(eval(as_python(formula[3]), names), elements[..., x])


def test_compiler_layout_agrees_with_apply():
    layout = fragments.wgmma_accumulator(24)
    thread, register = holders(te.show(layout).data)
    inputs = {"warp": thread // 32, "lane": thread % 32, "reg": register}
    np.testing.assert_array_equal([layout.apply(inputs, x) for x in (0, 1)], np.indices((64, 24)))


@pytest.mark.parametrize("desc", [samples.padded, samples.patches, samples.im2col])
def test_descriptor_data_agrees_with_the_descriptor(desc):
    data, index = te.show(desc).data, np.indices(desc.get_lengths())
    offsets, valid = desc.offset_and_validity(list(index))
    np.testing.assert_array_equal(decode(data["hidden"]["0"], data["lengths"]), offsets)
    np.testing.assert_array_equal(decode(data["valid"], data["lengths"]), valid)
    formula = as_python(data["formulas"][0][3])
    np.testing.assert_array_equal(eval(formula, dict(zip(data["names"], index, strict=True))), offsets)


def test_user_transforms_get_a_formula_only_if_they_have_one():
    assert as_python(te.show(samples.Triangle()).data["formulas"][0]) == "l0=((u0*(u0+1))//(2))+u1"
    assert "No formula" in as_python(te.show(samples.Branching()).data["formulas"][0])


def test_large_descriptor_states_its_part():
    data = te.show(tl.make_naive_tensor_descriptor_packed([4096, 4096]), origin=(1000, 4095)).data
    assert data["partial"].startswith("Showing x0 1000–1127, x1 3840–4095 of 4096×4096")
    assert decode(data["hidden"]["0"], data["lengths"])[1, 2] == 1001 * 4096 + 3842


def test_window_steps_are_the_windows_accesses():
    view = tl.make_naive_tensor_view_packed(np.zeros(256 * 256), [256, 256], 4)
    window = tl.make_tile_window(view, [256, 256], [0, 0], samples.rmsnorm)
    firsts = [tl.flat(access.y, [4] * 4) for access in window.get_accesses([0, 0])]
    assert te.show(window).data["steps"] == [list(range(first, first + 4)) for first in firsts]


def test_showing_a_sweep_makes_no_calls():
    sweeper = tl.make_tile_sweeper(samples.small, pytest.fail, [2, 1])
    assert te.show(sweeper).data["steps"] == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("obj", "options", "message"),
    [
        (samples.small, {"colour": "lane"}, "options for a TileDistribution are title, color, .*not colour"),
        (
            samples.small,
            {"color": "warp"},
            "color must be one of 'lane', 'register', 'vector', but is 'warp'",
        ),
        (samples.small, {"thread": 16}, "thread must be an integer from 0 to 15, but is 16"),
        (samples.small, {"title": 3}, "title must be a string"),
        (samples.small, {"shape": (4, 4)}, "shape is for a Layout"),
        (fragments.MMA_A, {"shape": (16, 0)}, r"shape\[1\] must be an integer from 1"),
        (samples.padded, {"element": (1,)}, "element must be an index into 6×8"),
        (samples.padded, {"origin": (0, 8)}, r"origin\[1\] must be an integer from 0 to 7"),
        (samples.padded, {"width": 0}, "width must be an integer from 1"),
        (samples.window, {"thread": 1.5}, "thread must be an integer"),
        (samples.window, {"thread": np.arange(2)}, "thread must be an integer"),
        (samples.padded, {"element": {1, 2}}, "element must be an index"),
        (samples.EVERYTHING["bare window"], {"thread": 1}, "no thread to pick"),
        (tl.make_buffer_view(np.zeros(0)), {}, "empty buffer"),
    ],
)
def test_bad_options(obj, options, message):
    with pytest.raises(te.ArgumentError, match=message):
        te.show(obj, **options)
