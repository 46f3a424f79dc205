import pytest

from tileexplore.ir.core import Op, Region
from tileexplore.runtime.cuda.limits import register_handover_problem


@pytest.mark.parametrize(
    ("threads", "registers", "shrunk", "grown", "problem"),
    [
        (384, 168, 40, 232, None),
        (384, 162, 24, 240, None),  # registers are handed out in eights
        (384, 168, 40, 240, "ask for 66560 registers, but the block starts with 64512"),
        (384, 128, 40, 232, "would hang"),
        (256, 128, 24, 232, None),
        (256, 240, 40, 232, "cannot shrink"),
    ],
)
def test_register_handover(threads, registers, shrunk, grown, problem):
    changes = (Op("setmaxnreg", attrs={"count": n, "grow": n == grown}) for n in (shrunk, grown))
    function = Op("thread.func", attrs={"threads": threads}, regions=(Region((), tuple(changes)),))
    found = register_handover_problem(function, registers)
    assert found is None if problem is None else problem in found
