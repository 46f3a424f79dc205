"""What the command line and the tests know of a library kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from tileexplore import dtypes
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import ArgumentError
from tileexplore.runtime.arguments.spec import Spec, spec
from tileexplore.runtime.kernel import Kernel

_SUMMATION_ERROR = 1e-4  # allowed for float32 sums taken in another order, as a share of the largest result


@dataclass(frozen=True)
class Entry:
    """The kernel's tensors are annotated with named extents: inputs first, then scratch, then outputs."""

    kernel: Kernel
    extents: tuple[str, ...]  # the names whose lengths make up a problem's shape
    shape: tuple[int, ...]  # a problem that fills a GPU
    in_torch: Callable[..., Any]  # takes torch and the inputs, and gives the outputs
    baseline_name: str = "torch"
    flops: Callable[..., int] = lambda *shape: 0  # of a problem's shape; 0 where memory sets the speed
    outputs: int = 1
    scratch: int = 0
    derived: Callable[..., dict[str, int]] = lambda *shape: {}  # other extents, from a problem's shape
    output_extents: dict[str, int] = field(default_factory=dict)  # keywords of `in_torch`: an output's axes
    exact: Callable[..., Any] | None = None  # stands in for `in_torch` where that leaves results open
    prepare: Callable[..., Any] | None = None  # takes torch and random inputs, and makes them fit together
    operand_rounding: bool = False  # the kernel rounds values it has computed before it multiplies them

    def specs(self, shape: Sequence[int] | None = None, dtype: object = None) -> list[Spec]:
        """The tensors, for `compile`. `dtype` replaces the annotations' bfloat16."""
        shape = self.shape if shape is None else tuple(shape)
        if len(shape) != len(self.extents):
            raise ArgumentError(
                f"a shape of {self.kernel.source.name} is {' '.join(self.extents)}, got {shape}"
            )
        lengths: dict[Any, int] = dict(zip(self.extents, shape, strict=True)) | self.derived(*shape)
        return [
            spec(
                [lengths.get(extent, extent) for extent in wanted.shape],
                (dtype or wanted.dtype) if wanted.dtype is dtypes.bfloat16 else wanted.dtype,
            )
            for wanted in self._annotations()
        ]

    def example(self, shape: Sequence[int], dtype: object = None, seed: int = 0) -> list[Any]:
        """NumPy arguments: random inputs, and the rest full of NaN or -1."""
        specs, random = self.specs(shape, dtype), np.random.default_rng(seed)
        arrays = [
            random.standard_normal(s.extents, np.float32)
            if s.dtype.is_float
            else random.integers(0, 256, s.extents)
            for s in self.inputs(specs)
        ]
        arrays += [np.full(s.extents, np.nan if s.dtype.is_float else -1) for s in specs[len(arrays) :]]
        return self.prepared([array.astype(s.dtype.dtype) for array, s in zip(arrays, specs, strict=True)])

    def prepared(self, arguments: list[Any]) -> list[Any]:
        """Overwrites the random inputs, of NumPy or torch, that must follow from the others."""
        if self.prepare:
            import torch

            inputs = self.inputs(arguments)
            fitting = self.prepare(torch, *(_widened(torch, value) for value in inputs))
            for value, new in zip(inputs, fitting, strict=True):
                value[...] = new.numpy() if isinstance(value, np.ndarray) else new
        return arguments

    def inputs(self, arguments: Sequence[Any]) -> list[Any]:
        return list(arguments[: -self.outputs - self.scratch])

    def bytes_moved(self, shape: Sequence[int] | None = None, dtype: object = None) -> int:
        """The least traffic: each input read once, and each output written once."""
        specs = self.specs(shape, dtype)
        return sum(prod(s.extents) * s.dtype.itemsize for s in self.inputs(specs) + specs[-self.outputs :])

    def baseline(self, torch: Any, *tensors: Any) -> list[Any]:
        """New outputs, of the dtypes of those in `tensors`, by torch's own ops."""
        results = _listed(self.in_torch(torch, *self.inputs(tensors), **self._output_extents(tensors)))
        return [result.to(like.dtype) for result, like in zip(results, tensors[-self.outputs :], strict=True)]

    def reference(self, *inputs: Any, **extents: int) -> Any:
        """The output, or a tuple of them, as torch computes it in float32. It takes NumPy or torch inputs."""
        import torch

        tensors = [_widened(torch, value) for value in inputs]
        results = _listed((self.exact or self.in_torch)(torch, *tensors, **extents))
        if any(isinstance(value, np.ndarray) for value in inputs):
            results = [result.numpy() for result in results]
        return tuple(results) if self.outputs > 1 else results[0]

    def expected(self, arguments: Sequence[Any]) -> list[Any]:
        """The `reference` for a kernel's arguments, always as a list."""
        return _listed(self.reference(*self.inputs(arguments), **self._output_extents(arguments)))

    def mismatch(self, arguments: Sequence[Any], expected: Sequence[Any] | None = None) -> str | None:
        """What is wrong with the outputs after a call. Rounding is allowed for, and NaN never passes."""
        import torch

        names = list(self.kernel.source.signature.parameters)[: len(arguments)][-self.outputs :]
        expected = self.expected(arguments) if expected is None else expected
        slack = _SUMMATION_ERROR + (
            _rounding(as_dtype(arguments[0].dtype))[0] if self.operand_rounding else 0
        )
        for name, output, wanted in zip(names, arguments[-self.outputs :], expected, strict=True):
            dtype, output, wanted = as_dtype(output.dtype), _widened(torch, output), _widened(torch, wanted)
            if dtype.is_float and wanted.numel():
                relative, absolute = _rounding(dtype)
                right = (
                    output - wanted
                ).abs() <= relative * wanted.abs() + absolute + slack * wanted.abs().max()
            else:
                right = output == wanted
            if not right.all():
                first = tuple((~right).nonzero()[0].tolist())
                return (
                    f"{int((~right).sum())} of {right.numel()} elements of {name} are wrong; "
                    f"{list(first)} is {float(output[first]):g} and should be {float(wanted[first]):g}"
                )
        return None

    def _annotations(self) -> list[Spec]:
        return [example for example in self.kernel.example_arguments() if isinstance(example, Spec)]

    def _output_extents(self, tensors: Sequence[Any]) -> dict[str, int]:
        return {name: tensors[-1].shape[axis] for name, axis in self.output_extents.items()}


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _rounding(dtype: DType) -> tuple[float, float]:
    info = ml_dtypes.finfo(dtype.dtype)
    return float(info.eps), float(info.smallest_subnormal)


def _widened(torch: Any, value: Any) -> Any:
    """A torch tensor, of float32 if it was of a narrower float."""
    is_narrow = as_dtype(value.dtype).is_narrow_float
    if isinstance(value, np.ndarray):
        return torch.from_numpy(np.array(value, np.float32 if is_narrow else None, order="C"))
    return value.float() if is_narrow else value
