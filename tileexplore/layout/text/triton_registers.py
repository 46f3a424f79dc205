"""Which element each bit of a register, lane and warp number reaches, in Triton's distributed encodings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tileexplore.layout.checks import LayoutError, integer, integers
from tileexplore.layout.text.bases import Basis, log2
from tileexplore.layout.text.encoding import Encoding, powers_of_two
from tileexplore.linear.digits import LANE, REG, WARP

Shape = Sequence[int] | None
Bases = dict[str, list[Basis]]


class Tiling:
    """A tile that grows from one element: each new bit of an input doubles it along one dimension."""

    def __init__(self, rank: int, shape: Shape) -> None:
        self.shape = None if shape is None else powers_of_two(shape, "shape", rank)
        self.covered = [1] * rank
        self.bases: Bases = {REG: [], LANE: [], WARP: []}

    def grow(self, source: str, dim: int | None, count: int) -> None:
        """`count` copies side by side along `dim`; with None, they are replicas."""
        for _ in range(log2(count)):
            self.bases[source].append(tuple(n * (x == dim) for x, n in enumerate(self.covered)))
            if dim is not None:
                self.covered[dim] *= 2

    def spread(
        self, source: str, order: Iterable[int], counts: Sequence[int], across: int | None = None
    ) -> None:
        for x in order:
            self.grow(source, None if x == across else x, counts[x])

    def repeat(self, *order: int) -> None:
        """In registers, until the shape is covered."""
        for x in order if self.shape else ():
            self.grow(REG, x, self.shape[x] // self.covered[x])  # type: ignore[index]


def register_bases(encoding: Encoding, shape: Shape) -> tuple[Bases, list[int]]:
    """The bases over `shape`, or else over the tile that the encoding covers once; and that shape."""
    if encoding.kind not in REGISTER_ENCODINGS:
        raise LayoutError(f"a {encoding.kind} layout does not describe registers")
    tiling = REGISTER_ENCODINGS[encoding.kind](encoding, shape)
    lengths = powers_of_two(tiling.shape or tiling.covered, "shape")
    return {
        source: [tuple(step % n for step, n in zip(basis, lengths, strict=True)) for basis in rows]
        for source, rows in tiling.bases.items()
    }, lengths


def _blocked(encoding: Encoding, shape: Shape, k: int | None = None) -> Tiling:
    """As the operand of a dot, each thread holds all of dimension `k`."""
    order = encoding.order()
    tiling, k = Tiling(len(order), shape), None if k is None else len(order) + k
    own = encoding.sizes("sizePerThread", len(order))
    if k is not None and k >= 0 and tiling.shape:
        own[k] = tiling.shape[k]
    tiling.spread(REG, order, own)
    tiling.spread(LANE, order, encoding.sizes("threadsPerWarp", len(order)), across=k)
    tiling.spread(WARP, order, encoding.sizes("warpsPerCTA", len(order)), across=k)
    tiling.repeat(*order)
    return tiling


def _linear(encoding: Encoding, shape: Shape) -> Tiling:
    names = {"register": REG, "lane": LANE, "warp": WARP}
    covered = encoding.spanned(*names) or [1] * len(shape or ())
    tiling = Tiling(len(covered), shape)
    tiling.bases = {source: encoding.bases(name, len(covered)) for name, source in names.items()}
    tiling.covered = covered
    # Triton repeats along the dimensions in the order that registers first move along them.
    moved = [x for basis in tiling.bases[REG] for x, step in enumerate(basis) if step]
    tiling.repeat(*dict.fromkeys([*moved, *reversed(range(len(covered)))]))
    return tiling


def _slice(encoding: Encoding, shape: Shape) -> Tiling:
    dim = integer(encoding.get("dim"), "dim", 0)
    bases, lengths = register_bases(
        encoding.parent(), None if shape is None else [*shape[:dim], 1, *shape[dim:]]
    )
    del lengths[integer(dim, "dim", 0, len(lengths))]
    tiling = Tiling(len(lengths), lengths)
    tiling.bases = {source: [b[:dim] + b[dim + 1 :] for b in rows] for source, rows in bases.items()}
    return tiling


def _matrix(encoding: Encoding, shape: Shape) -> tuple[Tiling, list[int], int, int]:
    """An empty tiling, the warps along each dimension, and the dimensions of rows and columns."""
    warps = encoding.sizes("warpsPerCTA")
    if len(warps) not in (2, 3):
        raise LayoutError(f"warpsPerCTA must have 2 or 3 entries, got {len(warps)}")
    return Tiling(len(warps), shape), warps, len(warps) - 2, len(warps) - 1


def _nvidia_mma(encoding: Encoding, shape: Shape, operand: int | None = None, k_width: int = 2) -> Tiling:
    tiling, warps, m, n = _matrix(encoding, shape)
    is_wgmma = encoding.one_of("versionMajor", (2, 3)) == 3
    encoding.ignore("versionMinor")
    instruction = encoding.sizes("instrShape", 3 if is_wgmma else len(warps))
    rows, columns = instruction[:2] if is_wgmma else instruction[-2:]
    inner, outer = (m, n) if operand == 1 else (n, m)
    if operand is not None:
        rows, columns = 8 if operand else 16, 8 * k_width
    tiling.grow(REG, inner, k_width)
    tiling.grow(LANE, inner, 4)
    tiling.grow(LANE, outer, 8)
    tiling.grow(REG, outer, rows // 8)
    tiling.grow(REG, inner, columns // (4 * k_width))
    order = [m, n] if is_wgmma else [n, m]
    tiling.spread(WARP, [*order, *range(m)], warps, across=None if operand is None else inner)
    tiling.repeat(inner, outer, *range(m))
    return tiling


def _amd_mfma(encoding: Encoding, shape: Shape, operand: int | None = None, k_width: int = 1) -> Tiling:
    tiling, warps, m, n = _matrix(encoding, shape)
    encoding.ignore("version", "versionMajor", "versionMinor")
    instruction = integers(encoding.get("instrShape"), "instrShape")[:2]
    if list(instruction) not in ([16, 16], [32, 32]):
        raise LayoutError(f"only MFMA's 16x16 and 32x32 instructions are known here, got {instruction}")
    side, is_transposed = instruction[0], encoding.flag("isTransposed")
    height = 1 if encoding.one_of("elementBitWidth", (32, 64), 32) == 64 else 4
    along, across = (n, m) if operand == 0 or (operand is None and is_transposed) else (m, n)
    tiling.grow(REG, along, height if operand is None else k_width)
    tiling.grow(LANE, across, side)
    tiling.grow(LANE, along, 64 // side)
    if operand is None:
        tiling.grow(REG, along, side * side // (64 * height))
    return _amd_warps(tiling, encoding, warps, operand)


def _amd_wmma(encoding: Encoding, shape: Shape, operand: int | None = None, k_width: int = 1) -> Tiling:
    tiling, warps, m, n = _matrix(encoding, shape)
    is_first, is_transposed = encoding.one_of("version", (1, 2, 3)) == 1, encoding.flag("isTranspose")
    if encoding.sizes("instrShape", 3, [16, 16, 16])[:2] != [16, 16]:
        raise LayoutError("only WMMA's 16x16 instructions are known here")
    along, across = (n, m) if operand == 0 or (operand is None and is_transposed) else (m, n)
    tiling.grow(LANE, across, 16)
    if operand is None and is_first:  # the two halves of a warp hold alternate rows
        tiling.grow(LANE, along, 2)
        tiling.grow(REG, along, 8)
    else:
        tiling.grow(REG, along, 8 if operand is None else k_width)
        tiling.grow(LANE, None if is_first else along, 2)
    return _amd_warps(tiling, encoding, warps, operand)


def _amd_warps(tiling: Tiling, encoding: Encoding, warps: list[int], operand: int | None) -> Tiling:
    """From one instruction's tile to the block's."""
    m, n = len(warps) - 2, len(warps) - 1
    tiles = encoding.sizes("tilesPerWarp", len(warps), [1] * len(warps))
    k = None if operand is None else (n, m)[operand]
    if k is not None:
        tiling.repeat(k)
    for x in (n, m, *range(m)):
        tiling.grow(REG, x, 1 if x == k else tiles[x])
        tiling.spread(WARP, [x], warps, across=k)
        tiling.repeat(x)
    return tiling


def _dot_operand(encoding: Encoding, shape: Shape) -> Tiling:
    parent, operand = encoding.parent(), encoding.one_of("opIdx", (0, 1))
    if parent.kind == "blocked":
        encoding.ignore("kWidth")
        return _blocked(parent, shape, k=-1 - operand)
    if parent.kind not in _MATRIX:
        raise LayoutError(f"the parent of a dot_op must be blocked, {', '.join(_MATRIX)}, got {parent.kind}")
    return _MATRIX[parent.kind](parent, shape, operand, encoding.size("kWidth"))


_MATRIX = {"nvidia_mma": _nvidia_mma, "amd_mfma": _amd_mfma, "amd_wmma": _amd_wmma}
REGISTER_ENCODINGS: dict[str, Callable[[Encoding, Shape], Tiling]] = {
    "blocked": _blocked,
    "linear": _linear,
    "slice": _slice,
    "dot_op": _dot_operand,
    **_MATRIX,
}
