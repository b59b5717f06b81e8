// A generic pointer used as a shared address without cvta.
extern "C" __global__ void lds(int* out) {
  __shared__ int tile[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) tile[i] = i;
  __syncthreads();
  int v;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(v) : "l"(&tile[threadIdx.x]));
  out[threadIdx.x] = v;                       // expected 0..31
}
extern "C" __global__ void cpasync(int* out, const int* in) {
  __shared__ __align__(16) int tile[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) tile[i] = -1;
  __syncthreads();
  unsigned to = (unsigned)(size_t)&tile[4 * threadIdx.x];
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(to), "l"(in + 4 * threadIdx.x));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];       // expected in[0..31]
}
// The 24 bits cut out by hand, so nothing depends on what sm_8x does with the top byte.
extern "C" __global__ void masked(int* out) {
  __shared__ __align__(128) int tile[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) tile[i] = i;
  __syncthreads();
  unsigned a = ((unsigned)(size_t)&tile[threadIdx.x] & 0xffffff) ^ ((threadIdx.x & 8) << 1);
  int v;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(v) : "r"(a));
  out[threadIdx.x] = v;                       // expected 0..7 first
}
