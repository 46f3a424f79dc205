import base64
import json

import numpy as np
import pytest

import tileexplore as te
from support.browser import cell_color, click_cell
from tests.runtime.replay.test_replay import A, B, logs, product
from tileexplore.views.distribution import holders
from tileexplore.views.explorer.native.error_map import errors_data


def unpacked(packed):
    return np.frombuffer(base64.b64decode(packed["bytes"]), packed["kind"].lower().removeprefix("big"))


def ask(explorer, part="values", **question):
    return explorer._report.part(f"{part}/{json.dumps(question)}" if question else part)


def wrong_product():
    """Its last row of blocks misses the last 4 terms."""
    return te.explore(product, A, B, np.zeros_like(A), SKIP=4, reference=A @ B, warps=[4, 2])


def test_it_opens_at_the_writer_of_the_worst_element():
    explorer = wrong_product()
    errors, values = ask(explorer, "errors"), ask(explorer)
    ratio = unpacked(errors["ratio"]).reshape(errors["cells"])
    assert errors["box"] == [2, 2] and (ratio[48:] > 1).all() and (ratio[:48] <= 1).all()
    assert unpacked(errors["number"])[ratio.argmax()] == np.ravel_multi_index(errors["worst"], A.shape)
    assert np.add(32 * np.array(values["block"]), values["element"]).tolist() == list(errors["worst"])
    stored = unpacked(values["values"]).reshape(32, 32)[tuple(values["element"])]
    assert stored == unpacked(errors["actual"])[ratio.argmax()]


def test_a_tile_names_the_compiled_kernels_holders_and_follows_the_controls():
    explorer = wrong_product()
    for warps in (4, 2):
        explorer.set(warps=warps)
        names = [site["name"] for site in ask(explorer)["sites"]]
        values = ask(explorer, block=[1, 99], site=names.index("a"), iterations={"0": 2})
        np.testing.assert_array_equal(unpacked(values["values"]).reshape(32, 32), A[32:64, 64:96])
        assert values["block"] == (1, 3) and values["loops"][0]["step"] == 32
        total = ask(explorer, site=len(names) - 1 - names[::-1].index("total"))
        (store,) = (
            op
            for op in explorer.compiled.functions[0].walk()
            if op.name == "tile.store" and op.args[0].is_global
        )
        thread, register = holders(total["holders"])
        inputs = {"warp": thread // 32, "lane": thread % 32, "reg": register}
        assert thread.max() == 32 * warps - 1
        assert (store.operand("tile").layout.apply(inputs, 0) == np.arange(32)[:, None]).all()


@pytest.mark.parametrize("shape", [(), (5000,), (3, 1, 7), (0, 4)])
def test_an_output_of_any_shape_has_a_map(shape):
    @te.kernel
    def first_only(Y):
        te.store(Y, (0,) * Y.ndim, te.zeros((1,) * Y.ndim, Y.dtype))

    expected = np.zeros(shape, np.float32)
    expected.flat[-1:] = 1
    errors = te.replay(first_only, np.zeros_like(expected), reference=expected)

    data = errors_data(errors, {})
    assert data["worst"] == (tuple(n - 1 for n in shape) if expected.size else None)
    assert not expected.size or expected.size - 1 in unpacked(data["number"])


def test_with_no_data_it_says_what_it_needs():
    assert "give te.explore the arrays" in ask(te.explore(te.kernels.softmax))["error"]
    with pytest.raises(te.ArgumentError, match="reference= needs the arrays"):
        te.explore(te.kernels.softmax, reference=A)


@pytest.mark.browser
def test_a_saved_page_holds_the_error_map_and_its_nan(saved, expect):
    x, where = np.float32([1, 1, 1, 1, 2, -1, 0, 4]), np.arange(8, dtype=np.int32)
    view = saved(te.explore(logs, x, where, 0 * x, reference=np.log(np.maximum(x, 0)), warps=[1]))
    expect(view.get_by_role("tabpanel")).to_contain_text("Y[5] is written here")
    expect(view.get_by_role("tabpanel")).to_contain_text("value NaN")
    assert len({cell_color(view, "values", 0, column) for column in range(4)}) == 4
    assert cell_color(view, "errors", 0, 5) == cell_color(view, "values", 0, 1)
    click_cell(view, "errors", 0, 7)
    expect(view.get_by_role("tabpanel")).to_contain_text("This page has that only")
