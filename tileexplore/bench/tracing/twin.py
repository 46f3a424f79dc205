"""A compilation's instrumented twin, and the reading of the words that it records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tileexplore.analysis.time.labels import About, describe
from tileexplore.bench.tracing.launch import Detail, Label, Role, TracedLaunch
from tileexplore.ir.core import Op
from tileexplore.ir.ops import OPS
from tileexplore.passes.instrument import RECORD_MARKS, Mark, instrument
from tileexplore.passes.schedule.matrix import warp_groups
from tileexplore.passes.threads.nvidia.tracing import MOST_RECORDS, RECORD_WORDS, default_blocks
from tileexplore.records import Ring
from tileexplore.runtime.arguments.binding import Example
from tileexplore.runtime.compiled import CompiledKernel


class Twin:
    """`module` is Thread IR. It takes the kernel's arguments, then a uint32 tensor of zeros for a launch."""

    def __init__(
        self, compiled: CompiledKernel, blocks: Sequence[int] | None, example: Example = None
    ) -> None:
        self.analysis, self.blocks = compiled.analysis_for(example), blocks
        self.functions = {function.attrs["name"]: function for function in compiled.functions}
        tiles, self.marks = instrument(compiled.module("tile"), blocks)
        self.module = compiled.lowering.to_threads(tiles)

    def _shapes(self, function: str, count: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        roles, chosen = warp_groups(self.functions[function]) + 1, self.blocks or default_blocks(count)
        return (len(chosen), roles, MOST_RECORDS, RECORD_WORDS), (count, 1 + roles, RECORD_WORDS)

    def words(self, function: str, count: int) -> int:
        """That a launch of `count` blocks needs."""
        return int(sum(map(np.prod, self._shapes(function, count))))

    def read(
        self, function: str, count: int, words: Any, epoch: int | None = None
    ) -> tuple[TracedLaunch, int]:
        """Times count from `epoch`, a reading of the GPU's timer: by default the earliest, which it gives."""
        first, second = self._shapes(function, count)
        marks, edges = words[: np.prod(first)].reshape(first), words[np.prod(first) :].reshape(second)
        op, (sms, starts, clocks, _) = self.functions[function], edges[:, 0].T
        ends = edges[:, 1 : 1 + warp_groups(op) + any(each.name == "tile.roles" for each in op.walk())]
        if epoch is None:
            epoch = int(starts[_since(starts, starts[0]).argmin()])
        began = _since(starts, np.uint32(epoch))
        lasted, cycles = (_since(ends[..., k], at[:, None]).max(1) for k, at in ((1, starts), (2, clocks)))
        places = {
            block: place for place, block in reversed(list(enumerate(self.blocks or default_blocks(count))))
        }
        details = [
            Detail(block, [_role(marks[place, k], n, clocks[block]) for k, n in enumerate(ends[block, :, 0])])
            for block, place in sorted(places.items())
            if block < count
        ]
        rings = [ring for ring in self.analysis.timelines if ring.function == function]
        launch = TracedLaunch(
            function=function,
            warps=op.attrs["warps"],
            groups=warp_groups(op),
            hertz=float(cycles.sum() / max(lasted.sum(), 1) * 1e9),
            rings=[Ring(**{name: getattr(ring, name) for name in Ring.__annotations__}) for ring in rings],
            labels=[self._label(op, mark) for mark in self.marks[function]],
            sms=sms.tolist(),
            starts=began.tolist(),
            ends=(began + lasted).tolist(),
            details=details,
        )
        return launch, epoch

    def _label(self, function: Op, mark: Mark) -> Label:
        own = self.analysis.ledger.launched.get(function)
        about = describe(own, self.analysis.timelines, mark.ops) if own else About("", {}, None, 0)
        first = mark.ops[0] if mark.ops else None
        ring = first.operand("ring").name if first and "ring" in OPS[first.name].places else None
        return Label(
            kind=mark.kind,
            text=about.text,
            lines=list(about.lines.items()),
            ring=ring,
            product=about.product,
            tensor_cycles=about.tensor_cycles / warp_groups(function),
            in_loop=mark.in_loop,
            ends_tile=mark.ends_tile,
        )


def _since(later: Any, earlier: Any) -> Any:
    """Both counters are 32 bits wide, and wrap."""
    return (later - earlier).astype(np.int32).astype(np.int64)


def _role(records: Any, count: int, start: Any) -> Role:
    kept = records[: min(count, MOST_RECORDS - 1)]
    first, readings = np.divmod(kept[:, :1], RECORD_WORDS)
    places = np.arange(RECORD_MARKS)
    numbers, clocks = (first + places)[places < readings], kept[:, 1:][places < readings]
    return Role(numbers.tolist(), np.diff(clocks, prepend=start).tolist(), bool(count > len(kept)))
