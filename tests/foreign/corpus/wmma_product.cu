#include <cuda_fp16.h>
#include <mma.h>

template <int PAD>
__global__ void wmma_product(const half* a, const half* b, float* c, int k) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half left[32][64 + PAD];
  __shared__ __align__(32) half right[32][64 + PAD];
  int t = threadIdx.x, warp = t / 32;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int start = 0; start < k; start += 64) {
    for (int i = t; i < 256; i += 128) {
      *(int4*)&left[i / 8][i % 8 * 8] = *(const int4*)&a[i / 8 * k + start + i % 8 * 8];
      *(int4*)&right[i / 8][i % 8 * 8] = *(const int4*)&b[i / 8 * k + start + i % 8 * 8];
    }
    __syncthreads();
    for (int j = 0; j < 64; j += 16) {
      fragment<matrix_a, 16, 16, 16, half, row_major> first;
      fragment<matrix_b, 16, 16, 16, half, col_major> second;
      load_matrix_sync(first, &left[warp / 2 * 16][j], 64 + PAD);
      load_matrix_sync(second, &right[warp % 2 * 16][j], 64 + PAD);
      mma_sync(sum, first, second, sum);
    }
    __syncthreads();
  }
  store_matrix_sync(c + warp / 2 * 16 * 32 + warp % 2 * 16, sum, 32, mem_row_major);
}
