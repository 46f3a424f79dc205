"""Which thread the algebra is playing, and a way to play every thread of a block."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Sequence
from math import prod
from typing import Any, NamedTuple

from tileexplore.layout.checks import LayoutError, integer


class ThreadPosition(NamedTuple):
    warp_id: int = 0
    lane_id: int = 0


class _Current(threading.local):
    position = ThreadPosition()
    warp_size: int | None = None  # known only inside simulate_block


_current = _Current()


def set_global_thread_position(warp_id: int, lane_id: int) -> None:
    """Choose the thread that windows load and store for."""
    _current.position = ThreadPosition(integer(warp_id, "warp_id", 0), integer(lane_id, "lane_id", 0))


def get_global_thread_position() -> ThreadPosition:
    """The warp and lane that windows and distributed tensors act for."""
    return _current.position


def partition_index(p_lengths: Sequence[int]) -> list[int]:
    """The current thread as [lane] or [warp, lane]."""
    if len(p_lengths) > 2:
        raise LayoutError(f"a thread is [lane] or [warp, lane], but there are {len(p_lengths)} P dimensions")
    warp_size = _current.warp_size
    if p_lengths and warp_size is not None and p_lengths[-1] != warp_size:
        raise LayoutError(
            f"P{len(p_lengths) - 1} has {p_lengths[-1]} lanes, but the block's warps have {warp_size}"
        )
    index = list(get_global_thread_position())[2 - len(p_lengths) :]
    for p, (value, length) in enumerate(zip(index, p_lengths, strict=True)):
        if value >= length:
            unit = "lane" if p == len(index) - 1 else "warp"
            raise LayoutError(
                f"the current thread is in {unit} {value}, but P{p} has {length} {unit}s:"
                " choose another with set_global_thread_position"
            )
    return index


def simulate_block(function: Callable[[int], Any], threads: Any, warp_size: int | None = None) -> list[Any]:
    """Call `function(tid)` as each thread of a block, and return what each returns.

    `threads` is a count, with 32-lane warps by default, or a distribution, which knows both. In a
    generator function, `yield` is a barrier: all threads reach it before any goes on.
    """
    if not callable(function):
        raise LayoutError(f"simulate_block takes a function first, got {type(function).__name__}")
    if hasattr(threads, "get_p_lengths"):
        p_lengths = threads.get_p_lengths() or [1]
        threads, warp_size = prod(p_lengths), p_lengths[-1] if warp_size is None else warp_size
    warp_size = integer(32 if warp_size is None else warp_size, "warp_size", 1)

    def run_as(tid: int, step: Callable[[Any], Any], argument: Any) -> Any:
        outside = _current.position, _current.warp_size
        _current.position, _current.warp_size = ThreadPosition(*divmod(tid, warp_size)), warp_size
        try:
            return step(argument)
        finally:
            _current.position, _current.warp_size = outside

    results = [run_as(tid, function, tid) for tid in range(integer(threads, "threads", 1))]
    running = {tid: result for tid, result in enumerate(results) if isinstance(result, Generator)}
    while running:
        for tid, thread in list(running.items()):
            try:
                run_as(tid, next, thread)
            except StopIteration as stop:
                results[tid] = stop.value
                del running[tid]
        if 0 < len(running) < len(results):
            gone = min(set(range(len(results))) - set(running))
            raise LayoutError(f"thread {min(running)} waits at a barrier that thread {gone} never reaches")
    return results
