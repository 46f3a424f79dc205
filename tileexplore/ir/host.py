"""Runs a module's host function: from the arguments' sizes and addresses to a list of launches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError
from tileexplore.ir.core import Number, Op
from tileexplore.ir.interpreter import Interpreter
from tileexplore.ir.ops.mesh import COLLECTIVES
from tileexplore.ir.text import check_assertion

MAX_BLOCKS = 2**31 - 1
SLICE_SPAN = 2**30  # in a tensor map for slices, the length of each axis that the kernel bounds itself


class Placement(NamedTuple):
    """Where a tensor argument lies in the memory of the GPU or the simulator."""

    address: int  # of the element at index 0
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    peers: int = 0  # of a symmetric tensor, what `host.peers` gives
    contents: bytes | None = None  # row-major, of a small tensor of indices: data may decide a loop's length


class TensorMap(NamedTuple):
    """The fields of cuTensorMapEncodeTiled, contiguous axis first."""

    address: int
    dtype: DType
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, of every axis but the first
    box: tuple[int, ...]
    swizzle: int  # in bytes; 0 for none
    flushes: bool = False  # its float32 reductions count subnormals as 0, as other atomics do


class Launch(NamedTuple):
    function: Op  # a thread.func
    blocks: int
    arguments: tuple[Any, ...]  # a NumPy scalar or TensorMap for each of its parameters


class Collective(NamedTuple):
    """What the ranks' hosts do together between two launches."""

    op: Op  # one of ops.mesh.COLLECTIVES
    positions: tuple[int, ...]  # of its operands among the arguments


def launches(
    module: Op, arguments: Sequence[Placement | Number], resident_blocks: Callable[[Op], int]
) -> list[Launch | Collective]:
    """`module` is Thread IR. `resident_blocks` says how many blocks of a function run at once."""
    interpreter = _Host(module, resident_blocks)
    interpreter.call(interpreter.host, arguments)
    return interpreter.launches


def host_function(module: Op) -> Op:
    (host,) = (op for op in module.region.ops if op.name == "host.func")
    return host


class _Host(Interpreter):
    def __init__(self, module: Op, resident_blocks: Callable[[Op], int]) -> None:
        super().__init__()
        self.host = host_function(module)
        self.functions = {op.attrs["name"]: op for op in module.region.ops if op.name == "thread.func"}
        self.resident_blocks = resident_blocks
        self.launches: list[Launch | Collective] = []

    def execute(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.name in COLLECTIVES:
            self.launches.append(collective(self.host, op))
        elif op.name == "tile.assert":
            check_assertion(op, *args)
        elif op.name == "host.launch":
            self.launch(op, int(args[0]), args[1:])
        elif op.name == "host.tensor_map":
            return [tensor_map(op, args[0])]
        else:
            return [np.asarray(self.number(op, *args), op.result.dtype.dtype)]
        return []

    def number(self, op: Op, *args: Any) -> int:
        match op.name:
            case "tile.dim":
                return args[0].shape[op.attrs["axis"]]
            case "host.stride":
                return args[0].strides[op.attrs["axis"]]
            case "host.address":
                return args[0].address
            case "host.peers":
                return args[0].peers
        assert op.name == "host.resident_blocks", op.name
        return self.resident_blocks(self.functions[op.attrs["function"]])

    def launch(self, op: Op, blocks: int, arguments: Sequence[Any]) -> None:
        if blocks > MAX_BLOCKS:
            refuse_grid(op, blocks)
        if blocks > 0:
            passed = tuple(a if isinstance(a, TensorMap) else a[()] for a in arguments)
            self.launches.append(Launch(self.functions[op.attrs["function"]], blocks, passed))


def collective(host: Op, op: Op) -> Collective:
    return Collective(op, tuple(map(host.region.params.index, op.args)))


def refuse_grid(launch: Op, blocks: int) -> None:
    raise ArgumentError(f"a grid can have {MAX_BLOCKS} tiles at most, got {blocks}", launch.loc)


def tensor_map(op: Op, tensor: Placement) -> TensorMap:
    axes, dtype = op.attrs["axes"], op.operand("tensor").dtype
    sizes = tuple(tensor.shape[axis] for axis in axes)
    # An axis of one element can have any stride, but the driver checks it all the same.
    strides = tuple(tensor.strides[a] * dtype.itemsize if tensor.shape[a] > 1 else 16 for a in axes[1:])
    box = op.attrs["box"]
    if (sliced := op.attrs.get("sliced")) is not None:
        sizes = (*(SLICE_SPAN if axis in sliced else tensor.shape[axis] for axis in axes), *[SLICE_SPAN] * 2)
        strides, box = (*strides, 16, 16 * SLICE_SPAN), (*box, 1, 1)
    return TensorMap(tensor.address, dtype, sizes, strides, box, op.attrs["swizzle"], "flushes" in op.attrs)
