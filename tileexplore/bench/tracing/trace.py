"""What a traced run measured."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from html import escape

from tileexplore import files
from tileexplore.analysis.verdict import duration
from tileexplore.bench.tracing import perfetto, spans, storage
from tileexplore.bench.tracing.launch import TracedLaunch
from tileexplore.errors import ArgumentError, Location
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
    device: str
    created: str
    seconds: float  # of the run that was recorded, between CUDA events
    plain_seconds: float  # the medians of the kernel and of its twin, timed in turn
    traced_seconds: float
    launches: Sequence[TracedLaunch]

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
            spans.timeline(launch, each, self.device) for launch in self.launches for each in launch.details
        ]

    def on(self, sources: Sequence[Source]) -> Trace:
        """With its lines found again, by their text, in sources that may have moved since."""
        places = {
            (source.name, text.strip()): (source.file, number)
            for source in sources
            for number, text in reversed(list(enumerate(source.text.splitlines(), source.first_line)))
        }

        def moved(loc: Location) -> Location:
            file, line = places.get((loc.function, loc.text.strip()), (loc.file, loc.line))
            return replace(loc, file=file, line=line, caller=loc.caller and moved(loc.caller))

        def relabelled(launch: TracedLaunch) -> TracedLaunch:
            labels = [
                replace(each, lines=[(moved(loc), n) for loc, n in each.lines]) for each in launch.labels
            ]
            return replace(launch, labels=labels)

        return replace(self, launches=list(map(relabelled, self.launches)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON. It holds the source lines that it cites, and their files' names without the folders."""
        with pointing_at_caller():
            self._write(
                path, storage.document({field.name: getattr(self, field.name) for field in fields(self)})
            )

    def save_perfetto(self, path: str | os.PathLike[str]) -> None:
        """As the trace-event JSON that ui.perfetto.dev opens."""
        with pointing_at_caller():
            self._write(path, perfetto.document(self.launches, self.device))

    def _write(self, path: str | os.PathLike[str], document: object) -> None:
        files.check_output(path, ["json"])
        files.write_whole(path, json.dumps(document, separators=(",", ":")).encode() + b"\n")

    def sentences(self) -> Iterator[str]:
        yield (
            f"{self.kernel} on an {self.device} (measured): {duration(self.plain_seconds)}; traced, "
            f"{duration(self.traced_seconds)} ({self.overhead:+.1%}). "
            f"Its blocks cover {self.covered:.0%} of the run."
        )
        for launch in self.launches:
            yield (
                f"{launch.function}: {len(launch.sms):,} blocks on {len(set(launch.sms))} SMs at "
                f"{launch.hertz / 1e9:.2f} GHz. They are idle at its end for {launch.idle_share:.0%} of it."
            )
            for (kind, loc), share in list(spans.shares(launch).items())[:_SHOWN]:
                where = f", line {loc.line}: {loc.text.strip()}" if loc else ""
                yield f"  {share:4.0%} {_DOING[kind]}{where}"

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def load_trace(path: str | os.PathLike[str]) -> Trace:
    """Reads what `Trace.save` wrote."""
    with pointing_at_caller():
        try:
            return Trace(**storage.read(files.as_path(path).read_bytes()))
        except (OSError, ArgumentError) as error:
            cause = error.message if isinstance(error, ArgumentError) else str(error.strerror).lower()
            raise ArgumentError(f"cannot read a trace from {os.fspath(path)!r}: {cause}") from None
