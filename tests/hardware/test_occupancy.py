import json
from pathlib import Path

import pytest

from tileexplore.errors import ArgumentError
from tileexplore.hardware import blocks_per_sm
from tileexplore.hardware.occupancy import register_limit
from tileexplore.hardware.targets import TARGETS

CASES = json.loads((Path(__file__).parents[1] / "data/h100_occupancy.json").read_text())["cases"]


def test_every_count_that_the_h100s_driver_gave():
    ours = [
        blocks_per_sm("sm_90", case["registers"], case["threads"], case["shared_bytes"]) for case in CASES
    ]
    assert ours == [case["blocks_per_sm"] for case in CASES]


@pytest.mark.parametrize("threads", range(32, 1025, 32))
def test_register_limit_is_the_last_count_that_fits(threads):
    limit = register_limit(TARGETS["sm_90"], threads)
    assert blocks_per_sm("sm_90", limit, threads, 0) >= 1
    assert blocks_per_sm("sm_90", limit + 1, threads, 0) == 0


def test_bad_input():
    with pytest.raises(ArgumentError, match="threads must be a whole number from 1, got 0"):
        blocks_per_sm("sm_90", 32, 0, 0)
    with pytest.raises(ArgumentError, match="target must be one of"):
        blocks_per_sm("sm_75", 32, 32, 0)
