"""A call like an earlier one skips every check that cannot come out differently.

Calls are alike if their keywords, the types of their scalars, and the shapes, strides, dtypes, devices,
alignments and `requires_grad` of their torch tensors are equal. Addresses and scalars are free to change.
This file runs at every call, so it is written for speed.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.lang.forms import flatten
from tileexplore.runtime import autograd
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.meshes import OnMesh
from tileexplore.runtime.arguments.tensors import Tensor, torch_stream_finder
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda.program import Plan
from tileexplore.runtime.keys import value_key

_INT64_LOW, _INT64_HIGH = -(2**63), 2**63 - 1
# What makes calls alike; each argument's address or value; and the arguments, in a row and less their meshes.
Likeness = tuple[Hashable, list[Any], Sequence[Any]]


def likeness(args: Sequence[Any], keywords: Mapping[str, Any], pinned: object = None) -> Likeness | None:
    """None if this call has no short cut."""
    if "torch" not in sys.modules:
        return None
    tensor_type = sys.modules["torch"].Tensor
    key: list[Any] = [pinned]
    numbers: list[Any] = []
    given = args
    try:
        for value in args:
            kind: Any = type(value)
            if kind is not tensor_type:
                if kind is float or kind is bool or (kind is int and _INT64_LOW <= value <= _INT64_HIGH):
                    key.append(kind)
                    numbers.append(value)
                    continue
                if isinstance(value, np.generic):
                    key.append(kind)
                    numbers.append(value.item())
                    continue
                if isinstance(value, OnMesh):
                    key.append(value._part)
                    position, value = len(numbers), value.local
                    args = (*args[:position], value, *args[position + 1 :])
                    kind = type(value)
                if not _holds_its_data(kind, tensor_type):
                    if value is None:
                        key.append(None)
                        numbers.append(False)
                        continue
                    return _of_tuples(given, keywords, pinned) if isinstance(value, tuple | list) else None
            if (device := value.get_device()) < 0 or value.is_neg() or not (address := value.data_ptr()):
                return None
            key += value.shape, value.stride(), value.dtype, device, address & 15, value.requires_grad
            numbers.append(address)
    except RuntimeError:  # a sparse tensor or the like, which the full check explains
        return None
    if keywords:
        for name, value in keywords.items():
            key += name, value if type(value) is int else value_key(value)
    return tuple(key), numbers, args


def _of_tuples(args: Sequence[Any], keywords: Mapping[str, Any], pinned: object) -> Likeness | None:
    row: dict[str, Any] = {}
    try:
        forms = [(len(row), flatten(str(place), value, row)) for place, value in enumerate(args)]
    except ArgumentError:  # which the full check explains
        return None
    return likeness(list(row.values()), keywords, (pinned, *forms))


@functools.lru_cache(64)
def _holds_its_data(kind: Any, tensor_type: Any) -> bool:
    """A subclass that handles torch's ops itself, as fake and distributed tensors do, may hold none."""
    return tensor_type in kind.__mro__ and kind.__torch_dispatch__ is tensor_type.__torch_dispatch__


class Repeat:
    """`run(numbers, args)` launches, unless the tensors overlap in another way or the kernel reads something
    new. It tells whether it did."""

    __slots__ = ("compiled", "is_current", "run")

    def __init__(self, compiled: CompiledKernel, plan: Plan, call: Call) -> None:
        torch, names = sys.modules["torch"], call.names
        tensors = [(k, value) for k, value in enumerate(call.values) if isinstance(value, Tensor)]
        overlaps, distances = [], []
        places = [(k, tensor.address, *tensor.span) for k, tensor in tensors]
        for (i, first, start, stop), (j, second, its_start, its_stop) in itertools.combinations(places, 2):
            distance = second - first
            low, high = distance + start - its_stop, distance + stop - its_start
            overlaps.append((i, j, low < distance < high))
            distances += [distance] if low < distance < high else [low, high]

        def record_write(args: Sequence[Any]) -> None:
            with pointing_at_caller():
                autograd.record_write(compiled.source.name, names, args, compiled.written)

        requires_grad = any(tensor.owner.requires_grad for _, tensor in tensors)
        self.compiled, self.is_current = compiled, compiled.graph.is_current
        self.run: Callable[[Sequence[Any], Sequence[Any]], bool]
        self.run = _run_maker(tuple(overlaps), tuple(compiled.written), requires_grad)(
            *(self.is_current, plan.launches, torch_stream_finder(), plan.device.ordinal, record_write),
            *(torch.autograd.forward_ad, torch.is_grad_enabled, torch._C._increment_version, *distances),
        )


_RUN = """
def make(is_current, launches, current_stream, device, record_write, forward_ad, is_grad_enabled, bump,
         {limits}):
    def run(numbers, args):
        if {overlaps_differ} not is_current():
            return False
        found = launches(*numbers)
        if forward_ad._current_level >= 0{needs_graph}:
            record_write(args)
        else:
            bump(({outputs}))
        stream = current_stream(device)
        for entry, blocks, arguments in found:
            entry.launch(stream, blocks, arguments)
        return True
    return run
"""


@functools.lru_cache(256)
def _run_maker(
    overlaps: tuple[tuple[int, int, bool], ...], written: tuple[int, ...], requires_grad: bool
) -> Callable[..., Any]:
    """Unrolls the loops over the arguments. Tensors that overlapped must keep their distance."""
    limits, tests = [], []
    for i, j, overlap in overlaps:
        distance, pair = f"numbers[{j}] - numbers[{i}]", f"{i}_{j}"
        limits += [f"at{pair}"] if overlap else [f"low{pair}", f"high{pair}"]
        tests.append(f"{distance} != at{pair} or " if overlap else f"low{pair} < {distance} < high{pair} or ")
    text = _RUN.format(
        limits=", ".join(limits),
        overlaps_differ="".join(tests),
        needs_graph=" or is_grad_enabled()" if requires_grad else "",
        outputs="".join(f"args[{position}], " for position in written),
    )
    scope: dict[str, Any] = {"__name__": __name__}
    exec(compile(text, "<repeated call>", "exec"), scope)
    return scope["make"]
