"""Takes one random kernel through NumPy and the backends, and shrinks it if they differ."""

import re
from dataclasses import replace

import numpy as np

import tileexplore as te
from support.fuzz import dot_loops, expressions
from support.llvm.as_ptx import run_as_ptx
from support.llvm.on_cpu import CpuModule, run_on_cpu
from support.llvm.xe_on_cpu import XeModule
from support.tileir.interpreter import run_tileir
from tileexplore.ir.verifier import verify
from tileexplore.runtime.cuda.limits import register_handover_problem
from tileexplore.runtime.cuda.program import Program
from tileexplore.sim.simulator import simulate


def generate(seed, **options):
    """`options`, such as a target, replace those that were drawn."""
    program = (expressions if seed % 3 == 0 else dot_loops).generate(seed)
    return replace(program, options=program.options | options)


def compile_program(program, every_pass=False):
    """None if its tiles do not fit in shared memory."""
    compiled = te.kernel(program.source).compile(*program.arguments(), **program.options)
    if compiled.is_scheduled_elsewhere:
        return compiled
    steps = compiled.lowering.steps("thread")
    for step in steps if every_pass else {step.stage: step for step in steps}.values():
        verify(step.module)
    needed = max((function.attrs["shared_bytes"] for function in compiled.functions), default=0)
    return compiled if needed <= compiled.target.shared_bytes_per_block else None


def check(program, compiled, backends):
    """A call would refuse a load that only ever reads its fill. That must be right too, so run modules."""
    expected = program.expected()
    module = compiled.launcher if compiled.is_scheduled_elsewhere else compiled.module("thread")
    for backend in backends:
        arguments = program.arguments()
        if backend == "reference":
            compiled(*arguments, backend=backend)
        elif backend == "ptx":
            run_as_ptx(compiled, arguments, program.resident_blocks)
        elif backend == "cpu":
            loader = XeModule if compiled.target.family == "intel" else CpuModule
            run_on_cpu(compiled, arguments, program.resident_blocks, loader)
        elif backend == "tileir":
            run_tileir(compiled, arguments)
        elif backend == "ptxas":
            assert compiled.binary
            for function in (op for op in module.region.ops if op.name == "thread.func"):
                assert not (
                    problem := register_handover_problem(function, compiled.registers_of(function))
                ), problem
            continue
        elif backend == "sim":
            blocks = program.resident_blocks
            simulate(module, arguments, seed=program.seed, resident_blocks=blocks, progress=False)
        else:
            _Crowded(module, compiled.generated, program.resident_blocks).run(arguments)
        for position, (actual, wanted) in enumerate(zip(arguments[:-1], expected, strict=True)):
            if actual.tobytes() != wanted.tobytes():  # as they may for a zero's sign
                actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
                wrong = np.argwhere(actual != wanted)
                assert not len(wrong), f"{backend} differs at {len(wrong)} of tensor {position}: {wrong[0]}"


class _Crowded(Program):
    """Launches a persistent grid as if the GPU held only so many blocks."""

    def __init__(self, module, source, blocks):
        self.blocks = blocks
        super().__init__(module, source=source)

    def _load(self, function):
        super()._load(function)
        self.resident_blocks[function] = self.blocks or self.resident_blocks.get(function)


def failure(program):
    """The kind of thing that goes wrong on the simulator, if any does."""
    try:
        if compiled := compile_program(program):
            check(program, compiled, ["sim"])
    except Exception as error:
        return type(error), re.sub(r"[\d_]+", "", str(error))[:20]
    return None


def shrink(program):
    """Drops each option and each line that the failure does not need."""
    kind, lines = failure(program), program.source.splitlines(keepends=True)
    if kind is None:
        return program
    for key in [key for key in program.options if key != "target"]:
        fewer = replace(program, options={k: value for k, value in program.options.items() if k != key})
        program = fewer if failure(fewer) == kind else program
    for number in reversed(range(2, len(lines))):
        rest = (
            lines[:number]
            + lines[number + 1 + (lines[number + 1 : number + 2] == [_blank(lines[number], 4)]) :]
        )
        for kept in (rest, [*lines[:number], _blank(lines[number]), *lines[number + 1 :]]):
            if _runs(shorter := replace(program, source="".join(kept))):
                program, lines = (shorter, kept) if failure(shorter) == kind else (program, lines)
                break
    return program


def _blank(line, deeper=0):
    return " " * (len(line) - len(line.lstrip()) + deeper) + "pass\n"


def _runs(program):
    if re.search(r"while (\w+) <(?![\s\S]*\1 = \1 \+)", program.source):  # it would never end
        return False
    try:
        program.expected()
    except (NameError, SyntaxError):
        return False
    return True
