"""The explicit tier: the user's own shared memory, copies, barriers and register layouts."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from tileexplore import dtypes
from tileexplore.dtypes import as_dtype
from tileexplore.errors import CompileError
from tileexplore.hardware.targets import TARGETS
from tileexplore.ir.printer import shape_text
from tileexplore.ir.types import TensorType
from tileexplore.lang.context import builder, language
from tileexplore.lang.ops.memory import as_tensor, full_origin, has_windows
from tileexplore.lang.ops.subtensors import memory_of
from tileexplore.lang.ops.tiles import as_tile
from tileexplore.lang.promotion import convert
from tileexplore.lang.values import Tensor, Tile, as_shape, describe, is_int

__all__ = ["barrier", "copy_async", "distribute", "shared", "wait"]

SWIZZLES = ("auto", "xor", "none")


@language
def shared(shape: Any, dtype: Any, swizzle: str = "auto", pad: int = 0, layout: Any = None) -> Any:
    """A tensor in the block's shared memory, for `te.load` and `te.store`. It starts undefined.

    `swizzle` is "auto", "xor" or "none", and `pad` adds elements to each row. Or give `layout`, a
    te.layout descriptor from coordinates to offsets, to place every element yourself.
    """
    type = TensorType(as_shape(shape), as_dtype(dtype), "shared")
    if not type.shape:
        raise CompileError("a shared tensor needs at least one axis, got the shape ()")
    if not isinstance(swizzle, str) or swizzle not in SWIZZLES:
        raise CompileError(f'swizzle must be "auto", "xor" or "none", got {describe(swizzle)}')
    if not is_int(pad) or pad < 0:
        raise CompileError(f"pad must be a compile-time integer, 0 or more, got {describe(pad)}")
    attrs: dict[str, Any] = {"swizzle": swizzle, "pad": int(pad), "user": True}
    if layout is not None:
        from tileexplore.layout.convert import layout_from_descriptor
        from tileexplore.layout.descriptors.descriptors import TensorDescriptor

        if pad or swizzle == "xor":
            raise CompileError("a layout places every element, so it takes no pad or swizzle")
        if not isinstance(layout, TensorDescriptor):
            raise CompileError(f"layout must be a te.layout tensor descriptor, got {describe(layout)}")
        if (lengths := tuple(layout.get_lengths())) != type.shape:
            raise CompileError(f"the layout must have lengths {type.shape}, got {lengths}")
        attrs["layout"] = layout_from_descriptor(layout)
    return Tensor.whole(builder().value("tile.shared.alloc", type, **attrs))


@language
def copy_async(buffer: Any, tensor: Any, origin: Any) -> None:
    """Starts to copy the window of `tensor` at `origin` into a shared tensor `S`, or into `S[i]`.

    Elements outside `tensor` become 0. Call `te.wait()` before reading the copy.
    """
    buffer, tensor = as_tensor(buffer, "te.copy_async"), as_tensor(tensor, "te.copy_async")
    if buffer.base.space != "shared" or tensor.base.space == "shared":
        got = f"{describe(buffer)} and {describe(tensor)}"
        raise CompileError(f"te.copy_async takes a shared tensor, then a tensor argument, got {got}")
    if not has_windows(tensor):
        what = "through a descriptor" if tensor.descriptor is not None else "a slice on a mesh"
        raise CompileError(f"te.copy_async cannot read {what}; use te.load and te.store")
    if buffer.dtype is not tensor.dtype:
        raise CompileError(f"te.copy_async needs equal dtypes, got {buffer.dtype} and {tensor.dtype}")
    if buffer.ndim != tensor.ndim:
        raise CompileError(f"te.copy_async needs equal numbers of axes, got {buffer.ndim} and {tensor.ndim}")
    leading = buffer.fixed[: len(buffer.fixed) - buffer.ndim]
    if any(index is None for index in leading):
        raise CompileError("te.copy_async can index only the first axes of a shared tensor, as in S[i]")
    start, stage = full_origin(tensor, origin), buffer.base
    axes = tuple(source for _, source in sorted(zip(buffer.axes, tensor.axes, strict=True)))
    with ExitStack() as conditions:
        for index in leading:
            inside = (index >= 0) & (index < stage.shape[0])
            conditions.enter_context(builder().when(convert(inside, dtypes.bool)))
            type = replace(stage.tensor, shape=stage.shape[1:])
            stage = builder().value("tile.slot", type, stage, convert(index, dtypes.int64))
        builder().effect("tile.cp_async", stage, memory_of(tensor), *start, axes=axes)


@language
def wait() -> None:
    """Waits until all of this thread's `te.copy_async` copies have landed."""
    builder().effect("tile.wait")


@language
def barrier() -> None:
    """Waits for every thread of the block. The compiler inserts its own unless `sync="manual"`."""
    builder().effect("tile.barrier")


@language
def distribute(tile: Any, distribution: Any) -> Any:
    """The same tile, spread over warps, lanes and registers as a te.layout tile distribution says."""
    from tileexplore.layout.convert import layout_from_distribution
    from tileexplore.layout.distributions.distributions import TileDistribution

    tile = as_tile(tile, "te.distribute's tile")
    if not isinstance(distribution, TileDistribution):
        raise CompileError(f"te.distribute needs a te.layout tile distribution, got {describe(distribution)}")
    if (lengths := tuple(distribution.get_lengths())) != tile.shape:
        raise CompileError(
            f"the distribution covers {shape_text(lengths)}, but the tile is {shape_text(tile.shape)}"
        )
    layout = layout_from_distribution(distribution)
    if layout.size("lane") not in (widths := sorted({target.lanes for target in TARGETS.values()})):
        lanes = " or ".join(map(str, widths))
        raise CompileError(f"a warp has {lanes} lanes, but the distribution has {layout.size('lane')}")
    return Tile(builder().value("tile.pin", tile.value.type, tile.value, layout=layout))
