// A CUDA program as users write them. Its arguments name the parts to run; each checks what CUDA's manuals promise.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cstring>
#include <cuda_occupancy.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
  if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(9)
#define GIVES(status, call) CHECK((call) == status && cudaGetLastError() == status && !cudaPeekAtLastError())
#define OK(call) GIVES(cudaSuccess, call)

__constant__ int factor = 2;
__device__ int total;
__managed__ int shared_total = 5;
__device__ __noinline__ int twice(int x) { return 2 * x + factor * blockDim.x; }
__device__ __noinline__ int thrice(int x) { return 3 * x; }
__device__ int (*table[])(int) = {twice, thrice};

__global__ void scale(int* p, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) p[i] = p[i] * factor + 1;
}
__global__ void count() { atomicAdd(&total, factor), atomicAdd(&shared_total, 1); }
__global__ void through(int* p) { p[threadIdx.x] = table[threadIdx.x & 1](7); }
__global__ void greet(int n) { printf("thread %d of %s\n", threadIdx.x + n, "the card"); }
__global__ void insist(int n) { assert(threadIdx.x != n); }
__global__ void fetch(float* p, cudaTextureObject_t t) { p[threadIdx.x] = tex1Dfetch<float2>(t, threadIdx.x).y; }
__global__ void keep(int** p) { *(*p = (int*)malloc(9 << 20)) = 42; }
__global__ void take(int** p) { int* kept = *p; *(long*)p = *kept; free(kept); }
__global__ void __launch_bounds__(256) big(int* p, int n) {
  extern __shared__ int s[];
  s[n - 1 - threadIdx.x] = threadIdx.x;
  __syncthreads();
  *p = s[n - 43];
}
__global__ void together(int* p) {
  if (!threadIdx.x) atomicAdd(p + 1, 1);
  cooperative_groups::this_grid().sync();
  p[0] = p[1];
}

template <class T> T read(const T* p) {
  T value;
  OK(cudaMemcpy(&value, p, sizeof value, cudaMemcpyDefault));
  return value;
}

int* zeros(int n) {
  int* p;
  OK(cudaMalloc(&p, 4 * n));
  OK(cudaMemset(p, 0, 4 * n));
  return p;
}

void first() {
  int* p = zeros(100);
  scale<<<4, 32>>>(p, 100);
  if (cudaError_t error = cudaGetLastError()) puts(cudaGetErrorString(error)), exit(7);
  scale<<<4, 32>>>(p, 100);
  printf("%d\n", read(p + 99));
}

void memory() {
  size_t before, after, all;
  int *p, *pinned, *managed, *mapped, plain[40000] = {};
  OK(cudaMemGetInfo(&before, &all));
  p = zeros(1000);
  OK(cudaMemGetInfo(&after, &all));
  CHECK(after <= before - 4000 && (size_t)p % 256 == 0);
  GIVES(cudaErrorInvalidValue, cudaMemcpy(plain, p + 1, 4000, cudaMemcpyDeviceToHost));
  GIVES(cudaErrorInvalidValue, cudaMemcpy(p, (void*)8, 4, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidValue, cudaMemset(plain, 0, 4));
  GIVES(cudaErrorInvalidMemcpyDirection, cudaMemcpy(p, plain, 4, (cudaMemcpyKind)9));
  GIVES(cudaErrorInvalidValue, cudaFree(p + 1));
  OK(cudaFree(p));
  GIVES(cudaErrorInvalidValue, cudaFree(p));
  GIVES(cudaErrorMemoryAllocation, cudaMalloc(&p, all + 1));
  OK(cudaMemGetInfo(&after, &all));
  CHECK(after == before);

  OK(cudaMallocHost(&pinned, sizeof plain));
  OK(cudaMallocManaged(&managed, sizeof plain));
  OK(cudaHostRegister(plain, sizeof plain, cudaHostRegisterMapped));
  GIVES(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(plain + 1, 4, 0));
  OK(cudaHostGetDevicePointer(&mapped, plain, 0));
  int *hosts[] = {pinned, managed, plain}, *devices[] = {pinned, managed, mapped};
  for (int kind = 0; kind < 3; kind++) {
    for (int round = 1; round < 3; round++) {
      hosts[kind][39990] = round, hosts[kind][39999] = -1;
      scale<<<1, 32>>>(devices[kind] + 39990, 9);
      OK(cudaDeviceSynchronize());
      CHECK(hosts[kind][39990] == 2 * round + 1 && hosts[kind][39999] == -1);
    }
    cudaPointerAttributes is;
    OK(cudaPointerGetAttributes(&is, hosts[kind] + 3));
    CHECK(is.type == (kind == 1 ? cudaMemoryTypeManaged : cudaMemoryTypeHost));
    CHECK(is.hostPointer == hosts[kind] + 3 && is.devicePointer == devices[kind] + 3);
  }
  GIVES(cudaErrorInvalidValue, cudaFree(pinned));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(managed));
  OK(cudaHostUnregister(plain));
  GIVES(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(plain));

  cudaPitchedPtr box;
  char cube[2][3][4] = {};
  OK(cudaMalloc3D(&box, {4, 3, 2}));
  OK(cudaMemset3D(box, 1, {4, 3, 2}));
  OK(cudaMemcpy2D((char*)box.ptr + 4 * box.pitch, box.pitch, "ab.cd", 3, 2, 2, cudaMemcpyHostToDevice));
  cudaMemcpy3DParms copy = {.srcPtr = box, .dstPtr = {cube, 4, 4, 3}, .extent = {4, 3, 2}, .kind = cudaMemcpyDefault};
  OK(cudaMemcpy3D(&copy));
  CHECK(!memcmp(cube[1], "\1\1\1\1ab\1\1cd\1\1", 12));

  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  OK(cudaMallocAsync(&p, 8, 0));
  keep<<<1, 1>>>((int**)p);
  take<<<1, 1>>>((int**)p);
  CHECK(read(p) == 42);
  OK(cudaFreeAsync(p, 0));
}

void variables() {
  int value = 6, *address, *p = zeros(2);
  through<<<1, 2>>>(p);
  CHECK(read(p) == 18 && read(p + 1) == 21);
  OK(cudaMemcpyToSymbol(factor, &value, 4));
  GIVES(cudaErrorInvalidValue, cudaMemcpyToSymbol(factor, &value, 4, 1));
  GIVES(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(value, &value, 4));
  shared_total *= 2;
  count<<<2, 5>>>();
  OK(cudaMemcpyFromSymbol(&value, total, 4));
  OK(cudaGetSymbolAddress((void**)&address, total));
  CHECK(value == 60 && read(address) == 60 && shared_total == 20);
  value = 2;
  OK(cudaMemcpyToSymbol(factor, &value, 4));
}

void streams() {
  cudaStream_t stream;
  cudaEvent_t start, end;
  float time = -1;
  int *p = zeros(1), seen[2] = {};
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  OK(cudaEventRecord(start, stream));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&time, start, end));
  scale<<<1, 1, 0, stream>>>(p, 1);
  OK(cudaMemcpyAsync(seen, p, 4, cudaMemcpyDeviceToHost, stream));
  OK(cudaLaunchHostFunc(stream, [](void* seen) { ((int*)seen)[1] = *(int*)seen + 1; }, seen));
  OK(cudaEventRecord(end, stream));
  OK(cudaEventSynchronize(end));
  OK(cudaEventElapsedTime(&time, start, end));
  CHECK(time > 0 && seen[1] == 2);
  OK(cudaStreamDestroy(stream));
  GIVES(cudaErrorInvalidResourceHandle, cudaStreamQuery(stream));
}

void launches() {
  int *p = zeros(2), most, resident;
  cudaDeviceProp card;
  cudaFuncAttributes has;
  OK(cudaGetDeviceProperties(&card, 0));
  GIVES(cudaErrorInvalidDevice, cudaSetDevice(1));
  scale<<<1, 1025>>>(p, 0);
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  most = card.sharedMemPerBlockOptin;
  big<<<1, 64, most>>>(p, most / 4);
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
  GIVES(cudaErrorInvalidValue, cudaFuncSetAttribute(big, cudaFuncAttributeMaxDynamicSharedMemorySize, most + 1));
  OK(cudaFuncSetAttribute(big, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  cudaLaunchConfig_t configuration = {1, 64, (size_t)most};
  OK(cudaLaunchKernelEx(&configuration, big, p, most / 4));
  CHECK(read(p) == 42);
  OK(cudaFuncGetAttributes(&has, big));
  CHECK(has.maxThreadsPerBlock == 256 && has.ptxVersion == 86 && has.maxDynamicSharedSizeBytes == most);
  CHECK(has.binaryVersion == 10 * card.major + card.minor);

  for (int threads : {1, 33, 200, 256})
    for (int bytes : {0, 5000, 30000, most}) {  // beside NVIDIA's own calculator
      cudaOccDeviceProp device = card;
      cudaOccFuncAttributes function = has;
      cudaOccDeviceState state;
      cudaOccResult expected;
      CHECK(!cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &device, &function, &state, threads, bytes));
      OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, big, threads, bytes));
      CHECK(resident == expected.activeBlocksPerMultiprocessor);
    }

  void* arguments[] = {&p};
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, together, 512, 0));
  resident *= card.multiProcessorCount;
  GIVES(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel(together, resident + 1, 512, arguments));
  OK(cudaLaunchCooperativeKernel(together, resident, 512, arguments));
  CHECK(read(p) == resident);
}

void textures() {
  float texels[] = {1, 2, 3, 4}, *p = (float*)zeros(4), *out = (float*)zeros(3);
  OK(cudaMemcpy(p, texels, sizeof texels, cudaMemcpyHostToDevice));
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {p, cudaCreateChannelDesc<float2>(), sizeof texels};
  cudaTextureDesc sampling = {};
  cudaTextureObject_t object;
  OK(cudaCreateTextureObject(&object, &resource, &sampling, nullptr));
  fetch<<<1, 3>>>(out, object);
  CHECK(read(out) == 2 && read(out + 1) == 4 && read(out + 2) == 0);
  OK(cudaDestroyTextureObject(object));
}

void* work(void*) {
  CHECK(!cudaPeekAtLastError());
  int* p = zeros(1);
  for (int i = 0; i < 5; i++) scale<<<1, 1>>>(p, 1);
  CHECK(read(p) == 31);
  return nullptr;
}

void threads() {
  pthread_t workers[4];
  cudaSetDevice(3);  // each thread has its own last error
  for (pthread_t& each : workers) pthread_create(&each, nullptr, work, nullptr);
  for (pthread_t each : workers) pthread_join(each, nullptr);
  CHECK(cudaGetLastError() == cudaErrorInvalidDevice);
}

void children() {
  int status;
  if (!fork()) work(nullptr), _exit(0);
  CHECK(wait(&status) > 0 && !status);
  work(nullptr);
  if (!fork()) _exit(cudaFree(nullptr) != cudaErrorInitializationError);
  CHECK(wait(&status) > 0 && !status);
}

void printing() {
  puts("before");
  greet<<<1, 2>>>(10);
  OK(cudaDeviceSynchronize());
  puts("after");
}

void lacking() { GIVES(cudaErrorNotSupported, cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal)); }

void spoilt(cudaError_t error) {
  CHECK(!cudaGetLastError() && cudaStreamSynchronize(0) == error && cudaPeekAtLastError() == error);
  CHECK(cudaDeviceSynchronize() == error && cudaFree(nullptr) == error);
  puts(cudaGetErrorString(error));
  cudaDeviceReset(), cudaGetLastError();
  work(nullptr);
}

void faults() {
  scale<<<1, 32>>>(zeros(31), 32);
  spoilt(cudaErrorIllegalAddress);
  scale<<<1, 1>>>((int*)((char*)zeros(2) + 1), 1);
  spoilt(cudaErrorMisalignedAddress);
  insist<<<1, 8>>>(5);
  spoilt(cudaErrorAssert);
}

int main(int count, char** names) {
#define PART(name) \
  if (!strcmp(names[at], #name)) name(), parts++;
  int parts = 0;
  for (int at = 1; at < count; at++) {
    PART(first) PART(memory) PART(variables) PART(streams) PART(launches) PART(textures) PART(threads) PART(children)
    PART(printing) PART(lacking) PART(faults)
  }
  CHECK(parts == count - 1);
}
