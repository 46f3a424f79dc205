"""Chooses where a call runs, and runs it there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileexplore.errors import ArgumentError
from tileexplore.hardware.targets import TARGETS, Target
from tileexplore.ir.ops.mesh import synchronises
from tileexplore.runtime import driver
from tileexplore.runtime.arguments import Call
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.disjoint import check_disjoint
from tileexplore.runtime.program import Plan
from tileexplore.runtime.staging import on_host
from tileexplore.runtime.tensors import as_arrays


def choose_target(call: Call) -> Target:
    if call.target:
        return call.target
    device = _device(call)
    return device.target if device else TARGETS["sm_90"]


def run(compiled: CompiledKernel, call: Call) -> Plan | None:
    """Gives the plan of a launch on tensors that live on the GPU."""
    call.check_tensors(compiled.written)
    check_disjoint(compiled.graph.disjoint, call)
    if call.member:
        return call.member.run(compiled, call)
    backend = call.backend or compiled.backend
    if backend != "reference":
        compiled.check_runnable()
    elif synchronises(compiled.graph.module):
        raise ArgumentError(
            f'backend="reference" runs one tile at a time, but the tiles of {compiled.source.name} '
            'synchronise with each other: use backend="sim"'
        )
    if backend == "cuda":
        driver.require_gpu()
    if backend in (None, "cuda") and (device := _device(call)):
        if device.runs(compiled.target):
            return compiled.program(device).run(call.values, compiled.written)
        if backend:
            raise ArgumentError(
                f"the {device.name} is sm_{device.version}, and cannot run target {compiled.target.name}: "
                'leave the target out, or use backend="sim"'
            )
    if call.device is None:
        _run_on_host(compiled, call.values, backend)
    else:
        with on_host(driver.device(call.device), call.values, compiled.written) as copies:
            _run_on_host(compiled, copies, backend)
    return None


def _device(call: Call) -> driver.Device | None:
    if call.device is not None:
        return driver.device(call.device)
    return None if driver.why_unavailable() else driver.default_device()


def _run_on_host(compiled: CompiledKernel, values: Sequence[Any], backend: str | None) -> None:
    arguments = as_arrays(values)
    if backend == "reference":
        from tileexplore.sim.reference import interpret

        interpret(compiled.graph.module, arguments)
    else:
        from tileexplore.sim.simulator import simulate

        simulate(compiled.module("thread"), arguments, registers=compiled.registers_of)
