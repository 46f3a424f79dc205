"""Several ranks in one process. Each has a thread for its host code, and only one thread runs at a time."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError, Location
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.ir.host import Collective
from tileexplore.lang.source.caller import call_site
from tileexplore.sim.calls import Call, Options
from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.checked.faults import Fault, Party
from tileexplore.sim.checked.global_memory import Symmetric
from tileexplore.sim.concurrent.causality import Progress, join
from tileexplore.sim.concurrent.deadlocks import deadlock
from tileexplore.sim.concurrent.hosts import check_host_access
from tileexplore.sim.concurrent.ledger import Ledger
from tileexplore.sim.concurrent.machine import Machine, Task


class _Ended(BaseException):
    """Unwinds a rank after another has failed."""


class _Host:
    """A rank's thread. It runs only while the scheduler waits for it."""

    def __init__(self, rank: int, main: Callable[[int], Any]) -> None:
        self.rank = rank
        self.result: Any = None
        self.error: BaseException | None = None
        self.request: Task | None = None
        self.is_done = self.is_ended = False
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        arguments = (self._run, main)
        self.thread = threading.Thread(
            None, contextvars.copy_context().run, f"rank {rank}", arguments, daemon=True
        )

    def _run(self, main: Callable[[int], Any]) -> None:
        self._go.acquire()
        try:
            if not self.is_ended:
                self.result = main(self.rank)
        except BaseException as error:
            self.error = error
        self.is_done = True
        self._paused.release()

    def perform(self, task: Task) -> None:
        """On the rank's thread: has the scheduler run a task."""
        if not self.is_ended:
            self.request = task
            self._paused.release()
            self._go.acquire()
        if self.is_ended:
            raise _Ended

    def steps(self) -> Task:
        self.thread.start()
        try:
            while not self.is_done:
                self._go.release()
                self._paused.acquire()
                if self.error is not None:
                    raise self.error
                if not self.is_done and self.request is not None:
                    yield None
                    yield from self.request
                    yield None
        except (Exception, SystemExit) as error:
            setattr(error, "rank", self.rank)  # noqa: B010
            raise

    def end(self) -> None:
        self.is_ended = True
        self._go.release()
        if self.thread.ident is not None:
            self.thread.join()


class World:
    """`seed` orders the ranks, blocks and warps. `delivery` is "early", "late" or "mixed": when a write to
    another rank lands. Other options are those of `simulate`.
    """

    def __init__(self, ranks: int, seed: int = 0, delivery: str | None = None, **options: Any) -> None:
        if not isinstance(ranks, int) or ranks < 1:
            raise ArgumentError(f"ranks must be a positive integer, got {ranks!r}")
        self.ranks = ranks
        self._machine = Machine(ranks, seed, delivery)
        self._options = Options(**options)
        self._hosts: list[_Host] = []
        self._symmetric: list[Symmetric] = []
        self._sync_point: dict[int, tuple[object, Any, Location | None]] = {}
        self._is_broken = False

    @property
    def traffic(self) -> Array:
        """The bytes of data that kernels have moved from each rank to each other rank."""
        return self._machine.traffic

    def run(self, main: Callable[[int], Any]) -> list[Any]:
        """Each rank's `main(rank)`. The first error ends all ranks, and is raised here."""
        if self._hosts or self._is_broken:
            raise ArgumentError(f"this World {'is already running' if self._hosts else 'has failed'}")
        self._hosts = hosts = [_Host(rank, main) for rank in range(self.ranks)]
        self._is_broken = True
        try:
            if not self._machine.run([host.steps() for host in hosts]):
                finished = [host.rank for host in hosts if host.is_done]
                raise deadlock(self._machine.gpus, self._waiting_hosts(), finished)
        except Fault as fault:
            raise fault.with_traceback(None) from None
        finally:
            for host in hosts:
                host.end()
            self._hosts = []
        self._is_broken = False
        self._order_everything()
        return [host.result for host in hosts]

    def share(self, rank: int, array: Array) -> None:
        """Makes each rank's array its copy of one symmetric allocation. All ranks must call it."""
        if not isinstance(array, np.ndarray) or not (array.flags.c_contiguous and array.flags.writeable):
            raise ArgumentError("symmetric memory must be a writable, C-contiguous NumPy array")
        arrays = self.meet(rank, "symmetric", array)
        if len({(each.shape, each.dtype) for each in arrays}) > 1:
            got = ", ".join(f"{each.dtype} {each.shape} on rank {n}" for n, each in enumerate(arrays))
            raise ArgumentError(f"a symmetric tensor needs one shape and dtype on all ranks, got {got}")
        if not any(each.arrays[rank] is array for each in self._symmetric):  # the first rank to go on
            ledgers = [Ledger(array.nbytes, owner) for owner in range(self.ranks)]
            for ledger in ledgers:
                ledger.copies = ledgers
            self._symmetric.append(Symmetric(arrays, [a.reshape(-1).view(np.uint8) for a in arrays], ledgers))

    def meet(
        self, rank: int, what: object, value: Any = None, teams: Sequence[Sequence[int]] | None = None
    ) -> list[Any]:
        """Waits for all ranks to meet for the same `what`, and gives their values.

        It orders all earlier work before all later work; with `teams`, only among the ranks of each.
        """
        host, point = self._host(rank), self._sync_point
        point[rank] = what, value, call_site()
        if len(point) == self.ranks and all(each[0] == what for each in point.values()):
            self._sync_point = {}
            if teams is None or len(teams) == 1:
                self._order_everything()
            else:
                self._order_within(teams)
        host.perform(iter([lambda: self._sync_point is not point]))
        return [point[each][1] for each in range(self.ranks)]

    def simulate(
        self,
        rank: int,
        module: Op,
        arguments: Sequence[Any],
        collective: Callable[[Collective], object] | None = None,
        registers: Callable[[Op], int] | None = None,
        target: Target | None = None,
    ) -> None:
        """As `simulate`, while the other ranks go on. A fault leaves symmetric memory as it then is."""
        host, machine = self._host(rank), self._machine
        own = self._options
        options = replace(own, registers=registers or own.registers, target=target or own.target)
        call = Call(machine, machine.gpus[rank], module, arguments, options, self._symmetric)
        call.run(host.perform, collective)

    def touch(self, rank: int, array: Array, writes: bool = False) -> None:
        """Tells of a read or write by the host, so that a race with another rank's kernel is reported.

        It does nothing for an array that is not symmetric, or once `run` has returned.
        """
        for symmetric in self._symmetric if self._hosts else ():
            if symmetric.holds(rank, array):
                check_host_access(self._machine.gpus[rank], symmetric, array, writes)

    def _host(self, rank: int) -> _Host:
        if not (0 <= rank < len(self._hosts) and self._hosts[rank].thread is threading.current_thread()):
            raise ArgumentError(f"only rank {rank}'s own function can do this, while its ranks are running")
        return self._hosts[rank]

    def _order_everything(self) -> None:
        gpus = self._machine.gpus
        horizon = tuple(Progress(gpu.horizon[gpu.rank].launch) for gpu in gpus)
        for gpu in gpus:
            gpu.horizon, gpu.observations = horizon, []
        for ledger in (ledger for each in self._symmetric for ledger in each.ledgers if ledger.visits):
            ledger.clear()

    def _order_within(self, teams: Sequence[Sequence[int]]) -> None:
        for team in teams:
            gpus = [self._machine.gpus[rank] for rank in team]
            horizon = reduce(join, (gpu.horizon for gpu in gpus))
            for gpu in gpus:
                gpu.horizon = horizon

    def _waiting_hosts(self) -> list[Party]:
        return [
            Party(None, 0, f"waits for all ranks to meet for {what}", "host", loc, rank)
            for rank, (what, _, loc) in sorted(self._sync_point.items())
        ]
