// An atomic whose offset needs all 24 bits.
extern "C" __global__ void far(int* v, int back) {
  int* base = v - back + threadIdx.x;
  v[threadIdx.x + 32] = atomicAdd(base + 1500000, 5);
}
