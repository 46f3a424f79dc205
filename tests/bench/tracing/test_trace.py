import pytest

from tests.bench.tracing.made_up import DOT, LOAD, STORE, document, loaded
from tileexplore.records import Source


def test_its_figures(tmp_path):
    trace = loaded(tmp_path)
    assert (trace.overhead, trace.covered) == pytest.approx((0.04, 0.8))
    assert trace.launches[0].idle_share == 0.25  # of two SMs, one is idle for the second half
    assert {loc.line: share for loc, share in trace.lines().items()} == pytest.approx(
        {11: 0.6, 13: 0.3, 12: 0.1}
    )
    assert "1 µs measured on an H200" in repr(trace) and "+4.0%" in repr(trace)
    assert f"60% waiting for a stage to fill, line 11: {LOAD}" in repr(trace)


def test_launches_weigh_by_their_times(tmp_path):
    given = document()
    (second,) = document()["launches"]
    second |= {"starts": [1000] * 4, "ends": [4000] * 4}
    second["details"][0]["roles"] = [{"labels": [2], "cycles": [5], "is_cut": False}]
    given["launches"].append(second)
    lines = {loc.line: share for loc, share in loaded(tmp_path, given).lines().items()}
    assert lines[13] == pytest.approx(0.25 * 0.3 + 0.75)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([LOAD, DOT, STORE], [("new.py", 40), ("new.py", 41), ("new.py", 42)]),
        ([STORE, "# more", LOAD, DOT, STORE], [("new.py", 42), ("new.py", 43), ("new.py", 44)]),
        ([LOAD, "acc = other(a)", STORE], [("new.py", 40), ("", 12), ("new.py", 42)]),
    ],
    ids=["moved", "repeated", "gone"],
)
def test_its_lines_are_found_again(tmp_path, lines, expected):
    trace = loaded(tmp_path).on([Source("k", "new.py", "\n".join(lines), 40), Source("other", "o.py", DOT)])
    locs = [label.lines[0][0] for label in trace.launches[0].labels[:3]]
    assert [(loc.file, loc.line) for loc in locs] == expected
