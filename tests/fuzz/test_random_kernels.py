"""NumPy and each backend must agree on random kernels. `support/fuzz/campaign.py` runs thousands."""

import pytest

from support.fuzz import checks
from tests.passes.running import thorough

SEEDS = [*range(15), *map(thorough, range(15, 60))]


def check(seed, backends):
    print(program := checks.generate(seed))
    if not (compiled := checks.compile_program(program, every_pass=True)):
        pytest.skip("its tiles do not fit in shared memory")
    if compiled.proven_error(compiled.example):
        backends = [backend for backend in backends if backend != "reference"]
    assert not [
        found.message
        for found in compiled.diagnostics
        if found.code == "barrier" and found.severity == "error"
    ]
    checks.check(program, compiled, backends)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_cpu(seed):
    check(seed, ["reference", "sim"])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(25))
def test_on_the_gpu(seed):
    check(seed, ["cuda"])
