"""Says why two actors' accesses are not ordered: no signal links them, or a link is too weak."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import SCOPES
from tileexplore.sim.checked.faults import Fault, Kind, Party
from tileexplore.sim.checked.shadow import POLLS, READS
from tileexplore.sim.concurrent.causality import BLOCK, GPU, SYSTEM, Actor, Moment
from tileexplore.sim.concurrent.flags import Observation, Signal, Version, scope_of
from tileexplore.sim.concurrent.ledger import Clash, Ledger, Visit


class Event(NamedTuple):
    actor: Actor
    time: int
    agent: int

    def leads_to(self, moment: Moment) -> bool:
        """With no signal between: by the order of a rank's launches, or by a block's own barriers."""
        if self.actor is moment.actor:
            return bool(moment.follows(*self))
        return self.actor.gpu is moment.actor.gpu and self.actor.launch < moment.actor.launch


class Link(NamedTuple):
    signal: Signal
    observation: Observation


def race(ledger: Ledger, visit: Visit, clash: Clash, buffer: str | None, address: int, element: str) -> Fault:
    earlier = Event(clash.earlier.actor, clash.earlier.time, clash.agent)
    first, second = _parties(visit, clash)

    def fault(kind: Kind, message: str, advice: str, *between: Party) -> Fault:
        parties = [first, *between, second]
        return Fault(message, kind, parties, space="global", buffer=buffer, address=address, advice=advice)

    if chain := _chain(earlier, clash.moment):
        problem, advice, parties = _weakest(earlier, chain, clash.moment)
        return fault("fence", f"missing fence for {element}: {problem}", advice, *parties)
    reads = [each.action in (READS, POLLS) for each in (clash.earlier, visit)]
    if not any(reads):
        advice = "Nothing orders the two, so either may be left. One must signal, and the other wait."
        return fault("race", f"race on {element}: two writes with no signal between them", advice)
    reader, writer = (first, second) if reads[0] else (second, first)
    if _is_reused(ledger, clash, *((clash.earlier, visit) if reads[0] else (visit, clash.earlier))):
        advice = (
            "The read follows an earlier write from that line, but nothing holds this one back until the "
            f"read is done. {_who(reader, writer).capitalize()} must signal after it reads, and "
            f"{_who(writer, reader)} wait for that before it writes again. If the read is meant to see the "
            "new value, it needs another wait."
        )
        return fault("race", f"race on {element}: overwritten before it has been read", advice)
    advice = (
        f"Nothing orders the two, so the read may come first. {_who(writer, reader).capitalize()} must "
        f"signal after it writes, and {_who(reader, writer)} wait for that signal before it reads."
    )
    return fault("race", f"race on {element}: read before its signal", advice)


def missing_proxy_fence(visit: Visit, clash: Clash, buffer: str | None, address: int, element: str) -> Fault:
    advice = "For TMA to see the write, a global fence.proxy.async must follow the acquire or the barrier."
    message, parties = f"missing proxy fence for {element}", _parties(visit, clash)
    return Fault(
        message, "proxy-fence", parties, space="global", buffer=buffer, address=address, advice=advice
    )


def _parties(visit: Visit, clash: Clash) -> tuple[Party, Party]:
    old = clash.earlier
    second = visit.actor.party(visit.time, int(visit.agents[clash.entry]), visit.action)
    return old.actor.party(old.time, clash.agent, old.action), second


def _who(party: Party, other: Party) -> str:
    return f"rank {party.rank}" if party.rank != other.rank else f"block {party.block}"


def _is_reused(ledger: Ledger, clash: Clash, read: Visit, write: Visit) -> bool:
    """Whether the reader has been handed an earlier write that the same line made to the element."""
    line = write.actor.history.sites[write.time].loc
    for old, agent in ledger.touching(clash.offset):
        is_alike = old.action == write.action and old.actor.history.sites[old.time].loc == line
        if old is write or not is_alike or old.actor is read.actor or old.actor.gpu is not write.actor.gpu:
            continue
        if read is clash.earlier:  # it was checked against all the writes before it
            return next(each for each in ledger.visits if each is old or each is read) is old
        if clash.moment.follows(old.actor, old.time, agent):
            return True
    return False


def _chain(start: Event, end: Moment) -> list[Link]:
    """The fewest signals that would order the two, if each released and were acquired by the system."""
    unseen: dict[int, list[Observation]] = {}
    done: set[int] = set()
    queue: deque[tuple[Moment, list[Link]]] = deque([(end, [])])
    while queue:
        moment, links = queue.popleft()
        gpu = moment.actor.gpu
        observations, unseen[gpu.rank] = unseen.get(gpu.rank, gpu.observations[::-1]), []
        for observation in observations:
            if not _read(observation).leads_to(moment):
                unseen[gpu.rank].append(observation)
                continue
            for signal in _signals(observation.version, done):
                chain = [Link(signal, observation), *links]
                if start.leads_to(signal.moment):
                    return chain
                queue.append((signal.moment, chain))
    return []


def _read(observation: Observation) -> Event:
    return Event(observation.actor, observation.time, observation.thread)


def _signals(version: Version | None, done: set[int]) -> Iterator[Signal]:
    """The writes that a value is built on."""
    while version is not None and id(version) not in done:
        done.add(id(version))
        if version.signal is not None:
            yield version.signal
        version = version.previous if version.is_update else None


def _weakest(start: Event, chain: list[Link], end: Moment) -> tuple[str, str, list[Party]]:
    """The problem, the advice and the two ends of the first link that orders too little."""
    befores = [start, *(_read(link.observation) for link in chain[:-1])]
    afters = [*(link.signal.moment for link in chain[1:]), end]
    verdicts = [_verdict(*each) for each in zip(befores, chain, afters, strict=True)]
    if weak := [verdict for verdict in verdicts if verdict[0]]:
        return weak[0]
    problem = "the signal does not carry it all the way"
    advice = "Each update of a flag needs a scope that holds both ends, and each fence must follow its wait."
    return problem, advice, verdicts[0][2]


def _verdict(before: Event, link: Link, after: Moment) -> tuple[str, str, list[Party]]:
    signal, seen = link
    sender = signal.moment.actor
    needed = BLOCK if sender is seen.actor else GPU if sender.gpu is seen.actor.gpu else SYSTEM
    covering = (each for each in signal.releases if before.leads_to(Moment(sender, each.vector)))
    released = min(max((each.scope for each in covering), default=-1), scope_of(signal.op))
    in_time = (scope for scope, time in seen.acquires if Event(seen.actor, time, seen.thread).leads_to(after))
    acquired = max(in_time, default=-1)
    reader = "wait" if seen.op.name == "atomic.wait" else "read of the flag"
    reach, scope = ("the block", "another block", "another rank")[needed], f'scope="{SCOPES[needed]}"'
    problems, advice = [], []
    for has, op, end, verb, place in (
        (released, signal.op, "signal", "release", "before"),
        (acquired, seen.op, reader, "acquire", "after"),
    ):
        if has >= needed:
            continue
        if has < 0:
            problems.append(f"the {end} does not {verb} it")
        else:
            problems.append(f"the {end} {verb}s at {SCOPES[has]} scope, which does not reach {reach}")
        if scope_of(op) < needed:
            advice.append(f'Give the {end} {scope}, and order="{verb}" or a fence of that scope {place} it.')
        else:
            advice.append(f'Give the {end} order="{verb}", or put a fence with {scope} just {place} it.')
    parties = [
        sender.party(signal.time, signal.thread, f"signals {seen.element} ({_manner(signal.op)})"),
        seen.actor.party(seen.time, seen.thread, f"sees that signal ({_manner(seen.op)})"),
    ]
    return ", and ".join(problems), " ".join(advice), parties


def _manner(op: Op) -> str:
    return f"{op.attrs['order']}, {op.attrs['scope']} scope"
