"""What each launch does on given arguments, and how long the model says that takes."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tileexplore.analysis.effects import loads_from
from tileexplore.analysis.places import Place, places, varying_in
from tileexplore.analysis.reports import Reports
from tileexplore.analysis.time.control import Control, executions
from tileexplore.analysis.time.cost import Times, Work, times, usable_sms
from tileexplore.analysis.time.counts import Counts, count_op, is_unaligned
from tileexplore.analysis.time.rates import CACHED_SHARE, RATES, Rates
from tileexplore.analysis.time.timeline.model import Block, Crowding, producer_warps
from tileexplore.analysis.time.timeline.steps import Program, Step
from tileexplore.analysis.time.traffic import dram_shares, memory_counts
from tileexplore.analysis.walker import Walker
from tileexplore.hardware.gpus import Gpu
from tileexplore.hardware.targets import gpu_of
from tileexplore.ir.core import Op, Region
from tileexplore.ir.host import MAX_BLOCKS
from tileexplore.ir.ops import written_to
from tileexplore.ir.query.memory import VECTOR_BYTES, tile_bytes
from tileexplore.passes.outline import is_tile_loop

Amounts = Mapping[str, float]  # by the fields of Counts
Mend = Callable[[Amounts], Amounts]
_RUNS, _RUN_TILES = 4, 2048  # of a larger grid, these runs of neighbouring tiles stand for all
_HOST_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class Launched:
    """One function's launches, which are taken to be alike."""

    function: Op
    gpu: Gpu
    launches: float
    blocks_per_sm: int
    control: Control
    runs: Mapping[Region, Any]  # how often each runs, by tile
    places: Sequence[Place]
    counts: Mapping[Op, Amounts]  # of one execution
    program: Program  # of a typical tile
    rates: Rates = RATES

    @property
    def tiles(self) -> int:
        return self.control.tiles

    def executions(self, region: Region) -> float:
        """In one launch."""
        return float(self.runs[region].mean()) * self.tiles if region in self.runs else 0

    def mended(self, ops: Iterable[Op], mend: Mend) -> Launched:
        """As it would be with other counts for some ops. `mend` gives those that change."""
        return replace(
            self, counts={**self.counts, **{op: {**self.counts[op], **mend(self.counts[op])} for op in ops}}
        )

    def total(self, found: Iterable[Place]) -> dict[str, float]:
        """In one launch."""
        sums: Any = Counter()
        runs = {region: self.executions(region) for region in self.runs}
        for place in found:
            for name, amount in self.counts[place.op].items():
                sums[name] += amount * runs.get(place.region, 0)
        return sums

    def step_counts(self, program: Program) -> dict[Step, Counts]:
        found = {}
        for step in {visit.step for visit in (*program.compute, *program.producer)}:
            sums: Any = Counter()
            for op in step.ops:
                sums.update(self.counts[op])
            found[step] = Counts(**sums | {"waits": min(sums["waits"], 1)})
        return found

    @cached_property
    def _sums(self) -> tuple[dict[Step, Counts], dict[str, float]]:
        return self.step_counts(self.program), self.total(self.places)

    def at_rates(self, rates: Rates) -> Launched:
        other = replace(self, rates=rates)
        vars(other)["_sums"] = self._sums
        return other

    def run_block(self, crowding: Crowding) -> Block:
        return Block(self.program, self._sums[0], self.gpu, self.rates, crowding)

    @cached_property
    def block(self) -> Block:
        """With the SM to itself."""
        return self.run_block(Crowding())

    @cached_property
    def work(self) -> Work:
        tiles = tile_cycles(self.block)
        sizes, is_persistent = self._sizes(), any(is_tile_loop(place.op) for place in self.places)
        sms = int(usable_sms(self.gpu.sms, cluster := self.function.attrs.get("cluster", 1)))
        ends = (
            self.block.start
            + self.block.end
            - max(role[-1].end for role in self.block.roles[: self.block.groups])
        )
        typical = tiles[-1] + (0 if is_persistent else ends)
        alone = max(typical + sizes.mean(), 1)
        sizes = np.maximum(typical + sizes, 0) / alone
        return Work(
            tiles=self.tiles,
            load=_busiest(sizes, self.tiles, sms, is_persistent),
            longest=sizes.max(),
            blocks_per_sm=self.blocks_per_sm,
            persistent=is_persistent,
            cluster=cluster,
            alone=alone,
            start=max(ends + tiles[0] - typical, 0),
            **self._sums[1],
        )

    def _sizes(self) -> Any:
        """By how many cycles each tile is longer than the typical one."""
        spent: Any = Counter()
        visits: Any = Counter()
        last = self.block.roles[0][-1].visit.tile
        for visit, start, end, _ in self.block.roles[0]:
            if visit.tile == last:
                spent[visit.step] += visit.weight * (end - start)
                visits[visit.step] += visit.weight * visit.repeats
        sizes = np.zeros(len(self.control.numbers))
        by_region: Any = Counter()
        for step, count in visits.items():
            by_region[step.region] += spent[step] / count
        for region, cycles in by_region.items():
            sizes += cycles * self.runs[region]
        return sizes - sum(spent.values())

    @cached_property
    def times(self) -> Times:
        return times(self.work, self.gpu, self.rates)

    @property
    def seconds(self) -> float:
        """Of all its launches."""
        return self.launches * float(self.times.seconds)


def tile_cycles(block: Block) -> list[float]:
    """Of each of its tiles, with its loops at their full lengths."""
    cycles: dict[int, float] = defaultdict(float)
    for role in block.roles[: block.groups]:
        for visit, start, end, _ in role:
            cycles[visit.tile] += visit.weight * (end - start) / block.groups
    return list(cycles.values())


def _busiest(sizes: Any, tiles: int, sms: int, is_persistent: bool) -> float:
    """Persistent blocks take their tiles by number. Other tiles go to whichever SM is free first."""
    if np.ptp(sizes) < 0.01:
        return -(-tiles // sms)
    if len(sizes) < tiles:
        return tiles / sms + sizes.max() / 2
    if is_persistent:
        return np.bincount(np.arange(tiles) % sms, sizes).max()
    loads = [0.0] * sms
    for size in sizes.tolist():
        heapq.heapreplace(loads, loads[0] + size)
    return max(loads)


class _Host(Walker):
    """Each function's launches: their tiles, how many each stands for, and their arguments."""

    def __init__(self, reports: Reports) -> None:
        super().__init__(reports.module, 1, _HOST_ITERATIONS)
        self.found: dict[str, list[tuple[int, float, list[Any]]]] = defaultdict(list)
        self.start(reports.arguments)

    def _launch(self, op: Op) -> None:
        if (tiles := min(self[op.operand("blocks")] or 0, MAX_BLOCKS)) > 0:
            arguments = [self[arg] for arg in op.operands("arguments")]
            self.found[op.attrs["function"]].append((tiles, self.weight, arguments))


def launched(reports: Reports) -> dict[Op, Launched]:
    """For each function that the arguments launch, and give something to do."""
    host, found = _Host(reports), dict[Op, Launched]()
    written: set[str] = set()
    for function in reports.functions:
        if launches := host.found.get(function.attrs["name"]):
            count = sum(weight for _, weight, _ in launches)
            mean = sum(tiles * weight for tiles, weight, _ in launches) / count
            tiles, _, arguments = min(launches, key=lambda launch: abs(launch[0] - mean))
            each = _launched(reports, Control(function, arguments, _sampled(tiles), tiles), count, written)
            written |= {
                tensor.name for op in function.walk() if (tensor := written_to(op)) and tensor.is_global
            }
            found |= {function: each} if each.program.compute else {}
    return found


def _sampled(tiles: int) -> Any:
    if tiles <= _RUNS * _RUN_TILES:
        return np.arange(tiles)
    return (np.arange(_RUNS)[:, None] * (tiles // _RUNS) + np.arange(_RUN_TILES)).ravel()


def op_counts(reports: Reports, control: Control, own: Sequence[Place]) -> dict[Op, Any]:
    function = control.function
    warps, counts = (function.attrs["warps"], producer_warps(function)), dict[Op, Any]()
    for op, _, _, loop, among_dots, in_producer in own:
        counts[op] = Counter()
        for name, amount in count_op(
            op, warps[in_producer], varying_in(loop) if loop else None, control.defined_by
        ):
            counts[op][name] += amount * (reports.target.lanes / 32 if "instructions" in name else 1)
        if loads_from(op, "global") and (
            is_unaligned(op) or (loop and not among_dots and not _writes_global(loop))
        ):
            counts[op]["held_loads"] = tile_bytes(op.result) / VECTOR_BYTES / reports.target.lanes
    for op, name, amount in memory_counts(reports, function, control):
        counts[op][name] += amount
    return counts


@lru_cache(maxsize=16)
def _writes_global(loop: Op) -> bool:
    return any(tensor.is_global for op in loop.walk() if (tensor := written_to(op)))


def _launched(reports: Reports, control: Control, launches: float, written: Collection[str]) -> Launched:
    """What earlier launches have `written` is still in L2, if it fits."""
    function, gpu, runs = control.function, gpu_of(reports.target), executions(control)
    own, resident = list(places(function)), reports.resident_blocks(function)
    counts, means = op_counts(reports, control, own), {region: each.mean() for region, each in runs.items()}
    own_bytes = {
        p: counts[p.op]["loaded_bytes"] + counts[p.op]["stored_bytes"] for p in own if means.get(p.region)
    }
    moved = {
        place: size * means[place.region] * place.op.attrs.get("multicast", 1)
        for place, size in own_bytes.items()
        if size
    }
    cache = CACHED_SHARE * gpu.l2_megabytes * 1e6
    for place, shares in dram_shares(control, moved, resident * gpu.sms, cache).items() if moved else ():
        tensor = place.op.operand("tensor")
        if tensor.name in written and control.bytes_of(tensor) <= cache:
            shares = 0, 0
        for name, share in zip(("first_bytes", "dram_bytes"), shares, strict=True):
            counts[place.op][name] = share * moved[place] / means[place.region]
        counts[place.op]["random_bytes"] *= shares[1]
        reads = counts[place.op]["dram_bytes"] * bool(counts[place.op]["loaded_bytes"])
        counts[place.op].update(dram_reads=reads, passing_reads=reads * ("evict_first" in place.op.attrs))
    for in_producer, role in enumerate(
        reports.registers_of(function).roles
    ):  # spills fall in the busiest loop
        found = [
            p for p in own if p.in_producer == in_producer and any(each.is_tile for each in p.op.results)
        ]
        found = [p for p in found if counts[p.op]["instructions"] or counts[p.op]["product_flops"]]
        if role.excess and found:
            busiest = max(found, key=lambda p: (means.get(p.region, 0), counts[p.op]["instructions"]))
            warps = producer_warps(function) if in_producer else function.attrs["warps"]
            counts[busiest.op]["spilled_registers"] = role.excess * warps
    # The typical tile is the one that the middle op of the launch lies in.
    sizes: Any = sum(len(region.ops) * each for region, each in runs.items())
    order = np.argsort(sizes, kind="stable")
    typical = int(control.numbers[order[np.searchsorted(np.cumsum(sizes[order]), np.sum(sizes) / 2)]])
    turns = 1 + (control.tiles > resident * gpu.sms)
    program = Program(control, [typical] * turns, reports.run_ahead)
    return Launched(
        function,
        gpu,
        launches,
        resident,
        control,
        runs,
        own,
        {op: dict(+each) for op, each in counts.items()},
        program,
    )
