"""The passes for ranks and signals, as text before and after."""

import pytest

from tests.passes.text import assert_rewrites
from tileexplore.passes.multiblock.expand_sync import expand_sync
from tileexplore.passes.multiblock.place_collectives import place_collectives
from tileexplore.passes.multiblock.plan_transfers import plan_transfers

READ = """tile.grid 4 (%i: I64) {
  %x = tile.load %W, %i, 0.0:f32 {axes=[]} : F32
}
"""
STORE = """tile.grid 4 (%i: I64) {
  tile.store %T, %i, 1.0:f32 {axes=[]}
}
"""
ADD = """tile.grid 4 (%i: I64) {
  tile.atomic %W, %i, 1.0:f32 {axes=[], combine="add"}
}
"""
GATHER = "mesh.all_gather %W, %T {sharding=[0]}\n"
SUMMED = "mesh.clear %W\n" + ADD + "mesh.reduce_scatter %T, %W {sharding=[0]}\n"


def loop(body):
    return "scf.for 0, 3, 1 (%k: I64) {\n" + body + "}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (READ + READ, GATHER + READ + READ),
        (READ + STORE + READ, GATHER + READ + STORE + GATHER + READ),
        (READ + ADD + READ, GATHER + READ + SUMMED + GATHER + READ),
        (loop(READ), GATHER + loop(READ)),
        (READ + loop(READ + STORE), GATHER + READ + loop(GATHER + READ + STORE)),
    ],
    ids=["read twice", "stored", "added to", "in a loop", "changed in a loop"],
)
def test_a_gather_holds_until_the_shard_changes(before, after):
    assert_rewrites(place_collectives, "%T: GLOBAL, %W: GLOBAL", before, after, attrs="wholes=[[1, 0, [0]]]")


def test_a_sum_into_an_overlapping_shard_ends_a_gather():
    overlapping = "tile.tensor<?, f32, space=global, contiguous=0, align=16, multiple=16, alias=0>"
    params = f"%T: {overlapping}, %U: {overlapping}, %W: GLOBAL, %V: GLOBAL"
    add, summed = (text.replace("%W", "%V").replace("%T", "%U") for text in (ADD, SUMMED))
    before, after = READ + add + READ, GATHER + READ + summed + GATHER + READ
    assert_rewrites(place_collectives, params, before, after, attrs="wholes=[[2, 0, [0]], [3, 1, [0]]]")


def grid(body, tiles=4, more=""):
    attrs = 'block=[], warps=4, stages=1, vector=1, swizzle="auto", order="row", persistent=false'
    return f'sched.tile {tiles} {{{attrs}, specialize=false, sync="auto"{more}}} (%i: I64) {{\n{body}}}\n'


SIGNAL = 'sync.signal %F, %i, 1:i32 {combine="add", order="release", scope="gpu"}\n'
WAIT = '%seen = sync.wait %F, %i, 1:i32 {compare="ge", order="acquire", scope="gpu"} : I32\n'
BARRIER = "tile.barrier {inserted=true}\n"


@pytest.mark.parametrize(
    ("body", "tiles", "together"), [(SIGNAL + WAIT, 4, True), (SIGNAL + WAIT, 1, False), (WAIT, 4, False)]
)
def test_tiles_that_wait_for_each_other_run_together(body, tiles, together):
    after = grid(body, tiles, ", together=true" * together)
    assert_rewrites(plan_transfers, "%F: FLAGS", grid(body, tiles), after)


@pytest.mark.parametrize(("origin", "vector"), [("8", 4), ("2", 2), ("%i", 1)])
def test_a_copy_is_as_wide_as_both_windows_allow(origin, vector):
    how = 'shape=[64], target_axes=[0], source_axes=[0], scope="block", blocking=true'
    before, after = (
        grid(f"mesh.copy %X, %Y, 0, {origin} {{{how}{more}}}\n") for more in ("", f", vector={vector}")
    )
    assert_rewrites(plan_transfers, "%X: GLOBAL, %Y: GLOBAL", before, after)


def test_a_block_synchronises_before_its_signals_and_after_its_wait():
    store = "tile.store %X, %i, 1.0:f32 {axes=[]}\n"
    before = store + SIGNAL + SIGNAL + WAIT + SIGNAL + loop(SIGNAL + store)
    after = store + BARRIER + SIGNAL + SIGNAL + WAIT + BARRIER + SIGNAL + loop(BARRIER + SIGNAL + store)
    assert_rewrites(expand_sync, "%X: GLOBAL, %F: FLAGS", grid(before), grid(after))


def test_every_thread_learns_what_a_wait_saw():
    use = "tile.store %F, 0, %seen {axes=[]}\n"
    after = """%1 = sync.wait %F, %i, 1:i32 {compare="ge", order="acquire", scope="gpu"} : I32
        %seen_shared = tile.shared.alloc {swizzle="none", role="flag", contiguous=0} : CELL
        tile.store %seen_shared, 0, %1 {axes=[]}
        tile.barrier {inserted=true}
        %seen = tile.load %seen_shared, 0, 0:i32 {axes=[]} : I32
    """.replace("CELL", "tile.tensor<1, i32, space=shared>")
    assert_rewrites(expand_sync, "%F: FLAGS", grid(WAIT + use), grid(after + use))
