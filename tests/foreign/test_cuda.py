import numpy as np
import pytest

import tileexplore as te
from tests.foreign.corpus.cases import CASES
from tileexplore.foreign.cuda.text import Text

PROGRAM = """\
#include <cstdint>
#include <iostream>
#include <cuda_runtime.h>
#define STEP 1  // a "comment" with a { brace
using namespace std;
typedef float real;
constexpr int BIAS = 0;

namespace library {
__device__ real scaled(real x, real by) { return x * by; }

template <typename T, int TIMES = 1>
__global__ void __launch_bounds__(64) scale(const real* __restrict__ x, T* y, real by, uint8_t n) {
  if (threadIdx.x < n) y[threadIdx.x] = T(scaled(x[threadIdx.x * STEP], by) * TIMES + BIAS);
}
}

int main() {
  library::scale<float><<<1, 64>>>(nullptr, nullptr, 2, 0);
  std::cout << "}" << std::endl;
}
"""
SCALE = te.from_cuda(PROGRAM)
X = np.arange(8, dtype=np.float32)


def run(*args, **keywords):
    SCALE(*args, **{"grid": 1, "block": 32, "backend": "sim", **keywords})


def test_a_whole_program_opens_and_each_kind_of_setting_takes_effect():
    run(X, y := np.zeros(4, np.int32), 2, 4)
    assert y.tolist() == [0, 2, 4, 6]
    run(X, y, by=2, n=4, STEP=2, TIMES=3, BIAS=1, block=lambda meta: 16 * meta["STEP"])
    assert y.tolist() == [1, 13, 25, 37]
    assert "FMUL" in SCALE.inspect_ir("sass") and ".entry" in SCALE.inspect_ir()


@pytest.mark.parametrize(
    ("args", "keywords", "words"),
    [
        ((X.astype(float), X, 2, 4), {}, "x points to float, so it must be of float32, got float64"),
        ((X, X, 2, 256), {}, "n must fit uint8"),
        ((X, X, 2, 1.5), {}, "n must be a whole number"),
        ((X, X, X, 1), {}, "by is no pointer"),
        ((3, X, 2, 1), {}, "x is a pointer"),
        ((X, X, 2), {}, "needs a value for n"),
        ((X, X, 2, 4), {"STPE": 2}, "no template parameter, macro or constant STPE"),
        ((X, X, 2, 4), {"STEP": "1\n#error"}, "a line of C"),
        ((X, X, 2, 4), {"block": None}, "block must be"),
        ((X, X, 2, 4), {"block": 128}, "at most 64 threads"),
        ((X, X, 2, 4), {"grid": (1, 1, 1, 1)}, "grid must be 1 to 3"),
        ((X, X, 2, 4), {"backend": "reference"}, "backend must be"),
        ((te.spec(8, te.float32), X, 2, 4), {}, "x has no data"),
    ],
)
def test_a_wrong_call_is_refused_at_its_line(args, keywords, words):
    with pytest.raises(te.ArgumentError, match=words) as caught:
        run(*args, **keywords)
    assert caught.value.loc.file == __file__ and X.tolist() == list(range(8))


def test_a_fault_names_its_line_and_writes_nothing():
    with pytest.raises(te.SimulationError) as caught:
        run(X, y := np.zeros(16, np.float32), 2, 16)
    assert (caught.value.kind, caught.value.loc.line, y.any()) == ("bounds", 14, False)


def test_a_read_only_output_is_left_alone():
    (y := np.zeros(4, np.float32)).flags.writeable = False
    with pytest.raises(te.TileError, match="read-only"):
        run(X, y, 2, 4)
    assert not y.any()


def test_views_keep_their_gaps_and_overlaps():
    both = np.arange(12, dtype=np.float32)
    run(both[:8:2], both[8:], 10, 4, STEP=2)
    assert both.tolist() == [*range(8), 0, 20, 40, 60]


def test_sectors_follow_the_offset_in_the_allocation_and_not_the_hosts_address():
    x, y = np.zeros(40, np.float32), te.spec(32, te.float32)
    counts = [SCALE.compile(x[k:], y, 1, 32, grid=1, block=32).analysis.sectors[0].sectors for k in (0, 1, 8)]
    assert counts == [4, 5, 4]


def test_a_compile_error_points_at_the_source(tmp_path):
    (path := tmp_path / "broken.cu").write_text("\n__global__ void k(int* x) {\n  x[0] = nothing;\n}\n")
    with pytest.raises(te.CompileError, match='line 3: error: identifier "nothing" is undefined') as caught:
        te.from_cuda(path)(np.zeros(1, np.int32), grid=1, block=1)
    assert (caught.value.loc.file, caught.value.loc.line) == (str(path), 3)


@pytest.mark.thorough
def test_a_header_beside_the_file_is_shown_with_it(tmp_path):
    (tmp_path / "put.cuh").write_text("__device__ void put(int* x) {\n  x[8 * threadIdx.x] = 1;\n}\n")
    (tmp_path / "k.cu").write_text('#include "put.cuh"\n__global__ void k(int* x) {\n  put(x);\n}\n')
    (found,) = te.from_cuda(tmp_path / "k.cu").compile(te.spec(256, te.int32), grid=1, block=32).diagnostics
    assert [(link.text.strip(), link.line) for link in found.loc.chain()] == [
        ("x[8 * threadIdx.x] = 1;", 2),
        ("put(x);", 3),
    ]


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        ("missing.cu", None, "there is no file"),
        (3, None, "as text or a path"),
        ("int main() {}", None, "no __global__ function"),
        ("__global__ void a() {}\n__global__ void b() {}", None, "the kernels a, b"),
        ("__global__ void a() {}", "b", "no kernel b"),
    ],
)
def test_a_source_with_no_one_kernel_is_refused(source, name, words):
    with pytest.raises(te.ArgumentError, match=words):
        te.from_cuda(source, name)


def test_cut_and_shuffled_source_is_still_scanned():
    random = np.random.default_rng(0)
    for _ in range(200):
        cuts = np.sort(random.integers(len(PROGRAM), size=4))
        text = Text(PROGRAM[: cuts[0]] + PROGRAM[cuts[2] : cuts[3]] + PROGRAM[cuts[1] :])
        assert len(text.code) == len(text.text)
        assert all(each.name in text.text for each in (*text.functions, *text.arrays))
        assert all(each.start < each.stop for line in range(1, 20) for each in text.enclosing(line))


def test_a_padding_and_a_swizzle_are_offered_and_keep_the_result():
    case = CASES["cuda transpose"]
    compiled = case.compile()
    (found,) = compiled.diagnostics
    assert "32-way" in found.message and "elements [0, 0] and [1, 0]" in found.message
    padding, swizzle, *_ = found.fixes
    assert padding.changes == {"PAD": 1} and "tile[threadIdx.x][r ^ (threadIdx.x % 32)]" in str(swizzle.edit)
    for fix in (padding, swizzle):
        fixed = compiled.with_fix(fix)
        fixed(case.arguments[0], y := np.zeros_like(case.expected, order="C"), 64, backend="sim")
        assert not fixed.diagnostics and (y == case.expected).all()


@pytest.mark.thorough
def test_a_fix_that_changes_the_result_is_not_offered():
    kernel = te.from_cuda("""__global__ void k(const float* x, float* y) {
      __shared__ float tile[32][32];
      for (int r = 0; r < 32; r++) (&tile[0][0])[r * 32 + threadIdx.x] = x[r * 32 + threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = tile[threadIdx.x][0];
    }""")
    (found,) = kernel.compile(
        te.spec(1024, te.float32), te.spec(32, te.float32), grid=1, block=32
    ).diagnostics
    assert found.code == "bank-conflict" and found.candidates and not found.fixes


@pytest.mark.thorough
def test_an_update_that_races_with_itself_is_split():
    kernel = te.from_cuda("""__global__ void k(int* x) {
      __shared__ int s[64];
      s[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      s[threadIdx.x] += s[63 - threadIdx.x];
      x[threadIdx.x] = s[threadIdx.x];
    }""")
    compiled = kernel.compile(x := np.arange(64, dtype=np.int32), grid=1, block=64)
    compiled.with_fix(compiled.diagnostics[0].fixes[0])(x, backend="sim")
    assert set(x) == {63}


def test_a_large_launch_is_sampled_and_says_so():
    x = te.spec((4096, 4096), te.float32)
    compiled = CASES["cuda transpose"].kernel.compile(x, x, 4096, grid=(128, 128), block=(32, 8))
    assert [each.wavefronts for each in compiled.analysis.banks] == [4096 * 128, 4096 * 4096]
    assert "of 16,384 blocks ran" in compiled.diagnostics[-1].message


def test_an_unknown_instruction_leaves_the_static_views():
    kernel = te.from_cuda(
        "__global__ void k(float* x, unsigned long long t) {\n x[0] = tex1Dfetch<float>(t, 0); }"
    )
    compiled = kernel.compile(X, 0, grid=1, block=32)
    (found,) = compiled.diagnostics
    assert (found.code, found.line) == ("simulation", 2) and "tex" in found.message
    assert compiled.resources.registers and max(compiled.registers_by_line.values()) > 1
    assert te.explore(compiled)._report.part("summary")["figures"][-1]["value"] is None
    with pytest.raises(te.CompileError, match="tex"):
        compiled(X, 0, backend="sim")


@pytest.mark.parametrize("backend", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_files_variables_are_given_by_name(backend):
    kernel = te.from_cuda("""__constant__ float weights[8];
    __device__ float total = 0;
    __global__ void weigh(const float* x) { atomicAdd(&total, weights[threadIdx.x] * x[threadIdx.x]); }""")
    kernel(X, weights=X, total=(total := np.ones(1, np.float32)), grid=1, block=8, backend=backend)
    assert total == 1 + X @ X
    with pytest.raises(te.ArgumentError, match="contiguous tensor of 32 bytes"):
        kernel(X, weights=X[:4], grid=1, block=8)


@pytest.mark.parametrize(
    "backend", [pytest.param("sim", marks=pytest.mark.thorough), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_a_grid_can_synchronise(backend):
    kernel = te.from_cuda("""#include <cooperative_groups.h>
    __global__ void turn(int* x, int* y) {
      x[blockIdx.x] = blockIdx.x;
      cooperative_groups::this_grid().sync();
      y[blockIdx.x] = x[gridDim.x - 1 - blockIdx.x];
    }""")
    kernel(*(both := np.zeros((2, 4), np.int32)), grid=4, block=1, backend=backend)
    assert both[1].tolist() == [3, 2, 1, 0]


def test_the_standard_library_serves_device_code():
    kernel = te.from_cuda("""
        #include <array>
        #include <cstdint>
        #include <limits>
        #include <vector>
        using namespace std;
        __global__ void lowest(float* y) {
          std::array<float, 2> ends{std::numeric_limits<float>::lowest(), std::is_same_v<int, std::int32_t>};
          y[threadIdx.x] = min(ends[threadIdx.x], exp(1.0f));
        }""")
    y = np.zeros(2, np.float32)
    kernel(y, grid=1, block=2, backend="sim")
    assert y.tolist() == [np.finfo(np.float32).min, 1]


def test_a_header_that_was_left_out_is_named_with_what_it_lacked():
    kernel = te.from_cuda("#include <noise.cuh>\n__global__ void fill(float* y) { *y = noise(); }")
    with pytest.raises(te.CompileError, match=r"(?s)\"noise\" is undefined.*left out: noise\.cuh"):
        kernel.compile(X, grid=1, block=1)


def test_a_shared_union_is_called_by_its_name():
    kernel = te.from_cuda("""
        __global__ void spread(float* y) {
          __shared__ union { float reals[1024]; int whole[1024]; } scratch;
          scratch.reals[32 * threadIdx.x] = y[0];
          __syncthreads();
          y[threadIdx.x] = scratch.reals[threadIdx.x];
        }""")
    found = kernel.compile(np.zeros(32, np.float32), grid=1, block=32, target="sm_90").diagnostics
    assert [each.tile for each in found if each.code == "bank-conflict"] == ["scratch"]


def test_a_pointer_from_a_table_is_refused_as_such():
    kernel = te.from_cuda("__global__ void clear(float** tensors) { *tensors[0] = 0; }")
    with pytest.raises(te.SimulationError, match=r"(?s)nowhere near.*table of pointers"):
        kernel(np.array([0x7F3A_1234_5000]), grid=1, block=1, backend="sim")
