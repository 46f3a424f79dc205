"""Ranks as threads of this process, which take turns in the simulator's World. It needs no torch."""

from __future__ import annotations

import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from types import FrameType
from typing import Any

import numpy as np

from tileexplore.distributed.arrays import aligned_zeros, to_numpy
from tileexplore.distributed.engine import ALIGNMENT, Engine, Shape, check_alike
from tileexplore.distributed.failures import JobError, overdue
from tileexplore.distributed.mesh import Mesh
from tileexplore.distributed.sharding import team_of, teams, window
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import ArgumentError, TileError
from tileexplore.ir.host import Collective
from tileexplore.lang.meshes import MeshAxes
from tileexplore.lang.source.caller import call_site
from tileexplore.runtime.arguments.meshes import Sharding
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.process.worker_child import users_traceback
from tileexplore.sim.world import World

_UNWINDING = 5.0  # seconds to wait for ranks that have been told to stop


class _Stop(BaseException):
    """Unwinds a thread of a job that was interrupted, or overran its timeout."""


def run_simulated(
    world: World, axes: MeshAxes, function: Callable[[Mesh], Any], timeout: float | None = None
) -> list[Any]:
    """The World runs on a thread of its own, so that this one can stop it even while a rank loops."""
    engines: list[SimulatedEngine] = []
    busy: dict[int, int] = {}  # the thread of each rank that is inside the function
    outcome: Future[list[Any]] = Future()

    def main(rank: int) -> Any:
        engines.append(engine := SimulatedEngine(world, axes, rank))
        engine.start()
        busy[rank] = threading.get_ident()
        try:
            return function(Mesh(engine))
        finally:
            del busy[rank]

    def run() -> None:
        try:
            outcome.set_result(world.run(main))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(None, contextvars.copy_context().run, "tileexplore-job", (run,), daemon=True)
    thread.start()
    try:
        if not wait([outcome], timeout).done:
            frames = sys._current_frames()
            raise overdue(timeout, {rank: _place(frames.get(ident)) for rank, ident in busy.copy().items()})
    finally:
        if not outcome.done():
            for ident in (thread.ident, *busy.copy().values()):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(ident or 0), ctypes.py_object(_Stop)
                )
        thread.join(_UNWINDING)
        for engine in engines:
            engine.close()
    if (error := outcome.exception()) is None:
        return outcome.result()
    rank = getattr(error, "rank", None)
    if isinstance(error, SystemExit):  # it would end the caller too
        failure = JobError(f"rank {rank} ended with SystemExit: {error}")
        failure.rank = rank
        raise failure from error
    if rank is not None:
        error.add_note(f"Raised on rank {rank}")
    trace = users_traceback(error)  # a fault has none, and the simulator's own would only bury its report
    raise error.with_traceback(trace if trace or isinstance(error, TileError) else error.__traceback__)


def _array(tensor: Tensor) -> Any:
    """An ordinary argument beside mesh tensors may be of any library."""
    return tensor.owner if tensor.part else tensor.as_array()


def _place(frame: FrameType | None) -> str:
    site = call_site(frame) if frame else None
    return f"at\n{site.underlined()}" if site else ""


class SimulatedEngine(Engine):
    backend = kernel_backend = "sim"

    def __init__(self, world: World, axes: MeshAxes, rank: int) -> None:
        super().__init__(axes, rank)
        self.world = world
        self._thread = threading.current_thread()

    def check_usable(self, subject: str) -> None:
        super().check_usable(subject)
        if threading.current_thread() is not self._thread:
            raise ArgumentError(
                f"{subject} belongs to rank {self.rank}, and only the thread that runs that rank can use it"
            )

    def meet(self, what: str, value: Any = None, along: Collection[int | None] | None = None) -> list[Any]:
        """`along` are the only mesh axes along which data moves. On GPUs nothing orders other ranks."""
        ordered = None if along is None else teams(self.axes, along)
        met = self.world.meet(self.rank, what.partition(":")[0], (what, value), ordered)
        check_alike([each for each, _ in met])
        return [each for _, each in met]

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return aligned_zeros(shape, dtype, ALIGNMENT)

    def symmetric(self, shape: Shape, dtype: DType, contents: Any) -> tuple[Any, int]:
        array = self.empty(shape, dtype)
        if contents is not None:
            self.write(array, contents)
        self.world.share(self.rank, array)
        return array, 0

    def touch(self, array: Any, writes: bool) -> None:
        self.world.touch(self.rank, array, writes)

    def write(self, target: Any, source: Any) -> None:
        target[...] = to_numpy(source)

    def clear(self, array: Any) -> None:
        array[...] = 0

    # A rank meets with a copy, since it may go on and change the array before the others have read it.

    def all_gather(self, what: str, whole: Any, shard: Any, sharding: Sharding) -> None:
        self.touch(shard, writes=False)
        shards = self.meet(what, shard.copy(), sharding if whole.size else ())
        for rank in team_of(self.rank, self.axes, sharding):
            whole[window(rank, whole.shape, self.axes, sharding)] = shards[rank]

    def reduce(self, what: str, shard: Any, whole: Any, sharding: Sharding) -> None:
        mine = window(self.rank, whole.shape, self.axes, sharding)
        total = np.zeros(shard.shape, np.float32 if as_dtype(shard.dtype).is_narrow_float else shard.dtype)
        self.touch(shard, writes=True)
        wholes = self.meet(what, whole.copy(), None if whole.size else ())
        with np.errstate(all="ignore"):
            for addend in (*(each[mine] for each in wholes), shard):
                total += addend.astype(total.dtype)
            shard[...] = total.astype(shard.dtype)

    def execute(
        self, compiled: CompiledKernel, values: Sequence[Any], collective: Callable[[Collective], None]
    ) -> None:
        arguments = [_array(value) if isinstance(value, Tensor) else value for value in values]
        self.world.simulate(
            self.rank,
            compiled.module("thread"),
            arguments,
            collective,
            compiled.registers_of,
            compiled.target,
        )
