# Kernels are in the tile language, which mypy cannot type.
# mypy: ignore-errors
"""The dtypes that the library computes in, and those that it refuses to store a result in."""

import numpy as np

import tileexplore as te


def float_for(*dtypes):
    """float32, unless it would round values of one of these dtypes."""
    return te.float32 if all(np.can_cast(dtype, te.float32) for dtype in dtypes) else te.float64


def widened(tile):
    return tile.astype(float_for(tile.dtype))


def widened_for(output, tile):
    """The tile in a dtype whose sums neither round nor wrap where the output's would not."""
    if output.dtype.is_float:
        return tile.astype(float_for(tile.dtype, output.dtype))
    return tile.astype(output.dtype)


def dot_dtype(dtype):
    """What `te.dot` sums operands of this dtype in."""
    return te.int32 if dtype.is_integer else float_for(dtype)


def expect_float(tensor, name):
    assert tensor.dtype.is_float, f"{name} must have a float dtype, got {tensor.dtype}"


def expect_float32_range(tensor, name):
    assert tensor.dtype in (te.float32, te.float64), f"{name} must be float32 or float64, got {tensor.dtype}"


def expect_holds(output, name, *inputs):
    """A float output rounds. Any other would truncate or wrap, so it must hold the inputs' values."""
    for dtype in (tensor.dtype for tensor in inputs):
        assert output.dtype.is_float or (not dtype.is_float and np.can_cast(dtype, output.dtype)), (
            f"{name} is {output.dtype}, which cannot hold results from {dtype}: give it a wider dtype"
        )


def expect_holds_sums(output, name, *inputs):
    expect_holds(output, name, *inputs)
    assert output.dtype.is_float or output.dtype.itemsize >= 4, (
        f"{name} is {output.dtype}, in which sums would overflow: give it 32 bits or more"
    )


def expect_int32_sums(A, B, terms):
    """Refuses so many products of 8-bit integers that their sum might not fit."""
    if all(T.dtype in (te.int8, te.uint8) for T in (A, B)):
        a, b = (128 if T.dtype is te.int8 else 255 for T in (A, B))
        most = (2**31 - 1) // (a * b)
        assert terms <= most, f"int32 is sure to hold a sum of only {most} such products, got {terms}"
