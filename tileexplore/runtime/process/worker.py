"""A child process that runs functions under a time limit. Whatever happens to it, the parent goes on."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from tileexplore.errors import DeviceError
from tileexplore.runtime.process import spawn
from tileexplore.runtime.process.worker_child import read_message, write_message

START_LIMIT = 120.0  # seconds for what is no candidate's fault: starting up, importing, copying data
_POLL = 0.05
_LOG_TAIL = 400


class WorkerError(DeviceError):
    """The function raised, overran its time limit, or took the process with it."""


class Stopped(Exception):
    """The `stop` event was set while the worker was busy."""


class Worker:
    """It starts when first needed, and again after each failure. One thread uses it at a time.

    It can hold one object between calls: `hold` makes it, and `ask` calls its methods.
    """

    def __init__(self) -> None:
        self.holding: object = None  # the token given to `hold`, until the process ends
        self._child: _Child | None = None

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    def start(self) -> None:
        """Returns at once, so that the child loads while the parent does something else."""
        if self._child and self._child.process.poll() is not None:
            self.close()
        self._child = self._child or _Child()

    def call(
        self, function: Callable[..., Any], *args: Any, limit: float, stop: threading.Event | None = None
    ) -> Any:
        """`function` is importable, and `args` and the result can be pickled."""
        return self._exchange(("call", function, args), limit, stop)

    def hold(
        self, token: object, factory: Callable[..., Any], *args: Any, stop: threading.Event | None = None
    ) -> None:
        self._exchange(("hold", factory, args), START_LIMIT, stop)
        self.holding = token

    def ask(
        self, method: Callable[..., Any], *args: Any, limit: float, stop: threading.Event | None = None
    ) -> Any:
        return self._exchange(("ask", method, args), limit, stop)

    def close(self) -> None:
        child, self._child, self.holding = self._child, None, None
        if child:
            child.kill()

    def _exchange(self, request: tuple[Any, ...], limit: float, stop: threading.Event | None) -> Any:
        data = pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        if request[0] != "ask" or not self._child:
            self.start()
        child = self._child
        assert child
        try:
            child.send(data)
            child.receive(START_LIMIT, stop)  # it has read the request, and imported what that names
            succeeded, answer = pickle.loads(child.receive(limit, stop))
            if not succeeded:
                raise WorkerError(answer)
            return answer
        except BaseException:
            # After a fault the process cannot use the GPU again, and after an interrupt it is still busy.
            self.close()
            raise


class _Child:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        started: queue.SimpleQueue[subprocess.Popen[bytes] | OSError] = queue.SimpleQueue()
        threading.Thread(target=self._keep, args=(started,), name="tileexplore-worker", daemon=True).start()
        if isinstance(outcome := started.get(), OSError):
            raise WorkerError(f"cannot start a worker process: {outcome}")
        self.process: subprocess.Popen[bytes] = outcome

    def _keep(self, started: queue.SimpleQueue[Any]) -> None:
        """Linux ends the child with the *thread* that started it, so this one lasts as long as the child."""
        command = [sys.executable, "-P", "-m", "tileexplore.runtime.process.worker_child", str(os.getpid())]
        pipe = subprocess.PIPE
        try:
            process = spawn.start(
                command, stdin=pipe, stdout=pipe, stderr=self._log, env=spawn.child_environment()
            )
        except OSError as error:
            started.put(error)
            return
        started.put(process)
        assert process.stdout
        with process.stdout as replies:
            while (message := read_message(replies)) is not None:
                self._replies.put(message)
        process.wait()
        self._replies.put(None)

    def send(self, data: bytes) -> None:
        assert self.process.stdin
        with suppress(OSError):  # it has died, and `receive` says how
            write_message(self.process.stdin, data)

    def receive(self, limit: float, stop: threading.Event | None) -> bytes:
        deadline = time.monotonic() + limit
        while True:
            with suppress(queue.Empty):
                if (message := self._replies.get(timeout=_POLL)) is None:
                    cause = spawn.cause_of_death(self.process)
                    raise WorkerError(f"the worker process died ({cause}){_tail(self._log)}")
                return message
            if stop and stop.is_set():
                raise Stopped
            if time.monotonic() > deadline:
                raise WorkerError(f"it overran its time limit of {limit:g} s")

    def kill(self) -> None:
        spawn.kill(self.process)
        for file in (self.process.stdin, self._log):
            with suppress(OSError):
                assert file
                file.close()


def _tail(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return f": {lines[-1]}" if lines else ""
