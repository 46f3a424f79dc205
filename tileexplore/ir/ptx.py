"""Inline PTX: how its text names its operands, and the Python function that stands in for it on the CPU."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tileexplore.dtypes import DType
from tileexplore.errors import SimulationError
from tileexplore.ir.core import Op
from tileexplore.ir.elementwise import cast

OPERAND = re.compile(r"(?<![\w%$])[$%](\d{1,9})\b")


class Twin(str):
    """An attribute that prints as the function's name, and carries the function."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        twin = cls(getattr(function, "__name__", "twin"))
        twin.function = function
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # a worker process has no other way to a lambda, or to a notebook's function

        return _unpickled, (cloudpickle.dumps(self.function),)


def _unpickled(data: bytes) -> Twin:
    return Twin.of(pickle.loads(data))


def elements_per_register(dtype: DType, pack: int) -> int:
    return max(1, min(pack, 4 // dtype.itemsize))


def registers_for(dtype: DType, pack: int) -> int:
    return pack // elements_per_register(dtype, pack)


def run_twin(op: Op, *operands: Any) -> Any:
    """One result of a tile.ptx or thread.ptx. The twin sees flat arrays of its own."""
    twin, arrays, count = op.attrs["twin"], np.broadcast_arrays(*operands), len(op.attrs["outputs"])
    if not isinstance(twin, Twin):
        raise SimulationError("IR that was read from text has no twin for its inline PTX", op.loc)
    try:
        with np.errstate(all="ignore"):
            found = twin.function(*(array.flatten() for array in arrays))
        results = found if isinstance(found, tuple | list) else (found,)
        if len(results) != count or any(result is None for result in results):
            raise ValueError(f"it must return {count} array{'s' * (count > 1)}")
        result = np.broadcast_to(results[op.attrs["output"]], arrays[0].size)
        return cast(result, op.result.dtype).reshape(arrays[0].shape)
    except Exception as error:
        message = f"the twin of this PTX failed on NumPy arrays: {type(error).__name__}: {error}"
        raise SimulationError(message, op.loc) from error
