// Kernels whose wavefronts and sectors Nsight Compute has counted. Every barrier here is needed.

template <typename T, int PAD = 0>
__global__ void transpose(const T* x, T* y, int n) {
  __shared__ T tile[32][32 + PAD];
  int column = blockIdx.x * 32 + threadIdx.x;
  for (int r = threadIdx.y; r < 32; r += 8) {
    int row = blockIdx.y * 32 + r;
    if (row < n && column < n) tile[r][threadIdx.x] = x[row * n + column];
  }
  __syncthreads();
  column = blockIdx.y * 32 + threadIdx.x;
  for (int r = threadIdx.y; r < 32; r += 8) {
    int row = blockIdx.x * 32 + r;
    if (row < n && column < n) y[row * n + column] = tile[threadIdx.x][r];
  }
}

__global__ void transpose_direct(const float* x, float* y, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < n && column < n) y[column * n + row] = x[row * n + column];
}

template <bool STRIDED>
__global__ void block_sums(const float* x, float* sums, int n) {
  extern __shared__ float partial[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  partial[t] = i < n ? x[i] : 0.0f;
  __syncthreads();
  for (int s = 1; s < blockDim.x; s *= 2) {
    int half = blockDim.x / (2 * s);
    if (t < half) {
      if (STRIDED) partial[2 * s * t] += partial[2 * s * t + s];
      else partial[t] += partial[t + half];
    }
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}

// ptxas merges the loads along a row of `left`, and of `right` if that is stored transposed.
template <int TILE, bool FLIP>
__global__ void tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float left[TILE][TILE];
  __shared__ float right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int k = 0; k < n; k += TILE) {
    left[y][x] = a[row * n + k + x];
    right[FLIP ? x : y][FLIP ? y : x] = b[(k + y) * n + column];
    __syncthreads();
    for (int j = 0; j < TILE; j++)
      sum += left[y][j] * right[FLIP ? x : j][FLIP ? j : x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void stencil(const float* x, float* y, int n) {
  __shared__ float window[128 + 6];
  int t = threadIdx.x, i = blockIdx.x * 128 + t;
  window[t + 3] = i < n ? x[i] : 0.0f;
  if (t < 3) {
    window[t] = i >= 3 ? x[i - 3] : 0.0f;
    window[t + 131] = i + 128 < n ? x[i + 128] : 0.0f;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 7; k++) sum += window[t + k];
  if (i < n) y[i] = sum;
}

struct Point { float x, y, z, mass; };

// Of each 16-byte record only two fields are read.
__global__ void moments(const Point* points, float* out) {
  __shared__ Point held[128];
  int t = threadIdx.x;
  held[t] = points[blockIdx.x * 128 + t];
  __syncthreads();
  out[blockIdx.x * 128 + t] = held[127 - t].x * held[127 - t].mass + held[t ^ 64].y * held[t ^ 64].z;
}

__global__ void prefix_sums(const int* x, int* y) {
  __shared__ int sums[256];
  int t = threadIdx.x;
  sums[t] = x[blockIdx.x * 256 + t];
  for (int distance = 1; distance < 256; distance *= 2) {
    __syncthreads();
    int earlier = t >= distance ? sums[t - distance] : 0;
    __syncthreads();
    sums[t] += earlier;
  }
  y[blockIdx.x * 256 + t] = sums[t];
}

__global__ void histogram(const unsigned char* x, int* counts, int n) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&bins[x[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

// Each lane's loop has a length of its own, and its indices are data.
__global__ void table_walk(const double* table, const int* starts, double* out) {
  __shared__ double held[256];
  int t = threadIdx.x;
  held[t] = table[t];
  held[t + 128] = table[t + 128];
  __syncthreads();
  int start = starts[blockIdx.x * 128 + t];
  double sum = 0;
#pragma unroll 1
  for (int k = 0; k <= start % 5; k++) sum += held[(start + 17 * k) % 256];
  out[blockIdx.x * 128 + t] = sum;
}

// Each thread has a 4 x 4 piece of the result, and ptxas merges the loads of its rows and columns.
__global__ void register_product(const float* a, const float* b, float* c, int n) {
  __shared__ float left[8][64], right[8][64];
  int t = threadIdx.x, x = t % 16 * 4, y = t / 16 * 4;
  float sums[4][4] = {};
  for (int k = 0; k < n; k += 8) {
    for (int i = t; i < 512; i += 256) {
      left[i % 8][i / 8] = a[(blockIdx.y * 64 + i / 8) * n + k + i % 8];
      right[i / 64][i % 64] = b[(k + i / 64) * n + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
    for (int j = 0; j < 8; j++)
      for (int r = 0; r < 4; r++)
        for (int s = 0; s < 4; s++) sums[r][s] += left[j][y + r] * right[j][x + s];
    __syncthreads();
  }
  for (int r = 0; r < 4; r++)
    for (int s = 0; s < 4; s++) c[(blockIdx.y * 64 + y + r) * n + blockIdx.x * 64 + x + s] = sums[r][s];
}

// A loop of a length that only the launch knows, which both compilers unroll.
__global__ void convolve(const float* x, const float* taps, float* y, int count) {
  __shared__ float weights[64], window[128 + 64];
  int t = threadIdx.x;
  if (t < count) weights[t] = taps[t];
  for (int i = t; i < 128 + count - 1; i += 128) window[i] = x[blockIdx.x * 128 + i];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < count; k++) sum += weights[k] * window[t + k];
  y[blockIdx.x * 128 + t] = sum;
}

// The two sides of its branch make the same accesses, in another order.
__global__ void sort_block(float* x) {
  __shared__ float keys[256];
  int t = threadIdx.x;
  keys[t] = x[blockIdx.x * 256 + t];
  keys[t + 128] = x[blockIdx.x * 256 + t + 128];
  for (int size = 2; size <= 256; size *= 2)
    for (int distance = size / 2; distance > 0; distance /= 2) {
      __syncthreads();
      int low = 2 * t - (t & (distance - 1)), high = low + distance;
      float first = keys[low], second = keys[high];
      if ((first > second) == ((low & size) == 0)) {
        keys[low] = second;
        keys[high] = first;
      }
    }
  __syncthreads();
  x[blockIdx.x * 256 + t] = keys[t];
  x[blockIdx.x * 256 + t + 128] = keys[t + 128];
}
