"""Matrices hold small whole numbers, so that every order of summing gives the same result."""

import numpy as np

from tests.emulate.sass.bench import (
    eight_bit_floats,
    f16,
    f32,
    f64,
    i64,
    same,
    to_bfloat,
    u16,
    u32,
)
from tests.emulate.sass.cases import case

LANES = np.arange(32)
GROUP, MEMBER = LANES[:, None] // 4, LANES[:, None] % 4


def eight_bit(values):
    return np.searchsorted(eight_bit_floats("e4m3"), abs(values)) | (values < 0) << 7


# Width, range and encoding
TYPES = {
    "f16": (16, -4, 5, lambda values: values.astype(f16).view(u16)),
    "bf16": (16, -4, 5, to_bfloat),
    "f32": (32, -99, 99, lambda values: values.astype(f32).view(u32)),
    "e4m3": (8, -4, 5, eight_bit),
    "s32": (32, -9999, 9999, np.asarray),
    "s8": (8, -128, 128, np.asarray),
    "u8": (8, 0, 256, np.asarray),
    "s4": (4, -8, 8, np.asarray),
    "u4": (4, 0, 16, np.asarray),
    "b1": (1, 0, 2, np.asarray),
}
# Rows, depth, and the types of A, B and C
SHAPES = {
    "mma_f16_k16": (16, 16, "f16 f16 f32"),
    "mma_f16_k8": (16, 8, "f16 f16 f32"),
    "mma_f16_acc16": (16, 16, "f16 f16 f16"),
    "mma_bf16": (16, 16, "bf16 bf16 f32"),
    "mma_tf32_k8": (16, 8, "f32 f32 f32"),
    "mma_tf32_k4": (16, 4, "f32 f32 f32"),
    "mma_s8_k32": (16, 32, "s8 s8 s32"),
    "mma_u8_k16": (16, 16, "u8 s8 s32"),
    "mma_s8_m8": (8, 16, "s8 s8 s32"),
    "mma_s4_k64": (16, 64, "s4 s4 s32"),
    "mma_s4_m8": (8, 32, "u4 s4 s32"),
    "mma_b1_and": (16, 256, "b1 b1 s32"),
    "mma_b1_xor": (8, 128, "b1 b1 s32"),
    "mma_sparse_f16": (16, 32, "f16 f16 f32"),
    "mma_sparse_s8": (16, 64, "s8 s8 s32"),
}


def word(elements, kind):
    width, _, _, encode = TYPES[kind]
    return ((encode(elements).astype(i64) & (1 << width) - 1) << np.arange(0, 32, width)).sum(1)


def fragments(matrix, kind):
    """The registers of A, or of B transposed, by the formulas of the PTX manual."""
    count = 32 // TYPES[kind][0]
    corners = [(top, left) for left in range(0, matrix.shape[1], 4 * count) for top in range(0, len(matrix), 8)]
    return [word(matrix[top + GROUP, left + MEMBER * count + np.arange(count)], kind) for top, left in corners]


def accumulators(matrix, kind):
    if kind == "f16":
        return fragments(matrix, kind)
    return [word(matrix[top + GROUP, MEMBER * 2 + at], kind) for top in range(0, len(matrix), 8) for at in (0, 1)]


def quad(registers):
    return np.stack(registers + [np.zeros(32, i64)] * (4 - len(registers)), 1)


@case("mma", "mma_e4m3", least_sm=89)
@case("mma", *SHAPES)
def mma(run):
    rows, depth, kinds = SHAPES.get(run.kernel, (16, 32, "e4m3 e4m3 f32"))
    a_kind, b_kind, c_kind = kinds.split()
    a, b, c = (
        run.integers(shape, *TYPES[kind][1:3])
        for shape, kind in (((rows, depth), a_kind), ((8, depth), b_kind), ((rows, 8), c_kind))
    )
    stored = a
    if "sparse" in run.kernel:  # the kernel's metadata keeps the first two columns of every four
        kept = np.arange(depth) % 4 < 2
        stored, a = a[:, kept], a * kept
    product = (a[:, None] ^ b).sum(2) if "xor" in run.kernel else a @ b.T
    x = np.array([quad(fragments(stored, a_kind)), quad(fragments(b, b_kind)), quad(accumulators(c, c_kind))])
    same(run(x.astype(u32))[0][0], quad(accumulators(c + 2 * product, c_kind)) ^ 1)


@case("mma")
def mma_f64(run):
    a, b, c = (run.integers(shape, -999, 999).astype(f64) for shape in ((8, 4), (8, 4), (8, 8)))
    (out,) = run(np.array([a.ravel(), b.ravel(), c.ravel()[::2], c.ravel()[1::2]]))
    same(out[:2].T.reshape(8, 8), c + 2 * a @ b.T)


@case("mma")
def load_matrix(run):
    x = run.integers((64, 4), 0, 2**32, u32)
    matrices = x.view(u16).reshape(8, 8, 8)
    expected = matrices[:4].reshape(4, 64).view(u32).T.copy()
    expected[:, 0] += matrices[4].ravel().view(u32)
    expected[:, 1] += matrices[5].T.ravel().view(u32)
    same(run(x)[0][:32], expected)


@case("gemm")
def sgemm(run):
    a, b = run.integers((2, 128, 128), -9, 9).astype(f32)
    same(run(a, b, np.zeros_like(a), 128, block=256)[2], a @ b)


@case("gemm")
def wmma_gemm(run):
    a, b = run.integers((2, 80, 80), -9, 9).astype(f16)
    same(run(a, b, np.zeros((80, 80), f32), 80, grid=(5, 5))[2], a.astype(f32) @ b.T)
