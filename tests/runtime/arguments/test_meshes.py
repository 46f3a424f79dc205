"""Compiling for a mesh, with no job."""

import numpy as np
import pytest

import tileexplore as te
from tests.distributed.checks import add_wholes, shift
from tests.runtime.cuda.test_host import generated
from tileexplore.ir.host import Collective, Placement, launches

dist = te.distributed


def matrix(shape=(4, 16), sharding=0, mesh=2):
    return dist.spec(shape, te.float32, mesh, sharding, symmetric=False)


def vectors():
    return te.spec(512, te.float32), dist.spec(512, te.float32, 3, 0), dist.spec(4, te.uint64, 3), 1


def test_parameters_carry_the_mesh():
    compiled = shift.compile(*vectors())
    found = [(p.type.space, p.mesh, p.sharding) for p in compiled.parameters[:3]]
    assert found == [("global", None, None), ("mesh", (("x", 3),), (0,)), ("mesh", (("x", 3),), None)]
    assert compiled.written == [1, 2]
    with pytest.raises(te.ArgumentError, match="no data"):
        shift(*vectors())
    with pytest.raises(te.ArgumentError, match=r"Y was compiled as a symmetric .* on the mesh \(x=3\)"):
        compiled(np.zeros(4, np.float32), np.zeros(4, np.float32), np.zeros(4, np.uint64), 1)


def test_examples_have_the_hidden_arguments():
    compiled = add_wholes.compile(matrix(), matrix((8, 8), (None, 0)))
    hidden = dict(zip(compiled.graph.hidden, compiled.example[2:], strict=True))
    whole = Placement(0, (8, 16), (16, 1))
    assert hidden == {("rank", None): 0, ("whole", 0): whole, ("whole", 1): whole}
    assert compiled.analysis_for(compiled.example[:2]) is compiled.analysis
    assert compiled.variant({"warps": 2}).example == compiled.example


def test_the_host_function_gives_collectives_and_peer_tables():
    compiled = add_wholes.compile(matrix(), matrix((8, 8), (None, 0)))
    module = compiled.module("thread")
    steps = [step for step, *_ in generated(module, compiled.example)]
    expected = launches(module, compiled.example, lambda function: 7)
    assert steps == [step if isinstance(step, Collective) else step.function for step in expected]
    assert [isinstance(step, Collective) for step in steps] == [True, True, False, True]

    compiled = shift.compile(*vectors())
    x, y, flags, *rest = compiled.example
    ((_, _, passed),) = generated(
        compiled.module("thread"), [x, y._replace(peers=7000), flags._replace(peers=9000), *rest]
    )
    assert {7000, 9000} <= set(passed)


def test_refusals():
    with pytest.raises(te.ArgumentError, match=r"X is on \(x=2\) and Y on \(x=2, y=1\)"):
        add_wholes.compile(matrix(), matrix(mesh=(2, 1)))
    with pytest.raises(te.ArgumentError, match=r"whole\(X\) can have extents up to 1073741824"):
        add_wholes.compile(matrix((2**30, 16)), matrix((8, 8), (None, 0)))
