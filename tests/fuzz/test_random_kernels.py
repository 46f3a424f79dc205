"""NumPy and each backend must agree on random kernels. TILEEXPLORE_FUZZ=0:2000 chooses the seeds."""

import os

import numpy as np
import pytest

import tileexplore as te
from support.fuzz.generator import INPUTS, generate
from tests.passes.running import thorough
from tileexplore.ir.verifier import verify
from tileexplore.runtime.cuda.program import Program
from tileexplore.sim.simulator import simulate

CHOSEN = os.environ.get("TILEEXPLORE_FUZZ")
SEEDS = range(*map(int, CHOSEN.split(":"))) if CHOSEN else [*range(15), *map(thorough, range(15, 25))]


def check(seed, backends):
    program = generate(seed)
    print(program.source, program.options, *program.tensors, sep="\n")
    kernel, expected = te.kernel(program.source), program.expected()
    compiled = kernel.compile(*program.arguments(), **program.options)
    for step in compiled.lowering.steps("thread"):
        verify(step.module)
    if any(d.code == "shared-memory" and d.severity == "error" for d in compiled.diagnostics):
        pytest.skip("its tiles do not fit in shared memory")
    for backend in backends:
        arguments = program.arguments()
        if backend == "reference" or not compiled.proven_error(compiled.example):
            kernel(*arguments, backend=backend, **program.options)
        elif backend == "sim":  # a call refuses a load that only ever reads its fill, which must be right too
            simulate(compiled.module("thread"), arguments)
        else:
            Program(compiled.module("thread")).run(arguments)
        for actual, wanted in zip(arguments[len(INPUTS) : -1], expected, strict=True):
            np.testing.assert_array_equal(actual.astype(np.float64), wanted.astype(np.float64), backend)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_cpu(seed):
    check(seed, ["reference", "sim"])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_gpu(seed):
    check(seed, ["cuda"])
