"""Predicted register pressure: live ranges by named tile and by warp role, against the limit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tileexplore.analysis.registers.liveness import Liveness, Span
from tileexplore.analysis.registers.model import NEEDED, Demand, allocation, demands, widest_wgmma
from tileexplore.analysis.registers.names import OTHERS, tile_names
from tileexplore.errors import Location
from tileexplore.hardware.occupancy import register_limit
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op, Value


@dataclass(frozen=True)
class LiveRange:
    """One of the user's tiles through all its versions; or, with no `values`, everything that is no tile."""

    name: str
    loc: Location | None  # where it first takes registers
    shape: tuple[int, ...]  # of its largest version
    dtype: str
    held: tuple[int, ...]  # a thread's registers after each step of the role; 0 where it is dead
    values: tuple[Value, ...] = field(repr=False)

    @property
    def registers(self) -> int:
        return max(self.held)

    @property
    def first(self) -> int:
        return next(step for step, count in enumerate(self.held) if count)

    @property
    def last(self) -> int:
        return max(step for step, count in enumerate(self.held) if count)


@dataclass(frozen=True)
class RolePressure:
    """The warps that run one program."""

    role: str  # "compute" or "producer"
    warps: int
    limit: int
    limit_reason: str  # completes "the limit is 168, ..."
    ranges: tuple[LiveRange, ...]  # tiles in order of birth, then the others
    at_worst: int  # the peak, should ptxas schedule badly: this decides whether a spill is predicted
    excess: int  # registers that a thread stores and reloads in its busiest loop: about spill bytes / 8
    ops: tuple[Op, ...] = field(repr=False)  # the steps: in program order, without scalar arithmetic

    @property
    def steps(self) -> tuple[Location | None, ...]:
        return tuple(op.loc for op in self.ops)

    @property
    def pressure(self) -> tuple[int, ...]:
        """The registers that a thread needs after each step."""
        return tuple(map(sum, zip(*(each.held for each in self.ranges), strict=True)))

    @property
    def peak(self) -> int:
        return max(self.pressure)

    @property
    def peak_step(self) -> int:
        return self.pressure.index(self.peak)

    @property
    def peak_loc(self) -> Location | None:
        return self.ops[self.peak_step].loc

    @property
    def largest_at_peak(self) -> list[LiveRange]:
        """The tiles that are live at the peak, largest first."""
        step = self.peak_step
        return sorted((r for r in self.ranges if r.values and r.held[step]), key=lambda r: -r.held[step])

    @property
    def spills(self) -> bool:
        return self.excess > 0


@dataclass(frozen=True)
class RegisterReport:
    function: str
    roles: tuple[RolePressure, ...]
    estimate: int  # of what ptxas will report. It takes more than the peak where it can, to hide latency
    trades: bool  # the roles use setmaxnreg, so ptxas reports only what each thread starts with
    demands: tuple[Demand, ...] = field(repr=False)  # that the estimate comes from

    @property
    def spills(self) -> bool:
        return any(role.spills for role in self.roles)


def register_report(function: Op, target: Target) -> RegisterReport:
    """`function` is a tile.func of final Tile IR."""
    threads, warps = function.attrs["threads"], function.attrs["warps"]
    limit = register_limit(target, threads)
    reason = "the most that a thread can have"
    if limit < target.max_registers_per_thread:
        reason = f"the most that each of a block's {threads} threads can have"
    programs, limits = [("compute", warps, function.region.ops)], [limit, limit]
    split = next((op for op in function.region.ops if op.name == "tile.roles"), None)
    trades = split is not None and "registers" in split.attrs
    if split:
        compute, producer = split.regions
        programs = [
            ("compute", warps, compute.ops),
            ("producer", split.attrs["producer_warps"], producer.ops),
        ]
        if trades and widest_wgmma(compute.ops) > limit:
            reason = "what a thread starts with: each wgmma must fit in that, even under setmaxnreg"
        elif trades:
            limits, reason = split.attrs["registers"], "this role's share under setmaxnreg"
    roles, everywhere = [], []
    for (role, count, ops), most in zip(programs, limits, strict=False):
        liveness = Liveness(ops)
        steps = [op for op in liveness.steps if _is_shown(op)]
        found = demands(liveness, steps, count, target.lanes)
        tiles = _tile_ranges(liveness, steps)
        others = tuple(
            round(each.cost(NEEDED) - sum(tile.held[step] for tile in tiles))
            for step, each in enumerate(found)
        )
        ranges = (*tiles, LiveRange(OTHERS, None, (), "", others, ()))
        at_worst = round(max(each.at_worst for each in found))
        excess = max(each.spilled(most) for each in found)
        shown = tuple(steps or [function])
        roles.append(RolePressure(role, count, most, reason, ranges, at_worst, excess, shown))
        everywhere += found
    estimate = limit if trades else allocation(everywhere, target, threads)
    return RegisterReport(
        function.attrs["name"], tuple(roles), estimate, trades, tuple(dict.fromkeys(everywhere))
    )


def _is_shown(op: Op) -> bool:
    values = (*op.args, *op.results)
    return op.name != "tile.dim" and any(value.is_tile or value.is_global for value in values)


def _tile_ranges(liveness: Liveness, steps: Sequence[Op]) -> list[LiveRange]:
    names, order = tile_names(liveness), {tile: k for k, tile in enumerate(liveness.defined_by)}
    groups: dict[str, list[Span]] = defaultdict(list)
    for span in sorted(liveness.spans, key=lambda span: order[span.tile]):
        groups[names[span.tile]].append(span)
    ranges = []
    for name, spans in groups.items():
        if any(held := tuple(liveness.held(spans, steps))):
            values = tuple(dict.fromkeys(span.tile for span in spans))
            largest, loc = max(values, key=liveness.size), liveness.defined_by[values[0]].loc
            ranges.append(LiveRange(name, loc, largest.shape, largest.dtype.name, held, values))
    return ranges
