"""`python -m tests.distributed.under_torchrun FOLDER`: four ranks that torchrun starts, and their checks.

torchrun forks them, so that torch is imported once.
"""

import ctypes
import functools
import gc
import os
import socket
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import torch.distributed as c10d
from torch.distributed import run as torchrun

import tileexplore as te
from tests.distributed import checks, fake_gpu
from tests.distributed.checks import add_wholes, refusal, shift
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.runtime.cuda.host import compile_host
from tileexplore.runtime.cuda.program import Program

dist = te.distributed


def on_the_cpu(mesh):
    assert (mesh.rank, mesh.backend) == (int(os.environ["RANK"]), "gloo")
    checks.check_collectives(mesh)
    checks.check_views(mesh)
    checks.check_add_wholes(mesh, (0, 1), (None, "y"))
    whole = torch.arange(8, dtype=torch.bfloat16)
    assert mesh.shard(whole, "y").gather().tolist() == whole.tolist()
    assert "has no peer memory" in refusal(lambda: checks.check_shift(mesh))
    message = refusal(lambda: mesh.symmetric(4 + (mesh.rank == 3), te.int32))
    assert "rank 0 is at an allocation of a symmetric tensor: int32, shape (4,)" in message
    assert "rank 3 is at an allocation of a symmetric tensor: int32, shape (5,)" in message
    assert "same order" in refusal(mesh.barrier if mesh.rank else mesh.shard(whole, 0).gather)


def recording_program(launched, compiled, device):
    program = Program.__new__(Program)
    program.module, program.device = compiled.module("thread"), device
    entry = SimpleNamespace(launch=lambda stream, blocks, arguments: launched.append((stream, arguments)))
    names = [function.attrs["name"] for function in compiled.functions]
    program._bind = compile_host(program.module, dict.fromkeys(names, entry), dict.fromkeys(names, 132), None)
    return program


def on_fake_gpus(mesh, launched):
    right = (mesh.rank + 1) % mesh.size
    flags = mesh.symmetric(4, te.uint64)
    for length in (3, 2**19, 5):  # the second needs a chunk of its own, and fills it
        y = mesh.symmetric(length, te.float32)
        assert not y.numpy().any() and y.local.data_ptr() % 256 == 0
        mesh.barrier()
        if length < 9:
            shift(mesh.shard(np.ones(length, np.float32), None), y, flags, 1)
        # What the kernel's put does:
        distance = ctypes.c_int64.from_address(y._part.peers + 8 * right).value
        ctypes.c_float.from_address(y[length - 1].local.data_ptr() + distance).value = mesh.rank + 1
        mesh.barrier()
        assert y.numpy()[-2:].tolist() == [0, (mesh.rank - 1) % mesh.size + 1]
    stream, arguments = launched[-1]
    assert stream == 77 and {y.local.data_ptr(), y._part.peers, flags._part.peers} <= set(arguments)
    for sharding in [(0, 1), (None, 0), (None, None)]:
        checks.check_collective(mesh, sharding, te.bfloat16)
    x, y = (mesh.shard(np.ones((8, 16), np.float32), cuts) for cuts in [(0, 1), (None, "y")])
    add_wholes(x, y)
    assert len(launched) == 3 and (y.gather() == 1).all()  # it added a cleared buffer


def prepare_repeats(mesh, launched):
    """Gives a call that has taken the short cut."""
    x, y, flags = (mesh.symmetric(8, dtype) for dtype in (te.float32, te.float32, te.uint64))
    shift(x, y, flags, 1)
    with mock.patch.object(shift, "bind", None):
        shift(x, y, flags, 1)
        shift(y, x, flags, 2)
    assert launched[-3] == launched[-2] != launched[-1]
    shift._repeats.clear()
    shift(y, x, flags, 2)
    assert launched[-2] == launched[-1]
    return lambda: shift(y, x, flags, 2)


@te.kernel
def tell(Counts, *, WAY):
    for i in te.grid(1):
        dist.signal(Counts[1], i)  # atomic, but on this rank's own memory
        if WAY == "tile":
            te.atomic_add(dist.peer(Counts, 0)[0], i, te.full(4, 1, te.int32))
        elif WAY == "atomic":
            dist.atomic(Counts, (0, i), "max", 1, rank=0)
        else:
            dist.signal(Counts, (0, dist.rank()), rank=0, combine=WAY)
        dist.barrier()


def rank_main(folder):
    # torchrun's own store would listen on every interface, so the test keeps one on loopback.
    os.environ.update(MASTER_PORT=sys.argv[2], TORCHELASTIC_USE_AGENT_STORE="True")
    assert "has 3 ranks, but the job has 4 processes" in refusal(lambda: dist.join(3, backend="gloo"))
    with dist.join((2, 2), backend="gloo") as mesh:
        on_the_cpu(mesh)
        for count, libraries in [(1, {"gloo"}), (4, {"gloo", "nccl", "NVSHMEM"})]:
            program = functools.partial(recording_program, launched := [])
            with (
                fake_gpu.gpus(count, folder) as gpu,
                mock.patch.object(CompiledKernel, "program", autospec=True, side_effect=program),
            ):
                with dist.join((2, 2), backend="cuda") as inner:
                    on_fake_gpus(inner, launched)
                    again = prepare_repeats(inner, launched)
                    assert bool(gpu.opened) == (count == 1)
                assert "has ended" in refusal(again)
                assert gpu.libraries == libraries and not gpu.opened and c10d.is_initialized()
        with fake_gpu.gpus(4, folder, has_peer_access=False), dist.join(4, backend="cuda") as inner:
            assert "have no peer access" in refusal(lambda: checks.check_shift(inner))
        with (
            fake_gpu.gpus(4, folder, has_atomics=False),
            mock.patch.object(CompiledKernel, "program", autospec=True, side_effect=program),
            dist.join(4, backend="cuda") as inner,
        ):
            counts = inner.symmetric((2, 4), te.int32)
            for way in ("add", "tile", "atomic"):
                assert "promises no atomics" in refusal(functools.partial(tell, counts, WAY=way))
            launched.clear()
            tell(counts, WAY="set")
            assert launched
    assert not c10d.is_initialized() and "has ended" in refusal(mesh.barrier)
    print(f"rank {mesh.rank} passed\n", end="")


def main(folder):
    # What is loaded and compiled here, the ranks inherit.
    dist.launch(checks.check_add_wholes, (2, 2), (0, 1), (None, "y"), backend="sim")
    dist.launch(checks.check_shift, (2, 2), backend="sim")
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = c10d.TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    os.environ.update(TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1", OMP_NUM_THREADS="1")
    gc.freeze()  # or each rank's collector would copy all of torch's pages
    torchrun.main(
        [
            *("--nproc-per-node=4", "--local-addr=127.0.0.1", "--start-method=fork", "--rdzv-backend=c10d"),
            *("--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/store", f"--log-dir={folder}"),
            *("--run-path", __file__, folder, str(store.port)),
        ]
    )
    os._exit(0)  # unloading torch takes a second


if __name__ == "__main__":
    (rank_main if len(sys.argv) > 2 else main)(sys.argv[1])
