"""No fallback is silent. This walk of the final Tile IR shares nothing with the one that makes findings."""

from math import prod

import pytest

import tileexplore as te
from support.fuzz.checks import generate
from tests.analysis import workloads
from tests.analysis.paths import kernels
from tests.analysis.reading import thorough_but
from tileexplore.analysis.paths.ledger import NO_REASON
from tileexplore.ir.core import definitions, users
from tileexplore.kernels.registry import LIBRARY

TARGETS = pytest.mark.parametrize("target", ["sm_90", "sm_80"])
DOTS = ("tile.mma", "tile.dot")
READS = ("tile.load", "tile.gather")
BY_THREADS = (*READS, "tile.store", "tile.atomic", "tile.scatter", "tile.cp_async", "tile.cp_gather")
MOVES = ("tile.transpose", "tile.convert", "tile.slice")


def in_loops(op, loop=None):
    for region in op.regions:
        for inner in region.ops:
            yield inner, loop
            is_users = inner.name in ("scf.for", "scf.while") and "persistent" not in inner.attrs
            is_a_dot = any(each.name == "tile.dot" and each.loc == inner.loc for each in inner.walk())
            yield from in_loops(inner, inner if is_users and not is_a_dot else loop)


def off_path(function, target):
    """Each such op, with the codes of which one must be on its line."""
    made_by, used_by = definitions([function]), users([function])
    threads = function.attrs["warps"] * 32

    def role(op):
        return made_by[op.operand("tensor")].attrs.get("role") if op.operand("tensor") in made_by else None

    def feeds_dot(tile):
        return any(
            (user.name in DOTS and tile in user.operands("a", "b"))
            or (user.name == "tile.store" and role(user) == "operand")
            or (user.name in MOVES and feeds_dot(user.result))
            for user in used_by.get(tile, ())
        )

    for op, loop in in_loops(function):
        among_dots = loop is not None and any(each.name in DOTS for each in loop.walk())
        if op.name in DOTS and op.attrs["instruction"] != target.mma[0].name:
            yield op, {"slow-path"}
        if op.name == "block.reduce" and among_dots:
            yield op, {"pipeline"}
        if op.name not in BY_THREADS or op.attrs.get("purpose") == "negative origin":
            continue
        tensor, tile = op.operand("tensor"), next(v for v in (*op.results, *op.args[::-1]) if not v.is_global)
        if not tensor.is_global:
            continue
        if op.name in READS and feeds_dot(op.result):
            yield op, {"slow-path"}
        elif (
            op.name in READS and among_dots and {u.name for u in used_by.get(op.result, ())} != {"scf.yield"}
        ):
            yield op, {"pipeline", "slow-path"}
        could_use_tma = target.has("tma") and not any(each.name == "tile.dot" for each in function.walk())
        if op.name == "tile.cp_async" and "ring" in op.attrs and could_use_tma:
            yield op, {"slow-path"}
        is_narrow = 2 * op.attrs.get("vector", 1) <= min(
            16 // tensor.dtype.itemsize, prod(tile.shape) // threads
        )
        if is_narrow and op.name not in ("tile.load", "tile.store", "tile.cp_async"):
            yield op, {"slow-path"}
        if op.name in ("tile.store", "tile.atomic") and target.has("tma") and len(op.attrs["axes"]) == 2:
            source = op.operand("tile")
            while (maker := made_by.get(source)) and maker.name == "arith.cast":
                source = maker.operand("a")
            if maker and maker.name in ("tile.mma", "tile.mma_wait"):
                yield op, {"slow-path"}


def check(compiled):
    """The number of ops that are off their paths."""
    found, count = compiled.static_diagnostics(), 0
    assert not [each.message for each in found if NO_REASON in each.message]
    for function in compiled.analysis.ledger.launched:
        for op, codes in off_path(function, compiled.target):
            count += 1
            assert any(each.code in codes and each.line == op.loc.line for each in found), (op.name, op.loc)
    return count


@TARGETS
@pytest.mark.parametrize("name", kernels.CASES)
def test_kernels_that_miss_a_path(name, target):
    count = check(kernels.compiled(name, target))
    assert count or name not in ("odd", "fill", "float32", "shifted gather", "lookup", "in place")


@TARGETS
@pytest.mark.parametrize("name", thorough_but(workloads.ARGUMENTS, "paged_decode", "lora_sgmv"))
def test_workloads(name, target):
    check(workloads.compiled(name, target))


@pytest.mark.parametrize("name", thorough_but(LIBRARY, "gemm_int4"))
def test_the_library(name):
    check(LIBRARY[name].kernel.compile(*LIBRARY[name].specs(), target="sm_90"))


@pytest.mark.parametrize("seed", thorough_but(range(80), *range(8)))
def test_random_kernels(seed):
    program = generate(seed)
    check(te.kernel(program.source).compile(*program.arguments(), **program.options))


def test_a_fallback_that_records_nothing_is_still_found(monkeypatch):
    monkeypatch.setattr("tileexplore.passes.context.Context.fall_back", lambda *_: None)
    compiled = kernels.compiled("short").variant({})
    assert any(f"this dot uses mma.sync: {NO_REASON}" in each.message for each in compiled.diagnostics)
    with pytest.raises(AssertionError):
        check(compiled)
