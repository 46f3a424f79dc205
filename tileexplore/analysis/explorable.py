"""What the explorer asks of a kernel. Any that answers opens in `te.explore`, whoever compiled it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from tileexplore.analysis.memory.banks import BankReport
from tileexplore.analysis.memory.sectors import SectorReport
from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import ArgumentError
from tileexplore.records import Code, Launch, Source, Timeline


@runtime_checkable
class Explorable(Protocol):
    """A kernel with its arguments, under one value of each setting. Subclass it for the defaults.

    Making one should cost little, and compile nothing. Each method is called when its answer is first needed,
    perhaps in another thread. A `TileError` from one is shown in place of that answer; one from `resources`
    means that this configuration does not compile, and the others can still be explored.
    """

    name: str
    settings: Mapping[str, Any]  # all that a control may move: constants, options, the target
    parts: Collection[str]  # the tabs to show, of "banks", "memory" and "pipeline"
    stages: Sequence[str] = ()  # that the IR tab lists, such as "TTGIR" and "PTX"
    main_stage: str | None = None  # opens first, by default the first. A notebook's copy holds no later one
    automatic: Collection[str] = ()  # settings for which None leaves the choice to the compiler
    assumed: Mapping[str, int] = {}  # the lengths of extents that no argument gave

    @abstractmethod
    def with_settings(self, changes: Mapping[str, Any]) -> Explorable:
        """The same kernel and arguments in another configuration. It raises nothing."""

    @abstractmethod
    def sources(self) -> Sequence[Source]:
        """The kernel's own, then its helpers'. It raises nothing."""

    @abstractmethod
    def resources(self, final: bool) -> Sequence[Launch]:
        """Of each launch that the arguments reach. Only if `final` may it wait for ptxas."""

    def diagnostics(self, final: bool) -> Sequence[Diagnostic]:
        """If `final`, ptxas's too."""
        return ()

    def verdict(self, final: bool) -> Verdict | None:
        """None if it has an error, launches nothing, or its time has no model.

        Only if `final` may it try the findings' fixes, to learn what they would save.
        """
        return None

    def listing(self, stage: str) -> Code:
        """Of one of `stages`."""
        raise NotImplementedError(f"{type(self).__name__} has stages, but no listing")

    def banks(self) -> Sequence[BankReport]:
        """`bank_reports` makes these of `Access` records."""
        return ()

    def sectors(self) -> Sequence[SectorReport]:
        """`sector_reports` makes these of `Access` records."""
        return ()

    def timelines(self) -> Sequence[Timeline]:
        return ()

    def call(self) -> str:
        """This configuration as a call, with the parameters' own names."""
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.settings.items())})"

    def code(self) -> str:
        """The same, for the reader to paste: with their names for the kernel and its arguments."""
        return self.call()

    def chosen_for(self, target: Any) -> Mapping[str, Any]:
        """What the kernel itself would choose on this target, for the settings that the call left open."""
        return {}

    def with_assumed(self, extents: Mapping[str, Any]) -> Explorable:
        """The call's first configuration, with other lengths for some of `assumed`."""
        raise ArgumentError(f"the arguments of {self.name} give every extent, so nothing is assumed")

    def edited(self) -> Explorable | None:
        """The call's first configuration of the source as it now stands, if that differs from this one's.

        It is called after every cell. It raises a `TileError` if the call no longer fits the kernel.
        """
        return None

    def choices(self) -> Mapping[str, Sequence[Any]]:
        """The values of the controls that it gets if the call lists none."""
        return {}

    def check(self, name: str, value: Any) -> None:
        """Raises ArgumentError for a value that the setting never takes, before a control offers it."""

    def compiled(self) -> Any:
        """What `explorer.compiled` gives the user."""
        return self

    def is_current(self) -> bool:
        """Whether its answers still hold, so that a control may come back to them."""
        return True

    def on_show(self) -> None:
        """Called each time that the controls move to it."""


@runtime_checkable
class ExplorableKernel(Protocol):
    """A kernel that has yet to be given its arguments."""

    def explorable(self, /, *args: Any, **keywords: Any) -> Explorable:
        """Gets what `te.explore` got, with each list replaced by its first value.

        Keywords that are no settings, such as a launch's `grid`, are its own to keep.
        """
