"""The attention kernels' tile sizes: the largest whose scores and sums stay in registers."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from tileexplore import dtypes
from tileexplore.hardware.occupancy import round_up
from tileexplore.hardware.target import Target
from tileexplore.runtime.arguments.spec import Spec

THIRD_WARPGROUP_GAIN = 1.1  # at dim 64, where two leave the tensor cores waiting for softmax


def _dims(tensors: Mapping[str, Spec]) -> dict[str, int]:
    """BV follows BD unless the two differ."""
    keys, values = (max(64, round_up(tensors[name].extents[-1], 64)) for name in "QV")
    return {"BD": keys} if keys == values else {"BD": keys, "BV": values}


def forward_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, int]:
    dims, extents = _dims(tensors), tensors["Q"].extents
    dim = max(dims.values())
    if tensors["Q"].dtype is dtypes.float32:  # it runs on scalar multiply-adds, from twice the bytes
        keys = 16 if target.shared_bytes_per_block > 128 * dim else 8
        return dims | ({"BM": 64, "BN": 32} if dim <= 128 else {"BM": 32 if dim <= 256 else 16, "BN": keys})
    if target.has("dpas") and dim <= 256:  # a lane holds a whole row of each, or half of one
        return dims | {"BM": 128 if dim <= 128 else 64, "BN": 16 if dim == 64 else 32}
    if given.get("codegen") == "tileir" and dim <= 128:  # whose tiles are powers of two
        return dims | {"BM": 128, "BN": 128, "warps": 8}
    if not target.has("wgmma"):
        rows = 128 if target.has("mfma") and dim <= 128 else 64  # one instruction's for each warp
        return dims | ({"BM": rows, "BN": 64 if dim <= 128 else 32} if dim <= 256 else {"BM": 32, "BN": 16})
    if dim > 256:
        return dims | {"BM": 64, "BN": 32}

    def rows_in_turn(height: int) -> int:
        return -(-prod(extents[:2]) * -(-extents[2] // height) // target.sms) * height

    is_free = dim == 64 and len(extents) == 4 and not given.keys() & {"BN", "BD", "BV", "warps"}
    is_taller = is_free and rows_in_turn(192) < THIRD_WARPGROUP_GAIN * rows_in_turn(128)
    is_narrow = dim <= 192 and dims.get("BV", dim) <= 128  # V sets the registers, and K the shared memory
    return dims | {"BM": 192 if is_taller else 128, "BN": 128 if is_narrow else 64}


def backward_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, int]:
    dims = _dims(tensors)
    dim = max(dims.values())
    if tensors["V"].dtype is dtypes.float32:
        queries, keys = (16, 32) if dim <= 128 else (16, 16) if dim <= 256 else (8, 8)
    elif dim > 256:
        queries, keys = 16, 16
    elif target.has("wgmma"):
        queries, keys = (128, 128) if dim == 64 else (64, 128) if dim == 128 else (32, 64)
    else:
        queries, keys = (32, 64) if dim <= 128 else (32, 32)
    return dims | {"BM": queries, "BN": keys, "warps": 8}


def decode_tiles(tensors: Mapping[str, Spec], given: Mapping[str, Any], target: Target) -> dict[str, int]:
    dims, cache = _dims(tensors), tensors["K"]
    row_bytes = max(dims.values()) * max(cache.dtype.itemsize, 2)
    keys = 64 if row_bytes <= 256 else 32 if row_bytes <= 512 else 16 if row_bytes <= 1024 else 8
    return dims | {"BN": keys, "PAGE": cache.extents[1], "BLOCKS": 2 * target.sms}
