"""Runs a compiled kernel's PTX in the simulator's PTX machine, which has seen nothing of its IR."""

import sys

import numpy as np

from support.llvm.on_cpu import placed, with_defaults
from tileexplore.ir import host
from tileexplore.sim import ptx

_APART = 2**50  # stand-ins for addresses, which no size or stride can equal


def run_as_ptx(compiled, arguments, resident_blocks=None):
    arguments = with_defaults(compiled, arguments)
    module, arrays, given = ptx.parse(compiled.binary.ptx), {}, list(arguments)
    for position, array in enumerate(arguments):
        if isinstance(array, np.ndarray):
            given[position] = placed(array, _APART * (position + 1))
            arrays[given[position].address] = ptx.Argument(f"argument {position}", array)

    def passed(value):
        if isinstance(value, host.TensorMap):
            return ptx.TensorMap(arrays[value.address], value.sizes, value.strides, value.box, value.swizzle)
        return arrays.get(int(value), value.tobytes()) if value.dtype == np.int64 else value.tobytes()

    for function, blocks, values in host.launches(
        compiled.module("thread"), given, lambda _: resident_blocks or 8
    ):
        attrs = function.attrs
        symbol, shape = (
            compiled.generated.entry_names[attrs["name"]],
            {"grid": blocks, "block": attrs["threads"]},
        )
        ptx.run(
            module,
            symbol,
            list(map(passed, values)),
            **shape,
            shared_bytes=attrs["shared_bytes"],
            write=sys.stdout.write,
        )
