"""The launcher's checks: what a call from Python would refuse, or compile anew for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import TYPE_CHECKING, Any, NamedTuple

from tileexplore.errors import ArgumentError
from tileexplore.ir.types import HUGE_SIDE_LIMIT, USUAL_SIDE_LIMIT, Facts, TensorType
from tileexplore.lang.ops.disjoint import View
from tileexplore.runtime.arguments.facts import repeats_offsets
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.export.host import HostWriter, c_string

if TYPE_CHECKING:
    from tileexplore.runtime.compiled import CompiledKernel

_MAX_RANK = 8  # as tensor.h has it


class Argument(NamedTuple):
    """A tensor parameter."""

    name: str
    variable: str
    type: TensorType
    facts: Facts
    is_written: bool
    descriptor: Any

    @property
    def assumed(self) -> str:
        """The fields of checks.h's `Assumed`."""
        dtype, facts = self.type.dtype, self.facts
        fields = (
            *(
                c_string(self.name),
                f"TE_{dtype.name.upper()}",
                c_string(dtype.name),
                dtype.itemsize,
                self.type.rank,
            ),
            *(-1 if facts.contiguous is None else facts.contiguous, facts.align, facts.multiple),
            *(str(facts.forward).lower(), HUGE_SIDE_LIMIT if facts.huge else USUAL_SIDE_LIMIT),
        )
        return f"{{{', '.join(map(str, fields))}}}"

    @property
    def words(self) -> str:
        facts, dtype = self.facts, self.type.dtype
        parts = [f"{dtype}, rank {self.type.rank}", f"aligned to {facts.align} bytes"]
        if facts.contiguous is not None:
            elements = facts.multiple // dtype.itemsize
            parts.append(
                f"axis {facts.contiguous} contiguous" + f" and a multiple of {elements}" * (elements > 1)
            )
        return "; ".join(parts + ["written"] * self.is_written)


def tensor_arguments(compiled: CompiledKernel, writer: HostWriter) -> dict[int, Argument]:
    """By position."""
    found = {}
    for position, (value, given) in enumerate(
        zip(writer.host.region.params, compiled.parameters, strict=True)
    ):
        if isinstance(type := given.type, TensorType) and type.facts:
            is_written = position in compiled.written
            if type.rank > _MAX_RANK:
                raise ArgumentError(
                    f"a launcher's tensors have up to {_MAX_RANK} axes, but {value.name} has {type.rank}"
                )
            if is_written and given.descriptor is not None and repeats_offsets(given.descriptor):
                raise ArgumentError(f"{value.name} is written, but through its descriptor it overlaps itself")
            found[position] = Argument(
                value.name, writer.name(value), type, type.facts, is_written, given.descriptor
            )
    return found


def checks(compiled: CompiledKernel, tensors: dict[int, Argument]) -> Iterator[str]:
    """The statements that follow each tensor's own check."""
    yield from _extents(compiled, list(tensors.values()))
    for pair in compiled.graph.disjoint:
        tensor, other = _part(pair.tensor, tensors), _part(pair.other, tensors)
        same = (
            view
            for view in pair.unless_same
            if _seen_through(view, tensors) == _seen_through(pair.tensor, tensors)
        )
        unless = "".join(f" && !te::are_same({tensor}, {_part(view, tensors)})" for view in same)
        names = (tensors[view.position].name for view in (pair.tensor, pair.other))
        message = "{} overlaps {}, so the result would be wrong".format(*names)
        yield f"if (te::share_memory({tensor}, {other}){unless}) te::refuse({c_string(message)});"
    yield from (f"te::check_own_elements({each.variable});" for each in tensors.values() if each.is_written)
    for (first, a), (second, b) in permutations(tensors.items(), 2):
        may_overlap = a.facts.alias is not None and a.facts.alias == b.facts.alias
        if a.is_written and not may_overlap and (first < second or not b.is_written):
            yield f"te::check_apart({a.variable}, {b.variable});"


def _extents(compiled: CompiledKernel, tensors: Sequence[Argument]) -> Iterator[str]:
    """A descriptor's buffer, and annotations such as `te.spec(("M", "K"), ...)`."""
    seen: dict[str, tuple[str, str]] = {}
    for each in tensors:
        lengths = [f"{each.variable}.shape[{axis}]" for axis in range(each.type.rank)]
        if each.descriptor is not None:
            size = each.descriptor.get_element_space_size()
            message = f"{each.name} must have {size} elements or more, for its descriptor"
            yield f"if ({lengths[0]} < {size}) te::refuse({c_string(message)});"
            lengths = list(map(str, each.descriptor.get_lengths()))
        declared = compiled.source.signature.parameters.get(each.name)
        if not declared or not isinstance(declared.annotation, Spec):
            continue
        for extent, length in zip(declared.annotation.shape, lengths, strict=False):
            if isinstance(extent, str) and seen.setdefault(extent, (each.name, length))[1] != length:
                other, first = seen[extent]
                pieces = (
                    c_string(f"{extent} is "),
                    c_string(f" in {other}, but "),
                    c_string(f" in {each.name}"),
                )
                message = f"{pieces[0]} + te::text({first}) + {pieces[1]} + te::text({length}) + {pieces[2]}"
                yield f"if ({length} != {first}) te::refuse({message});"


def _part(view: View, tensors: dict[int, Argument]) -> str:
    """Behind a descriptor, any part stands for the whole buffer."""
    whole = tensors[view.position]
    if whole.descriptor is not None or view.axes == tuple(range(whole.type.rank)):
        return whole.variable
    fixed = ", ".join(f"{{{axis}, {index}}}" for axis, index in view.fixed)
    return f"{whole.variable}.part({{{fixed}}}, {{{', '.join(map(str, view.axes))}}})"


def _seen_through(view: View, tensors: dict[int, Argument]) -> object:
    descriptor = tensors[view.position].descriptor
    return None if descriptor is None else (descriptor, view.fixed, view.axes)
