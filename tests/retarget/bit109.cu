// A barrier and a join that must wait long for what comes before them.
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void gemm(float* c, const half* a, int n) {
  __shared__ __align__(32) half s[256];
  fragment<accumulator,16,16,16,float> acc; fill_fragment(acc, 0.f);
  fragment<matrix_a,16,16,16,half,row_major> fa; fragment<matrix_b,16,16,16,half,col_major> fb;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    ((uint4*)s)[threadIdx.x] = ((const uint4*)a)[i * 32 + threadIdx.x];
    __syncthreads();
    load_matrix_sync(fa, s, 16); load_matrix_sync(fb, s, 16); mma_sync(acc, fa, fb, acc);
    __syncthreads();
  }
  store_matrix_sync(c, acc, 16, mem_row_major);
}
extern "C" __global__ void join(double* o, int* q) {
  double v = o[threadIdx.x];
  o[threadIdx.x] = exp(v) + v;
}
