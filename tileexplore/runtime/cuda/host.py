"""Turns a module's host function into Python, since it runs at every call. ir/host.py defines its meaning.

    host.func (%X, %factor) {                  def bind(at0, at1):
      %0 = tile.dim %X {axis=0}                    def launches(arg0, arg1):
      %1 = arith.cdiv %0, 128             ->           v4 = arg0
      %2 = host.address %X                             ...
      host.launch %1, %2, %factor                  v2 = at0.shape[0]
    }                                              v3 = -(-v2 // 128)

What depends only on shapes and strides is worked out once, in `bind`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.host import MAX_BLOCKS, TensorMap, collective, host_function, refuse_grid, tensor_map
from tileexplore.ir.ops.mesh import COLLECTIVES
from tileexplore.ir.text import check_assertion
from tileexplore.ir.to_python import PythonWriter

# From an address or a scalar for each parameter to a (function, blocks, arguments) for each launch.
# A collective between launches comes as (its Collective, 0, ()).
Launches = Callable[..., list[tuple[Any, int, tuple[Any, ...]]]]
Encoder = Callable[[TensorMap], Callable[[int], Any]]


def compile_host(
    module: Op, functions: Mapping[str, Any], resident_blocks: Mapping[str, int], encoder: Encoder
) -> Callable[..., Launches]:
    """Gives `bind`, which takes a Placement for each tensor, and anything for each scalar.

    A launch names its function by the entry in `functions`. `encoder` takes a tensor map's fields, and
    gives a function from an address to the argument that stands for the map.
    """
    return _HostWriter(host_function(module), functions, resident_blocks, encoder).compiled("bind")


class _HostWriter(PythonWriter):
    def __init__(
        self, host: Op, functions: Mapping[str, Any], resident_blocks: Mapping[str, int], encoder: Encoder
    ) -> None:
        super().__init__(encoder=encoder, tensor_map=tensor_map)
        self.host, self.functions, self.resident_blocks = host, functions, resident_blocks
        self.names.update((param, f"arg{k}") for k, param in enumerate(host.region.params))
        self.placements = {param: f"at{k}" for k, param in enumerate(host.region.params)}
        self.once: list[str] = []  # the lines of `bind`
        self.fixed: set[Value] = set()  # that they compute
        with self.block(f"def bind({', '.join(self.placements.values())}):"):
            with self.block(f"def launches({', '.join(self.names.values())}):"):
                self.emit("found = []")
                self.write(host.region)
                self.emit("return found")
            for line in (*self.once, "return launches"):
                self.emit(line)

    def write(self, region: Region) -> None:
        for op in region.body:
            if op.regions:
                self.control(op)
            elif op.name == "tile.assert":
                refuse = self.hold(partial(check_assertion, op))
                self.emit(f"if not {self.name(op.operand('holds'))}: {refuse}{self.listed(op.args)}")
            elif op.name == "host.launch":
                self.launch(op)
            elif op.name in COLLECTIVES:
                self.emit(f"found.append(({self.hold(collective(self.host, op))}, 0, ()))")
            elif region is self.host.region and self.is_fixed(op):
                self.fixed.add(op.result)
                self.once.append(f"{self.name(op.result)} = {self.expression(op)}")
            else:
                self.emit(f"{self.name(op.result)} = {self.expression(op)}")

    def launch(self, op: Op) -> None:
        blocks, arguments = self.name(op.operand("blocks")), self.listed(op.operands("arguments"))
        function = self.hold(self.functions[op.attrs["function"]])
        self.emit(f"if {blocks} > {MAX_BLOCKS}: {self.hold(partial(refuse_grid, op))}({blocks})")
        self.emit(f"if {blocks} > 0: found.append(({function}, {blocks}, {arguments}))")

    def is_fixed(self, op: Op) -> bool:
        """Whether it depends on no address and no scalar argument."""
        if op.name in ("host.address", "host.tensor_map"):
            return False
        return all(isinstance(arg, Constant) or arg in self.fixed or not arg.is_scalar for arg in op.args)

    def expression(self, op: Op) -> str:
        if op.name in ELEMENTWISE:
            return self.arithmetic(op)
        if op.name == "host.resident_blocks":
            return str(self.resident_blocks[op.attrs["function"]])
        address, placement = self.name(op.operand("tensor")), self.placements[op.operand("tensor")]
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
