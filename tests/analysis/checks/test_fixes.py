import pickle
from dataclasses import replace

import numpy as np
import pytest

import tileexplore as te
from tests.analysis.kernels import CASES
from tests.analysis.reading import findings, thorough_but
from tileexplore.analysis.checks import proposals
from tileexplore.diagnostics import Fix, SourceEdit
from tileexplore.runtime.reports.fixes import apply_fix, with_fixes

X = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
TEXT = """
def turn(X, Y):
    for _ in te.grid(1):
        S = {}  # ünïcode
        te.store(S, (0, 0), te.load(X, (0, 0), (32, 32)))
        te.store(Y, (0, 0), te.load(S, (0, 0), (32, 32)).T)
"""


def conflict_of(kernel, **keywords):
    compiled = kernel.compile(X, X.copy(), warps=4, **keywords)
    (found,) = findings(compiled, "bank-conflict")
    return compiled, found


def check_fixes_clear_it(compiled, found):
    assert found.fixes[0].gain.startswith("clears it")
    for fix in found.fixes:
        fixed, y = apply_fix(compiled, fix), np.zeros_like(X)
        left = findings(fixed, "bank-conflict")
        assert sum(each.excess for each in left) < found.excess
        assert fixed.resources.shared_bytes - compiled.resources.shared_bytes == fix.shared_bytes
        fixed(X, y, backend="sim")
        np.testing.assert_array_equal(y, X.T)


@pytest.mark.parametrize(
    "call",
    [
        'te.shared((32, 32), te.float32, swizzle="none")',
        "te.shared((32, 32), te.float32, 'none', 0)",
        'te.shared(\n(32, 32),\nte.float32,\nswizzle="none",\n)',
    ],
)
def test_source_edits(call):
    compiled, found = conflict_of(te.kernel(TEXT.format(call)))
    swizzled, padded = found.fixes[:2]
    assert swizzled.edit.new == ('        S = te.shared((32, 32), te.float32, swizzle="xor")  # ünïcode',)
    assert swizzled.cost.startswith("no more shared memory") and not swizzled.changes
    assert "pad=1" in padded.edit.new[0] and padded.cost.startswith("124 more bytes")
    check_fixes_clear_it(compiled, found)


def test_a_constant_changes_in_place_of_the_source():
    compiled, found = conflict_of(CASES["staged transpose"].kernel)
    assert [(fix.changes, fix.edit) for fix in found.fixes[:2]] == [
        ({"SWIZZLE": "xor"}, None),
        ({"PAD": 1}, None),
    ]
    check_fixes_clear_it(compiled, found)


def scratch():
    return te.shared((32, 32), te.float32, swizzle="none")


def test_an_edit_within_a_helper_s_helper():
    def staged(X):
        S = scratch()
        te.store(S, (0, 0), te.load(X, (0, 0), (32, 32)))
        return te.load(S, (0, 0), (32, 32))

    @te.kernel
    def turn(X, Y):
        for _ in te.grid(1):
            te.store(Y, (0, 0), staged(X).T)

    compiled, found = conflict_of(turn)
    assert found.fixes[0].edit.line == scratch.__code__.co_firstlineno + 1
    check_fixes_clear_it(compiled, found)
    assert conflict_of(turn)[1] == found  # the user's own kernel is as it was


def test_fixes_are_verified_lazily_and_leave_the_latest_compilation_alone(monkeypatch):
    gemm = te.kernel(CASES["gemm wgmma"].kernel.__wrapped__)
    compiled = gemm.compile(*CASES["gemm wgmma"].arguments(), swizzle="none")
    tried, variant = [], compiled.variant
    monkeypatch.setattr(compiled, "variant", lambda *args: tried.append(args) or variant(*args))
    (found,) = findings(compiled, "bank-conflict")
    assert repr(found) and str(found) and not tried
    assert [fix.changes for fix in found.fixes] == [{"swizzle": "xor"}] and gemm.latest is compiled
    count = len(tried)
    assert findings(compiled, "bank-conflict")[0].fixes == list(found.fixes) == [] + found.fixes  # noqa: RUF005
    assert pickle.loads(pickle.dumps(found)).fixes == found.fixes and len(tried) == count


def test_candidates_that_fail_or_do_not_help_are_not_offered():
    compiled, found = conflict_of(CASES["staged transpose"].kernel)
    broken = SourceEdit(found.loc.file, found.line, (found.loc.text,), ("    oops(",))
    candidates = [
        *(
            proposals.setting(**c)
            for c in ({"PAD": 32}, {"PAD": -1}, {"warps": 99}, {"PAD": 10**5 + 1}, {"stages": 2})
        ),
        Fix("break it", edit=broken),
        Fix(
            "move it down a line",
            edit=SourceEdit(found.loc.file, found.line, (), (" " * 8 + "te.barrier()",)),
        ),
    ]
    (tried,) = with_fixes(compiled, compiled.example, [replace(found, candidates=candidates)])
    assert tried.fixes == [] and not tried.fixes


def test_an_edit_for_other_source_is_refused():
    compiled, found = conflict_of(CASES["staged transpose"].kernel)
    with pytest.raises(te.ArgumentError, match="not as this fix expects"):
        apply_fix(compiled, Fix("stale", edit=SourceEdit(found.loc.file, found.line, ("pass",), ())))


def test_only_constants_that_cut_the_work_up_are_halved():
    case = CASES["column walk"]
    fixes = proposals.smaller_tiles(case.kernel.compile(*case.arguments(), COLUMNS=64).analysis)
    assert [fix.changes for fix in fixes] == [{"ROWS": 64}]


def test_a_pad_under_an_asynchronous_copy_says_that_it_may_cost_more():
    case = CASES["column walk"]
    (found,) = findings(case.compile(case.arguments()), "bank-conflict")
    assert {"te.copy_async" in fix.cost for fix in found.fixes if fix.changes.get("PAD")} == {True}


@pytest.mark.parametrize("first", thorough_but([0, 1], 0))
def test_one_edit_follows_another(first):
    @te.kernel
    def twice(X, Y):
        for _ in te.grid(1):
            S, T = scratch(), te.shared((32, 32), te.float32, swizzle="none")
            te.store(S, (0, 0), te.load(X, (0, 0), (32, 32)))
            te.store(T, (0, 0), te.load(X, (0, 0), (32, 32)))
            te.store(Y, (0, 0), te.load(S, (0, 0), (32, 32)).T)
            te.store(Y, (32, 0), te.load(T, (0, 0), (32, 32)).T)

    compiled = twice.compile(X, np.zeros((64, 32), np.float32), warps=4)
    compiled = apply_fix(compiled, findings(compiled, "bank-conflict")[first].fixes[0])
    (left,) = findings(compiled, "bank-conflict")
    assert findings(apply_fix(compiled, left.fixes[0]), "bank-conflict") == []
