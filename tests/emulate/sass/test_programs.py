"""What tests/kernels leaves out: rounding, linked code, spinning, and random kernels."""

import subprocess
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import lowering, retarget
from tests.emulate.sass.bench import Bench, f16, f32, f64, i32, i64, same, u32, u64
from tools import random_kernels
from tools.toolchain import BIN, assemble, cubin, ptx

T = np.arange(64)


def benches(build, kernel):
    """The original, its ports, and the native builds."""
    original = build(86)
    images = [original, build(90), build(120)]
    images += [retarget(original, target, safe=safe).cubin for target in (SM90, SM120) for safe in (False, True)]
    return [Bench(Emulator(seed, patience=10**6), image, kernel) for seed, image in enumerate(images)]


ROUNDING = """
#define MODES(f, ...) *o++ = f##_rn(__VA_ARGS__); *o++ = f##_rz(__VA_ARGS__); \\
                      *o++ = f##_rd(__VA_ARGS__); *o++ = f##_ru(__VA_ARGS__);
#define K(name, T, fma, add, mul, div, from) extern "C" __global__ void name(const T* x, const long long* n, T* o) { \\
  int t = threadIdx.x; T a = x[t], b = x[t + 256], c = x[t + 512]; o += 20 * t; \\
  MODES(fma, a, b, c) MODES(add, a, c) MODES(mul, a, b) MODES(div, a, b) MODES(from, n[t]) }
K(singles, float, __fmaf, __fadd, __fmul, __fdiv, __ll2float)
K(doubles, double, __fma, __dadd, __dmul, __ddiv, __ll2double)
"""


def neighbours(exact, kind):
    """To nearest, toward zero, down and up, by stepping until the exact number lies between two floats."""
    largest = Fraction(float(np.finfo(kind).max))
    down = up = kind(max(-largest, min(exact, largest)))
    while np.isfinite(down) and Fraction(float(down)) > exact:
        down, up = np.nextafter(down, kind(-np.inf)), down
    while np.isfinite(up) and Fraction(float(up)) < exact:
        down, up = up, np.nextafter(up, kind(np.inf))
    beyond = 2 ** int(np.finfo(kind).maxexp)
    low, high = (Fraction(float(each)) if np.isfinite(each) else int(np.sign(each)) * beyond for each in (down, up))
    is_even = not down.view(f"u{down.itemsize}") & 1
    nearest = down if 2 * exact < low + high or (2 * exact == low + high and is_even) else up
    return [nearest, down if exact > 0 else up, down, up]


@pytest.mark.parametrize(("kernel", "kind"), [("singles", f32), ("doubles", f64)])
def test_every_result_is_rounded_once(kernel, kind):
    random, limits = np.random.default_rng(1), np.finfo(kind)
    exponents = random.integers(limits.minexp - 10, limits.maxexp - 3, (3, 256)) * (np.arange(256) % 2)
    x = np.ldexp(random.standard_normal((3, 256)), exponents).astype(kind)
    x[2, :64:2] = -x[0, :64:2] * x[1, :64:2]  # all but the product's error cancels
    x[:, 64] = 1 + limits.eps, (1 - limits.eps) * limits.eps / 2, 1 + limits.eps  # just short of a tie
    numbers = random.integers(-(2**63), 2**63, 256, i64)
    expected = []
    with np.errstate(over="ignore"):
        for *reals, number in zip(*x.tolist(), numbers.tolist(), strict=True):
            a, b, c = map(Fraction, reals)
            expected.append([neighbours(each, kind) for each in (a * b + c, a + c, a * b, a / b, Fraction(number))])
    for run in benches(lambda sm: cubin(ROUNDING, sm), kernel)[:3]:
        same(run(x, numbers, np.zeros((256, 5, 4), kind), block=256)[2], expected)


MODES = r"""
#define OP(text) asm(text : "=r"(*o++) : "r"(a), "r"(b), "r"(c));
extern "C" __global__ void modes(const unsigned* x, unsigned* o) {
  int t = threadIdx.x; unsigned a = x[t], b = x[t + 64], c = x[t + 128]; o += 10 * t;
  OP("prmt.b32.f4e %0, %1, %2, %3;") OP("prmt.b32.b4e %0, %1, %2, %3;") OP("prmt.b32.rc8 %0, %1, %2, %3;")
  OP("prmt.b32.ecl %0, %1, %2, %3;") OP("prmt.b32.ecr %0, %1, %2, %3;") OP("prmt.b32.rc16 %0, %1, %2, %3;")
  OP("bfind.s32 %0, %1;") OP("bfind.shiftamt.u32 %0, %2;") OP("fma.rn.sat.f16x2 %0, %1, %2, %3;")
  OP("dp2a.hi.u32.s32 %0, %1, %2, %3;")
}"""


def test_rarer_modes():
    x = np.random.default_rng(2).integers(0, 2**32, (3, 64), u32) & 0xBFFFBFFF
    a, b, c = x
    both, at, n = np.stack([a, b], 1).view(np.uint8), np.arange(4), (c[:, None] & 3).astype(i64)
    picks = [n + at, n - at & 7, n + 0 * at, np.maximum(n, at), np.minimum(n, at), n % 2 * 2 + at % 2]
    expected = [np.take_along_axis(both, each, 1).copy().view(u32).ravel() for each in picks]
    expected += [[(~each if each < 0 else each).bit_length() - 1 for each in a.view(i32).tolist()]]
    expected += [[32 - each.bit_length() for each in b.tolist()]]
    halves = x.view(f16).astype(f64)
    expected += [(halves[0] * halves[1] + halves[2]).clip(0, 1).astype(f16).view(u32)]
    expected += [(a.view(np.uint16).reshape(-1, 2).astype(i64) * b.view(np.int8).reshape(-1, 4)[:, 2:]).sum(1) + c]
    for run in benches(lambda sm: cubin(MODES, sm), "modes"):
        same(run(x, np.zeros((64, 10), u32), block=64)[1].T, expected)


WAITING = """
extern "C" __global__ void locked(int* lock, volatile int* sum) {
  while (atomicCAS(lock, 0, 1)) {}
  *sum += threadIdx.x; __threadfence(); atomicExch(lock, 0);
}
extern "C" __global__ void either_side(int* o) {
  int v = o[threadIdx.x];
  if (v & 1) v = __shfl_xor_sync(~0u, v + o[64], 1) * 3; else v = __shfl_xor_sync(~0u, v, 2) - o[65];
  o[threadIdx.x] = v;
}
extern "C" __global__ void generic_atomics(unsigned long long* o, int shared) {
  __shared__ unsigned long long s[3];
  unsigned long long* p = shared ? s : o;
  asm volatile("" : "+l"(p));
  if (threadIdx.x < 3) p[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(p, 1ull << threadIdx.x); atomicAdd((double*)p + 1, 0.5); atomicAdd((float*)(p + 2), 2.f);
  atomicAdd((int*)(p + 2) + 1, 3);
  __syncthreads();
  if (threadIdx.x < 3) o[threadIdx.x] = p[threadIdx.x];
}"""


def test_lanes_of_one_warp_can_share_a_lock():
    for run in benches(lambda sm: cubin(WAITING, sm), "locked"):
        same(run(np.zeros(1, i32), np.zeros(1, i32), block=4, grid=2)[1], 12)


def test_a_shuffle_joins_lanes_from_both_sides_of_a_branch():
    data = np.random.default_rng(3).integers(0, 1000, 66, i32)
    offered = data[:64] + data[:64] % 2 * data[64]
    for run in benches(lambda sm: cubin(WAITING, sm), "either_side"):
        same(run(data, block=64)[0][:64], np.where(data[:64] & 1, offered[T ^ 1] * 3, offered[T ^ 2] - data[65]))


@pytest.mark.parametrize("shared", [0, 1])
def test_atomics_through_a_generic_pointer(shared):
    for run in benches(lambda sm: cubin(WAITING, sm), "generic_atomics"):
        (out,) = run(np.zeros(3, u64), shared, block=40)
        assert (out[0], out.view(f64)[1], out.view(f32)[4], out.view(i32)[5]) == (2**40 - 1, 20, 80, 120)


CALLER = r"""#include <cstdio>
extern __device__ int scaled(int), offsets[4];
extern "C" __global__ void linked(int* o, int k) {
  o[threadIdx.x] = (o[threadIdx.x] & 1 ? scaled(o[threadIdx.x]) : offsets[1]) * k;
  if (!threadIdx.x) printf("%lld %s\n", -5ll * k, "done");
}"""
CALLEE = """
__device__ int offsets[4] = {10, 20, 30, 40};
__constant__ int factor = 3;
__device__ __noinline__ int depth(int n) { return n ? depth(n >> 1) * 2 + offsets[n & 3] : blockDim.x; }
__device__ int scaled(int a) { return depth(a) * factor; }"""


def test_linked_device_functions(tmp_path):
    def link(sm):
        for name, source in (("a.cubin", CALLER), ("b.cubin", CALLEE)):
            (tmp_path / name).write_bytes(assemble(ptx(source, 86, "-rdc=true"), sm, "-c"))
        subprocess.run([BIN / "nvlink", f"-arch=sm_{sm}", "a.cubin", "b.cubin", "-o", "k"], cwd=tmp_path, check=True)
        return (tmp_path / "k").read_bytes()

    def depth(n):
        return depth(n >> 1) * 2 + 10 * (n % 4 + 1) if n else 64

    for run in benches(link, "linked"):
        assert sum(not each.is_kernel for each in read_cubin(run.image).functions) >= 2
        same(run(T.astype(i32), 7, block=64)[0], [7 * (3 * depth(n) if n & 1 else 20) for n in range(64)])
        assert run.device.printed == ["-35 done\n"]


@pytest.mark.parametrize("first", [0, 10, 20])  # one for each compiler
def test_random_kernels(first):
    tally = Counter()
    assert list(random_kernels.differences(range(first, first + 4), tally)) == []
    assert (tally["kernels"], tally["refused ports"], tally["undecoded native builds"]) == (4, 0, 0)


def test_random_kernels_show_a_broken_rule(monkeypatch):
    monkeypatch.setattr(lowering, "RULES", [each for each in lowering.RULES if each.apply.__name__ != "shared_access"])
    assert len(list(random_kernels.differences(range(4), Counter()))) == 4 * 4
