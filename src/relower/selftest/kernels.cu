// The self-test's kernels. After a change, run `make selftest-kernels`.
// All take the same arguments and any block of whole warps up to 256 threads. Their results depend neither on the
// order of threads nor on the compiler: nothing is approximate, and atomics commute.
typedef unsigned u32;
typedef unsigned long long u64;
struct Weights { u32 u[24]; float f[4]; double d[2]; };

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name( \
    const u32* in, u32* out, u32* totals, u32 rounds, Weights w)
#define T threadIdx.x
#define ID (blockIdx.x * blockDim.x + T)
#define INPUT(k) in[(ID * 3 + (k)) & 1023]
#define ROUNDS _Pragma("unroll 1") for (u32 round = 0; round < rounds; round++)
#define SHARED(p) (u32)__cvta_generic_to_shared(p)

// A driver turns down a whole module, so the two kernels that need relocations have one of their own.
#ifdef MODULE_plain

// Short chains across the integer units, whose distances differ on sm_12x.
KERNEL(integers) {
  u32 a = INPUT(0), b = INPUT(1), c = INPUT(2);
  u64 wide = a;
  ROUNDS {
    a = a + b + c;
    b = a < c ? b ^ a : b >> 3;
    c = min(b, c + 77) + __funnelshift_l(a, b, c);
    a = (u32)max((int)a, (int)c) * 0x9e3779b9u + __popc(b);
    wide = (u64)a * b + (wide >> 7);
    b += __byte_perm(c, (u32)(wide >> 32), 0x6251) + a / (c | 1);
    c ^= __clz(b) + __brev(a);
  }
  out[ID] = a ^ b ^ c ^ (u32)wide;
}

// Many constants, read on both sides of divergent branches and after them.
__constant__ u32 primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
KERNEL(constants) {
  u32 a = INPUT(0), b = INPUT(1);
  ROUNDS {
    if (a & 4) {
#pragma unroll
      for (int i = 0; i < 12; i++) a = a * w.u[i] + (b ^ w.u[i + 1]) + in[a & 1023];
    } else {
#pragma unroll
      for (int i = 12; i < 23; i++) b = (b ^ w.u[i]) * w.u[i + 1] + in[b & 1023];
    }
    a += b * primes[3] + primes[a & 7] + gridDim.x * blockDim.x + blockDim.y;
  }
  out[ID] = a ^ b;
}

KERNEL(singles) {
  float a = (short)INPUT(0), b = (short)INPUT(1);
  u32 sum = 0;
  ROUNDS {
    a = __fmaf_rn(a, w.f[0], b);
    b = a > b ? __fadd_rn(a, -w.f[1]) : fminf(__fmul_rn(b, 0.75f), a);
    sum = sum * 3 + __float_as_uint(__fdiv_rn(a, __fadd_rn(fabsf(b), 1.f)));
    sum += __float2int_rz(__fsqrt_rn(fabsf(a))) + __float_as_uint(floorf(b));
    a = (short)sum;
  }
  out[ID] = sum;
}

KERNEL(doubles) {
  double a = (int)INPUT(0), b = (short)INPUT(1);
  u64 sum = 0;
  ROUNDS {
    a = __fma_rn(a, w.d[0], b);
    b = a > b ? __dadd_rn(a, w.d[1]) : __dmul_rn(b, 0.3);
    sum = sum * 5 + __double_as_longlong(__ddiv_rn(a, __dadd_rn(fabs(b), 1.))) + __float_as_uint((float)b);
    a = (int)sum;
  }
  out[ID] = (u32)(sum >> 32) ^ (u32)sum;
}

KERNEL(halves) {
  u32 sum = INPUT(0), b = INPUT(1) & 0xbfffbfff;  // below 2, so that nothing overflows
  ROUNDS {
    u32 a = sum & 0xbfffbfff, c;
    asm("fma.rn.f16x2 %0, %1, %2, %1;" : "=r"(c) : "r"(a), "r"(b));
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(c) : "r"(b));
    asm("max.f16x2 %0, %0, %1;" : "+r"(c) : "r"(a));
    asm("fma.rn.bf16x2 %0, %0, %1, %1;" : "+r"(a) : "r"(b));
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(b) : "f"((float)(c & 255)), "f"(w.f[2]));
    // Of whole numbers, the approximate power is exact. Read as bfloat16, it would be far off.
    unsigned short power;
    asm("cvt.rn.f16.u32 %0, %1; ex2.approx.f16 %0, %0;" : "=h"(power) : "r"(c & 7));
    sum = sum * 7 + a + c + power;
    b = (b ^ sum) & 0xbfffbfff;
  }
  out[ID] = sum;
}

// Elements of 4, 8 and 16 bytes, in static and dynamic shared memory. ptxas scales only 32-bit addresses.
KERNEL(shared_memory) {
  __shared__ u32 words[256];
  __shared__ uint4 quads[256];
  extern __shared__ u64 pairs[];
  u32 a = INPUT(0), last = blockDim.x - 1;
  ROUNDS {
    words[T] = a; pairs[T] = (u64)a * a; quads[T] = make_uint4(a, round, a >> 3, T);
    __syncthreads();
    u32 word;
    u64 pair;
    uint4 quad;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(SHARED(words) + 4 * min(a & 255, last)) : "memory");
    asm volatile("ld.shared.u64 %0, [%1];" : "=l"(pair) : "r"(SHARED(pairs) + 8 * min(a >> 24, last)) : "memory");
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(quad.x), "=r"(quad.y), "=r"(quad.z), "=r"(quad.w)
                 : "r"(SHARED(quads) + 16 * min(a >> 8 & 255, last)) : "memory");
    a = word * 3 + (u32)(pair >> 32) + (u32)pair + (quad.x ^ quad.y ^ quad.z ^ quad.w) + words[7];
    __syncthreads();
  }
  out[ID] = a;
}

// One pointer that is global, shared or local, by thread.
KERNEL(generic_pointers) {
  __shared__ u32 words[256];
  __shared__ float sums[256];
  u32 own[8], a = INPUT(0);
  for (int i = 0; i < 8; i++) own[i] = a + i;
  words[T] = a; sums[T] = 0; out[ID] = 0;
  float* sum = a & 8 ? sums + T : (float*)out + ID;
  asm volatile("" : "+l"(sum));
  ROUNDS atomicAdd(sum, 2.f);
  a += (u32)*(volatile float*)sum;
  out[ID] = a;
  ROUNDS {
    u32* p = a % 3 == 0 ? out + ID : a % 3 == 1 ? words + T : own + (a >> 8 & 7);
    asm volatile("" : "+l"(p));
    a = a * 5 + (*p += round);
  }
  out[ID] = a + words[T] + own[a & 7];
}

KERNEL(atomics) {
  __shared__ u32 counts[32];
  __shared__ float sums[32];
  __shared__ u64 wide[32];
  u32 a = INPUT(0);
  if (T < 32) counts[T] = 0, sums[T] = 0, wide[T] = 0;
  out[ID] = 0;
  __syncthreads();
  ROUNDS {
    a = a * 1664525 + 1013904223;
    atomicAdd(counts + (a >> 27), 1);
    atomicAdd(sums + (a >> 27), 1.f);
    atomicAdd(wide + (T & 31), (u64)a << 9);
    a += (u32)atomicAdd((float*)out + ID, 3.f);
  }
  atomicAdd(totals + (a & 7), a);
  atomicMax((int*)totals + 8, (int)a);
  atomicAdd((float*)totals + 9, 1.f);
  atomicAdd((double*)totals + 5, 2.);
  atomicMin((long long*)totals + 6, (long long)(int)a << 20);
  a += atomicExch(out + ID, a) + atomicCAS(out + ID, a, 1);
  __syncthreads();
  out[ID] = a + counts[T & 31] + (u32)sums[T & 31] + (u32)(wide[T & 31] >> 20);
}

// Shuffles and votes whose lanes come from different branches, or leave a loop in groups.
KERNEL(divergent_exchange) {
  u32 a = INPUT(0), group = 0xffu << (T & 24);
  ROUNDS {
    if (a & 1) a = __shfl_xor_sync(~0u, a * 3 + in[a & 1023], 1); else a = __shfl_xor_sync(~0u, a >> 1, 2) + round;
    _Pragma("unroll 1") for (u32 i = 0; i <= (T >> 3 & 3); i++) {
      a += __shfl_xor_sync(group, a, 4) + (__ballot_sync(group, a & 16) & group);
      if (a & 2) a ^= in[a & 1023];
      __syncwarp(group);
    }
    if (T & 16) a += __shfl_xor_sync(0xffff0000u, a, 8);
    a += T;
  }
  out[ID] = a;
}

// Nested divergence with early exits, and then work that needs the whole warp together again.
KERNEL(reconvergence) {
  u32 a = INPUT(0);
  ROUNDS {
    if (a & 1) {
      _Pragma("unroll 1") for (u32 i = a >> 4 & 3; i; i--) {
        a += in[a & 1023];
        if (a & 8) {
          _Pragma("unroll 1") for (u32 j = a >> 9 & 3; j; j--) a ^= in[a >> 22];
          if ((a & 7) == 0) goto joined;  // BREAK
        }
        a += in[a >> 5 & 1023] * in[a >> 15 & 1023];
      }
      a *= 3;
    }
    a += in[a >> 22];
  joined:
    a += __reduce_add_sync(~0u, a & 255) + __ballot_sync(~0u, a & 32) + __syncthreads_count(a & 64);
  }
  out[ID] = a;
}

#endif
#ifdef MODULE_relocated

// Code addresses in data: a jump table, function pointers, and return addresses on the stack.
__device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ u32 twice(u32 a) { return 2 * a + 1; }
__device__ __noinline__ u32 folded(u32 a) { return a ^ a >> 9; }
__device__ u32 (*steps[2])(u32) = {twice, folded};
KERNEL(calls) {
  u32 a = INPUT(0);
  ROUNDS a = steps[a >> 7 & 1](a) * 77 + fibonacci(a >> 30);
  out[ID] = a;
}

#endif
#ifdef MODULE_plain

KERNEL(jump_table) {
  u32 a = INPUT(0);
  ROUNDS {
    switch ((int)a >> 27) {
      case 0: a += in[a & 7] * 3; break;      case 1: a += __popc(in[9]); break;
      case 2: totals[0] = 2; break;           case 3: a ^= in[11] ^ in[a & 3]; break;
      case 4: a += __brev(in[12]); break;     case 5: totals[1] = 5; break;
      case 6: a += in[13] << (a & 7); break;  case 7: a -= in[14]; totals[2] = 7; break;
      case 8: a += __clz(in[15] + a); break;  case 9: totals[3 + (a & 1)] = 9; break;
    }
    a = a * 1664525 + 1013904223;
  }
  out[ID] = a;
}

// cp.async, ldmatrix and dependent MMAs. The numbers are small and whole, so that every sum is exact.
KERNEL(tensor_cores) {
  __shared__ uint4 tiles[2][256];
  u32 sum = 0;
  ROUNDS {
    for (int i = 0; i < 2; i++)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;"
                   :: "r"(SHARED(&tiles[i][T])), "l"(in + 4 * ((ID + round + 99 * i) & 255)) : "memory");
    u32 a[4], b[2];
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(SHARED(&tiles[0][T])) : "memory");
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1]) : "r"(SHARED(&tiles[1][T])) : "memory");
    __syncthreads();
    int whole[4] = {};
    float real[4] = {};
#define SMALL(x) "r"(x & 0x83008300 | 0x44004400)
    for (int i = 0; i < 2; i++) {
      asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
                   : "+r"(whole[0]), "+r"(whole[1]), "+r"(whole[2]), "+r"(whole[3])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
      asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
                   : "+f"(real[0]), "+f"(real[1]), "+f"(real[2]), "+f"(real[3])
                   : SMALL(a[0]), SMALL(a[1]), SMALL(a[2]), SMALL(a[3]), SMALL(b[0]), SMALL(b[1]));
    }
    for (int i = 3; i >= 0; i--) sum = sum * 31 + whole[i] + (int)real[i];
  }
  out[ID] = sum;
}

#endif
#ifdef MODULE_relocated

// CUDA 11.8 patches these addresses into the code; later compilers read them from constant bank 4.
__device__ u32 digits[8] = {3, 1, 4, 1, 5, 9, 2, 6};
KERNEL(addresses) {
  u32 a = INPUT(0) + digits[T & 7];
  if (ID == 5) printf("relower says %u and %.2f\n", digits[5], 0.5 * digits[4]);
  out[ID] = a * w.u[0] + digits[a & 7];
}

#endif
