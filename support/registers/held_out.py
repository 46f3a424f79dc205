"""The library's kernels, which only ever test the register estimate: do not tune it on them."""

from support.registers.fitting import Case
from tileexplore.kernels.registry import LIBRARY

_SAME_AS_FITTED = ("gemm", "transpose")
_OPTIONS = [
    {"target": "sm_90"},
    {"target": "sm_80"},
    {"target": "sm_90", "warps": 4},
    {"target": "sm_80", "warps": 16},
]

HELD_OUT = [
    Case(entry.kernel, tuple(entry.specs()), options)
    for name, entry in LIBRARY.items()
    if name not in _SAME_AS_FITTED
    for options in _OPTIONS
]
