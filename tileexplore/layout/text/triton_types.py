"""A Triton type, and the layout that its encoding gives it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tileexplore.layout.checks import LayoutError
from tileexplore.layout.distributions.distributions import TileDistribution
from tileexplore.layout.text.bases import THREAD_INPUTS, from_register_bases
from tileexplore.layout.text.encoding import Encoding
from tileexplore.layout.text.pasted import PastedLayout
from tileexplore.layout.text.triton_registers import REGISTER_ENCODINGS, register_bases
from tileexplore.layout.text.triton_shared import SHARED_ENCODINGS, shared_descriptor


class TritonType(NamedTuple):
    encoding: Encoding
    shape: Sequence[int] | None = None
    element_bits: int | None = None
    allocation: Sequence[int] | None = None  # the shape of the buffer that a memdesc is a view of


def layout_of(typed: TritonType) -> PastedLayout:
    encoding = typed.encoding
    if encoding.kind in SHARED_ENCODINGS:
        descriptor = shared_descriptor(encoding, typed.shape, typed.allocation)
        encoding.check_understood()
        bits = typed.element_bits or encoding.fields.get("elementBitWidth")
        return PastedLayout(
            descriptor, f"Triton {encoding.title}", tuple(descriptor.get_lengths()), bits, True
        )
    if encoding.kind not in REGISTER_ENCODINGS:
        known = ", ".join([*REGISTER_ENCODINGS, *SHARED_ENCODINGS])
        raise LayoutError(f"Triton's {encoding.kind} encoding is not known here. These are: {known}")
    bases, shape = register_bases(encoding, typed.shape)
    encoding.check_understood()
    layout = from_register_bases(bases, shape)
    inputs = () if isinstance(layout, TileDistribution) else THREAD_INPUTS
    return PastedLayout(layout, f"Triton {encoding.title}", tuple(shape), typed.element_bits, inputs=inputs)
