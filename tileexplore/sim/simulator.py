"""Runs Thread IR on the CPU, with every check on. docs/simulator.md says what it catches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from tileexplore import console
from tileexplore.hardware.target import Target
from tileexplore.ir.core import Op
from tileexplore.ir.host import Collective
from tileexplore.sim.calls import Call, Options
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.concurrent.deadlocks import deadlock
from tileexplore.sim.concurrent.machine import Machine, Task
from tileexplore.sim.thread.state import SharedAccess

PROGRESS_DELAY = 3.0  # seconds


def simulate(
    module: Op,
    arguments: Sequence[Any],
    *,
    seed: int = 0,
    timing: Literal["early", "late", "mixed"] | None = None,
    lockstep: bool = True,
    resident_blocks: int | None = None,
    blocks: Iterable[int] | None = None,
    find_nan: bool = False,
    observe: Callable[[SharedAccess], object] | None = None,
    registers: Callable[[Op], int] | None = None,
    target: Target | None = None,
    collective: Callable[[Collective], object] | None = None,
    progress: bool = True,
) -> None:
    """Runs a module on NumPy arrays and scalars, in place. A Fault or an interrupt leaves them unchanged.

    `seed` orders the warps and, unless `timing` is given, picks when TMA loads land. Without `lockstep`,
    warps take turns even where they could step together. `blocks` runs only those blocks of each launch.
    `observe` sees each warp's every shared-memory instruction. `registers` gives a function's count for a
    thread, which limits its resident blocks, and `target` the chip's limits if they are not its table's.
    `collective` does each Collective between the launches, on the arrays themselves.
    """
    machine = Machine(None, seed)
    options = Options(timing, lockstep, resident_blocks, blocks, find_nan, observe, registers, target)
    call = Call(machine, machine.gpus[0], module, arguments, options)

    def perform(launch: Task) -> None:
        if not machine.run([launch]):
            raise deadlock(machine.gpus)

    total = sum(map(len, call.chosen))
    try:
        with console.progress("Simulating", total, PROGRESS_DELAY, progress, unit="block") as advance:
            call.run(perform, collective, advance)
    except Fault as fault:
        raise fault.with_traceback(None) from None  # the simulator's own frames would only bury the report
