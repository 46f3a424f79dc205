from tests.passes.text import assert_rewrites
from tileexplore.passes.graph.isolate_grids import isolate_grids
from tileexplore.passes.graph.simplify import simplify
from tileexplore.passes.narrow_integers import narrow_integers
from tileexplore.passes.shared.insert_barriers import insert_barriers
from tileexplore.passes.threads.hoist_invariants import hoist_invariants


def test_simplify_merges_folds_and_drops():
    before = """
        %a = tile.dim %X {axis=0} : I64
        %b = tile.dim %X {axis=0} : I64
        %c = arith.mul %b, 1 : I64
        %known = arith.ge %a, 0 : BOOL
        %at, %unused = scf.for 0, 4, 1, %a, 0 : I64, I64 (%k: I64, %sum: I64, %count: I64) {
          %next = arith.add %sum, %c : I64
          %more = arith.add %count, 1 : I64
          scf.yield %next, %more
        }
        scf.if %known {
          tile.store %X, %at, 1.0:f32 {axes=[]}
        } {
        }
    """
    after = """
        %a = tile.dim %X {axis=0} : I64
        %at = scf.for 0, 4, 1, %a : I64 (%k: I64, %sum: I64) {
          %next = arith.add %sum, %a : I64
          scf.yield %next
        }
        tile.store %X, %at, 1.0:f32 {axes=[]}
    """
    assert_rewrites(simplify, "%X: GLOBAL", before, after)


def test_isolate_repeats_a_load_inside_the_grid():
    before = """
        %bias = tile.load %X, 0, 0.0:f32 {axes=[0]} : TILE
        tile.grid 4 (%i: I64) {
          tile.store %Y, %i, %bias {axes=[0]}
        }
    """
    after = """
        tile.grid 4 (%i: I64) {
          %bias = tile.load %X, 0, 0.0:f32 {axes=[0]} : TILE
          tile.store %Y, %i, %bias {axes=[0]}
        }
    """
    assert_rewrites(isolate_grids, "%X: GLOBAL, %Y: GLOBAL", before, after)


def test_narrow_leaves_what_might_not_fit():
    before = """
        %n = tile.dim %X {axis=0} : I64
        %half = arith.floordiv %n, 2 : I64
        %big = arith.mul %half, 8 : I64
        %signed = arith.floordiv %k, 2 : I64
        tile.store %X, %big, 1.0:f32 {axes=[]}
        tile.store %X, %signed, 1.0:f32 {axes=[]}
    """
    after = """
        %n = tile.dim %X {axis=0} : I32
        %half = arith.quot %n, 2:i32 : I32
        %half_1 = arith.cast %half : I64
        %big = arith.mul %half_1, 8 : I64
        %signed = arith.floordiv %k, 2 : I64
        tile.store %X, %big, 1.0:f32 {axes=[]}
        tile.store %X, %signed, 1.0:f32 {axes=[]}
    """
    assert_rewrites(narrow_integers, "%X: GLOBAL, %k: I64", before, after)


def test_barriers_follow_bytes_and_the_loops_back_edge():
    body = """
        %s = tile.shared.alloc {swizzle="none", offset=0, bytes=32} : SHARED
        %same_bytes = tile.shared.alloc {swizzle="none", offset=0, bytes=32} : SHARED
        %elsewhere = tile.shared.alloc {swizzle="none", offset=128, bytes=32} : SHARED
        scf.for 0, 4, 1 (%k: I64) {
          BARRIER
          tile.store %s, 0, 1.0:f32 {axes=[]}
          BARRIER
          %x = tile.load %s, 0, 0.0:f32 {axes=[]} : F32
        }
        tile.store %elsewhere, 0, 1.0:f32 {axes=[]}
        BARRIER
        tile.store %same_bytes, 0, 1.0:f32 {axes=[]}
    """
    inserted = body.replace("BARRIER", "tile.barrier {inserted=true}")
    assert_rewrites(insert_barriers, "", body.replace("BARRIER", ""), inserted)


def test_hoist_lifts_only_what_the_loop_leaves_alone():
    before = """
        scf.for 0, 4, 1 (%k: I64) {
          %fixed = arith.mul %n, 3 : I64
          %again = arith.mul %n, 3 : I64
          %moving = arith.add %again, %k : I64
        }
    """
    after = """
        %fixed = arith.mul %n, 3 : I64
        scf.for 0, 4, 1 (%k: I64) {
          %moving = arith.add %fixed, %k : I64
        }
    """
    assert_rewrites(hoist_invariants, "%n: I64", before, after)
