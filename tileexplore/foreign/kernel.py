"""What all foreign kernels share: calls, compilations and their cache."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from tileexplore.diagnostics import Diagnostic, Fix, SourceEdit
from tileexplore.errors import ArgumentError
from tileexplore.foreign.call import Call, is_whole, nvidia_target
from tileexplore.foreign.compiled import CompiledForeign
from tileexplore.foreign.explorable import ForeignExplorable
from tileexplore.foreign.program import Dispatch, Program
from tileexplore.records import Source
from tileexplore.runtime.arguments.binding import plain
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.keys import remember
from tileexplore.runtime.reports.listing import Listing

_MOST_PROGRAMS = 256


class ForeignKernel(ABC):
    """Call it with the kernel's arguments, then `grid=` and its settings as keywords. It writes in place."""

    language: ClassVar[str]
    stages: tuple[str, ...]  # as the explorer names them
    main_stage: str

    def __init__(self, name: str) -> None:
        self.name = self.__name__ = name
        self.latest: Program | None = None
        self._programs: dict[Hashable, Program] = {}

    def __repr__(self) -> str:
        return f"<{self.language} kernel {self.name}>"

    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        with pointing_at_caller():
            self.before_run(call := self.bind(args, keywords))
            CompiledForeign(self, call).run()

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """`kernel[grid](...)`, as in Triton."""
        return functools.partial(self, grid=grid)

    def compile(self, /, *args: Any, **keywords: Any) -> CompiledForeign:
        """Takes what a call takes, or `te.spec` for a tensor. It writes no tensor and needs no GPU."""
        with pointing_at_caller():
            compiled = self.frozen(args, keywords)
            self.latest, _ = compiled.program, compiled.dispatch
            return compiled

    def explorable(self, /, *args: Any, **keywords: Any) -> ForeignExplorable:
        return self.frozen(args, keywords).explorable()

    def frozen(
        self, args: Sequence[Any], keywords: Mapping[str, Any], like: Call | None = None
    ) -> CompiledForeign:
        """On a copy of the tensors, so that what happens to them later does not change its counts."""
        call = self.bind(args, keywords, like)
        return CompiledForeign(self, replace(call, memory=call.memory.frozen()))

    def inspect_ir(self, stage: str | None = None) -> Listing:
        """A stage of the latest compilation."""
        with pointing_at_caller():
            stage = self.stage_named(stage)
            if self.latest is None:
                raise ArgumentError(
                    f"{self.name} has not been compiled yet: call it, or {self.name}.compile(...), first"
                )
            return Listing(self.latest.text(stage), stage)

    def stage_named(self, stage: str | None) -> str:
        known = [name.lower() for name in self.stages]
        if stage is not None and (not isinstance(stage, str) or stage.lower() not in known):
            raise ArgumentError(f"stage must be one of {', '.join(known)}, got {stage!r}")
        return (stage or self.main_stage).lower()

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any], like: Call | None = None) -> Call:
        """What the call leaves out is as in `like`."""
        rest = {name: plain(value) for name, value in keywords.items()}
        given = self.take_arguments(args, rest)
        backend = self.checked_backend(rest.pop("backend", like and like.backend))
        sample = self.checked_sample(rest.pop("sample", like and like.sample))
        if like:
            rest = {n: v for n, v in {**like.geometry, **like.settings}.items() if n not in given} | rest
        if rest.get("grid") is None:
            raise ArgumentError(f"{self.name} needs a grid, as in grid=(8, 8) or grid=lambda meta: (...)")
        call = replace(self.make_call(given, rest), backend=backend, sample=sample)
        return call.changed({"target": call.target.spelling})

    @staticmethod
    def checked_backend(backend: Any) -> str | None:
        if backend is not None and not (isinstance(backend, str) and backend in ("cuda", "sim")):
            raise ArgumentError(f'backend must be "cuda" or "sim", got {backend!r}')
        return backend

    @staticmethod
    def checked_sample(sample: Any) -> int | str | None:
        if not (sample is None or is_whole(sample, 1) or (isinstance(sample, str) and sample == "all")):
            raise ArgumentError(f'sample must be a number of blocks or "all", got {sample!r}')
        return plain(sample)

    def stated(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """The settings that a call has to give."""
        return settings

    def remembered(self, key: Hashable, build: Callable[[], Program]) -> Program:
        return self._programs.get(key) or remember(self._programs, key, build(), _MOST_PROGRAMS)

    def check(self, name: str, value: Any) -> None:
        """Raises ArgumentError for a setting that it lacks, or a value that the setting never takes."""
        if name == "target" and value is not None:
            nvidia_target(value)

    def choices(self, call: Call) -> dict[str, list[Any]]:
        """The values of the controls that it gets if the call lists none."""
        return {}

    def space(self, call: Call) -> list[dict[str, Any]]:
        """The configurations of a sweep that lists none."""
        return [{}]

    def candidates(self, compiled: CompiledForeign, found: Diagnostic) -> Iterable[Fix]:
        """Changes that might mend a finding. Each is tried before it is offered."""
        return ()

    def edited(self, edit: SourceEdit) -> ForeignKernel:
        raise NotImplementedError

    def before_run(self, call: Call) -> None:  # noqa: B027
        """Called before a launch on the user's own tensors."""

    @abstractmethod
    def take_arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """The parameters that are given, by name. Those that were named leave `keywords`."""

    @abstractmethod
    def make_call(self, given: dict[str, Any], keywords: dict[str, Any]) -> Call: ...

    @abstractmethod
    def sources(self) -> Sequence[Source]: ...

    @abstractmethod
    def program(self, call: Call) -> Program: ...

    @abstractmethod
    def dispatch(self, call: Call, program: Program) -> Dispatch: ...
