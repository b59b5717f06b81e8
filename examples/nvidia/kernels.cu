// After a change, run `make selftest-kernels`: the self-test compiles these too.
#include "device.h"

KERNEL saxpy(int n, float a, const float* x, float* y) {
  int i = global_index();
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL add_vectors(int n, const float4* __restrict__ a, const float4* __restrict__ b, float4* __restrict__ sum) {
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) {
    float4 p = a[i], q = b[i];
    sum[i] = {p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w};
  }
}

KERNEL reduction(int n, const int* x, int* total) {
  extern __shared__ int partial[];
  int t = threadIdx.x, i = global_index();
  partial[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int step = blockDim.x / 2; step >= 32; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    __syncthreads();
  }
  if (t < 32) {
    int sum = partial[t];
    for (int by = 16; by; by /= 2) sum += shuffle_down(sum, by);
    if (t == 0) atomicAdd(total, sum);
  }
}

// Running sums within each block.
KERNEL scan(const int* x, int* sums) {
  __shared__ int of_warp[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = x[global_index()];
  for (int by = 1; by < 32; by *= 2) {
    int below = shuffle_up(sum, by);
    if (lane >= by) sum += below;
  }
  if (lane == 31) of_warp[warp] = sum;
  __syncthreads();
  for (int w = 0; w < warp; w++) sum += of_warp[w];
  sums[global_index()] = sum;
}

KERNEL histogram(int n, const unsigned char* bytes, int* counts) {
  __shared__ int own[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[bytes[i]], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], own[bin]);
}

// Blocks of 16 by 16, here and in the next two.
KERNEL transpose(int rows, int columns, const float* from, float* to) {
  __shared__ float tile[16][17];
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < columns && y < rows) tile[threadIdx.y][threadIdx.x] = from[y * columns + x];
  __syncthreads();
  x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
  if (x < rows && y < columns) to[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL matmul(int n, const float* a, const float* b, float* c) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

struct Stencil { int width, height; float centre, side; };
KERNEL stencil(Stencil s, const float* __restrict__ from, float* __restrict__ to) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, i = y * s.width + x;
  if (x < 1 || y < 1 || x >= s.width - 1 || y >= s.height - 1) return;
  to[i] = s.centre * from[i] + s.side * (from[i - 1] + from[i + 1] + from[i - s.width] + from[i + s.width]);
}

// A warp for each row.
KERNEL softmax(int columns, const float* x, float* y) {
  x += blockIdx.x * columns, y += blockIdx.x * columns;
  float top = -__builtin_inff(), sum = 0;
  for (int i = threadIdx.x; i < columns; i += 32) top = __builtin_fmaxf(top, x[i]);
  for (int lanes = 16; lanes; lanes /= 2) top = __builtin_fmaxf(top, shuffle_xor(top, lanes));
  for (int i = threadIdx.x; i < columns; i += 32) sum += y[i] = __nvvm_ex2_approx_f((x[i] - top) * 1.44269504f);
  for (int lanes = 16; lanes; lanes /= 2) sum += shuffle_xor(sum, lanes);
  for (int i = threadIdx.x; i < columns; i += 32) y[i] /= sum;
}

KERNEL hash64(const u64* keys, u64 buckets, u64* hashes) {
  u64 h = keys[global_index()] + 0x9e3779b97f4a7c15;
  h = (h ^ h >> 30) * 0xbf58476d1ce4e5b9;
  h = (h ^ h >> 27) * 0x94d049bb133111eb;
  h ^= h >> (h & 31) + 17;
  hashes[global_index()] = h % buckets;
}

KERNEL collatz(const u32* starts, int* steps) {
  int count = 0;
  for (u64 n = starts[global_index()]; n != 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
  steps[global_index()] = count;
}

KERNEL gcd(const int* a, const int* b, int* divisors) {
  int x = a[global_index()], y = b[global_index()];
  while (y) {
    int rest = x % y;
    x = y, y = rest;
  }
  divisors[global_index()] = x < 0 ? -x : x;
}

// 80 live values, where blocks of 1,024 threads leave 64 registers.
KERNEL __launch_bounds__(1024) spills(int rounds, u32* state) {
  u32 s[80];
  state += global_index() * 80;
#pragma unroll
  for (int k = 0; k < 80; k++) s[k] = state[k];
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int k = 0; k < 80; k++) s[k] = s[k] * 33 + (s[(k + 7) % 80] >> 3);
  }
#pragma unroll
  for (int k = 0; k < 80; k++) state[k] = s[k];
}

// An array with a variable index lives in local memory.
KERNEL sort_rows(int* rows) {
  int sorted[12];
  rows += global_index() * 12;
#pragma unroll 1
  for (int n = 0; n < 12; n++) {
    int next = rows[n], at = n;
    for (; at && sorted[at - 1] > next; at--) sorted[at] = sorted[at - 1];
    sorted[at] = next;
  }
  for (int n = 0; n < 12; n++) rows[n] = sorted[n];
}

// Each warp moves its positive values to the front.
KERNEL compact(const int* x, int* kept) {
  int lane = threadIdx.x % 32, value = x[global_index()];
  u32 positive = ballot(value > 0);
  if (value > 0) kept[global_index() - lane + __builtin_popcount(positive & (1u << lane) - 1)] = value;
}

KERNEL normalize(double* x, double* y) {
  int i = global_index();
  double length = __builtin_sqrt(x[i] * x[i] + y[i] * y[i]);
  x[i] /= length, y[i] /= length;
}

KERNEL half_axpy(float a, const __fp16* x, __fp16* y) {
  int i = global_index();
  y[i] = a * x[i] + y[i];
}

KERNEL weigh_bins(const int* bins, const float* weights, float* sums) {
  __shared__ float own[16];
  if (threadIdx.x < 16) own[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&own[bins[global_index()]], weights[global_index()]);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&sums[threadIdx.x], own[threadIdx.x]);
}

KERNEL texture(u64 image, float level, const float* x, const float* y, float* colours) {
  int i = global_index();
  Texel fine = tex2DLod(image, x[i], y[i], 0), coarse = tex2DLod(image, x[i], y[i], level);
  colours[i] = fine.x + 2 * fine.y + 3 * fine.z + 4 * fine.w - coarse.y;
}
