"""Starts a child process, and ends it with its descendants, on POSIX systems and on Windows."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_KILL_WAIT = 30.0  # seconds


def start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """As `Popen`, in a process group of its own: an interrupt is for the parent alone to act on."""
    windows_group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    return subprocess.Popen(command, start_new_session=True, creationflags=windows_group, **options)


def kill(*processes: subprocess.Popen[bytes]) -> None:
    """Ends what `start` gave, with whatever they have started, and waits until the GPU is free of them."""
    for process in processes:
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            else:
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        with suppress(OSError):
            process.kill()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_KILL_WAIT)


def child_environment() -> dict[str, str]:
    """In which a child imports what this process would, and prints UTF-8 whatever the locale."""
    path = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    return {**os.environ, "PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", "OPENBLAS_NUM_THREADS": "1"}


def cause_of_death(process: subprocess.Popen[bytes]) -> str:
    code = process.returncode
    return f"exit code {code}" if code >= 0 else str(signal.strsignal(-code)).lower()
