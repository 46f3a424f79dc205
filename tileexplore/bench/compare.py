"""Checks a library kernel under many sets of options, then times them beside the vendor's library.

print(compare(LIBRARY["gemm"], (4096, 4096, 4096), combinations(BN=[128, 256], stages=[3, 4])))
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ml_dtypes

from tileexplore.bench.timing import Timing, time_interleaved, torch_on_gpu
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import ArgumentError, CompileError, DeviceError
from tileexplore.kernels.registry import Entry
from tileexplore.runtime.compiled import CompiledKernel

DTYPES = ("bfloat16", "float16", "float32")
_SUMMATION_ERROR = 1e-4  # allowed for float32 sums taken in another order


@dataclass
class Candidate:
    options: Mapping[str, Any]
    compiled: CompiledKernel | None = None
    problem: str | None = None  # why it was not timed
    timing: Timing | None = None


@dataclass(frozen=True)
class Comparison:
    title: str
    flops: int
    baseline_name: str
    baseline: Timing
    candidates: list[Candidate]

    def __str__(self) -> str:
        rows = [
            ["", "us", "spread", "TFLOP/s", f"x {self.baseline_name}", "registers", "spills", "HGMMA"],
            [self.baseline_name, *self._speed(self.baseline), "", "", ""],
        ]
        notes = []
        for found in sorted(self.candidates, key=lambda c: c.timing.median if c.timing else float("inf")):
            label = " ".join(f"{name}={value}" for name, value in found.options.items()) or "defaults"
            if found.compiled and found.timing:
                rows.append([label, *self._speed(found.timing), *_code_facts(found.compiled)])
                notes += [
                    f"{label}: {note}" for note in found.compiled.diagnostics if note.severity != "note"
                ]
            else:
                notes.append(f"{label}: FAILED: {found.problem}")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for label, *cells in rows
        ]
        method = (
            f"Measured: medians of {len(self.baseline.samples)} interleaved runs, L2 flushed, random data; "
            "spread is between quartiles. Registers and spilled bytes are from ptxas."
        )
        return "\n".join([self.title, *lines, *notes, method])

    def _speed(self, timing: Timing) -> list[str]:
        return [
            f"{timing.median * 1e6:.1f}",
            f"{timing.spread:.1%}",
            f"{self.flops / timing.median / 1e12:.1f}",
            f"{self.baseline.median / timing.median:.3f}",
        ]


def _code_facts(compiled: CompiledKernel) -> list[str]:
    uses_wgmma = "unknown"  # without nvdisasm
    with suppress(DeviceError):
        uses_wgmma = "yes" if "HGMMA" in compiled.inspect_ir("sass") else "no"
    return [str(compiled.resources.registers), str(compiled.resources.spill_bytes), uses_wgmma]


def combinations(**values: Sequence[Any]) -> list[dict[str, Any]]:
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def compare(
    entry: Entry,
    shape: Sequence[int],
    option_sets: Sequence[Mapping[str, Any]] = ({},),
    dtype: object = "bfloat16",
    column_major: Sequence[str] = (),
    rounds: int = 50,
) -> Comparison:
    """`column_major` names the parameters whose last two axes are stored the other way round."""
    dtype, specs = as_dtype(dtype), entry.specs(shape, dtype)
    names = list(entry.kernel.source.signature.parameters)[: len(specs)]
    if dtype.name not in DTYPES:
        raise ArgumentError(f"the dtype must be one of {', '.join(DTYPES)}, got {dtype}")
    if min(shape) < 1 or rounds < 2:
        raise ArgumentError(f"expected sides from 1 up and 2 rounds or more, got {tuple(shape)} and {rounds}")
    if unknown := set(column_major) - set(names):
        raise ArgumentError(f"only {', '.join(names)} can be column-major, got {', '.join(sorted(unknown))}")
    torch = torch_on_gpu()
    tensors = [torch.randn(wanted.sides, device="cuda").to(getattr(torch, dtype.name)) for wanted in specs]
    tensors = [t.mT.contiguous().mT if n in column_major else t for n, t in zip(names, tensors, strict=True)]

    candidates = [Candidate(options) for options in option_sets]
    _compile_all(entry, candidates, tensors)
    expected = entry.reference(*(tensor.float() for tensor in tensors[:-1]))
    for candidate in candidates:
        if candidate.compiled:
            tensors[-1].fill_(float("nan"))
            try:
                candidate.compiled(*tensors)
                candidate.problem = mismatch(tensors[-1], expected, dtype)
            except (CompileError, ArgumentError) as error:
                candidate.problem = error.message

    correct = [(c, c.compiled) for c in candidates if c.compiled and not c.problem]
    functions = [functools.partial(compiled, *tensors) for _, compiled in correct]
    baseline, *timings = time_interleaved([lambda: entry.baseline(torch, *tensors), *functions], rounds)
    for (candidate, _), timing in zip(correct, timings, strict=True):
        candidate.timing = timing
    problem = " ".join(f"{side}={length}" for side, length in zip(entry.sides, shape, strict=True))
    order = f", {' and '.join(column_major)} column-major" if column_major else ""
    title = f"{entry.kernel.source.name} {problem}, {dtype}{order}, on {torch.cuda.get_device_name()}"
    return Comparison(title, entry.flops(*shape), entry.baseline_name, baseline, candidates)


def _compile_all(entry: Entry, candidates: Sequence[Candidate], tensors: Sequence[Any]) -> None:
    for candidate in candidates:
        try:
            candidate.compiled = entry.kernel.compile(*tensors, **{**candidate.options, "backend": "cuda"})
        except CompileError as error:
            candidate.problem = error.message
    with ThreadPoolExecutor() as pool:
        list(pool.map(CompiledKernel.finish, [c.compiled for c in candidates if c.compiled]))


def mismatch(output: Any, expected: Any, dtype: DType) -> str | None:
    """Compares torch tensors cell by cell. Rounding to the dtype is allowed for, and NaN never passes."""
    rounding = float(ml_dtypes.finfo(dtype.dtype).eps) * expected.abs()
    right = (output.float() - expected).abs() <= rounding + _SUMMATION_ERROR * expected.abs().max()
    if right.all():
        return None
    first = tuple((~right).nonzero()[0].tolist())
    return (
        f"{int((~right).sum())} of {right.numel()} cells are wrong; "
        f"{list(first)} is {float(output[first]):g} and should be {float(expected[first]):g}"
    )
