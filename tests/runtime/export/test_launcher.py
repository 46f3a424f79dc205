"""Exported launchers on a stand-in for the driver, against ir/host.py and against calls from Python."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tileexplore as te
from support.export.mocked import tensor
from tests.runtime.cuda.test_host import passes
from tileexplore.cli import main
from tileexplore.ir.host import Placement
from tileexplore.kernels.registry import LIBRARY

pytestmark = pytest.mark.usefixtures("driver")
OK, BAD_ARGUMENT, BAD_DEVICE, FAILED = range(4)
HALF = te.spec((512, 512), te.bfloat16)


def dense(place, *shape, pitch=0):
    extents = [*shape[1:-1], shape[-1] + pitch] if shape[1:] else []
    return Placement(2**44 * place, shape, tuple(int(np.prod(extents[k:])) for k in range(len(shape))))


A, B, C = dense(1, 200, 64), dense(2, 64, 312), dense(3, 200, 312)


def assert_launches(launcher, *arguments):
    status, message, calls = launcher(*arguments)
    assert (status, message) == (OK, "")
    assert [line for line in calls if not line.startswith("load ")] == launcher.expected(*arguments)
    return calls


@pytest.fixture(scope="module")
def gemm(launcher_of):
    return launcher_of(te.kernels.gemm.compile(HALF, HALF, HALF, BM=128, BN=64, cluster=2, target="sm_90"))


def test_tensor_maps_clusters_and_a_persistent_grid_on_random_shapes(gemm):
    names = {op.name for op in gemm.module.walk()}
    assert {
        "host.tensor_map",
        "host.resident_blocks",
    } <= names and "__cluster_dims__" in gemm.compiled.generated.text
    random, loads = np.random.default_rng(0), 0
    for _ in range(60):
        m, n, k, pitch = (random.integers(1, 2 ** random.integers(1, 12, 4)) * [1, 8, 8, 8]).tolist()
        calls = assert_launches(gemm, dense(1, m, k, pitch=pitch), dense(2, k, n), dense(3, m, n, pitch=8))
        assert calls[-1].startswith("gemm")
        loads += calls.count("load cubin")
    assert loads == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((tensor(A, te.float16), B, C), "A must have dtype bfloat16"),
        ((A, dense(2, 64), C), "B must have rank 2, got 1"),
        ((A._replace(address=0), B, C), "A has a null pointer"),
        ((A, B, C._replace(address=C.address + 2)), "C must start at a multiple of 16 bytes"),
        ((A._replace(strides=(1, 200)), B, C), r"A must be contiguous along axis 1.* strides \(1, 200\)"),
        (
            (dense(1, 200, 64, pitch=4), B, C),
            "A must have a stride along axis 0 that is a multiple of 16 bytes",
        ),
        (
            (dense(1, 200, 60, pitch=4), dense(2, 60, 312), C),
            "A must have a multiple of 8 elements along axis 1",
        ),
        ((A._replace(strides=(-64, 1)), B, C), "A must have positive strides"),
        ((A._replace(strides=(2**62, 1)), B, C), "A must span under"),
        ((dense(1, 0, 64), B, dense(3, 0, 312)), "A must not be empty"),
        ((dense(1, -1, 64), B, C), "A must have extents from 0 to 1073741824"),
        ((dense(1, 2**30 + 1, 64), B, C), "A must have extents from 0 to 1073741824"),
        ((A, dense(2, 72, 312), C), "K is 64 in A, but 72 in B"),
        ((A, B, C._replace(strides=(304, 1))), "C is written, but .* overlaps itself"),
        ((A, B, C._replace(address=A.address + 1024)), "C overlaps A"),
    ],
)
def test_what_it_was_not_compiled_for_is_refused_before_any_call(gemm, arguments, message):
    status, said, calls = gemm(*arguments)
    assert (status, calls) == (BAD_ARGUMENT, []) and re.search(message, said), said
    assert_launches(gemm, A, B, C)


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"context": 0}, BAD_DEVICE, "no current GPU"),
        ({"version": 100}, BAD_DEVICE, "compiled for sm_90, and this GPU is sm_100"),
        ({"shared_bytes": 1000}, BAD_DEVICE, "bytes of shared memory, and this GPU has 1000"),
        ({"launch_result": 1}, FAILED, "cuLaunchKernel failed with CUDA_ERROR_MOCK"),
    ],
)
def test_a_gpu_that_cannot_run_it_is_named(gemm, driver, changes, status, message):
    driver.new_context(**changes)
    found, said, _ = gemm(A, B, C)
    assert found == status and message in said


@pytest.fixture(scope="module")
def looping(launcher_of):
    return launcher_of(passes.compile(te.spec(8, te.float32), 1, 0.5, target="sm_80"))


@pytest.mark.parametrize(("length", "count"), [(4, 0), (8, 9), (100, -1), (4000, 12)])
def test_loops_and_branches_on_the_host(looping, length, count):
    assert len(assert_launches(looping, dense(1, length), count, 0.1)) > 2


def test_a_grid_that_is_too_large_stops_the_launches_before_it_too(looping):
    status, said, calls = looping(dense(1, 8), 3 * 2**30, 0.1)
    assert (status, calls) == (BAD_ARGUMENT, []) and "2147483647 tiles at most" in said


@pytest.mark.parametrize(("version", "first"), [(75, []), (86, ["load cubin"]), (90, ["load ptx"])])
def test_later_chips_compile_its_ptx(looping, driver, version, first):
    driver.new_context(version=version)
    assert looping(dense(1, 8), 0, 0.1)[2][:1] == first


HOSTILE = """
def main(int, EDOM, stream, call, given0, β, t0, X, Y, *, TEXT='*/ "\\n#error ??/'):
    assert int > 0, f'"%s\\\\ ??/ é {int} and {β}'
    te.assert_disjoint(Y[0], X, unless_same=X)
    te.assert_disjoint(Y[0], Y[1])
    for i in te.grid(int + EDOM + stream + call + given0 + t0):
        Y[0, i, 0] = X[i, 0] * β
"""


@pytest.fixture(scope="module")
def hostile(launcher_of):
    y = np.zeros((5, 5, 6), np.float32)[::-1, ::-1, ::2]  # no facts but that they overlap
    return launcher_of(
        te.kernel(HOSTILE).compile(1, 1, 1, 1, 1, te.bfloat16.dtype.type(1), 1, y[0], y, target="sm_80")
    )


def test_a_users_names_and_texts_stay_names_and_texts(hostile):
    x, y = dense(1, 4, 4), dense(2, 2, 4, 4)
    assert_launches(hostile, 1, 2, 3, 4, 5, 0.3, 6, x, y)
    assert hostile(-7, 2, 3, 4, 5, 0.25, 6, x, y) == (
        BAD_ARGUMENT,
        'assertion failed: "%s\\ ??/ é -7 and 0.25',
        [],
    )


def test_it_refuses_the_overlaps_that_python_refuses(hostile):
    memory, random, verdicts = np.zeros(4096, np.float32), np.random.default_rng(1), []

    def view(rank):
        start, strides = 2000 + random.integers(12), random.integers(-40, 40, rank) * 4
        return np.lib.stride_tricks.as_strided(memory[start:], random.integers(1, 5, rank), strides)

    for turn in range(400):
        y = view(3)
        x = view(2) if turn % 4 else y[0]
        offsets = sum(np.ix_(*(np.arange(n) * step for n, step in zip(y.shape, y.strides, strict=True))))
        repeats = len(np.unique(offsets)) < y.size
        verdicts.append(repeats or (turn % 4 > 0 and np.shares_memory(x, y[0])))
        placed = (Placement(a.ctypes.data, a.shape, tuple(step // 4 for step in a.strides)) for a in (x, y))
        assert hostile(1, 0, 0, 0, 0, 1, 0, *placed)[0] == (BAD_ARGUMENT if verdicts[-1] else OK)
    assert 0.2 < np.mean(verdicts) < 0.8


@te.kernel
def shifted(Bias, pair):
    X, Y = pair
    for i in te.grid(Y.shape[0]):
        Y[i] = X[i + 1]


def test_a_tuples_tensors_that_were_compiled_apart_must_be_apart(launcher_of):
    launcher = launcher_of(shifted.compile(None, (te.spec(64, te.float32),) * 2, target="sm_80"))
    x = dense(1, 64)
    assert (
        launcher(False, x, x._replace(address=x.address + 240))[1]
        == "pair[1] is written, and was not compiled to overlap pair[0]"
    )
    assert_launches(launcher, False, x, x._replace(address=x.address + 256))


@pytest.mark.thorough
@pytest.mark.parametrize("name", LIBRARY)
def test_each_library_kernel(launcher_of, name):
    specs = LIBRARY[name].specs()
    launcher = launcher_of(LIBRARY[name].kernel.compile(*specs, target="sm_90"))
    example = launcher.compiled.example
    given = [
        a._replace(address=2**44 * k) if isinstance(a, Placement) else a for k, a in enumerate(example, 1)
    ]
    assert len(assert_launches(launcher, *given)) > 1


def test_the_command_writes_headers_that_one_c_program_can_include(tmp_path, capsys):
    for name in ("narrow", "wide"):
        arguments = ["export", "add", str(tmp_path), "--name", name, "--option", "target=sm_80"]
        assert main([*arguments, "--shape", "64", "64"]) == 0
    assert str(tmp_path / "wide.launch.h") in capsys.readouterr().out
    (tmp_path / "main.c").write_text(
        '#include "narrow.launch.h"\n#include "wide.launch.h"\n'
        "int f(te_tensor x) { return narrow_launch(x, x, x, 0) || wide_launch(x, x, x, 0); }\n"
    )
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-pedantic", "-Werror", "-fsyntax-only", tmp_path / "main.c"], check=True
    )
    assert main(["export", "add", str(tmp_path), "--name", "../x"]) == 1
    assert main(["export", "add", str(tmp_path), "--option", "BM=4,8"]) == 1
    assert re.search(r"(?s)name must be a letter.*one value", capsys.readouterr().err)


@pytest.mark.gpu
def test_the_manuals_program_runs(tmp_path):
    from benchmarks.export import nvcc

    page = (Path(__file__).parents[3] / "docs/export.md").read_text()
    (tmp_path / "main.cpp").write_text(re.search(r"(?s)```cpp\n(.*?)```", page)[1])
    te.kernels.gemm.compile(HALF, HALF, HALF).export(tmp_path)
    printed = subprocess.check_output(
        [nvcc(tmp_path / "main", tmp_path / "main.cpp", tmp_path / "gemm.launch.cpp")]
    )
    assert f"```text\n{printed.decode()}```" in page
