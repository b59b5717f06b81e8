// Kernels as people write them. Each runs as two blocks of 64 threads, on seeded integers and floats.
#include "device.h"
#define TEST(name) KERNEL name(int* a, float* f, double* d, int n)
#define NOINLINE __device__ __attribute__((noinline))

struct Vec3 { float x, y, z; };
INLINE Vec3 operator+(Vec3 p, Vec3 q) { return {p.x + q.x, p.y + q.y, p.z + q.z}; }
INLINE Vec3 operator*(Vec3 p, float s) { return {p.x * s, p.y * s, p.z * s}; }
struct Ray { Vec3 origin, way; };
struct Hit { bool found; double distance; Vec3 point; short faces[3]; };
NOINLINE Hit trace(Ray ray, float radius) {
  float b = ray.origin.x * ray.way.x + ray.origin.y * ray.way.y, inside = b * b - radius;
  if (inside < 0) return {};
  float t = __builtin_sqrtf(inside) - b;
  return {true, t, ray.origin + ray.way * t, {1, short(t), 3}};
}
TEST(structures) {
  int i = global_index();
  Hit hit = trace(((Ray*)f)[i], a[i] & 1023);
  if (hit.found) ((Vec3*)f)[256 + i] = hit.point, d[i] = hit.distance + hit.faces[i % 3];
}

struct Rgb { unsigned char r, g, b; };
struct __attribute__((packed)) Record { char tag; int value; short extra; };
struct Bits { unsigned low : 5; int middle : 13; u64 high : 22; };
NOINLINE Rgb swapped(Rgb p) { return {p.b, p.r, (unsigned char)(p.g > 200 ? 255 : p.g + 55)}; }
TEST(odd_layouts) {
  int i = global_index();
  ((Rgb*)a)[i] = swapped(((Rgb*)a)[i]);
  Record& record = ((Record*)(a + 128))[i];
  record.value += record.tag * record.extra;
  Bits& bits = ((Bits*)(a + 512))[i];
  bits.middle -= bits.low, bits.high += bits.middle;
}

__constant__ float taps[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
__constant__ struct { char shift; double scale; short bias[3]; } settings = {3, 1.5, {-1, 2, -3}};
__device__ const int primes[6] = {2, 3, 5, 7, 11, 13};
NOINLINE float dot(const float* p, const float* q, int count) { return count ? p[0] * q[0] + p[count] * q[count] : 0; }
TEST(constant_data) {
  int i = global_index();
  float sum = 0;
  for (int k = 0; k < 5; k++) sum += taps[k] * f[i + k];
  d[i] = sum * settings.scale + settings.bias[i % 3] + dot(a[i] & 1 ? taps : f, taps, i & 3);
  a[i] = (a[i] >> settings.shift) % primes[i % 6] + "relower"[i % 7];
}

__device__ int arrived;
__device__ u64 seeds[128] = {1, 2, 3};
static __device__ float scratch[128];
TEST(device_data) {
  int i = global_index();
  scratch[i] = f[i], seeds[i] = seeds[i] * 6364136223846793005 + a[i];
  __syncthreads();
  f[i] = scratch[i ^ 1], a[i] = seeds[i ^ 2] >> 31;
  __nvvm_membar_gl();
  if (atomicAdd(&arrived, 1) == 127) a[128] = 7;
}

template <class T> INLINE T* dynamic(int bytes) {
  extern __shared__ __attribute__((aligned(16))) char room[];
  return (T*)(room + bytes);
}
KERNEL __launch_bounds__(64, 2) bitonic(int* a, float* f, double* d, int n) {
  __shared__ bool is_odd[64];
  int t = threadIdx.x, *keys = dynamic<int>(0);
  double* values = dynamic<double>(4 * blockDim.x);
  keys[t] = a[global_index()], values[t] = d[global_index()], is_odd[t] = keys[t] & 1;
  __syncthreads();
  for (u32 size = 2; size <= blockDim.x; size *= 2)
    for (u32 step = size / 2; step; step /= 2) {
      int other = t ^ step;
      if (other > t && (keys[t] > keys[other]) == !(t & size)) {
        int key = keys[t];
        double value = values[t];
        keys[t] = keys[other], values[t] = values[other], keys[other] = key, values[other] = value;
      }
      __syncthreads();
    }
  a[global_index()] = keys[t] + is_odd[63 - t], d[global_index()] = values[t];
}

TEST(switches) {
  int i = global_index(), stack[4] = {1, 2, 3, 4}, top = 0;
  for (u32 code = a[i]; code; code >>= 3) switch (code & 7) {
    case 0: continue;
    case 1: stack[top = top + 1 & 3] = i;  // falls through
    case 2: stack[top] *= 3; break;
    case 4: top = top - 1 & 3; break;
    case 5: if (stack[top] > 99) goto done; break;
    case 7: if (code == 7) return;
    default: stack[top] ^= code;
  }
done:
  switch (stack[top] & 7) {
    case 0: f[i] = 1.5f; break;
    case 1: f[i] = -2; break;
    case 2: f[i] = 9; break;
    case 3: f[i] = 0.25f; break;
    case 4: f[i] = 77; break;
    default: f[i] = 0;
  }
  a[i] = stack[top];
}

// clang makes these loops calls of memset and memcpy, and the last a product of 65 bits.
NOINLINE void clear(int* to, int count) { for (int k = 0; k < count; k++) to[k] = 0; }
TEST(idioms) {
  int i = global_index(), count = a[i] & 7, row[300] = {};
  clear(a + 128 + 7 * i, count);
  __builtin_memcpy(f + 8 * i, d + 4 * i, count * 3);
  __builtin_memmove((char*)(d + 4 * i) + i % 3, (char*)(d + 4 * i) + 1, count);
  row[count * 40] = n;
  u64 total = row[i];
  for (u64 k = 0; k < u64(count) + n; k++) total += k;
  a[i] = total;
}

TEST(wide_integers) {
  int i = global_index();
  u64 *words = (u64*)a + 2 * i, x = words[0], y = words[1];
  unsigned __int128 product = (unsigned __int128)x * y + x;
  words[0] = (product >> 64) + (u64)(product >> (y & 127)) + __nvvm_mulhi_ull(x, 77) + ((__int128)(long)x * -n >> 64);
  words[1] = (long)x / n + __builtin_bswap64(y) + __builtin_bitreverse32(x) + __builtin_clzll(x | 1) + __builtin_ffs(y);
}

TEST(rounding) {
  int i = global_index();
  float x = f[i], y = f[i + 128], *out = f + 256 + 6 * i;
  out[0] = __builtin_roundf(x * 4) + __builtin_floorf(y) + __builtin_rintf(x), out[1] = __builtin_copysignf(x, y);
  out[2] = __builtin_fminf(-x, __builtin_fmaxf(-__builtin_fabsf(y), -5)), out[3] = __nvvm_saturate_f(x / 64);
  out[4] = __nvvm_fma_rz_f(x, y, 0.1f) + __nvvm_add_rp_f(x, 1e-9f), out[5] = __nvvm_i2f_rm(a[i]) - __nvvm_d2f_rz(d[i]);
  a[i] = __nvvm_f2i_rn(x) + __nvvm_f2ui_rp(y) + __nvvm_d2i_rm(d[i]) + __nvvm_f2ll_rz(x * y) + __nvvm_d2i_hi(d[i]);
  d[i] = __builtin_round(d[i]) + __nvvm_mul_rm_d(d[i], 0.1) + __nvvm_lohi_i2d(i, 0x40000000) + __builtin_isnormal(x);
}

TEST(fast_math) {
  int i = global_index();
  float x = f[i] / 32, y = __builtin_fabsf(f[i + 128]), *out = f + 256 + 6 * i;
  out[0] = __nvvm_sin_approx_f(x), out[1] = __nvvm_cos_approx_f(x), out[2] = __nvvm_lg2_approx_f(y);
  out[3] = __nvvm_rsqrt_approx_f(y), out[4] = __nvvm_div_approx_f(x, y), out[5] = __nvvm_sqrt_approx_f(y);
  a[i] = __nvvm_prmt(a[i], n, i * 0x123) + __nvvm_mul24_i(a[i], i) + __nvvm_sad_ui(a[i], n, i);
}

TEST(unrolled) {
  int i = global_index();
  float sums[4][4] = {};
#pragma unroll 3
  for (int k = 0; k < n; k++) {
    float4 p = ((float4*)f)[k];
    float left[] = {p.x, p.y, p.z, p.w};
#pragma unroll
    for (int at = 0; at < 16; at++) sums[at / 4][at % 4] += left[at / 4] * __nvvm_ldg_f(f + i + k + at % 4);
  }
  for (int at = 0; at < 8; at++) d[8 * i + at] = sums[at / 4][at % 4] - sums[3 - at / 4][at % 4];
}

INLINE void atomicMax(float* to, float value) {
  int old = *(volatile int*)to, seen;
  do {
    float larger = __builtin_fmaxf(value, __builtin_bit_cast(float, seen = old));
    old = __nvvm_atom_cas_gen_i((int*)to, seen, __builtin_bit_cast(int, larger));
  } while (old != seen);
}
TEST(atomics) {
  int i = global_index();
  atomicMax(f + 128, f[i]);
  __nvvm_atom_inc_gen_ui((u32*)a + 128, 99), __nvvm_atom_max_gen_ll((long long*)a + 65, a[i]);
  __nvvm_atom_add_gen_d(d + 128, 0.5), __nvvm_atom_or_gen_i(a + 132, 1 << i % 20);
  __nvvm_atom_cta_add_gen_i(a + 133 + blockIdx.x, i);
  __atomic_store_n(a + i, __atomic_load_n(a + i, __ATOMIC_ACQUIRE) + 1, __ATOMIC_RELEASE);
}

TEST(warps) {
  int i = global_index(), key = a[i] & 3;
  u32 peers = __nvvm_match_any_sync_i32(ALL, key);
  a[i] = peers;
  if (key == 1) a[i] += __nvvm_shfl_sync_idx_i32(peers, i, __builtin_ffs(peers) - 1, 31);
  __nvvm_bar_warp_sync(ALL);
  f[i] = __nvvm_bar0_popc(key) + __builtin_popcount(peers & __nvvm_read_ptx_sreg_lanemask_lt());
}

struct Node { Node* next; int value; };
template <class Visit> INLINE void each(Node* node, Visit visit) { for (; node; node = node->next) visit(*node); }
TEST(pointers) {
  __shared__ Node common[64];
  int i = global_index(), t = threadIdx.x, sum = 0;
  Node own[2] = {{own + 1, i}, {common + t, n}};
  common[t] = {t % 8 ? common + t - 1 : nullptr, a[i]};
  __syncthreads();
  each(own + (a[i] & 1), [&](Node& node) { sum += node.value; });
  int* end = a + 128 + 4 * i + 4;
  for (int* p = end - 4; p != end; p++) *p = sum + (end - p) + ((u64)p & 3);
  a[i] = own[1].next - common;
}

TEST(mandelbrot) {
  int i = global_index(), count = 0;
  double x = 0, y = 0, real = d[i] / 64, imaginary = f[i] / 64;
  while (count < n && x * x + y * y <= 4) {
    double next = x * x - y * y + real;
    y = 2 * x * y + imaginary, x = next, count++;
  }
  ((unsigned char*)a)[i] = 255 * count / n, ((short*)a)[64 + i] = x * 100, ((bool*)a)[400 + i] = count == n;
}

typedef __fp16 half2 __attribute__((ext_vector_type(2)));
TEST(halves) {
  int i = global_index();
  __fp16 x = f[i], y = f[i + 128];
  half2 pair = {(__fp16)(-x * y), (__fp16)(x / y)};
  ((half2*)a)[i] = pair * -pair.yx + (x < y ? x : y);
}

struct Options { float* out; char tag; double weights[3]; struct { short step; bool on; } inner; };
struct Nothing {};
KERNEL parameters(float* f, Options options, Nothing, bool flag, char byte, short word, float4 corner, double scale) {
  int i = global_index();
  if (i & 1) options.weights[i % 3] = scale;
  f[i] = options.weights[i / 2 % 3] + options.tag * options.inner.step + options.inner.on + flag + byte + word + corner.w;
}

TEST(assembly) {
  int i = global_index();
  u32 lane, low = a[i], high = a[i + 128];
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm("add.cc.u32 %0, %0, %1; addc.u32 %1, %2, -5;" : "+r"(low), "+r"(high) : "r"(lane));
  asm("{ .reg .b16 x, y; mov.b32 {x, y}, %0; mov.b32 %0, {y, x}; }" : "+r"(low));
  asm("{ .reg .f16 h; cvt.rn.f16.f32 h, %0; cvt.f32.f16 %0, h; }" : "+f"(f[i]));
  a[i] = low, a[i + 128] = high;
}
