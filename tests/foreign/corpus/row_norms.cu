#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>

namespace cg = cooperative_groups;

__global__ void row_norms(const __nv_bfloat16* x, float* norms, int width) {
  __shared__ float partial[4];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 128) {
    float value = __bfloat162float(x[blockIdx.x * width + i]);
    sum += value * value;
  }
  sum = cg::reduce(warp, sum, cg::plus<float>());
  if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = sum;
  __syncthreads();
  if (threadIdx.x == 0) norms[blockIdx.x] = sqrtf(partial[0] + partial[1] + partial[2] + partial[3]);
}
