// A switch in a linked function. The linker copies its table among the literals of both kernels.
__device__ __noinline__ double step(double x, int how, const double* v) {
  switch (how) {
    case 0: return x * v[1] + 1.37;
    case 1: return x / v[2];
    case 2: return sqrt(x) * 2.71;
    case 3: return x * x - v[3];
    case 4: return x * v[5] - v[7] * 3.14;
    case 5: return v[9] - x * 0.577;
    case 6: return v[11] * v[13] + x;
  }
  return x;
}
extern "C" __global__ void once(double* v) { v[threadIdx.x + 32] = step(v[threadIdx.x], threadIdx.x % 8, v); }
extern "C" __global__ void again(double* v) { v[threadIdx.x + 32] = step(v[threadIdx.x] * 1.41, threadIdx.x / 4, v) + 0.3; }
