"""These run on the GPU where there is one."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tileexplore as te
from tests.bench.kernels import add_ones, arrays, by_label, double, move_rows, prefix_total, row_totals
from tests.conftest import has_gpu
from tileexplore.bench.points import Point, Problem
from tileexplore.bench.results import Results
from tileexplore.bench.sweep import Sweep
from tileexplore.bench.tuning import winners
from tileexplore.bench.tuning.choices import Checked, Choice, ScalarGuard
from tileexplore.ir.printer import to_text
from tileexplore.runtime.process.worker import Worker

DEVICE = "cuda" if has_gpu() else "cpu"
WINNER_1 = Path(__file__).parents[2] / "data" / "winner_v1.json"
PATIENCE = 600
autotune = partial(te.kernel.autotune, budget=None, time_limit=PATIENCE)  # so that no load changes a result


@pytest.fixture(autouse=True)
def no_stored_winners(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEEXPLORE_CACHE", str(tmp_path))


@pytest.mark.parametrize("make", [np.array, lambda x: torch.tensor(x, device=DEVICE)], ids=["numpy", "torch"])
def test_tuning_in_place_adds_once(make):
    tuned = autotune(space={"BLOCK": [4, 10]})(add_ones)
    total = make(np.array([5], np.float32))
    tuned(total)
    assert total[0] == 105
    assert [point.status for point in tuned.results.points] == ["ok", "ok"]
    tuned(total)
    assert total[0] == 205


@pytest.mark.parametrize("faults", [["half", None, "value"], [None, "value", "half"]])
def test_a_configuration_that_writes_half_is_wrong_whatever_ran_before(faults, capsys):
    tuned = autotune(double, space={"FAULT": faults})
    x, y = arrays()
    y[:] = 2 * x  # as an earlier call would leave it
    tuned(x, y)
    found = by_label(tuned.results)
    assert [found[f"FAULT={fault}"].status for fault in (None, "half", "value")] == ["ok", "wrong", "wrong"]
    assert "128 of 256 elements are wrong: Y[128] was not written" in found["FAULT=half"].note
    assert "FAULT=half: wrong" in capsys.readouterr().out
    y[:] = 0
    tuned(x, y)
    np.testing.assert_array_equal(y, 2 * x)


def test_defaults_that_write_half_are_not_the_reference():
    tuned = autotune(double, space={"FAULT": ["half", None]}, FAULT="half")
    assert tuned.tune(*arrays()).best.settings == {"FAULT": None}
    assert by_label(tuned.results)["FAULT=half"].status == "wrong"


def test_a_configuration_that_hangs_fails_and_the_call_goes_on(monkeypatch):
    def hurried_if_it_hangs(self, method, *args, limit, stop, ask=Worker.ask):
        if method.__name__.startswith("check") and "while" in to_text(getattr(args[0], "module", args[0])):
            assert PATIENCE <= limit < PATIENCE + 1
            limit = 0.2
        return ask(self, method, *args, limit=limit, stop=stop)

    monkeypatch.setattr(Worker, "ask", hurried_if_it_hangs)
    tuned = autotune(double, space={"FAULT": ["slow", None]})
    x, y = arrays()
    tuned(x, y)
    slow = by_label(tuned.results)["FAULT=slow"]
    assert slow.status == "failed" and "overran its time limit" in slow.note
    np.testing.assert_array_equal(y, 2 * x)


def test_it_tunes_once_for_a_class_of_shapes_and_a_keyword_fixes_a_setting(monkeypatch, capsys):
    runs, run = [], Sweep.run
    monkeypatch.setattr(Sweep, "run", lambda self: runs.append(self.progress.total) or run(self))
    tuned = autotune(double, space={"BLOCK": [32, 64], "warps": [1, 2]}, check=False)
    for size in (256, 256, 200, 512):
        tuned(*arrays(size))
    tuned(*arrays(), warps=4)
    assert tuned.latest.options.warps == 4
    tuned(*arrays(), warps=4, BLOCK=16)
    assert runs == [4, 4, 2]
    assert ("measured" if has_gpu() else "the time model's choice") in capsys.readouterr().out


def test_impossible_configurations_are_dropped_and_compile_runs_nothing():
    tuned = autotune(te.kernels.gemm, space={"BM": 128, "BN": 128, "stages": [16, 1, 4]})
    compiled = tuned.compile(*[te.spec((4096, 4096), te.bfloat16)] * 3, target="sm_90")
    assert compiled.options.stages == 4 and tuned.results is None


def test_with_no_right_configuration_nothing_is_written():
    tuned = autotune(double, space={"FAULT": ["half", "value"]})
    x, y = arrays()
    with pytest.raises(te.CompileError, match=r"(?s)no configuration of double.*FAULT=value: wrong"):
        tuned(x, y)
    assert not y.any()


@pytest.mark.thorough  # test_sweep.py shows the same of a reference from a cell
def test_a_reference_outranks_the_defaults():
    pytest.importorskip("cloudpickle")
    tuned = autotune(double, space={"FAULT": [None, "value"]}, reference=lambda x: 3 * x)
    assert tuned.tune(*arrays()).best.settings == {"FAULT": "value"}


def test_a_reference_that_fails_stops_the_call():
    pytest.importorskip("cloudpickle")
    broken = autotune(double, space={"FAULT": [None, "value"]}, reference=lambda x: x[:5])
    with pytest.raises(te.ArgumentError, match=r"the reference failed: it must return shape \(256,\) for Y"):
        broken(*arrays())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs a space"),
        ({"space": [64, 128]}, "dict of lists"),
        ({"space": {"BLOK": [1]}}, "Did you mean 'BLOCK'"),
        ({"space": {"BLOCK": []}}, "got 0"),
        ({"space": {"stages": [2, 0]}}, "stages must be"),
        ({"space": {"sync": ["auto", "manual"]}}, "sync cannot"),
        ({"space": {"X": [1, 2]}}, "X cannot"),
        ({"space": {"BLOCK": [1]}, "budget": -1}, "budget must be"),
        ({"space": {"BLOCK": [1]}, "cache": "hot"}, "cache must be"),
    ],
)
def test_bad_settings_are_refused_at_the_decorator(settings, message):
    with pytest.raises(te.ArgumentError, match=message) as caught:
        autotune(**settings)(double)
    assert caught.value.loc.file == __file__


def test_a_winner_of_version_1_opens_whole_and_is_written_the_same(tmp_path):
    record = winners.find(WINNER_1)
    assert record == json.loads(WINNER_1.read_text())
    best = Point(
        Problem(record["kernel"], record["problem"]), record["settings"], samples=(record["seconds"],)
    )
    compiled = te.kernel(double).compile(*arrays(), **best.settings)
    winners.store(
        tmp_path / "new.json", best, compiled, Results([best], record["device"], created=record["created"])
    )
    assert winners.find(tmp_path / "new.json") == record | {"code": winners.code_digest(compiled)}


def test_a_winner_of_version_1_is_used_with_no_sweep_while_its_code_is_the_same(tmp_path, monkeypatch):
    record, path = json.loads(WINNER_1.read_text()), tmp_path / "winner.json"
    monkeypatch.setattr(
        "tileexplore.bench.tuning.autotune.timing_device", lambda call: SimpleNamespace(name="GPU")
    )
    monkeypatch.setattr(winners, "path_of", lambda *key: path)
    monkeypatch.setattr(Sweep, "run", lambda self: pytest.fail("it tunes"))
    space = [{"BLOCK": 16}, record["settings"], {"BLOCK": 128}]
    code = winners.code_digest(te.kernel(double).compile(*arrays(), **record["settings"]))
    path.write_text(json.dumps(record | {"code": code}))
    tuned, (x, y) = autotune(double, space=space), arrays()
    tuned(x, y)
    assert tuned.latest.constants["BLOCK"] == record["settings"]["BLOCK"] and tuned.results is None
    np.testing.assert_array_equal(y, 2 * x)
    with pytest.raises(pytest.fail.Exception, match="it tunes"):
        autotune(double, space=space, FAULT="value")(x, y)


@pytest.mark.parametrize("text", ["{", json.dumps({"format": winners.FORMAT, "version": 2})])
def test_a_damaged_or_newer_winner_is_named_and_kept(tmp_path, text):
    path = tmp_path / "winner.json"
    path.write_text(text)
    with pytest.warns(UserWarning, match="cut short|version 2"):
        assert winners.find(path) is None
    compiled = te.kernel(double).compile(*arrays())
    best = Point(Problem("double", ""), {"BLOCK": 32}, samples=(1e-6,))
    for place in (path, tmp_path / "new.json"):
        winners.store(place, best, compiled, Results([best], "GPU"))
    assert path.read_text() == text
    assert winners.find(tmp_path / "new.json")["code"] == winners.code_digest(compiled)


@pytest.mark.gpu
def test_a_stored_winner_serves_another_kernel_object_until_the_kernel_changes():
    def make(factor):
        @autotune(space={"BLOCK": [32, 64]})
        def scale(X, Y, *, BLOCK):
            for i in te.grid(te.cdiv(X.shape[0], BLOCK)):
                te.store(Y, (i * BLOCK,), te.load(X, (i * BLOCK,), (BLOCK,)) * factor)

        x, y = torch.randn(2, 1000, device="cuda")
        scale(x, y)
        assert torch.equal(y, x * factor)
        return scale

    first, again, changed = make(2), make(2), make(3)
    assert again.results is None and again.latest.constants == first.results.best.settings
    assert changed.results is not None


def on_device(array):
    return torch.tensor(array, device=DEVICE)


def totals(tuned, length, fill=1):
    y = on_device(np.zeros(3, np.float32))
    tuned(on_device(np.full((3, length), fill, np.float32)), y)
    return y.tolist()


def test_a_winner_is_checked_once_for_each_shape(monkeypatch):
    checks, check = [], Sweep.check
    monkeypatch.setattr(Sweep, "check", lambda self: checks.append(self) or check(self))
    tuned = autotune(row_totals, space={"STEP": [8, 128]})
    for length in (512, 384, 504, 384, 504, 512):
        assert totals(tuned, length) == [length] * 3
    assert len(checks) == 2


def test_what_compile_picks_is_checked_when_it_is_called():
    compiled = autotune(row_totals, space={"STEP": [8, 128]}).compile(
        te.spec((3, 2048), te.float32), te.spec(3, te.float32)
    )
    assert compiled.constants["STEP"] == 128 and totals(compiled, 200) == [200] * 3


def test_a_space_of_one_is_checked():
    with pytest.raises(te.CompileError, match="STEP=128: wrong: on random data"):
        totals(autotune(row_totals, space={"STEP": [128]}), 200, fill=0)


def test_a_stored_winner_is_checked_on_this_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tileexplore.bench.tuning.autotune.timing_device", lambda call: SimpleNamespace(name="GPU")
    )
    monkeypatch.setattr(winners, "path_of", lambda *key: tmp_path / "winner.json")
    compiled = te.kernel(row_totals).compile(te.spec((3, 200), te.float32), te.spec(3, te.float32), STEP=128)
    record = json.loads(WINNER_1.read_text()) | {
        "settings": {"STEP": 128},
        "code": winners.code_digest(compiled),
    }
    (tmp_path / "winner.json").write_text(json.dumps(record))
    assert totals(autotune(row_totals, space={"STEP": [8, 128]}), 200) == [200] * 3


def test_each_integer_scalar_is_checked_and_a_counter_gets_the_defaults(monkeypatch):
    monkeypatch.setattr("tileexplore.bench.tuning.autotune._MOST_SCALAR_CHECKS", 2)
    tuned = autotune(prefix_total, space={"STEP": [8, 128]})
    x, y = on_device(np.ones(512, np.float32)), on_device(np.zeros(1, np.float32))
    for count in (512, 512, 504, 512, 504):
        tuned(x, y, count)
        assert y.item() == count
    monkeypatch.setattr(Sweep, "_go", lambda *args, **keywords: pytest.fail("it checks"))
    for count in (496, 488, 512, 480):
        tuned(x, y, count)
        assert y.item() == count


def test_a_repeat_runs_only_for_the_scalars_of_its_choice():
    fast, usual = Choice({"STEP": 128}, bool), Choice({}, bool)
    checked, repeat = (
        Checked({512: fast}),
        SimpleNamespace(compiled=None, is_current=bool, run=lambda *_: True),
    )
    guards = [ScalarGuard(repeat, [1], checked, choice) for choice in (fast, usual)]
    assert [guard.run([0, 504], ()) for guard in guards] == [False, False]
    checked.otherwise = usual
    assert [guard.run([0, count], ()) for count in (512, 504) for guard in guards] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.thorough
def test_a_warm_up_whose_indices_collide_still_tunes():
    x, y = np.ones((2, 24, 8), np.float32)
    assert len(autotune(move_rows, space={"ROWS": [4, 5]}).tune(x, np.zeros(24, np.int64), y).ranked()) == 2


def test_what_every_configuration_refuses_is_raised_at_the_assert():
    @autotune(space={"BLOCK": [32, 64]})
    def short(X, Y, *, BLOCK=32):
        assert X.shape[0] <= BLOCK, "too long"
        double(X, Y, BLOCK=BLOCK)

    with pytest.raises(te.ArgumentError, match="too long"):
        short(*arrays())


@pytest.mark.gpu
def test_a_captured_graph_runs_no_unchecked_winner():
    tuned, graph = autotune(row_totals, space={"STEP": [8, 128]}), torch.cuda.CUDAGraph()
    totals(tuned, 8192)
    x, y = torch.ones(3, 8184, device="cuda"), torch.zeros(3, device="cuda")
    te.kernel(row_totals)(x, y)
    y.zero_()
    with torch.cuda.graph(graph):
        tuned(x, y)
    graph.replay()
    assert y.tolist() == [8184] * 3
