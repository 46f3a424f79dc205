"""Rebuilds IR op by op. A pass overrides `visit` for the ops that it changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Op, Region, Value


class Rewriter(Builder):
    """New ops inherit the location of the op being visited. Values that stay keep their identity."""

    def __init__(self) -> None:
        super().__init__()
        self.replaced: dict[Value, Value] = {}

    def run(self, op: Op) -> Op:
        with self.nested() as ops:
            self.visit_all([op])
        (result,) = ops
        return result

    def visit(self, op: Op) -> None:
        self.keep(op)

    def visit_all(self, ops: Iterable[Op]) -> None:
        outer = self.loc
        for op in ops:
            self.loc = op.loc or outer
            self.visit(op)
        self.loc = outer

    def new(self, value: Value) -> Value:
        return self.replaced.get(value, value)

    def args(self, op: Op) -> tuple[Value, ...]:
        replaced = self.replaced
        return tuple([replaced.get(arg, arg) for arg in op.args])

    def replace(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.replaced.update(zip(old, new, strict=True))

    def keep(self, op: Op) -> None:
        """Emits the op with its operands brought up to date and its regions visited."""
        args = self.args(op)
        regions = tuple(map(self.visit_region, op.regions))
        self.append(Op(op.name, args, op.results, op.attrs, regions, op.loc))

    def visit_region(self, region: Region) -> Region:
        with self.nested() as ops:
            self.visit_all(region.ops)
        return Region(tuple(map(self.new, region.params)), tuple(ops))


def clone(ops: Iterable[Op], substitute: Mapping[Value, Value]) -> tuple[list[Op], dict[Value, Value]]:
    """Copies of these ops that define fresh values, and the map from old values to new."""
    mapping = dict(substitute)

    def fresh(values: Sequence[Value]) -> tuple[Value, ...]:
        mapping.update((value, Value(value.type, value.name)) for value in values)
        return tuple(mapping[value] for value in values)

    def copy(op: Op) -> Op:
        args = tuple(mapping.get(arg, arg) for arg in op.args)
        regions = tuple(Region(fresh(r.params), tuple(map(copy, r.ops))) for r in op.regions)
        return Op(op.name, args, fresh(op.results), op.attrs, regions, op.loc)

    return [copy(op) for op in ops], mapping
