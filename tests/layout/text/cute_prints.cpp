// Makes tests/data/cute_prints.txt: CuTe's own prints, each with the values that CuTe itself gives.
//
//   g++ -std=c++17 -I CUTLASS/include -I CUDA/include -I CUDA/include/cccl cute_prints.cpp && ./a.out
//
// A case is "== options", the print, "--", and rows of an input followed by its coordinates. An input is
// (thread, value) for a tiled copy or MMA, and else an index into each mode. The data is from CUTLASS 4.2.0.
#include <cute/tensor.hpp>
#include <cute/atom/copy_atom.hpp>
#include <cute/atom/mma_atom.hpp>

using namespace cute;

template <class Tiled, class Partition>
void owners(const char* operand, Tiled tiled, int rows, int columns, Partition partition) {
  printf("== %s %d %d\n", operand, rows, columns);
  print(tiled);
  printf("--\n");
  auto tile = make_identity_tensor(make_shape(rows, columns));
  for (int k = 0; k < 24; k++) {
    int thread = (k * 37 + 5) % size(tiled);
    auto mine = partition(tiled.get_slice(thread), tile);
    int value = (k * 11 + k / 4) % size(mine);
    printf("%d %d %d %d\n", thread, value, int(get<0>(mine(value))), int(get<1>(mine(value))));
  }
}

template <class Mma>
void operands(Mma mma, int m, int n, int k) {
  owners("A", mma, m, k, [](auto slice, auto tile) { return slice.partition_A(tile); });
  owners("B", mma, n, k, [](auto slice, auto tile) { return slice.partition_B(tile); });
  owners("C", mma, m, n, [](auto slice, auto tile) { return slice.partition_C(tile); });
}

template <class Tensor>
void coordinates(Tensor tensor) {
  printf("== -\n");
  print(tensor);
  printf("\n--\n");
  for (int k = 0; k < 8; k++) {
    int i = k * 5 % size<0>(tensor), j = k * 3 % size<1>(tensor);
    printf("%d %d", i, j);
    for_each(flatten(tensor(i, j)), [](auto x) { printf(" %d", int(x)); });
    printf("\n");
  }
}

int main() {
  using Atom = SM80_16x8x16_F32F16F16F32_TN;
  operands(make_tiled_mma(Atom{}, Layout<Shape<_2, _2>, Stride<_2, _1>>{}), 64, 32, 32);
  using Permutation = Tile<_32, Layout<Shape<_2, _4, _4>, Stride<_1, _8, _2>>, _32>;
  operands(make_tiled_mma(Atom{}, Layout<Shape<_2, _2, _2>>{}, Permutation{}), 64, 64, 32);
  operands(make_tiled_mma(SM70_8x8x4_F32F16F16F32_NT{}, Layout<Shape<_2, _2>, Stride<_2, _1>>{}), 32, 16, 8);
  auto copy = make_tiled_copy(Copy_Atom<UniversalCopy<uint64_t>, half_t>{},
                              Layout<Shape<_8, _12>, Stride<_12, _1>>{}, Layout<Shape<_2, _4>, Stride<_4, _1>>{});
  owners("C", copy, 32, 96, [](auto slice, auto tile) { return slice.partition_D(tile); });
  coordinates(local_tile(make_identity_tensor(make_shape(256, 96)), Shape<_16, _8>{}, make_coord(3, 2)));
  coordinates(zipped_divide(make_identity_tensor(make_shape(24, 20)), Shape<_4, _5>{}));
  coordinates(make_identity_tensor(make_shape(make_shape(3, 4), _6{})));
}
