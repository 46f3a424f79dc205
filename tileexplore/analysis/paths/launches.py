"""What holds a whole launch back though each op is on its best path. Mostly reported only if costly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from math import ceil

from tileexplore.analysis.checks.proposals import setting
from tileexplore.analysis.effects import PRODUCTS
from tileexplore.analysis.paths import rewrites
from tileexplore.analysis.paths.ledger import Ledger
from tileexplore.analysis.time.cost import predict
from tileexplore.analysis.time.prices import tensor_cycles
from tileexplore.analysis.time.rates import ATOMIC_BYTES_PER_SECOND, HERTZ, MODEL_SMS, RATES
from tileexplore.analysis.time.timeline.idle import idle_causes
from tileexplore.analysis.time.timeline.model import block_timelines
from tileexplore.analysis.time.work import Work, traffic
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import TileError
from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op
from tileexplore.ir.query.memory import SECTOR_BYTES

_ENOUGH_STAGES = 4
_ENOUGH_WARPS = 16  # that compute on an SM: four for each scheduler
_REPEATED = 2  # updates of each element
_SHORT_LOOP = 8  # iterations


def launch_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    for function, work in ledger.works.items():
        for check in (_few_tiles, _few_warps, _few_stages, _atomic_traffic, _slow_producer):
            yield from check(ledger, function, work)


def _few_tiles(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    tiles, sms = round(work.tiles / work.launches), ledger.target.sms
    waves = ceil(tiles / sms)
    # The model's chip may have other SMs, so its last wave is filled in the same measure.
    spread = work.tiles * MODEL_SMS / sms
    saving = ledger.saving(function, tiles=waves * MODEL_SMS * work.launches) - ledger.saving(
        function, tiles=spread
    )
    if not ledger.is_costly(saving):
        return
    idle = f"{waves * sms - tiles} of an {ledger.target.example}'s {sms} SMs"
    when = "have nothing to do" if waves == 1 else f"are idle in the last of {waves} waves"
    message = (
        f"the grid has {'only ' * (waves == 1)}{tiles} block{'s' * (tiles > 1)} of work, so {idle} {when}"
    )
    splits = [setting(split=parts) for parts in (8, 4, 2) if work.product_flops and tiles * parts <= sms]
    candidates = [*splits[:1], *rewrites.smaller(ledger)]
    yield ledger.priced(Diagnostic("occupancy", "note", message, function.loc, candidates=candidates), saving)


def _few_warps(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """Two warpgroups in one block take turns, but one alone has only other blocks to fill its gaps."""
    per_sm = ceil(work.tiles / work.launches / MODEL_SMS)
    blocks, enough = min(work.blocks_per_sm, per_sm), _ENOUGH_WARPS // work.warps
    if work.warps > WARPGROUP or blocks >= enough or work.tiles / work.launches < ledger.target.sms / 2:
        return
    saving = ledger.saving(function, blocks_per_sm=enough, tiles=work.tiles * max(enough / per_sm, 1))
    if not ledger.is_costly(saving):
        return
    warps = "one warpgroup" if work.warps == WARPGROUP else f"{work.warps} warp{'s' * (work.warps > 1)}"
    if blocks < work.blocks_per_sm:
        limit = "the grid has no more tiles"
    else:
        limit = ledger.reports.occupancy(function, ledger.reports.registers_of(function).estimate).advice
    holds = "is alone on its SM" if blocks == 1 else f"an SM holds only {blocks} of them"
    message = f"a block computes with {warps} and {holds}, so little hides its waits: {limit}"
    loops = {
        place.loop.region
        for place in ledger.places
        if place.loop and place.function is function and place.op.name in PRODUCTS
    }
    if loops and sum(ledger.runs.counts[body] for body in loops) / work.tiles < _SHORT_LOOP:
        message += ". Its loops are short, so it spends much of its time starting and ending"
    candidates = [
        *rewrites.larger(ledger),
        *rewrites.fewer_stages(function),
        setting(warps=2 * work.warps),
        *rewrites.smaller(ledger),
    ]
    note = Diagnostic("occupancy", "note", message, function.loc, candidates=candidates)
    yield ledger.priced(note, saving, avoidable=ledger.is_modelled)


def _few_stages(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    reports = ledger.reports
    fills = (p.op for p in ledger.places if p.function is function and p.loop and p.op.name == "ring.acquire")
    rings = [reports.defined_by[op.operand("ring")] for op in fills if not ledger.fallback("prefetch", op)]
    if not rings or work.stages >= _ENOUGH_STAGES - 1:
        return
    saving = ledger.saving(function, stages=_ENOUGH_STAGES)
    # The cost model takes every stage to be held for the whole iteration. The timeline knows better.
    saving = min(saving, _waiting(ledger, function)) if ledger.is_costly(saving) else saving
    if work.stages > 1 and not ledger.is_costly(saving):  # with one, no load runs ahead at all
        return
    stage = sum(ring.attrs["bytes"] for ring in set(rings))
    free = ledger.target.shared_bytes_per_block - function.attrs["shared_bytes"]
    if ledger.options.stages:
        reason = f"stages={work.stages} was asked for"
    elif stage > free:
        reason = f"one more takes {stage:,} bytes of shared memory, and {max(free, 0):,} are free"
    else:
        kept = "another block" if work.blocks_per_sm > 1 else "staging stores"
        reason = f"one more takes {stage:,} bytes of shared memory, which the default keeps for {kept}"
    message = f"with {work.stages} stage{'s' * (work.stages > 1)}, the dots wait for their loads: {reason}"
    candidates = [
        *rewrites.defaults(ledger, "stages"),
        setting(stages=work.stages + 1),
        *rewrites.smaller(ledger),
    ]
    yield ledger.priced(Diagnostic("pipeline", "note", message, rings[0].loc, candidates=candidates), saving)


def _waiting(ledger: Ledger, function: Op) -> float:
    """The seconds for which the timeline has the tensor cores idle, while the warps wait for a stage."""
    with suppress(TileError):
        for timeline in block_timelines(ledger.reports):
            if timeline.function == function.attrs["name"]:
                share = sum(idle.share for idle in idle_causes(timeline) if idle.kind == "wait full")
                return share * (predict([ledger.works[function]]) - RATES.launch_seconds)
    return 0


def _atomic_traffic(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """If they update each element many times, and take longer than all else would without them."""
    sizes = {
        report: (report.ideal or 0) * SECTOR_BYTES
        for report in ledger.reports.sectors
        if report.function == function.attrs["name"]
        and "atomic_bytes" in dict(traffic(ledger.reports, report))
    }
    if (sent := sum(sizes.values())) < _REPEATED * max(work.output_bytes, 1):
        return
    saving = ledger.saving(function, {"stored_bytes": sent - work.output_bytes}, atomic_bytes=0)
    if not ledger.is_costly(saving) or sent / ATOMIC_BYTES_PER_SECOND < predict([work]) - saving:
        return
    worst, names = max(sizes, key=sizes.__getitem__), dict.fromkeys(report.tile for report in sizes)
    message = (
        f"atomics on {' and '.join(names)} bound the kernel: they send {sent / 1e6:,.0f} MB through L2, "
        f"{sent / work.output_bytes:,.0f} times the size of what it writes. Sum more in registers first"
    )
    note = Diagnostic("slow-path", "note", message, worst.loc, worst.tile, candidates=rewrites.larger(ledger))
    yield ledger.priced(note, saving)


def _slow_producer(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """If it is slower than both the tensor cores and DRAM. The timeline then says how long the dots wait."""
    producing, multiplying = work.producer_instructions * RATES.dependence, tensor_cycles(work, RATES)
    reading = (work.input_bytes + work.output_bytes) / RATES.dram_bytes_per_second * HERTZ * MODEL_SMS
    if producing <= max(multiplying, reading) or not ledger.is_costly(saving := _waiting(ledger, function)):
        return
    own = [
        p for p in ledger.places if p.function is function and p.in_producer and p.op.name == "tile.cp_gather"
    ]
    busiest = max(own, key=lambda place: ledger.executions([place]))
    op, each = busiest.op, work.producer_instructions / max(ledger.executions([busiest]), 1)
    message = (
        f"the dots wait for the producer, which works out the indices of {op.operand('tensor').name}: "
        f"each of its warps runs about {round(each, -1):.0f} instructions an iteration. Compute outside "
        "the loop what stays the same, or give each gathered tile more work"
    )
    candidates = [*rewrites.defaults(ledger, "coarsen"), *rewrites.larger(ledger)]
    name = ledger.reports.tile_name(op.operand("buffer"))
    yield ledger.priced(Diagnostic("pipeline", "note", message, op.loc, name, candidates=candidates), saving)
