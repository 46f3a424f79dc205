import pytest

import tileexplore as te
from tests.analysis.kernels import CASES, gemm
from tileexplore.sim.simulator import simulate

LETTERS = {"free": ".", "filling": "f", "in use": "U", "held": "h"}


def timeline(k, **options):
    specs = (te.spec(shape, "float16") for shape in ((128, k), (k, 128), (128, 128)))
    (found,) = gemm.compile(*specs, **options).analysis.timelines
    return found, ["".join(LETTERS[slot.state] for slot in turn) for turn in found.turns]


def test_cp_async_fills_the_slot_that_was_just_used():
    found, turns = timeline(5 * 64, stages=3, target="sm_80")
    assert turns == ["Uff", "fUf", "ffU", "Uf.", ".U."]
    assert (found.copy, found.filled_by, found.tiles) == ("cp.async", "compute warps", ("a", "b"))
    assert [loc.text.strip()[:12] for loc in found.uses] == ["acc = te.dot"] and len(found.fills) == 2


def test_wgmma_holds_a_slot_while_the_producer_runs_ahead():
    found, turns = timeline(5 * 64, stages=3, target="sm_90", specialize=True)
    assert turns == ["Uff", "hUf", "fhU", "Ufh", "hU."] and found.filled_by == "producer warp"
    assert [slot.turn for slot in found.turns[2]] == [3, 1, 2]


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_one_stage_overlaps_nothing_and_long_loops_are_cut(target):
    assert timeline(4096, stages=1, target=target)[1] == ["U"] * 12
    assert timeline(4096, stages=2, target=target)[1][-1] in ("fU", "hU")


def test_the_slots_in_use_are_those_that_the_simulator_reads():
    arguments = CASES["gemm mma.sync"].arguments()
    compiled = CASES["gemm mma.sync"].compile(arguments)
    a, read = next(b for b in compiled.analysis.shared_maps[0].buffers if b.tile == "a"), []

    def observe(access):
        if (
            access.op.name == "ldmatrix"
            and access.warp == 0
            and 0 <= access.addresses[0] - a.offset < a.bytes
        ):
            slot = sum(start <= access.addresses[0] for start in a.stages) - 1
            read.extend([slot] if read[-1:] != [slot] else [])

    simulate(compiled.module("thread"), arguments, blocks=[0], observe=observe)
    (found,) = compiled.analysis.timelines
    assert read == [[slot.state for slot in turn].index("in use") for turn in found.turns] == [0, 1, 2, 0]
