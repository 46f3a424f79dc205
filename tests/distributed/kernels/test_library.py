"""The distributed library, against NumPy and gloo."""

import os
from dataclasses import replace

import numpy as np
import pytest

import tileexplore as te
from support.problems import (
    COLLECTIVES,
    PRODUCTS,
    SQUARE,
    check,
    make,
    mesh_for,
    small_options,
    solve,
)
from tests.passes.running import thorough
from tileexplore.lang.context import GraphBuilder

dist = te.distributed
NAMES = (*COLLECTIVES, *PRODUCTS, *SQUARE)
LIGHT = dict(target="sm_80", warps=2)  # quick to simulate
SEEDS = 3 if os.environ.get("TILEEXPLORE_THOROUGH") else 1


def simulate(name, ranks, seed, calls=1, kernel=None, **options):
    problems = [make(name, ranks, seed=call) for call in range(calls)]
    kernel, options = kernel or getattr(dist.kernels, name), small_options(name) | options
    results = dist.launch(solve, mesh_for(name, ranks), kernel, problems, options, backend="sim", seed=seed)
    check(results, problems)


def cases():
    """Seeds 0, 1 and 2 deliver late, early and mixed. The usual cases have every size, and each of those."""
    for name in NAMES:
        for place, ranks in enumerate((9, 4, 1) if name in SQUARE else (8, 4, 2)):
            for seed in range(4):
                usual = seed == place or (ranks, seed) in ((2, 0), (1, 0))
                yield pytest.param(name, ranks, seed, marks=() if usual else pytest.mark.thorough)


@pytest.mark.parametrize("name, ranks, seed", list(cases()))
def test_each_kernel_matches_numpy(name, ranks, seed):
    simulate(name, ranks, seed, target="sm_80" if seed == 0 and ranks > 4 else "sm_90")


@pytest.mark.parametrize("name", NAMES)
def test_a_second_call_reuses_the_buffers_and_flags(name):
    simulate(name, 4 if name in SQUARE else 3, seed=2, calls=2, target="sm_80")


def mutations(name):
    """The places where the kernel waits or orders."""
    found = {}
    append = GraphBuilder.append

    def record(builder, op):
        if op.name.startswith("sync.") and op.attrs.get("order") != "relaxed":
            found[op.name, tuple(op.loc.chain())] = None
        append(builder, op)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GraphBuilder, "append", record)
        simulate(name, 9 if name in SQUARE else 2, 0, kernel=fresh(name), **LIGHT)
    return list(found)


def fresh(name):
    return te.kernel(getattr(dist.kernels, name).source.function)


# cannon's mutants take seconds, and reach no branch of the package that the other cases miss.
@pytest.mark.parametrize("name", [thorough(name) if name == "cannon" else name for name in NAMES])
def test_the_simulator_misses_no_wait_fence_barrier_or_release(name, monkeypatch):
    ranks, append = 9 if name in SQUARE else 2, GraphBuilder.append
    places = mutations(name)
    assert len(places) >= 2
    for place in places:

        def weaken(builder, op, place=place):
            if not op.name.startswith("sync.") or (op.name, tuple(op.loc.chain())) != place:
                append(builder, op)
            elif op.name in ("sync.signal", "sync.atomic"):
                append(builder, replace(op, attrs={**op.attrs, "order": "relaxed"}))

        monkeypatch.setattr(GraphBuilder, "append", weaken)
        sizes = (72, 40, 40) if place[0] == "sync.atomic" else None  # it counts tiles, so there must be two
        problems = [make(name, ranks, call, sizes) for call in range(1 + (name in COLLECTIVES))]
        options = small_options(name) | LIGHT
        for seed in range(SEEDS):
            with pytest.raises(te.SimulationError) as caught:
                dist.launch(
                    solve, mesh_for(name, ranks), fresh(name), problems, options, backend="sim", seed=seed
                )
                pytest.fail(f"{place[0]} is not needed at\n{place[1][0].underlined()}")
            assert caught.value.kind in ("race", "fence", "deadlock")


def by_gloo(mesh, inputs):
    import torch
    import torch.distributed as gloo

    x = {name: torch.from_numpy(each[mesh.rank].copy()) for name, each in inputs.items()}
    y = {name: torch.empty_like(x[name]) for name in ("ring_shift", "all_to_all")}
    sent = gloo.isend(x["ring_shift"], (mesh.rank + 1) % mesh.size)
    gloo.recv(y["ring_shift"], (mesh.rank - 1) % mesh.size)
    sent.wait()
    gloo.all_to_all_single(y["all_to_all"], x["all_to_all"])
    gloo.all_gather(parts := [torch.empty_like(x["all_gather"]) for _ in range(mesh.size)], x["all_gather"])
    gloo.reduce_scatter(part := torch.empty_like(x["reduce_scatter"][0]), list(x["reduce_scatter"]))
    gloo.all_reduce(x["all_reduce"])
    y |= dict(all_gather=torch.stack(parts), reduce_scatter=part, all_reduce=x["all_reduce"])
    return os.getpid(), {name: tensor.numpy() for name, tensor in y.items()}


def test_the_collectives_match_gloo_across_real_processes():
    pytest.importorskip("torch")
    problems = {name: make(name, 3, seed=7) for name in COLLECTIVES}
    inputs = {name: problem.inputs[0] for name, problem in problems.items()}
    processes, answers = zip(*dist.launch(by_gloo, 3, inputs, backend="gloo"), strict=True)
    assert len({os.getpid(), *processes}) == 4
    for name, problem in problems.items():
        ours = dist.launch(solve, 3, getattr(dist.kernels, name), [problem], {}, backend="sim")
        check(ours, [problem._replace(expected=[answer[name] for answer in answers])])


def test_a_wrong_shape_is_refused_by_name():
    def main(mesh):
        y, flags = mesh.symmetric((3, 8), te.float32), mesh.symmetric(8, te.int32)
        dist.kernels.all_gather(np.ones(8, np.float32), y, flags)

    with pytest.raises(te.ArgumentError, match=r"Y must have the shape \(2, 8\), got \(3, 8\)"):
        dist.launch(main, 2, backend="sim")


def test_all_gather_gemm_loads_by_tma_after_its_waits():
    half, flags = te.bfloat16, dist.spec(16, te.uint64, 4)
    tensors = [te.spec(shape, half) for shape in ((512, 1024), (1024, 896), (2048, 896))]  # one wave
    compiled = dist.kernels.all_gather_gemm.compile(
        *tensors, dist.spec((2048, 1024), half, 4), flags
    ).finish()
    assert all(word in compiled.inspect_ir("ptx") for word in ("wgmma", "cp.async.bulk", "fence.proxy.async"))
    assert "copy" not in {path for path, _ in compiled.lowering.fallbacks}
    assert compiled.resources.spill_bytes == 0
    assert all(found.severity == "note" for found in compiled.diagnostics)


def solve_all(mesh, cases):
    return [solve(mesh, getattr(dist.kernels, name), problems, {}) for name, problems in cases]


@pytest.mark.gpu
@pytest.mark.parametrize("mesh, names", [(2, NAMES[:7]), (4, NAMES[:7]), ((2, 2), SQUARE)])
def test_processes_on_the_gpu_match_numpy(mesh, names):
    ranks = int(np.prod(mesh))
    cases = [
        (name, [make(name, ranks, call, sizes) for call in range(3)])
        for name in names
        for sizes in ((1_000_000, 10_001) if name in COLLECTIVES else ((1024, 1536, 512), (200, 136, 72)))
    ]
    results = dist.launch(solve_all, mesh, cases, backend="cuda", timeout=100)
    for place, (_, problems) in enumerate(cases):
        check([result[place] for result in results], problems)
