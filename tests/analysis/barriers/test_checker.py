"""The static checker against the simulator: each barrier, wait and fence is deleted in turn."""

import ast
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pytest

import tileexplore as te
from tests.analysis.barriers.kernels import BY_HAND, INSERTED
from tests.analysis.reading import thorough_but
from tests.passes.data import whole
from tileexplore.analysis import barriers
from tileexplore.analysis.barriers.checker import Checker
from tileexplore.analysis.barriers.findings import describe
from tileexplore.ir.core import Constant, Region
from tileexplore.kernels.registry import LIBRARY
from tileexplore.passes.context import Context
from tileexplore.passes.manager import PASSES
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.simulator import simulate

SYNCHRONIZATION = (
    *("tile.barrier", "tile.wait", "tile.proxy_fence", "tile.mma_wait", "tma.store_wait"),
    *("ring.acquire", "ring.commit", "ring.wait", "ring.release", "tile.take_turn", "tile.pass_turn"),
)


def without(op, victim, renamed):
    """An accumulator goes straight to its users, and a ring's stage is always the first."""
    args = tuple(renamed.get(arg, arg) for arg in op.args)
    if op is victim:
        renamed.update((r, args[0] if r.is_tile else Constant(0, r.dtype)) for r in op.results)
        return None
    regions = tuple(
        Region(region.params, tuple(filter(None, [without(inner, victim, renamed) for inner in region.ops])))
        for region in op.regions
    )
    return replace(op, args=args, regions=regions)


def simulated_fault(compiled, module, arguments):
    context = Context(compiled.options, compiled.target)
    for each in PASSES:
        module = each(module, context) if each.stage == "thread" else module
    try:
        simulate(module, [array.copy() for array in arguments], resident_blocks=1)
    except Fault as fault:
        return fault
    return None


ONE_OF_EACH = ("staged", "one_buffer", "carried_slot", "tree_sum", "counted")
ONE_OF_EACH += ("rotate", "transpose", "cp_async-3", "tma-3", "tma-ldmatrix", "scaled_operand")
ONE_OF_EACH += ("gather-producer", "gather-wgmma", "gather-sm_80", "three_dots", "turns")


@pytest.mark.parametrize("name", thorough_but(BY_HAND | INSERTED, *ONE_OF_EACH))
def test_whatever_the_simulator_catches_the_checker_does(name):
    kernel, arguments, options = (BY_HAND | INSERTED)[name]
    compiled = kernel.compile(*arguments, **{"target": "sm_90"} | options)
    module, subject = compiled.module("tile"), compiled.analysis
    intact = Checker(module)
    assert simulated_fault(compiled, module, arguments) is None
    assert (intact.hazards, intact.divergences, intact.needless) == ([], [], [])
    faults = 0
    for victim in [op for op in module.walk() if op.name in SYNCHRONIZATION]:
        broken = without(module, victim, {})
        if victim.name == "ring.acquire" and name == "gather-producer":  # it cannot even be lowered
            assert Checker(broken).hazards
            continue
        if not (fault := simulated_fault(compiled, broken, arguments)):
            # The compiler's may be needed only by other arguments.
            assert name in INSERTED or not victim.loc.text.strip().startswith(("te.wait", "te.barrier"))
            continue
        faults, checker = faults + 1, Checker(broken, subject.arguments)
        assert checker.hazards, f"{victim.name} of line {victim.loc.line}: {fault}"
        if fault.space != "global":
            assert any(each.severity == "error" and each.line for each in describe(subject, checker))
    assert faults


@pytest.mark.parametrize(
    ("name", "before"), [("tma-ldmatrix", "ring.release"), ("tma-in-place", "tile.barrier")]
)
def test_tma_may_overtake_a_read_that_no_proxy_fence_follows(name, before):
    kernel, arguments, options = INSERTED[name]
    compiled = kernel.compile(*arguments, target="sm_90", **options)
    module = compiled.module("tile")
    assert simulated_fault(compiled, module, arguments) is None and not Checker(module).hazards
    fence = next(a for a, b in pairwise(module.walk()) if (a.name, b.name) == ("tile.proxy_fence", before))
    broken = without(module, fence, {})
    fault = simulated_fault(compiled, broken, arguments)
    assert (fault.kind, [party.action for party in fault.parties]) == ("proxy-fence", ["reads", "writes"])
    assert {(each.kind, each.earlier.name) for each in Checker(broken).hazards} == {("fence", "tile.load")}


def test_wgmma_needs_a_fence_after_its_wait_for_what_a_producer_gathered():
    kernel, arguments, options = INSERTED["gather-producer"]
    compiled = kernel.compile(*arguments, target="sm_90", **options)
    module = compiled.module("tile")
    fence = next(
        b for a, b in pairwise(module.walk()) if (a.name, b.name) == ("ring.wait", "tile.proxy_fence")
    )
    broken = without(module, fence, {})
    assert simulated_fault(compiled, broken, arguments).kind == "proxy-fence"
    assert {(each.kind, each.later.name) for each in Checker(broken).hazards} == {("fence", "tile.mma")}


def test_the_checker_does_not_import_the_inserter():
    files = list(Path(barriers.__file__).parent.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert "tileexplore.ir.core" in imported and "tileexplore.passes.shared.insert_barriers" not in imported


def random_kernel(random):
    """Copies, stores and loads on two stages, in loops and branches, with too few barriers or too many."""

    def statement(turn):
        slot, row = f"S[({turn} + {random.randrange(2)}) % 2]", random.choice([0, 8, 16])
        shape = random.choice(["(16, 32)", "(8, 32)", "(4, 8)"])
        return random.choice(
            [
                [f"te.copy_async({slot}, X, (0, 0))", *["te.wait()"] * (random.random() < 0.7)],
                [f"te.store({slot}, ({row}, 0), te.load(X, (0, 0), {shape}))"],
                [f"te.store(Y, (0, 0), te.load({slot}, ({row}, 0), {shape}))"],
                [f"Y[0, 0] = {slot}[{row}, 1]"],
                [f"te.atomic_add({slot}, ({row}, 0), te.load(X, (0, 0), {shape}))"],
            ]
        ) + ["te.barrier()"] * (random.random() < 0.6)

    def body(turn):
        return [line for _ in range(random.randint(1, 3)) for line in statement(turn)]

    lines = ["S = te.shared((2, 32, 32), X.dtype)", "te.store(S, (0, 0, 0), te.zeros((2, 32, 32), X.dtype))"]
    lines += ["te.barrier()", *body("0"), "for k in range(X.shape[0] // 8):"]
    lines += [f"    {line}" for line in (*body("k"), "if k % 3 == 1:", *(f"    {s}" for s in statement("k")))]
    lines += body("0")
    return te.kernel("def k(X, Y):\n  for _ in te.grid(1):\n" + "".join(f"    {line}\n" for line in lines))


@pytest.mark.parametrize("seed", thorough_but([*range(10), 114], 0, 1, 2, 114))
def test_on_random_kernels_the_two_agree(seed):
    kernel = random_kernel(Random(seed))
    runs = [
        [whole(rows, 32, dtype=np.float32), np.zeros((32, 32), np.float32)] for rows in (40, 8, 24, 48, 64)
    ]
    compiled = kernel.compile(*runs[0], sync="manual", target="sm_80")
    module = compiled.module("tile")
    checker = Checker(module)
    faults = (simulated_fault(compiled, module, arguments) for arguments in runs)
    assert bool(checker.hazards) == any(faults), kernel.source.text
    for needless in checker.needless:
        module = without(module, next(op for op in module.walk() if op.loc == needless.barrier.loc), {})
    assert not checker.needless or not simulated_fault(compiled, module, runs[0]), kernel.source.text


@pytest.mark.parametrize("name", thorough_but(LIBRARY, "gemm", "attention", "softmax"))
def test_the_library_is_clean(name):
    entry = LIBRARY[name]
    checker = Checker(entry.kernel.compile(*entry.specs(), target="sm_90").module("tile"))
    assert not [
        (each.kind, each.earlier.name, each.later.name, each.later.loc.line) for each in checker.hazards
    ]
    assert not checker.divergences
