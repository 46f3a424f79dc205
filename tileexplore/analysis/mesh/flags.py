"""The flags of the mesh model: their values as signals land, and the blocks that wait on them."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.analysis.mesh.engine import Block, Engine, Handlers, Step
from tileexplore.analysis.mesh.program import UNKNOWN
from tileexplore.analysis.mesh.sites import Site
from tileexplore.analysis.mesh.trace import WAITING, Arrow
from tileexplore.errors import ArgumentError
from tileexplore.ir.ops.mesh import COMBINES
from tileexplore.ir.query.ranges import Range, full_range

Key = tuple[int, int, tuple[int, ...]]  # a rank, a tensor and an index
Condition = tuple[Callable[[int, int], bool], int]  # a comparison, and what the flag is compared with
# How to combine, with what, the site's number, its rank, and when it was sent if it counts as a signal.
Change = tuple[str, int | None, int, int, float | None]


class Waiter(NamedTuple):
    block: Block
    site: Site
    since: float
    step: Step


class Flag:
    """It starts at zero. Its value is None after a write of data."""

    __slots__ = ("senders", "unseen", "value", "waiting")

    def __init__(self) -> None:
        self.value: int | None = 0
        self.waiting: dict[Condition, list[Waiter]] = {}
        self.unseen: dict[tuple[int, int], float] = {}  # (rank, site) -> when its latest signal left
        self.senders: set[int] = set()

    def combine(self, how: str, value: int | None, limits: Range, expected: int = 0) -> None:
        if how == "cas":
            self.value = value if self.value == expected else self.value
        elif value is None or (self.value is None and how != "set"):
            self.value = None
        else:
            low, high, _ = limits
            self.value = (COMBINES[how](self.value or 0, value) - low) % (high - low + 1) + low

    def woken(self) -> list[Waiter]:
        """Takes out the waiters that may go on."""
        met = [key for key in self.waiting if self.value is None or key[0](self.value, key[1])]
        return [waiter for key in met for waiter in self.waiting.pop(key)]


class Flags:
    """Those of all ranks, and the ops on them. `program` says what each op's step holds."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.sites = engine, engine.sites
        self.at: dict[Key, Flag] = defaultdict(Flag)
        on_flags = (site for site in self.sites.all if site.tensor in self.sites.flags)
        self._limits = {site.number: full_range(site.memory.dtype) for site in on_flags}

    def handlers(self) -> Handlers:
        for site, warps in self.sites.of_blocks("signal"):
            yield site.number, partial(self.signal, site, warps)
        handlers = {"wait": self.wait, "read": self.read, "atomic": self.read, "fence": self.fence}
        for site, _ in self.sites.of_blocks(*handlers):
            yield site.number, partial(handlers[site.kind], site)

    def signal(self, site: Site, warps: int, now: float, block: Block, step: Step) -> None:
        _, _, peer, index, values, senders = step
        peer, flag = self._find(site, block, peer, index)
        engine, rank, attrs = self.engine, block.rank.number, site.op.attrs
        if "warp" in attrs:  # only that warp waits for its put
            warp, aside = (peer + attrs["warp"]) % warps, block.aside or {}
            round_trip = (peer != rank) * 2 * engine.links.joining(rank, peer).latency
            sent = max(now, aside.get(warp, now)) + round_trip
            block.aside = aside | {warp: sent}
        else:
            sent = engine.released(site, now, block, block.posted)
            now = min(sent, max(now, block.posted))
        if flag is not None:
            value = values[0] * (senders if attrs["combine"] == "add" else 1)
            arrival = sent + self._latency(site, sent, block, peer, senders)
            engine.at(arrival, self._land, flag, (attrs["combine"], value, site.number, rank, sent))
        engine.advance(now, block)

    def wait(self, site: Site, now: float, block: Block, step: Step) -> None:
        _, _, peer, index, values, _ = step
        _, flag = self._find(site, block, peer, index)
        holds = getattr(operator, site.op.attrs["compare"])
        if flag is None or flag.value is None or holds(flag.value, values[0]):
            self._see(site, now, block, step, flag)
        else:
            flag.waiting.setdefault((holds, values[0]), []).append(Waiter(block, site, now, step))

    def read(self, site: Site, now: float, block: Block, step: Step) -> None:
        """Or an atomic. A loop that spins on a flag sleeps until the flag changes."""
        _, _, peer, index, values, seen = step
        _, flag = self._find(site, block, peer, index)
        is_idle = site.kind == "read" or (site.op.attrs["combine"] == "cas" and values[1:] != (seen,))
        is_idle = is_idle or (site.op.attrs["combine"] == "set" and values[:1] == (seen,))
        if flag is not None and seen is not None and flag.value == seen and is_idle:
            flag.waiting.setdefault((operator.ne, seen), []).append(Waiter(block, site, now, step))
        else:
            self._see(site, now, block, step, flag)

    def fence(self, site: Site, now: float, block: Block, _: Step) -> None:
        self.engine.advance(self.engine.released(site, now, block), block)

    def overwrite(
        self, site: Site, rank: int, peer: int, origin: Any, value: Any, sent: float, arrival: float
    ) -> None:
        """By a store or a put. Data, or an unknown place, leaves the flags' values unknown."""
        shape = self.engine.shapes[site.tensor]
        spans = [range(extent) for extent in shape]
        if origin is not None:
            extents = dict(zip(site.windows[0].axes, site.windows[0].tile.shape, strict=True))
            starts = enumerate(origin[: len(shape)])
            spans = [range(max(at, 0), min(at + extents.get(k, 1), shape[k])) for k, at in starts]
        how = site.op.attrs.get("combine", "set")
        self.engine.spend(prod(map(len, spans)) // 16)
        change = (how, None if origin is None else value, site.number, rank, sent if peer != rank else None)
        for index in product(*spans):
            key = (peer, site.tensor, index)
            if peer != rank:
                self.engine.at(arrival, self._land, self.at[key], change)
            elif value != 0 or key in self.at:
                self._land(sent, self.at[key], change)

    def are_guessed(self) -> bool:
        """Whether one of the model's guesses bears on a flag."""
        guessed = (inner for op in self.engine.trace.guesses for inner in op.walk() if inner in self.sites.at)
        return any(self.sites.at[op].tensor in self.sites.flags for op in guessed)

    def force_waits(self, guess: str) -> bool:
        """Ends every wait now, and says whether there was one."""
        engine = self.engine
        forced = [w for flag in self.at.values() for waiters in flag.waiting.values() for w in waiters]
        for flag in self.at.values():
            flag.waiting.clear()
        for block, site, since, (*_, values, _) in forced:
            engine.trace.guesses.setdefault(site.op, guess)
            engine.record_span(block, WAITING, since, engine.now, site)
            engine.advance(engine.now, block, values[0] if site.kind == "wait" else UNKNOWN)
        return bool(forced)

    def _find(self, site: Site, block: Block, peer: int | None, index: Any) -> tuple[int, Flag | None]:
        """A flag, after the rank that holds it; None for one that is left out."""
        rank, ranks = block.rank.number, self.engine.size
        peer = rank if peer is None else peer
        if index is None or (not 0 <= peer < ranks and site.kind != "wait"):
            return rank, None
        if (found := self.at.get((peer, site.tensor, index))) is None:
            shape, name = self.engine.shapes[site.tensor], self.sites.params[site.tensor].name
            if not all(0 <= at < extent for at, extent in zip((peer, *index), (ranks, *shape), strict=True)):
                raise ArgumentError(
                    f"rank {rank} asks for {name}{list(index)} on rank {peer}, but {name} has "
                    f"shape {shape} on each of {ranks} ranks",
                    site.op.loc,
                )
            found = self.at[peer, site.tensor, index]
        return peer, found

    def _latency(self, site: Site, now: float, block: Block, peer: int, times: int) -> float:
        """Of a flag's trip, which is counted as traffic."""
        rank = block.rank.number
        if peer == rank:
            return 0.0
        latency, size = self.engine.links.joining(rank, peer).latency, site.memory.dtype.itemsize
        ends = (peer, rank) if site.kind in ("wait", "read") else (rank, peer)
        self.engine.flow((*ends, site.number, block.rank.launches), size * times, times, now, now + latency)
        return latency

    def _land(self, now: float, flag: Flag, change: Change, expected: int = 0) -> None:
        how, value, number, source, sent = change
        flag.combine(how, value, self._limits[number], expected)
        if sent is not None:
            flag.unseen[source, number] = sent
            flag.senders.add(source)
        for block, site, since, step in flag.woken() if flag.waiting else ():
            self.engine.record_span(block, WAITING, since, now, site)
            self._see(site, now, block, step, flag, stalled=True)

    def _see(
        self, site: Site, now: float, block: Block, step: Step, flag: Flag | None, stalled: bool = False
    ) -> None:
        """Ends a wait, read or atomic."""
        _, _, peer, _, values, _ = step
        engine, rank = self.engine, block.rank.number
        seen: Any = flag.value if flag else None
        if seen is None:
            seen = values[0] if site.kind == "wait" and values else UNKNOWN if flag else 0
            if flag:
                guess = "this flag was written as data, so its value is not known"
                engine.trace.guesses.setdefault(site.op, guess)
        if flag and flag.unseen and (stalled or site.kind != "atomic"):
            for (source, signal), sent in flag.unseen.items():
                engine.trace.arrows.append(Arrow(source, rank, sent, now, signal, site.number, stalled))
            flag.unseen.clear()
        end = now
        if site.kind == "atomic":
            end = engine.released(site, now, block)
            if flag:
                value, expected = values
                change = (site.op.attrs["combine"], value * block.weight, site.number, rank, now)
                self._land(now, flag, change, expected)
                if block.weight > 1:  # a tile batch only adds
                    seen = seen + value * np.arange(block.weight)
        if flag and peer is not None:
            trip = 2 * self._latency(site, end, block, peer, block.weight)
            engine.record_span(block, WAITING, end, end + trip, site)
            end += trip
        engine.advance(end, block, seen)
