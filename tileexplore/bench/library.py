"""Checks a library kernel, then times it beside a device copy, torch and torch.compile in one run.

print(measure(LIBRARY["softmax"], (32768, 4096), [{"warps": 4}, {"warps": 8}]))
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tileexplore.bench.results import aligned
from tileexplore.bench.timing import Timing, time_interleaved, torch_on_gpu
from tileexplore.dtypes import as_dtype
from tileexplore.errors import ArgumentError, CompileError
from tileexplore.kernels.entry import Entry
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.compiled import CompiledKernel

DTYPES = ("bfloat16", "float16", "float32")


@dataclass
class Row:
    label: str
    run: Callable[[], object] | None = None
    problem: str | None = None  # why it was not timed
    timing: Timing | None = None


@dataclass(frozen=True)
class Measurement:
    title: str
    bytes_moved: int
    flops: int
    baselines: list[Row]  # the copy, which moves as many bytes, and then torch
    candidates: list[Row]

    def __str__(self) -> str:
        (copy, eager), rows = (row.timing for row in self.baselines[:2]), self.baselines + self.candidates
        assert copy and eager
        table = [["", "us", "spread", "GB/s", "x copy", "x torch", "TFLOP/s" if self.flops else ""]]
        table += [
            [
                row.label,
                f"{timing.median * 1e6:.1f}",
                f"{timing.spread:.1%}",
                f"{self.bytes_moved / timing.median / 1e9:.0f}",
                f"{copy.median / timing.median:.3f}",
                f"{eager.median / timing.median:.2f}",
                f"{self.flops / timing.median / 1e12:.1f}" if self.flops and timing is not copy else "",
            ]
            for row in rows
            if (timing := row.timing)
        ]
        failures = [f"{row.label}: FAILED: {row.problem}" for row in rows if row.problem]
        method = (
            f"Measured: medians of {len(copy.samples)} interleaved runs, L2 flushed, random data; "
            "spread is between quartiles. GB/s counts each input and output once."
        )
        return "\n".join([self.title, *aligned(table), *failures, method])


def measure(
    entry: Entry,
    shape: Sequence[int],
    option_sets: Sequence[Mapping[str, Any]] = ({},),
    dtype: object = "bfloat16",
    column_major: Sequence[str] = (),
    rounds: int = 50,
    torch_compile: bool = True,
) -> Measurement:
    """`column_major` names the parameters whose last two axes are stored the other way round."""
    dtype, specs, name = as_dtype(dtype), entry.specs(shape, dtype), entry.kernel.source.name
    named = dict(zip(entry.kernel.source.signature.parameters, specs, strict=False))
    matrices = [parameter for parameter, wanted in named.items() if len(wanted.shape) > 1]
    if dtype.name not in DTYPES:
        raise ArgumentError(f"the dtype must be one of {', '.join(DTYPES)}, got {dtype}")
    if min(shape) < 1 or rounds < 2:
        raise ArgumentError(
            f"expected extents from 1 up and 2 rounds or more, got {tuple(shape)} and {rounds}"
        )
    if unknown := sorted(set(column_major) - set(matrices)):
        raise ArgumentError(f"only {', '.join(matrices)} can be column-major, got {', '.join(unknown)}")
    torch = torch_on_gpu()
    tensors = [_random(torch, wanted, parameter in column_major) for parameter, wanted in named.items()]
    candidates = _checked(entry, entry.prepared(tensors), option_sets)

    moved = entry.bytes_moved(shape, dtype)
    source, copied = (torch.randint(256, (moved // 2,), dtype=torch.uint8, device="cuda") for _ in range(2))
    baselines = [
        Row("device copy", lambda: copied.copy_(source)),
        Row(entry.baseline_name, lambda: entry.baseline(torch, *tensors)),
        *([_torch_compiled(torch, entry, tensors)] if torch_compile else []),
    ]
    timed = [(row, row.run) for row in baselines + candidates if row.run and not row.problem]
    for (row, _), timing in zip(timed, time_interleaved([run for _, run in timed], rounds), strict=True):
        row.timing, row.run = timing, None  # and so the tensors go
    problem = " ".join(f"{extent}={length}" for extent, length in zip(entry.extents, shape, strict=True))
    order = f", {' and '.join(column_major)} column-major" if column_major else ""
    title = f"{name} {problem}, {dtype}{order}, on {torch.cuda.get_device_name()}"
    return Measurement(title, moved, entry.flops(*shape), baselines, candidates)


def _random(torch: Any, wanted: Spec, column_major: bool) -> Any:
    make = torch.randn if wanted.dtype.is_float else functools.partial(torch.randint, 256)
    tensor = make(wanted.extents, device="cuda").to(getattr(torch, wanted.dtype.name))
    return tensor.mT.contiguous().mT if column_major else tensor


def _checked(entry: Entry, tensors: Sequence[Any], option_sets: Sequence[Mapping[str, Any]]) -> list[Row]:
    rows, kernels = [], {}
    for position, options in enumerate(option_sets):
        rows.append(Row(" ".join(f"{name}={value}" for name, value in options.items()) or "defaults"))
        try:
            kernels[position] = entry.kernel.compile(*tensors, **{**options, "backend": "cuda"})
        except CompileError as error:
            rows[-1].problem = error.message
    with ThreadPoolExecutor() as pool:
        list(pool.map(CompiledKernel.finish, kernels.values()))
    expected = entry.expected(tensors)
    for position, compiled in kernels.items():
        for written in tensors[len(entry.inputs(tensors)) :]:
            written.fill_(float("nan") if written.is_floating_point() else -1)
        row = rows[position]
        row.run = functools.partial(compiled, *tensors)
        try:
            row.run()
            row.problem = entry.mismatch(tensors, expected)
        except (CompileError, ArgumentError) as error:
            row.problem = error.message
    return rows


def _torch_compiled(torch: Any, entry: Entry, tensors: Sequence[Any]) -> Row:
    torch.compiler.reset()  # every entry comes through one function, which torch recompiles only so often
    compiled = torch.compile(lambda *given: entry.baseline(torch, *given), dynamic=False, fullgraph=True)
    try:
        compiled(*tensors)
    except Exception as error:  # torch.compile has no one kind of error, and fails without Triton
        return Row("torch.compile", problem=f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")
    return Row("torch.compile", lambda: compiled(*tensors))
