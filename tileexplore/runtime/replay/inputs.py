"""Copies of a call's arguments, and the outputs that its reference gives. Configurations share them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.binding import Call
from tileexplore.runtime.arguments.tensors import Tensor, as_arrays, describe
from tileexplore.runtime.cuda.staging import copies_on_host, host_copies

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel


class Inputs:
    """With a reference the arguments are copied at once, since a later call may change them."""

    def __init__(self, call: Call, reference: Any = None, tolerance: float | None = None) -> None:
        if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < np.inf):
            raise ArgumentError(f"tolerance must be a number that is not negative, got {tolerance!r}")
        self.call, self.reference, self.tolerance = call, reference, tolerance
        self._expected: dict[int, Any] | None = None
        if reference is not None:
            self._values  # noqa: B018

    @cached_property
    def _values(self) -> list[Any]:
        for name, value in zip(self.call.names, self.call.values, strict=True):
            if isinstance(value, Tensor) and not value.has_data:
                raise ArgumentError(f"values need data, but {name} has only a shape: pass arrays")
            if isinstance(value, Tensor) and value.part:
                raise ArgumentError(f"a replay runs one rank alone, but {name} lies on a mesh")
        return copies_on_host(self.call.values, self.call.device)

    def arrays(self) -> list[Any]:
        """Fresh copies, with the arguments' own strides and overlaps."""
        return as_arrays(host_copies(self._values))

    def expected(self, compiled: CompiledKernel) -> dict[int, Any]:
        """The reference's outputs, by their positions among the arguments."""
        if self._expected is None:
            names, written, given = self.call.names, compiled.written, self.reference
            if given is None:
                raise ArgumentError("there is nothing to compare with: pass reference=")
            by_position = _matched(self._called(compiled) if callable(given) else given, names, written)
            self._expected = {p: _array(each, names[p], self._values[p]) for p, each in by_position.items()}
        return self._expected

    def _called(self, compiled: CompiledKernel) -> Any:
        """On copies, of the kind of array that the user gave."""
        values = list(map(_like, self.call.values, self.arrays()))
        privileges = compiled.graph.module.region.ops[0].attrs["privileges"]
        arguments = self.call.by_parameter(compiled.source, values)
        outputs = {self.call.names[p] for p in compiled.written if privileges[p] == "write"}
        inputs = [value for name, value in arguments.items() if name not in outputs]
        if _needs_more(self.reference, inputs) or not outputs:
            result = self.reference(*arguments.values())
            return [values[p] for p in compiled.written] if result is None else result
        return self.reference(*inputs)


def _needs_more(function: Any, inputs: Sequence[Any]) -> bool:
    try:
        inspect.signature(function).bind(*inputs)
    except TypeError:
        return True
    except ValueError:  # a built-in one, which will return its result
        pass
    return False


def _like(original: Any, array: Any) -> Any:
    if not isinstance(original, Tensor):
        return array.item()
    if hasattr(original.owner, "new_empty"):  # torch, which takes no NumPy array of bfloat16
        flat = original.owner.new_empty(array.shape, device="cpu")
        _array(flat, "", original, is_view=True)[...] = array
        return flat.to(original.owner.device)
    return array


def _matched(given: Any, names: Sequence[str], written: Sequence[int]) -> dict[int, Any]:
    outputs = {names[p]: p for p in written}
    if isinstance(given, Mapping):
        if given and given.keys() <= outputs.keys():
            return {outputs[name]: value for name, value in given.items()}
        got = ", ".join(map(str, given)) or "none"
    else:
        listed = list(given) if isinstance(given, tuple | list) else [given]
        if 0 < len(listed) <= len(written):
            return dict(zip(written[-len(listed) :], listed, strict=True))
        got = f"{len(listed)} values"
    raise ArgumentError(
        f"the reference must give the kernel's outputs ({', '.join(outputs) or 'none'}), got {got}"
    )


def _array(value: Any, name: str, output: Tensor, is_view: bool = False) -> Any:
    value = value.detach() if hasattr(value, "detach") else value
    tensor = describe(np.asarray(value) if isinstance(value, int | float | np.generic) else value)
    if tensor is None or not tensor.has_data:
        raise ArgumentError(f"the reference for {name} must be an array, got {type(value).__name__}")
    (array,) = as_arrays([tensor] if is_view else copies_on_host([tensor], tensor.device))
    if array.shape != output.shape and not array.size == np.prod(output.shape) == 1:
        raise ArgumentError(f"{name} has shape {output.shape}, but its reference has shape {array.shape}")
    return array.reshape(output.shape)
