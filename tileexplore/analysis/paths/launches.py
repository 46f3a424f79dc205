"""What holds a whole launch back though each op is on its best path. Mostly reported only if costly."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil

from tileexplore.analysis.checks.proposals import setting
from tileexplore.analysis.effects import PRODUCTS
from tileexplore.analysis.paths import rewrites
from tileexplore.analysis.paths.ledger import Ledger, free, scaled
from tileexplore.analysis.time.cost import Work
from tileexplore.diagnostics import Diagnostic
from tileexplore.hardware.nvidia.instructions import WARPGROUP
from tileexplore.ir.core import Op
from tileexplore.passes.schedule.staging import GATHERING_WARPS

_USUAL_STAGES, _STARVED_SHARE = 3, 0.25  # with so many, only waits for this much of the time are told
_ENOUGH_WARPS = 16  # that compute on an SM: four for each scheduler
_ONCE = ("dram_bytes", "first_bytes")
_UNEVEN = 1.05
_REPEATED = 2  # updates of each element
_SHORT_LOOP = 8  # iterations


def launch_misses(ledger: Ledger) -> Iterator[Diagnostic]:
    for function, own in ledger.launched.items():
        for check in (_few_tiles, _few_warps, _few_stages, _atomic_traffic, _rereads, _slow_producer):
            yield from check(ledger, function, own.work)


def _few_tiles(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    tiles, sms = round(work.tiles), ledger.target.sms
    waves, saving = ceil(tiles / sms), ledger.saving_with(function, load=tiles / sms, longest=0)
    if not ledger.is_costly(saving):
        return
    unit, spare = ledger.target.sm_name, waves * sms - tiles
    idle = f"{spare} of the {ledger.gpu.name}'s {sms} {unit}s"
    when = "have nothing to do" if waves == 1 else f"are idle in the last of {waves} waves"
    message = (
        f"the grid has {'only ' * (waves == 1)}{tiles} block{'s' * (tiles > 1)} of work, so {idle} {when}"
    )
    if max(work.load, work.longest) > _UNEVEN * waves or spare < (_UNEVEN - 1) * tiles:
        message = (
            f"the tiles are uneven: the longest takes {work.longest:.1f} times the mean, so many end "
            "early. Take the long ones first, or cut them up"
        )
    splits = [setting(split=parts) for parts in (8, 4, 2) if work.product_flops and tiles * parts <= sms]
    candidates = [*splits[:2], *rewrites.smaller(ledger)]
    yield ledger.priced(Diagnostic("occupancy", "note", message, function.loc, candidates=candidates), saving)


def _few_warps(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """Two warpgroups in one block take turns, but one alone has only other blocks to fill its gaps."""
    own_warps = function.attrs["warps"]
    per_sm = ceil(work.tiles / ledger.target.sms)
    blocks, enough = min(work.blocks_per_sm, per_sm), _ENOUGH_WARPS // own_warps
    if own_warps > WARPGROUP or blocks >= enough or work.tiles < ledger.target.sms / 2:
        return
    cuts = max(enough / per_sm, 1)  # of each tile, to have so many
    saving = ledger.saving_with(
        function,
        blocks_per_sm=enough,
        tiles=work.tiles * cuts,
        load=work.load * cuts,
        alone=work.alone / cuts,
    )
    if not ledger.is_costly(saving):
        return
    warps = "one warpgroup" if own_warps == WARPGROUP else f"{own_warps} warp{'s' * (own_warps > 1)}"
    if blocks < work.blocks_per_sm:
        limit = "the grid has no more tiles"
    else:
        limit = ledger.reports.occupancy(function, ledger.reports.registers_of(function).estimate).advice
    holds = "is alone on its SM" if blocks == 1 else f"an SM holds only {blocks} of them"
    message = f"a block computes with {warps} and {holds}, so little hides its waits: {limit}"
    loops = {
        place.loop.regions[-1]
        for place in ledger.places
        if place.loop and place.function is function and place.op.name in PRODUCTS
    }
    if loops and sum(ledger.launched[function].executions(body) for body in loops) / work.tiles < _SHORT_LOOP:
        message += ". Its loops are short, so it spends much of its time starting and ending"
    candidates = [
        *rewrites.larger(ledger),
        *rewrites.fewer_stages(function),
        setting(warps=2 * own_warps),
        *rewrites.smaller(ledger),
    ]
    note = Diagnostic("occupancy", "note", message, function.loc, candidates=candidates)
    yield ledger.priced(note, saving, avoidable=ledger.is_modelled)


def _few_stages(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    reports = ledger.reports
    fills = (p.op for p in ledger.places if p.function is function and p.loop and p.op.name == "ring.acquire")
    rings = [reports.defined_by[op.operand("ring")] for op in fills if not ledger.fallback("prefetch", op)]
    stages = max((ring.attrs["stages"] for ring in rings), default=0)
    if not rings:
        return
    # With a single stage, the warps also wait for each dot before they free it.
    names = ("ring.wait", "tile.mma_wait") if stages == 1 else ("ring.wait",)
    waits = [p for p in ledger.places if p.function is function and p.loop and p.op.name in names]
    saving = ledger.saving(waits, scaled(waits=0))
    if stages > 1 and not ledger.is_costly(saving):  # with one, no load runs ahead at all
        return
    if stages >= _USUAL_STAGES and not ledger.is_costly(saving, _STARVED_SHARE):
        return
    stage = sum(ring.attrs["bytes"] for ring in set(rings))
    room = ledger.target.shared_bytes_per_block - function.attrs["shared_bytes"]
    if ledger.options.stages:
        reason = f"stages={stages} was asked for"
    elif stage > room:
        reason = f"one more takes {stage:,} bytes of shared memory, and {max(room, 0):,} are free"
    else:
        kept = "another block" if work.blocks_per_sm > 1 else "staging stores"
        reason = f"one more takes {stage:,} bytes of shared memory, which the default keeps for {kept}"
    message = f"with {stages} stage{'s' * (stages > 1)}, the dots wait for their loads: {reason}"
    candidates = [
        *rewrites.defaults(ledger, "stages"),
        setting(stages=stages + 1),
        *rewrites.smaller(ledger),
    ]
    yield ledger.priced(Diagnostic("pipeline", "note", message, rings[0].loc, candidates=candidates), saving)


def _atomic_traffic(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """If they update each element many times, and take longer than all else would without them."""
    own = ledger.launched[function]
    atomics = [place for place in own.places if own.counts[place.op].get("atomic_bytes")]
    total = own.total(atomics)
    sent, size = total["stored_bytes"] - total["wasted_bytes"], max(total["first_bytes"], 1)
    if sent < _REPEATED * size:
        return
    kept = size / sent
    saving = ledger.saving(
        atomics, lambda counts: {name: amount * kept for name, amount in counts.items() if name not in _ONCE}
    )
    if not ledger.is_costly(saving) or own.launches * own.times.units["atomics"] < own.seconds - saving:
        return
    worst = max(atomics, key=lambda place: own.total([place])["atomic_bytes"]).op
    names = dict.fromkeys(place.op.operand("tensor").name for place in atomics)
    message = (
        f"atomics on {' and '.join(names)} bound the kernel: they send {sent / 1e6:,.0f} MB through L2, "
        f"{sent / size:,.0f} times the size of what they update. Sum more in registers first"
    )
    note = Diagnostic(
        "slow-path",
        "note",
        message,
        worst.loc,
        worst.operand("tensor").name,
        candidates=rewrites.larger(ledger),
    )
    yield ledger.priced(note, saving)


def _rereads(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    own = ledger.launched[function]
    loads = [place for place in own.places if own.counts[place.op].get("dram_reads")]
    reads = ("dram_bytes", "dram_reads", "passing_reads")
    saving = ledger.saving(
        loads, lambda counts: {name: min(counts.get(name, 0), counts.get("first_bytes", 0)) for name in reads}
    )
    if not ledger.is_costly(saving):
        return
    worst = max(
        loads, key=lambda place: (total := own.total([place]))["dram_reads"] - total["first_bytes"]
    ).op
    name = worst.operand("tensor").name
    total = own.total(place for place in loads if place.op.operand("tensor").name == name)
    message = (
        f"{name} comes from DRAM {total['dram_reads'] / max(total['first_bytes'], 1):.1f} times: "
        "when it is read again, L2 no longer holds it"
    )
    candidates = [*rewrites.defaults(ledger, "order"), *rewrites.larger(ledger)]
    note = Diagnostic("slow-path", "note", message, worst.loc, name, candidates=candidates)
    yield ledger.priced(note, saving, avoidable=False)


def _slow_producer(ledger: Ledger, function: Op, work: Work) -> Iterator[Diagnostic]:
    """If its own instructions keep the dots waiting."""
    producing = [place for place in ledger.places if place.function is function and place.in_producer]
    own = [place for place in producing if place.op.name == "tile.cp_gather"]
    if not own or not ledger.is_costly(saving := ledger.saving(producing, free)):
        return
    instructions = ledger.launched[function].total(producing)["instructions"] / GATHERING_WARPS
    busiest = max(own, key=lambda place: ledger.executions([place]))
    op, each = busiest.op, instructions / max(ledger.executions([busiest]), 1)
    message = (
        f"the dots wait for the producer, which works out the indices of {op.operand('tensor').name}: "
        f"each of its warps runs about {round(each, -1):.0f} instructions an iteration. Compute outside "
        "the loop what stays the same, or give each gathered tile more work"
    )
    candidates = [*rewrites.defaults(ledger, "coarsen"), *rewrites.larger(ledger)]
    name = ledger.reports.tile_name(op.operand("buffer"))
    yield ledger.priced(Diagnostic("pipeline", "note", message, op.loc, name, candidates=candidates), saving)
