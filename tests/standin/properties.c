// Built against each CUDA's headers: every field lies where they say, and agrees with its attribute.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  struct { struct cudaDeviceProp p; char guard[400]; } filled;
  int value, version;
  memset(&filled, 1, sizeof filled);
  if (cudaGetDeviceProperties(&filled.p, 0) || memchr(filled.guard, 0, sizeof filled.guard)) return 1;
#define SAME(field, name) \
  if (cudaDeviceGetAttribute(&value, cudaDevAttr##name, 0) || !value || value != filled.p.field) puts(#field);
  SAME(maxThreadsPerBlock, MaxThreadsPerBlock) SAME(maxThreadsDim[2], MaxBlockDimZ) SAME(maxGridSize[0], MaxGridDimX)
  SAME(sharedMemPerBlock, MaxSharedMemoryPerBlock) SAME(totalConstMem, TotalConstantMemory) SAME(warpSize, WarpSize)
  SAME(memPitch, MaxPitch) SAME(regsPerBlock, MaxRegistersPerBlock) SAME(textureAlignment, TextureAlignment)
  SAME(multiProcessorCount, MultiProcessorCount) SAME(canMapHostMemory, CanMapHostMemory) SAME(l2CacheSize, L2CacheSize)
  SAME(memoryBusWidth, GlobalMemoryBusWidth) SAME(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor)
  SAME(unifiedAddressing, UnifiedAddressing) SAME(texturePitchAlignment, TexturePitchAlignment)
  SAME(streamPrioritiesSupported, StreamPrioritiesSupported) SAME(managedMemory, ManagedMemory)
  SAME(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor) SAME(cooperativeLaunch, CooperativeLaunch)
  SAME(regsPerMultiprocessor, MaxRegistersPerMultiprocessor) SAME(concurrentManagedAccess, ConcurrentManagedAccess)
  SAME(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin) SAME(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor)
  SAME(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock)
#if CUDART_VERSION < 13000
  SAME(clockRate, ClockRate) SAME(memoryClockRate, MemoryClockRate) SAME(maxTexture1DLinear, MaxTexture1DLinearWidth)
#endif
#if CUDART_VERSION >= 12000
  SAME(hostRegisterSupported, HostRegisterSupported) SAME(memoryPoolsSupported, MemoryPoolsSupported)
#endif
  cudaRuntimeGetVersion(&version);
  printf("CUDA %d, %d.%d, %zu GiB\n", version / 1000, filled.p.major, filled.p.minor, filled.p.totalGlobalMem >> 30);
}
