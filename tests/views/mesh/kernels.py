import tileexplore as te
from tileexplore import distributed as dist

SINGLE = te.float32


@te.kernel
def spread(X, Y, F, *, COUNT=1):
    """Row `rank` of Y, on the next two ranks, becomes X."""
    me = dist.rank()
    assert dist.ranks() != 16, "<b>not</b> sixteen"
    for step in te.grid(2):
        dist.put(
            Y, (me, 0), X, (0, 0), (2, 1024), (me + 1 + step) % dist.ranks(), signal=(F, 0)
        )  # <img src=x>
    dist.wait(F, 0, ">=", 2 * COUNT)


def problem(mesh):
    return te.spec((1, 1000), SINGLE), dist.spec((64, 1000), SINGLE, mesh), dist.spec(4, te.uint64, mesh)


@te.kernel
def last_two_wait(X, Y, F):
    """Each of the last two ranks waits for the other, and the rest wait for them at a barrier."""
    me, last = dist.rank(), dist.ranks() - 1
    if me >= last - 1:
        dist.wait(F, 0, ">=", 1)
        dist.signal(F, 0, rank=2 * last - 1 - me)
    dist.barrier()
