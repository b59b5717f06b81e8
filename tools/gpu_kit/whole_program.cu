// What neither the self-test nor `make test-gpu` reaches: a ported ELF file under nvcc's own runtime.
// The argument picks one check, as a fault spoils the context. steps.py names them.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

__constant__ int factor;
__device__ int result;
__global__ void symbols() { result = factor * 7; }

__global__ void grid(int* p) {
  if (!threadIdx.x) atomicAdd(p + 1, 1);
  cooperative_groups::this_grid().sync();
  if (!blockIdx.x && !threadIdx.x) p[0] = p[1];
}

__global__ void big(int* p, int n) {
  extern __shared__ int s[];
  s[n - 1 - threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (!threadIdx.x) p[0] = s[n - 43];
}

__global__ void texture(int* p, cudaTextureObject_t t) { p[0] = tex1Dfetch<int>(t, 128); }

__global__ void heap(int* p) {
  volatile int* q = (int*)malloc(64);
  q[3] = 42;
  p[0] = q[3];
  free((void*)q);
}

__global__ void asserts(int* p) { assert(p[0] == 1); }

int main(int, char** arguments) {
  const int bytes = 4096, most_shared = 99 << 10;
  int check = atoi(arguments[1]), *p = nullptr, got = 0;
  cudaMalloc(&p, bytes);
  cudaMemset(p, 0, bytes);
  if (check == 0) {
    int six = 6;
    cudaMemcpyToSymbol(factor, &six, 4);
    symbols<<<1, 1>>>();
    cudaMemcpyFromSymbol(&got, result, 4);
  }
  if (check == 1) {
    void* values[] = {&p};
    cudaLaunchCooperativeKernel((void*)grid, 42, 64, values);
  }
  if (check == 2) {
    cudaFuncSetAttribute(big, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared);
    big<<<1, 64, most_shared>>>(p, most_shared / 4);
  }
  if (check == 3) {
    int texel = 42;
    cudaMemcpy(p + 128, &texel, 4, cudaMemcpyHostToDevice);
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear.devPtr = p;
    resource.res.linear.desc = cudaCreateChannelDesc<int>();
    resource.res.linear.sizeInBytes = bytes;
    cudaTextureDesc sampling{};
    cudaTextureObject_t object = 0;
    cudaCreateTextureObject(&object, &resource, &sampling, nullptr);
    texture<<<1, 1>>>(p, object);
  }
  if (check == 4) heap<<<1, 1>>>(p);
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, symbols);
  if (check == 5) asserts<<<1, 1>>>(p);

  cudaError_t error = cudaGetLastError();
  if (!error) error = cudaDeviceSynchronize();
  if (check && !error) cudaMemcpy(&got, p, 4, cudaMemcpyDeviceToHost);
  printf("%s, got %d, ptxVersion %d, binaryVersion %d\n", cudaGetErrorName(error), got, attributes.ptxVersion,
         attributes.binaryVersion);
  return !(check == 5 ? error == cudaErrorAssert : !error && got == 42);
}
