"""A tensor map's 128 bytes. Their format is NVIDIA's secret, so this one is our own."""

from __future__ import annotations

from typing import Any

import numpy as np

from tileexplore import dtypes
from tileexplore.ir import host

SIZE = 128
# Fields have the names that tensormap.replace gives them, and its codes.
FIELDS = np.dtype(
    [
        ("global_address", "i8"),
        ("global_stride", "i8", 4),
        ("global_dim", "u4", 5),
        ("box_dim", "u4", 5),
        ("element_stride", "u4", 5),
        ("rank", "u4"),  # less 1
        ("elemtype", "u4"),
        ("interleave_layout", "u4"),
        ("swizzle_mode", "u4"),
        ("fill_mode", "u4"),
        ("unused", "u8"),
    ]
)
ELEMENTS = "uint8 uint16 uint32 int32 uint64 int64 float16 float32 float32 float64 bfloat16".split()  # noqa: SIM905
SWIZZLES = (0, 32, 64, 128)


def encoded(tensor: host.TensorMap, nan_fill: bool) -> bytes:
    fields, rank = np.zeros((), FIELDS), len(tensor.sizes)
    name = tensor.dtype.name if tensor.dtype.name in ELEMENTS else f"uint{8 * tensor.dtype.itemsize}"
    fields["global_address"], fields["rank"], fields["elemtype"] = (
        tensor.address,
        rank - 1,
        ELEMENTS.index(name),
    )
    fields["global_dim"][:rank], fields["box_dim"][:rank] = tensor.sizes, tensor.box
    fields["global_stride"][: rank - 1], fields["element_stride"] = tensor.strides, 1
    fields["swizzle_mode"], fields["fill_mode"] = SWIZZLES.index(tensor.swizzle), nan_fill
    return fields.tobytes()


def decoded(raw: bytes) -> tuple[host.TensorMap, bool] | str:
    """The map and whether it fills with NaN, or else what is wrong with it."""
    fields: Any = np.frombuffer(raw, FIELDS)[0]
    rank = int(fields["rank"]) + 1
    if rank > 5 or fields["swizzle_mode"] >= len(SWIZZLES) or not fields["global_address"]:
        return "these bytes are not a tensor map"
    if fields["elemtype"] >= len(ELEMENTS):
        return f"the simulator does not model element type {fields['elemtype']}"
    if fields["interleave_layout"] or (fields["element_stride"][:rank] != 1).any():
        return "the simulator does not model interleaving or element strides"
    sizes, strides, box = (
        tuple(fields[name].tolist()) for name in ("global_dim", "global_stride", "box_dim")
    )
    dtype, swizzle = dtypes.as_dtype(ELEMENTS[fields["elemtype"]]), SWIZZLES[fields["swizzle_mode"]]
    address, flushes = int(fields["global_address"]), fields["elemtype"] == 8
    tensor = host.TensorMap(address, dtype, sizes[:rank], strides[: rank - 1], box[:rank], swizzle, flushes)
    return tensor, bool(fields["fill_mode"])
