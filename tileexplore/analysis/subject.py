"""What every analysis is given: one compilation, and the arguments that it is judged on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tileexplore.analysis.barriers.checker import Checker
from tileexplore.analysis.effects import INDEXED, PRODUCTS, loads_run_ahead
from tileexplore.analysis.memory.visits import Visit, Visits, shared_buffer
from tileexplore.ir.core import Op, Value, definitions, users
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import facts_of, root_buffer, window_of
from tileexplore.ir.query.ranges import Ranges
from tileexplore.lang.source.definition import KernelSource
from tileexplore.passes.manager import Lowering
from tileexplore.records import Site

_EXAMPLE_EXTENT = 4096


class Subject:
    """`arguments` are Placements and scalars; without them, tensors are dense, with extents of 4096.

    `sources` and `constants` serve to propose fixes. Up to `blocks` of each launch, and `iterations` of
    each loop, stand for the rest. It raises CompileError if the passes do.
    """

    def __init__(
        self,
        lowering: Lowering,
        arguments: Sequence[Any] | None = None,
        sources: Sequence[KernelSource] = (),
        constants: Mapping[str, Any] | None = None,
        blocks: int = 4,
        iterations: int = 8,
    ) -> None:
        self.lowering, self.options, self.target = lowering, lowering.options, lowering.target
        self.module = lowering.at("tile")
        *self.functions, host = self.module.region.ops
        self.sources, self.constants = sources, constants or {}
        self.has_arguments = arguments is not None
        given = [_example(param) for param in host.region.params] if arguments is None else arguments
        self.arguments = [
            np.asarray(argument, param.dtype.dtype) if param.is_scalar else argument
            for param, argument in zip(host.region.params, given, strict=True)
        ]
        self._sited: dict[Site, Op] = {}
        self._limits = blocks, iterations

    @cached_property
    def defined_by(self) -> dict[Value, Op]:
        return definitions(self.functions)

    @cached_property
    def used_by(self) -> dict[Value, list[Op]]:
        return users(self.functions)

    @cached_property
    def run_ahead(self) -> set[Op]:
        return loads_run_ahead(self.functions)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.functions)

    @cached_property
    def visits(self) -> Visits:
        return Visits(self.module, self.arguments, *self._limits)

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.module, self.arguments)

    def ops(self, *names: str) -> Iterator[tuple[Op, Op]]:
        """Each op with one of these names, after its function."""
        return ((function, op) for function in self.functions for op in function.walk() if op.name in names)

    def site_of(self, function: Op, op: Op) -> Site:
        """How records name an op."""
        self._sited[site := Site(id(op), function.attrs["name"], op.loc)] = op
        return site

    def op_at(self, site: Site) -> Op:
        return self._sited[site]

    def buffer_at(self, site: Site) -> Value:
        """Of a shared access."""
        buffer = shared_buffer(self.op_at(site))
        assert buffer
        return buffer

    def visits_of(self, op: Op) -> Mapping[Visit, float]:
        """With how often each happens. An op that these arguments never reach gets one that is unknown."""
        if found := self.visits.windows.get(op):
            return found
        window, buffer = window_of(op), shared_buffer(op)
        tensor = _example(window.tensor) if window.tensor.is_global else None
        address = self.allocation(buffer).attrs["offset"] if buffer else 0
        return {Visit((None,) * len(window.origin), tensor, address, False): 0}

    def allocation(self, buffer: Value) -> Op:
        return self.defined_by[root_buffer(buffer, self.defined_by)]

    def tile_name(self, buffer: Value) -> str | None:
        """The user's name for a shared buffer, or for the tile that the compiler passes through it."""
        allocation = self.allocation(buffer)
        name = allocation.result.name
        if allocation.attrs.get("user"):
            return name or None
        uses = self.used_by.get(allocation.result, ())
        tile = next((op.operand("tile") for op in uses if op.name == "tile.store"), None)
        while tile is not None and not tile.name and tile in self.defined_by:
            op = self.defined_by[tile]
            if op.name in INDEXED:  # its operands are only indices
                return op.operand("tensor").name or None
            sources = op.operands("acc") if op.name in PRODUCTS else op.args
            tile = next((arg for arg in sources if arg.is_tile), None)
        if tile is not None and tile.name:
            return tile.name
        name = name.removesuffix("_stages").removesuffix("_shared")
        return None if name in ("", "tile") else name


def _example(param: Value) -> Any:
    if param.is_scalar:
        return 1
    rank, facts = len(param.shape), facts_of(param)
    order = sorted(range(rank), key=lambda axis: (axis != facts.contiguous, -axis))
    strides = tuple(
        _EXAMPLE_EXTENT ** (order.index(axis) + (facts.contiguous is None)) for axis in range(rank)
    )
    return Placement(0, (_EXAMPLE_EXTENT,) * rank, tuple(min(stride, 2**36) for stride in strides))
