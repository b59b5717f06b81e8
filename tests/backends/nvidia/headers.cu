// Kernels on CUDA's own headers. Each takes integers, floats and a small number, in blocks of 64 threads.
#include <assert.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>

namespace cg = cooperative_groups;
#define TEST(name) extern "C" __global__ void name(int* a, float* f, int n)
#define I (blockIdx.x * 64 + threadIdx.x)

TEST(block_sync) {
  __shared__ int s[64];
  s[threadIdx.x] = a[I];
  cg::this_thread_block().sync();
  a[I] = s[63 - threadIdx.x];
}

TEST(tiles) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  f[I] = cg::reduce(tile, f[I], cg::greater<float>()) + tile.shfl_xor(f[I], 3);
  a[I] = cg::reduce(tile, a[I], cg::plus<int>()) ^ cg::inclusive_scan(tile, a[I]) ^ tile.match_all(a[I] > 0, n);
}

TEST(coalesced) {
  if (a[I] & 1) {
    auto group = cg::coalesced_threads();
    a[I] = group.shfl(a[I], group.size() / 2) + group.shfl_down(a[I], 2) + cg::reduce(group, a[I], cg::less<int>());
  }
}

TEST(partitions) {
  auto part = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), a[I] & 3);
  a[I] = cg::reduce(part, a[I], cg::bit_xor<int>()) + part.thread_rank();
}

TEST(both_sides) {
  auto part = cg::binary_partition(cg::tiled_partition<32>(cg::this_thread_block()), a[I] & 1);
  if (a[I] & 1) a[I] = cg::reduce(part, a[I], cg::plus<int>()) + part.all(f[I] > -60);
  else a[I + 128] = cg::reduce(part, a[I] / 3, cg::plus<int>()) - part.all(f[I] < 60);
}

TEST(grid_sync) {
  auto grid = cg::this_grid();
  for (int round = 0; round < n; round++) {
    int other = a[127 - grid.thread_rank()];
    grid.sync();
    a[I] = 3 * other + round;
    grid.sync();
  }
}

TEST(caching) { f[I] = __ldg(f + 128 + I) + __half2float(__ldcs((__half*)a + I)) + __ldcg(f + 256 + I); }

TEST(half_atomics) {
  __half* own = (__half*)(a + I / 2);
  own[I % 2] = f[I];
  __syncthreads();
  atomicAdd(own + I % 2, __float2half(n));
  atomicAdd((__nv_bfloat162*)(a + 128) + I, __floats2bfloat162_rn(1, 2));
}

TEST(printing) {
  int kept[20];
  bool is_odd = a[I] & 1;
  for (int k = 0; k < 20; k++) kept[k] = a[128 + I + k];
  if (f[I] > 30) a[I] = printf("%d %s %.3f %llx\n", I, is_odd ? "odd" : "even", f[I], 1ull << n + 40);
  for (int k = 0; k < 20; k++) a[I] = is_odd ? a[I] * 3 + kept[k] : a[I] ^ kept[k];
  assert(n < 100);
}

TEST(heap) {
  int* own = (int*)malloc(4 * n);
  for (int k = 0; k < n; k++) ((volatile int*)own)[k] = a[I] + k;
  a[I] = ((volatile int*)own)[I % n];
  free(own);
}
