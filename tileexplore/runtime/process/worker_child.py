"""The worker's own side: it answers its parent's requests, and ends when its parent does."""

from __future__ import annotations

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
from types import TracebackType
from typing import IO, Any

from tileexplore.errors import TileError

_SET_PARENT_DEATH_SIGNAL = 1


def write_message(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8))
    pipe.write(data)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> bytes | None:
    """None once the other side has gone."""
    header = pipe.read(8)
    data = pipe.read(size := int.from_bytes(header)) if len(header) == 8 else None
    return data if data is not None and len(data) == size else None


def explained(error: BaseException) -> str:
    return error.message if isinstance(error, TileError) else f"{type(error).__name__}: {error}".strip()


def users_traceback(error: BaseException) -> TracebackType | None:
    """Without the package's own frames that lead to the user's code."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__package__")).partition(".")[0] == "tileexplore":
        frames = frames.tb_next
    return frames


def end_with_parent(parent: int) -> bool:
    """False if it has gone already. This works even while a hung call holds the interpreter's lock."""
    if sys.platform != "linux":
        return True
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    return os.getppid() == parent


def serve(parent: int) -> None:
    if not end_with_parent(parent):
        return
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a baseline prints or reads must not mix with the messages.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        while (message := read_message(requests)) is not None:
            waiting.put(message)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    held: Any = None
    while True:
        kind, function, args = pickle.loads(waiting.get())
        write_message(replies, b"")
        try:
            if kind == "hold":
                held = None  # its memory is free before the next takes any
                held, answer = function(*args), None
            else:
                answer = function(held, *args) if kind == "ask" else function(*args)
            reply = pickle.dumps((True, answer), pickle.HIGHEST_PROTOCOL)
        except BaseException as error:
            reply = pickle.dumps((False, explained(error)))
        del args
        write_message(replies, reply)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
