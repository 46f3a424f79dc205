"""Says who waits for whom, when no block or host of any rank can go on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import COMPARISONS
from tileexplore.ir.query.waits import root_causes
from tileexplore.sim.checked.faults import Deadlock, Party, Sender, Waiter, numbered
from tileexplore.sim.concurrent.flags import Flag, Poll
from tileexplore.sim.concurrent.machine import Gpu
from tileexplore.sim.concurrent.senders import dry_run, usual_senders

_SYMBOLS = {name: symbol for symbol, name in COMPARISONS.items()}
_MOST_SENDERS = 64  # of each waiter, that are followed in search of a cycle


def deadlock(gpus: Sequence[Gpu], hosts: Sequence[Party] = (), finished: Sequence[int] = ()) -> Deadlock:
    """`hosts` are those at a synchronisation point. This runs the stuck blocks on, which spoils them."""
    grids = [gpu.grid for gpu in gpus if gpu.grid]
    unstarted = {g.gpu.label: sorted(n for ids in g.unstarted for n in ids) for g in grids if g.unstarted}
    stuck = [
        (replace(batch.party(poll.op, "", poll.lane), context=grid.context), poll)
        for grid in grids
        for resident in sorted(grid.asleep, key=lambda resident: resident.block.ids[0])
        for batch, wait in resident.waits.items()
        for poll in wait.polls
    ]
    future = dry_run(grids)
    waiting: dict[Flag, set[tuple[int, int]]] = {}
    for party, poll in stuck:
        waiting.setdefault(poll.flag, set()).add((party.rank or 0, party.block or 0))
    known = {flag: _senders(gpus, flag, future.get(flag, {}), waiting[flag]) for flag in waiting}
    waiters = [
        Waiter(
            party.rank,
            party.block or 0,
            poll.buffer,
            poll.element,
            _SYMBOLS[poll.condition[0]],
            poll.value,
            poll.flag.value,
            *known[poll.flag],
        )
        for party, poll in stuck
    ]
    awaited: dict[int, set[int]] = {}
    for waiter in waiters:
        awaited.setdefault(waiter.rank or 0, set()).update(sender.rank or 0 for sender in waiter.awaited)
    culprits = root_causes(awaited)
    cycle = _cycle([waiter for waiter in waiters if (waiter.rank or 0) in culprits]) or _cycle(waiters)
    notes = [_tell_cycle(cycle)] if cycle else []
    if bystanders := sorted(awaited.keys() - culprits):
        start = numbered("rank", sorted(culprits))
        notes.append(f"It starts with {start}, which {numbered('rank', bystanders)} can only wait for.")
    for grid in grids:
        if blocks := unstarted.get(grid.gpu.label):
            where = "" if grid.gpu.label is None else f" of rank {grid.gpu.label}"
            notes.append(
                f"The GPU{where} is full with {len(grid.asleep)} waiting, so {len(blocks)} of the "
                f"{grid.run.block_count} blocks cannot start."
            )
        if grid.left_out:
            notes.append(f"`blocks=` leaves out {grid.left_out} of the {grid.run.block_count} blocks.")
    if finished:
        notes.append(f"Already finished: {numbered('rank', finished)}.")
    ranks = sorted(
        {party.rank for party in (*hosts, *(party for party, _ in stuck)) if party.rank is not None}
    )
    who = numbered("rank", ranks) if ranks else _blocks([waiter.block for waiter in waiters])
    parties = [*_condensed(stuck, waiters, culprits, cycle), *hosts]
    fault = Deadlock(f"deadlock: {who} cannot go on", "deadlock", parties, advice="\n".join(notes))
    fault.waiters, fault.cycle, fault.finished = tuple(waiters), tuple(cycle), tuple(finished)
    fault.unstarted = {rank: tuple(blocks) for rank, blocks in unstarted.items()}
    if waiters:
        fault.space, fault.buffer = "global", waiters[0].buffer
    return fault


def _senders(
    gpus: Sequence[Gpu], flag: Flag, future: Mapping[tuple[int, int], Op], waiting: set[tuple[int, int]]
) -> tuple[tuple[Sender, ...], tuple[Sender, ...]]:
    """Who has signalled a flag, and who else could."""

    def named(blocks: Iterable[tuple[int, int]]) -> tuple[Sender, ...]:
        return tuple(Sender(gpus[rank].label, n, future[rank, n].loc) for rank, n in sorted(blocks))

    past = tuple(Sender(gpus[rank].label, block) for rank, block in sorted(flag.senders))
    # A block that has signalled a counter and now waits on it has done its part: its next signal is for
    # the next round.
    owing = named(each for each in future if each not in waiting or each not in flag.senders)
    return past, owing or tuple(Sender(rank, None) for rank in usual_senders(flag)) or named(future)


def _cycle(waiters: Sequence[Waiter]) -> list[tuple[int | None, int]]:
    """A ring of blocks, each of which would signal the one before it if it were not waiting itself."""
    edges: dict[tuple[int | None, int], list[tuple[int | None, int]]] = {}
    for waiter in waiters:
        edges.setdefault((waiter.rank, waiter.block), [])
    for waiter in waiters:
        node, targets = (
            (waiter.rank, waiter.block),
            [(s.rank, s.block) for s in waiter.awaited[:_MOST_SENDERS]],
        )
        edges[node] += sorted((t for t in targets if t in edges), key=node.__eq__)
    dead: set[tuple[int | None, int]] = set()
    for start in edges:
        path = [start]
        while path:
            target = next((each for each in edges[path[-1]] if each not in dead), None)
            if target is None:
                dead.add(path.pop())
            elif target in path:
                return path[path.index(target) :]
            else:
                path.append(target)
    return []


def _tell_cycle(cycle: Sequence[tuple[int | None, int]]) -> str:
    rank, block = cycle[0]
    if len(cycle) == 1:
        who = f"Block {block}" + ("" if rank is None else f" of rank {rank}")
        return f"{who} waits for a signal that it sends only after the wait."
    if len({rank for rank, _ in cycle}) == len(cycle):
        names = [f"rank {rank}" for rank, _ in cycle]
    else:
        names = [f"block {block}" + ("" if rank is None else f" of rank {rank}") for rank, block in cycle]
    rest = names[1:] if len(names) <= 8 else [*names[1:4], f"{len(names) - 4} more in turn"]
    return f"The cycle: {names[0]} waits for {', which waits for '.join([*rest, names[0]])}."


def _blocks(blocks: Iterable[int]) -> str:
    text = numbered("block", unique := sorted(set(blocks)))
    return text if len(text) < 40 else f"{len(unique)} blocks"


def _names(senders: Sequence[Sender], home: int | None) -> str:
    if all(sender.rank == home and sender.block is not None for sender in senders):
        return _blocks(sender.block or 0 for sender in senders)
    return numbered("rank", sorted({sender.rank or 0 for sender in senders}))


def _story(waiter: Waiter, poll: Poll) -> str:
    if purpose := poll.op.attrs.get("purpose"):  # its flags are the compiler's, not the user's
        if not waiter.awaited:
            return f"waits at a {purpose} that no block that is left will reach"
        return f"waits at a {purpose} for {_names(waiter.awaited, waiter.rank)}"
    if poll.compare is None:
        story = f"loops until {waiter.cell} changes from {waiter.value}"
    else:
        story = f"waits until {waiter.cell} is {waiter.compare} {waiter.expected}, but it is {waiter.value}"
    if waiter.signalled:
        story += f". It has been signalled by {_names(waiter.signalled, waiter.rank)}"
    else:
        story += ". Nobody has signalled it"
    if not waiter.awaited:
        return f"{story}, and no block that is left would"
    who, loc = _names(waiter.awaited, waiter.rank), waiter.awaited[0].loc
    if waiter.awaited[0].block is None:
        return f"{story}; to judge by the other ranks, {who} should"
    return f"{story}; {who} would" + (f", at line {loc.line}" if loc else "")


def _condensed(
    stuck: Sequence[tuple[Party, Poll]],
    waiters: Sequence[Waiter],
    culprits: set[int],
    cycle: Sequence[tuple[int | None, int]],
) -> list[Party]:
    """One party for the blocks of a rank that wait at one op, for elements of the same value.

    A report lists only the first few, so the culprits come first, and then the lines where fewest wait.
    """
    alike: dict[object, list[tuple[Party, Poll, Waiter]]] = {}
    for (party, poll), waiter in zip(stuck, waiters, strict=True):
        ranks = frozenset(sender.rank for sender in waiter.awaited[:_MOST_SENDERS])
        alike.setdefault((party.rank, poll.op, waiter.value, ranks), []).append((party, poll, waiter))
    parties = []
    for (party, poll, waiter), *others in alike.values():
        story = _story(waiter, poll)
        if blocks := [other.block for _, _, other in others if other.block != waiter.block]:
            elsewhere = any(other.cell != waiter.cell for _, _, other in others)
            story += f" (so too {_blocks(blocks)}{', at other elements' * elsewhere})"
        elif elements := list(
            dict.fromkeys(other.cell for _, _, other in others if other.cell != waiter.cell)
        ):
            story += f" (so too for {', '.join(elements[:3])}{' and more' * (len(elements) > 3)})"
        parties.append(replace(party, action=story))
    crowds, ring = Counter(party.loc for party in parties), {rank for rank, _ in cycle}
    parties.sort(
        key=lambda party: ((party.rank or 0) not in culprits, party.rank not in ring, crowds[party.loc])
    )
    places = list(dict.fromkeys(party.loc for party in parties))
    return sorted(parties, key=lambda party: places.index(party.loc))
