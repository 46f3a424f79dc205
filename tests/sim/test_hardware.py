"""The simulator against a real H100: live, and from a record."""

from pathlib import Path

import numpy as np
import pytest

from tests.sim.probes import PROBES, on_gpu, outcome
from tests.sim.record_h100 import FORMAT_VERSION
from tileexplore.runtime.cuda import driver
from tileexplore.sim.simulator import simulate

RECORD = Path(__file__).parents[1] / "data" / "h100_intrinsics.npz"


@pytest.mark.parametrize("name", PROBES)
def test_simulator_matches_the_record(name):
    with np.load(RECORD) as record:
        assert record["version"] == FORMAT_VERSION
        assert record[name].any()
        np.testing.assert_array_equal(outcome(name, simulate), record[name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROBES)
def test_simulator_matches_the_gpu(name):
    if driver.default_device().version != 90:
        pytest.skip("needs an sm_90 GPU")
    np.testing.assert_array_equal(outcome(name, simulate), outcome(name, on_gpu))
