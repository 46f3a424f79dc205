"""What the verifier refuses."""

import pytest

import tileexplore as te
from tileexplore.errors import CompileError
from tileexplore.ir.core import Op, Region
from tileexplore.ir.parser import parse
from tileexplore.ir.verifier import verify

INT, WIDE, TALL = "tile.scalar<i64>", "tile.tensor<2x4, f32, space=reg>", "tile.tensor<4x2, f32, space=reg>"
GLOBAL = "tile.tensor<?x?, f32, space=global>"


@pytest.fixture(scope="module")
def gemm():
    return te.kernels.gemm.compile(*[te.spec((256, 256), te.float16)] * 3, target="sm_90")


def function(body):
    return parse(f"tile.func @f (%A: {GLOBAL}, %n: {INT}, %x: {WIDE}) {{\n{body}\n}}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tile.nothing", "no such op"),
        (f"%0 = tile.dim %A : {INT}", "needs the attribute axis"),
        ("tile.barrier {colour=1}", "no attribute colour"),
        ("scf.if true {\n}", "needs 2 regions, not 1"),
        ("scf.if %n {\n} {\n}", "condition must be of kind bool"),
        (f"%0 = arith.add %n : {INT}", "operands must be"),
        (f"%0 = arith.add %n, 1:i32 : {INT}", "one dtype"),
        (f"%0 = math.exp %n : {INT}", "of kind float"),
        (f"%0 = arith.lt %n, %n : {INT}", "must be bool"),
        (f"%0 = arith.neg %x : {TALL}", "the result's shape"),
        (f"%0 = arith.bitcast 1:i32 : {INT}", "equal sizes"),
        (f"%0 = tile.load %A, 0, 0.0:f32 {{axes=[0, 1]}} : {WIDE}", "origin needs 2 indices"),
        (f"%0 = tile.load %A, 0, 0, 0 {{axes=[0, 1]}} : {WIDE}", "fill must be float32"),
        ("tile.store %A, 0, 0, %x {axes=[1, 1]}", "a different tensor axis"),
        ("tile.store %A, 0, 0, %x {axes=3}", "wrong form"),
        (f"%0 = tile.dot %x, %x, %x : {WIDE}", r"\(m, k\) and \(k, n\)"),
        (f"%0 = tile.broadcast %x : {TALL}", "only extents of 1"),
        ("%0 = tile.reshape %x : tile.tensor<7, f32, space=reg>", "element count"),
        (f"%0 = tile.transpose %x {{order=[0, 1]}} : {TALL}", "result axis"),
        (f'%0 = tile.reduce %x {{axis=0, combine="add"}} : {WIDE}', r"shape \(1, 4\)"),
        (f"%0 = scf.if true : {INT} {{\nscf.yield 1\n}} {{\n}}", "both branches"),
        (f"%0 = scf.for 0, 1, 1, 0 : {INT} (%k: {INT}, %s: {INT}) {{\nscf.yield %x\n}}", "same types"),
        ("scf.while {\nscf.yield 1\n} {\n}", "one bool"),
        ("scf.yield\ntile.barrier", "must end its region"),
    ],
    ids=lambda value: value[:24],
)
def test_refusal(body, message):
    with pytest.raises(CompileError, match=message):
        verify(function(body))


@pytest.mark.parametrize(
    ("made", "claimed", "message"),
    [
        ("graph", "schedule", "tile.grid: it is not legal in Schedule IR, only in graph"),
        ("schedule", "tile", "sched.tile: it is not legal in Tile IR"),
        ("tile", "graph", "not legal in Graph IR"),
        ("tile", "thread", "tile.func: it is not legal in Thread IR"),
        ("thread", "tile", "thread.func: it is not legal in Tile IR"),
    ],
)
def test_an_op_is_legal_only_at_its_stages(gemm, made, claimed, message):
    verify(gemm.module(made), made, "sm_90")
    with pytest.raises(CompileError, match=message):
        verify(gemm.module(made), claimed)


@pytest.mark.parametrize("stage", ["schedule", "tile", "thread"])
@pytest.mark.parametrize("target", ["sm_80", "sm_89"])
def test_an_op_is_legal_only_on_a_target_that_has_its_feature(gemm, stage, target):
    with pytest.raises(CompileError, match=f"it needs tma, which {target} does not have") as caught:
        verify(gemm.module(stage), stage, target)
    assert caught.value.loc


def test_each_value_is_defined_once_and_before_its_uses():
    whole = function(f"%a = arith.neg %n : {INT}\n%b = arith.neg %a : {INT}")
    first, second = whole.region.ops
    verify(whole)
    with pytest.raises(CompileError, match="%a is used where it is not defined") as caught:
        verify(whole.with_body([second, first]))
    assert caught.value.loc.line == 3
    with pytest.raises(CompileError, match="%a is defined twice"):
        verify(whole.with_body([first, first]))


def test_a_value_stays_inside_its_region():
    whole = function(f"scf.if true {{\n%a = arith.neg %n : {INT}\n%b = arith.neg %a : {INT}\n}} {{\n}}")
    (branch,) = whole.region.ops
    inner, other = branch.regions
    hiding = Op("scf.if", branch.args, regions=(Region((), inner.ops[:1]), other))
    with pytest.raises(CompileError, match="not defined"):
        verify(whole.with_body([hiding, inner.ops[1]]))
