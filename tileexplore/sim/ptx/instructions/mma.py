"""mma.sync. Products are exact and sums are in float32 or wider: the tensor cores' own sums are shorter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tileexplore.sim.checked.clocks import Array
from tileexplore.sim.ptx.decoding import Decoding, Step, decodes
from tileexplore.sim.ptx.instructions.floats import paired
from tileexplore.sim.ptx.instructions.rounding import widened
from tileexplore.sim.ptx.state import Batch
from tileexplore.sim.thread.intrinsics.mma import a_matrix, accumulator_registers, b_matrix, factors

FACTOR_BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f64": 64, "e4m3": 8, "e5m2": 8, "s8": 8, "u8": 8}
FACTOR_BITS |= {"s4": 4, "u4": 4}
SUMS = ("f16", "f32", "f64", "s32")
_SHAPES = {f"m{m}n8k{k}": (m, k) for m in (8, 16) for k in (4, 8, 16, 32, 64)}
_KEPT_MATRICES = 64


def numbers(data: Array, kind: str) -> Array:
    """The elements packed along the last axis, as the tensor cores read them."""
    if kind in ("tf32", "f64"):
        return factors(data.view(np.float32)) if kind == "tf32" else data.view(np.float64)
    if kind[0] not in "su":
        return widened(data.view(f"u{FACTOR_BITS[kind] // 8}"), kind)
    whole = data.view(np.int8 if kind[0] == "s" else np.uint8)
    if kind[1] == "4":
        whole = np.stack([whole << 4 >> 4, whole >> 4], axis=-1).reshape(*whole.shape[:-1], -1)
    return whole.astype(np.float64)  # which holds any sum exactly, and has a fast product


def stacked(batch: Batch, values: Sequence[Array]) -> Array:
    """By (register, running lane)."""
    if batch.count == batch.size and min(map(len, values)) > 1:
        return np.array(values)
    return np.array([batch.active(each) for each in values])


def elements(words: Array, kind: str) -> Array:
    """From registers by (register, lane) to their elements by (element, lane)."""
    return numbers(words[..., None], kind).swapaxes(1, 2).reshape(-1, words.shape[1])


class Accumulator:
    """The registers of `count` sums in each lane."""

    def __init__(
        self, decoding: Decoding, target: Any, source: Any, kinds: Sequence[str], count: int
    ) -> None:
        self.result, self.kind = kinds
        self.saturates = self.result == "s32" and decoding.flag("satfinite")
        types = ["f16x2" if kind == "f16" else kind for kind in kinds]
        targets, sources = (
            decoding.items(o, count >> (k == "f16")) for o, k in zip((target, source), kinds, strict=True)
        )
        self.writers = [decoding.writer(each, types[0]) for each in targets]
        self.readers = [decoding.reader(each, types[1]) for each in sources]

    def read(self, batch: Batch, values: Sequence[Array] | None = None) -> Array:
        words = stacked(batch, values or [read(batch) for read in self.readers])
        return elements(words, "f16") if self.kind == "f16" else words

    def registers(self, batch: Batch, sums: Array) -> Array:
        if self.result == "f16":
            sums = paired(sums[::2].astype(np.float16), sums[1::2].astype(np.float16))
        elif self.result == "s32":
            sums = (
                (sums.clip(-(2**31), 2**31 - 1) if self.saturates else sums).astype(np.int64).astype(np.int32)
            )
        return batch.scattered(sums)

    def write(self, batch: Batch, sums: Array) -> None:
        for write, value in zip(self.writers, self.registers(batch, sums), strict=True):
            write(batch, value)


def check_types(decoding: Decoding, sums: Sequence[str], left: str, right: str) -> None:
    wanted = ["s32"] if left[0] in "su" else ["f64"] if left == "f64" else ["f16", "f32"]
    is_matched = FACTOR_BITS[left] == FACTOR_BITS[right] and (left[0] in "su") == (right[0] in "su")
    if not is_matched or any(kind not in wanted for kind in sums):
        raise decoding.malformed("has types that do not go together")


def _matrices(batch: Batch) -> dict[Any, Any]:
    return {}


def fragment(
    decoding: Decoding, operand: Any, kind: str, count: int, arrange: Callable[[Array], Array], key: Any
) -> Callable[[Batch], Array]:
    """Reads a matrix from its registers. One serves many instructions, so the latest are kept."""
    readers = [
        decoding.reader(each, "f64" if kind == "f64" else "b32") for each in decoding.items(operand, count)
    ]
    slots = [decoding.names.slot(each) for each in decoding.items(operand, count) if hasattr(each, "type")]

    def read(batch: Batch) -> Array:
        kept, values = batch.part(_matrices), [batch.registers[slot] for slot in slots]
        name = key, kind, id(batch.lanes), *map(id, values)
        if name not in kept or len(slots) < count:
            if len(kept) == _KEPT_MATRICES:
                del kept[next(iter(kept))]
            matrix = arrange(elements(stacked(batch, [each(batch) for each in readers]), kind))
            kept[name] = matrix, values, batch.lanes  # which keeps their ids from being used again
        return kept[name][0]

    return read


@decodes("mma")
def multiply(decoding: Decoding) -> Step:
    for needed in ("sync", "aligned", "row", "col"):
        decoding.choice([needed])
    shape, result = decoding.choice(_SHAPES), decoding.choice(SUMS)
    left, right, kind = decoding.choice(FACTOR_BITS), decoding.choice(FACTOR_BITS), decoding.choice(SUMS)
    check_types(decoding, (result, kind), left, right)
    (m, k), per_word, site = _SHAPES[shape], max(1, 32 // FACTOR_BITS[left]), decoding.site
    if left == "f64":
        decoding.flag("rn")
    if not (steps := k // (4 * per_word)) or (m == 8 and left in ("f16", "bf16", "tf32")):
        raise decoding.unsupported("it does not model this shape for this type")
    target, a, b, source = decoding.operands(4)
    sums = Accumulator(decoding, target, source, (result, kind), m // 4)
    read_a = fragment(
        decoding, a, left, steps * m // 8, lambda x: a_matrix(x, per_word, steps, m // 8), (m, k)
    )
    read_b = fragment(decoding, b, right, steps, lambda x: b_matrix(x, per_word, steps), k)

    def step(batch: Batch) -> None:
        batch.whole_warps(site)
        sums.write(batch, accumulator_registers(read_a(batch) @ read_b(batch), m // 8) + sums.read(batch))

    return step
