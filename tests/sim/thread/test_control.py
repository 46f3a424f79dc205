import numpy as np
import pytest

from tests.sim.programs import Kernel, plain
from tileexplore.ir.core import Op, Value
from tileexplore.ir.expr import Expr
from tileexplore.ir.types import I32
from tileexplore.sim.thread.batches import Shape, batch_shape

pytestmark = pytest.mark.parametrize("lockstep", [True, False])


def choose(k, condition, then, otherwise):
    regions = tuple(k.region((), lambda side=side: [plain(side())]) for side in (then, otherwise))
    k.append(Op("scf.if", (plain(condition),), (result := Value(I32),), {}, regions))
    return Expr(k, result)


def test_lanes_loop_over_their_own_ranges(lockstep):
    k = Kernel(threads=64, blocks=3, out=np.zeros(192, np.int32))
    t = k.block * 64 + k.tid

    def add(index, total):
        return [choose(k, index % 2 > 0, lambda: total + index, lambda: total * 2)]

    k.store("out", t, *k.repeat((t % 7, t % 11, t % 5 - 2), [t], add))
    k.run(lockstep=lockstep)
    for t, got in enumerate(k.arrays["out"]):
        total = t
        for index in range(t % 7, t % 11, t % 5 - 2) if t % 5 != 2 else ():
            total = total + index if index % 2 else total * 2
        assert got == total


def test_a_divergent_while_loop_inside_a_divergent_branch(lockstep):
    k = Kernel(threads=64, out=np.zeros(64, np.int32))

    def collatz_steps():
        def step(n, count):
            n = Expr(k, n)
            return [plain(choose(k, n % 2 > 0, lambda: 3 * n + 1, lambda: n // 2)), plain(Expr(k, count) + 1)]

        test = k.region([Value(I32), Value(I32)], lambda n, _: [plain(Expr(k, n) > 1)])
        results, body = (Value(I32), Value(I32)), k.region([Value(I32), Value(I32)], step)
        k.append(Op("scf.while", (plain(k.tid), plain(0)), results, {}, (test, body)))
        return results[1]

    k.store("out", k.tid, choose(k, k.tid % 3 > 0, collatz_steps, lambda: -1))
    k.run(lockstep=lockstep)

    def steps(n):
        return 0 if n <= 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    assert k.arrays["out"].tolist() == [steps(n) if n % 3 else -1 for n in range(64)]


def test_warps_meet_at_one_barrier_from_two_branches(lockstep):
    k = Kernel(threads=64, out=np.zeros(32, np.int32))
    # The condition varies only through a value that the loop carries.
    _, role = k.repeat((0, 2, 1), [0, 0], lambda _, first, second: [k.warp, first])
    with k.only(role < 1):
        k.sync()
        k.store("out", k.tid, k.load("tile", k.tid * 4))
    with k.only(role > 0):
        k.store("tile", k.tid % 32 * 4, k.tid)
        k.sync()
    assert batch_shape(k.module().region.ops[1]) == Shape(1, by_warp=True)
    k.run(lockstep=lockstep)
    np.testing.assert_array_equal(k.arrays["out"], np.arange(32, 64))
