"""What we write of CUDA Tile IR, run by its specification. None of this needs NVIDIA's tools."""

import numpy as np
import pytest

import tileexplore as te
from support.fuzz import checks
from support.tileir.interpreter import run_tileir
from tests.analysis.reading import thorough_but
from tests.codegen.tileir.cases import CALLS, check, odd_moves, product, regular_moves, whole
from tileexplore.codegen.tileir import prepare
from tileexplore.codegen.tileir.dialect import walk

TILEIR = {"codegen": "tileir", "target": "sm_90"}


def names(compiled, entry=0):
    return [node.name for node in walk(compiled.generated.entries[entry].body.nodes)]


@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_the_reference(name):
    check(name, run_tileir)


@pytest.mark.parametrize("seed", thorough_but(range(300), *range(12)))
def test_random_kernels_agree_with_numpy(seed):
    program = checks.generate(seed, **TILEIR)
    checks.check(program, checks.compile_program(program), ["tileir"])


@pytest.mark.parametrize(
    ("name", "symbol"),
    [("operands that fit", "product_kernel"), ("operands that end early", "product_guarded_kernel")],
)
def test_the_host_takes_the_guarded_version_only_if_a_tile_starts_outside(name, symbol):
    launched = []
    compiled = check(name, lambda *call: launched.extend(run_tileir(*call)))
    assert launched == [symbol]
    assert "select" not in names(compiled, 0) and "select" in names(compiled, 1)


def test_tiles_that_are_proved_inside_need_one_version_and_no_test():
    @te.kernel
    def square(X):
        for i, j in te.grid(X.shape[0], te.cdiv(X.shape[1], 32)):
            x = te.load(X[i], (j * 32, 0), (32, 32))
            te.store(X[i], (j * 32, 0), te.dot(x, x))

    compiled = square.compile(whole(4, 200, 32), order="row", **TILEIR)
    assert len(compiled.generated.entries) == 1
    assert "load_view_tko" in names(compiled) and not {"if", "select", "cmpi"} & set(names(compiled))


def test_a_kernel_with_no_dot_takes_no_view():
    assert not any("view" in name for name in names(check("transpose", run_tileir)))


def test_moves_at_powers_of_two_stay_in_registers():
    compiled = regular_moves.compile(*CALLS["regular moves"]()[1], **TILEIR)
    assert "alloca" not in names(compiled) and not compiled.diagnostics


def test_other_moves_say_that_they_go_through_memory_and_stay_within_the_heap(monkeypatch):
    monkeypatch.setattr(prepare, "HEAP_BYTES", 2**14)  # so one block takes every tile
    compiled = check("odd moves", run_tileir)
    assert "get_num_tile_blocks" in names(compiled)
    assert any("this tile.concat goes through global memory" in each.message for each in compiled.diagnostics)
    monkeypatch.setattr(prepare, "HEAP_BYTES", 2**11)
    with pytest.raises(te.CompileError, match=r"tile\.\w+ brings a block's buffers past 2048 bytes"):
        odd_moves(*CALLS["odd moves"]()[1], **TILEIR, order="column")


@pytest.mark.parametrize(
    ("line", "target", "refusal"),
    [
        ("te.print(i)", "sm_90", "cannot compile tile.print"),
        ('X[i] = te.inline_ptx("mov.b32 $0, $1;", X[i], twin=abs)', "sm_90", "cannot compile tile.ptx"),
        ('te.atomic_add(X, 0, 1, order="release")', "sm_90", r"cannot compile sync\."),
        ("X[i] = X[i].astype(te.float8_e5m2).astype(te.int32)", "sm_80", "no arith.cast of float8_e5m2"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name_at_its_line(line, target, refusal):
    kernel, x = te.kernel(f"def f(X):\n    for i in te.grid(4):\n        {line}\n"), np.ones(4, np.int32)
    with pytest.raises(te.CompileError, match=refusal) as caught:
        kernel(x, codegen="tileir", target=target)
    assert caught.value.loc.line == 3 and (x == 1).all()


def test_options_are_hints_or_are_said_to_have_no_effect():
    compiled = product.compile(*CALLS["operands that fit"]()[1], **TILEIR, warps=8, stages=30)
    assert compiled.generated.entries[0].hints == {"num_worker_warps_per_cta": 8}
    (note,) = compiled.diagnostics
    assert note.severity == "note" and "no hint of stages=30" in note.message


def test_a_kernel_with_buffers_runs_in_no_cluster():
    compiled = odd_moves.compile(*CALLS["odd moves"]()[1], **TILEIR, cluster=2)
    assert not compiled.generated.entries[0].hints
    assert any("no hint of cluster=2" in each.message for each in compiled.diagnostics)


def test_nothing_of_our_own_schedule_is_offered_as_its():
    compiled = product.compile(*CALLS["operands that fit"]()[1], **TILEIR)
    assert compiled.stages == ("graph", "tileir", "sass") and compiled.verdict is None
    for ask in (lambda c: c.inspect_ir("tile"), lambda c: c.analysis, lambda c: c.distribution("acc")):
        with pytest.raises(te.ArgumentError, match="tileiras makes the schedule"):
            ask(compiled)
    with pytest.raises(te.ArgumentError, match='needs codegen="cuda"'):
        compiled.inspect_ir("ptx")


def test_a_call_needs_no_gpu_and_is_not_held_to_our_schedules_limits():
    a, b, c = CALLS["operands that fit"]()[1]
    product(a, b, c, **TILEIR, stages=32)
    np.testing.assert_array_equal(c, a @ b)


def test_a_sweep_predicts_no_time_for_it():
    sweep = te.sweep(product, *CALLS["operands that fit"]()[1], codegen=["cuda", "tileir"], target="sm_90")
    predicted = {
        point.settings["codegen"]: point.predicted for point in sweep.results.points if point.settings
    }
    assert predicted["cuda"] > 0 and predicted["tileir"] is None
