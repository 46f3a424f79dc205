import ctypes
import operator
import os
import subprocess
import sys
import threading
import time

import pytest

from tileexplore.runtime.process.worker import Stopped, Worker, WorkerError


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


def test_it_holds_an_object_and_prints_do_no_harm(worker):
    worker.hold("token", list, "ab")
    assert worker.call(print, "noise", limit=60) is None
    assert worker.ask(operator.add, ["c"], limit=60) == ["a", "b", "c"] and worker.holding == "token"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((os._exit, 3), r"died \(exit code 3\)"),
        ((ctypes.string_at, 0), r"died \(segmentation fault\)"),
        ((time.sleep, 600), "overran its time limit of 1 s"),
        ((operator.truediv, 1, 0), "ZeroDivisionError: division by zero"),
    ],
)
def test_any_failure_gives_a_new_process(worker, call, message):
    before = worker.call(os.getpid, limit=60)
    with pytest.raises(WorkerError, match=message):
        worker.call(*call, limit=1 if call[0] is time.sleep else 60)
    assert not is_running(before)
    assert worker.call(os.getpid, limit=60) not in (before, os.getpid())


def test_it_can_be_stopped_and_outlives_the_thread_that_started_it(worker):
    thread = threading.Thread(target=lambda: worker.hold("token", list))
    thread.start()
    thread.join()
    assert worker.ask(len, limit=60) == 0
    stop = threading.Event()
    stop.set()
    with pytest.raises(Stopped):
        worker.call(time.sleep, 600, limit=600, stop=stop)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_dies_with_its_parent_even_in_a_call_that_holds_the_interpreter():
    script = """if True:
        import os, threading
        from tileexplore.runtime.process.worker import Worker
        worker = Worker()
        pid = worker.call(os.getpid, limit=60)
        threading.Timer(0.3, print, [pid], {"flush": True}).start()
        worker.call(eval, "__import__('ctypes').PyDLL(None).sleep(120)", limit=120)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.kill()
    deadline = time.monotonic() + 30
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)
