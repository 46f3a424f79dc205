// Small kernels in which ptxas has room to change the accesses. Each runs in blocks of 128 threads.
#define FILL(s, count) \
  for (int i = threadIdx.x; i < count; i += 128) s[i] = x[i]; \
  __syncthreads()
#define OUT y[blockIdx.x * 128 + threadIdx.x]

__global__ void either_side(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  int t = threadIdx.x;
  if (t % 3 == 0) OUT = s[t * 8] + 1.0f;
  else OUT = s[t * 2 + 1] * s[t];
}

__global__ void chosen_load(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  int t = threadIdx.x;
  float sum = 0;
  for (int k = -2; k <= 2; k++) sum += (t % 16 + k >= 0 && t % 16 + k < 12) ? s[(t + k) * 4] : 0.0f;
  OUT = sum;
}

__device__ __noinline__ float either_space(const float* p, int i) { return p[i] + p[i + 1]; }

__global__ void generic_pointer(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  OUT = either_space(n > 3 ? s : x, threadIdx.x * 4) + either_space(x, threadIdx.x * 2);
}

__global__ void narrow_fields(const float* x, float* y, int n) {
  __shared__ unsigned char bytes[1024];
  __shared__ short halves[1024];
  int t = threadIdx.x;
  for (int k = 0; k < 8; k++) {
    bytes[t * 8 + k] = 100 + 100 * x[t + k];
    halves[t * 8 + k] = 1000 * x[t + k];
  }
  __syncthreads();
  int u = (127 - t) * 8;
  OUT = bytes[u] * bytes[u + 1] + bytes[u + 2] * bytes[u + 5] + halves[u + 1] * halves[u + 2] + halves[u + 3];
}

__global__ void three_of_four(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  int t = threadIdx.x;
  OUT = s[t * 8 + 1] * s[t * 8 + 2] + s[t * 8 + 3] + s[t * 8 + 4] * s[t * 8 + 5] + s[t * 3] * s[t * 3 + 1];
}

__global__ void part_of_a_vector(const float* x, float* y, int n) {
  __shared__ float4 s[256];
  const float4* wide = (const float4*)x;
  int t = threadIdx.x;
  s[t] = wide[t];
  s[t + 128] = wide[t + 128];
  __syncthreads();
  float4 a = s[t * 2], b = s[255 - t], c = wide[t * 2];
  OUT = a.x * a.z + b.z * b.w + c.y * c.w;
}

__global__ void bodies(const float* x, float* y, int n) {
  __shared__ float4 s[128];
  s[threadIdx.x] = ((const float4*)x)[threadIdx.x];
  __syncthreads();
  float own = x[threadIdx.x], pull = 0;
  for (int j = 0; j < n; j++) pull += s[j].w * (s[j].x - own) + s[j].y * s[j].z;
  OUT = pull;
}

__global__ void row_of_unknown_length(const float* x, float* y, int n) {
  __shared__ float s[16][64];
  FILL((&s[0][0]), 1024);
  float sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++)
    for (int k = 0; k < n; k++) sum += s[threadIdx.x % 16][k] * pass;
  OUT = sum;
}

__global__ void early_exits(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  int t = threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; k++) {
    float value = s[(t * 6 + k) % 1024];
    if (value > 0.9f) break;
    if (value < 0) continue;
    sum += value * x[t + k * 3];
  }
  OUT = sum + s[t * 4];
}

__global__ void by_case(const float* x, float* y, int n) {
  __shared__ float s[1024];
  FILL(s, 1024);
  int t = threadIdx.x;
  float value;
  switch (t % 4) {
    case 0: value = s[t * 8]; break;
    case 1: value = s[t] + x[t * 4]; break;
    case 2: value = sinf(s[t * 2]); break;
    default: value = 0;
  }
  OUT = value + s[t * 2];
}

__global__ void last_warp(const float* x, float* y, int n) {
  __shared__ float s[128];
  FILL(s, 128);
  int t = threadIdx.x;
  if (t < 64) s[t] += s[t + 64];
  __syncthreads();
  if (t < 32) {
    volatile float* v = s;
    for (int half = 32; half > 0; half /= 2) {
      float sum = v[t] + v[t + half];
      __syncwarp();
      v[t] = sum;
      __syncwarp();
    }
  }
  __syncthreads();
  OUT = s[0];
}

__global__ void blur(const float* x, float* y, int n) {
  __shared__ float s[10][18];
  FILL((&s[0][0]), 180);
  int row = threadIdx.x / 16, column = threadIdx.x % 16;
  float sum = 0;
  for (int r = 0; r < 3; r++)
    for (int c = 0; c < 3; c++) sum += s[row + r][column + c] * (r + 2 * c + 1);
  OUT = sum;
}

__global__ void read_twice(const float* x, float* y, int n) {
  __shared__ float s[1024];
  int t = threadIdx.x;
  s[t * 8] = x[t];
  s[t * 8 + 1] = 2 * s[t * 8];
  for (int k = 0; k < n; k++) s[t * 8 + 1] += x[k];
  __syncthreads();
  OUT = s[(t ^ 1) * 8] + s[(t ^ 1) * 8 + 1];
}

__global__ void offset_rows(const float* x, float* y, int n) {
  __shared__ float s[32][34];
  __shared__ float odd[3], after[32][16];
  FILL((&s[0][0]), 32 * 34);
  if (threadIdx.x < 3) odd[threadIdx.x] = 1;
  FILL((&after[0][0]), 512);
  float sum = odd[n % 3];
  for (int k = 0; k < 16; k++) sum += s[threadIdx.x % 32][k] * after[threadIdx.x / 4][k];
  OUT = sum;
}

__global__ void counted(const float* x, float* y, int n) {
  __shared__ int totals[128];
  int t = threadIdx.x;
  totals[t] = 0;
  __syncthreads();
  atomicAdd(&totals[t % 8 * 16], t);
  atomicMax(&totals[t / 4 * 2 + 1], t);
  __syncthreads();
  OUT = totals[t];
}

__global__ void dynamic_halves(const float* x, float* y, int n) {
  extern __shared__ float s[];
  float* second = s + 16 * (n / 4);
  FILL(s, 1024);
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += s[threadIdx.x / 8 * 16 + k] * second[k * 8 + threadIdx.x % 8];
  OUT = sum;
}
