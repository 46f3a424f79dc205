"""Turns a module's host function into Python, since it runs at every call. ir/host.py defines its meaning.

    host.func (%X, %factor) {                  def bind(at0, at1):
      %0 = tile.dim %X {axis=0}                    v0 = at0.shape[0]
      %1 = arith.cdiv %0, 128             ->       v1 = -(-v0 // 128) if 128 else 0
      %2 = host.address %X                         def launches(arg0, arg1):
      host.launch %1, %2, %factor                      ...

What depends only on shapes and strides is worked out once, in `bind`. Values are Python numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import c_float
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE, evaluate
from tileexplore.ir.host import MAX_BLOCKS, TensorMap, collective, host_function, refuse_grid, tensor_map
from tileexplore.ir.ops.mesh import COLLECTIVES
from tileexplore.ir.text import check_assertion

# From an address or a scalar for each parameter to a (function, blocks, arguments) for each launch.
# A collective between launches comes as (its Collective, 0, ()).
Launches = Callable[..., list[tuple[Any, int, tuple[Any, ...]]]]

_ANY = {
    "arith.eq": "{0} == {1}",
    "arith.ne": "{0} != {1}",
    "arith.lt": "{0} < {1}",
    "arith.le": "{0} <= {1}",
    "arith.gt": "{0} > {1}",
    "arith.ge": "{0} >= {1}",
    "arith.select": "{1} if {0} else {2}",
    "arith.and": "{0} & {1}",
    "arith.or": "{0} | {1}",
    "arith.xor": "{0} ^ {1}",
}
_ROUNDED = {"arith.add": "{0} + {1}", "arith.sub": "{0} - {1}", "arith.mul": "{0} * {1}", "arith.neg": "-{0}"}
_WHOLE = {
    **_ROUNDED,
    **dict.fromkeys(("arith.floordiv", "arith.quot"), "{0} // {1} if {1} else 0"),
    **dict.fromkeys(("arith.mod", "arith.rem"), "{0} % {1} if {1} else 0"),
    "arith.cdiv": "-(-{0} // {1}) if {1} else 0",
    "arith.min": "min({0}, {1})",
    "arith.max": "max({0}, {1})",
    "arith.cast": "{0}",
}
_FLOATS = {dtypes.float32: "c_float({}).value", dtypes.float64: "{}"}


def compile_host(
    module: Op,
    functions: Mapping[str, Any],
    resident_blocks: Mapping[str, int],
    encoder: Callable[[TensorMap], Callable[[int], Any]],
) -> Callable[..., Launches]:
    """Gives `bind`, which takes a Placement for each tensor, and anything for each scalar.

    A launch names its function by the entry in `functions`. `encoder` takes a tensor map's fields, and
    gives a function from an address to the argument that stands for the map.
    """
    host = host_function(module)
    writer = _Writer(host, functions, resident_blocks)
    writer.write(host.region.body, "", hoists=True)
    positions = range(len(host.region.params))
    lines = [
        f"def bind({', '.join(f'at{k}' for k in positions)}):",
        *(f"  {line}" for line in writer.once),
        f"  def launches({', '.join(f'arg{k}' for k in positions)}):",
        *(f"    {line}" for line in ("found = []", *writer.always, "return found")),
        "  return launches",
    ]
    names = {"c_float": c_float, "encoder": encoder, "tensor_map": tensor_map, **writer.objects}
    exec(compile("\n".join(lines), "<host function>", "exec"), names)
    return names["bind"]


class _Writer:
    """The text holds only names made here: users' names and values never enter it."""

    def __init__(self, host: Op, functions: Mapping[str, Any], resident_blocks: Mapping[str, int]) -> None:
        self.host, self.functions, self.resident_blocks = host, functions, resident_blocks
        params = host.region.params
        self.names = {param: f"arg{k}" for k, param in enumerate(params)}
        self.placements = {param: f"at{k}" for k, param in enumerate(params)}
        self.fixed: set[Value] = set()  # computed in `once`
        self.once: list[str] = []
        self.always: list[str] = []
        self.objects: dict[str, Any] = {}

    def hold(self, thing: Any) -> str:
        name = f"k{len(self.objects)}"
        self.objects[name] = thing
        return name

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self.hold(np.asarray(value.value, value.dtype.dtype).item())
        return self.names.setdefault(value, f"v{len(self.names)}")

    def listed(self, values: Iterable[Value]) -> str:
        return f"({''.join(f'{self.name(value)}, ' for value in values)})"

    def assign(self, targets: Sequence[Value], values: Sequence[Value], indent: str) -> None:
        self.always.append(f"{indent}{self.listed(targets)} = {self.listed(values)}")

    def region(self, region: Region, targets: Sequence[Value], indent: str) -> None:
        self.write(region.body, indent)
        self.assign(targets, region.yielded, indent)

    def write(self, ops: Iterable[Op], indent: str, hoists: bool = False) -> None:
        for op in ops:
            if op.regions:
                self.control(op, indent)
            elif op.name == "tile.assert":
                refuse = self.hold(functools.partial(check_assertion, op))
                self.always.append(f"{indent}if not {self.name(op.args[0])}: {refuse}{self.listed(op.args)}")
            elif op.name == "host.launch":
                blocks, function = self.name(op.args[0]), self.hold(self.functions[op.attrs["function"]])
                refuse = self.hold(functools.partial(refuse_grid, op))
                launch = f"({function}, {blocks}, {self.listed(op.args[1:])})"
                self.always += [
                    f"{indent}if {blocks} > {MAX_BLOCKS}: {refuse}({blocks})",
                    f"{indent}if {blocks} > 0: found.append({launch})",
                ]
            elif op.name in COLLECTIVES:
                self.always.append(f"{indent}found.append(({self.hold(collective(self.host, op))}, 0, ()))")
            elif hoists and op.name not in ("host.address", "host.tensor_map") and self.is_fixed(op):
                self.fixed.add(op.result)
                self.once.append(f"{self.name(op.result)} = {self.expression(op)}")
            else:
                self.always.append(f"{indent}{self.name(op.result)} = {self.expression(op)}")

    def is_fixed(self, op: Op) -> bool:
        return all(isinstance(arg, Constant) or arg in self.fixed or not arg.is_scalar for arg in op.args)

    def control(self, op: Op, indent: str) -> None:
        inner = indent + "  "
        if op.name == "scf.if":
            for head, region in zip((f"if {self.name(op.args[0])}:", "else:"), op.regions, strict=True):
                self.always.append(indent + head)
                self.region(region, op.results, inner)
        elif op.name == "scf.for":
            index, *carried = op.region.params
            self.assign(op.results, op.args[3:], indent)
            steps = f"range{self.listed(op.args[:3])} if {self.name(op.args[2])} else ()"
            self.always.append(f"{indent}for {self.name(index)} in ({steps}):")
            self.assign(carried, op.results, inner)
            self.region(op.region, op.results, inner)
        else:
            test, body = op.regions
            self.assign(op.results, op.args, indent)
            self.always.append(f"{indent}while True:")
            self.assign(test.params, op.results, inner)
            self.write(test.body, inner)
            self.always.append(f"{inner}if not {self.name(test.yielded[0])}: break")
            self.assign(body.params, op.results, inner)
            self.region(body, op.results, inner)

    def expression(self, op: Op) -> str:
        if op.name in ELEMENTWISE:
            return self.arithmetic(op)
        if op.name == "host.resident_blocks":
            return str(self.resident_blocks[op.attrs["function"]])
        address, placement = self.name(op.args[0]), self.placements[op.args[0]]
        match op.name:
            case "tile.dim":
                return f"{placement}.shape[{op.attrs['axis']}]"
            case "host.stride":
                return f"{placement}.strides[{op.attrs['axis']}]"
            case "host.address":
                return address
            case "host.peers":
                return f"{placement}.peers"
        assert op.name == "host.tensor_map", op.name
        encode = f"encode_{self.name(op.result)}"
        self.once.append(f"{encode} = encoder(tensor_map({self.hold(op)}, {placement}))")
        return f"{encode}({address})"

    def arithmetic(self, op: Op) -> str:
        operands, dtype, given = list(map(self.name, op.args)), op.result.dtype, op.args[0].dtype
        if op.name in _ANY:
            return _ANY[op.name].format(*operands)
        if op.name in _WHOLE and dtype.is_integer and not given.is_float:
            return _wrapped(_WHOLE[op.name].format(*operands), dtype)
        if op.name in (*_ROUNDED, "arith.cast") and dtype in _FLOATS and given.is_float:
            # float64 is so much wider than float32 that rounding twice gives what rounding once does.
            return _FLOATS[dtype].format(_ROUNDED.get(op.name, "{0}").format(*operands))
        return f"{self.hold(functools.partial(_evaluate, op))}({', '.join(operands)})"


def _wrapped(text: str, dtype: DType) -> str:
    mask, half = 2 ** (8 * dtype.itemsize) - 1, 2 ** (8 * dtype.itemsize - 1)
    return f"({text}) & {mask}" if dtype.kind == "uint" else f"((({text}) + {half}) & {mask}) - {half}"


def _evaluate(op: Op, *numbers: Any) -> Any:
    operands = [np.asarray(number, arg.dtype.dtype) for number, arg in zip(numbers, op.args, strict=True)]
    return evaluate(op.name, operands, op.result.dtype).item()
