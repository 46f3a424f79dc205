import tileexplore as te
from tests.passes.oracle import after, agreeing, named
from tests.passes.pipelining.kernels import problem
from tests.passes.running import cases


def scales(A, B, C, T, Y, Z, n, *, step=1, writes=False):
    acc = te.zeros((64, 64), te.float32)
    for k in range(0 if step > 0 else n - 1, n if step > 0 else -1, step):
        scale = T[k]
        acc = acc + te.dot(
            te.load(A, (k * 32, 0), (64, 64)), te.load(B, (k * 32, 0), (64, 64))
        ) * scale.astype(te.float32)
        if writes:
            T[k + 1] = scale + 1
    te.store(Y, (0, 0), acc)


def reads_of_the_table(compiled):
    return sum(
        op.operand("tensor").name == "T" for op in named(after(compiled, "prefetch-loads"), "tile.load")
    )


@cases("n step", both=[(3, 1)], sm_90=[(0, 1), (4, -2)], thorough=[(1, 1), (1, -1)])
def test_a_scale_is_read_before_the_loop_and_then_an_iteration_ahead(run, n, step):
    assert reads_of_the_table(agreeing(run, scales, *problem(n), step=step, stages=3)) == 2


@cases("n", sm_90=[3])
def test_one_that_the_loop_writes_is_read_on_time(run, n):
    assert reads_of_the_table(agreeing(run, scales, *problem(n), writes=True)) == 1
