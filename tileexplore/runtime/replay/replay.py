"""`te.replay`, and the object that it gives."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tileexplore import console
from tileexplore.errors import ArgumentError, Location
from tileexplore.ir.core import Op
from tileexplore.ir.ops.mesh import needs_others_running
from tileexplore.passes.context import Context
from tileexplore.passes.graph.isolate_grids import isolate_grids
from tileexplore.runtime.arguments.disjoint import check_disjoint
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.replay.block import Block, Watcher, in_iteration
from tileexplore.runtime.replay.errors import ErrorMap
from tileexplore.runtime.replay.inputs import Inputs
from tileexplore.runtime.replay.survey import Place, Survey, spread, tensors_of
from tileexplore.runtime.reports.tolerances import usual_tolerance
from tileexplore.sim.blocks import BlockRunner, GridRun, Iteration, Write, addresses_only, plan

PROGRESS_DELAY = 3.0  # seconds


def replay(kernel: Any, /, *args: Any, **keywords: Any) -> Replay:
    """The values inside a call's blocks, as arrays. It runs on the CPU, on copies of the arguments.

    It takes what a call takes. `reference=` gives the right outputs: an array, a tuple or a dict of them, or
    a function as `te.sweep` takes one. `tolerance=` is the share of its row's size that a float may be off.

        run = te.replay(attention, q, k, v, o, reference=expected)
        writer = run.writer(run.errors().worst)
        run.block(*writer.block).tile("scores", iteration=-1)
    """
    with pointing_at_caller():
        if not isinstance(kernel, Kernel | CompiledKernel):
            raise ArgumentError(f"replay takes a tile kernel, got {type(kernel).__name__}")
        comparing = comparison_keywords(kernel, keywords)
        if isinstance(kernel, CompiledKernel):
            compiled, call = kernel.kernel.resolve(kernel, args, keywords)
        else:
            compiled = kernel.compile_call(call := kernel.bind(args, keywords))
        return Replay(compiled, Inputs(call, **comparing))


def comparison_keywords(kernel: Kernel | CompiledKernel, keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes them out of `keywords`, unless the kernel has parameters of their names."""
    names = {"reference", "tolerance"} & keywords.keys() - kernel.source.signature.parameters.keys()
    return {name: keywords.pop(name) for name in names}


class Writer(NamedTuple):
    """What wrote an element of an output. Of several that add to it, it is one."""

    launch: int
    block: tuple[int, ...]
    op: Op
    iteration: Iteration
    element: tuple[int, ...]  # of the tile that was written

    @property
    def loc(self) -> Location | None:
        return self.op.loc

    @property
    def line(self) -> int | None:
        return self.loc.line if self.loc else None

    def __repr__(self) -> str:
        launch = f" of launch {self.launch}" if self.launch else ""
        return (
            f"block {self.block}{launch}, on line {self.line}{in_iteration(self.iteration)}, "
            f"from element {self.element} of its tile"
        )


class Replay:
    """A block is one iteration of `te.grid`. It runs alone, on memory as the launches before it left it."""

    def __init__(self, compiled: CompiledKernel, inputs: Inputs) -> None:
        self.compiled, self.inputs = compiled, inputs
        if needs_others_running(compiled.graph.module) or compiled.graph.hidden:
            raise ArgumentError(
                f"a replay runs one block alone, but those of {compiled.source.name} wait for others"
            )
        self._arrays = inputs.arrays()
        inputs.call.check_tensors(compiled.written)
        check_disjoint(compiled.graph.disjoint, inputs.call)
        (function,) = compiled.graph.module.region.ops
        self._function = isolate_grids(function, Context(compiled.options, compiled.target))
        self.launches: list[GridRun] = plan(self._function, self._arrays)
        self._launched: float = 0  # how many launches `_arrays` has been through
        self._survey: Survey | None = None
        self._latest: tuple[Place, Block] | None = None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<replay of {self.compiled.source.name}: {self.progress[1]:,} blocks>"

    def block(self, *index: int, launch: int = -1) -> Block:
        """Replays the block with these indices of `te.grid`; by default, of the last launch."""
        with pointing_at_caller(), self._lock:
            if not self.launches:
                raise ArgumentError("no block runs with these arguments")
            (launch,) = _checked_index("launch", [launch], [len(self.launches)])
            index = _checked_index("the block", index, self.launches[launch].extents)
            if not self._latest or self._latest[0] != (launch, index):

                def run(watcher: Watcher) -> BlockRunner:
                    with self._alone(launch, on_op=watcher) as runner:
                        runner.run_block(self.launches[launch], index)
                    return runner

                self._latest = (launch, index), Block(self.launches[launch], index, run)
            return self._latest[1]

    def errors(self, output: str | None = None, work: float = inf) -> ErrorMap:
        """Runs every block, or as many more as about `work` nanoseconds allow, and compares an output."""
        with pointing_at_caller(), self._lock:
            position = self._position(output)
            if position not in (expected := self.inputs.expected(self.compiled)):
                raise ArgumentError(f"the reference gives no {output}")
            survey = self._survey or Survey(
                self._function, self.launches, self.inputs.arrays(), self.compiled.written
            )
            self._survey = None  # one that stops partway through a block cannot go on
            if work:
                left = survey.total - len(survey.ran)
                with console.progress(
                    "Replaying", left, PROGRESS_DELAY, work == inf, unit="block"
                ) as advance:
                    survey.advance(work, advance)
            self._survey, tolerance = survey, self.inputs.tolerance
            if tolerance is None:
                tolerance = usual_tolerance(v.dtype for v in self.inputs.call.values if isinstance(v, Tensor))
            actual, written = survey.arrays[position].copy(), survey.writers(position) > 0
            name = self.inputs.call.names[position]
            return ErrorMap(name, actual, expected[position], survey.final(position), written, tolerance)

    @property
    def progress(self) -> tuple[int, int]:
        """How many blocks `errors` has run, and how many there are."""
        return len(self._survey.ran) if self._survey else 0, sum(each.count for each in self.launches)

    @property
    def outputs(self) -> list[str]:
        """Those that the reference gives; with none, all that the kernel writes."""
        compiled, inputs = self.compiled, self.inputs
        positions = compiled.written if inputs.reference is None else inputs.expected(compiled)
        return [inputs.call.names[position] for position in positions]

    def writer(self, element: Sequence[int], output: str | None = None) -> Writer | None:
        """The block and the line that last wrote an element. None if nothing writes it."""
        with pointing_at_caller(), self._lock:
            position = self._position(output)
            element = _checked_index("the element", element, self._arrays[position].shape)
            survey = self._survey
            if survey and (mark := survey.writers(position)[element]) and survey.final(position)[element]:
                launch, block = survey.ran[mark - 1]
                if found := self._search(launch, self.launches[launch], [block], position, element):
                    return found
            for launch, grid in reversed(list(enumerate(self.launches))):
                blocks = spread(grid.extents, grid.count)
                if near := self._search(launch, addresses_only(grid), blocks, position, element):
                    return self._search(launch, grid, [near.block], position, element)
            return None

    def _search(self, launch: int, grid: GridRun, blocks: Any, position: int, element: Any) -> Writer | None:
        hits: list[tuple[Op, Iteration, tuple[int, ...]]] = []

        def look(write: Write) -> None:
            array = self._arrays[position]
            address = array.ctypes.data + sum(i * n for i, n in zip(element, array.strides, strict=True))
            low, high = np.lib.array_utils.byte_bounds(write.view)
            if low <= address < high and (at := np.flatnonzero(write.addresses == address)).size:
                shape = () if write.op.name == "sync.atomic" else write.op.operand("tile").shape
                number = np.arange(np.prod(shape, dtype=int)).reshape(shape)[write.part].ravel()[at[-1]]
                hits.append((write.op, write.iteration, tuple(map(int, np.unravel_index(number, shape)))))

        for block in blocks:
            with self._alone(launch, look) as runner:
                runner.run_block(grid, block)
            if hits:
                return Writer(launch, block, *hits[-1])
        return None

    @contextmanager
    def _alone(
        self, launch: int, on_write: Callable[[Write], object] | None = None, on_op: Watcher | None = None
    ) -> Iterator[BlockRunner]:
        """A runner on memory as the launch finds it. What it writes is undone."""
        undo: list[tuple[Write, Any]] = []

        def note(write: Write) -> None:
            undo.append((write, np.array(write.view[write.index])))
            if on_write:
                on_write(write)

        with self._lock:
            self._run_up_to(launch)
            try:
                yield BlockRunner(tensors_of(self._function, self._arrays), note, on_op)
            finally:
                for write, old in reversed(undo):
                    write.view[write.index] = old

    def _run_up_to(self, launch: int) -> None:
        if self._launched > launch:
            self._arrays, self._launched = self.inputs.arrays(), 0
        earlier, self._launched = (
            self.launches[int(self._launched) : launch],
            inf,
        )  # in case it is interrupted
        for grid in earlier:
            runner = BlockRunner(tensors_of(self._function, self._arrays))
            for block in spread(grid.extents, grid.count):
                runner.run_block(grid, block)
        self._launched = launch

    def _position(self, output: str | None) -> int:
        names = self.inputs.call.names
        written = [names[position] for position in self.compiled.written]
        if output not in (None, *written) or not written:
            raise ArgumentError(f"the kernel writes {', '.join(written) or 'nothing'}, and not {output!r}")
        return names.index(output or self.outputs[0])


def _checked_index(what: str, index: Any, extents: Sequence[int]) -> tuple[int, ...]:
    given = list(index) if isinstance(index, tuple | list | np.ndarray) else [index]
    if len(given) != len(extents) or not all(
        isinstance(i, Integral) and -n <= int(i) < n for i, n in zip(given, extents, strict=True)
    ):
        raise ArgumentError(f"{what} must be an index into {tuple(extents)}, got {index!r}")
    return tuple(int(i) % n for i, n in zip(given, extents, strict=True))
