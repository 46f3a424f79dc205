"""A small discrete-event simulator. A process is a generator that yields the events it waits for."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial


class Event:
    def __init__(self) -> None:
        self.has_happened = False
        self._callbacks: list[Callable[[], object]] = []

    def then(self, callback: Callable[[], object]) -> None:
        if self.has_happened:
            callback()
        else:
            self._callbacks.append(callback)

    def happen(self) -> None:
        self.has_happened = True
        while self._callbacks:
            self._callbacks.pop(0)()


Process = Iterator[Event]


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._queue: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def call_in(self, delay: float, callback: Callable[[], object]) -> None:
        heapq.heappush(self._queue, (self.now + delay, next(self._order), callback))

    def after(self, delay: float) -> Event:
        event = Event()
        self.call_in(delay, event.happen)
        return event

    def spawn(self, process: Process) -> Event:
        """Starts it now, and gives the event of its end."""
        ended = Event()

        def resume() -> None:
            for event in process:
                if not event.has_happened:
                    return event.then(partial(self.call_in, 0, resume))
            return ended.happen()

        resume()
        return ended

    def run(self, processes: Iterable[Process]) -> bool:
        """Whether they all ended."""
        ends = [self.spawn(process) for process in processes]
        while self._queue:
            self.now, _, callback = heapq.heappop(self._queue)
            callback()
        return all(end.has_happened for end in ends)


class SharedUnit:
    """Jobs that are there together each get an equal share of it, as warps do of a scheduler."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._since, self._plan = clock, 0.0, 0
        self._left: dict[Event, float] = {}

    def use(self, cycles: float) -> Event:
        self._catch_up()
        self._left[done := Event()] = cycles
        self._replan()
        return done

    def _catch_up(self) -> None:
        for job in self._left:
            self._left[job] -= (self._clock.now - self._since) / len(self._left)
        self._since = self._clock.now

    def _replan(self) -> None:
        self._plan += 1
        if self._left:
            job = min(self._left, key=self._left.__getitem__)
            delay = max(self._left[job], 0) * len(self._left)
            self._clock.call_in(delay, partial(self._finish, job, self._plan))

    def _finish(self, job: Event, plan: int) -> None:
        if plan == self._plan:  # or else another job has come since
            self._catch_up()
            del self._left[job]
            self._replan()
            job.happen()
