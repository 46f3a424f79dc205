"""Chooses where a call runs, and runs it there."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from tileexplore.errors import ArgumentError
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import DEFAULT_TARGET, TARGETS
from tileexplore.ir.ops.mesh import needs_others_running
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.disjoint import check_disjoint
from tileexplore.runtime.arguments.tensors import as_arrays
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.cuda.program import Plan
from tileexplore.runtime.cuda.staging import copies_on_host, on_host


def choose_target(call: Call) -> Target:
    return target_for(call.device, call.target)


def target_for(ordinal: int | None, named: Target | None) -> Target:
    """It leaves CUDA uninitialised. A name stands for the GPU's own limits, if it is the GPU's name."""
    if named and named is not TARGETS.get(named.name):
        return named
    own = None if _why_unfit(ordinal) else _device(ordinal).target
    if named:
        return own if own and own.name == named.name else named
    return own or DEFAULT_TARGET


def run(compiled: CompiledKernel, call: Call) -> Plan | None:
    """Gives the plan of a launch on tensors that live on the GPU."""
    call.check_tensors(compiled.written)
    check_disjoint(compiled.graph.disjoint, call)
    if call.member:
        return call.member.run(compiled, call)
    backend = call.backend or compiled.backend
    if backend != "reference":
        compiled.check_runnable()
    elif needs_others_running(compiled.graph.module):
        raise ArgumentError(
            f'backend="reference" runs one tile at a time, but the tiles of {compiled.source.name} '
            'synchronise with each other: use backend="sim"'
        )
    error = None if backend == "reference" else compiled.proven_error(call.example)
    if error and backend == "cuda":
        raise error
    device = gpu_for(call.device, compiled.target, backend)
    if error:
        if not device:  # the simulator may show the fault itself, such as a race with its two threads
            _run_on_host(compiled, copies_on_host(call.values, call.device), backend)
        raise error
    program = device and compiled.program(device)
    call.record_write(compiled.source.name, compiled.written)
    if program:
        return program.run(call.values, compiled.written)
    if call.device is None:
        _run_on_host(compiled, call.values, backend)
    else:
        with on_host(driver.device(call.device), call.values, compiled.written) as copies:
            _run_on_host(compiled, copies, backend)
    return None


def _device(ordinal: int | None) -> driver.Device:
    return driver.default_device() if ordinal is None else driver.device(ordinal)


def gpu_to_launch_on(compiled: CompiledKernel, call: Call) -> driver.Device:
    """For a caller that launches by itself. It raises what a call with backend="cuda" would."""
    check_disjoint(compiled.graph.disjoint, call)
    compiled.check_runnable()
    if error := compiled.proven_error(call.example):
        raise error
    device = gpu_for(call.device, compiled.target, "cuda")
    assert device
    return device


def _why_unfit(ordinal: int | None) -> str | None:
    return driver.why_unavailable() if ordinal is None else _device(ordinal).why_unfit


def gpu_for(ordinal: int | None, target: Target, backend: str | None) -> driver.Device | None:
    """None if the call runs on the host. `ordinal` is that of the GPU that holds its tensors, if one does."""
    if backend not in (None, "cuda"):
        return None
    failed = driver.start()
    if reason := _why_unfit(ordinal) or failed:
        if backend:
            raise driver.needs_gpu(reason)
        if driver.has_gpu():
            _say_once(f"tileexplore: kernels run in the simulator, on the CPU, because {reason}.")
        return None
    device = _device(ordinal)
    if backend and not device.runs(target):
        raise ArgumentError(
            f"the {device.name} is sm_{device.version}, and cannot run target {target.name}: "
            'leave the target out, or use backend="sim"'
        )
    return device if device.runs(target) else None


@functools.cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


def _run_on_host(compiled: CompiledKernel, values: Sequence[Any], backend: str | None) -> None:
    arguments = as_arrays(values)
    if backend == "reference" or (backend is None and compiled.is_scheduled_elsewhere):
        from tileexplore.sim.reference import interpret

        interpret(compiled.graph.module, arguments)
    else:
        from tileexplore.sim.simulator import simulate

        simulate(
            compiled.module("thread"), arguments, registers=compiled.registers_of, target=compiled.target
        )
