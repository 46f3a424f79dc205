"""The checks reach across a cluster's blocks: each mistake here is made in a compiled GEMM."""

from dataclasses import replace

import numpy as np
import pytest

from tests.sim.test_kernels import problem, without
from tileexplore.ir.core import Constant, Region
from tileexplore.kernels.matmul import gemm
from tileexplore.sim.checked.faults import Fault
from tileexplore.sim.simulator import simulate

SMALL = {"BM": 64, "BN": 64, "BK": 64, "stages": 2, "target": "sm_90"}
SEEDS = [*(pytest.param(seed, marks=pytest.mark.thorough) for seed in (0, 1)), 2]  # 2 mixes the timings


def compiled(**options):
    arguments, expected = problem(128, 128, 256)
    return gemm.compile(*arguments, **SMALL | options).module("thread"), arguments, expected


def edited(op, edit):
    regions = tuple(Region(r.params, tuple(edited(inner, edit) for inner in r.ops)) for r in op.regions)
    return edit(replace(op, regions=regions))


def fault_of(module, arguments, seed=0):
    with pytest.raises(Fault) as caught:
        simulate(module, arguments, seed=seed, resident_blocks=1, progress=False)
    return caught.value


def named(module, name):
    return [op for op in module.walk() if op.name == name]


@pytest.mark.parametrize("options", [{"cluster": 2}, {"split": 2}], ids=str)
@pytest.mark.parametrize("seed", SEEDS[1:])
def test_it_is_clean_whenever_the_loads_land(options, seed):
    module, arguments, expected = compiled(**options)
    simulate(module, arguments, seed=seed, resident_blocks=1, progress=False)
    np.testing.assert_array_equal(arguments[2], expected)


def test_choosing_a_block_runs_its_whole_cluster():
    module, arguments, expected = compiled(cluster=2, persistent=False)
    simulate(module, arguments, blocks=[3])
    np.testing.assert_array_equal(arguments[2][64:], expected[64:])
    assert not arguments[2][:64].any()


def test_a_lost_release_is_a_deadlock_of_both_blocks():
    module, arguments, _ = compiled(cluster=2)
    fault = fault_of(without(module, named(module, "cluster.arrive")[0], {}), arguments)
    assert fault.kind == "deadlock" and {party.block for party in fault.parties} == {0, 1}


@pytest.mark.parametrize("seed", range(3))
def test_releasing_a_stage_in_the_own_block_only_is_a_race(seed):
    def stay_home(op):  # two lanes of each warp still arrive, so the counts come out right
        return replace(op, name="arith.add", args=(op.args[0], Constant(0, op.result.dtype)))

    module, arguments, _ = compiled(cluster=2)
    fault = fault_of(
        edited(module, lambda op: stay_home(op) if op.name == "cluster.map" else op), arguments, seed
    )
    assert (fault.kind, fault.buffer) == ("race", "a_stages")
    assert fault.parties[1].op == "cp.bulk.multicast"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_producer_that_does_not_drain_is_caught_however_the_warps_interleave(seed):
    module, arguments, _ = compiled(cluster=2)
    (drain,) = (op for op in named(module, "scf.for") if op.region.params[0].name == "draining")
    fault = fault_of(without(module, drain, {}), arguments, seed)
    assert (fault.kind, fault.parties[0].op) == ("exited", "cluster.arrive")


@pytest.mark.parametrize("options", [{"cluster": 2}, {"split": 2}], ids=str)
def test_a_block_barrier_cannot_stand_in_for_the_clusters(options):
    module, arguments, _ = compiled(**options)
    local = {
        "name": "bar.sync",
        "attrs": {"id": 0, "threads": named(module, "thread.func")[0].attrs["threads"]},
    }
    fault = fault_of(
        edited(module, lambda op: replace(op, **local) if op.name == "cluster.sync" else op), arguments
    )
    assert fault.kind in ("race", "mbarrier")


@pytest.mark.parametrize("which", [0, 1])
def test_each_wait_of_a_sum_is_needed(which):
    module, arguments, _ = compiled(split=2)
    waits = [op for op in named(module, "mbarrier.wait") if op.attrs.get("cluster")]
    fault = fault_of(without(module, waits[which], {}), arguments)
    assert fault.kind in ("race", "uninitialized") and fault.buffer == "acc_parts"


def test_a_rank_outside_the_cluster_is_out_of_bounds():
    def beyond(op):
        return (
            replace(op, args=(op.args[0], Constant(2, op.result.dtype))) if op.name == "cluster.map" else op
        )

    module, arguments, _ = compiled(split=2)
    fault = fault_of(edited(module, beyond), arguments)
    assert fault.kind == "bounds" and "none of rank 2" in fault.message


def test_a_launch_needs_whole_clusters():
    module, arguments, _ = compiled(cluster=2, persistent=False)
    fault = fault_of(
        edited(module, lambda op: op.with_attrs(cluster=3) if op.name == "thread.func" else op), arguments
    )
    assert fault.kind == "launch" and "4 blocks in clusters of 3" in fault.message
