"""A rank's own process: it does the work that the supervisor left for it, and reports how that went."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle

from tileexplore.errors import ArgumentError
from tileexplore.runtime.process.worker_child import (
    end_with_parent,
    explained,
    users_traceback,
    write_message,
)


class Failure(NamedTuple):
    pickled: bytes | None  # the exception, if it can travel
    summary: str
    trace: str


def serve(parent: int, work: int, outcome: int, stack: int, folder: str) -> None:
    """`work`, `outcome` and `stack` are file descriptors."""
    if not end_with_parent(parent):
        return
    for descriptor in (work, outcome, stack):
        os.set_inheritable(descriptor, False)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=True)
    succeeded = False
    try:
        report = _packed(pickle.loads(_read_all(work))(folder))
        succeeded = True
    except BaseException as error:
        report = pickle.dumps((False, tuple(_failure(error))))
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    write_message(os.fdopen(outcome, "wb", closefd=False), report)
    if not succeeded:
        threading.Event().wait()  # if it left now, the others would fail too, and hide the cause
    os._exit(0)  # NCCL's and NVSHMEM's destructors would wait for ranks that have gone


def _read_all(descriptor: int) -> bytes:
    """All ranks share the file's position, so none moves it."""
    parts, done = [], 0
    while part := os.pread(descriptor, 2**26, done):
        parts.append(part)
        done += len(part)
    return b"".join(parts)


def _packed(result: Any) -> bytes:
    try:
        return cloudpickle.dumps((True, result))
    except Exception as error:  # whatever the result refers to decides how pickling fails
        raise ArgumentError(f"the function's result cannot be sent back: {explained(error)}") from None


def _failure(error: BaseException) -> Failure:
    frames = users_traceback(error) or error.__traceback__
    trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    pickled = None
    if isinstance(error, Exception):  # SystemExit would end the caller too
        with suppress(Exception):
            pickled = cloudpickle.dumps(error)
    return Failure(pickled, explained(error), trace)


if __name__ == "__main__":
    parent, work, outcome, stack = map(int, sys.argv[1:5])
    serve(parent, work, outcome, stack, sys.argv[5])
