"""The `barrier` diagnostic as users meet it: its words, its lines and its fixes."""

import numpy as np
import pytest

import tileexplore as te
from tests.analysis.barriers.kernels import BY_HAND, own_cells
from tests.passes.data import whole
from tileexplore.runtime.reports.fixes import apply_fix

HEAD = """\
def k(X, Y):
    for i in te.grid(1):
        S = te.shared((32, 32), X.dtype)
"""
COPY, WRITE = "te.copy_async(S, X, (0, 0))", "te.store(S, (0, 0), te.load(X, (0, 0), (32, 32)))"
READ, WAIT, BARRIER = "te.store(Y, (0, 0), te.load(S, (1, 0), (32, 32)))", "te.wait()", "te.barrier()"


def arrays(rows=96):
    return whole(rows, 32, dtype=np.float32), np.zeros((rows, 32), np.float32)


def compile_lines(*lines, rows=96, **options):
    """The first of these is line 4."""
    text = HEAD + "".join(f"        {line}\n" for line in lines)
    return te.kernel(text).compile(*arrays(rows), **{"sync": "manual"} | options)


def findings(compiled):
    return [each for each in compiled.diagnostics if each.code == "barrier"]


MISTAKES = {
    "no wait": ([COPY, BARRIER, READ], 6, "the copy on line 4 may still be in flight", 5, [WAIT]),
    "neither": ([COPY, READ], 5, r"no te.wait() and te.barrier()", 5, [WAIT, BARRIER]),
    "no barrier": ([COPY, WAIT, READ], 6, "te.wait() covers only a thread's own part", 6, [BARRIER]),
    "wait too late": ([COPY, BARRIER, WAIT, READ], 7, "the copy on line 4", 7, [BARRIER]),
    "read after write": ([WRITE, READ], 5, "read after write", 5, [BARRIER]),
    "write after read": ([WRITE, BARRIER, READ, WRITE], 7, "write after read", 7, [BARRIER]),
    "write after write": ([WRITE, "S[3, 3] = 1"], 5, "write after write", 5, [BARRIER]),
    "next turn": (
        ["for n in range(0, X.shape[0], 32):", *(f"    {line}" for line in (WRITE, BARRIER, READ))],
        5,
        "the read on line 7, from an earlier iteration",
        5,
        [BARRIER],
    ),
    "long statement": (
        [WRITE, "te.store(Y, (0, 0),", "  te.load(S, (1, 0), (32, 32)))"],
        6,
        "line 4",
        5,
        [BARRIER],
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_its_fix_satisfies_the_simulator(name):
    lines, line, words, before, added = MISTAKES[name]
    compiled = compile_lines(*lines)
    (found,) = findings(compiled)
    assert (found.severity, found.line, found.tile) == ("error", line, "S")
    assert words in found.message and f"line {line} " in found.message and " S " in found.message
    with pytest.raises(te.SimulationError):
        compiled(*arrays(), backend="sim")
    edit = found.fixes[0].edit
    assert (edit.line, [text.strip() for text in edit.new]) == (before, added)
    mended = apply_fix(compiled, found.fixes[0])
    assert not [each for each in findings(mended) if each.severity != "note"]
    mended(*arrays(), backend="sim")


def test_a_race_between_iterations_is_found_though_these_arguments_make_one_iteration():
    compiled = compile_lines(*MISTAKES["next turn"][0], rows=32)
    compiled(*arrays(32), backend="sim")
    (found,) = findings(compiled)
    assert (found.severity, found.line) == ("warning", 5) and "with other sizes" in found.message


def loop_without_a_barrier(header, condition, *after):
    body = [WRITE, f"if {condition}:", "    pass", "else:", f"    {BARRIER}", READ, BARRIER, *after]
    return [*header, *("    " * sum(line.endswith(":") for line in header) + line for line in body)]


@pytest.mark.parametrize(
    ("header", "condition", "after"),
    [
        (["for j in range(40):"], "j == 21", []),
        (["for j in range(X.shape[0]):"], "j == X.shape[0] // 2", []),
        (["for j in range(5000):"], "j * j == 3001 * 3001", []),
        (["for j in range(300, 0, -3):"], "j % 7 == 3 and j % 5 == 1 and j > 100", []),
        (["for m in range(20):", "    for j in range(20):"], "m * 20 + j == 210", []),
        (["c = 0", "for j in range(90):"], "c == 86", ["c += 2"]),
        (["c = X.shape[0]", "while c > 0:"], "c == 50", ["c -= 1"]),
    ],
)
def test_a_barrier_that_one_middle_iteration_lacks_is_an_error(header, condition, after):
    lines = loop_without_a_barrier(header, condition, *after)
    (found,) = findings(compile_lines(*lines))
    assert (found.severity, found.loc.text.strip()) == ("error", READ)
    never = loop_without_a_barrier(header, f"({condition}) and X.shape[0] < 0", *after)
    assert not [each for each in findings(compile_lines(*never)) if each.severity != "note"]


def test_a_race_between_two_far_iterations_is_found():
    lines = [
        "for j in range(200):",
        "    if j == 60:",
        f"        {WRITE}",
        "    if j == 140:",
        f"        {READ}",
    ]
    assert [(each.severity, each.line) for each in findings(compile_lines(*lines))] == [("error", 8)]
    between = ["    if j == 100:", f"        {BARRIER}"]
    assert not findings(compile_lines(*lines, *between))


@pytest.mark.parametrize(
    "outer", ["for i in te.grid(90):", "for i in range(90):\n      for _ in te.grid(1):"]
)
def test_a_barrier_that_one_middle_block_or_launch_lacks_is_an_error(outer):
    body = ["S = te.shared((32, 32), X.dtype)", WRITE, "if i != 41:", f"    {BARRIER}", READ]
    kernel = te.kernel(f"def k(X, Y):\n    {outer}\n" + "".join(f"        {line}\n" for line in body))
    assert [each.severity for each in findings(kernel.compile(*arrays(), sync="manual"))] == ["error"]


def test_indices_from_memory_may_keep_a_promise():
    lines = ["S[int(X[0, 0]), 0] = 1", "te.store(Y, (0, 0), te.load(S, (int(X[0, 0]) * 2, 0), (1, 32)))"]
    assert [each.severity for each in findings(compile_lines(*lines))] == ["warning"]


def test_a_race_after_a_long_loop_is_found():
    lines = ["for n in range(100000):", f"    {WRITE}", f"    {BARRIER}", READ, "S[9, 9] = 0"]
    assert [each.line for each in findings(compile_lines(*lines))] == [8]


def test_a_barrier_on_one_branch_only_is_not_enough():
    lines = [WRITE, "if X[0, 0] > 0:", f"    {BARRIER}", READ]
    assert [(each.severity, each.line) for each in findings(compile_lines(*lines))] == [("error", 7)]


@pytest.mark.parametrize("condition", ["X[0, 0] == 17", "X[0, 0] < -40.5", "X.shape[0] == 77"])
def test_a_race_under_a_rare_condition_is_found(condition):
    assert [each.line for each in findings(compile_lines(WRITE, f"if {condition}:", f"    {READ}"))] == [6]


@pytest.mark.parametrize(("combine", "lines"), [("add", []), ("max", [7])])
def test_atomics_race_only_if_they_combine_differently(combine, lines):
    update = "te.atomic_{}(S, ({}, 0), te.load(X, (0, 0), (16, 32)).astype(te.int32))"
    text = [WRITE, BARRIER, update.format("add", 0), update.format(combine, 1), BARRIER, READ]
    kernel = te.kernel(HEAD + "".join(f"        {line}\n" for line in text))
    compiled = kernel.compile(*[te.spec((32, 32), te.int32)] * 2, sync="manual")
    assert [each.line for each in findings(compiled)] == lines


def test_a_wrong_stage_is_found():
    kernel, arguments, options = BY_HAND["carried_slot"]
    text = kernel.source.text.replace("S[(slot + 1) % 3]", "S[(slot + 3) % 3]")
    (found, *_) = findings(te.kernel(text).compile(*arguments, **options))
    assert "te.load(S[slot]" in found.loc.text and "in flight" in found.message


def test_a_helper_gets_its_barrier_at_the_call_or_inside():
    def shifted(S):
        return te.load(S, (1, 0), (32, 32))

    @te.kernel
    def k(X, Y):
        for _ in te.grid(1):
            tile = te.shared((32, 32), X.dtype)
            te.store(tile, (0, 0), te.load(X, (0, 0), (32, 32)))
            te.store(Y, (0, 0), shifted(tile))

    compiled = k.compile(*arrays(), sync="manual")
    (found,) = findings(compiled)
    assert f"line {found.line} from line {found.loc.caller.line} reads tile" in found.message
    apply_fix(compiled, found.fixes[0])(*arrays(), backend="sim")


@pytest.mark.parametrize("sync", ["manual", "auto"])
@pytest.mark.parametrize("name", BY_HAND)
def test_correct_kernels_get_no_finding(name, sync):
    kernel, arguments, _ = BY_HAND[name]
    found = findings(kernel.compile(*arguments, sync=sync, target="sm_80"))
    assert not [each for each in found if "the compiler added" not in each.message]


def test_a_thread_may_read_back_its_own_elements():
    compiled = own_cells.compile(*arrays(), sync="manual")
    compiled(*arrays(), backend="sim")
    assert not findings(compiled)


def test_a_barrier_that_only_these_layouts_make_spare_is_not_called_needless():
    assert not findings(compile_lines(COPY, WAIT, BARRIER, READ.replace("(1, 0)", "(0, 0)")))


def test_the_compiler_mends_what_is_left_to_it():
    assert not findings(compile_lines(WRITE, READ, WRITE, sync="auto"))


@pytest.mark.parametrize(
    ("lines", "line", "why"),
    [
        ([WRITE, BARRIER, BARRIER, READ], 6, "between it and the barrier on line 5"),
        ([BARRIER, WRITE, BARRIER, READ], 4, "no element"),
        ([WRITE, BARRIER, READ, BARRIER, READ.replace("(0, 0)", "(32, 0)")], 7, "no element"),
        ([COPY, BARRIER, WAIT, BARRIER, READ], 5, "no element"),
        ([WRITE, BARRIER, READ, "if X[0, 0] > 0:", f"    {BARRIER}"], 8, "no element"),
    ],
)
def test_a_needless_barrier_is_a_note_and_can_go(lines, line, why):
    compiled = compile_lines(*lines)
    (found,) = findings(compiled)
    assert (found.severity, found.line) == ("note", line) and why in found.message
    mended = apply_fix(compiled, found.fixes[0])
    assert mended.kernel.source.text.count(BARRIER) == 1 and not findings(mended)
    mended(*arrays(), backend="sim")


def test_a_barrier_that_only_an_empty_loop_needs_stays():
    lines = [WRITE, "for n in range(X.shape[0]):", f"    {BARRIER}", BARRIER, READ]
    assert 7 not in [each.line for each in findings(compile_lines(*lines))]


def test_a_barrier_under_a_flag_that_was_read_in_a_race_may_diverge():
    lines = ["S[0, 0] = X[0, 0]", "if S[0, 0] > 0:", f"    {BARRIER}"]
    race, divergence = findings(compile_lines(*lines))
    assert (race.line, divergence.line, divergence.severity) == (5, 6, "warning")
    assert "what line 5 reads from S, in a race with the write on line 4" in divergence.message
    mended = compile_lines(lines[0], BARRIER, *lines[1:])
    assert not [each for each in findings(mended) if each.severity != "note"]


@pytest.mark.parametrize(("cell", "diverges"), [("0", True), ("i", False)])
def test_a_flag_that_other_blocks_write_may_diverge(cell, diverges):
    text = f"""def k(X, Y):
    for i in te.grid(X.shape[0]):
        if Y[{cell}, 0] == 0:
            Y[{cell}, 0] = te.sum(te.load(X[i], (0,), (1024,)))
"""
    found = findings(te.kernel(text).compile(*arrays()))
    assert ["another block's write on line 4" in each.message for each in found] == [True] * diverges
