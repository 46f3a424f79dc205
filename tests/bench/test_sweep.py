"""These run on the GPU where there is one."""

import io
import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import tileexplore as te
from tests.bench.kernels import add_ones, arrays, by_label, double
from tests.conftest import has_gpu
from tileexplore import dtypes
from tileexplore.bench import progress, recorded, run
from tileexplore.bench.baselines import LibraryBaseline
from tileexplore.bench.cases import Method, caller, configurations, make_case
from tileexplore.bench.compiling import Compilers, assess, build
from tileexplore.bench.sweep import Sweep
from tileexplore.bench.worker import session
from tileexplore.bench.worker.rig import Rig
from tileexplore.bench.worker.snapshot import Snapshot
from tileexplore.ir.core import Constant, Op
from tileexplore.runtime.process.shipping import ship

SQUARES = [te.spec((4096, 4096), te.bfloat16)] * 3


def sweep_of(kernel, args, space, fixed=None, **method):
    kernel = te.kernel(kernel) if not hasattr(kernel, "compile") else kernel
    space, method = configurations(kernel, space), Method(time_limit=600, **method)
    case = make_case(kernel, caller(kernel, args, fixed or {}, space), space, method.check)
    return Sweep([case], method, for_tuning=has_gpu())  # which leaves out the ceilings


def test_a_worker_that_dies_fails_one_point_and_the_sweep_goes_on(monkeypatch):
    ask, pids = session.Session.ask, []

    def kill_at_the_second_candidate(self, method, *args, **limit):
        if method.__name__.startswith("check"):
            pids.append(self.worker.pid)
            if len(pids) == 2:
                os.kill(self.worker.pid, signal.SIGKILL)
        return ask(self, method, *args, **limit)

    monkeypatch.setattr(session.Session, "ask", kill_at_the_second_candidate)
    space = [{"BLOCK": [16, 32, 64]}, {"BLOCK": 8, "FAULT": "value"}]
    points = sweep_of(double, arrays(2**14), space).run().points
    assert sorted(point.status for point in points) == ["failed", "ok", "ok", "wrong"]
    assert "the worker process died (killed)" in next(p.note for p in points if p.status == "failed")
    assert pids[0] == pids[1] != pids[2] == pids[3]


def test_stopping_keeps_what_is_done():
    sweep = sweep_of(double, arrays(), {"BLOCK": [16, 32, 64, 128], "warps": [1, 2]})
    sweep.on_change = lambda: sweep.progress.done >= 2 and sweep.stop()
    statuses = [point.status for point in sweep.run().points]
    assert sorted(statuses) == ["ok"] * 2 + ["skipped" if has_gpu() else "unchecked"] * 6
    assert sweep.phase == "stopped"


def test_a_budget_of_nothing_still_gives_one_right_configuration():
    results = sweep_of(double, arrays(), {"BLOCK": [16, 32, 64, 128]}, budget=0).run()
    assert results.best and any(
        "budget" in point.note or "not checked" in point.note for point in results.points
    )


def test_predictions_and_records_are_labelled_and_are_no_measurements():
    space = {"BM": 128, "BN": 256, "stages": [4, 5], "vector": [None, 4]}
    results = sweep_of(
        te.kernels.gemm, SQUARES, space, {"backend": "sim", "target": "sm_90"}, check=False
    ).run()
    found = by_label(results)
    assert results.device is None and not any(point.samples for point in results.points)
    assert "Predicted" in results.method and "H100" in results.recorded_on
    assert found["BM=128 BN=256 stages=5 vector=None"].status == "dropped"
    assert found["BM=128 BN=256 stages=4 vector=4"].predicted
    assert found["BM=128 BN=256 stages=4 vector=4"].recorded is None
    assert results.problems[0].flops == 2 * 4096**3 and results.problems[0].bytes_moved == 6 * 4096**2


def test_results_say_which_problems_went_unchecked():
    kernel, space = te.kernel(double), [{"BLOCK": 32}, {"BLOCK": 64}]
    calls = (caller(kernel, [te.spec(n, te.float32)] * 2, {"backend": "sim"}, space) for n in (256, 2**30))
    results = Sweep([make_case(kernel, call, space) for call in calls], Method(time_limit=600)).run()
    assert f"in the reference interpreter, but not on {results.problems[1].label}." in results.method
    assert results.best is None and "over time_limit" in results.ranked(unchecked=True)[0].note


def double_and_triple(X, D, T):
    for _ in te.grid(1):
        x = te.load(X, (0,), (8,))
        te.store(D, (0,), 2 * x)
        te.store(T, (0,), 3 * x)


@pytest.mark.parametrize(
    ("check", "reference", "missing"),
    [
        (["D"], lambda x: (2 * x, 3 * x), []),
        (["D"], lambda x: 2 * x, []),
        (True, lambda x: 3 * x, ["D"]),
    ],
)
def test_what_a_reference_returns_goes_to_the_right_outputs(check, reference, missing):
    pytest.importorskip("cloudpickle")
    (case,) = sweep_of(double_and_triple, [*np.ones((3, 8), np.float32)], {}, check=check).cases
    rig = Rig(case.snapshot, case.outputs, case.tolerance, None)
    assert rig.expect_from_function(ship(reference, "")) == missing
    assert rig.expected and rig.check(case.standard.graph.module) is None


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_and_stays_out_of_a_log(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", Stream())
    with progress.progress_bar(sweep_of(double, arrays(), {})) as update:
        update()
    assert bool(sys.stderr.getvalue()) == is_terminal


def test_a_record_is_only_for_that_very_kernel_and_configuration():
    def identity(kernel, args, **settings):
        compiled = kernel.compile(*args, target="sm_90", **settings)
        return recorded.identity(compiled, compiled.example, assess(compiled.lowering, compiled.example))

    kernel, given = te.kernel(double), [te.spec(256, te.float32)] * 2
    others = [
        identity(kernel, given, FAULT="value"),
        identity(kernel, given, vector=1),
        identity(kernel, [te.spec(512, te.float32)] * 2),
        identity(kernel, [te.spec(256, te.float16)] * 2),
    ]
    assert identity(kernel, given) == identity(te.kernel(double), given)
    assert len({identity(kernel, given), *others}) == 5


def test_a_snapshot_keeps_strides_alignment_and_overlaps_and_no_reference():
    base = np.arange(100, dtype=np.float32)
    call = te.kernel(double).bind([base[81:0:-2], base[1:42]], {})
    snapshot = Snapshot.of(call)
    base[:] = 0
    x, y = snapshot.arrays(snapshot.filled_arena())
    assert x.tolist() == list(range(81, 0, -2)) and y.ctypes.data % 256 == base[1:].ctypes.data % 256
    y[0] = -1
    assert x[-1] == -1


def test_processes_compile_what_this_one_does():
    compiled = te.kernel(double).compile(*arrays())
    compilers = Compilers(2, processes=2)
    try:
        judged = compilers.submit(assess, compiled, compiled.example).result()
        assert judged == assess(compiled.lowering, compiled.example)
        assert compilers.submit(build, compiled).result().source.text == compiled.generated.text
    finally:
        compilers.close()


def test_a_function_from_a_cell_reaches_the_worker_with_the_kernels_that_it_calls():
    pytest.importorskip("cloudpickle")
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell()
    shell.run_cell(
        "import tileexplore as te\nFACTOR = 3\n@te.kernel\ndef triple(X, Y):\n    for _ in te.grid(1):\n"
        "        te.store(Y, (0,), te.load(X, (0,), (256,)) * FACTOR)\n"
        "reference = lambda x, y: triple(x, y, backend='reference')"
    ).raise_error()
    reference = ship(shell.user_ns["reference"], "the reference")
    results = sweep_of(double, arrays(), {"FAULT": [None, "value"]}, reference=reference).run()
    assert [point.settings for point in results.ranked()] == [{"FAULT": "value"}]


@pytest.mark.gpu
def test_a_real_fault_fails_one_point_and_this_process_keeps_its_gpu(monkeypatch):
    def with_a_wild_address(lowering):
        made = build(lowering)
        if lowering.options.warps != 2:
            return made
        *functions, host = made.module.region.ops
        wild = (Constant(256, dtypes.int64), Constant(0, dtypes.int64))
        ops = [
            Op("arith.add", wild, op.results) if op.name == "host.address" else op for op in host.region.ops
        ]
        return made._replace(module=made.module.with_body([*functions, host.with_body(ops)]))

    monkeypatch.setattr(run, "build", with_a_wild_address)
    x, y = torch.ones(2, 256, device="cuda")
    found = by_label(sweep_of(double, [x, y], {"warps": [1, 2, 4]}).run())
    assert found["warps=2"].status == "failed" and "ILLEGAL_ADDRESS" in found["warps=2"].note
    assert found["warps=1"].measured and found["warps=4"].measured
    assert (x + y).sum() == 512


@pytest.mark.gpu
@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_baselines_are_checked_and_timed_in_the_same_rounds(cache):
    a, b, c = torch.randn(3, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    baselines = {"cuBLAS": LibraryBaseline("gemm")}
    if cache == "cold":
        baselines |= {
            "in place": ship(lambda a, b, c: torch.matmul(a, b, out=c), ""),
            "returned": ship(torch.matmul, ""),
            "sum": ship(lambda a, b: a + b, ""),
            "broken": ship(lambda a, b: 1 / 0, ""),
        }
    results = sweep_of(te.kernels.gemm, [a, b, c], {"stages": [2, 4]}, baselines=baselines, cache=cache).run()
    found = by_label(results)
    assert len(found["cuBLAS"].samples) == len(results.best.samples) == 50 and not found["cuBLAS"].note
    assert 0.3 < results.best.measured / found["cuBLAS"].measured < 3
    if cache == "cold":
        assert not found["in place"].note and not found["returned"].note and "differs" in found["sum"].note
        assert found["broken"].status == "failed" and "ZeroDivisionError" in found["broken"].note


@pytest.mark.gpu
def test_a_kernel_that_updates_its_output_is_timed_on_fresh_data():
    total = torch.full((1,), 5.0, device="cuda")
    assert len(sweep_of(add_ones, [total], {"BLOCK": [4, 10]}).run().ranked()) == 2
    assert total.item() == 5


def test_bad_checks_are_refused():
    with pytest.raises(te.ArgumentError, match="check can name the outputs Y, got 'X'"):
        sweep_of(double, arrays(), {}, check=["X"])
    with pytest.raises(te.ArgumentError, match="time_limit must be a number above 0"):
        replace(Method(), time_limit=0)
