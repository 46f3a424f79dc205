import numpy as np
import pytest

import tileexplore as te
from tests.analysis.reading import thorough_but
from tests.views import samples
from tileexplore import layout as tl


def labels(axes):
    return {text.get_position()[::-1]: text.get_text() for text in axes.texts}


CORNERS = ["huge distribution", "reduced to a scalar", "huge descriptor", "scalar descriptor", "adaptor"]
CORNERS += ["bare window", "three-dimensional window", "gather", "sweep", "three-dimensional curve"]


@pytest.mark.parametrize("name", thorough_but(samples.EVERYTHING, *CORNERS))
def test_every_object_has_a_figure_with_a_legend(name):
    view = te.show(samples.EVERYTHING[name])
    figure = view.figure()
    assert view.data["detail"] in figure.get_suptitle()
    assert all(axes.images for axes in figure.axes)
    assert figure.legends[0].get_texts()


def test_distribution_labels_follow_the_ptx_manual():
    cells = labels(te.show(tl.mma_sync_distribution("C")).figure().axes[0])
    assert cells == {
        (lane // 4 + 8 * (r // 2), lane % 4 * 2 + r % 2): f"T{lane}\nr{r}"
        for lane in range(32)
        for r in range(4)
    }


def test_descriptor_figure_shows_both_sides_and_renders_any_title():
    figure = te.show(samples.pitched(4), title=r"$\nonsense$").figure()
    logical, memory = map(labels, figure.axes)
    assert logical == {(i, j): str(4 * i + j) for i in range(4) for j in range(6)}
    assert (memory[0, 3], memory[1, 0]) == ("0,3", "0,4\n+1")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_window_figure_has_the_values_and_numbers_one_threads_accesses():
    cells = labels(te.show(samples.window, thread=5).figure().axes[0])
    numbered = {at: text for at, text in cells.items() if "#" in text}
    assert numbered == {(3, 6): "1066\n#0", (3, 7): "1067\n#0", (7, 6): "1146\n#1", (7, 7): "1147\n#1"}
    assert len(cells) == 14 * 20 and cells[13, 19] == "1279"


def test_a_figure_has_the_values_and_the_selection_that_the_screen_has():
    view = tl.make_naive_tensor_view(np.arange(100, 132), [4, 6], [1, 5])
    figure = te.show(view, element=(2, 3), width=8).figure()
    logical, memory = figure.axes
    assert labels(logical)[2, 3] == labels(memory)[2, 1] == "117"
    assert [axes.patches[0].get_xy() for axes in figure.axes] == [(2.5, 1.5), (0.5, 1.5)]
    share = samples.window.load()
    assert labels(te.show(share).figure().axes[0])[0, 0] == "r0\n1044"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("long descriptor", (256, 128)),
        ("long distribution", (64, 32)),
        ("one-dimensional window", (7, 16)),
        ("staged", (128, 64)),
    ],
)
def test_long_layouts_are_folded_and_staged_ones_show_a_stage(name, shape):
    image = te.show(samples.EVERYTHING[name]).figure().axes[0].images[0].get_array()
    assert image.shape[:2] == shape and len(np.unique(image.reshape(-1, 3), axis=0)) > 1
