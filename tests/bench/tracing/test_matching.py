from dataclasses import replace

import pytest

import tileexplore as te
from benchmarks import traces
from tileexplore.bench.tracing.matching import FOLDER, configuration, is_scheduled_alike


@pytest.mark.parametrize("name", traces.CASES)
def test_each_recorded_trace_is_of_todays_library(name):
    """If not, `python -m benchmarks.traces` records it again."""
    compiled = traces.compiled(name)
    trace = te.bench.recorded_trace(compiled)
    assert trace.origin == "recorded on an H200"
    assert trace.configuration == configuration(compiled, compiled.analysis.arguments)
    assert len(list(FOLDER.glob("*.json"))) == len(traces.CASES)


def test_another_configuration_has_none_and_the_error_lists_them():
    with pytest.raises(te.ArgumentError, match=r"(?s)of gemm\(.*stages=3\)\. These are.*causal=True"):
        te.bench.recorded_trace(traces.compiled("gemm").variant({"stages": 3}))
    with pytest.raises(te.ArgumentError, match="got Kernel"):
        te.bench.recorded_trace(te.kernels.gemm)


def test_a_trace_of_other_stages_or_warps_does_not_fit():
    compiled = traces.compiled("gemm")
    trace = te.bench.recorded_trace(compiled)
    (launch,) = trace.launches
    for other in (replace(launch, warps=4), replace(launch, rings=[replace(launch.rings[0], stages=3)])):
        assert not is_scheduled_alike(replace(trace, launches=[other]), compiled.analysis)
