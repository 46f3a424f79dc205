"""The SASS's own live ranges, blamed on tiles. Shapes give the counts, and ptxas the bytes that spill."""

from collections import Counter

import tileexplore as te
from support.registers.fitting import attend, gemm, matrix
from tileexplore.codegen.cuda import listing

HALF = matrix(te.bfloat16)


def spill_warning(compiled):
    (found,) = (each for each in compiled.finish().diagnostics if each.code == "register-pressure")
    return found


def test_each_tile_of_attention_has_its_share_at_the_peak():
    compiled = attend.compile(*[HALF] * 4, BM=64, BN=128, D=64, warps=4, target="sm_90")
    ranges = compiled.live_ranges(*compiled.functions)
    held = Counter(
        owner.tile for owner in max((step.held for step in ranges.steps), key=Counter.total).elements()
    )
    for name, share in {"s": 64 * 128 // 128, "out": 64 * 64 // 128, "p": 64 * 128 // 256}.items():
        assert abs(held[name] - share) <= 6, held
    assert held.total() == max(ranges.by_line.values()) <= compiled.resources.registers
    assert not ranges.spilled


def test_a_spill_is_blamed_on_its_tile_to_the_byte():
    compiled = gemm.compile(HALF, HALF, HALF, BM=128, BN=256, BK=32, warps=4, target="sm_90")
    spilled, size = compiled.live_ranges(*compiled.functions).spilled, compiled.resources.spill_bytes
    of_acc = sum(count for owner, count in spilled.items() if owner.tile == "acc")
    assert spilled.total() == size and of_acc > 0.9 * size
    found = spill_warning(compiled)
    assert found.tile == "acc" and f"ptxas spills {size} bytes ({of_acc} of acc" in found.message
    assert "a thread needs about" in found.message


def test_a_predicted_spill_goes_once_ptxas_spills_nothing():
    @te.kernel
    def positions(Hot, Places):  # the sums are int64, of which ptxas keeps only the half that is stored
        te.store(Places, (0, 0), te.cumsum(te.load(Hot, (0, 0), (256, 128)), axis=0))

    compiled = positions.compile(*[matrix(te.int32)] * 2, target="sm_90")
    assert "register-pressure" in {found.code for found in compiled.diagnostics}
    assert "register-pressure" not in {found.code for found in compiled.finish().diagnostics}


def test_without_nvdisasm_a_spill_is_still_reported(monkeypatch):
    monkeypatch.setattr(listing, "find_program", lambda name: None)
    compiled = gemm.with_settings({}).compile(
        HALF, HALF, HALF, BM=128, BN=256, BK=32, warps=4, target="sm_90"
    )
    assert f"ptxas spills {compiled.resources.spill_bytes} bytes: " in spill_warning(compiled).message
