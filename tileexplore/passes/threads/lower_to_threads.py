"""Lowers each function to what one thread runs, and has the host pass it addresses, sizes and tensor maps.

    %x = tile.load %X, %at              %address = arith.add %X, (this thread's offsets)
      : tile.tensor<1024, f32>    ->    %x = ld.global %address, (inside X), 0 {vector=4} : 8 registers

Each op has a rule in this folder, or in its target's family's.
"""

from __future__ import annotations

from dataclasses import replace

from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Region, free_values, walk
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import Rewriter
from tileexplore.passes.context import Context
from tileexplore.passes.multiblock.cluster_barriers import BARRIER_BYTES
from tileexplore.passes.shared.allocate_shared import shared_bytes
from tileexplore.passes.threads import (  # noqa: F401
    amd,
    block,
    collectives,
    comparisons,
    fetches,
    indexed,
    intel,
    memory,
    mesh,
    moves,
    multiply_adds,
    nvidia,
    registers,
    views,
)
from tileexplore.passes.threads.emitter import Emitter


def lower_to_threads(module: Op, context: Context) -> Op:
    *functions, host = module.region.ops
    launcher = _Launcher({function.attrs["name"]: function for function in functions}, context.target)
    host = launcher.run(host)
    return module.with_body([*launcher.lowered, *prune([host])])


class _Launcher(Rewriter):
    def __init__(self, functions: dict[str, Op], target: Target) -> None:
        super().__init__()
        self.functions, self.target = functions, target
        self.lowered: list[Op] = []

    def visit(self, op: Op) -> None:
        if op.name != "host.launch":
            self.keep(op)
            return
        function = self.functions[op.attrs["function"]]
        out = Emitter(function, self.target, self, op.operands("arguments"))
        out.rule_for(function)(out, function)
        body = prune(out.ops)
        used = set(free_values(body))
        arguments = {param: passed for param, passed in out.arguments.values() if param in used}
        self.lowered.append(
            Op(
                "thread.func",
                (),
                (),
                _attributes(function),
                (Region(tuple(arguments), tuple(body)),),
                function.loc,
            )
        )
        self.append(replace(op, args=(op.operand("blocks"), *arguments.values())))


def _attributes(function: Op) -> dict[str, object]:
    buffers = []
    attrs = {
        key: function.attrs[key]
        for key in ("name", "threads", "shared_bytes", "cluster", "together")
        if key in function.attrs
    }
    for op in walk(function.region.ops):
        if op.name == "tile.shared.alloc":
            buffers.append((op.result.name or "buffer", op.attrs["offset"], op.attrs["bytes"]))
        elif op.name == "ring.new" and "offset" in op.attrs:
            buffers.append((f"{op.result.name}_barriers", op.attrs["offset"], shared_bytes(op)))
        elif op.name == "cluster.sum":
            buffers.append(("sum_barriers", op.attrs["offset"], BARRIER_BYTES))
        elif op.name == "tile.roles" and "registers" in op.attrs:
            attrs["min_blocks"] = 1  # ptxas ignores setmaxnreg unless the count at entry is fixed
    return attrs | {"buffers": tuple(dict.fromkeys(buffers))}
