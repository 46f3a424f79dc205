"""Programs that show what an instruction does with raw registers and raw shared memory.

None assumes a layout: each moves numbered cells or small integers, and leaves what it finds in `out`.
"""

from functools import partial
from itertools import product

import numpy as np

from tests.sim.programs import Kernel, small_integers
from tileexplore import dtypes as dt
from tileexplore.ir.types import ArrayType

SWIZZLES = (0, 32, 64, 128)


def numbered(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.int16).reshape(shape)


def mma(dtype):
    a, b = small_integers((32, 16), dtype.dtype, 1), small_integers((32, 8), dtype.dtype, 2)
    k = Kernel(a=a, b=b, c=small_integers((32, 16), np.float32, 3), out=np.zeros((32, 16), np.float32))
    operands = [k.load_rows(name) for name in "abc"]
    k.store_rows("out", k.new("mma.sync", operands[2].value.type, *operands, tiles=(2, 2)))
    return k


def scattered_rows(k):
    """Two addresses for each lane, all different."""
    return k.at("tile", (k.tid * 5 + 3) % 32 * 16 + k.iota(2, 512))


def ldmatrix(count, transpose):
    k = Kernel(x=numbered(64, 8).view(np.float16), out=np.zeros((32, 4 * count), np.float16))
    k.stage("x")
    type = ArrayType(4 * count, dt.float16)
    k.store_rows("out", k.new("ldmatrix", type, scattered_rows(k), count=count, transpose=transpose))
    return k


def stmatrix(count, transpose):
    k = Kernel(x=numbered(32, 4 * count).view(np.float16), out=np.zeros((64, 8), np.float16))
    k.stage("out")
    k.do("stmatrix", scattered_rows(k), k.load_rows("x"), count=count, transpose=transpose)
    k.sync()
    k.dump("out")
    return k


def tma_load(swizzle, corner, offset=0):
    """A box of 16 rows from a 20 x 75 tensor, placed `offset` bytes into a zeroed buffer."""
    k = Kernel(
        buffers=[("tile", 3072), ("full", 8)], x=numbered(20, 80)[:, :75], out=np.zeros(1536, np.int16)
    )
    box = (16, (swizzle or 48) // 2)
    k.stage("out")
    full = k.mbarrier("full")
    with k.elected():
        k.do("mbarrier.arrive", full, bytes=2 * box[0] * box[1])
        k.do("cp.bulk.load", k.at("tile", offset), k.tensor_map("x", box, swizzle), full, *corner[::-1])
    k.do("mbarrier.wait", full, 0)
    k.dump("out")
    return k


def tma_store(swizzle, corner):
    """Into a 20 x 75 tensor. `out` has its padding too, to show what becomes of a row's last chunk."""
    out = np.zeros((20, 80), np.int16)
    k = Kernel(buffers=[("tile", 2048)], x=numbered(1024), part=out[:, :75], out=out)
    k.stage("x")
    with k.elected():
        k.do(
            "cp.bulk.store",
            k.at("tile"),
            k.tensor_map("part", (16, (swizzle or 48) // 2), swizzle),
            *corner[::-1],
        )
        k.do("cp.bulk.commit")
        k.do("cp.bulk.wait", pending=0)
    return k


# Neither is the dense value, and they differ, so a mix-up of the two shows.
LEADING, STRIDE = 3072, 2048


def wgmma(swizzle, transposes, a_in_registers=False, start=0, dtype=dt.float16):
    """One m64n128k16 product of whatever the descriptors point at, in 40 KiB of small integers."""
    k = Kernel(
        threads=128,
        buffers=[("tile", 40960)],
        x=small_integers(20480, dtype.dtype, 4),
        a=small_integers((128, 8), dtype.dtype, 5),
        out=np.zeros((128, 64), np.float32),
    )
    k.stage("x")
    if a_in_registers:
        acc, a = k.pinned("wgmma.fence", k.zeros(64), k.load_rows("a"))
    else:
        (acc,), a = k.pinned("wgmma.fence", k.zeros(64)), k.descriptor(1024 + start, LEADING, STRIDE, swizzle)
    acc = k.wgmma(a, k.descriptor(start, LEADING, STRIDE, swizzle), acc, 128, dtype, transposes)
    k.do("wgmma.commit")
    k.store_rows("out", *k.pinned("wgmma.wait", acc, pending=0))
    return k


def _probes():
    for dtype in (dt.float16, dt.bfloat16):
        yield f"mma_{dtype}", partial(mma, dtype)
    for build, count, transpose in product((ldmatrix, stmatrix), (1, 2, 4), (False, True)):
        yield f"{build.__name__}_x{count}{'_trans' * transpose}", partial(build, count, transpose)
    for swizzle in SWIZZLES:
        yield f"tma_load_{swizzle}", partial(tma_load, swizzle, (2, 8))
        yield f"tma_load_{swizzle}_past_the_end", partial(tma_load, swizzle, (9, 64))
        yield f"tma_load_{swizzle}_before_the_start", partial(tma_load, swizzle, (-3, -8))
        yield f"tma_store_{swizzle}", partial(tma_store, swizzle, (2, 8))
        yield f"tma_store_{swizzle}_past_the_end", partial(tma_store, swizzle, (9, 72))
        for transposes in product((False, True), repeat=2):
            majors = "_".join("mn" if transposed else "k" for transposed in transposes)
            yield f"wgmma_{swizzle}_{majors}", partial(wgmma, swizzle, transposes)
    for swizzle, start in ((64, 32), (128, 32), (128, 96)):
        yield f"wgmma_{swizzle}_k_k_from_{start}", partial(wgmma, swizzle, (False, False), start=start)
    yield "wgmma_registers_k", partial(wgmma, 128, (False, False), True)
    yield "wgmma_registers_mn_bfloat16", partial(wgmma, 128, (False, True), True, dtype=dt.bfloat16)
    for swizzle in SWIZZLES:
        yield f"tma_load_{swizzle}_mid_pattern", partial(tma_load, swizzle, (2, 8), 384)


PROBES = dict(_probes())


def outcome(name, run):
    """`run` takes a module and its arguments. Numbered elements come back as integers."""
    kernel = PROBES[name]()
    run(kernel.module(), list(kernel.arrays.values()))
    out = kernel.arrays["out"]
    return out.view(np.int16) if out.itemsize == 2 else out


def on_gpu(module, arguments):
    from tileexplore.runtime.cuda.program import Program

    Program(module).run(arguments)
