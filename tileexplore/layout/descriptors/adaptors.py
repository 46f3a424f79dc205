"""A chain of transforms, wired together by the hidden ids of their dimensions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tileexplore.layout.checks import LayoutError, integer_lists, integers, listed
from tileexplore.layout.descriptors.evaluation import evaluate
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.indices import MultiIndex, all_of, as_index, in_chunks, in_range, shaped_like
from tileexplore.layout.values import Displayable, FrozenList, Value


class Step(NamedTuple):
    transform: Transform
    lower_ids: Sequence[int]
    upper_ids: Sequence[int]


class TensorAdaptor(Value, Displayable):
    """Maps top indices to bottom indices by running its transforms from last to first."""

    def __init__(
        self,
        transforms: Sequence[Transform],
        lower_dimension_hidden_idss: Sequence[Sequence[int]],
        upper_dimension_hidden_idss: Sequence[Sequence[int]],
        bottom_dimension_hidden_ids: Sequence[int],
        top_dimension_hidden_ids: Sequence[int],
    ) -> None:
        self.transforms = checked_transforms(transforms)
        count = len(self.transforms)
        self.lower_dimension_hidden_idss = integer_lists(
            lower_dimension_hidden_idss, "the lower ids", 0, count
        )
        self.upper_dimension_hidden_idss = integer_lists(
            upper_dimension_hidden_idss, "the upper ids", 0, count
        )
        self.bottom_dimension_hidden_ids = integers(bottom_dimension_hidden_ids, "the bottom ids", 0)
        self.top_dimension_hidden_ids = integers(top_dimension_hidden_ids, "the top ids", 0)
        self._check_wiring()

    def steps(self) -> Iterator[Step]:
        """Each transform with its ids, from the bottom up."""
        return map(Step, self.transforms, self.lower_dimension_hidden_idss, self.upper_dimension_hidden_idss)

    def get_num_of_transform(self) -> int:
        return len(self.transforms)

    def get_num_of_top_dimension(self) -> int:
        return len(self.top_dimension_hidden_ids)

    def get_num_of_bottom_dimension(self) -> int:
        return len(self.bottom_dimension_hidden_ids)

    def get_num_of_hidden_dimension(self) -> int:
        return 1 + max([*self._lengths, *self.bottom_dimension_hidden_ids], default=-1)

    def get_lengths(self) -> list[int]:
        """The lengths of the top dimensions."""
        return [self._lengths[hidden] for hidden in self.top_dimension_hidden_ids]

    def get_hidden_lengths(self) -> list[int | None]:
        """The length of each hidden dimension; None for a bottom one whose transform does not say."""
        lengths: dict[int, int] = {}
        for transform, lower_ids, _ in self.steps():
            lengths.update(zip(lower_ids, transform.get_lower_lengths() or [], strict=False))
        lengths |= self._lengths
        return [lengths.get(hidden) for hidden in range(self.get_num_of_hidden_dimension())]

    def calculate_hidden_index(self, top: Sequence[Any]) -> MultiIndex:
        """The value of every dimension, by hidden id."""
        top = as_index(top, "the index", self.get_num_of_top_dimension())
        hidden = MultiIndex.of(self._zeros)
        for hidden_id, value in zip(self.top_dimension_hidden_ids, top, strict=True):
            hidden[hidden_id] = value
        for transform, lower_ids, upper_ids in self._steps[::-1]:
            lower = transform._lower_from_checked([hidden[k] for k in upper_ids], len(lower_ids))
            for hidden_id, value in zip(lower_ids, lower, strict=True):
                hidden[hidden_id] = value
        return hidden

    def calculate_bottom_index(self, top: Sequence[Any]) -> MultiIndex:
        def bottom(top: MultiIndex) -> list[Any]:
            hidden = self.calculate_hidden_index(top)
            return [hidden[k] for k in self.bottom_dimension_hidden_ids]

        return MultiIndex.of(in_chunks(bottom, as_index(top, "the index", self.get_num_of_top_dimension())))

    def is_valid_hidden_index(self, hidden: Sequence[Any], check_top: bool = True) -> Any:
        """No transform calls it padding and, with `check_top`, the top index is in range."""
        top = [hidden[k] for k in self.top_dimension_hidden_ids]
        conditions = list(map(in_range, top, self.get_lengths())) if check_top else []
        for transform, _, upper_ids in self._steps:
            if type(transform).is_valid_upper_index is not Transform.is_valid_upper_index:
                upper = MultiIndex.of(hidden[k] for k in upper_ids)
                conditions.append(evaluate(transform.is_valid_upper_index, upper))
        return shaped_like(all_of(conditions), top)

    @cached_property
    def _steps(self) -> tuple[Step, ...]:
        return tuple(self.steps())

    @cached_property
    def _zeros(self) -> tuple[int, ...]:
        return (0,) * self.get_num_of_hidden_dimension()

    @cached_property
    def _lengths(self) -> dict[int, int]:
        """The length of each dimension that some transform reads."""
        return {
            hidden: int(length)
            for transform, _, upper_ids in self.steps()
            for hidden, length in zip(upper_ids, transform.get_upper_lengths(), strict=True)
        }

    def _check_wiring(self) -> None:
        steps = self._steps
        for t, (transform, lower_ids, upper_ids) in enumerate(steps):
            check_arity(t, transform, lower_ids, upper_ids)
        written = [*self.top_dimension_hidden_ids, *(k for step in steps for k in step.lower_ids)]
        read = [*self.bottom_dimension_hidden_ids, *(k for step in steps for k in step.upper_ids)]
        for ids, role in ((written, "a top or lower"), (read, "a bottom or upper")):
            for hidden in ids:
                if ids.count(hidden) > 1:
                    raise LayoutError(f"hidden dimension {hidden} is {role} dimension more than once")
        for hidden in written:
            if hidden not in (self._lengths if hidden in self.top_dimension_hidden_ids else read):
                raise LayoutError(f"hidden dimension {hidden} leads nowhere: no transform reads it")
        for hidden in read:
            if hidden not in written and self._lengths.get(hidden) != 1:
                raise LayoutError(f"hidden dimension {hidden} gets no value from the top or from a transform")
        below = set(self.bottom_dimension_hidden_ids)
        for t, (transform, lower_ids, upper_ids) in enumerate(steps):
            for k, hidden in enumerate(lower_ids):
                if hidden not in below:
                    raise LayoutError(
                        f"hidden dimension {hidden} is read before transform {t} writes it:"
                        " list the transforms from the bottom up"
                    )
                if hidden in self._lengths:
                    check_fit(t, transform, k, self._lengths[hidden], f"hidden dimension {hidden}")
            below.update(upper_ids)

    def _summary(self) -> str:
        return f"bottom={self.bottom_dimension_hidden_ids}"

    def __repr__(self) -> str:
        head = f"lengths={self.get_lengths()}, {self._summary()}, top={self.top_dimension_hidden_ids}"
        chain = "".join(f"  {s.lower_ids} <- {s.transform!r} <- {s.upper_ids},\n" for s in self.steps())
        return f"{type(self).__name__}({head}, transforms=[\n{chain}])"


def checked_transforms(transforms: Sequence[Transform]) -> FrozenList[Transform]:
    checked = FrozenList(listed(transforms, "transforms"))
    for t, transform in enumerate(checked):
        if not isinstance(transform, Transform):
            raise LayoutError(f"transforms[{t}] must be a Transform, got {type(transform).__name__}")
        integers(transform.get_upper_lengths(), f"the upper lengths of transform {t}", 1)
    return checked


def check_arity(t: int, transform: Transform, lower: Sequence[int], upper: Sequence[int]) -> None:
    for side, given, expected in (
        ("lower", lower, transform.get_num_of_lower_dimension()),
        ("upper", upper, transform.get_num_of_upper_dimension()),
    ):
        if len(given) != expected:
            raise LayoutError(
                f"transform {t}, {transform!r}, has {expected} {side} dimension(s), got {given}"
            )


def check_fit(t: int, transform: Transform, k: int, length: int, dimension: str) -> None:
    if not transform.fits_lower_length(k, length):
        needed = transform.get_lower_lengths()
        needs = f"needs length {needed[k]}" if needed else "does not fit"
        raise LayoutError(f"{dimension} has length {length}, but transform {t}, {transform!r}, {needs}")
