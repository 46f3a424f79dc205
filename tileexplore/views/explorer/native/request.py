"""What `te.explore` was given. It is kept, to be bound again for another target, problem or source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

from tileexplore.bench.cases import library_entry, usual_extents, with_extents
from tileexplore.errors import ArgumentError
from tileexplore.ir.types import TensorType
from tileexplore.lang.source.definition import capture
from tileexplore.runtime.arguments.binding import Call, Example, run_time_parameters
from tileexplore.runtime.arguments.spec import NAMED_EXTENT, Spec
from tileexplore.runtime.kernel import Kernel
from tileexplore.runtime.replay.inputs import Inputs
from tileexplore.views.checks import checked_integer
from tileexplore.views.explorer.controls import Settings, as_code
from tileexplore.views.explorer.names import as_written, name_of

_LONGEST = 2**40  # extent that a kernel takes


@dataclass(frozen=True, eq=False)
class Request:
    kernel: Kernel
    args: tuple[Any, ...] | None  # None if they are known only from a compilation
    keywords: Settings
    assumed: Mapping[str, int]  # the lengths of the specs' named extents
    kernel_code: str
    words: Sequence[str | None]  # the user's for each argument, if there are any
    definition: object  # what the function's own name held, if that was this kernel or its function
    inputs: Inputs | None = None  # for the Values tab

    @classmethod
    def of(
        cls, kernel: Kernel, args: tuple[Any, ...] | None, keywords: Settings, is_example: bool = False
    ) -> Request:
        specs = [each for each in args or () if isinstance(each, Spec)]
        names = [extent for each in specs for extent in each.shape if isinstance(extent, str)]
        usual = usual_extents(kernel) if is_example else {}
        assumed = {name: usual.get(name, NAMED_EXTENT) for name in names}
        parameters = run_time_parameters(kernel.source)
        given = [*(args or ()), *(keywords.get(p.name) for p in parameters[len(args or ()) :])]
        words = [None if _is_plain(each) else name_of(each) for each in given]
        written = as_written()
        if written and len(written) > 1 and not assumed and not any(p.name in keywords for p in parameters):
            words = list(written[1:])
        name = kernel.source.name
        function = name_of(kernel.source.function)
        code = (
            f"te.kernels.{name}" if library_entry(kernel) else f"te.kernel({function})" if function else name
        )
        held = kernel.source.function.__globals__.get(name)
        is_own = held is kernel.source.function or _function_of(held) is kernel.source.function
        return cls(kernel, args, keywords, assumed, name_of(kernel) or code, words, held if is_own else None)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return tuple(with_extents(self.args or (), self.assumed)) if self.assumed else self.args or ()

    def bind(self, **changes: Any) -> Call:
        return self.kernel.bind(self.arguments, self.keywords | changes)

    def with_assumed(self, changes: Mapping[str, Any]) -> Request:
        """An extent that a library kernel works out from the others follows them, until it is given."""
        for name in changes.keys() - self.assumed.keys():
            known = ", ".join(self.assumed) or "none: the arguments give every extent"
            raise ArgumentError(f"{name} is not an assumed extent. Those are {known}")
        changes = {name: checked_integer(name, value, 1, _LONGEST) for name, value in changes.items()}
        before, after, entry = self.assumed, {**self.assumed, **changes}, library_entry(self.kernel)
        if entry and before.keys() >= set(entry.extents):
            old, new = (entry.derived(*(each[side] for side in entry.extents)) for each in (before, after))
            after |= {name: new[name] for name in new if before.get(name) == old[name]} | changes
        return replace(self, assumed=after)

    def redefined(self) -> Request:
        """Of the kernel as its name now defines it."""
        kernel = self.kernel
        held = kernel.source.function.__globals__.get(kernel.source.name)
        if self.definition is None or held is self.definition or not (function := _function_of(held)):
            return self
        if self.definition is kernel and isinstance(held, Kernel):
            return replace(self, kernel=held, definition=held)
        return replace(self, kernel=kernel.with_source(capture(function)), definition=held)

    def code(self, call: Call, example: Example) -> tuple[str, list[str]]:
        """What to call, and its arguments. A tensor that has no name is a spec, which only compiles."""
        words, parameters = list(self.words), run_time_parameters(self.kernel.source)
        is_spec = any(isinstance(each, Spec) for each in (*(self.args or ()), *self.keywords.values()))
        if None in words:
            row = map(_literal, call.parameters, example or [None] * len(call.parameters))
            literals = call.by_parameter(self.kernel.source, row).values()
            unnamed = {k: _joined(each) for k, each in enumerate(literals) if words[k] is None}
            is_spec |= any("te.spec(" in (text or "") for text in unnamed.values())
            words = [word or unnamed[k] or parameters[k].name for k, word in enumerate(words)]
        return self.kernel_code + ".compile" * is_spec, list(map(str, words))


def _function_of(held: Any) -> FunctionType | None:
    return held.source.function if isinstance(held, Kernel) else held if type(held) is FunctionType else None


def _is_plain(value: Any) -> bool:
    """Whether any name for it would be chance, or would stand for other lengths."""
    is_named = isinstance(value, Spec) and any(isinstance(extent, str) for extent in value.shape)
    return is_named or value is None or isinstance(value, int | float)


def _literal(parameter: Any, value: Any) -> str:
    """Empty if it cannot be written out."""
    if value is None or parameter.mesh or parameter.descriptor:
        return ""
    dtype = as_code(parameter.type.dtype)
    if not isinstance(parameter.type, TensorType):
        number = as_code(np.asarray(value).item())
        return number if parameter.weak else f"{dtype}.dtype.type({number})"
    shape, strides = tuple(value.shape), tuple(value.strides)
    dense = tuple(int(np.prod(shape[k + 1 :], dtype=object)) for k in range(len(shape)))
    return f"te.spec({shape}, {dtype}{f', {strides}' * (strides != dense)})"


def _joined(literal: Any) -> str:
    if not isinstance(literal, tuple):
        return "None" if literal is None else literal
    items = list(map(_joined, literal))
    return f"({', '.join(items)}{',' * (len(items) == 1)})" if all(items) else ""
