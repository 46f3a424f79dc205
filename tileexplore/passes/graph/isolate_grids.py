"""Leaves only scalar code outside the grids, since that part runs on the host.

    %bias = tile.load %B, ...            tile.grid %n {
    tile.grid %n {                 ->      %bias = tile.load %B, ...
      ... %bias ...                        ... %bias ...

Code outside a grid that writes an argument becomes a grid of one tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tileexplore.errors import CompileError
from tileexplore.ir.builder import index
from tileexplore.ir.core import Op, Region, Value, free_values, walk
from tileexplore.ir.elementwise import ELEMENTWISE
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.ir.query.memory import (
    after_collectives,
    read_storage,
    sharded_arguments,
    storage,
    written_storage,
)
from tileexplore.ir.query.prune import prune
from tileexplore.ir.rewriter import clone
from tileexplore.ir.types import I64
from tileexplore.passes.context import Context

Storage = set[Value | int]
_HOST_OPS = ("tile.dim", "tile.assert")


def isolate_grids(function: Op, context: Context) -> Op:
    return function.with_body(prune(_Isolator(function).region(function.region.ops)))


def _holds_grid(op: Op) -> bool:
    return any(inner.name == "tile.grid" for inner in op.walk())


class _Isolator:
    def __init__(self, function: Op) -> None:
        self.symmetric = {storage(param) for param in function.region.params if param.space == "mesh"}
        self.sharded = sharded_arguments(function)
        # Device code seen so far, which each later grid repeats, with what has been written since.
        self.prelude: list[tuple[Op, Storage]] = []
        self.on_device: set[Value] = set()

    def region(self, ops: Sequence[Op]) -> list[Op]:
        outer_length = len(self.prelude)
        result: list[Op] = []
        run: list[Op] = []
        for op in ops:
            if _holds_grid(op):
                result += self.end_run(run)
                run = []
                result.append(self.grid(op) if op.name == "tile.grid" else self.host_control(op))
            elif self.suits_host(op):
                if op.name == "scf.yield":
                    result += self.end_run(run)
                    run = []
                result.append(op)
            elif op.name == "scf.yield":
                raise CompileError(
                    "only scalars that the host can compute may be carried around a grid", op.loc
                )
            else:
                if self.sharded and self.awaits_collective(op, run):
                    result += self.end_run(run)
                    run = []
                self.on_device.update(op.results)
                run.append(op)
        result += self.end_run(run)
        del self.prelude[outer_length:]
        return result

    def suits_host(self, op: Op) -> bool:
        return all(
            (inner.name in ELEMENTWISE or inner.name.startswith("scf.") or inner.name in _HOST_OPS)
            and all(result.is_scalar for result in inner.results)
            and self.on_device.isdisjoint(inner.args)
            for inner in op.walk()
        )

    def awaits_collective(self, op: Op, run: Sequence[Op]) -> bool:
        """Whether the op needs what the run has written to reach a shard or a whole: that takes a launch."""
        writes = written_storage([op]) - {each.whole for each in self.sharded}
        return bool((read_storage([op]) | writes) & (self.changed_after(run) - self.changed_by(run)))

    def host_control(self, op: Op) -> Op:
        if not self.on_device.isdisjoint(op.args):
            raise CompileError("only scalars that the host can compute may be carried around a grid", op.loc)
        if op.name != "scf.if":  # a later iteration sees an earlier one's writes
            self.record_writes(self.changed_after([op]))
        return replace(op, regions=tuple(Region(r.params, tuple(self.region(r.ops))) for r in op.regions))

    def end_run(self, run: Sequence[Op]) -> list[Op]:
        if check := next((op for op in walk(run) if op.name == "tile.assert"), None):
            raise CompileError(
                "the host checks this assert, so it cannot depend on or stand among tiles", check.loc
            )
        writers = [
            op
            for op in run
            if written_storage([op]) or synchronises(op) or any(o.name == "tile.print" for o in op.walk())
        ]
        grids = []
        if writers:
            region = Region((Value(I64),), tuple(run))
            grids.append(self.grid(Op("tile.grid", (index(1),), (), {}, (region,), writers[0].loc)))
        for position, op in enumerate(run):
            self.prelude.append((op, self.changed_after(run[position:])))
        return grids

    def changed_by(self, ops: Sequence[Op]) -> Storage:
        """After a signal or a wait, another rank may have written any symmetric tensor."""
        return written_storage(ops) | (self.symmetric if any(map(synchronises, ops)) else set())

    def changed_after(self, ops: Sequence[Op]) -> Storage:
        return after_collectives(self.changed_by(ops), self.sharded)

    def record_writes(self, written: Storage) -> None:
        for _, since in self.prelude:
            since |= written

    def grid(self, op: Op) -> Op:
        self.record_writes(self.changed_by([op]))
        needed, wanted = [], set(free_values(op.region.ops))
        for earlier, since in reversed(self.prelude):
            fills_buffer = any(v.space == "shared" and v in wanted for v in free_values([earlier]))
            if fills_buffer or earlier.name in ("tile.wait", "tile.barrier") or wanted & set(earlier.results):
                _check_repeatable(earlier, since)
                needed.append(earlier)
                wanted.update(free_values([earlier]))
        self.record_writes(self.changed_after([op]))
        params = [Value(param.type, param.name) for param in op.region.params]
        body, _ = clone([*reversed(needed), *op.region.ops], dict(zip(op.region.params, params, strict=True)))
        return replace(op, regions=(Region(tuple(params), tuple(body)),))


def _check_repeatable(op: Op, written_since: Storage) -> None:
    if synchronises(op):
        raise CompileError("a later grid needs what this code waited for or read: do it in that grid", op.loc)
    if written_storage([op]):
        raise CompileError("a later grid needs a value from this code, which also writes an argument", op.loc)
    for inner in walk([op]):
        if not inner.regions and read_storage([inner]) & written_since:
            tensor = next(arg for arg in inner.args if arg.is_global and storage(arg) in written_since)
            raise CompileError(
                f"{tensor.name} is read here, outside the grid, but is written before each block "
                "has its copy. Read it inside the grid, or write to another tensor",
                inner.loc,
            )
