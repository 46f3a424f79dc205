"""Runs the real cuda-bindings and NVRTC over a stand-in libcuda, each case in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and LD_LIBRARY_PATH")
H100, T4 = "NVIDIA H100 PCIe,9,0,114,232448", "Tesla T4,7,5,40,65536"


def run(*arguments, **environment):
    command = [sys.executable, "-m", "tests.runtime.cuda.fresh_process", *arguments]
    root = Path(__file__).parents[3]
    done = subprocess.run(command, env=os.environ | environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def on(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("stand_in_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)

    def run_on(gpus, *arguments, cuda="13000"):
        path = os.pathsep.join([str(folder), os.environ.get("LD_LIBRARY_PATH", "")]).rstrip(os.pathsep)
        return run(*arguments, LD_LIBRARY_PATH=path, GPUS=gpus, CUDA=cuda, CUDA_VISIBLE_DEVICES="012")

    return run_on


def test_only_a_launch_initialises_cuda(on):
    assert on(H100, "forks").stderr.count("forked after") == 1


@pytest.mark.gpu
def test_only_a_launch_initialises_the_real_driver():
    assert run("forks").stderr.count("forked after") == 1


def test_limits_are_the_visible_devices(on):
    on(f"{H100};NVIDIA H100 MIG 1g.10gb,9,0,16,232448;Orin,8,7,8,61440", "limits")


@pytest.mark.parametrize(
    ("gpu", "cuda", "reason"),
    [
        (T4, "12040", "the Tesla T4 is sm_75"),
        pytest.param(H100, "11080", "older than CUDA 12", marks=pytest.mark.thorough),
    ],
)
def test_the_simulator_stands_in_for_what_is_too_old(on, gpu, cuda, reason):
    done = on(gpu, "too_old", cuda=cuda)
    assert done.stderr.count("in the simulator") == done.stderr.count(reason) == 1
    assert reason in done.stdout and "A GPU needs" not in done.stdout


@pytest.mark.thorough
def test_repeated_calls_tell_autograd(on):
    on(H100, "repeats")


def test_memory_and_peers(on):
    on(";".join([H100] * 3), "memory")
