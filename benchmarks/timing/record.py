"""Times and traces every problem on the GPU. Processes compile side by side, and use the GPU in turn."""

import json
import multiprocessing
import os
import queue
import re
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import torch

import tileexplore as te
from benchmarks.timing.problems import nearby, problems
from tileexplore.bench.tracing.twin import Twin
from tileexplore.codegen.cuda.printer import to_cuda
from tileexplore.runtime.cache import cached_binary
from tileexplore.runtime.cuda import driver

METHOD = (
    "python -m benchmarks.timing record: random inputs; each configuration's results are checked against the "
    "default's; then the median of up to 12 runs between CUDA events, interleaved, L2 flushed."
)
_TRACED = 3  # of each problem's configurations
_MOST_DATA = 4096


def _described(value):
    """Enough to compile for it again with no GPU."""
    if not isinstance(value, torch.Tensor):
        return value
    found = {
        "shape": value.shape,
        "strides": value.stride(),
        "dtype": str(value.dtype).removeprefix("torch."),
    }
    is_index = value.dtype in (torch.int32, torch.int64) and value.numel() <= _MOST_DATA
    return found | ({"data": value.tolist()} if is_index else {})


def _configurations(call, choices, seed):
    """Those that compile and differ."""
    found, seen = [], set()
    is_sweep, architecture = isinstance(choices, list), driver.default_device().architecture
    base = call.func.compile(*call.args, **call.keywords)
    for settings in choices if is_sweep else [{}, *nearby(base, seed)]:
        with suppress(te.TileError):
            # The constants are spelled out, since a library kernel may choose others for some options.
            fixed = {**call.keywords, **(base.constants if settings and not is_sweep else {}), **settings}
            compiled = call.func.compile(*call.args, **fixed)
            compiled.check_runnable()
            if compiled.generated.text in seen:
                continue
            if not settings or max(r.roles[0].excess for r in compiled.analysis.registers) < 100:
                seen.add(compiled.generated.text)
                found.append((settings, compiled))
                cached_binary(compiled.generated, architecture)
        if not is_sweep and len(found) > choices:
            break
    for _, compiled in found[:_TRACED]:
        with suppress(te.TileError):
            cached_binary(to_cuda(Twin(compiled, None).module), architecture)
    return found


def _settings(compiled):
    options = {name: value for name, value in vars(compiled.options).items() if value not in (None, "auto")}
    return {**compiled.constants, **options, "target": compiled.target.name}


def _registers(compiled):
    """And spilled bytes, of each function as it ran."""
    program = compiled.program(driver.default_device())
    reports = (program.binary.reports[symbol] for symbol in program.source.entry_names.values())
    return [[report.registers, report.spill_bytes] for report in reports]


def _spans(trace):
    """Of the last block that was recorded: for each role, the mean length of each mark's spans."""
    launches = []
    for launch in trace.launches:
        roles = []
        for role in launch.details[-1].roles:
            counts, totals = Counter(role.labels), Counter()
            for label, cycles in zip(role.labels, role.cycles, strict=True):
                totals[label] += cycles
            roles.append(
                [[label, count, round(totals[label] / count)] for label, count in sorted(counts.items())]
            )
        about = {"function": launch.function, "marks": len(launch.labels), "block": launch.details[-1].block}
        launches.append(
            about | {"us": launch.seconds * 1e6, "mhz": round(launch.hertz / 1e6), "roles": roles}
        )
    times = {name: round(getattr(trace, f"{name}seconds") * 1e6, 2) for name in ("", "plain_", "traced_")}
    return {f"{name}us": time for name, time in times.items()} | {"launches": launches}


def _rows(call, configurations):
    written = [call.args[position] for position in configurations[0][1].written]
    before, expected, good = [tensor.clone() for tensor in written], None, []

    def agrees(run):
        nonlocal expected
        for tensor, saved in zip(written, before, strict=True):
            tensor.copy_(saved)
        outcome = run()
        results = [tensor.float().nan_to_num() for tensor in written]
        expected = expected or results
        close = ((a - b).norm() <= 0.03 * b.norm() for a, b in zip(results, expected, strict=True))
        return all(close), outcome

    for number, (settings, compiled) in enumerate(configurations):
        with suppress(te.TileError):
            if agrees(lambda compiled=compiled: compiled(*call.args, backend="cuda"))[0]:
                good.append((compiled, {"change": settings, "settings": _settings(compiled)}))
                good[-1][1]["ptxas"] = _registers(compiled)
                if number < _TRACED:
                    is_same, trace = agrees(lambda compiled=compiled: compiled.trace(*call.args))
                    good[-1][1]["trace"] = _spans(trace) | {"agrees": is_same}
    runs = [lambda compiled=compiled: compiled(*call.args) for compiled, _ in good]
    timings = te.bench.time_interleaved(runs, rounds=12, seconds=0.12)
    return [row | {"us": round(t.median * 1e6, 2)} for (_, row), t in zip(good, timings, strict=True)]


def _work(names, taken, gpu, results):
    torch.set_num_threads(1)
    known = problems()
    while True:
        with taken.get_lock():
            taken.value += 1
            number = taken.value - 1
        if number >= len(names):
            return
        name, (build, choices) = names[number], known[names[number]]
        try:
            with gpu, torch.device("cuda"):
                torch.manual_seed(0)
                calls = build()
                torch.cuda.synchronize()
            for call in calls:
                configurations = _configurations(call, choices, name)
                with gpu:
                    rows, source = _rows(call, configurations), call.func.source
                    problem = {"name": name, "kernel": f"{source.function.__module__}:{source.name}"}
                    problem |= {"is_sweep": isinstance(choices, list), "device": torch.cuda.get_device_name()}
                    results.put(problem | {"arguments": list(map(_described, call.args)), "rows": rows})
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {error}"[:300], flush=True)
            torch.cuda.synchronize()  # after a fault on the GPU this raises, and ends the process


def record(path, pattern="", limit=300):
    """Only problems whose names hold `pattern`, a regular expression. The file keeps its others."""
    order, path = list(problems()), Path(path)
    names = [name for name in order if re.search(pattern, name)]
    found = json.loads(path.read_text())["problems"] if path.exists() else []
    found = [problem for problem in found if problem["name"] not in names]
    context = multiprocessing.get_context("fork")
    shared = names, context.Value("i", 0), context.Lock(), (results := context.Queue())
    workers = [context.Process(target=_work, args=shared) for _ in range(len(os.sched_getaffinity(0)))]
    deadline = time.monotonic() + float(limit)
    for worker in workers:
        worker.start()
    while time.monotonic() < deadline and (any(w.is_alive() for w in workers) or not results.empty()):
        with suppress(queue.Empty):
            found.append(results.get(timeout=0.3))
            found.sort(key=lambda problem: order.index(problem["name"]))
            text = json.dumps({"version": 1, "method": METHOD, "problems": found}, separators=(",", ":"))
            path.write_text(text.replace('{"name"', '\n{"name"') + "\n")  # at once, in case it is cut short
    for worker in workers:
        worker.kill()
    print("Not recorded:", sorted(set(names) - {problem["name"] for problem in found}) or "none")
