import json
from pathlib import Path

import numpy as np
import pytest

from tileexplore.errors import ArgumentError
from tileexplore.hardware import banks, wavefronts
from tileexplore.hardware.nvidia.banks import H100_BANKS

CASES = json.loads((Path(__file__).parents[1] / "data/h100_wavefronts.json").read_text())["cases"]


@pytest.mark.parametrize("op", sorted({case["op"] for case in CASES}))
def test_every_count_measured_on_the_h100(op):
    cases = [case for case in CASES if case["op"] == op]
    measured = [case["wavefronts"] for case in cases]
    assert [wavefronts(op, case["addresses"]) for case in cases] == measured
    rows = np.array([[banks.INACTIVE if a is None else a for a in case["addresses"]] for case in cases])
    assert H100_BANKS.phase_costs(op, rows).sum(axis=1).tolist() == measured


def test_no_active_lane_costs_nothing():
    assert wavefronts("st.b32", [None] * 32) == 0


@pytest.mark.parametrize(
    ("op", "addresses", "complaint"),
    [
        ("ld.b24", [0] * 32, "op must be one of"),
        ("ld.b32", [0] * 31, "32 addresses, got 31"),
        ("ld.b32", 4, "32 addresses, got 4"),
        ("ld.b128", [0] * 31 + [8], "multiples of 16, but lane 31 has 8"),
        ("ld.b32", [-4] * 32, "lane 0 has -4"),
    ],
)
def test_bad_input(op, addresses, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        wavefronts(op, addresses)
