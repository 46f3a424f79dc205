"""Thread IR built by hand, so that the back end is tested without the passes."""

from tileexplore import dtypes as dt
from tileexplore.errors import Location
from tileexplore.ir.builder import Builder
from tileexplore.ir.core import Constant, Op, Region, Value
from tileexplore.ir.types import BOOL, I32, I64, ArrayType, HandleType
from tileexplore.ir.verifier import verify

TRUE = Constant(True, dt.bool)


def i32(number):
    return Constant(number, dt.int32)


class Program(Builder):
    def __init__(self, name="probe", file="Cell In[3]"):
        super().__init__()
        self.name, self.file, self.params = name, file, []
        self.at(1)

    def at(self, line, text=""):
        self.loc = Location(self.file, line, function=self.name, text=text)

    def param(self, name, type=I64):
        self.params.append(Value(type, name))
        return self.params[-1]

    def iota(self, count, stride, dtype=dt.int64, offset=0):
        return self.value(
            "thread.iota", ArrayType(count, dtype), shape=(count,), strides=(stride,), offset=offset
        )

    def view(self, array, count, offset=0, stride=1):
        type = ArrayType(count, array.dtype)
        return self.value("thread.view", type, array, shape=(count,), strides=(stride,), offset=offset)

    def zeros(self, count, called="acc"):
        return self.value(
            "thread.splat", ArrayType(count, dt.float32), Constant(0, dt.float32), called=called
        )

    def addresses(self, base, count, stride):
        return self.arith("add", base, self.iota(count, stride, base.dtype))

    def load(self, base, count, dtype, vector=1, mask=TRUE, called="", space="global"):
        addresses = self.addresses(base, count // vector, vector * dtype.itemsize)
        type, fill = ArrayType(count, dtype), Constant(1, dtype)
        return self.value(f"ld.{space}", type, addresses, mask, fill, vector=vector, called=called)

    def store(self, base, data, vector=1, mask=TRUE, space="global"):
        addresses = self.addresses(base, data.length // vector, vector * data.dtype.itemsize)
        self.effect(f"st.{space}", addresses, mask, data, vector=vector)

    def several(self, name, args, types, regions=(), **attrs):
        results = tuple(Value(value.type, value.name) for value in types)
        self.append(Op(name, tuple(args), results, attrs, tuple(regions), self.loc))
        return results

    def function(self, threads=128, **attrs):
        attrs = {"name": self.name, "threads": threads, "shared_bytes": 0, "buffers": (), **attrs}
        loc = Location(self.file, 1, function=self.name)
        return Op("thread.func", (), (), attrs, (Region(tuple(self.params), tuple(self.ops)),), loc)

    def module(self, **attrs):
        return module_of(self.function(**attrs))


def module_of(*functions):
    module = Op("tile.module", regions=(Region((), functions),))
    verify(module)
    return module


def warp_gemm(dtype=dt.bfloat16, file="Cell In[3]"):
    """The instructions of a cp.async, ldmatrix and mma.sync loop. Line 5 multiplies and line 6 stores."""
    p = Program("gemm", file)
    A, C, turns = p.param("A"), p.param("C"), p.param("turns", I32)
    thread = p.value("thread.id", I32)
    row = p.arith("add", p.value("thread.shared_base", I32), p.arith("mul", thread, 16), called="row")

    def turn(k, acc):
        p.at(4, "a = te.load(A, (0, k * 16), (64, 16))")
        source = p.arith("add", A, p.cast(p.arith("mul", k, 4096), dt.int64))
        valid = p.arith("select", p.arith("lt", thread, turns), i32(16), i32(0))
        p.effect("cp.async", p.addresses(row, 2, 2048), p.addresses(source, 2, 2048), TRUE, valid, bytes=16)
        p.effect("cp.async.commit")
        p.effect("cp.async.wait", pending=0)
        p.effect("bar.sync", id=0, threads=128)
        p.at(5, "acc = te.dot(a, b, acc)")
        a, b = (
            p.value(
                "ldmatrix", ArrayType(16, dtype), p.addresses(row, 2, 512), count=4, transpose=t, called=n
            )
            for n, t in (("a", False), ("b", True))
        )
        return [p.value("mma.sync", acc.type, a, b, acc, tiles=(2, 4), called="acc")]

    p.at(3, "for k in range(turns):")
    (acc,) = p.loop((i32(0), turns, i32(1)), [p.zeros(32)], turn, "k")
    p.at(6, "te.store(C, (0, 0), te.maximum(acc * 2, 0))")
    result = p.cast(p.arith("max", p.arith("mul", acc, 2.0), 0.0), dtype)
    p.store(C, result, vector=8, mask=p.arith("lt", thread, turns))
    return p.module(shared_bytes=4096, buffers=(("a", 0, 4096),))


def warpgroup_gemm(n=256, a_in_registers=False):
    """A producer warp feeding two warpgroups through TMA, with one group of wgmma always in flight."""
    p = Program("gemm")
    tensor_map = p.param("A", HandleType("tensor_map"))
    turns, descriptor = p.param("turns", I32), p.cast(p.param("descriptor"), dt.uint64)
    shared, warp = p.value("thread.shared_base", I32), p.value("thread.warp_id", I32)
    full, empty = p.arith("add", shared, 32768, called="full"), p.arith("add", shared, 32776, called="empty")
    with p.when(p.arith("eq", p.value("thread.id", I32), 0)):
        p.effect("mbarrier.init", full, count=1)
        p.effect("mbarrier.init", empty, count=256)
        p.effect("fence.proxy.async")
    p.effect("bar.sync", id=0, threads=384)

    def produce():
        p.effect("setmaxnreg", count=40, grow=False)
        counter = p.value("counter.new", HandleType("counter"))

        def turn(k):
            p.effect("mbarrier.wait", empty, p.arith("and", p.value("counter.next", I32, counter), 1))
            p.effect("mbarrier.arrive", full, bytes=32768)
            p.effect("cp.bulk.load", shared, tensor_map, full, k, p.value("thread.block_id", I32))

        with p.when(p.value("thread.elect", BOOL)):
            p.loop((i32(0), turns, i32(1)), [], turn, "k")

    def consume():
        p.effect("setmaxnreg", count=232, grow=True)
        a = p.load(shared, 32, dt.bfloat16, 8, called="a", space="shared")

        def turn(k, acc):
            p.at(5, "acc = te.dot(a, b, acc)")
            p.effect("mbarrier.wait", full, p.arith("and", k, 1))
            (acc,) = p.several("wgmma.fence", [acc], [acc])
            for step in range(4):
                b = p.arith("add", descriptor, 2 * step)
                left = p.view(a, 8, 8 * step) if a_in_registers else b
                form = {"n": n, "dtype": dt.bfloat16, "transpose_a": False, "transpose_b": True}
                acc = p.value("wgmma.mma", acc.type, left, b, acc, offset=0, called="acc", **form)
            p.effect("wgmma.commit")
            (acc,) = p.several("wgmma.wait", [acc], [acc], pending=1)
            p.effect("mbarrier.arrive", empty)
            return [acc]

        (acc,) = p.loop((i32(0), turns, i32(1)), [p.zeros(n // 2)], turn, "k")
        p.at(6, "te.store(C, (0, 0), acc)")
        (acc,) = p.several("wgmma.wait", [acc], [acc], pending=0)
        rows = p.addresses(shared, n // 16, 512)
        p.effect("stmatrix", rows, p.cast(acc, dt.bfloat16), count=4, transpose=False)
        p.effect("fence.proxy.async")
        p.effect("cp.bulk.store", shared, tensor_map, i32(0), warp)
        p.effect("cp.bulk.commit")
        p.effect("cp.bulk.wait", pending=0)

    p.several("scf.if", [p.arith("lt", warp, 4)], [], [p.region((), produce), p.region((), consume)])
    return p.module(threads=384, min_blocks=1, shared_bytes=32784)
