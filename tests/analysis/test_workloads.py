"""Every analysis, on kernels with gather rings, shared stages, bulk reductions and loads that run ahead."""

import pytest

import tileexplore as te
from tests.analysis import workloads
from tests.analysis.paths import kernels
from tests.analysis.reading import findings, thorough_but
from tileexplore.analysis.barriers.checker import Checker
from tileexplore.analysis.time.timeline.drawing import block_timelines
from tileexplore.views.explorer.report import Depth

TARGETS = pytest.mark.parametrize("target", ["sm_90", "sm_80"])


@TARGETS
@pytest.mark.parametrize("name", thorough_but(workloads.ARGUMENTS, "moe_gemm"))
def test_every_part_of_the_explorer_works_and_nothing_is_amiss(name, target):
    compiled = workloads.compiled(name, target)
    assert not findings(compiled, "bounds") and not Checker(compiled.module("tile")).hazards
    report = te.explore(compiled)._report
    for part in report.part_names(Depth.NOTEBOOK):
        assert "error" not in report.part(part), part


@TARGETS
def test_rows_that_data_picks_are_whole_sectors(target):
    kernel, arguments, _ = kernels.CASES["gathered"]
    analysis = kernel.compile(*arguments, target=target, coarsen=False).analysis
    (rows,) = (report for report in analysis.sectors if report.tile == "A")
    needed = 32 * 4096 * 4096 * 2  # each of 32 columns of tiles reads all of A
    assert (rows.instruction, rows.sectors, rows.ideal) == ("cp.async.b128", needed // 32, needed // 32)
    (fills,) = (report for report in analysis.banks if report.kind == "copy" and report.loc == rows.loc)
    assert fills.wavefronts == fills.ideal == needed // 128


def test_a_gathering_producer_fills_its_ring_in_the_timeline():
    analysis = kernels.compiled("gathered").analysis
    (timeline,) = block_timelines(analysis, analysis.ledger.launched)
    ring = next(ring for ring in timeline.rings if ring.copy == "cp.async")
    assert (ring.tiles, ring.filled_by) == (("a",), "producer warp")
    assert "te.gather" in ring.fills[0].text and all("te.dot" in loc.text for loc in ring.uses)
    assert {span.kind for span in timeline.spans if span.track.name == ring.name} >= {"filling", "in use"}
    assert "wait free" in {span.kind for span in timeline.spans if span.track.kind == "producer"}


def test_widened_rows_are_scattered_in_whole_sectors():
    analysis = workloads.compiled("embedding_backward").analysis
    (rows,) = (report for report in analysis.sectors if report.tile == "dTable")
    assert rows.instruction == "red.b128" and rows.sectors == rows.ideal > 0


def test_a_buffer_is_not_named_after_a_gathers_indices():
    (found,) = workloads.compiled("lora_sgmv").analysis.shared_maps
    assert {buffer.tile for buffer in found.buffers} - {None} == {"x", "A", "B", "Y", "shrunk"}


def test_nothing_waits_for_a_load_that_runs_ahead():
    analysis = workloads.compiled("fp8_blockwise").analysis
    (own,) = analysis.ledger.launched.values()
    fetches = [visit for visit in own.program.compute if visit.step.name == "fetch" and not visit.tile]
    assert len(analysis.run_ahead) == 6  # two scales, for each of a pair of iterations and for an odd one
    assert len(fetches) == 2  # the first scales of each loop, once a tile


@te.kernel
def guarded(A, B, Scales, C, start):
    for _ in te.grid(1):
        acc = te.zeros((64, 64), te.float32)
        for k in range(start, Scales.shape[0]):
            acc += te.dot(te.load(A, (0, k * 64), (64, 64)), te.load(B, (k * 64, 0), (64, 64))) * Scales[k]
        for k in range(8):
            if te.max(acc) > 0 and k < Scales.shape[0]:
                acc = te.dot(acc.astype(B.dtype), te.load(B, (k * 64, 0), (64, 64)), acc)
        te.store(C, (0, 0), acc)


def test_loads_that_the_compiler_moved_past_their_guards_are_not_out_of_bounds():
    half = workloads.half
    compiled = guarded.compile(
        half(64, 256), half(256, 64), workloads.single(4), half(64, 64), 4, target="sm_90"
    )
    assert compiled.lowering.speculated and compiled.analysis.run_ahead
    assert not findings(compiled, "bounds")
