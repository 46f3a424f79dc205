"""Runs many random kernels in child processes, so that a hang or a fault loses one seed only.

    python -m support.fuzz.campaign 0:2000 --backends sim cuda
    python -m support.fuzz.campaign 17:18 --shrink

A kernel goes on to the next backend only once it has agreed with NumPy. "ptxas" compiles it to machine code,
with no GPU. "ptx" runs its PTX in the simulator, and "cpu" runs AMD's or Intel's code on the CPU.
"tileir" interprets the CUDA Tile IR of `--codegen tileir`.
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
from collections import Counter, defaultdict
from multiprocessing.connection import wait

from support.fuzz import checks, paths

AGREED, TOO_LARGE = "agreed", "too large for shared memory"


def _outcome(seed, backends, options):
    program = checks.generate(seed, **options)
    if not (compiled := checks.compile_program(program)):
        return TOO_LARGE, set(), set()
    checks.check(program, compiled, backends)
    if compiled.is_scheduled_elsewhere:
        return AGREED, set(), set()
    is_compiled = "ptxas" in backends or ("cuda" in backends and compiled.target.has("wgmma"))
    notes = compiled.binary.notes if is_compiled else ()
    return AGREED, paths.paths_taken(compiled), {note[1:6] for note in notes}


def _serve(pipe, *task):
    """It ends at a failure, since a fault spoils the GPU's context."""
    while (seed := pipe.recv()) is not None:
        try:
            pipe.send(_outcome(seed, *task))
        except Exception as error:
            pipe.send((f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:150], set(), set()))
            return


def outcomes(seeds, backends, jobs, patience, limit, **options):
    """For each seed that starts within `limit` seconds: its verdict, its paths, and ptxas's notes."""
    context, seeds, end = multiprocessing.get_context("fork"), iter(seeds), time.monotonic() + limit
    busy = {}  # for each child's pipe: the child, its seed, and when to give up

    def hand_out(pipe=None, child=None):
        seed = next(seeds, None) if time.monotonic() < end else None
        if seed is not None and child is None:
            pipe, theirs = context.Pipe()
            (child := context.Process(target=_serve, args=(theirs, backends, options), daemon=True)).start()
            theirs.close()
        if child:
            pipe.send(seed)
        if seed is not None:
            busy[pipe] = (child, seed, time.monotonic() + patience)

    for _ in range(jobs):
        hand_out()
    while busy:
        ready = wait(list(busy), timeout=1)
        for pipe in [pipe for pipe in busy if pipe in ready or busy[pipe][2] < time.monotonic()]:
            child, seed, _ = busy.pop(pipe)
            try:
                outcome = pipe.recv() if pipe in ready else (f"no answer in {patience} s", set(), set())
            except EOFError:
                outcome = ("the process died", set(), set())
            yield seed, *outcome
            if outcome[0] in (AGREED, TOO_LARGE):
                hand_out(pipe, child)
            else:
                child.kill()
                hand_out()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", type=lambda text: range(*map(int, text.split(":"))), help="first:stop")
    parser.add_argument(
        "--backends",
        nargs="+",
        default=["sim"],
        choices=["reference", "sim", "ptxas", "ptx", "cpu", "tileir", "cuda"],
    )
    parser.add_argument("--target", help="for every kernel, in place of the one that is drawn")
    parser.add_argument("--codegen")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--patience", type=float, default=60, help="seconds that one kernel may take")
    parser.add_argument("--limit", type=float, default=float("inf"), help="start none after so many seconds")
    parser.add_argument(
        "--shrink", action="store_true", help="print each kernel, made as short as still fails"
    )
    args = parser.parse_args(arguments)
    options = {name: value for name in ("target", "codegen") if (value := getattr(args, name))}
    if args.shrink:
        print(*(checks.shrink(checks.generate(seed, **options)) for seed in args.seeds), sep="\n\n")
        return 0
    start, seeds, taken, noted = time.monotonic(), defaultdict(list), Counter(), defaultdict(list)
    for seed, verdict, own, notes in outcomes(
        args.seeds, args.backends, args.jobs, args.patience, args.limit, **options
    ):
        seeds[re.sub(r"(?<![a-z])\d+", "N", verdict)].append(seed)
        taken.update(own)
        for note in notes:
            noted[note].append(seed)
    ran, agreed, large = sum(map(len, seeds.values())), seeds.pop(AGREED, []), seeds.pop(TOO_LARGE, [])
    print(f"{ran} of {len(args.seeds)} kernels ran in {time.monotonic() - start:.0f} s:", end=" ")
    print(f"{len(agreed)} agreed among NumPy, {', '.join(args.backends)}; {len(large)} were {TOO_LARGE}")
    print("paths:", ", ".join(f"{path} {taken[path]}" for path in paths.ALL))
    for what, found in [*noted.items(), *seeds.items()]:
        print(f"{len(found)} x {what}: seeds", *sorted(found)[:12])
    return int(bool(seeds))


if __name__ == "__main__":
    sys.exit(main())
