"""Calls cuBLAS and cuBLASLt as their manuals describe, and checks the results against sums written out."""

import math
import sys
from ctypes import CDLL, byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np

runtime, blas, lt = map(CDLL, sys.argv[1:])
random = np.random.default_rng(0)


def ok(status):
    assert status == 0, status


def up(array):
    pointer = c_void_p()
    ok(runtime.cudaMalloc(byref(pointer), c_size_t(array.nbytes)))
    ok(runtime.cudaMemcpy(pointer, array.tobytes(), c_size_t(array.nbytes), 1))
    return pointer


def down(pointer, like):
    result = np.empty(like.shape, like.dtype)
    ok(runtime.cudaMemcpy(c_void_p(result.ctypes.data), pointer, c_size_t(like.nbytes), 2))
    return result


def small(kind, *shape):
    """Whole numbers, whose products are exact. The last axis runs down a column."""
    parts = random.integers(-3, 4, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(kind).kind == "c" else parts[0]).astype(kind)


def scalar(value, kind):
    return np.array(value, kind).tobytes()


def made(function, *arguments):
    handle = c_void_p()
    ok(function(byref(handle), *arguments))
    return handle


handle, (m, n, k) = made(blas.cublasCreate_v2), (3, 4, 5)

# A is conjugated, and C has a row of padding.
a, b, c = small("c8", m, k), small("c8", n, k), small("c8", n, m + 1)
out, expected = up(c), c.copy()
ok(blas.cublasCgemm_v2(handle, 2, 0, m, n, k, scalar(2j, "c8"), up(a), k, up(b), k, scalar(3, "c8"), out, m + 1))
expected[:, :m] = 2j * np.einsum("ik,jk->ji", a.conj(), b) + 3 * c[:, :m]
assert (down(out, c) == expected).all()
assert blas.cublasCgemm_v2(handle, 0, 0, m, n, k, scalar(1, "c8"), out, m - 1, out, k, scalar(0, "c8"), out, m) == 7

# Halves into singles, with one B for the batch, alpha on the card, and NaNs in a C that is not to be read.
a, b, c = small("f2", 2, k, m), small("f2", k, n), np.full((2, n, m), np.nan, "f4")
out, (two, zero) = up(c), (up(np.array(each, "f4")) for each in (2, 0))
ok(blas.cublasSetPointerMode_v2(handle, 1))
operands = (up(a), 2, m, c_int64(m * k), up(b), 2, n, c_int64(0), zero, out, 0, m, c_int64(m * n))
ok(blas.cublasGemmStridedBatchedEx(handle, 0, 1, m, n, k, two, *operands, 2, 68, -1))
assert (down(out, c) == 2 * np.einsum("bki,kj->bji", a, b)).all()
ok(blas.cublasSetPointerMode_v2(handle, 0))

a, b, c = small("f8", 2, k, m), small("f8", 2, n, k), small("f8", 2, n, m)
outs, one = [up(each) for each in c], scalar(1, "f8")
lists = [up(np.array([each.value for each in pointers])) for pointers in (map(up, a), map(up, b), outs)]
ok(blas.cublasDgemmBatched(handle, 0, 0, m, n, k, one, lists[0], m, lists[1], k, one, lists[2], m, 2))
assert ([down(each, c[0]) for each in outs] == np.einsum("bki,bjk->bji", a, b) + c).all()

x, y = small("f8", 2 * m), small("f8", k)
out, result = up(y), np.zeros(1)
ok(blas.cublasDgemv_v2(handle, 1, m, k, one, up(a[0]), m, up(x), 2, one, out, 1))
assert (down(out, y) == np.einsum("ki,i->k", a[0], x[::2]) + y).all()
ok(blas.cublasDdot_v2(handle, m, up(x), 2, up(y), 1, c_void_p(result.ctypes.data)))
assert result == sum(x[::2] * y[:m])
assert blas.cublasDtrsm_v2(handle) == 15


def gelu(x):
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


a, b, bias, c = small("f4", m, k), small("f4", n, k), small("f4", m), small("f4", n, m)
layouts = [made(lt.cublasLtMatrixLayoutCreate, 0, *map(c_int64, each)) for each in ((m, k, k), (k, n, k), (m, n, m))]
ok(lt.cublasLtMatrixLayoutSetAttribute(layouts[0], 1, byref(c_int(1)), c_size_t(4)))  # by rows
product, plain = made(lt.cublasLtMatmulDescCreate, 68, 0), np.einsum("ik,jk->ji", a, b) / 4 + c
ok(lt.cublasLtMatmulDescSetAttribute(product, 8, byref(up(bias)), c_size_t(8)))
epilogues = {1: plain, 4: plain + bias, 6: (plain + bias).clip(0), 36: np.vectorize(gelu)(plain + bias), 256: None}
for epilogue, expected in epilogues.items():
    ok(lt.cublasLtMatmulDescSetAttribute(product, 7, byref(c_int(epilogue)), c_size_t(4)))
    out = up(c)
    operands = (up(a), layouts[0], up(b), layouts[1], scalar(1, "f4"), up(c), layouts[2], out, layouts[2])
    status = lt.cublasLtMatmul(handle, product, scalar(0.25, "f4"), *operands, None, None, c_size_t(0), None)
    assert status == 15 if expected is None else not status and np.allclose(down(out, c), expected, atol=1e-3)
