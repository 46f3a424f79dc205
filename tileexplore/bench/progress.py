"""A sweep's progress as a bar."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tileexplore.bench.sweep import Sweep
from tileexplore.console import is_watched, progress

_DELAY = 1.0  # a shorter wait needs no bar


@contextmanager
def progress_bar(sweep: Sweep, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Gives the function that brings the bar up to date."""
    name, total = sweep.problems[0].kernel, sweep.progress.total
    form, told = "{desc} {bar} {n}/{total} {elapsed}", 0
    with progress(name, total, _DELAY, shown and is_watched(), bar_format=form) as advance:

        def update() -> None:
            nonlocal told
            phase, done, _ = sweep.progress
            advance(done - told, phase)
            told = done

        yield update
