"""Prints text that may hold the user's names and labels, and progress bars."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def say(text: object) -> None:
    """As `print`, but a letter that the output's encoding lacks is escaped, and raises nothing."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(str(text).encode(encoding, "backslashreplace").decode(encoding))


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook. In a log, each frame of a progress bar would stay."""
    return "ipykernel" in type(sys.stderr).__module__ or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress(
    label: str, total: int, delay: float, shown: bool = True, **style: Any
) -> Iterator[Callable[..., None]]:
    """Gives `advance(steps, phase="")`. The bar appears after `delay` seconds, and goes at the end.

    tqdm takes the `style`. It is slow to import, so that waits for the delay too.
    """
    bar: Any = None
    done, started = 0, time.monotonic()

    def advance(steps: int, phase: str = "") -> None:
        nonlocal bar, done
        done, text = done + steps, f"{label}: {phase}" if phase else label
        if bar is not None:
            bar.set_description_str(text, refresh=False)
            bar.update(steps)
        elif shown and time.monotonic() - started >= delay:
            from tqdm import tqdm

            bar = tqdm(desc=text, total=total, initial=done, leave=False, miniters=0, **style)
            if not bar.disable:  # as TQDM_DISABLE asks
                bar.start_t -= time.monotonic() - started  # so that its clock counts the delay

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
