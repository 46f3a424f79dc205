import pytest

from tileexplore.ir.verifier import verify


@pytest.fixture(
    params=[
        "sim-sm_80",
        "sim-sm_90",
        pytest.param("cuda-sm_80", marks=pytest.mark.gpu),
        pytest.param("cuda-sm_90", marks=pytest.mark.gpu),
    ]
)
def run(request):
    """Calls a kernel on one backend and path, having verified the result of every pass."""
    backend, target = request.param.split("-")

    def run(kernel, *args, **options):
        compiled = kernel.compile(*args, target=target, **options)
        for step in compiled.lowering.steps("thread"):
            verify(step.module)
        kernel(*args, backend=backend, target=target, **options)
        return compiled

    run.target = target
    return run
