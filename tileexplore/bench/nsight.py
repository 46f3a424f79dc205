"""Shared-memory wavefronts as Nsight Compute measures them, beside those that we predict."""

from __future__ import annotations

import csv
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tileexplore.analysis.diagnose import Analysis
from tileexplore.bench.nsight_child import Job, pack
from tileexplore.codegen.cuda.listing import sass_lines
from tileexplore.errors import ArgumentError, DeviceError, Location
from tileexplore.runtime.arguments.binding import Call, bind
from tileexplore.runtime.arguments.disjoint import check_disjoint
from tileexplore.runtime.arguments.tensors import Tensor
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.staging import on_host
from tileexplore.runtime.process import spawn

TIME_LIMIT = 120.0  # seconds
_KINDS = {"LDS": "load", "LDSM": "load", "STS": "store", "STSM": "store", "ATOMS": "atomic", "LDGSTS": "copy"}
_COLUMNS = (
    "Instructions Executed",
    "L1 Wavefronts Shared",
    "L1 Wavefronts Shared Ideal",
    "L2 Theoretical Sectors Global",
)
_SASS_OFFSET = re.compile(r"\s*/\*([0-9a-f]+)\*/")
_PREDICTED_BLOCKS, _PREDICTED_ITERATIONS = 16, 64  # that are followed; they stand for any others


@dataclass(frozen=True)
class Instruction:
    """One SASS instruction's counts, over a whole launch."""

    function: str
    offset: int  # in bytes, as the SASS listing shows it
    text: str
    executed: int  # by warps
    wavefronts: int
    ideal: int
    sectors: int  # of global memory
    loc: Location | None = None

    @property
    def opcode(self) -> str:
        return next((word for word in self.text.split() if not word.startswith("@")), "").partition(".")[0]

    @property
    def kind(self) -> str | None:
        """As a BankReport's, if it is a shared-memory access."""
        return _KINDS.get(self.opcode)


@dataclass(frozen=True)
class LineCount:
    loc: Location | None
    kind: str
    measured: int
    predicted: int


@dataclass(frozen=True)
class Profile:
    device: str
    instructions: tuple[Instruction, ...]
    lines: tuple[LineCount, ...]

    def __repr__(self) -> str:
        rows = [f"Shared wavefronts, measured by Nsight Compute on the {self.device}"]
        rows.append(f"{'line':>5}  {'access':<7}{'measured':>12}{'predicted':>12}")
        for each in self.lines:
            line, code = (each.loc.line, each.loc.text.strip()) if each.loc else ("?", "")
            rows.append(f"{line:>5}  {each.kind:<7}{each.measured:>12,}{each.predicted:>12,}  {code}")
        return "\n".join(rows)


def find_ncu() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    return shutil.which("ncu") or shutil.which("ncu", path=toolkit)


def why_unavailable() -> str | None:
    """One line, if nothing can be measured here. Whether the counters are allowed shows only on trying."""
    if find_ncu() is None:
        return "Wavefronts are predicted, not measured: Nsight Compute (ncu) is not installed."
    if reason := driver.why_unavailable():
        return f"Wavefronts are predicted, not measured: {reason.rstrip('.')}."
    return None


def measure(compiled: CompiledKernel, /, *args: Any, time_limit: float = TIME_LIMIT) -> Profile:
    """Runs a compiled kernel under `ncu`, on copies of these arguments; a `te.spec` stands for zeros.

    Where that cannot be done, it raises a DeviceError of one line that says why.
    """
    with pointing_at_caller():
        return measure_all([(compiled, args)], time_limit)[0]


def measure_all(
    runs: Sequence[tuple[CompiledKernel, Sequence[Any]]],
    time_limit: float = TIME_LIMIT,
    keep: Path | None = None,
) -> list[Profile]:
    """Several kernels in one run of `ncu`. Its log and CSV are left in the directory `keep`."""
    calls = [_bind(compiled, args) for compiled, args in runs]
    if reason := why_unavailable():
        raise DeviceError(reason)
    jobs = [_job(compiled, call) for (compiled, _), call in zip(runs, calls, strict=True)]
    launches = iter(parse_source_page(run_ncu(jobs, time_limit, keep)))
    return [
        join(predict(compiled, call), job, launches, driver.device(job.ordinal).name)
        for (compiled, _), call, job in zip(runs, calls, jobs, strict=True)
    ]


def _bind(compiled: CompiledKernel, args: Sequence[Any]) -> Call:
    call = bind(compiled.source, args, compiled.constants)
    for name, expected, actual in zip(call.names, compiled.parameters, call.parameters, strict=False):
        if expected != actual:
            raise ArgumentError(f"{name} must have the dtype, rank and alignment that it was compiled for")
    compiled.check_own_schedule("prediction to set beside Nsight's counts")
    compiled.check_runnable()
    check_disjoint(compiled.graph.disjoint, call)
    if error := compiled.proven_error(call.example):
        raise error
    return call


def _job(compiled: CompiledKernel, call: Call) -> Job:
    device = driver.default_device() if call.device is None else driver.device(call.device)
    if not device.runs(compiled.target):
        raise DeviceError(f"the {device.name} cannot run target {compiled.target.name}")
    program = compiled.program(device)
    with nullcontext(call.values) if call.device is None else on_host(device, call.values, ()) as values:
        return Job(program.module, device.ordinal, program.source, program.binary, pack(values))


def predict(compiled: CompiledKernel, call: Call) -> Analysis:
    values = [value.placement if isinstance(value, Tensor) else value for value in call.values]
    return Analysis(compiled.lowering, values, blocks=_PREDICTED_BLOCKS, iterations=_PREDICTED_ITERATIONS)


def run_ncu(jobs: Sequence[Job], time_limit: float, keep: Path | None = None) -> str:
    """The CSV of the source page. The GPU's clocks are left as they are."""
    ncu = find_ncu() or "ncu"
    with tempfile.TemporaryDirectory(prefix="tileexplore-") as directory:
        work, report, out = (
            Path(directory, "jobs.pickle"),
            Path(directory, "run.ncu-rep"),
            keep or Path(directory),
        )
        work.write_bytes(pickle.dumps(jobs))
        child = [sys.executable, "-P", "-m", "tileexplore.bench.nsight_child", str(work)]
        collect = ["--section", "SourceCounters", "--clock-control", "none", "--export", str(report)]
        _run([ncu, *collect, *child], out / "ncu.log", time_limit)
        if not report.exists():  # no kernel was launched
            return ""
        page = ["--import", str(report), "--page", "source", "--print-source", "sass", "--csv"]
        return _run([ncu, *page], out / "ncu_source.csv", time_limit)


def _run(command: Sequence[str], log: Path, time_limit: float) -> str:
    environment = spawn.child_environment() | {"LC_ALL": "C"}  # ncu writes numbers as the locale does
    with log.open("wb") as output:
        try:
            process = spawn.start(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, env=environment
            )
        except OSError as error:
            raise DeviceError(f"Nsight Compute did not start: {error}") from None
        try:
            status = process.wait(time_limit)
        except subprocess.TimeoutExpired:
            raise DeviceError(f"Nsight Compute took over {time_limit:g} s, and was stopped.") from None
        finally:
            spawn.kill(process)  # the profiled child must not outlive it
    text = log.read_text(encoding="utf-8", errors="replace")
    if "ERR_NVGPUCTRPERM" in text:
        raise DeviceError("Nsight Compute is not allowed to read this GPU's counters (ERR_NVGPUCTRPERM).")
    errors = [line.removeprefix("==ERROR==") for line in text.splitlines() if line.startswith("==ERROR==")]
    if status or errors:
        # Where the child itself failed, the end of its traceback says more than ncu does.
        own = [line for line in text.splitlines() if re.match(r"[\w.]+Error: ", line)]
        raise DeviceError(f"Nsight Compute failed: {[*own[-1:], *errors, f'status {status}'][0].strip()}")
    return text


def parse_source_page(text: str) -> list[list[Instruction]]:
    """The instructions of each launch. A kernel that never uses a kind of memory lacks its columns."""
    launches: list[list[Instruction]] = []
    name, header, base = "", list[str](), 0
    for row in csv.reader(text.splitlines()):
        if row[:1] == ["Kernel Name"]:
            name, header = row[1], []
            launches.append([])
        elif row[:1] == ["Address"] and launches:
            header = row
        elif header and row and row[0].startswith("0x"):
            cells = dict(zip(header, row, strict=False))
            try:
                base = base if launches[-1] else int(row[0], 16)
                executed, wavefronts, ideal, sectors = (_count(cells.get(column, "")) for column in _COLUMNS)
                offset, code = int(row[0], 16) - base, " ".join(cells["Source"].split())
            except (KeyError, ValueError) as error:
                raise DeviceError(f"Nsight Compute's output is not as expected: {error}") from None
            launches[-1].append(Instruction(name, offset, code, executed, wavefronts, ideal, sectors))
            if launches[-1][-1].kind and executed and _COLUMNS[1] not in cells:
                raise DeviceError(f'Nsight Compute\'s output has no column "{_COLUMNS[1]}"')
    return launches


def _count(cell: str) -> int:
    return 0 if cell.strip() in ("", "-", "n/a") else round(float(cell.replace(",", "")))


def join(analysis: Analysis, job: Job, launches: Iterator[list[Instruction]], device: str) -> Profile:
    """Takes this job's launches, and gives each instruction its line."""
    places = dict(_places(job))
    instructions: list[Instruction] = []
    for _ in range(round(analysis.visits.launches)):
        launch = next(launches, None)
        if not launch or launch[0].function not in job.source.entry_names.values():
            got = launch[0].function if launch else "nothing"
            raise DeviceError(f"Nsight Compute reported {got} for {', '.join(job.source.entry_names)}")
        instructions += [replace(each, loc=places.get((each.function, each.offset))) for each in launch]
    return Profile(device, tuple(instructions), _by_line(analysis, instructions))


def _places(job: Job) -> Iterator[tuple[tuple[str, int], Location | None]]:
    function = ""
    for text, loc in sass_lines(job.source, job.binary):
        if found := _SASS_OFFSET.match(text):
            yield (function, int(found[1], 16)), loc
        elif text.removesuffix(":") in job.source.entry_names.values():
            function = text.removesuffix(":")


def _by_line(analysis: Analysis, instructions: Iterable[Instruction]) -> tuple[LineCount, ...]:
    measured, predicted = Counter[tuple[Location | None, str]](), Counter[tuple[Location | None, str]]()
    for each in instructions:
        if each.kind and each.wavefronts:
            measured[_whole_line(each.loc), each.kind] += each.wavefronts
    for report in analysis.banks:
        predicted[_whole_line(report.loc), report.kind] += report.wavefronts
    keys = sorted(dict.fromkeys([*predicted, *measured]), key=lambda key: key[0].line if key[0] else 0)
    return tuple(LineCount(*key, measured[key], predicted[key]) for key in keys)


def _whole_line(loc: Location | None) -> Location | None:
    return loc and replace(loc, column=0, end_column=0, caller=None)
