"""Runs a compilation's twin on the GPU, beside the kernel itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.bench import recorded
from tileexplore.bench.timing import current_stream, time_interleaved
from tileexplore.bench.tracing.matching import configuration
from tileexplore.bench.tracing.trace import Trace
from tileexplore.bench.tracing.twin import Twin
from tileexplore.errors import ArgumentError, DeviceError
from tileexplore.runtime import backends
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Program
from tileexplore.runtime.cuda.staging import on_device

MOST_CHOSEN, MOST_LAUNCHES, MOST_BLOCKS = 8, 64, 2**22
_ROUNDS, _SECONDS = 20, 2


def trace(
    pinned: CompiledKernel, args: Sequence[Any], named: Mapping[str, Any], blocks: Iterable[int] | None
) -> Trace:
    chosen = _chosen(blocks)
    compiled, call = pinned.kernel.resolve(pinned, args, {**named, "backend": "cuda"})
    call.check_runnable(compiled.written)
    if reason := driver.why_unavailable():
        raise DeviceError(f"tracing needs a GPU, but {reason}")
    device = backends.gpu_to_launch_on(compiled, call)
    twin = Twin(compiled, chosen, call.example_with_indices)
    programs = compiled.program(device), Program(twin.module, device)
    call.record_write(compiled.source.name, compiled.written)
    with ExitStack() as stack:
        stack.enter_context(device.current())
        device.synchronize()
        values: Sequence[Any] = call.values
        if call.device is None:
            values = stack.enter_context(on_device(device, values, compiled.written))
        usual = programs[0].plan(values)
        sizes = [(entry.name, count) for entry, count, _ in usual.launches(*usual.numbers)]
        _check_sizes(sizes, chosen)
        records = [np.zeros(twin.words(*size), np.uint32) for size in sizes]
        addresses = [stack.enter_context(device.memory(words.nbytes)) for words in records]
        plans = (programs[1].plan([*values, Tensor(at, (1,), (1,), dtypes.uint32)]) for at in addresses)
        steps = [plan.launches(*plan.numbers)[k] for k, plan in enumerate(plans)]
        stream = current_stream(device)

        def run_twin() -> None:
            for entry, count, arguments in steps:
                entry.launch(stream, count, arguments)

        reset = _restorer(stack, device, stream, [values[position] for position in compiled.written])
        timings = time_interleaved(
            [lambda: usual.launch(stream), run_twin], _ROUNDS, reset=reset, device=device, seconds=_SECONDS
        )
        (last,) = time_interleaved([run_twin], 3, reset=reset, device=device)
        launches, epoch = [], None
        for size, words, address in zip(sizes, records, addresses, strict=True):
            device.download(words.ctypes.data, address, words.nbytes)
            launch, epoch = twin.read(*size, words, epoch)
            launches.append(launch)
    return Trace(
        kernel=compiled.source.name,
        identity=recorded.problem_identity(compiled, twin.analysis.arguments),
        configuration=configuration(compiled, twin.analysis.arguments),
        device=device.name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=last.samples[-1],
        plain_seconds=timings[0].median,
        traced_seconds=timings[1].median,
        launches=launches,
    )


def _chosen(blocks: Any) -> list[int] | None:
    if blocks is None:
        return None
    listed = list(islice(blocks, MOST_CHOSEN + 1)) if isinstance(blocks, Iterable) else []
    if not 0 < len(listed) <= MOST_CHOSEN or not all(
        type(plain(each)) is int and each >= 0 for each in listed
    ):
        raise ArgumentError(f"blocks must list 1 to {MOST_CHOSEN} block numbers, got {blocks!r:.60}")
    return sorted(set(map(int, listed)))


def _check_sizes(sizes: Sequence[tuple[str, int]], chosen: Sequence[int] | None) -> None:
    counts = [count for _, count in sizes]
    if not counts:
        raise ArgumentError("these arguments launch nothing, so there is nothing to trace")
    if len(counts) > MOST_LAUNCHES or sum(counts) > MOST_BLOCKS:
        raise ArgumentError(
            f"a trace holds up to {MOST_LAUNCHES} launches and {MOST_BLOCKS:,} blocks, got {len(counts)} and "
            f"{sum(counts):,}: trace a smaller problem"
        )
    if chosen and chosen[-1] >= max(counts):
        raise ArgumentError(f"there is no block {chosen[-1]}: the launch has {max(counts)}")


def _restorer(
    stack: ExitStack, device: driver.Device, stream: int, written: Sequence[Tensor]
) -> Callable[[], None]:
    """Every run starts from the same outputs, so that in the end they hold what one call would give."""
    saved = []
    for low, high in (tensor.span for tensor in written if not tensor.is_empty):
        saved.append((low, stack.enter_context(device.memory(high - low)), high - low))
        driver.call("cuMemcpyDtoDAsync", saved[-1][1], low, high - low, stream)

    def restore() -> None:
        for low, copy, size in saved:
            driver.call("cuMemcpyDtoDAsync", low, copy, size, stream)

    return restore
