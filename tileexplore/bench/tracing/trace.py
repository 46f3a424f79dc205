"""What a traced run measured."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tileexplore
from tileexplore import files
from tileexplore.analysis.verdict import duration
from tileexplore.bench.tracing import perfetto, spans, storage
from tileexplore.bench.tracing.launch import TracedLaunch
from tileexplore.errors import ArgumentError, Location
from tileexplore.hardware.gpus import with_article
from tileexplore.records import WAITS, Source, Timeline
from tileexplore.runtime.callsite import pointing_at_caller

_SHOWN = 5
_DOING = {"work": "working", "issue": "issuing copies", "mma": "feeding the tensor cores"} | {
    kind: f"waiting for {what}" for kind, what in WAITS.items()
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Trace:
    """`compiled.trace` makes one, and `te.bench.load_trace` reads one back."""

    kernel: str
    identity: str  # of the computation, its options and its sizes
    configuration: str = ""  # the same in words, for the reader
    device: str
    created: str
    seconds: float  # of the run that was recorded, between CUDA events
    plain_seconds: float  # the medians of the kernel and of its twin, timed in turn
    traced_seconds: float
    launches: Sequence[TracedLaunch]
    is_recorded: bool = False  # it came with the package

    @property
    def origin(self) -> str:
        return f"{'recorded' if self.is_recorded else 'measured'} on {with_article(self.device)}"

    @property
    def overhead(self) -> float:
        """The share by which tracing slowed the kernel."""
        return self.traced_seconds / self.plain_seconds - 1

    @property
    def covered(self) -> float:
        """The share of `seconds` from the first block's start to the last one's end."""
        return max(max(launch.ends) for launch in self.launches) / 1e9 / self.seconds

    def timelines(self) -> list[Timeline]:
        """One for each block that was recorded span by span."""
        return [
            spans.timeline(launch, each, self.origin) for launch in self.launches for each in launch.details
        ]

    def lines(self) -> dict[Location, float]:
        """Each source line's share of the recorded compute warps' time, largest first."""
        found: Any = Counter()
        total = sum(launch.seconds for launch in self.launches) or 1
        for launch in self.launches:
            for (_, loc), share in spans.shares(launch).items():
                found[loc] += share * launch.seconds / total
        return {loc: share for loc, share in found.most_common() if loc}

    def cited(self) -> set[Location]:
        """The lines of its spans, and the calls that those were inlined at."""
        labels = (label for launch in self.launches for label in launch.labels)
        return {link for label in labels for loc, _ in label.lines for link in loc.chain()}

    def on(self, sources: Sequence[Source]) -> Trace:
        """With its lines found again, by their text, in sources that may have moved since."""
        moved = _found_again(self.cited(), sources)

        def relabelled(launch: TracedLaunch) -> TracedLaunch:
            labels = [replace(each, lines=[(moved[at], n) for at, n in each.lines]) for each in launch.labels]
            return replace(launch, labels=labels)

        return replace(self, launches=list(map(relabelled, self.launches)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON. It holds the source lines that it cites, and their files' names without the folders."""
        with pointing_at_caller():
            self._write(path, storage.document(vars(self)))

    def save_perfetto(self, path: str | os.PathLike[str]) -> None:
        """As the trace-event JSON that ui.perfetto.dev opens."""
        with pointing_at_caller():
            self._write(path, self.trace_events())

    def trace_events(self) -> dict[str, Any]:
        """What `save_perfetto` writes."""
        return perfetto.document(self.launches, self.device)

    def show(self) -> Any:
        """Its timelines and its blocks by SM, which display themselves in a notebook and have `save`."""
        return tileexplore._trace_view(self)

    def _write(self, path: str | os.PathLike[str], document: object) -> None:
        files.check_output(path, ["json"])
        files.write_whole(path, json.dumps(document, separators=(",", ":")).encode() + b"\n")

    @property
    def headline(self) -> str:
        return (
            f"{duration(self.plain_seconds)} {self.origin}. Tracing cost {self.overhead:+.1%}, "
            f"and its blocks cover {self.covered:.0%} of the run."
        )

    def sentences(self) -> Iterator[str]:
        yield from (self.configuration or self.kernel, self.headline)
        for launch in self.launches:
            yield spans.spread(launch)
            for (kind, loc), share in list(spans.shares(launch).items())[:_SHOWN]:
                if share >= 0.005:
                    where = f", line {loc.line}: {loc.text.strip()}" if loc else ""
                    yield f"  {share:4.0%} {_DOING[kind]}{where}"

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def _repr_html_(self) -> str:
        return self.show().html()


def _found_again(cited: set[Location], sources: Sequence[Source]) -> dict[Location, Location]:
    """Of several equal lines, it takes the one that has moved as most of its function has."""
    holders: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    for source in sources:
        for number, text in enumerate(source.text.splitlines(), source.first_line):
            holders[source.name, text.strip()].append((source.file, number))
    options = {loc: holders[loc.function, loc.text.strip()] for loc in cited}
    votes = Counter((loc.function, line - loc.line) for loc in cited for _, line in options[loc])

    def found(loc: Location) -> Location:
        likeliest = max(options[loc], key=lambda at: votes[loc.function, at[1] - loc.line], default=None)
        file, line = likeliest or ("", loc.line)  # a line that is gone must not pass for its successor
        return replace(loc, file=file, line=line, caller=loc.caller and found(loc.caller))

    return {loc: found(loc) for loc in cited}


def load_trace(path: str | os.PathLike[str]) -> Trace:
    """Reads what `Trace.save` wrote."""
    with pointing_at_caller():
        try:
            return Trace(**storage.read(files.as_path(path).read_bytes()))
        except (OSError, ArgumentError) as error:
            cause = error.message if isinstance(error, ArgumentError) else str(error.strerror).lower()
            raise ArgumentError(f"cannot read a trace from {os.fspath(path)!r}: {cause}") from None
