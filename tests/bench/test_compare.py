from dataclasses import replace

import pytest

import tileexplore as te
from tests.bench.samples import PROBLEM, results, timed
from tileexplore import cli
from tileexplore.bench import suite
from tileexplore.bench.points import Point
from tileexplore.kernels.registry import LIBRARY


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (timed(104), "noise"),
        (timed(110), "REGRESSION"),
        (timed(110, spread=0.3), "noise"),
        (timed(90), "faster"),
        (Point(PROBLEM, status="wrong", note="1 cell"), "REGRESSION"),
        (Point(PROBLEM, status="skipped"), "absent"),
    ],
)
def test_change_is_told_from_noise(new, verdict):
    comparison = te.bench.compare_results(results(timed(100)), results(new))
    assert [row.verdict for row in comparison.rows] == [verdict]
    assert bool(comparison.regressions) == (verdict == "REGRESSION")


def test_a_slower_baseline_is_no_regression_and_another_device_is_said():
    old, new = (results(timed(micro, baseline="cuBLAS")) for micro in (100, 200))
    comparison = te.bench.compare_results(old, replace(new, device="Other"))
    assert not comparison.regressions and "Test GPU then, and Other now" in str(comparison)


def test_settings_match_in_any_order():
    comparison = te.bench.compare_results(results(timed(100, BM=1, BN=2)), results(timed(200, BN=2, BM=1)))
    assert [row.verdict for row in comparison.rows] == ["REGRESSION"]


def test_problems_that_differ_only_in_size_stay_apart():
    def over_sizes(*times):
        return results(*(replace(timed(t), problem=replace(PROBLEM, size=n)) for n, t in enumerate(times)))

    comparison = te.bench.compare_results(over_sizes(100, 100), over_sizes(200, 100))
    assert [row.problem for row in comparison.regressions] == [f"{PROBLEM}, size 0"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda found: te.bench.compare_results(found, found, "5%"),
        lambda found: te.bench.load(found),
        lambda found: te.bench.time_interleaved(print),
        lambda found: found.save(None),
        lambda found: found.to_csv(3),
        lambda found: found.ranked("gemm"),
    ],
)
def test_an_argument_of_the_wrong_kind_gets_our_error(mistake):
    with pytest.raises(te.ArgumentError, match="got"):
        mistake(results(timed(1)))


def test_predictions_and_unrelated_results_are_refused():
    with pytest.raises(te.ArgumentError, match="the current results hold no measurement"):
        te.bench.compare_results(results(timed(1)), replace(results(timed(1)), device=None))
    with pytest.raises(te.ArgumentError, match="no measured configuration in common"):
        te.bench.compare_results(results(timed(1, BN=64)), results(timed(1, BN=128)))


def test_the_command_prints_plots_and_exits_with_1_on_a_regression(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results(timed(100, BN=64), timed(100, BN=128)).save("old.json")
    results(timed(50, BN=64), timed(125, BN=128)).save("new.json")
    assert cli.main(["bench", "--compare", "old.json", "new.json"]) == 1
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["BN=64", "100.0", "50.0", "2.000", "5.0%", "faster"] in lines
    assert ["BN=128", "100.0", "125.0", "0.800", "5.0%", "REGRESSION"] in lines
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr("tileexplore.views.sweep.plots.save_plot", lambda comparison, path: None)
    assert cli.main(["bench", "--compare", "old.json", "new.json", "--threshold", "30"]) == 0


def test_the_command_checks_where_it_saves_before_it_runs(tmp_path, capsys):
    (tmp_path / "notes.json").write_text("my notes")
    assert cli.main(["bench", "gemm", "--save", str(tmp_path / "notes.json")]) == 1
    assert "It is left as it is" in capsys.readouterr().err


def test_a_file_names_what_to_run_again():
    (job,) = suite.jobs_of(results(timed(1, baseline="cuBLAS"), timed(1, BN=64)))
    assert job == suite.Job("gemm", [256, 256, 256], "bfloat16", [], [{"BN": 64}])
    assert [job.kernel for job in suite.new_jobs(None, None, "float16", [], {})] == list(LIBRARY)
    with pytest.raises(te.ArgumentError, match="does not say how to run gemm"):
        suite.jobs_of(results(replace(timed(1), problem=replace(PROBLEM, recipe=None))))


@pytest.mark.gpu
def test_the_whole_library_is_saved_and_compared(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    common = ["bench", "--no-torch-compile", "--rounds", "10"]
    assert cli.main([*common, "--save", "old.json"]) == 0, capsys.readouterr()
    assert cli.main([*common, "--compare", "old.json", "--threshold", "900"]) == 0
    assert [problem.kernel for problem in te.bench.load("old.json").problems] == list(LIBRARY)
    assert "No regressions" in capsys.readouterr().out
