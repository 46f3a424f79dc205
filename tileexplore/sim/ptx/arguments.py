"""Puts a launch's arguments, and the module's variables, into simulated memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tileexplore.dtypes import as_dtype
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.ir import host
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.global_memory import Argument, GlobalMemory
from tileexplore.sim.checked.memory import SHARED_BASE
from tileexplore.sim.ptx import tensor_maps
from tileexplore.sim.ptx.decoding import DTYPES, number_as
from tileexplore.sim.ptx.memory import WINDOWS, Constants
from tileexplore.sim.ptx.programs import Program
from tileexplore.sim.ptx.text.syntax import Function, Number, Symbol, Variable
from tileexplore.sim.thread.intrinsics.tma import tensor_map_problem


@dataclass
class TensorMap:
    """A CUtensorMap passed by value, with the fields of cuTensorMapEncodeTiled: contiguous axis first."""

    argument: Argument
    sizes: Sequence[int]
    strides: Sequence[int]  # in bytes, of every axis but the first
    box: Sequence[int]
    swizzle: int = 0  # in bytes
    nan_fill: bool = False


def aligned_zeros(size: int) -> Array:
    spare = np.zeros(size + 256, np.uint8)
    return spare[-spare.ctypes.data % 256 :][:size]


class Binding:
    """`addresses` are of the .global variables. Cooperative groups synchronise a grid at `workspace`."""

    def __init__(self, program: Program, arguments: Sequence[Any], variables: Mapping[str, Array]) -> None:
        self.program, params = program, program.kernel.params
        if len(arguments) != len(params):
            raise ArgumentError(
                f"`{program.kernel.name}` takes {len(params)} arguments, got {len(arguments)}"
            )
        values = [
            Argument(param.name, value, value.flags.writeable) if isinstance(value, np.ndarray) else value
            for param, value in zip(params, arguments, strict=True)
        ]
        pointed = [value.argument if isinstance(value, TensorMap) else value for value in values]
        self.copies = {each: replace(each) for each in pointed if isinstance(each, Argument)}
        globals_ = {each: Argument(each.name, aligned_zeros(each.size), True) for each in program.globals}
        workspace = Argument("the grid's barrier", aligned_zeros(8), True)
        self.memory = GlobalMemory([*self.copies.values(), *globals_.values(), workspace])
        self.addresses = {variable: self.address(each) for variable, each in globals_.items()}
        self.workspace: int = self.address(workspace)
        self.given = {each: variables[each.name] for each in globals_ if each.name in variables}
        self.globals = globals_
        data = np.zeros(-(-program.constant_bytes // 16) * 16, np.uint8)
        contents = [self.parameter(param, value) for param, value in zip(params, values, strict=True)]
        contents += [self.initial(each, variables) for each in list(program.constants)[len(params) :]]
        for start, content in zip(program.constants.values(), contents, strict=True):
            data[start : start + len(content)] = np.frombuffer(content, np.uint8)
        self.constants = Constants(data, [(v.name, start, v.size) for v, start in program.constants.items()])
        for variable, argument in globals_.items():
            content = self.initial(variable, variables)
            argument.array[: len(content)] = np.frombuffer(content, np.uint8)
        for allocation in self.memory.allocations:
            if allocation.arguments[0] in globals_.values():
                allocation.copy_in()

    def address(self, argument: Argument) -> int:
        return self.memory.placement(argument).address

    def parameter(self, param: Variable, value: Any) -> bytes:
        if isinstance(value, TensorMap):
            raw = self.tensor_map(param, value)
        elif isinstance(value, Argument):
            raw = self.address(self.copies[value]).to_bytes(8, "little")
        elif isinstance(value, bytes | np.generic):
            raw = value if isinstance(value, bytes) else value.tobytes()
        else:
            raw = _number(param, 0 if value is None else value)
        if len(raw) != param.size:
            what = f"a pointer, `{value.name}`" if isinstance(value, Argument) else f"{len(raw)} bytes"
            raise ArgumentError(f"the parameter `{param.name}` has {param.size} bytes, but got {what}")
        return raw

    def tensor_map(self, param: Variable, value: TensorMap) -> bytes:
        address, dtype = self.address(self.copies[value.argument]), as_dtype(value.argument.array.dtype)
        extents = (tuple(map(int, each)) for each in (value.sizes, value.strides, value.box))
        tensor = host.TensorMap(address, dtype, next(extents), next(extents), next(extents), value.swizzle)
        if len(tensor.strides) != len(tensor.sizes) - 1:
            raise ArgumentError(f"the tensor map `{param.name}` needs a stride for each axis but the first")
        if problem := tensor_map_problem(tensor):
            raise ArgumentError(f"the tensor map `{param.name}` is wrong: {problem}")
        return tensor_maps.encoded(tensor, value.nan_fill)

    def initial(self, variable: Variable, given: Mapping[str, Array]) -> bytes:
        if variable.name in given:
            if len(raw := given[variable.name].tobytes()) > variable.size:
                raise ArgumentError(f"`{variable.name}` has {variable.size} bytes, but got {len(raw)}")
            return raw
        parts = []
        for each in variable.initial:
            number = Number(self.symbol(each)) if type(each) is Symbol else each
            if (value := number_as(number, DTYPES[variable.type])) is None:
                raise CompileError(f"malformed PTX: `{variable.name}` cannot hold {number.value}")
            parts.append(value.tobytes())
        return b"".join(parts)

    def symbol(self, symbol: Symbol) -> int:
        target, program = symbol.target, self.program
        if isinstance(target, Function):
            address = program.address_of(target)
        elif target.space == "global":
            address = self.addresses[target]
        elif target.space == "shared" or target in program.constants:
            own = (
                program.constants[target]
                if target in program.constants
                else SHARED_BASE + program.offsets[target]
            )
            address = own + symbol.is_generic * WINDOWS.get(target.space, 0)
        else:
            raise CompileError(f"malformed PTX: an initializer cannot point to `{target.name}`")
        return address + symbol.offset >> 8 * (symbol.byte or 0)

    def copy_back(self) -> None:
        self.memory.copy_back()
        for variable, array in self.given.items():
            if array.flags.writeable:
                array[...] = (
                    self.globals[variable].array[: array.nbytes].view(array.dtype).reshape(array.shape)
                )


def _number(param: Variable, value: Any) -> bytes:
    """Newer compilers declare every parameter as bits, so there a Python float is a float of that size."""
    size, kind = param.size, param.type
    if not isinstance(value, int | float) or size > 8:
        raise ArgumentError(
            f"the parameter `{param.name}` of {size} bytes cannot take {type(value).__name__}"
        )
    if kind in ("f16", "bf16", "f32", "f64") or (isinstance(value, float) and kind[0] == "b" and size >= 4):
        with np.errstate(over="ignore"):
            return np.array(value, as_dtype("bf16" if kind == "bf16" else f"f{8 * size}").dtype).tobytes()
    if isinstance(value, float) or not -(2 ** (8 * size - 1)) <= value < 2 ** (8 * size):
        raise ArgumentError(f"the parameter `{param.name}` is a {8 * size}-bit integer, but got {value!r}")
    return (value % 2 ** (8 * size)).to_bytes(size, "little")
