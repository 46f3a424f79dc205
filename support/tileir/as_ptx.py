"""Runs the PTX that tileiras made, and keeps in its cubin, in the simulator's PTX machine."""

import re

import numpy as np

from support.llvm.on_cpu import placed, with_defaults
from tileexplore.ir import host
from tileexplore.sim import ptx

_APART = 2**50  # stand-ins for addresses, which no size or stride can equal


def run_assembled(compiled, arguments):
    """For a target without TMA, whose tensor maps only the driver can make."""
    arguments, binary = with_defaults(compiled, arguments), compiled.binary
    text = binary.section(".nv_debug_ptx_txt").replace(b"\0", b"\n").decode()
    module = ptx.parse(
        re.sub(r"(?m)^\.language .*", "", text.partition(".nv_intermediate_source_section")[0])
    )
    arrays = {_APART * k: ptx.Argument(f"argument {k}", a) for k, a in enumerate(arguments, 1) if np.ndim(a)}
    given = [placed(a, _APART * k) if np.ndim(a) else a for k, a in enumerate(arguments, 1)]
    for function, blocks, values in host.launches(compiled.launcher, given, None):
        symbol = compiled.generated.entry_names[function.attrs["name"]]
        passed = [arrays.get(int(v), v.tobytes()) if v.dtype == np.int64 else v.tobytes() for v in values]
        ptx.run(module, symbol, passed, grid=blocks, block=binary.reports[symbol].threads)
