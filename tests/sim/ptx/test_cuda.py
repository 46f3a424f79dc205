"""What NVRTC makes of CUDA C++, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

from tests.sim.ptx.toolchain import aligned, cuda_module, line_of, run_cuda
from tileexplore.sim import ptx
from tileexplore.sim.checked.faults import Fault

KERNEL = 'extern "C" __global__ void k'
RANDOM = np.random.default_rng(0)


def test_lanes_loop_and_branch_on_their_own_and_meet_again():
    source = """extern "C" __global__ void k(int* steps, unsigned* masks, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
      if (i >= n) return;
      for (long long x = i + 1; x != 1; ++count) {
        if (x % 2 == 0) { x /= 2; continue; }
        x = 3 * x + 1;
        if (count > 90) break;
      }
      steps[i] = count;
      masks[i] = __activemask();
    }"""

    def collatz(x, count=0):
        while x != 1 and not (x % 2 and count > 90):
            x, count = 3 * x + 1 if x % 2 else x // 2, count + 1
        return count

    steps, masks = np.zeros(100, np.int32), np.zeros(100, np.uint32)
    run_cuda(source, steps, masks, 100, grid=3, block=40)
    assert steps.tolist() == [collatz(i + 1) for i in range(100)]
    assert masks.tolist() == ([2**32 - 1] * 32 + [255] * 8) * 2 + [2**20 - 1] * 20


def test_recursion_pointers_to_functions_switches_and_every_space():
    source = """
    struct Pair { short a; double b; };
    __constant__ int table[4] = {3, 1, 4, 1};
    __device__ int calls;
    __device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    __device__ __noinline__ Pair twice(Pair p) { return {short(2 * p.a), 2 * p.b}; }
    __device__ __noinline__ int second(const int* p) { return p[1]; }
    __device__ int plus(int x) { return x + 7; }
    __device__ int minus(int x) { return x - 7; }
    __device__ int (*functions[2])(int) = {plus, minus};
    extern "C" __global__ void k(int* y, Pair given) {
      __shared__ int s[32];
      int t = threadIdx.x, own[8];
      for (int i = 0; i < 8; ++i) own[(i + t) % 8] = i;
      s[t] = 10 * t;
      __syncthreads();
      Pair p = twice({short(given.a + t), given.b});
      const int* places[4] = {own, s, table, y + 200};
      y[t] = fib(t % 9);
      y[32 + t] = p.a + p.b;
      y[64 + t] = functions[t % 2](t);
      y[96 + t] = second(places[t % 4]);
      switch (t % 7) { case 0: y[128 + t] = 5; break; case 1: y[128 + t] = fib(4); break;
        case 2: case 3: break; case 4: y[128 + t] = t * t; break;
        case 5: y[128 + t] = table[t % 4]; break; default: y[128 + t] = -1; }
      atomicAdd(&calls, 1);
    }"""
    y, calls, t = np.zeros(202, np.int32), np.array([5], np.int32), np.arange(32)
    y[201] = 77
    given = np.array((3, 0.5), np.dtype([("a", "i2"), ("b", "f8")], align=True))
    run_cuda(source, y, given.tobytes(), variables={"calls": calls})
    fib, table = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21]), np.array([3, 1, 4, 1])
    expected = [fib[t % 9], 2 * (3 + t) + 1, t + 7 - 14 * (t % 2), np.choose(t % 4, [(1 - t) % 8, 10, 1, 77])]
    expected.append(np.choose(t % 7, [5, 3, 0, 0, t * t, table[t % 4], -1]))
    np.testing.assert_array_equal(y[:160].reshape(5, 32), expected)
    assert calls[0] == 37


@pytest.mark.parametrize("kind, dtype", [("float", np.float32), ("double", np.float64)])
def test_the_math_library(kind, dtype):
    names = ["sin", "tan", "exp", "log", "erf", "lgamma", "atan", "cbrt", "tanh", "log1p", "sqrt"]
    calls = [f"{name}(v)" for name in names] + ["pow(v, T(1.7))", "fmod(v, T(0.3))", "cos(v * T(1 << 30))"]
    body = "".join(f"y[{64 * row} + threadIdx.x] = {call};" for row, call in enumerate(calls))
    x, y = RANDOM.uniform(0.01, 20, 64).astype(dtype), np.zeros((len(calls), 64), dtype)
    run_cuda(f"typedef {kind} T; {KERNEL}(T* x, T* y) {{ T v = x[threadIdx.x]; {body} }}", x, y, block=64)
    wide = x.astype(float)
    expected = [[getattr(math, name)(v) for v in wide] for name in names]
    expected += [wide ** float(dtype(1.7)), np.fmod(wide, dtype(0.3)), np.cos(wide * 2**30)]
    np.testing.assert_allclose(y, expected, rtol=8 * np.finfo(dtype).eps, atol=np.finfo(dtype).eps)


def test_printf_and_assert():
    source = r"""extern "C" __global__ void k(int n) {
      printf("%d|%5.2f|%s|%llx|%c|%u%%\n", -int(threadIdx.x), threadIdx.x / 4.f, "hi", 1ll << 40, 'z', -1);
      assert(threadIdx.x < n);
    }"""
    text = []
    run_cuda(source, 2, block=2, write=text.append)
    assert text == [f"{-t}|{t / 4:5.2f}|hi|10000000000|z|4294967295%\n" for t in range(2)]
    with pytest.raises(Fault, match=r"assertion failed: threadIdx.x < n\n- thread 1 ") as caught:
        run_cuda(source, 1, block=2, write=text.append)
    assert caught.value.loc.line == line_of(source, "assert")


def test_atomics_and_the_idiom_of_compare_and_swap():
    source = """extern "C" __global__ void k(
        const float* x, int* bins, int* order, unsigned* counters, float* most) {
      __shared__ int local[8];
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (threadIdx.x < 8) local[threadIdx.x] = 0;
      __syncthreads();
      atomicAdd(&local[int(x[i] * 8)], 1);
      order[atomicAdd(counters, 1)] = i;
      atomicInc(counters + 1, 9);
      int old = *(int*)most, seen;
      do { seen = old; old = atomicCAS((int*)most, seen, __float_as_int(fmaxf(x[i], __int_as_float(seen)))); }
      while (seen != old);
      __syncthreads();
      if (threadIdx.x < 8) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
    }"""
    x, bins, order = RANDOM.random(1536, np.float32), np.zeros(8, np.int32), np.zeros(1536, np.int32)
    counters, most = np.zeros(2, np.uint32), np.zeros(1, np.float32)
    run_cuda(source, x, bins, order, counters, most, grid=12, block=128)
    assert bins.tolist() == np.bincount((x * 8).astype(int)).tolist()
    assert sorted(order) == list(range(1536)) and counters.tolist() == [1536, 6] and most[0] == x.max()


LAST_BLOCK = """extern "C" __global__ void k(float* parts, unsigned* count, float* total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicAdd(count, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, parts[threadIdx.x]);
}"""


def test_the_last_block_sees_what_the_others_fenced():
    def launch(source):
        total = np.zeros(1, np.float32)
        run_cuda(source, np.zeros(20, np.float32), np.zeros(1, np.uint32), total, grid=20, block=1024)
        return total[0]

    assert launch(LAST_BLOCK) == 190
    with pytest.raises(Fault, match="race on"):
        launch(LAST_BLOCK.replace("__threadfence();", ""))


def test_lanes_of_one_warp_take_turns_at_a_lock():
    source = """extern "C" __global__ void k(int* lock, int* sum) {
      while (atomicCAS(lock, 0, 1)) {}
      __threadfence();
      *sum += threadIdx.x;
      __threadfence();
      atomicExch(lock, 0);
    }"""
    total = np.zeros(1, np.int32)
    run_cuda(source, np.zeros(1, np.int32), total, grid=2, block=8)
    assert total[0] == 56
    with pytest.raises(Fault, match="nothing changes") as caught:
        run_cuda(source, np.ones(1, np.int32), total, block=8)
    assert caught.value.kind == "deadlock"


@pytest.mark.thorough
def test_cooperative_groups():
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    #include <cooperative_groups/memcpy_async.h>
    namespace cg = cooperative_groups;
    extern "C" __global__ void k(const int* x, int* sums, int* y) {
      __shared__ alignas(16) int s[1024];
      auto block = cg::this_thread_block();
      cg::memcpy_async(block, s, x + 1024 * blockIdx.x, 4096);
      cg::wait(block);
      int i = cg::this_grid().thread_rank(), v = s[1023 - threadIdx.x];
      sums[i] = cg::reduce(cg::tiled_partition<8>(block), v, cg::plus<int>());
      if (v % 2) { auto odd = cg::coalesced_threads(); v = cg::inclusive_scan(odd, 1); odd.sync(); }
      cg::this_grid().sync();
      y[i] = sums[(i + 1024) % cg::this_grid().size()] + 1000 * v;
    }"""
    x = aligned(RANDOM.integers(0, 100, 9 * 1024, np.int32))
    sums, y = np.zeros_like(x), np.zeros_like(x)
    run_cuda(source, x, sums, y, grid=9, block=1024)
    v = x.reshape(9, 1024)[:, ::-1].reshape(-1, 32)
    expected = np.roll(v.reshape(-1, 8).sum(axis=1).repeat(8), -1024)
    np.testing.assert_array_equal(y, expected + 1000 * np.where(v % 2, (v % 2).cumsum(axis=1), v).ravel())


@pytest.mark.parametrize(
    "kind, dtype, shape, sums",
    [
        ("half", np.float16, (16, 16, 16), "float"),
        pytest.param("__nv_bfloat16", ml_dtypes.bfloat16, (32, 8, 16), "float", marks=pytest.mark.thorough),
        pytest.param("signed char", np.int8, (8, 32, 16), "int", marks=pytest.mark.thorough),
        pytest.param("double", np.float64, (8, 8, 4), "double", marks=pytest.mark.thorough),
    ],
)
def test_wmma(kind, dtype, shape, sums):
    m, n, k = shape
    source = f"""#include <mma.h>
    #include <cuda_bf16.h>
    using namespace nvcuda::wmma;
    {KERNEL}(const {kind}* a, const {kind}* b, {sums}* c) {{
      __shared__ alignas(32) {kind} s[{m * k}];
      for (int i = threadIdx.x; i < {m * k}; i += 32) s[i] = a[i];
      __syncwarp();
      fragment<matrix_a, {m}, {n}, {k}, {kind}, row_major> x;
      fragment<matrix_b, {m}, {n}, {k}, {kind}, row_major> y;
      fragment<accumulator, {m}, {n}, {k}, {sums}> z;
      load_matrix_sync(x, s, {k}); load_matrix_sync(y, b, {n}); load_matrix_sync(z, c, {m}, mem_col_major);
      mma_sync(z, x, y, z);
      for (auto& each : z.x) each *= 2;
      store_matrix_sync(c, z, {m}, mem_col_major);
    }}"""
    a, b = (aligned(RANDOM.integers(-3, 4, size).astype(dtype)) for size in ((m, k), (k, n)))
    c = aligned(RANDOM.integers(-3, 4, (n, m)).astype({"float": "f4", "int": "i4", "double": "f8"}[sums]))
    expected = 2 * (a.astype(float) @ b.astype(float) + c.T)
    run_cuda(source, a, b, c)
    np.testing.assert_array_equal(c.T, expected)


@pytest.mark.thorough
@pytest.mark.parametrize("sm", [80, 90])
def test_the_standard_barrier_and_its_copies(sm):
    source = """#include <cuda/barrier>
    #include <cooperative_groups.h>
    extern "C" __global__ void k(const int* x, int* y) {
      __shared__ alignas(16) int s[256];
      #pragma nv_diag_suppress static_var_with_dynamic_init
      __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
      auto block = cooperative_groups::this_thread_block();
      if (threadIdx.x == 0) init(&barrier, 64);
      block.sync();
      for (int i = 0; i < 3; ++i) {
        cuda::memcpy_async(block, s, x + 256 * i, cuda::aligned_size_t<16>(1024), barrier);
        barrier.arrive_and_wait();
        y[64 * i + threadIdx.x] = s[255 - 4 * threadIdx.x];
        barrier.arrive_and_wait();
      }
    }"""
    x, y = aligned(np.arange(768, dtype=np.int32)), np.zeros(192, np.int32)
    run_cuda(source, x, y, block=64, sm=sm)
    np.testing.assert_array_equal(y, x.reshape(3, 256)[:, ::-4].ravel())


CLUSTER = """extern "C" __global__ __cluster_dims__(2, 1, 1) void k(int* y) {
  __shared__ int s[64];
  s[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
  __cluster_barrier_arrive(); __cluster_barrier_wait();
  y[64 * blockIdx.x + threadIdx.x] = ((int*)__cluster_map_shared_rank(s, ~blockIdx.x & 1))[63 - threadIdx.x];
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}"""


def test_the_blocks_of_a_cluster_read_each_other():
    y = np.zeros((4, 64), np.int32)
    run_cuda(CLUSTER, y, grid=4, block=64, sm=90)
    np.testing.assert_array_equal(y, np.add.outer([100, 0, 300, 200], np.arange(64)[::-1]))
    wrong = CLUSTER.replace("__cluster_barrier_arrive(); __cluster_barrier_wait();", "__syncthreads();")
    with pytest.raises(Fault, match="two blocks of a cluster"):
        run_cuda(wrong, y, grid=4, block=64, sm=90)


TMA = r"""struct alignas(64) Map { char bytes[128]; };
extern "C" __global__ void k(const __grid_constant__ Map map, float* y) {
  __shared__ alignas(1024) float s[8][32];
  __shared__ long long full;
  unsigned tile = __cvta_generic_to_shared(s), flag = __cvta_generic_to_shared(&full);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(flag));
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;" :: "r"(flag));
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {8, -2}], [%2];" :: "r"(tile), "l"(&map), "r"(flag) : "memory");
  }
  __syncthreads();
  asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }" :: "r"(flag) : "memory");
  for (int row = 0; row < 8; ++row) y[32 * row + threadIdx.x] = s[row][threadIdx.x ^ 4 * row];
}"""  # noqa: E501


def test_a_tensor_map_from_the_host():
    x, y = aligned(RANDOM.random((16, 36), np.float32)), np.zeros((8, 32), np.float32)
    tensor = ptx.TensorMap(ptx.Argument("x", x), (36, 16), (144,), (32, 8), swizzle=128)
    (access, _) = run_cuda(TMA, tensor, y, sm=90, trace=True).accesses[:2]
    np.testing.assert_array_equal(y, np.pad(x[:6, 8:], ((2, 0), (0, 4))))
    assert (access.instruction, access.row_bytes, access.addresses.size) == ("tma", 112, 6)
    with pytest.raises(Fault, match="1024 fewer bytes than expected"):
        run_cuda(TMA.replace("], 1024;", "], 2048;"), tensor, y, sm=90)
    with pytest.raises(Fault, match="TMA is in flight"):
        run_cuda(
            TMA.replace("mbarrier.try_wait.parity.shared.b64 p, [%0], 0;", "mov.pred p, 1;"), tensor, y, sm=90
        )


def test_an_unknown_instruction_is_refused_at_its_source_line():
    source = KERNEL + '(int* y) {\n int v = *y;\n asm("vadd.s32.s32.s32 %0, %0, %0;" : "+r"(v));\n *y = v; }'
    with pytest.raises(ptx.Unsupported, match=r"cannot run `vadd\.s32\.s32\.s32`") as caught:
        ptx.program(cuda_module(source))
    assert (caught.value.loc.file.rpartition("/")[2], caught.value.loc.line) == ("k.cu", 3)


def test_the_intrinsics_on_bytes():
    source = """extern "C" __global__ void k(unsigned* y) {
      unsigned a = y[0], b = y[1];
      y[0] = __vabsdiffu4(a, b); y[1] = __vsadu4(a, b);
    }"""
    y = np.array([1, 200, 7, 0, 5, 100, 7, 255], np.uint8)
    run_cuda(source, y, block=1)
    assert y.tolist() == [4, 100, 0, 255, 103, 1, 0, 0]


@pytest.mark.thorough
def test_cub_sorts_and_scans():
    source = """#include <cub/block/block_radix_sort.cuh>
    #include <cub/block/block_scan.cuh>
    extern "C" __global__ void k(int (*x)[8]) {
      using Sort = cub::BlockRadixSort<int, 128, 8>;
      using Scan = cub::BlockScan<int, 128>;
      __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; } s;
      Sort(s.sort).Sort(x[threadIdx.x]);
      __syncthreads();
      Scan(s.scan).InclusiveSum(x[threadIdx.x], x[threadIdx.x]);
    }"""
    x = RANDOM.integers(-1000, 1000, 1024, np.int32)
    expected = np.sort(x).cumsum()
    run_cuda(source, x, block=128)
    np.testing.assert_array_equal(x, expected)
