import itertools

import pytest

import tileexplore as te
from tests.analysis.kernels import CASES
from tests.analysis.reading import findings
from tileexplore.analysis.occupancy import occupancy
from tileexplore.hardware.targets import TARGETS

gemm = te.kernels.gemm
TILES = {"BM": 128, "BN": 128, "BK": 64}


@pytest.mark.parametrize("name", ["gemm wgmma", "gemm mma.sync", "softmax", "double buffered"])
def test_buffers_that_share_bytes_are_never_live_together(name):
    compiled = CASES[name].compile(CASES[name].arguments())
    (found,) = compiled.analysis.shared_maps
    assert max(buffer.offset + buffer.bytes for buffer in found.buffers) == compiled.resources.shared_bytes
    assert all(0 <= buffer.first <= buffer.last < len(found.steps) for buffer in found.buffers)
    for a, b in itertools.combinations(found.buffers, 2):
        assert a.offset + a.bytes <= b.offset or a.last < b.first or b.last < a.first


def test_stages_and_padding():
    compiled = gemm.compile(*gemm.example_arguments(), **TILES, stages=3, target="sm_80")
    rings = {b.tile: b.stages for b in compiled.analysis.shared_maps[0].buffers if b.role == "ring"}
    assert rings == {"a": (0, 16384, 32768), "b": (49152, 65536, 81920)}
    case = CASES["staged transpose padded"]
    (buffer,) = case.compile(case.arguments()).analysis.shared_maps[0].buffers
    assert (buffer.tile, buffer.role, buffer.padding) == ("S", "user", 31 * 4)


def test_too_much_shared_memory_is_an_error_whose_fixes_all_fit():
    compiled = gemm.compile(*gemm.example_arguments(), **TILES, stages=8, target="sm_80")
    (found,) = findings(compiled, "shared-memory")
    assert found.severity == "error" and "a 131072 in 8 stages" in found.message
    assert [fix.changes for fix in found.fixes] == [{"stages": 5}, {"BK": 32}]
    assert found.fixes[0].shared_bytes == -3 * 32768 and "blocks per SM go from 0 to 1" in found.fixes[0].cost


@pytest.mark.parametrize(
    ("registers", "threads", "shared_bytes", "blocks", "limited_by"),
    [
        (128, 256, 0, 2, ("registers",)),
        (32, 128, 60000, 3, ("shared memory",)),
        (None, 1024, 0, 2, ("threads",)),
        (16, 32, 0, 32, ("blocks",)),
        (168, 288, 163904, 1, ("registers", "shared memory")),
    ],
)
def test_what_limits_occupancy(registers, threads, shared_bytes, blocks, limited_by):
    found = occupancy(TARGETS["sm_90"], registers, threads, shared_bytes)
    assert (found.blocks, found.limited_by, found.warps / found.max_warps) == (
        blocks,
        limited_by,
        blocks * threads / 2048,
    )


def test_the_advice_on_occupancy_is_exact():
    advice = occupancy(TARGETS["sm_90"], 168, 288, 163904).advice
    assert (
        advice
        == "another block needs at most 96 registers a thread and at most 115712 bytes of shared memory"
    )
    blocks = [
        te.hardware.blocks_per_sm("sm_90", r, 288, s) for r, s in ((96, 115712), (97, 115712), (96, 115713))
    ]
    assert blocks == [2, 1, 1]
