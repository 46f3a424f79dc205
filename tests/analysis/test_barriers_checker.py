"""The static checker against the simulator: each barrier, wait and fence is deleted in turn."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

from tests.analysis.barriers_kernels import BY_HAND, INSERTED
from tileexplore.analysis import barriers_checker
from tileexplore.analysis.barriers import describe
from tileexplore.analysis.barriers_checker import Checker
from tileexplore.analysis.subject import Subject
from tileexplore.ir.core import Constant, Region
from tileexplore.passes.context import Context
from tileexplore.passes.pipeline import PASSES
from tileexplore.sim.faults import Fault
from tileexplore.sim.simulator import simulate

SYNCHRONIZATION = (
    *("tile.barrier", "tile.wait", "tile.proxy_fence", "tile.mma_wait", "tma.store_wait"),
    *("ring.acquire", "ring.commit", "ring.wait", "ring.release"),
)


def without(op, victim, renamed):
    """An accumulator goes straight to its users, and a ring's slot is always the first."""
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
    for stage, _, run in PASSES:
        module = run(module, context) if stage == "thread" else module
    try:
        simulate(module, [array.copy() for array in arguments], resident_blocks=1)
    except Fault as fault:
        return fault
    return None


@pytest.mark.parametrize("name", [*BY_HAND, *INSERTED])
def test_whatever_the_simulator_catches_the_checker_does(name):
    kernel, arguments, options = (BY_HAND | INSERTED)[name]
    compiled = kernel.compile(*arguments, **{"target": "sm_90"} | options)
    module, subject = compiled.module("tile"), Subject(compiled.lowering)
    intact = Checker(module)
    assert simulated_fault(compiled, module, arguments) is None
    assert (intact.hazards, intact.divergences, intact.needless) == ([], [], [])
    faults = 0
    for victim in [op for op in module.walk() if op.name in SYNCHRONIZATION]:
        broken = without(module, victim, {})
        if not (fault := simulated_fault(compiled, broken, arguments)):
            # The compiler's may be needed only by other arguments.
            assert name in INSERTED or not victim.loc.text.strip().startswith(("te.wait", "te.barrier"))
            continue
        faults, checker = faults + 1, Checker(broken)
        assert checker.hazards, f"{victim.name} of line {victim.loc.line}: {fault}"
        if fault.space != "global":
            assert any(each.severity == "error" and each.line for each in describe(subject, checker))
    assert faults


def test_the_checker_does_not_import_the_inserter():
    files = list(Path(barriers_checker.__file__).parent.glob("barriers*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert "tileexplore.ir.core" in imported and "tileexplore.passes.barriers" not in imported
