"""Sorts a call's arguments into tensors, scalars, constants and options, and checks them."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.errors import ArgumentError
from tileexplore.hardware.target import Target
from tileexplore.hardware.targets import find_target
from tileexplore.ir.host import Placement
from tileexplore.ir.query.memory import VECTOR_BYTES
from tileexplore.ir.types import HUGE_SIDE_LIMIT, USUAL_SIDE_LIMIT, ScalarType, global_tensor
from tileexplore.lang.forms import Form, flatten, regroup
from tileexplore.lang.frontend.graph import Parameter
from tileexplore.lang.meshes import Hidden
from tileexplore.lang.source.definition import KernelSource
from tileexplore.passes.options import OPTION_NAMES, Options
from tileexplore.runtime import autograd
from tileexplore.runtime.arguments.facts import alias_numbers, facts_of, overlaps_itself, repeats_offsets
from tileexplore.runtime.arguments.meshes import Member, common_member, whole_shape
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.arguments.tensors import Tensor, describe
from tileexplore.runtime.cuda.staging import copies_on_host

BACKENDS = ("cuda", "sim", "reference")
SETTINGS = (*OPTION_NAMES, "backend", "target")
Example = tuple[Any, ...] | None  # a call's Placements and scalars, if they are known
MOST_INDICES = 2**16  # in a tensor whose contents the time model may read
_WEAK = ((bool, dtypes.bool), (int, dtypes.int64), (float, dtypes.float64))
_SCALAR_TYPES = {dtype.dtype: ScalarType(dtype) for dtype in dtypes.ALL}


@dataclass(frozen=True)
class Call:
    names: tuple[str, ...]  # of the run-time parameters, and of each item of one that is a tuple
    values: tuple[Any, ...]  # a Tensor or a NumPy scalar for each
    parameters: tuple[Parameter, ...]
    constants: dict[str, Any]
    options: Options
    backend: str | None
    target: Target | None
    device: int | None  # the GPU that holds the tensors
    member: Member | None = None  # the rank that holds its mesh tensors

    @cached_property
    def example(self) -> Example:
        """For the analyses. An address counts only up to 16 bytes, so that reports do not vary by chance."""
        found = tuple(
            Placement(value.address % VECTOR_BYTES, value.shape, value.strides)
            if isinstance(value, Tensor)
            else value
            for value in self.values
        )
        return found or None

    @cached_property
    def example_with_indices(self) -> Example:
        """With the contents of small int32 and int64 tensors. It waits for the GPU, if they lie on one."""
        wanted = {k: value for k, value in enumerate(self.values) if _holds_indices(value)}
        if not wanted or not self.example:
            return self.example
        tensors, example = list(wanted.values()), list(self.example)
        for k, copy in zip(
            wanted, tensors if self.device is None else copies_on_host(tensors, self.device), strict=True
        ):
            example[k] = example[k]._replace(contents=copy.as_array().tobytes())
        return tuple(example)

    def by_parameter(self, source: KernelSource, row: Iterable[Any]) -> dict[str, Any]:
        """`row` has an item for each of the values. They go back into the call's tuples, and None stays."""
        arguments = regroup([parameter.form for parameter in self.parameters], row)
        return {p.name: argument for p, argument in zip(run_time_parameters(source), arguments, strict=True)}

    def check_runnable(self, written: Iterable[int]) -> None:
        """In this process alone, as tuning, timing and `check` run it."""
        for name, value in zip(self.names, self.values, strict=True):
            if isinstance(value, Tensor) and value.part:
                raise ArgumentError(
                    f"{name} lies on a mesh, and autotuning, benchmarks and `check` run one process alone: "
                    "call a plain @te.kernel from a function that te.distributed.launch runs"
                )
        self.check_tensors(written)

    def record_write(self, kernel: str, written: Sequence[int]) -> None:
        """The last step before a kernel writes the caller's tensors."""
        owners = [value.owner if isinstance(value, Tensor) else None for value in self.values]
        autograd.record_write(kernel, self.names, owners, written)

    def check_wholes(self, hidden: Iterable[Hidden]) -> None:
        for position in (each.position for each in hidden if each.position is not None and self.values):
            name, shard = self.names[position], self.values[position]
            shape = whole_shape(shard.shape, shard.part.axes, shard.part.sharding)
            limit = HUGE_SIDE_LIMIT if facts_of(shard).huge else USUAL_SIDE_LIMIT
            if max(shape, default=0) > limit:
                raise ArgumentError(f"whole({name}) can have extents up to {limit}, got shape {shape}")

    def check_tensors(self, written: Iterable[int]) -> None:
        for name, value in zip(self.names, self.values, strict=True):
            if isinstance(value, Tensor) and not value.has_data:
                raise ArgumentError(
                    f"{name} has a shape but no data: `compile` takes it, and a call does not"
                )
        for position in written:
            name, tensor = self.names[position], self.values[position]
            if overlaps_itself(tensor):
                raise ArgumentError(
                    f"{name} is written, so each of its elements needs memory of its own, but with shape "
                    f"{tensor.shape} and strides {tensor.strides} it overlaps itself"
                )
            if tensor.descriptor is not None and repeats_offsets(tensor.descriptor):
                raise ArgumentError(f"{name} is written, but through its descriptor it overlaps itself")
            if not tensor.writable:
                raise ArgumentError(
                    f"{name} is written by the kernel, but it is read-only or immutable: "
                    "write to a NumPy, torch or CuPy array of your own"
                )


def _holds_indices(value: Any) -> bool:
    is_plain = isinstance(value, Tensor) and value.has_data and not value.part
    return is_plain and value.dtype in (dtypes.int32, dtypes.int64) and 0 < prod(value.shape) <= MOST_INDICES


def run_time_parameters(source: KernelSource) -> list[inspect.Parameter]:
    return [p for p in source.signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]


def bind(source: KernelSource, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    own = source.signature.parameters
    check_keywords(source, keywords)
    settings = {name: plain(value) for name, value in keywords.items() if name not in own}
    backend, target = settings.pop("backend", None), settings.pop("target", None)
    if backend is not None and not (isinstance(backend, str) and backend in BACKENDS):
        raise ArgumentError(f'backend must be "cuda", "sim" or "reference", got {backend!r}')

    given = _match(source, args, {name: value for name, value in keywords.items() if name in own})
    row: dict[str, Any] = {}
    forms = {len(row): flatten(p.name, given.pop(p.name), row) for p in run_time_parameters(source)}
    names, values = tuple(row), tuple(_convert(name, value) for name, value in row.items())
    tensors = {name: value for name, value in zip(names, values, strict=True) if isinstance(value, Tensor)}
    member = common_member({name: tensor.part for name, tensor in tensors.items() if tensor.part})
    device = _common_device(tensors)
    _check_named_extents(source, {name: values[i] for i, name in enumerate(names) if not forms.get(i, True)})
    aliases = alias_numbers(values)
    return Call(
        names,
        values,
        tuple(_parameter(values[i], row[name], aliases.get(i), forms.get(i)) for i, name in enumerate(names)),
        {name: plain(value) for name, value in given.items()},
        Options(**settings),
        backend,
        None if target is None else find_target(target),
        device,
        member,
    )


def check_keywords(source: KernelSource, keywords: Iterable[str]) -> None:
    own = source.signature.parameters
    for name in keywords:
        if name not in own and name not in SETTINGS:
            known = {candidate.lower(): candidate for candidate in (*SETTINGS, *own)}
            close = difflib.get_close_matches(name.lower().removeprefix("num_"), known, n=1, cutoff=0.5)
            constants = [p.name for p in own.values() if p.kind is p.KEYWORD_ONLY]
            hint = f"Did you mean {known[close[0]]!r}? " if close else ""
            raise ArgumentError(
                f"{source.name} has no parameter or option {name!r}. {hint}"
                f"It takes {', '.join(dict.fromkeys([*constants, *SETTINGS]))}"
            )


def plain(value: Any) -> Any:
    """Python's own value for a NumPy integer, bool or string, such as a sweep over an array gives."""
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return value.item()
    return type(value)(map(plain, value)) if type(value) in (tuple, list) else value


def _match(source: KernelSource, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    names = [parameter.name for parameter in run_time_parameters(source)]
    if len(args) > len(names):
        raise ArgumentError(
            f"{source.name} takes {len(names)} positional arguments ({', '.join(names)}), got {len(args)}"
        )
    if len(args) == len(names) and keywords.keys().isdisjoint(names):  # as usual; `bind` is slow
        given = {name: keywords.get(name, p.default) for name, p in source.signature.parameters.items()}
        given.update(zip(names, args, strict=True))
        if not any(value is inspect.Parameter.empty for value in given.values()):
            return given
    try:
        bound = source.signature.bind(*args, **keywords)
    except TypeError as error:
        raise ArgumentError(f"{source.name}({', '.join(source.signature.parameters)}): {error}") from None
    bound.apply_defaults()
    return bound.arguments


def _convert(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        if value.dtype in _SCALAR_TYPES:
            return value
    elif isinstance(value, int | float):
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ArgumentError(f"{name} must fit in int64, got a number of {value.bit_length()} bits")
        return next(dtype.dtype.type(value) for kind, dtype in _WEAK if isinstance(value, kind))
    else:
        try:
            tensor = describe(value)
        except ArgumentError as error:
            raise ArgumentError(f"{name} {error.message}") from None
        if tensor and max(tensor.shape, default=0) > HUGE_SIDE_LIMIT:
            raise ArgumentError(f"{name} can have extents up to {HUGE_SIDE_LIMIT}, got shape {tensor.shape}")
        if tensor:
            return tensor
    raise ArgumentError(
        f"{name} must be a tensor (NumPy, torch, DLPack), a number, None or a tuple of those, "
        f"got {type(value).__name__}: a compile-time constant goes after a `*`"
    )


def _parameter(value: Any, given: Any, alias: int | None, form: Form | None) -> Parameter:
    if isinstance(value, Tensor):
        type = global_tensor(len(value.shape), value.dtype, facts_of(value, alias))
        if part := value.part:
            type = replace(type, space="mesh") if part.is_symmetric else type
            return Parameter(type, mesh=part.axes, sharding=part.sharding, form=form)
        return Parameter(type, descriptor=value.descriptor, form=form)
    return Parameter(_SCALAR_TYPES[value.dtype], weak=not isinstance(given, np.generic), form=form)


def _common_device(tensors: Mapping[str, Tensor]) -> int | None:
    devices = {name: tensor.device for name, tensor in tensors.items() if tensor.has_data}
    if len(set(devices.values())) > 1:
        places = (f"{name} on {'the CPU' if gpu is None else f'cuda:{gpu}'}" for name, gpu in devices.items())
        on_mesh = any(tensor.part for tensor in tensors.values())
        hint = ": mesh.shard(array, None) puts an array on the rank's device" if on_mesh else ""
        raise ArgumentError(f"all tensors must be on one device, got {', '.join(places)}{hint}")
    return next(iter(devices.values()), None)


def _check_named_extents(source: KernelSource, values: Mapping[str, Any]) -> None:
    """Holds tensors to annotations such as `te.spec(("M", "K"), ...)`."""
    seen: dict[str, tuple[int, str, tuple[int, ...]]] = {}
    for name, value in values.items():
        wanted = source.signature.parameters[name].annotation
        if not isinstance(wanted, Spec) or not any(isinstance(extent, str) for extent in wanted.shape):
            continue
        expected = f"{name} must have shape ({', '.join(map(str, wanted.shape))})"
        if not isinstance(value, Tensor):
            raise ArgumentError(f"{expected}, got a scalar")
        shape = value.shape if value.descriptor is None else tuple(value.descriptor.get_lengths())
        if len(shape) != len(wanted.shape):
            raise ArgumentError(f"{expected}, of rank {len(wanted.shape)}, got {shape}, of rank {len(shape)}")
        for extent, length in zip(wanted.shape, shape, strict=True):
            if isinstance(extent, str):
                first, other, other_shape = seen.setdefault(extent, (length, name, shape))
                if first != length:
                    raise ArgumentError(
                        f"{expected} with {extent} = {first}, since {other} is {other_shape}, but got {shape}"
                    )
