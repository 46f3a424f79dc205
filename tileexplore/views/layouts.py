"""Which picture each layout object has. Importing this registers them with `show`."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from tileexplore import layout
from tileexplore.errors import ArgumentError
from tileexplore.layout.tensors.windows import TileWindow
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.recognise import READING_OPTIONS, read_layout
from tileexplore.linear.digits import Layout
from tileexplore.views.descriptor import Chain, descriptor_data
from tileexplore.views.distribution import distribution_data, is_register_layout
from tileexplore.views.panel import Panel
from tileexplore.views.picture import Picture
from tileexplore.views.show import view_of
from tileexplore.views.steppers import chosen_thread, curve_data, sweep_data, window_data
from tileexplore.views.view import Data, View
from tileexplore.views.words import counted, dimension_names, shape_text, value_texts


def _picture(kind: str, build: Callable[..., Data], obj: Any, /, **options: Any) -> Picture:
    known = list(inspect.signature(build).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise ArgumentError(
            f"the options for a {type(obj).__name__} are {', '.join(known)}, not {unknown[0]}"
        )
    if not isinstance(title := options.get("title", ""), str):
        raise ArgumentError(f"title must be a string, but is {title!r}")
    return Picture(kind, build(obj, **options))


_descriptor = functools.partial(_picture, "descriptor", descriptor_data)
_distribution = functools.partial(_picture, "distribution", distribution_data)

view_of.register(layout.TensorAdaptor | layout.TensorView | layout.Transform, _descriptor)
view_of.register(layout.TileDistribution | layout.TileDistributionEncoding, _distribution)
view_of.register(layout.SpaceFillingCurve, functools.partial(_picture, "curve", curve_data))
view_of.register(layout.TileSweeper, functools.partial(_picture, "accesses", sweep_data))
view_of.register(TileWindow, functools.partial(_picture, "accesses", window_data))


@view_of.register(types.FunctionType | types.MethodType | functools.partial | type)
def _function(function: Callable[..., Any], /, **ranges: Any) -> View:
    return Panel(function, ranges)


@view_of.register(Layout)
def _layout(source: Layout, /, **options: Any) -> View:
    picture = _distribution if is_register_layout(source) else _descriptor
    return picture(source, **{"title": "Layout", **options})


@view_of.register(str)
def _text(text: str, /, **options: Any) -> View:
    reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
    return _pasted(read_layout(text, **reading), **options)


@view_of.register(PastedLayout)
def _pasted(pasted: PastedLayout, /, **options: Any) -> View:
    options = {"title": pasted.title, **options}
    if isinstance(pasted.layout, layout.TileDistribution):
        return _distribution(pasted.layout, **options)
    if pasted.inputs:
        outputs = dimension_names(pasted.layout.get_num_of_bottom_dimension())
        return _descriptor(Chain(pasted.layout, pasted.title, list(pasted.inputs), outputs), **options)
    if pasted.is_shared and pasted.element_bits in (8, 16, 32, 64, 128):
        options = {"element_bytes": pasted.element_bits // 8, **options}
    return _descriptor(pasted.layout, **options)


@view_of.register(layout.BufferView)
def _buffer(buffer: layout.BufferView, /, **options: Any) -> View:
    if not buffer.buffer_size:
        raise ArgumentError("an empty buffer has nothing to draw")
    view = layout.TensorView(buffer, layout.make_naive_tensor_descriptor_packed([buffer.buffer_size]))
    data = _descriptor(view, **{"title": "Buffer", "color": "offset", **options}).data
    detail = f"{counted(buffer.buffer_size, 'element')} of {buffer.dtype}, {buffer.address_space.name}"
    return Picture("descriptor", {**data, "detail": detail, "memoryOnly": True})


@view_of.register(layout.TensorAdaptorCoordinate)
def _coordinate(coordinate: layout.TensorAdaptorCoordinate, /, **options: Any) -> View:
    index, lengths = list(coordinate.get_top_index()), coordinate.adaptor.get_lengths()
    if all(isinstance(i, int) and 0 <= i < n for i, n in zip(index, lengths, strict=True)):
        return _descriptor(
            coordinate.adaptor, **{"title": f"Coordinate {index}", "element": index, **options}
        )
    return _descriptor(
        coordinate.adaptor, **{"title": f"Coordinate {index}, outside {shape_text(lengths)}", **options}
    )


@view_of.register(layout.StaticDistributedTensor)
def _distributed_tensor(tensor: layout.StaticDistributedTensor, /, **options: Any) -> View:
    thread = chosen_thread(tensor.tile_distribution, options.get("thread"))
    options = {"title": f"Distributed {tensor.data_type}, as thread {thread}", **options, "thread": thread}
    picture = _distribution(tensor.tile_distribution, **options)
    picture.data["held"] = {"thread": thread, "values": value_texts(tensor.thread_buffer)}
    return picture
