"""Reads and writes, in place, the elements of a NumPy array, a torch tensor on any device, or a list."""

from __future__ import annotations

import sys
from numbers import Number
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError


def _is_torch(data: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported torch
    return torch is not None and isinstance(data, torch.Tensor)


def flat_alias(data: Any) -> Any:
    """`data` as one dimension, sharing its memory."""
    if isinstance(data, list):
        if not all(isinstance(item, Number | np.generic) for item in data):
            raise LayoutError("a list used as data must be flat and hold only numbers")
        return data
    if not (isinstance(data, np.ndarray) or _is_torch(data)):
        raise LayoutError(f"data must be a NumPy array, a torch tensor or a list, got {type(data).__name__}")
    if data.ndim == 1:
        return data
    if not (data.is_contiguous() if _is_torch(data) else data.flags.c_contiguous):
        raise LayoutError(
            f"data of shape {tuple(data.shape)} is not contiguous in row-major order, so it cannot be"
            " flattened without a copy: pass the underlying array, and put the strides in the descriptor"
        )
    return data.view(-1) if _is_torch(data) else np.asarray(data).reshape(-1)


def numpy_dtype(name: Any) -> np.dtype[Any]:
    if isinstance(name, np.dtype) and name.kind in "biufc":
        return name
    from tileexplore.dtypes import as_dtype  # not at the top, because ml_dtypes is slow to load

    return as_dtype(name).dtype


def dtype_of(data: Any) -> np.dtype[Any]:
    return numpy_dtype(data.dtype) if _is_torch(data) else np.asarray(data).dtype


def _bits(tensor: Any) -> Any:
    """The tensor as integers of the same width: torch cannot index, or give NumPy, every dtype."""
    name = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}[tensor.element_size()]
    return tensor.detach().view(getattr(sys.modules["torch"], name))


def read(data: Any, elements: np.ndarray) -> np.ndarray:
    if isinstance(data, list):
        return np.array([data[element] for element in elements], dtype=object)
    if _is_torch(data):
        where = sys.modules["torch"].tensor(elements, device=data.device)
        return _bits(data)[where].cpu().numpy().view(dtype_of(data))
    return data[elements]


def write(data: Any, elements: np.ndarray, values: np.ndarray) -> None:
    """`values` has the dtype that `read` gives."""
    if isinstance(data, list):
        for element, value in zip(elements, values, strict=True):
            data[element] = value
    elif _is_torch(data):
        torch, bits = sys.modules["torch"], _bits(data)
        source = torch.from_numpy(values.view(numpy_dtype(bits.dtype)))
        bits[torch.tensor(elements, device=data.device)] = source.to(data.device)
    elif data.flags.writeable:
        data[elements] = values
    else:
        raise LayoutError("the buffer's data is read-only")
