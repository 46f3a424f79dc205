"""Fusion changes no result of a random program. FUSION_PROGRAMS=2000 runs more of them."""

import os

import numpy as np
import pytest

from tests.passes.graph.fusion.exhaustive import cheapest
from tests.passes.graph.fusion.programs import Program
from tileexplore.ir.verifier import verify
from tileexplore.passes.context import Context
from tileexplore.passes.graph.fusion.fuse import fuse
from tileexplore.sim.reference import interpret

COUNT = int(os.environ.get("FUSION_PROGRAMS", "42" if os.environ.get("TILEEXPLORE_THOROUGH") else "24"))


def unfused_results(program):
    arguments = program.arguments()
    interpret(program.kernel.compile(*arguments).graph.module, arguments)
    return arguments


def assert_agree(program, actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=f"seed {program.seed}\n{program.text}")


def test_the_reference_agrees_with_fusion_on_and_off():
    fused = reused = 0
    for seed in range(COUNT):
        program = Program(seed)
        arguments = program.arguments()
        lowering = program.kernel.compile(*arguments, fuse=bool(seed % 3) or None).lowering
        (module,) = (step.module for step in lowering.steps("schedule") if step.name == "fuse-loops")
        verify(module)
        interpret(module, arguments)
        assert_agree(program, arguments, unfused_results(program))
        fused += any("fused" in op.attrs for op in module.walk())
        reused += bool(lowering.fusion.reused)
    assert fused > COUNT // 3
    assert reused > COUNT // 4


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(1000, 1000 + COUNT // 6))
def test_compiled_code_agrees_with_fusion_on_and_off(seed, backend):
    program = Program(seed)
    for option in (False, True):
        arguments = program.arguments()
        program.kernel(*arguments, backend=backend, fuse=option, warps=2)
        assert_agree(program, arguments, unfused_results(program))


def test_the_plans_of_real_windows_equal_exhaustive_search():
    checked = 0
    for seed in range(2000, 2000 + COUNT // 4):
        program = Program(seed)
        compiled = program.kernel.compile(*program.arguments())
        context = Context(compiled.options, compiled.target)
        fuse(compiled.module("graph").region.ops[0], context)
        for decision in context.fusion.decisions:
            for problem, _, plan in decision.attempts if len(decision.window.nests) <= 6 else ():
                assert (plan.cost, plan.actions) == cheapest(problem)
                checked += 1
    assert checked > COUNT // 4
