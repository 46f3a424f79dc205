"""What `tileexplore bench` runs: library kernels on problems that a results file can name again."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from tileexplore.bench.library import Row, measure
from tileexplore.bench.points import Point, Problem
from tileexplore.bench.results import Results, versions
from tileexplore.bench.timing import torch_on_gpu
from tileexplore.dtypes import as_dtype
from tileexplore.errors import ArgumentError, DeviceError
from tileexplore.kernels.registry import LIBRARY, find_entry


@dataclass(frozen=True)
class Job:
    kernel: str
    shape: Sequence[int]
    dtype: str
    column_major: Sequence[str]
    option_sets: Sequence[Mapping[str, Any]]


def new_jobs(
    kernel: str | None, shapes: Sequence[Sequence[int]], dtype: str, column_major: Sequence[str], space: Any
) -> list[Job]:
    """With no kernel, the whole library at its usual shapes."""
    if kernel is None and (shapes or column_major or space):
        raise ArgumentError(
            "--shape, --option and --column-major need a kernel, as in: tileexplore bench gemm"
        )
    combinations = [dict(zip(space, chosen, strict=True)) for chosen in itertools.product(*space.values())]
    entries = {kernel: find_entry(kernel)} if kernel else LIBRARY
    return [
        Job(name, shape, dtype, column_major, combinations)
        for name, entry in entries.items()
        for shape in shapes or [entry.shape]
    ]


def jobs_of(results: Results, kernel: str | None = None) -> list[Job]:
    """Those that would measure the same again, for one kernel or for all."""
    jobs = []
    for problem in (problem for problem in results.problems if kernel in (None, problem.kernel)):
        recipe = problem.recipe or {}
        shape, dtype, columns = (recipe.get(name) for name in ("shape", "dtype", "column_major"))
        if not (_is_list_of(int, shape) and type(dtype) is str and _is_list_of(str, columns)):
            raise ArgumentError(
                f"the file does not say how to run {problem}, as one from `tileexplore bench --save` does: "
                "give the current results too, as in --compare old.json new.json"
            )
        settings = [
            point.settings for point in results.points if point.problem == problem and not point.baseline
        ]
        jobs.append(Job(problem.kernel, recipe["shape"], recipe["dtype"], recipe["column_major"], settings))
    if not jobs:
        raise ArgumentError(f"the file has no results{f' of {kernel}' if kernel else ''} to compare with")
    return jobs


def _is_list_of(kind: type, value: Any) -> bool:
    return type(value) is list and all(type(item) is kind for item in value)


def run_jobs(jobs: Sequence[Job], rounds: int, torch_compile: bool, say: Callable[[str], object]) -> Results:
    """`say` gets each job's table as it ends."""
    points = []
    for job in jobs:
        entry, dtype = find_entry(job.kernel), as_dtype(job.dtype).name
        found = measure(entry, job.shape, job.option_sets, dtype, job.column_major, rounds, torch_compile)
        words = [
            " ".join(f"{extent}={length}" for extent, length in zip(entry.extents, job.shape, strict=True)),
            dtype,
        ]
        words += [f"{name} column-major" for name in job.column_major]
        recipe = {"shape": list(job.shape), "dtype": dtype, "column_major": list(job.column_major)}
        problem = Problem(job.kernel, ", ".join(words), None, found.flops, 0, found.bytes_moved, recipe)
        points += [_with_outcome(Point(problem, baseline=row.label), row) for row in found.baselines]
        code = []
        for options, row in zip(job.option_sets, found.candidates, strict=True):
            point = _with_outcome(Point(problem, options), row)
            if row.timing:
                point, lines = _with_code_facts(point, job)
                code += lines
            points.append(point)
        say("\n".join([str(found), *code, ""]))
    return Results(
        points, torch_on_gpu().cuda.get_device_name(), reference="torch in float32", versions=versions()
    )


def _with_outcome(point: Point, row: Row) -> Point:
    if row.timing:
        return replace(point, samples=row.timing.samples, final=True)
    return replace(
        point, status="wrong" if "are wrong" in str(row.problem) else "failed", note=str(row.problem)
    )


def _with_code_facts(point: Point, job: Job) -> tuple[Point, list[str]]:
    """Of the compilation that has just been timed, which the kernel still holds."""
    entry = find_entry(job.kernel)
    specs = [
        replace(spec, strides=_column_major(spec.extents)) if name in job.column_major else spec
        for name, spec in zip(
            entry.kernel.source.signature.parameters, entry.specs(job.shape, job.dtype), strict=False
        )
    ]
    compiled = entry.kernel.compile(*specs, **point.settings)
    used = compiled.resources
    text = f"{point.label}: ptxas gives {used.registers} registers and spills {used.spill_bytes} bytes"
    with suppress(DeviceError):  # without nvdisasm
        if point.problem.flops:
            text += f"; the SASS has {'' if 'GMMA' in compiled.inspect_ir('sass') else 'no '}GMMA"
    notes = [f"{point.label}: {found}" for found in compiled.diagnostics if found.severity != "note"]
    point = replace(
        point, registers=used.registers, spill_bytes=used.spill_bytes, shared_bytes=used.shared_bytes
    )
    return point, [text, *notes]


def _column_major(extents: Sequence[int]) -> tuple[int, ...]:
    return *(prod(extents[axis + 1 :]) for axis in range(len(extents) - 2)), 1, extents[-2]
