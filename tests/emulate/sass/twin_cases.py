"""Launches of kernels from wheels that ship code for both sm_86 and sm_90. Each is named by part of its symbol."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.emulate.sass.bench import f16, f32, i8, i32, i64, u8, u32, u64


class Twin(NamedTuple):
    wheel: str
    pattern: str
    launch: Callable


TWINS: dict[str, Twin] = {}


def twin(wheel, pattern):
    def register(launch):
        TWINS[launch.__name__] = Twin(wheel, pattern, launch)

    return register


def zeros(count, kind):
    return np.zeros(count, kind)


def octets(run, count):
    return run.integers(count, 0, 256, u8)


def steps(run, count, kind=f16):
    """Small multiples of an eighth: sums of their products do not depend on the order."""
    return (run.integers(count, -8, 9) / 8).astype(kind)


CODE = np.linspace(-1, 1, 256, dtype=f32)
BITS, AWQ, SPCONV = "bitsandbytes", "autoawq-kernels", "spconv-cu118"


@twin(BITS, "kQuantizeBlockwiseIfLi256ELi2ELi0ELi0E")
def quantize_by_block(run):
    run(CODE, run.reals(700), zeros(3, f32), zeros(700, u8), zeros(1, f32), 0, 700, grid=3, block=128)


@twin(BITS, "kQuantizeBlockwiseI6__halfLi64ELi2ELi0ELi2E")
def quantize_to_nibbles(run):
    run(CODE, run.reals(256, f16), zeros(4, f32), zeros(128, u8), zeros(1, f32), 0, 256, grid=4, block=32)


@twin(BITS, "kDequantizeBlockwiseI13__nv_bfloat16Li512ELi64ELi8ELi2E")
def dequantize_nibbles(run):
    run(CODE, octets(run, 1024), run.reals(32), zeros(2048, f16), 32, 2048, grid=2, block=64)


@twin(BITS, "9kQuantizeP")
def quantize(run):
    run(CODE, run.reals(4096, scale=0.4), zeros(4096, u8), 4096, block=1024)


@twin(BITS, "kEstimateQuantilesIfE")
def quantiles_by_block_radix_sort(run):
    run(run.reals(4096), zeros(256, f32), 1 / 512, float(np.finfo(f32).max), 4096, block=512)


@twin(BITS, "kPercentileClippingIfLi2048")
def gradient_norm(run):
    run(steps(run, 3000, f32), zeros(100, f32), 5, 3000, grid=2, block=512)


@twin(BITS, "kOptimizer32bit1StateIfLi1E")
def momentum(run):
    gradients, weights, state = (steps(run, 4096, f32) for _ in range(3))
    run(gradients, weights, state, zeros(1, f32), 0.0, 0.0, 0.5, 0.5, 1e-8, 0.0, 3, 0.25, 1.0, False, 4096, block=1024)


@twin(BITS, "kgetColRowStatsI6__halfLi64ELi4ELi16ELi256ELi0E")
def row_and_column_maxima(run):
    run(
        run.reals(32 * 256, f16),
        zeros(32, f32),
        zeros(256, f32),
        zeros(33, i32),
        0.0,
        32,
        256,
        32,
        256,
        grid=2,
        block=64,
    )


@twin(BITS, "kTransformRowToFormatILi256ELi8ELi32ELi256ELi0ELi4E")
def tile_for_ampere(run):
    run(run.integers(32 * 256, -128, 128, i8), zeros(32 * 256, i8), 32, 256, 256, 32, 256, block=256)


@twin(BITS, "kgemm_4bit_inference_naiveIfLi128")
def nibble_matrix_by_vector(run):
    weights = (octets(run, 8 * 512), steps(run, 128, f32), steps(run, 16, f32))
    run(8, 1, 1024, steps(run, 1024, f32), *weights, zeros(8, f32), 8, 512, 8, 64, grid=2, block=128)


def awq_weights(run, rows, columns):
    """Nibbles, and a scale and a zero for each group of 128 rows."""
    groups = rows // 128
    return run.integers(rows * columns // 8), steps(run, groups * columns), run.integers(groups * columns // 8)


@twin(AWQ, "gemm_forward_4bit_cuda_m16n128k32")
def awq_product_128(run):
    run(128, 1, steps(run, 16 * 128), *awq_weights(run, 128, 128), 16, 128, 128, zeros(16 * 128, f16), block=(32, 2))


@twin(AWQ, "gemm_forward_4bit_cuda_m16n64k32")
def awq_product_64(run):
    run(128, 1, steps(run, 16 * 128), *awq_weights(run, 128, 64), 16, 128, 64, zeros(16 * 64, f16), block=(32, 2))


@twin(AWQ, "gemmv2_forward_4bit_cuda_m128n64k32ILi128E")
def awq_product_of_128_rows(run):
    weights = (run.integers(64 * 16), steps(run, 64 * 8), run.integers(64))
    run(1, steps(run, 128 * 128), *weights, 128, 128, 64, zeros(128 * 64, f16), block=(32, 4))


@twin(AWQ, "gemm_w4a16_T2ILi64ELi128ELi64E")
def awq_product_with_asynchronous_copies(run):
    weights = (run.integers(128 * 256 // 8), steps(run, 8 * 128), steps(run, 8 * 128))
    run(steps(run, 64 * 256), *weights, zeros(64 * 128, f16), 64, 128, 256, block=(32, 4), shared=64 << 10)


@twin(AWQ, "generalT5LayerNormIfE")
def layer_norm(run):
    run(steps(run, 2 * 256, f32), run.reals(256), zeros(2 * 256, f32), 1e-6, 2, 256, grid=2, block=128)


@twin(AWQ, "rotary_embedding_neox_kernelIfE")
def rotary_embedding(run):
    query, key, angles = (steps(run, count, f32) for count in (2 * 128, 2 * 128, 4 * 32))
    run(np.array([3, 1], i64), query, key, angles, 32, 128, 4, 32, grid=2, block=64)


@twin(AWQ, "moeTopKILi256E")
def top_experts_by_block_reduce(run):
    run(
        np.abs(run.reals(2 * 300)),
        u64(0),
        zeros(8, f32),
        zeros(8, i32),
        zeros(8, i32),
        300,
        4,
        0,
        300,
        grid=2,
        block=256,
    )


@twin(AWQ, "moeSoftmaxILi256E")
def softmax_by_block_reduce(run):
    run(run.reals(2 * 300), u64(0), zeros(2 * 300, f32), 300, grid=2, block=256)


@twin(AWQ, "silu_and_mul_kernelIfE")
def gated_activation(run):
    run(zeros(2 * 96, f32), run.reals(2 * 192), 96, grid=2, block=96)


@twin(SPCONV, "ker25activation_inplace_kernelIfE")
def activation_by_jump_table(run):
    for kind in range(10):
        run(run.reals(100), kind, 0.25, 0.5, 100, block=64)


@twin(SPCONV, "DeviceRadixSortSingleTileKernel.*IlNS_8NullType.*Policy800ELb0")
def radix_sort(run):
    keys = run.integers(1000, -(2**62), 2**62, i64)
    _, ordered = run(keys, zeros(1000, i64), u64(0), u64(0), 1000, 0, 64, block=256)
    assert (ordered == np.sort(keys)).all()


@twin(SPCONV, "RadixSortScanBinsKernel.*IlNS_8NullType")
def scan_bins(run):
    counts = run.integers(512 * 23, 0, 100)
    (sums,) = run(counts, len(counts), block=512)
    assert (sums == np.cumsum(counts) - counts).all()


@twin(SPCONV, "DeviceRadixSortHistogramKernel.*Policy800ELb0ElE?i")
def digit_histogram(run):
    run(zeros(8 * 256, i32), run.integers(3000, -(2**62), 2**62, i64), 3000, 0, 64, block=128)


@twin(SPCONV, "maxpool14forward_kernelIfLb1E")
def max_pool(run):
    places = [run.random.permutation(20).astype(i32) for _ in range(2)]
    run(run.reals(20 * 16), run.reals(20 * 16), *places, 20, 16, 1, 1, block=(16, 8))


@twin(SPCONV, "19reverse_bits_kernelP")
def reverse_bits(run):
    run(run.integers(100, 0, 2**32, u32), zeros(100, u32), 100, block=128)
