"""What the worker holds for one problem: the untouched arguments, the right outputs, and the baselines.

A candidate is a module of Graph or Thread IR, which runs on the CPU, or a Build, which runs on the GPU.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tileexplore.bench.checking.checks import Expected, bits, unwritten
from tileexplore.bench.checking.exact import exact_elements
from tileexplore.bench.checking.trials import GIVEN, Trial
from tileexplore.bench.compiling import Build
from tileexplore.bench.timing import Timing, time_interleaved, torch_on_gpu
from tileexplore.bench.worker.snapshot import Snapshot
from tileexplore.dtypes import as_dtype
from tileexplore.errors import ArgumentError
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.lang.forms import regroup
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Program
from tileexplore.sim.reference import interpret

_COPY_BYTES, _PRODUCT_EXTENT = 2**29, 4096  # for the ceilings


class Outputs(NamedTuple):
    """Positions of arguments."""

    written: list[int]
    poisoned: list[int]  # never read, so they can start full of NaN
    checked: list[int]


class Rig:
    """It holds the data of one trial at a time, and the right outputs of each."""

    def __init__(
        self,
        snapshot: Snapshot,
        outputs: Outputs,
        tolerance: float,
        ordinal: int | None,
        timed: Trial = GIVEN,
    ) -> None:
        self.snapshot, self.outputs, self.tolerance = snapshot, outputs, tolerance
        self.trial = self.timed = timed
        self.fresh, self.scratch = timed.fill(snapshot, outputs.poisoned), snapshot.arena()
        self.expected: dict[Trial, dict[int, Expected]] = {}
        self.standards: dict[Trial, Op] = {}  # the Graph IR that gave them, unless a function did
        self.baselines: dict[str, Callable[[], object]] = {}
        self.gpu = None if ordinal is None else _GpuCopies(driver.device(ordinal), snapshot, self.fresh)

    def expect_from(self, candidate: Op | Build, graph: Op, trial: Trial) -> bool:
        """Makes a candidate the reference, if there is none or it completes the one there is.

        Gives whether the reference now writes every element.
        """
        self._use(trial)
        found, earlier = self._run(candidate), self.expected.get(trial)
        is_whole = not any(unwritten(found[p]).any() for p in self.outputs.poisoned if p in found)
        if earlier and not (
            is_whole and not any(e.mismatch(found[p], unwritten(e.value)) for p, e in earlier.items())
        ):
            return False
        self._expect(found)
        self.standards[trial] = graph
        return is_whole

    def expect_from_function(self, shipped: Any, trial: Trial = GIVEN) -> list[str]:
        """Gives the names of the checked outputs that the function does not give."""
        self._use(trial)
        on_gpu = self.gpu is not None and (self.snapshot.was_on_gpu or not self.snapshot.library)
        found, _ = self._call(shipped.unpack(), on_gpu)
        if not found:
            raise ArgumentError("it must write the outputs in place or return them, but it did neither")
        self._expect(found)
        return [self.snapshot.names[p] for p in self.outputs.checked if p not in found]

    def add_baseline(self, name: str, shipped: Any) -> str:
        """Gives a note on its result. It may differ on purpose, as that of a plain copy does."""
        self._use(self.timed)
        found, self.baselines[name] = self._call(shipped.unpack(), on_gpu=True, is_strict=False)
        if not self.expected.get(self.trial, {}).keys() & found.keys():
            return "its result is not checked"
        problem = self._mismatch(found)
        return f"its result differs from the kernel's: {problem}" if problem else ""

    def check(
        self, candidate: Op | Build, graph: Op | None = None, trials: Sequence[Trial] = (GIVEN,)
    ) -> tuple[Trial, str] | None:
        """The first trial that it fails, and how. `graph` is its Graph IR."""
        for trial in trials:
            self._use(trial)
            if problem := self._mismatch(self._run(candidate), graph):
                return trial, problem
        return None

    def time(self, builds: Sequence[Build], rounds: int, cache: str, seconds: float) -> list[Timing]:
        """Of each build, and then of each baseline."""
        assert self.gpu
        self._use(self.timed)
        self.gpu.restore()
        updated = [p for p in self.outputs.written if p not in self.outputs.poisoned]
        functions = [*map(self.gpu.launcher, builds), *self.baselines.values()]
        reset = functools.partial(self.gpu.restore, updated)
        return time_interleaved(functions, rounds, cache, reset=reset, seconds=seconds)

    def _use(self, trial: Trial) -> None:
        if trial != self.trial:
            self.trial = trial
            trial.fill(self.snapshot, self.outputs.poisoned, self.fresh)
            if self.gpu:
                self.gpu.upload(self.fresh, trial)

    def _expect(self, found: dict[int, Any]) -> None:
        names = self.snapshot.names
        self.expected[self.trial] = {
            p: Expected(names[p], np.array(a), self.tolerance) for p, a in found.items()
        }

    def _mismatch(self, found: dict[int, Any], graph: Op | None = None) -> str | None:
        for position, wanted in self.expected[self.trial].items():
            if position in found and (wrong := wanted.wrong_elements(output := found[position])).size:
                graphs = (self.standards.get(self.trial), graph)
                exact = functools.partial(self._exact, graphs, position)
                can_tell = all(each and not synchronises(each) for each in graphs)
                if not (can_tell and wanted.differs_by_rounding(output, wrong, exact)):
                    return wanted.describe(output, wrong)
                wanted.accept(output)
        return None

    def _exact(self, graphs: Sequence[Any], position: int, elements: Any) -> tuple[Any, ...]:
        values, written, arena = self.snapshot.values, self.outputs.written, self.snapshot.arena()
        copies = functools.partial(self._fresh_copies, arena)
        return tuple(exact_elements(each, values, copies, written, position, elements) for each in graphs)

    def _fresh_copies(self, arena: Any) -> list[Any]:
        arena[:] = self.fresh
        return self.trial.with_scalars(self.snapshot.arrays(arena))

    def _run(self, candidate: Op | Build) -> dict[int, Any]:
        """The outputs of a run on fresh copies. They last until the next run."""
        if isinstance(candidate, Build):
            assert self.gpu
            self.gpu.restore()
            self.gpu.launcher(candidate)()
            self.gpu.download(self.scratch, self.outputs.checked)
        elif candidate.region.ops[-1].name == "host.func":
            from tileexplore.sim.simulator import simulate

            simulate(candidate, self._fresh_copies(self.scratch), progress=False)
        else:
            interpret(candidate, self._fresh_copies(self.scratch))
        arrays = self.snapshot.arrays(self.scratch)
        return {position: arrays[position] for position in self.outputs.checked}

    def _call(
        self, function: Callable[..., Any], on_gpu: bool, is_strict: bool = True
    ) -> tuple[dict[int, Any], Callable[[], object]]:
        """The outputs that a user's function writes or returns, and a way to call it again."""
        arrays, before = (self.snapshot.arrays(arena) for arena in (self.scratch, self.fresh))
        if on_gpu:
            assert self.gpu
            self.gpu.restore()
            given = self.gpu.torch_tensors()
        else:
            self.scratch[:] = self.fresh
            is_torch = self.snapshot.library == "torch"
            given = [
                to_torch(array) if is_torch and isinstance(array, np.ndarray) else array for array in arrays
            ]
        given = [
            value.item() if isinstance(value, np.generic) else value
            for value in self.trial.with_scalars(given)
        ]
        places = regroup(self.snapshot.forms, range(len(given)))
        given = regroup(self.snapshot.forms, given)
        try:
            returned = function(*given)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # from inside it, and not from the call
                raise
            given = [value for at, value in zip(places, given, strict=True) if not self._is_output(at)]
            returned = function(*given)
        if on_gpu:
            assert self.gpu
            self.gpu.download(self.scratch, self.outputs.checked)
        found = {p: arrays[p] for p in self.outputs.checked if (bits(arrays[p]) != bits(before[p])).any()}
        if returned is None and not found and is_strict:  # as when it adds zeros in place
            found = {p: arrays[p] for p in self.outputs.checked if p not in self.outputs.poisoned}
        return found or self._returned(returned, is_strict), functools.partial(function, *given)

    def _is_output(self, place: Any) -> bool:
        """Of a position, or a tuple of them."""
        if isinstance(place, tuple):
            return bool(place) and all(map(self._is_output, place))
        return place in self.outputs.poisoned

    def _returned(self, returned: Any, is_strict: bool) -> dict[int, Any]:
        """Returned values stand for all the outputs, or else for the last of those that are checked."""
        results = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
        written, _, checked = self.outputs
        positions, found = written if len(results) == len(written) else checked, {}
        for position, result in zip(positions[::-1], results[::-1], strict=False):
            if position not in checked:
                continue
            array, shape = to_numpy(result), self.snapshot.values[position].shape
            if array.shape == shape or (array.size == 1 and set(shape) <= {1}):
                found[position] = array.reshape(shape)
            elif is_strict:
                name = self.snapshot.names[position]
                raise ArgumentError(f"it must return shape {shape} for {name}, but returned {array.shape}")
        return found


class _GpuCopies:
    """Two arenas on the GPU: one that nothing writes, and one that everything runs on."""

    def __init__(self, device: driver.Device, snapshot: Snapshot, fresh: Any) -> None:
        driver.call("cuCtxSetCurrent", device.context)
        self.device, self.snapshot, memory = device, snapshot, ExitStack()
        weakref.finalize(self, memory.close)
        self.fresh, self.working = (memory.enter_context(device.memory(snapshot.size or 1)) for _ in range(2))
        self.upload(fresh, GIVEN)

    def upload(self, fresh: Any, trial: Trial) -> None:
        self.device.synchronize()
        self.device.upload(self.fresh, fresh.ctypes.data, self.snapshot.size)
        self.values = trial.with_scalars(self.snapshot.placed(self.working, self.device.ordinal))

    def restore(self, positions: Sequence[int] | None = None) -> None:
        whole = [(0, self.snapshot.size)]
        for low, high in whole if positions is None else (self.snapshot.values[p].span for p in positions):
            driver.call("cuMemcpyDtoDAsync", self.working + low, self.fresh + low, high - low, 0)

    def download(self, arena: Any, positions: Sequence[int]) -> None:
        self.device.synchronize()
        for low, high in (self.snapshot.values[position].span for position in positions):
            self.device.download(arena.ctypes.data + low, self.working + low, high - low)

    def launcher(self, build: Build) -> Callable[[], None]:
        binary = build.binary if self.device.version == build.target_version else None
        plan = Program(build.module, self.device, build.source, binary).plan(self.values)
        return functools.partial(plan.launch, 0)

    def torch_tensors(self) -> list[Any]:
        torch = torch_on_gpu()
        torch.cuda.set_device(self.device.ordinal)
        interface = {
            "version": 3,
            "data": (self.working, False),
            "shape": (self.snapshot.size,),
            "typestr": "|u1",
        }
        arena = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        return [
            arena.view(getattr(torch, value.dtype.name)).as_strided(
                value.shape, _dense_where_free(value), value.address // value.dtype.itemsize
            )
            if isinstance(value, Tensor)
            else value
            for value in self.snapshot.values
        ]


def _dense_where_free(tensor: Tensor) -> list[int]:
    """Along an extent of 1 we keep a stride of 0, which some of torch's ops take for a broadcast."""
    return [
        stride if extent != 1 else int(np.prod(tensor.shape[axis + 1 :]))
        for axis, (extent, stride) in enumerate(zip(tensor.shape, tensor.strides, strict=True))
    ]


def to_torch(array: Any) -> Any:
    import torch

    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def to_numpy(value: Any) -> Any:
    if type(value).__module__.partition(".")[0] != "torch":
        return np.asarray(value)
    import torch

    dtype = as_dtype(value.dtype)
    whole = getattr(torch, f"int{8 * dtype.itemsize}")
    return value.detach().cpu().view(whole).numpy().view(dtype.dtype)


def load_torch() -> bool:
    """Takes seconds that should count against no baseline. Gives whether torch can use the GPU."""
    try:
        import torch
    except ImportError:
        return False
    if not torch.cuda.is_available():
        return False
    torch.cuda.init()
    return True


@functools.cache
def measure_ceilings(ordinal: int) -> dict[str, float]:
    """Bytes a second that a device copy reads and writes, and the flops of cuBLAS in bfloat16."""
    device = driver.device(ordinal)
    with device.memory(2 * _COPY_BYTES) as start:
        copy = functools.partial(driver.call, "cuMemcpyDtoDAsync", start + _COPY_BYTES, start, _COPY_BYTES, 0)
        ceilings = {"bytes_per_second": 2 * _COPY_BYTES / time_interleaved([copy], 20)[0].median}
    if load_torch():
        torch = torch_on_gpu()
        a, b = torch.randn(
            2, _PRODUCT_EXTENT, _PRODUCT_EXTENT, device=f"cuda:{ordinal}", dtype=torch.bfloat16
        )
        ceilings["flops_per_second"] = (
            2 * _PRODUCT_EXTENT**3 / time_interleaved([lambda: a @ b], 20)[0].median
        )
    return ceilings
