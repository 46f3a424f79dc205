"""Fixtures that call a kernel on a backend and a path, and ways to say which of those CI tries."""

import pytest

from tileexplore.ir.verifier import verify

PATHS = ("sm_80", "sm_90")
GPU, THOROUGH = pytest.mark.gpu, pytest.mark.thorough


def _places(in_ci, paths=PATHS):
    """Each backend and path, with its marks."""
    simulated = [(f"sim-{path}", () if path in in_ci else THOROUGH) for path in paths]
    return simulated + [(f"cuda-{path}", GPU) for path in paths]


def _runner(place, every_pass=False):
    backend, target = place.split("-")

    def run(kernel, *args, **options):
        compiled = kernel.compile(*args, target=target, **options)
        steps = compiled.lowering.steps("thread")
        for step in steps if every_pass else {step.stage: step for step in steps}.values():
            verify(step.module, target=target)
        kernel(*args, backend=backend, target=target, **options)
        return compiled

    run.target = target
    return run


def _fixture(name, places, **how):
    @pytest.fixture(name=name, params=[pytest.param(place, marks=marks) for place, marks in places])
    def fixture(request):
        return _runner(request.param, **how)

    return fixture


run = _fixture("run", _places(PATHS))
run_sm_90 = _fixture("run_sm_90", _places(["sm_90"], ["sm_90"]), every_pass=True)
# Importing this replaces `run`, for kernels with no dot: they are lowered almost alike on both paths.
run_mostly_on_sm_90 = _fixture("run", _places(["sm_90"]))


def cases(names, both=(), sm_80=(), sm_90=(), thorough=()):
    """Like `parametrize`, for a test that takes `run`. CI simulates a case on the paths that list it."""
    names = names.split()
    groups = [(both, PATHS), (sm_80, ["sm_80"]), (sm_90, ["sm_90"]), (thorough, [])]
    params = [
        pytest.param(place, *(case if len(names) > 1 else [case]), marks=marks, id=f"{place}-{case}")
        for group, in_ci in groups
        for case in group
        for place, marks in _places(in_ci)
    ]
    return pytest.mark.parametrize(["run", *names], params, indirect=["run"])


def thorough(*values):
    return pytest.param(*values, marks=THOROUGH)
