"""Ranks that are processes, under torch.distributed."""

from __future__ import annotations

import functools
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import torch
import torch.distributed as c10d

from tileexplore.distributed import peer_memory
from tileexplore.distributed.arrays import as_bits, to_torch, torch_dtype
from tileexplore.distributed.collectives import PATIENCE, Collectives
from tileexplore.distributed.engine import END, Engine, Shape, check_alike
from tileexplore.distributed.failures import LostContact
from tileexplore.distributed.supervisor import LOOPBACK
from tileexplore.dtypes import DType
from tileexplore.errors import ArgumentError, DeviceError
from tileexplore.ir.core import Op
from tileexplore.ir.host import Collective
from tileexplore.lang.meshes import MeshAxes
from tileexplore.runtime.arguments.meshes import Sharding, count_ranks, mesh_text
from tileexplore.runtime.arguments.tensors import as_arrays, torch_stream_finder
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Plan
from tileexplore.sim.simulator import simulate

_TORCHRUN = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def connect(axes: MeshAxes | None, backend: str, folder: str | None = None) -> ProcessEngine:
    """Ranks find each other through a file in `folder`, or else as torchrun's variables say."""
    if backend == "cuda" and not torch.cuda.is_available():
        raise DeviceError(f'backend="cuda" needs a torch that has CUDA, got torch {torch.__version__}')
    is_ours = not c10d.is_initialized()
    if is_ours and not folder and (missing := [name for name in _TORCHRUN if name not in os.environ]):
        raise ArgumentError(
            f"join is for a process that torchrun started, but ${missing[0]} is not set and torch has no "
            "process group. To start ranks from here, use te.distributed.launch"
        )
    size = int(os.environ["WORLD_SIZE"]) if is_ours else c10d.get_world_size()
    axes = axes or (("x", size),)
    if count_ranks(axes) != size:
        raise ArgumentError(
            f"the mesh {mesh_text(axes)} has {count_ranks(axes)} ranks, but the job has {size} processes"
        )
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 0))
    if neighbours == size:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", LOOPBACK)
    if is_ours:
        libraries = "gloo"
        if backend == "cuda":
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
            libraries = "cpu:gloo,cuda:nccl" if 1 < neighbours <= torch.cuda.device_count() else "gloo"
        store = c10d.FileStore(os.path.join(folder, "store"), size) if folder else None
        rank = int(os.environ["RANK"])
        c10d.init_process_group(libraries, store=store, rank=rank, world_size=size, timeout=PATIENCE)
    engine = (CudaEngine if backend == "cuda" else ProcessEngine)(axes, c10d.get_rank(), is_ours)
    engine.start()
    return engine


class ProcessEngine(Engine):
    """On the CPU, with kernels in each process's own simulator."""

    backend, kernel_backend = "gloo", "sim"

    def __init__(self, axes: MeshAxes, rank: int, owns_group: bool) -> None:
        super().__init__(axes, rank)
        self.device = torch.device("cpu")
        self.why_no_peers: str | None = 'a "gloo" job has no peer memory: launch it with "sim" or "cuda"'
        self.collectives = Collectives(axes, rank, "gloo")
        self._owns_group = owns_group
        # A group of our own, so that what the user sends with torch.distributed cannot mix with this.
        self._control = c10d.new_group(timeout=PATIENCE, backend="gloo")
        self.meet(f'the start of a "{self.backend}" job on the mesh {mesh_text(axes)}')

    @contextmanager
    def _in_contact(self, what: str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) or "CUDA error" in str(error):
                raise
            raise LostContact(f"rank {self.rank} lost contact with the others at {what}: {error}") from None

    def meet(self, what: str, value: Any = None) -> list[Any]:
        """Each collective step starts here, since neither NCCL nor gloo notices ranks that disagree."""
        met: list[Any] = [None] * self.size
        with self._in_contact(what):
            c10d.all_gather_object(met, (what, value), group=self._control)
        check_alike([each for each, _ in met])
        return [each for _, each in met]

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return torch.empty(shape, dtype=torch_dtype(dtype), device=self.device)

    def symmetric(self, shape: Shape, dtype: DType, contents: Any) -> tuple[Any, int]:
        tensor, peers = self._zeros(shape, dtype)
        if contents is not None:
            self.write(tensor, contents)
        self.barrier("the end of an allocation")  # no rank may write to a copy that is still being filled
        return tensor, peers

    def _zeros(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        self.clear(tensor := self.empty(shape, dtype))
        return tensor, 0

    def write(self, target: Any, source: Any) -> None:
        as_bits(target).copy_(as_bits(to_torch(source)))

    def clear(self, array: Any) -> None:
        as_bits(array).zero_()

    def all_gather(self, what: str, whole: Any, shard: Any, sharding: Sharding) -> None:
        self.meet(what)
        with self._in_contact(what):
            self.collectives.all_gather(whole, shard, sharding)

    def reduce(self, what: str, shard: Any, whole: Any, sharding: Sharding) -> None:
        self.meet(what)
        with self._in_contact(what):
            self.collectives.reduce(shard, whole, sharding)

    def execute(
        self, compiled: CompiledKernel, values: Sequence[Any], collective: Callable[[Collective], None]
    ) -> Plan | None:
        self._check_reach(compiled)
        module, registers = compiled.module("thread"), compiled.registers_of
        simulate(
            module, as_arrays(values), collective=collective, registers=registers, target=compiled.target
        )
        return None

    def _check_reach(self, compiled: CompiledKernel) -> None:
        if self.why_no_peers:
            for op in compiled.module("schedule").walk():
                if op.name == "mesh.peer" or (op.name == "sync.barrier" and "ranks" in op.attrs):
                    message = f"{compiled.source.name} reaches other ranks' memory, but {self.why_no_peers}"
                    raise ArgumentError(message, op.loc)

    def close(self) -> None:
        super().close()
        if self._owns_group:
            c10d.destroy_process_group()
        else:
            for group in (*self.collectives.groups.values(), self._control):
                c10d.destroy_process_group(group)


class Seat(NamedTuple):
    """Where a rank runs."""

    host: str
    gpu: str  # its UUID
    out_of_reach: tuple[str, ...]  # the GPUs that it sees, but cannot address
    atomic_on: tuple[str, ...]  # the GPUs on whose memory the driver says that its atomics are atomic


def find_seat(ordinal: int) -> Seat:
    names = [str(torch.cuda.get_device_properties(each).uuid) for each in range(torch.cuda.device_count())]
    others = (each for each in range(len(names)) if each != ordinal)
    apart = tuple(names[each] for each in others if not torch.cuda.can_device_access_peer(ordinal, each))
    own = driver.device(ordinal)
    atomic = tuple(
        name
        for each, name in enumerate(names)
        if each == ordinal or (name not in apart and own.has_atomics_on(driver.device(each)))
    )
    return Seat(socket.gethostname(), names[ordinal], apart, atomic)


def why_no_peers(seats: Sequence[Seat]) -> str | None:
    for rank, seat in enumerate(seats):
        for other, theirs in enumerate(seats):
            if theirs.host != seat.host:
                return f"ranks {rank} and {other} are on different machines"
            if theirs.gpu in seat.out_of_reach:
                return f"the GPUs of ranks {rank} and {other} have no peer access"
    return None


def why_no_atomics(seats: Sequence[Seat]) -> str | None:
    for rank, seat in enumerate(seats):
        for other, theirs in enumerate(seats):
            if theirs.gpu not in seat.atomic_on:
                return (
                    f"the driver promises no atomics between the GPUs of ranks {rank} and {other} "
                    "(they need NVLink, and each rank must see both)"
                )
    return None


def remote_atomics(module: Op) -> Iterator[Op]:
    """The ops that may read, change and write another rank's memory in one step."""
    own = {param for function in module.region.ops for param in function.region.params}
    for op in module.walk():
        if op.regions or not op.args:
            continue
        memory, *_ = op.args
        if op.name == "sync.atomic" or op.attrs.get("combine", "set") != "set":
            if memory.space == "mesh" and memory not in own:
                yield op
        elif op.name != "mesh.peer" and memory in own:
            own.update(op.results)


class CudaEngine(ProcessEngine):
    backend = kernel_backend = "cuda"

    def __init__(self, axes: MeshAxes, rank: int, owns_group: bool) -> None:
        super().__init__(axes, rank, owns_group)
        ordinal = torch.cuda.current_device()
        self.device, self._gpu = torch.device("cuda", ordinal), driver.device(ordinal)
        seats = self.meet("the choice of GPUs", find_seat(ordinal))
        self.why_no_peers, self._why_no_atomics = why_no_peers(seats), why_no_atomics(seats)
        exchange = functools.partial(self.meet, "the exchange of peer memory")
        # NCCL and torch's symmetric memory both refuse two ranks on one GPU.
        if 1 < len({seat.gpu for seat in seats}) == self.size:
            self.collectives = Collectives(axes, rank, "nccl")
            allocate = functools.partial(peer_memory.symmetric_chunk, ordinal, rank, exchange)
        else:
            allocate = functools.partial(peer_memory.ipc_chunk, self._gpu, rank, exchange)
        self._arena = peer_memory.Arena(rank, allocate)

    def barrier(self, what: str) -> None:
        self._gpu.synchronize()
        self.meet(what)

    def _zeros(self, shape: Shape, dtype: DType) -> tuple[Any, int]:
        if self.why_no_peers:
            return super()._zeros(shape, dtype)
        data, peers = self._arena.take(prod(shape) * dtype.itemsize)
        # `.data` has a version of its own, so autograd does not see a neighbour's writes as this tensor's.
        return data.view(torch_dtype(dtype)).view(shape).data, peers

    def execute(
        self, compiled: CompiledKernel, values: Sequence[Any], collective: Callable[[Collective], None]
    ) -> Plan | None:
        self._check_reach(compiled)
        if self._why_no_atomics and (op := next(remote_atomics(compiled.module("schedule")), None)):
            raise ArgumentError(
                f"{compiled.source.name} updates another rank's memory atomically, but "
                f"{self._why_no_atomics}: give each sender a flag of its own to set, or use dist.whole",
                op.loc,
            )
        if not self._gpu.runs(compiled.target):
            raise ArgumentError(
                f"the {self._gpu.name} is sm_{self._gpu.version}, and cannot run target "
                f'{compiled.target.name}: leave the target out, or launch with backend="sim"'
            )
        stream = torch_stream_finder()(self._gpu.ordinal)
        plan = compiled.program(self._gpu).plan(values)
        plan.launch_on_mesh(stream, collective)
        return plan

    def close(self) -> None:
        self._arena.close()
        self.meet(END)  # memory may be freed only once no rank has it open
        super().close()
