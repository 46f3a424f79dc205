import os
import signal
import subprocess
import sys

import pytest

from tileexplore.runtime.process import spawn

SLEEP = [sys.executable, "-S", "-c", "import time; print(flush=True); time.sleep(20); print('survived')"]
PARENT = [sys.executable, "-S", "-c", f"import subprocess; subprocess.run({SLEEP!r})"]


@pytest.mark.parametrize("parent_has_died", [False, True])
def test_kill_ends_the_descendants(parent_has_died):
    with spawn.start(PARENT, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        if parent_has_died:
            process.kill()
            process.wait()
        spawn.kill(process)
        assert process.stdout.read() == b""  # which ends only once the grandchild has gone
    assert spawn.cause_of_death(process) == "killed"


def test_without_process_groups_windows_is_asked_to_end_the_tree(monkeypatch):
    commands = []
    monkeypatch.delattr(os, "killpg")
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    with spawn.start(SLEEP, stdout=subprocess.DEVNULL) as process:
        spawn.kill(process)
        assert process.returncode == -signal.SIGKILL
    assert commands == [["taskkill", "/F", "/T", "/PID", str(process.pid)]]
