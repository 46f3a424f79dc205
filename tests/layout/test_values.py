import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tileexplore
from tests.layout.examples import SMALL, packed
from tileexplore import layout as L
from tileexplore.errors import ArgumentError

VIEW = L.make_naive_tensor_view_packed(np.zeros(64), [8, 8])
DISPLAYABLE = [
    L.MergeTransform([2, 3]),
    SMALL.ps_ys_to_xs_adaptor,
    packed(2, 3),
    L.make_tensor_coordinate(packed(2, 3), [1, 1]),
    VIEW,
    VIEW.get_buffer_view(),
    SMALL.encoding,
    SMALL,
    L.make_static_distributed_tensor("float32", SMALL),
    L.make_tile_window(VIEW, [8, 8], [0, 0]),
    L.make_tile_window(VIEW, [8, 8], [0, 0], SMALL),
    L.SpaceFillingCurve([2, 2], [0, 1], [1, 1]),
    L.make_tile_sweeper(SMALL, print),
]


@pytest.mark.parametrize("obj", DISPLAYABLE, ids=lambda obj: type(obj).__name__)
def test_display_is_shows_view_or_else_text(obj, monkeypatch):
    def show(shown):
        if failure:
            raise failure
        return SimpleNamespace(_repr_mimebundle_=lambda **options: {"shown": shown})

    monkeypatch.setitem(vars(tileexplore), "show", show)
    for failure in (None, ArgumentError("no view"), ModuleNotFoundError("anywidget")):
        assert obj._repr_mimebundle_() == ({"text/plain": repr(obj)} if failure else {"shown": obj})
    assert repr(obj).startswith(type(obj).__name__) and " at 0x" not in repr(obj)


def test_importing_the_algebra_loads_nothing_slow():
    slow = {"sympy", "torch", "matplotlib", "IPython", "tileexplore.views"}
    code = "import sys, tileexplore.layout; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tileexplore.layout" in loaded and not slow.intersection(loaded)
