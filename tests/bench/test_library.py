import pytest

from tileexplore import cli
from tileexplore.bench.library import Measurement, Row, measure
from tileexplore.bench.timing import Timing
from tileexplore.kernels.registry import LIBRARY


def test_bytes_count_inputs_and_outputs_but_no_scratch():
    assert LIBRARY["cast_fp8"].bytes_moved((10, 100), "float32") == 4000 + 1000 + 40
    assert LIBRARY["gemm_split_k"].bytes_moved((2, 3, 5, 64)) == 2 * (10 + 15 + 6)


def test_the_table_from_given_samples():
    copy, eager, ours = (
        Row(label, timing=Timing((t, t))) for label, t in (("copy", 1e-3), ("torch", 4e-3), ("ours", 2e-3))
    )
    lines = str(
        Measurement("title", 10**9, 0, [copy, eager], [ours, Row("bad", problem="wrong")])
    ).splitlines()
    assert lines[4].split() == ["ours", "2000.0", "0.0%", "500", "0.500", "2.00"]
    assert "bad: FAILED: wrong" in lines


@pytest.mark.gpu
def test_wrong_results_are_not_timed():
    options = [{}, {"stride": 2}]
    good, bad = measure(
        LIBRARY["conv2d"], (1, 8, 8, 64, 64, 3, 3), options, rounds=2, torch_compile=False
    ).candidates
    assert good.timing.median > 0 and bad.timing is None and "Y must have" in bad.problem


@pytest.mark.gpu
def test_the_command(capsys):
    assert (
        cli.main(["bench", "cast_fp8", "--shape", "64", "4096", "--no-torch-compile", "--rounds", "2"]) == 0
    )
    assert "device copy" in capsys.readouterr().out
