// What the kernels need of CUDA's headers, so that clang compiles them without the toolkit.
#pragma once
#include <__clang_cuda_builtin_vars.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define KERNEL extern "C" __global__ void
#define INLINE static inline __device__

typedef unsigned u32;
typedef unsigned long long u64;
struct __attribute__((aligned(16))) float4 { float x, y, z, w; };
struct Texel { float x, y, z, w; };

const u32 ALL = 0xffffffff;

INLINE int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE float shuffle_xor(float v, int lanes) { return __nvvm_shfl_sync_bfly_f32(ALL, v, lanes, 31); }
INLINE int shuffle_down(int v, int by) { return __nvvm_shfl_sync_down_i32(ALL, v, by, 31); }
INLINE int shuffle_up(int v, int by) { return __nvvm_shfl_sync_up_i32(ALL, v, by, 0); }
INLINE int shuffle(int v, int lane) { return __nvvm_shfl_sync_idx_i32(ALL, v, lane, 31); }
INLINE u32 ballot(bool vote) { return __nvvm_vote_ballot_sync(ALL, vote); }
INLINE int atomicAdd(int* to, int v) { return __nvvm_atom_add_gen_i(to, v); }
INLINE float atomicAdd(float* to, float v) { return __nvvm_atom_add_gen_f(to, v); }

// clang has no builtin for textures, but a function may carry an intrinsic's name.
__device__ Texel tex2DLod(u64 handle, float x, float y, float level) asm("llvm.nvvm.tex.unified.2d.level.v4f32.f32");
