"""Which values of Graph IR decide where a kernel reads and writes, and how often."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tileexplore.ir.core import Op, Value, definitions
from tileexplore.ir.ops.views import VIEW_OPS, arguments_behind
from tileexplore.ir.query.prune import controls, value_flows

READS = ("tile.load", "tile.gather", "tile.cp_async")
WRITES = ("tile.store", "tile.atomic", "tile.scatter", "tile.fetch")


def tensor_of(op: Op) -> Value:
    """Of one of READS or WRITES."""
    return op.operand("tensor")


def indices_of(op: Op) -> Sequence[Value]:
    """An index for each axis of the tensor, and then a gather's or scatter's mask."""
    return op.operands("origin") if "axes" in op.attrs else op.operands("indices", "mask")


def controls_of(op: Op) -> Sequence[Value]:
    """What decides how often the op's regions run."""
    return controls(op) if op.regions else ()


class Dataflow:
    def __init__(self, module: Op) -> None:
        (self.function,) = module.region.ops
        self.params = self.function.region.params
        self.ops = list(self.function.walk())
        self._defined_by = definitions([self.function])
        self.accesses = [op for op in self.ops if op.name in (*READS, *WRITES) and tensor_of(op).is_global]
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        for value, sources in self._edges(self.function.region.ops, ()):
            self._sources[value] += sources
        for value, group in value_flows(self.function.region.ops).items():
            self._sources[value] += group
        for param in self.params:
            self._sources[param] += self.aliases(param)

    def aliases(self, param: Value) -> list[Value]:
        """The parameters that may share memory with this one, itself among them."""

        def number(value: Value) -> int | None:
            return getattr(getattr(value.type, "facts", None), "alias", None)

        return [
            p for p in self.params if p is param or (number(p) is not None and number(p) == number(param))
        ]

    def positions_of(self, tensor: Value) -> list[int]:
        """Of the arguments that it is, or may be a part of."""
        return [self.params.index(each) for each in arguments_behind(tensor, self._defined_by)]

    def behind(self, values: Iterable[Value]) -> set[Value]:
        """These values and all that they are computed from. A tensor stands for its contents."""
        found, waiting = set(), list(values)
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                waiting += self._sources.get(value, ())
        return found

    def positions_behind(self, values: Iterable[Value]) -> set[int]:
        found = self.behind(values)
        return {position for position, param in enumerate(self.params) if param in found}

    def steering(self) -> set[int]:
        """Positions of the arguments that an address, a branch or a loop's length depends on."""
        indices = (index for op in self.accesses for index in indices_of(op))
        cuts = (arg for op in self.ops if op.name in VIEW_OPS for arg in op.args if arg.is_scalar)
        return self.positions_behind(
            [*indices, *cuts, *(value for op in self.ops for value in controls_of(op))]
        )

    def deciding_scalars(self) -> set[int]:
        """Positions of the scalars that steer, or that an assert or a choice between integers depends on."""
        choices = ("eq", "ne", "lt", "le", "gt", "ge", "min", "max", "select", "take", "slot", "assert")
        operands = (
            arg
            for op in self.ops
            if op.name.rpartition(".")[2] in choices
            for arg in op.args
            if not arg.dtype.is_float
        )
        whole = {p for p in self.positions_behind(operands) if not self.params[p].dtype.is_float}
        return {position for position in whole | self.steering() if self.params[position].is_scalar}

    def _edges(self, ops: Iterable[Op], around: Sequence[Value]) -> Iterator[tuple[Value, Sequence[Value]]]:
        """`around` decides whether these ops run."""
        for op in ops:
            deciding = controls_of(op)
            for region in op.regions:
                yield from self._edges(region.ops, (*around, *deciding))
                yield from ((param, deciding) for param in region.params)
            if op.name != "tile.dim":
                yield from ((result, controls(op)) for result in op.results)
            if op.name in (*WRITES, "tile.cp_async"):
                target, *others = op.args
                yield target, (*others, *around)
            elif op.name in ("tile.slot", *VIEW_OPS):  # a write to the part is a write to the whole
                yield from ((whole, op.results) for whole in op.args if not whole.is_scalar)
