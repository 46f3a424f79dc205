import pytest

from tests.passes.data import assert_only_wgmma_reads_what_tma_writes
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
    """Calls a kernel on one backend and path, having verified its IR."""
    backend, target = request.param.split("-")

    def run(kernel, *args, **options):
        compiled = kernel.compile(*args, target=target, **options)
        for stage in ("schedule", "tile", "thread"):
            verify(compiled.lowering.at(stage))
        assert_only_wgmma_reads_what_tma_writes(compiled)
        kernel(*args, backend=backend, target=target, **options)
        return compiled

    run.target = target
    return run
