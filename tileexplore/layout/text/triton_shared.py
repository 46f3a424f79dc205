"""Which element each bit of an offset reaches, in Triton's shared-memory encodings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tileexplore.layout.checks import LayoutError, integer, integer_lists
from tileexplore.layout.descriptors.descriptors import TensorDescriptor, transform_tensor_descriptor
from tileexplore.layout.descriptors.transforms import PassThroughTransform, SliceTransform
from tileexplore.layout.text.bases import Basis, check_bits, from_offset_bases
from tileexplore.layout.text.encoding import MAX_RANK, Encoding, powers_of_two
from tileexplore.layout.text.triton_registers import Shape, Tiling
from tileexplore.linear.digits import REG

_TMA_BOX = 256  # the most elements along one dimension of a TMA copy
Tile = tuple[list[Basis], list[int]]  # the bases, and the shape that they cover


def shared_descriptor(encoding: Encoding, shape: Shape, allocation: Shape = None) -> TensorDescriptor:
    """Dimensions before the encoding's own are stages. A view starts where its `allocation` does."""
    whole = shape
    if shape and allocation and len(allocation) >= len(shape):
        whole = allocation[-len(shape) :]
    bases, tile = SHARED_ENCODINGS[encoding.kind](encoding, whole)
    stages = (whole or [])[: len(whole or []) - len(tile)]
    check_bits(len(bases) + sum(n.bit_length() for n in stages))
    pairs = [
        powers_of_two(pair, "padding", 2) for pair in integer_lists(encoding.get("padding", []), "padding")
    ]
    check_bits(len(bases) + sum(count for _, count in pairs).bit_length())
    descriptor = from_offset_bases(bases, tile, stages, [(interval, count) for interval, count in pairs])
    if shape is None or list(shape) == descriptor.get_lengths():
        return descriptor
    cuts = [
        PassThroughTransform(n) if n == kept else SliceTransform(n, 0, kept)
        for n, kept in zip(descriptor.get_lengths(), shape, strict=True)
    ]
    dims = [[x] for x in range(len(cuts))]
    return transform_tensor_descriptor(descriptor, cuts, dims, dims)


def _tile(shape: Shape, default: Sequence[int]) -> list[int]:
    if shape is None:
        return powers_of_two(default, "shape")
    return powers_of_two(shape[-len(default) :], "shape", len(default))


def _packed(
    order: Sequence[int], box: Sequence[int], tile: Shape = None, then: Iterable[int] = ()
) -> list[Basis]:
    """A box in `order`, repeated along the dimensions `then` to cover the tile."""
    tiling = Tiling(len(order), tile)
    tiling.spread(REG, order, box)
    tiling.repeat(*then)
    return tiling.bases[REG]


def _swizzled(bases: list[Basis], order: Sequence[int], shift: Callable[[int], int]) -> list[Basis]:
    """Each row also moves by `shift(row)` along the fastest dimension."""
    if len(order) < 2:
        return bases
    column, row = order[:2]
    return [tuple(step ^ shift(b[row]) if x == column else step for x, step in enumerate(b)) for b in bases]


def _swizzled_shared(encoding: Encoding, shape: Shape) -> Tile:
    order = encoding.order()
    vec, per_phase, phases = map(encoding.size, ("vec", "perPhase", "maxPhase"))
    period = dict(zip(order, [max(8, vec * phases), max(8, per_phase * phases)], strict=False))
    tile = _tile(shape, [period.get(x, 1) for x in range(len(order))])
    if encoding.kind == "shared" and encoding.flag("hasLeadingOffset"):  # wgmma's, until Triton 3.2
        fields = {"swizzlingByteWidth": 16 * phases, "elementBitWidth": 128 // vec, "rank": len(order)}
        return _nvmma_shared(Encoding(encoding.kind, {**fields, "transposed": order[:1] == [0]}), tile)

    def shift(row: int) -> int:
        rotation = row // per_phase // phases if encoding.kind == "amd_rotating_shared" else 0
        return vec * ((row // per_phase ^ rotation) % phases) % tile[order[0]]

    return _swizzled(_packed(order, tile), order, shift), tile


def _nvmma_shared(encoding: Encoding, shape: Shape) -> Tile:
    """TMA's boxes, each as wide as the swizzle."""
    width = encoding.one_of("swizzlingByteWidth", (0, 32, 64, 128))
    bits, is_transposed = encoding.one_of("elementBitWidth", (8, 16, 32, 64)), encoding.flag("transposed")
    is_padded = encoding.flag("fp4Padded")  # every 8 bytes are followed by 8 unused
    rank = integer(encoding.get("rank", min(2, len(shape or "xy"))), "rank", 1, MAX_RANK)
    last_first = list(range(rank))[::-1]
    order = [0, *last_first[:-1]] if is_transposed else last_first
    columns = max(width, 16) * 8 // bits
    held = columns // 2 if is_padded else columns
    tile = _tile(shape, [held if x == order[0] else 8 for x in range(rank)])
    box = [min(n, _TMA_BOX) for n in tile]
    if not width:
        return _packed(order, box, tile, last_first), tile
    if tile[order[0]] < held or rank < 2:
        raise LayoutError(
            f"a {width}-byte swizzle needs rows of at least {held} elements, got the shape {tile}"
        )
    box[order[0]] = held
    bases = _packed(order, box, tile, range(rank))
    if is_padded:
        bases.insert(3, (0,) * rank)
    first = columns.bit_length() - 1
    for k in range(width.bit_length() - 5):  # offset bits 7 and up, in bytes, flip bits 4 and up
        row, flipped = first + 8 - width.bit_length() + k, first - (width.bit_length() - 5) + k
        if row < len(bases):
            bases[row] = tuple(a ^ b for a, b in zip(bases[row], bases[flipped], strict=True))
    return bases, tile


def _shared_linear(encoding: Encoding, shape: Shape) -> Tile:
    encoding.ignore("alignment")
    if "offset" in encoding.fields:
        own = encoding.spanned("offset")
        bases = encoding.bases("offset", len(own))
    else:
        order = encoding.order()
        own = encoding.sizes("shape", len(order))
        bases = _packed(order, own)
    if not own or any(step >= n for basis in bases for step, n in zip(basis, own, strict=True)):
        raise LayoutError(f"the layout's bases do not fit its shape, {own}")
    if shape is not None and len(shape) < len(own):
        raise LayoutError(f"shape must have {len(own)} entries, got {len(shape)}")
    return bases, own


SHARED_ENCODINGS: dict[str, Callable[[Encoding, Shape], Tile]] = {
    "swizzled_shared": _swizzled_shared,
    "shared": _swizzled_shared,
    "amd_rotating_shared": _swizzled_shared,
    "nvmma_shared": _nvmma_shared,
    "shared_linear": _shared_linear,
    "padded_shared": _shared_linear,
}
