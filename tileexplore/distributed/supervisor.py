"""Starts a process for each rank, passes on what they print, and ends them all when one fails."""

from __future__ import annotations

import codecs
import os
import pickle
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from tileexplore.distributed.failures import JobError, LostContact, overdue
from tileexplore.errors import DeviceError
from tileexplore.runtime.process import spawn

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_POLL = 0.05
_GRACE = 3.0  # seconds for the rank that cut the others off to be seen dead
_STACK_WAIT = 0.3
_FRAMES_SHOWN = 3
_FRAME = re.compile(r'^  File "(.*)", line \d+ in .*$', re.MULTILINE)
_NOT_THE_USERS = re.compile(
    r"/(tileexplore/(distributed|runtime|sim)|torch)/|/(threading|contextlib)\.py$|^<frozen"
)


def run_processes(work: Callable[[str], Any], size: int, timeout: float | None) -> list[Any]:
    """Each process calls `work`, which can be pickled, with a private folder. Its rank is in $RANK.

    Linux ends a child with the thread that started it, and this one stays here until they have gone.
    """
    if os.name != "posix":
        raise DeviceError('ranks in processes of their own need Linux or macOS: use backend="sim"')
    deadline = time.monotonic() + (timeout or float("inf"))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tileexplore-job-"))
        file = stack.enter_context(tempfile.TemporaryFile())
        pickle.dump(work, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        selector = stack.enter_context(selectors.DefaultSelector())
        guard = stack.enter_context(_guardian(folder))
        ranks: list[_Rank] = []
        try:
            for rank in range(size):
                each = _Rank(rank, selector, stack)
                each.start(size, file, folder)
                ranks.append(each)
                guard.write(b"%d\n" % each.process.pid)
            while not _is_done(ranks, selector):
                if time.monotonic() > deadline:
                    raise overdue(timeout, _whereabouts(ranks))
            return [each.result for each in ranks]
        finally:
            spawn.kill(*(each.process for each in ranks))
            _drain(selector)
            for each in ranks:
                each.flush()


@contextmanager
def _guardian(folder: str) -> Iterator[IO[bytes]]:
    """A shell that is told each rank's process id, and cleans up if this process is killed."""
    script = 'while read -r id; do groups="$groups -$id"; done; kill -s KILL -- $groups; rm -rf "$1"'
    command, quiet = ["/bin/sh", "-c", f"groups=; {script}", "sh", folder], subprocess.DEVNULL
    with spawn.start(command, bufsize=0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as shell:
        try:
            assert shell.stdin
            yield shell.stdin
        finally:
            spawn.kill(shell)


def _pump(selector: selectors.BaseSelector, wait: float) -> bool:
    events = selector.select(wait)
    for key, _ in events:
        if data := os.read(key.fd, 2**20):
            key.data(data)
        else:
            selector.unregister(key.fd)
    return bool(events)


def _drain(selector: selectors.BaseSelector) -> None:
    """What dead processes left in their pipes. Live ones might never stop writing, so this is bounded."""
    for _ in range(64):
        if not _pump(selector, 0):
            break


def _is_done(ranks: Sequence[_Rank], selector: selectors.BaseSelector) -> bool:
    """Raises the first rank's failure, unless that may follow from another's."""
    _pump(selector, _POLL)
    if ended := [each for each in ranks if not each.has_reported and each.process.poll() is not None]:
        _drain(selector)
        for each in ended:
            if not each.has_reported:
                raise each.death()
    for each in sorted((each for each in ranks if each.error), key=lambda each: each.failed_at):
        if each.error and (
            not isinstance(each.error, LostContact) or time.monotonic() > each.failed_at + _GRACE
        ):
            raise each.error
    return all(each.has_reported and not each.error for each in ranks)


def _whereabouts(ranks: Sequence[_Rank]) -> dict[int, str]:
    busy = [each for each in ranks if not each.has_reported]
    for each in busy:
        each.process.send_signal(signal.SIGUSR1)  # child.py answers it with its stack
    time.sleep(_STACK_WAIT)
    return {each.rank: each.place() for each in busy}


class _Rank:
    process: subprocess.Popen[bytes]

    def __init__(self, rank: int, selector: selectors.BaseSelector, stack: ExitStack) -> None:
        self.rank, self._selector, self._stack = rank, selector, stack
        self.has_reported, self.result = False, None
        self.error: BaseException | None = None
        self.failed_at = 0.0
        self._outcome = bytearray()
        self._printers = _Printer("stdout"), _Printer("stderr")
        self._frames = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def start(self, size: int, work: IO[bytes], folder: str) -> None:
        with ExitStack() as childs_ends:
            receivers = (*(printer.take for printer in self._printers), self._receive)
            stdout, stderr, outcome = (self._pipe(receiver, childs_ends) for receiver in receivers)
            passed = (work.fileno(), outcome, self._frames.fileno())
            command = [sys.executable, "-P", "-u", "-m", "tileexplore.distributed.child", str(os.getpid())]
            self.process = spawn.start(
                [*command, *map(str, passed), folder],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=passed,
                env=_environment(self.rank, size),
            )

    def _pipe(self, receiver: Callable[[bytes], None], childs_ends: ExitStack) -> int:
        ours, theirs = os.pipe()
        self._stack.callback(os.close, ours)
        childs_ends.callback(os.close, theirs)
        self._selector.register(ours, selectors.EVENT_READ, receiver)
        return theirs

    def _receive(self, data: bytes) -> None:
        self._outcome += data
        if len(self._outcome) == 8 + int.from_bytes(self._outcome[:8]):
            self.has_reported = True
            succeeded, answer = pickle.loads(memoryview(self._outcome)[8:])
            if succeeded:
                self.result = answer
            else:
                self.error, self.failed_at = self._error(*answer), time.monotonic()

    def _error(self, pickled: bytes | None, summary: str, trace: str) -> BaseException:
        error: Any = JobError(f"rank {self.rank} ended with {summary}")
        with suppress(Exception):  # not every exception can be made again from its arguments
            error = pickle.loads(pickled) if pickled else error
        error.rank = self.rank
        error.add_note(f"Raised on rank {self.rank}")
        error.__cause__ = RankTraceback(f"on rank {self.rank}:\n{trace}")
        return error

    def death(self) -> JobError:
        cause, place = spawn.cause_of_death(self.process), self.place()
        error = JobError(f"rank {self.rank} died ({cause}){place and ' '}{place}")
        error.rank = self.rank
        return error

    def place(self) -> str:
        """From the stack that it wrote at a fatal signal, or when asked."""
        self._frames.seek(0)
        found = _FRAME.finditer(self._frames.read().decode(errors="replace"))
        frames = [frame[0] for frame in found if not _NOT_THE_USERS.search(frame[1])][:_FRAMES_SHOWN]
        return "\n".join(["at", *reversed(frames)]) if frames else ""

    def flush(self) -> None:
        for printer in self._printers:
            printer.take(b"\n" if printer.pending else b"")


class RankTraceback(Exception):
    """The cause of an error that was raised in a rank's process: its traceback there, as text."""


class _Printer:
    """Passes on whole lines, so that ranks do not break into each other's."""

    def __init__(self, stream: str) -> None:
        self.pending = ""
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(self, data: bytes) -> None:
        text = self.pending + self._decoder.decode(data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        self.pending = text[end:]
        if end:
            print(text[:end], end="", file=getattr(sys, self._stream), flush=True)


def _environment(rank: int, size: int) -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": "1",
        **spawn.child_environment(),
        **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(size)),
        # All ranks are on this machine, so nothing listens beyond it.
        **dict.fromkeys(
            ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"), LOOPBACK
        ),
        "NCCL_IB_DISABLE": "1",
        "NVSHMEM_REMOTE_TRANSPORT": "none",
    }
