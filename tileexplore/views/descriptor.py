"""The data behind the picture of a descriptor or any other index map, which static/descriptor.js draws."""

from __future__ import annotations

import re
from math import log2, prod
from typing import Any, NamedTuple

import numpy as np

from tileexplore.errors import TileError
from tileexplore.layout import (
    AddressSpace,
    EmbedTransform,
    PadTransform,
    SwizzleTransform,
    TensorAdaptor,
    TensorDescriptor,
    TensorView,
    Transform,
    UnmergeTransform,
    XorTransform,
    descriptor_from_layout,
    flat,
)
from tileexplore.linear.digits import OFFSET, Layout, axis_name
from tileexplore.views import formulas
from tileexplore.views.checks import checked_choice, checked_index, checked_integer, checked_shape
from tileexplore.views.expressions import Expression
from tileexplore.views.sheets import drawn_axes
from tileexplore.views.tables import encode, fitted
from tileexplore.views.view import Data
from tileexplore.views.words import counted, dimension_names, part_text, shape_text, value_texts

MOST_ELEMENTS = 32_768
MOST_WITH_VALUES = 16_384


class Chain(NamedTuple):
    adaptor: TensorAdaptor
    title: str
    top_names: list[str]
    bottom_names: list[str]


def descriptor_data(
    source: TensorAdaptor | TensorView | Transform | Layout | Chain,
    *,
    title: str | None = None,
    color: str | None = None,
    element: Any = None,
    origin: Any = None,
    width: int | None = None,
    element_bytes: int | None = None,
    shape: tuple[int, ...] | None = None,
) -> Data:
    """`element` starts out picked. Of a large tensor, the part from `origin` is shown.

    Memory is drawn `width` elements to a row. With `element_bytes` that is one row of shared memory's
    banks, and cells can be coloured by bank. `shape` is for a `Layout`, which does not record it.
    """
    view = source if isinstance(source, TensorView) else None
    chain = _chain(source, shape)
    adaptor, lengths = chain.adaptor, chain.adaptor.get_lengths()
    part = fitted(lengths, MOST_WITH_VALUES if view else MOST_ELEMENTS)
    element = None if element is None else checked_index("element", element, lengths)
    if origin is None:
        origin = [i - i % n for i, n in zip(element or [0] * len(part), part, strict=True)]
    corner = [
        min(a, n - m) for a, n, m in zip(checked_index("origin", origin, lengths), lengths, part, strict=True)
    ]
    index = [axis + a for axis, a in zip(np.indices(part, sparse=True), corner, strict=True)]
    hidden = adaptor.calculate_hidden_index(index)
    valid = np.broadcast_to(adaptor.is_valid_hidden_index(hidden), part)

    hidden_lengths = adaptor.get_hidden_lengths()
    bottom = list(adaptor.bottom_dimension_hidden_ids)
    for k in bottom:
        reached = np.broadcast_to(hidden[k], part)[valid]
        hidden_lengths[k] = hidden_lengths[k] or 1 + int(reached.max(initial=0))
    below = [hidden_lengths[k] or 1 for k in bottom]
    if view:
        below = [max(1, view.buffer_view.buffer_size)]
        if element_bytes is None and view.buffer_view.address_space is AddressSpace.LDS:
            element_bytes = view.dtype.itemsize
    in_memory = chain.bottom_names == [OFFSET]
    if element_bytes is not None:
        element_bytes = checked_integer("element_bytes", element_bytes, 1, 128)
    if width is None:
        width = 128 // element_bytes if element_bytes else _row_width(adaptor, prod(below))
    lower_name = chain.bottom_names[0] if len(bottom) == 1 else "lower index"
    banked = bool(element_bytes) and len(bottom) == 1
    colors = [*chain.top_names, lower_name] + ["bank"] * banked
    swizzled = any(isinstance(t, XorTransform | SwizzleTransform) for t in adaptor.transforms)
    default = colors[(drawn_axes(part) or [0])[-1 if swizzled else 0]]
    places = flat([np.broadcast_to(hidden[k], part)[valid] for k in bottom], below)
    if len(np.unique(places)) < valid.sum():
        default = lower_name  # so that elements which share a place share a colour
    onto = counted(below[0], "element") + " of memory" if in_memory else shape_text(below)
    return {
        "title": chain.title if title is None else title,
        "detail": f"{shape_text(lengths)} onto {onto}",
        "partial": part != lengths
        and f"{part_text(corner, part, lengths)} For another part, pass origin= to show.",
        "captions": ["Logical", "Memory"] if in_memory else ["Upper", "Lower"],
        "lengths": part,
        "origin": corner,
        "names": chain.top_names,
        "lower": {
            "names": chain.bottom_names,
            "lengths": below,
            "width": min(below[0], checked_integer("width", width, 1, 2**40)) if len(bottom) == 1 else None,
        },
        "bottom": bottom,
        "hidden": {str(k): encode(values, tuple(part)) for k, values in enumerate(hidden)},
        "valid": encode(valid, tuple(part)),
        "pads": [
            {"id": str(lower[0]), "length": transform.lower_length}
            for transform, lower, _ in adaptor.steps()
            if isinstance(transform, PadTransform)
        ],
        "values": value_texts(np.broadcast_to(view[tuple(index)], part)) if view else None,
        "elementBytes": element_bytes if banked else None,
        "color": default if color is None else checked_choice("color", color, colors),
        "selected": None if element is None else {"element": element},
        "graph": _graph(chain, hidden_lengths, hidden),
        "formulas": _formulas(chain),
    }


class LayoutTransform(Transform):
    """Any `Layout` as one step, for those that are not a map from a tile to its offsets."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.sources = list(dict.fromkeys(digit.source for digit in layout.digits))[::-1]
        self.targets = sorted({d.target for d in layout.digits if d.target is not None}, key=str)

    def get_upper_lengths(self) -> list[int]:
        return [self._layout.size(source) for source in self.sources]

    def calculate_lower_index(self, upper: Any) -> list[Any]:
        inputs = dict(zip(self.sources, upper, strict=True))
        return [self._layout.apply(inputs, target) for target in self.targets]


def _chain(source: Any, shape: tuple[int, ...] | None) -> Chain:
    if isinstance(source, Layout):
        if all(isinstance(d.source, int) and d.target in (OFFSET, None) for d in source.digits):
            rank = 1 + max((int(digit.source) for digit in source.digits), default=0)
            descriptor = descriptor_from_layout(
                source, checked_shape(source, shape, [source.size(x) for x in range(rank)])
            )
            return _chain(descriptor, None)._replace(title="Layout")
        step = LayoutTransform(source)
        top, bottom = list(map(axis_name, step.sources)), list(map(axis_name, step.targets))
        return Chain(_chain(step, shape).adaptor, "Layout", top, bottom)
    checked_shape(source, shape, [])
    if isinstance(source, Chain):
        return source
    if isinstance(source, TensorView):
        return _chain(source.tensor_desc, None)._replace(title=f"View of {source.dtype}")
    if isinstance(source, Transform):
        lower = range(source.get_num_of_lower_dimension())
        upper = range(len(lower), len(lower) + source.get_num_of_upper_dimension())
        adaptor = TensorAdaptor([source], [lower], [upper], lower, upper)
        return Chain(
            adaptor, _step_name(source), [f"u{k}" for k in range(len(upper))], [f"l{k}" for k in lower]
        )
    names = dimension_names(source.get_num_of_top_dimension())
    if isinstance(source, TensorDescriptor):
        return Chain(source, "Descriptor", names, [OFFSET])
    return Chain(source, "Adaptor", names, [f"b{k}" for k in range(source.get_num_of_bottom_dimension())])


def _row_width(adaptor: TensorAdaptor, size: int) -> int:
    """The stride of the underlying array that makes memory squarest, so that its rows line up."""
    strides: list[int] = []
    for transform in adaptor.transforms:
        if isinstance(transform, EmbedTransform):
            strides = [abs(s) for s, n in zip(transform.strides, transform.lengths, strict=True) if n > 1]
        elif isinstance(transform, UnmergeTransform):
            strides = [prod(transform.lengths[k:]) for k in range(1, len(transform.lengths))]
        if not isinstance(transform, SwizzleTransform):
            break
    usable = [stride for stride in strides if stride > 1 and (size <= 16 * stride**2 or stride >= 64)]
    fallback = size if size <= 24 else 16 if size <= 256 else 32 if size <= 2048 else 128
    return min(usable, key=lambda stride: abs(log2(stride) - log2(2 * size) / 2), default=fallback)


def _step_name(transform: Transform) -> str:
    return type(transform).__name__.removesuffix("Transform") or "Transform"


def _step_detail(transform: Transform) -> str:
    """Its numeric arguments, less the lengths, which the dimensions beside it show."""
    shown = {
        name: value
        for name, value in vars(transform).items()
        if not name.startswith("_") and "length" not in name and isinstance(value, int | list | tuple)
    }
    texts = {name.removesuffix("_pad"): re.sub(r"[ \[\]]", "", repr(value)) for name, value in shown.items()}
    return " ".join(f"{name} {text}" for name, text in texts.items())


def _graph(chain: Chain, lengths: list[int | None], values: Any) -> Data:
    """Top dimensions on the left. Each transform stands one column to the right of its last input."""
    adaptor = chain.adaptor
    top, bottom = adaptor.top_dimension_hidden_ids, adaptor.bottom_dimension_hidden_ids
    column: dict[int, int] = dict.fromkeys(top, 0)
    steps: list[Data] = []
    edges = []
    for t, (transform, lower, upper) in reversed(list(enumerate(adaptor.steps()))):
        at = 1 + max((column.setdefault(k, 0) for k in upper), default=0)
        column |= dict.fromkeys(lower, at + 1)
        about = {"label": _step_name(transform), "detail": _step_detail(transform)}
        steps.append({"id": f"t{t}", "column": at, "step": True, **about})
        edges += [[str(k), f"t{t}"] for k in upper] + [[f"t{t}", str(k)] for k in lower]
    last = 1 + max((step["column"] for step in steps), default=-1)
    column |= dict.fromkeys(bottom, last)
    names = dict(zip([*top, *bottom], chain.top_names + chain.bottom_names, strict=True))
    dimensions = [
        {
            "id": str(k),
            "column": column[k],
            "label": names.get(k, f"h{k}"),
            "detail": f"×{lengths[k]}",
            "help": f"hidden dimension {k}, of length {lengths[k]}",
            "tone": "blue" if k in top else "green" if k in bottom else "muted",
            "chars": max(len(str(end(values[k]))) for end in (np.min, np.max)),
        }
        for k in dict.fromkeys([*top, *sorted(column)])
    ]
    headings = [
        "top" if k == 0 else "bottom" if k == last else "" if k % 2 else "hidden" for k in range(last + 1)
    ]
    return {"headings": headings, "nodes": dimensions + steps[::-1], "edges": edges}


def _formulas(chain: Chain) -> list[formulas.Node]:
    adaptor = chain.adaptor
    try:
        values = adaptor.calculate_hidden_index(
            list(map(Expression.index, chain.top_names, adaptor.get_lengths()))
        )
        hidden = [Expression.of(value).simplified() for value in values]
    except (TileError, TypeError, ValueError, LookupError):
        return [["math", ["mtext", "No formula: a transform uses more than + − × // % and xor."]]]
    results = [
        formulas.equation(name, formulas.typeset(hidden[k]))
        for name, k in zip(chain.bottom_names, adaptor.bottom_dimension_hidden_ids, strict=True)
    ]
    for transform, lower, _ in adaptor.steps():
        if isinstance(transform, PadTransform) and (transform.left_pad or transform.right_pad):
            inside = [["mn", "0"], ["mo", "≤"], formulas.typeset(hidden[lower[0]]), ["mo", "<"]]
            results.append(
                ["math", ["mtext", "valid if\u00a0"], *inside, formulas.number(transform.lower_length)]
            )
    return results
