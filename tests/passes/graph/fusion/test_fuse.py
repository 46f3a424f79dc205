"""Kernels that must fuse and kernels that must not, each checked against NumPy."""

import numpy as np
import pytest

import tileexplore as te
from tests.passes.data import assert_same, notes_of, ops_of, poisoned, product, whole
from tests.passes.running import run_mostly_on_sm_90  # noqa: F401
from tileexplore.ir.parser import parse
from tileexplore.ir.printer import to_text


def floats(*shape, seed=0):
    return whole(*shape, dtype=np.float32, seed=seed)


def count(compiled, name, tensor=None):
    ops = (op for op in ops_of(compiled, "schedule") if op.name == name)
    return sum(tensor is None or op.args[0].name == tensor for op in ops)


def reasons(compiled):
    return " | ".join(pair.reason for window in compiled.lowering.fusion.windows for pair in window.apart)


@te.kernel
def two_steps(X, T, Y, *, SHIFT=0, FILL=0):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        te.store(T, (i * 32,), te.load(X, (i * 32,), (32,), fill=9) * 2)
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        t = te.load(T, (32 * i + SHIFT,), (32,), fill=FILL).astype(te.float32)
        te.store(Y, (i * 32,), t + te.load(X, (i * 32,), (32,)))


def test_a_stored_tile_is_forwarded_and_a_load_is_shared(run):
    x, t, y = floats(100), poisoned(100), poisoned(100)
    compiled = run(two_steps, x, t, y)
    assert_same(t, 2 * x)
    assert_same(y, 3 * x)
    assert [count(compiled, name) for name in ("sched.tile", "tile.load", "tile.store")] == [1, 1, 2]


def test_the_schedule_and_the_report_show_the_group():
    compiled = two_steps.compile(floats(100), floats(100), floats(100))
    (window,) = compiled.lowering.fusion.windows
    lines = [nest.loc.line for nest in window.nests]
    text = compiled.inspect_ir("schedule")
    assert f"fusion_groups=[{lines}]" in text
    assert to_text(parse(text)) == text
    assert window.groups == ((0, 1),)
    assert window.edges == ((0, 1, "RAW", "T", 1),)
    assert (window.unfused_cost, window.cost) == ((256, 256, 0, 0), (0, 128, 384, 0))
    assert [(each.tensor, each.is_forwarded) for each in compiled.lowering.fusion.reused] == [
        ("T", True),
        ("X", False),
    ]
    assert "write_cut 256 -> 0" in str(compiled.lowering.fusion)


def test_fuse_false_turns_it_off():
    compiled = two_steps.compile(floats(100), floats(100), floats(100), fuse=False)
    assert (count(compiled, "sched.tile"), count(compiled, "tile.load")) == (2, 3)
    assert not compiled.lowering.fusion.windows


def test_a_forwarded_tile_has_the_tensors_rounding_and_the_loads_fill(run):
    x = np.linspace(0, 1, 100, dtype=np.float32)
    t, y = poisoned(70, dtype=np.float16), poisoned(128)
    compiled = run(two_steps, x, t, y, FILL=5)
    stored = np.pad((2 * x[:70]).astype(np.float16).astype(np.float32), (0, 58), constant_values=5)
    assert_same(y, stored + np.pad(x, (0, 28)))
    assert count(compiled, "tile.load") == 1


@pytest.mark.parametrize("shift", [-32, -1, 1, 32])
def test_a_read_of_a_neighbouring_tile_keeps_grids_apart(run, shift):
    x, t, y = floats(100), poisoned(100), poisoned(100)
    compiled = run(two_steps, x, t, y, SHIFT=shift)
    assert_same(y, np.pad(2 * x, 32)[32 + shift :][:100] + x)
    assert count(compiled, "sched.tile") == 2
    assert "the second reads elements of T that the first writes" in reasons(compiled)


def test_arguments_that_overlap_keep_grids_apart_in_that_call_only(run):
    x, both = floats(96), poisoned(128)
    compiled = run(two_steps, x, both[:96], both[:96])
    assert_same(both[:96], 3 * x)
    assert count(compiled, "sched.tile") == 2
    assert "T and Y overlap in memory" in reasons(compiled)
    assert count(run(two_steps, x, poisoned(96), poisoned(96)), "sched.tile") == 1


def test_a_write_through_a_shifted_alias_waits_for_the_reads(run):
    @te.kernel
    def copy_twice(W, X, T, Y):
        for i in te.grid(3):
            te.store(T, (i * 32,), te.load(X, (i * 32,), (32,)) + te.load(W, (i * 32,), (32,)))
        for i in te.grid(3):
            te.store(Y, (i * 32,), te.load(W, (i * 32,), (32,)))

    w, both, t = floats(96), floats(128, seed=1), poisoned(96)
    expected = w + both[:96]
    run(copy_twice, w, both[:96], t, both[32:])
    assert_same(t, expected)
    assert_same(both[32:], w)


@te.kernel
def own_extents(X, T, Y):
    for i in te.grid(te.cdiv(X.shape[0], 32)):
        te.store(T, (i * 32,), te.load(X, (i * 32,), (32,)) + 1)
    for i in te.grid(te.cdiv(Y.shape[0], 32)):
        te.store(Y, (i * 32,), te.load(T, (i * 32,), (32,)) * 2)


@pytest.mark.parametrize(("first", "second"), [(96, 96), (32, 96), (96, 32)])
def test_extents_that_may_differ_are_compared_at_launch(run, first, second):
    x, t, y = floats(first), floats(96, seed=1), poisoned(second)
    expected = np.concatenate([x + 1, t[first:]])
    compiled = run(own_extents, x, t, y)
    assert_same(t, expected)
    assert_same(y, 2 * expected[:second])
    (window,) = compiled.lowering.fusion.windows
    assert (window.groups, window.condition) == (((0, 1),), "cdiv(X.shape[0], 32) == cdiv(Y.shape[0], 32)")


@te.kernel
def centre(X, S, Y, *, ROWS=None):
    rows = ROWS or X.shape[0]
    for i, j in te.grid(rows, te.cdiv(X.shape[1], 32)):
        te.atomic_add(S, (i,), te.sum(te.load(X, (i, j * 32), (1, 32)), axis=1))
    for i, j in te.grid(rows, te.cdiv(X.shape[1], 32)):
        te.store(Y, (i, j * 32), te.load(X, (i, j * 32), (1, 32)) - S[i])


@pytest.mark.parametrize("option", [None, True])
def test_a_row_sum_and_its_consumer_share_rows_but_not_columns(run, option):
    x, s, y = floats(3, 80), np.zeros(3, np.float32), poisoned(3, 80)
    compiled = run(centre, x, s, y, fuse=option)
    assert_same(y, x - x.sum(axis=1, keepdims=True))
    grids = compiled.lowering.fusion.windows[0]
    assert [pair[:3] for pair in grids.apart] == [(0, 1, 1)]
    assert ("X.shape[0] >= 1024" in grids.condition) == (option is None)
    axes = [len(op.args) for op in ops_of(compiled, "schedule") if op.name == "sched.tile"]
    assert axes == ([1] if option else [1, 2, 2])


def test_a_prefix_of_constant_extent_is_shared_only_if_it_gives_enough_blocks():
    few, many = (centre.compile(floats(3, 80), floats(3), floats(3, 80), ROWS=rows) for rows in (8, 2048))
    assert (count(few, "sched.tile"), count(many, "sched.tile")) == (2, 1)
    assert "would leave the GPU 8 blocks" in reasons(few)


@te.kernel
def moments(X, S, Q, *, CENTRED=False):
    for i in te.grid(te.cdiv(X.shape[0], 4)):
        total = te.zeros((4, 32), te.float32)
        for k in range(0, X.shape[1], 32):
            total += te.load(X, (i * 4, k), (4, 32))
        te.store(S, (i * 4,), te.sum(total, axis=1))
        squares = te.zeros((4, 32), te.float32)
        for k in range(0, X.shape[1], 32):
            x = te.load(X, (i * 4, k), (4, 32))
            squares += x * (te.sum(total, axis=1, keepdims=True) if CENTRED else x)
        te.store(Q, (i * 4,), te.sum(squares, axis=1))


def test_range_loops_fuse_with_their_carried_values_past_a_store(run):
    x, s, q = floats(6, 80), poisoned(6), poisoned(6)
    compiled = run(moments, x, s, q)
    assert_same(s, x.sum(axis=1))
    assert_same(q, (x * x).sum(axis=1))
    assert (count(compiled, "scf.for"), count(compiled, "tile.load")) == (1, 1)


def test_a_loop_that_needs_anothers_result_stays_behind_it(run):
    x, s, q = floats(6, 80), poisoned(6), poisoned(6)
    compiled = run(moments, x, s, q, CENTRED=True)
    assert_same(q, x.sum(axis=1) ** 2)
    assert count(compiled, "scf.for") == 2
    assert "final only when the first has ended" in reasons(compiled)


def test_inner_loops_fuse_once_their_grids_have(run):
    @te.kernel
    def chunks(X, T, Y):
        for i in te.grid(te.cdiv(X.shape[0], 120)):
            for k in range(i * 120, (i + 1) * 120, 40):
                te.store(T, (k,), te.load(X, (k,), (40,)) + 1)
        for i in te.grid(te.cdiv(X.shape[0], 120)):
            for k in range(i * 120, (i + 1) * 120, 40):
                te.store(Y, (k,), te.load(T, (k,), (40,)) * 2)

    x, t, y = floats(300), poisoned(300), poisoned(300)
    compiled = run(chunks, x, t, y)
    assert_same(y, 2 * x + 2)
    assert [count(compiled, name) for name in ("sched.tile", "scf.for", "tile.load")] == [1, 1, 1]


def test_a_tile_is_forwarded_to_a_transposed_load_and_a_scalar_to_a_tile(run):
    @te.kernel
    def turned(X, T, S, Y):
        for i in te.grid(te.cdiv(X.shape[0], 8)):
            te.store(T, (i * 8, 0), te.load(X, (i * 8, 0), (8, 16)) + 1)
            S[i] = i
        for i in te.grid(te.cdiv(X.shape[0], 8)):
            te.store(Y, (0, i * 8), te.load(T.T, (0, i * 8), (16, 8)) + te.load(S, (i,), (1,), fill=50))

    x, t, s, y = floats(20, 12), poisoned(20, 12), poisoned(2), poisoned(12, 20)
    compiled = run(turned, x, t, s, y)
    assert_same(y, x.T + 1 + np.repeat([0, 1, 50], 8)[:20])
    assert count(compiled, "tile.load") == 1


def test_a_partial_overwrite_stops_forwarding_and_a_disjoint_one_does_not(run):
    @te.kernel
    def patched(X, T, Y, *, ROW):
        for i in te.grid(2):
            te.store(T[0], (i * 32,), te.load(X, (i * 32,), (32,)))
        for i in te.grid(2):
            te.store(T[ROW], (i * 32 + 8,), te.full((4,), 9, te.float32))
            te.store(Y, (i * 32,), te.load(T[0], (i * 32,), (32,)))

    for row in (0, 1):
        x, t, y = floats(64), poisoned(2, 64), poisoned(64)
        compiled = run(patched, x, t, y, ROW=row)
        assert_same(y, np.where((np.arange(64) % 32 // 4 == 2) & (row == 0), 9, x))
        assert (count(compiled, "sched.tile"), count(compiled, "tile.load", "T")) == (1, 1 - row)


def test_a_loop_between_that_cannot_join_keeps_its_neighbours_apart(run):
    @te.kernel
    def around(X, T, U, Y):
        for i in te.grid(3):
            te.store(T, (i * 32,), te.load(X, (i * 32,), (32,)))
        for i in te.grid(3):
            te.store(U, (i * 32,), te.load(T, (64 - i * 32,), (32,)))
        for i in te.grid(3):
            te.store(Y, (i * 32,), te.load(T, (i * 32,), (32,)) + te.load(U, (64 - i * 32,), (32,)))

    x, t, u, y = floats(96), poisoned(96), poisoned(96), poisoned(96)
    compiled = run(around, x, t, u, y)
    assert_same(y, 2 * x)
    assert count(compiled, "sched.tile") == 3
    assert "must run between them" in reasons(compiled)


def multiply(A, B, i, j):
    acc = te.zeros((64, 64), te.float32)
    for k in range(0, A.shape[1], 32):
        acc = te.dot(te.load(A, (i * 64, k), (64, 32)), te.load(B, (k, j * 64), (32, 64)), acc)
    return acc


def test_an_epilogue_joins_its_gemm(run):
    @te.kernel
    def gemm_relu(A, B, C, D):
        for i, j in te.grid(te.cdiv(C.shape[0], 64), te.cdiv(C.shape[1], 64)):
            te.store(C, (i * 64, j * 64), multiply(A, B, i, j))
        for i, j in te.grid(te.cdiv(C.shape[0], 64), te.cdiv(C.shape[1], 64)):
            te.store(D, (i * 64, j * 64), te.maximum(te.load(C, (i * 64, j * 64), (64, 64)), 0))

    a, b = whole(72, 64), whole(64, 56)
    c, d = poisoned(72, 56, dtype=np.float16), poisoned(72, 56, dtype=np.float16)
    compiled = run(gemm_relu, a, b, c, d)
    assert_same(c, product(a, b))
    assert_same(d, np.maximum(product(a, b), 0))
    assert (count(compiled, "sched.tile"), count(compiled, "tile.load", "C")) == (1, 0)


def test_two_products_share_an_operand(run):
    @te.kernel
    def gated(A, B, G, C):
        for i, j in te.grid(te.cdiv(C.shape[0], 64), te.cdiv(C.shape[1], 64)):
            te.store(C, (i * 64, j * 64), multiply(A, B, i, j) * multiply(A, G, i, j))

    a, b, g, c = whole(72, 160), whole(160, 56), whole(160, 56, seed=1), poisoned(72, 56)
    compiled = run(gated, a, b, g, c)
    assert_same(c, product(a, b) * product(a, g))
    assert (count(compiled, "scf.for"), count(compiled, "tile.load", "A")) == (1, 1)


@pytest.mark.parametrize(("side", "option", "loops"), [(64, None, 1), (128, None, 2), (128, True, 1)])
def test_loops_fuse_only_while_their_carried_tiles_fit_in_registers(side, option, loops):
    @te.kernel
    def projections(X, W, Y, *, SIDE):
        for i in te.grid(te.cdiv(X.shape[0], SIDE)):
            for part in (0, 1, 2):
                acc = te.zeros((SIDE, SIDE), te.float32)
                for k in range(0, X.shape[1], 32):
                    x = te.load(X, (i * SIDE, k), (SIDE, 32))
                    acc = te.dot(x, te.load(W[part], (k, 0), (32, SIDE)), acc)
                te.store(Y[part], (i * SIDE, 0), acc)

    arguments = whole(128, 64), whole(3, 64, 128), poisoned(3, 128, 128)
    compiled = projections.compile(*arguments, SIDE=side, fuse=option)
    assert count(compiled, "scf.for") == loops
    assert ("crowd the registers" in reasons(compiled)) == (loops > 1)


def test_a_gemm_keeps_its_asynchronous_copies():
    @te.kernel
    def scaled(X, A, B, C):
        for i in te.grid(te.cdiv(C.shape[0], 64)):
            for k in range(0, A.shape[1], 32):
                te.store(A, (i * 64, k), te.load(X, (i * 64, k), (64, 32)) * 2)
        for i in te.grid(te.cdiv(C.shape[0], 64)):
            te.store(C, (i * 64, 0), multiply(A, B, i, 0))

    compiled = scaled.compile(whole(64, 64), whole(64, 64), whole(64, 64), poisoned(64, 64))
    assert count(compiled, "sched.tile") == 2
    assert "a dot reads A" in reasons(compiled)


def test_loops_that_use_shared_memory_by_hand_are_left_alone():
    @te.kernel
    def by_hand(X, T, Y):
        for i in te.grid(2):
            buffer = te.shared((32,), te.float32)
            te.store(buffer, (0,), te.load(X, (i * 32,), (32,)))
            te.store(T, (i * 32,), te.load(buffer, (0,), (32,)))
        for i in te.grid(2):
            te.store(Y, (i * 32,), te.load(T, (i * 32,), (32,)))

    compiled = by_hand.compile(floats(64), floats(64), floats(64))
    assert count(compiled, "sched.tile") == 2
    assert reasons(compiled) == "the first manages shared memory by hand"


def test_grids_fuse_within_an_iteration_of_a_host_loop(run):
    @te.kernel
    def repeated(X, T, turns):
        for _ in range(turns):
            for i in te.grid(2):
                te.store(T, (i * 32,), te.load(X, (i * 32,), (32,)) + 1)
            for i in te.grid(2):
                te.store(X, (i * 32,), te.load(T, (i * 32,), (32,)) * 2)

    x = floats(64)
    expected = 8 * x + 14
    assert count(run(repeated, x, poisoned(64), 3), "sched.tile") == 1
    assert_same(x, expected)


@te.kernel
def fan_out(X, Y, *, COUNT):
    for row in tuple(range(COUNT)):
        for i in te.grid(2):
            te.store(Y[row], (i * 32,), te.load(X, (i * 32,), (32,)) + row)


@pytest.mark.parametrize(("loops", "launches", "note"), [(15, 1, "only neighbours"), (17, 2, "at a time")])
def test_a_large_window_falls_back_with_a_note(loops, launches, note):
    x, y = floats(64), poisoned(loops, 64)
    fan_out(x, y, COUNT=loops, backend="sim")
    assert_same(y, x + np.arange(loops)[:, None])
    assert count(fan_out.latest, "sched.tile") == launches
    assert any(note in message for message in notes_of(fan_out.latest, "fusion"))


def test_a_kernel_with_nothing_to_fuse_passes_through_unchanged():
    steps = moments.compile(floats(6, 80), floats(6), floats(6), CENTRED=True).lowering.steps("schedule")
    functions = {step.name: step.module.region.ops[0] for step in steps}
    assert functions["fuse-loops"] is functions["isolate-grids"]
