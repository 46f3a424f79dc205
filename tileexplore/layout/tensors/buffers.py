"""Flat memory, where an invalid read gives a chosen value and an invalid write is dropped."""

from __future__ import annotations

from enum import Enum
from reprlib import repr as brief
from typing import Any

import numpy as np

from tileexplore.layout.checks import LayoutError, integer, member
from tileexplore.layout.tensors import storage
from tileexplore.layout.values import Displayable


class AddressSpace(Enum):
    """Where a buffer lives. `LDS` is shared memory."""

    GENERIC = "generic"
    GLOBAL = "global"
    LDS = "lds"  # shared memory
    VGPR = "vgpr"  # registers


class MemoryOperation(Enum):
    """How an update combines a value with what memory holds."""

    SET = "set"
    ADD = "add"
    ATOMIC_ADD = "atomic_add"
    ATOMIC_MAX = "atomic_max"


def cast(values: Any, dtype: np.dtype[Any], shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        if np.asarray(values).dtype.kind in "OSU":
            raise TypeError
        return np.broadcast_to(np.asarray(values, dtype), shape)
    except (TypeError, ValueError, OverflowError):
        expected = f"a {dtype} number" + (f", or numbers of shape {shape}" if shape else "")
        raise LayoutError(f"{name} must be {expected}, got {brief(values)}") from None


class BufferView(Displayable):
    """The first `buffer_size` elements of `data`, which is aliased and never copied."""

    def __init__(
        self,
        data: Any,
        buffer_size: int | None = None,
        address_space: AddressSpace = AddressSpace.GENERIC,
        invalid_element_value: Any = 0,
    ) -> None:
        self.data = storage.flat_alias(data)
        self.buffer_size = len(self.data) if buffer_size is None else integer(buffer_size, "buffer_size", 0)
        if self.buffer_size > len(self.data):
            raise LayoutError(
                f"buffer_size is {self.buffer_size}, but data has only {len(self.data)} elements"
            )
        self.address_space = member(address_space, AddressSpace, "address_space")
        self.invalid_element_value = invalid_element_value
        self._invalid_value()

    @property
    def dtype(self) -> np.dtype[Any]:
        if isinstance(self.data, list):  # which holds any number, so the invalid value counts too
            return storage.dtype_of([*self.data, self.invalid_element_value])
        return storage.dtype_of(self.data)

    def get_address_space(self) -> AddressSpace:
        return self.address_space

    def get(self, index: int, linear_offset: int, is_valid_element: bool, vector_size: int = 1) -> Any:
        """One element, or an array of `vector_size` consecutive ones."""
        values = self.gather(_vector(index, linear_offset, vector_size), is_valid_element)
        return values[0] if vector_size == 1 else values

    def set(
        self, index: int, linear_offset: int, is_valid_element: bool, value: Any, vector_size: int = 1
    ) -> None:
        self.update(MemoryOperation.SET, index, linear_offset, is_valid_element, value, vector_size)

    def update(
        self,
        operation: MemoryOperation,
        index: int,
        linear_offset: int,
        is_valid_element: bool,
        value: Any,
        vector_size: int = 1,
    ) -> None:
        self.scatter(operation, _vector(index, linear_offset, vector_size), is_valid_element, value)

    def gather(self, offsets: Any, valid: Any) -> np.ndarray:
        """The elements at an array of offsets."""
        offsets, live = self._live(offsets, valid)
        values = np.full(offsets.shape, self._invalid_value())
        values[live] = storage.read(self.data, offsets[live])
        return values

    def scatter(self, operation: MemoryOperation, offsets: Any, valid: Any, values: Any) -> None:
        """Apply `operation` at each offset in turn, so that repeated offsets accumulate."""
        operation = member(operation, MemoryOperation, "operation")
        offsets, live = self._live(offsets, valid)
        dtype = np.dtype(object) if isinstance(self.data, list) else self.dtype
        values = cast(values, dtype, offsets.shape, "the value")[live]
        elements, which = np.unique(offsets[live], return_inverse=True)
        current = storage.read(self.data, elements)
        if operation is MemoryOperation.SET:
            current[which] = values
        else:
            (np.maximum if operation is MemoryOperation.ATOMIC_MAX else np.add).at(current, which, values)
        storage.write(self.data, elements, current)

    def _live(self, offsets: Any, valid: Any) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.asarray(offsets)
        return offsets, np.asarray(valid, bool) & (offsets >= 0) & (offsets < self.buffer_size)

    def _invalid_value(self) -> np.ndarray:
        return cast(self.invalid_element_value, self.dtype, (), "invalid_element_value")

    def __repr__(self) -> str:
        return (
            f"BufferView({self.dtype}[{self.buffer_size}], address_space={self.address_space.name},"
            f" invalid_element_value={self.invalid_element_value})"
        )


def _vector(index: int, linear_offset: int, vector_size: int) -> np.ndarray:
    first = integer(index, "index") + integer(linear_offset, "linear_offset")
    return first + np.arange(integer(vector_size, "vector_size", 1))


def make_buffer_view(
    data: Any,
    buffer_size: int | None = None,
    address_space: AddressSpace = AddressSpace.GENERIC,
    invalid_element_value: Any = 0,
) -> BufferView:
    """`data` as flat memory, with no copy. An invalid read gives `invalid_element_value`."""
    return BufferView(data, buffer_size, address_space, invalid_element_value)
