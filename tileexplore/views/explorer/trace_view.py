"""A trace by itself, with no kernel beside it. It knows only the lines that its spans cite."""

from __future__ import annotations

from pathlib import Path

from tileexplore.bench.tracing.trace import Trace
from tileexplore.errors import ArgumentError
from tileexplore.records import WAITS
from tileexplore.views.explorer import stored
from tileexplore.views.explorer.places import Places
from tileexplore.views.explorer.tabs.trace import block_data, details, sms_data, trace_data
from tileexplore.views.show import view_of
from tileexplore.views.view import View, preformatted

_MODULE = Path(__file__).parent / "static" / "trace.js"


class TraceView(View):
    def __init__(self, trace: Trace) -> None:
        self._trace, places = trace, Places.of_lines(cited := trace.cited())
        texts = {places.of(loc)[0]: loc.text.strip() for loc in sorted(cited, key=Places.order)}
        parts = {"trace": trace_data(trace, places), "sms": sms_data(trace)}
        for number in range(len(details(trace))):
            parts[f"block/{number}"] = {"timelines": [block_data(trace, number, places)], "waits": WAITS}
        held = stored.store((("", name, part) for name, part in parts.items()), deflated=True)
        data = {"name": trace.kernel, "configuration": trace.configuration, "lines": list(texts.items())}
        super().__init__(_MODULE, data | held, f"Trace of {trace.kernel}")

    def _still(self) -> str:
        return preformatted(repr(self._trace))


@view_of.register(Trace)
def trace_view(trace: Trace, /, **options: object) -> TraceView:
    if options:
        raise ArgumentError(f"show takes no option for a trace, got {min(options)}")
    return TraceView(trace)
