"""Checks and times the workloads, each in a process of its own.

All of them build, compile and check at once. When the last is ready they are timed one by one, while the
others wait and leave the GPU idle.
"""

import argparse
import multiprocessing
import statistics
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import torch

import tileexplore as te

from . import model_cases, paper_cases
from .case import Case, Run

CASES = {build.__name__: build for build in [*model_cases.CASES, *paper_cases.CASES]}
TIMING_LIMIT = 15  # seconds


@dataclass
class Result:
    microseconds: dict[str, float] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)  # peers that failed, and why
    error: str = ""


def describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def working_peers(case: Case, dropped: dict[str, str]) -> dict[str, Run]:
    """The peers that run here. Which do depends on the GPU and on torch's version."""
    try:
        twins = {label: case.whole(run) for label, run in case.triton().items()}
    except ImportError as error:
        twins, dropped["Triton"] = {}, describe(error)
    peers = case.peers | twins
    for label, run in peers.items():
        try:
            if label in twins:
                case.check(run)
            else:
                run()
        except Exception as error:
            dropped[label] = describe(error)
    return {label: run for label, run in peers.items() if label not in dropped}


def measure(name: str, with_peers: bool, parent: Connection) -> None:
    """A child's work. It answers when it is ready, and again when it has had its turn."""
    result = Result()
    try:
        torch.set_num_threads(1)
        torch.manual_seed(0)
        with torch.device("cuda"):
            case = CASES[name](small=False)
            runs = {"ours": case.ours("cuda")}
            case.check(runs["ours"])
            result.findings = case.findings()
            if with_peers:
                runs |= working_peers(case, result.dropped)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        parent.send(result)
        parent.recv()
        timings = te.bench.time_interleaved(list(runs.values()), rounds=30, seconds=0.3)
        result.microseconds = {
            label: 1e6 * timing.median for label, timing in zip(runs, timings, strict=True)
        }
    except Exception as error:
        result.error = describe(error)
    parent.send(result)
    parent.recv()  # freeing a context would disturb the next case's timing


class Child:
    def __init__(self, name: str, with_peers: bool) -> None:
        context = multiprocessing.get_context("forkserver")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=measure, args=(name, with_peers, other))
        self.process.start()
        other.close()
        self.result = Result()

    def wait(self, seconds: float, step: str) -> None:
        try:
            if self.pipe.poll(max(seconds, 0)):
                self.result = self.pipe.recv()
            else:
                self.result.error = f"ran out of time while {step}"
        except (EOFError, ConnectionError):
            self.result.error = f"crashed while {step}"
        if self.result.error:
            self.process.kill()
            self.process.join()

    def time(self) -> Result:
        if not self.result.error:
            if self.process.is_alive():
                self.pipe.send("go")
            self.wait(TIMING_LIMIT, "timing")
        return self.result


def row(name: str, result: Result) -> str:
    peers = sorted((us, label) for label, us in result.microseconds.items() if label != "ours")
    ours = result.microseconds.get("ours")
    columns = [
        name,
        "failed" if result.error else f"{ours:.1f}",
        f"{peers[0][0] / ours:.2f}" if peers else "",
        "; ".join(f"{label} {us:.1f}" for us, label in peers),
        ", ".join(result.findings),
    ]
    return f"| {' | '.join(columns)} |"


def on_gpu(names: list[str], with_peers: bool, limit: float) -> bool:
    multiprocessing.set_forkserver_preload([__name__])  # torch is imported once for all the children
    children = {name: Child(name, with_peers) for name in names}
    try:
        deadline = time.monotonic() + limit
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}. Medians, from a cold cache.\n")
        for child in children.values():
            child.wait(deadline - time.monotonic(), "compiling or checking")
        print("| Kernel | Ours, µs | Best peer / ours | Peers, µs | Findings |\n|---|--:|--:|---|---|")
        for name, child in children.items():
            print(row(name, child.time()), flush=True)
    finally:
        for child in children.values():
            child.process.kill()
    print()
    ratios = []
    for name, child in children.items():
        times = dict(child.result.microseconds)
        if len(times) > 1:
            ours = times.pop("ours")
            ratios.append(min(times.values()) / ours)
        if child.result.error:
            print(f"- {name} failed: {child.result.error}")
        for label, why in child.result.dropped.items():
            print(f"- {name} lacks the peer {label}: {why}")
    if ratios:
        print(f"Geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")
    return not any(child.result.error for child in children.values())


def in_simulator(name: str) -> bool:
    try:
        torch.manual_seed(0)
        case = CASES[name](small=True)
        case.check(case.ours("sim"))
    except Exception as error:
        print(f"{name} failed: {describe(error)}", flush=True)
        return False
    print(f"{name} is right in the simulator, at a small size", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workloads", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--no-peers", action="store_true", help="time only our kernels")
    parser.add_argument("--limit", type=float, default=90, help="seconds to build, compile and check in")
    arguments = parser.parse_args()
    names = list(dict.fromkeys(arguments.names or CASES))
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"no workload is called {', '.join(unknown)}; there are {', '.join(CASES)}")
    if torch.cuda.is_available():
        return int(not on_gpu(names, not arguments.no_peers, arguments.limit))
    failures = [name for name in names if not in_simulator(name)]
    return int(bool(failures))
