"""The data that candidates are checked on.

On zeros every configuration agrees, so the caller's data is one trial among several. The others have the
same shapes and strides, and the same scalars where those steer.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tileexplore.bench.checking.checks import bits, poison
from tileexplore.bench.checking.dataflow import READS, Dataflow, controls_of, indices_of, tensor_of
from tileexplore.bench.worker.snapshot import RANDOM_ELEMENTS, Snapshot
from tileexplore.dtypes import DType
from tileexplore.ir.core import Op
from tileexplore.runtime.arguments.tensors import Tensor

_SAMPLE, _MOST_EQUAL = 4096, 0.05  # data is varied unless one value has a larger share of a sample
_USUAL_BOUND = 101
_PLAIN_SCALAR = 3  # in place of 0
_SIGN_MATTERS = ("min", "max", "abs", "lt", "le", "gt", "ge", "div", "pow")


class Fill(NamedTuple):
    """Random contents for one argument."""

    position: int
    kind: str  # "signed", "positive", "negative"; or for integers "any", "distinct" or "rising"
    low: int = 0
    high: int = 0  # the last that an integer may be


class Trial(NamedTuple):
    words: str = ""  # what its data is, unless it is the caller's
    fills: tuple[Fill, ...] = ()
    has_own_indices: bool = False

    def explain(self, problem: str) -> str:
        return f"on {self.words}, {problem}" if self.words else problem

    def fill(self, snapshot: Snapshot, poisoned: Sequence[int], arena: Any = None) -> Any:
        """Gives the arena, with this trial's data in it."""
        arena = snapshot.filled_arena(arena)
        arrays = snapshot.arrays(arena)
        for position in poisoned:
            bits(arrays[position])[...] = poison(snapshot.values[position].dtype)
        for fill in self.fills:
            if isinstance(array := arrays[fill.position], np.ndarray):
                block = _random(fill, snapshot.values[fill.position].dtype, min(array.size, RANDOM_ELEMENTS))
                numbers = np.resize(block, array.shape)
                array[...] = np.sort(numbers) if fill.kind == "rising" and array.ndim else numbers
        return arena

    def with_scalars(self, values: Sequence[Any]) -> list[Any]:
        changed = {fill.position for fill in self.fills}
        return [
            type(value)(_PLAIN_SCALAR) if position in changed and isinstance(value, np.generic) else value
            for position, value in enumerate(values)
        ]


GIVEN = Trial()


@functools.lru_cache(maxsize=16)
def _random(fill: Fill, dtype: DType, count: int) -> Any:
    random = np.random.default_rng(fill.position + 1000)
    if dtype.is_float:
        normal = random.standard_normal(count, np.float32)
        sign = {"positive": 1, "negative": -1}.get(fill.kind)
        return (sign * (np.abs(normal) + 0.125) if sign else normal).astype(dtype.dtype)
    if fill.kind == "distinct":
        return np.resize(random.choice(fill.high + 1, min(count, fill.high + 1), False), count)
    return random.integers(fill.low, fill.high, count, dtype.dtype, endpoint=True)


class Trials(NamedTuple):
    """The first has the caller's data, and is the one that is timed."""

    all: tuple[Trial, ...] = (GIVEN,)
    is_varied: bool = True  # the caller's inputs are
    is_for_later: bool = False


def plan_trials(snapshot: Snapshot, modules: Sequence[Op], written: Sequence[int], for_later: bool) -> Trials:
    """`for_later` says that the verdict must also hold for the data of later calls."""
    flows, values = list(map(Dataflow, modules)), snapshot.values
    read = {p for f in flows for op in f.accesses if op.name in READS for p in f.positions_of(tensor_of(op))}
    ops = [(flow, op) for flow in flows for op in flow.ops]
    flags = {
        f.params.index(root)
        for f, op in ops
        if op.name.startswith("sync.") or op.name == "tile.fetch"
        for arg in op.args
        for root in (f.aliases(arg) if arg.is_global else ())
    }
    read = {position for position in read - flags if not values[position].is_empty}
    steering = {position for flow in flows for position in flow.steering()}
    indices = {p for p in read & steering if values[p].dtype.is_integer}
    samples = {p: _sample(snapshot.given(p)) for p in read if values[p].has_data}

    deciding = {position for flow in flows for position in flow.deciding_scalars()}
    zeros = [p for p, v in enumerate(values) if isinstance(v, np.number) and not v and p not in deciding]
    inputs = read.difference(written) or read
    is_varied = not zeros and all(_is_varied(samples[p]) for p in inputs - indices if p in samples)

    own_indices = [_valid_indices(position, flows, values) for position in sorted(indices)]
    of_specs = tuple(fill for fill in own_indices if fill.position not in samples)

    def fills(sign: str) -> tuple[Fill, ...]:
        tensors = [_data(p, values[p].dtype, samples.get(p), sign) for p in sorted(read - indices)]
        return *tensors, *(Fill(position, sign) for position in zeros)

    trials = [Trial("", of_specs)]
    if zeros or samples.keys() - indices:
        trials.append(Trial("random data", (*fills("signed"), *of_specs)))
    if any(values[p].dtype.is_float for p in read) and any(_heeds_sign(op) for _, op in ops):
        trials += [Trial(f"{s} random data", (*fills(s), *of_specs)) for s in ("positive", "negative")]
    if any(for_later or np.ptp(samples[p]) == 0 for p in indices & samples.keys()):
        trials.append(Trial("random data and indices", (*fills("signed"), *own_indices), True))
    return Trials(tuple(trials), is_varied, for_later)


def _sample(array: Any) -> Any:
    return array.flat[np.linspace(0, array.size - 1, min(array.size, _SAMPLE)).astype(np.int64)]


def _is_varied(sample: Any) -> bool:
    most = np.unique(bits(sample), return_counts=True)[1].max()
    return bool(bits(sample).any() and most <= max(_MOST_EQUAL * sample.size, 1))


def _heeds_sign(op: Op) -> bool:
    """Under a logarithm signed data gives NaN, and under a maximum it hides a fill of 0."""
    name = op.attrs.get("combine") or op.name.rpartition(".")[2]
    if name not in _SIGN_MATTERS and not op.name.startswith("math."):
        return False
    data, *_ = op.args
    return data.dtype.is_float and not data.is_scalar


def _data(position: int, dtype: DType, sample: Any, sign: str) -> Fill:
    """Integers may be labels or lengths, so they keep to the range of the caller's, if that has one."""
    if dtype.is_float:
        return Fill(position, sign)
    if sample is not None and sample.min() < sample.max():
        return Fill(position, "any", int(sample.min()), int(sample.max()))
    return Fill(position, "any", 0, _USUAL_BOUND - 1 if dtype.is_integer else 1)


def _valid_indices(position: int, flows: Sequence[Dataflow], values: Sequence[Any]) -> Fill:
    """Within every axis that they index. Those that bound a loop or a slice rise, as offsets must."""
    extents, bounds_a_loop = [], False
    for flow in flows:
        for op in flow.accesses:
            tensor: Tensor = values[flow.positions_of(tensor_of(op))[0]]
            pairs = zip(indices_of(op), tensor.shape, strict=False)
            extents += [extent for index, extent in pairs if position in flow.positions_behind([index])]
        bounds = (value for op in flow.ops if op.name == "scf.for" for value in controls_of(op))
        cuts = (value for op in flow.ops if op.name == "tile.subtensor" for value in op.operands("bounds"))
        bounds_a_loop |= position in flow.positions_behind(cuts)
        bounds_a_loop |= position in flow.positions_behind(bounds)
    bound = min((extent for extent in extents if extent > 1), default=1 if extents else _USUAL_BOUND)
    high = min(bound - 1, np.iinfo(values[position].dtype.dtype).max)
    return Fill(position, "rising" if bounds_a_loop else "distinct", 0, high)
