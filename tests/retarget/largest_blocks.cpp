// Prints the largest block that can be launched with 1 to 255 registers, on the compute capability argv[1].0.
#include <cstdio>
#include <cstdlib>
#include <cuda_occupancy.h>

int main(int, char** words) {
  cudaOccDeviceProp device;
  device.computeMajor = atoi(words[1]);
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = 1536;
  device.regsPerBlock = device.regsPerMultiprocessor = 65536;
  device.warpSize = 32;
  device.sharedMemPerBlock = device.sharedMemPerBlockOptin = 48 << 10;
  device.sharedMemPerMultiprocessor = 100 << 10;
  device.numSms = 1;
  cudaOccDeviceState state;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  for (kernel.numRegs = 1; kernel.numRegs < 256; kernel.numRegs++) {
    int threads = 1024;
    for (cudaOccResult result; threads; threads -= 32) {
      if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
      if (result.activeBlocksPerMultiprocessor) break;
    }
    printf("%d\n", threads);
  }
}
