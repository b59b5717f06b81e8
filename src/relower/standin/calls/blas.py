"""cuBLAS's products, answered by NumPy. Its own kernels are NVIDIA's business, and no port touches them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from relower.standin.context import Context
from relower.standin.dispatch import Int, Needs, answers
from relower.standin.matrices import (
    ADJOINT,
    COMPLEX,
    DOUBLE,
    DOUBLE_COMPLEX,
    HALF,
    INTEGER,
    PLAIN,
    SINGLE,
    TRANSPOSED,
    Matrix,
    scaled_product,
    strided,
)
from relower.standin.status import Lacking, require

_BY_LETTER = {"S": SINGLE, "D": DOUBLE, "H": HALF, "C": COMPLEX, "Z": DOUBLE_COMPLEX}
# The type of alpha and beta, by cublasComputeType_t; or by cudaDataType, as before CUDA 11.
_SCALES = {64: HALF, 65: HALF, 70: DOUBLE, 71: DOUBLE, 72: INTEGER, 73: INTEGER}
_SCALES |= dict.fromkeys((68, 69, 74, 75, 77, 78), SINGLE) | {kind: kind for kind in (*_BY_LETTER.values(), INTEGER)}
_STATUSES = {0: "SUCCESS", 1: "NOT_INITIALIZED", 3: "ALLOC_FAILED", 7: "INVALID_VALUE", 13: "EXECUTION_FAILED"}
_STATUSES |= {15: "NOT_SUPPORTED"}
_FIELDS = {"p": "Q", "i": "i4x", "l": "q"}


@dataclass
class Handle:
    settings: dict[str, int] = field(default_factory=dict)  # none of them changes a result here


class _Operand(NamedTuple):
    starts: Iterable[int]
    kind: int
    leading: int


@contextmanager
def answering(c: Context, handle: int) -> Iterator[None]:
    c.get(handle, Handle)
    with np.errstate(all="ignore"):
        yield
    with c.findings.lock:
        c.findings.answered[c.call] += 1


def _named(pattern: str, letters: str) -> str:
    return " ".join("cublas" + pattern.replace("?", letter) for letter in letters)


def _arguments(c: Context, fields: str) -> tuple[int, ...]:
    """A letter for each pointer, int and long."""
    return c.process.get(c.request.arguments, "".join(_FIELDS[each] for each in fields.replace(" ", "")))


def _kind(c: Context) -> int:
    return _BY_LETTER[c.call[len("cublas")]]


@answers("cublasCreate_v2 cublasLtCreate")
def create(c: Context, result: int) -> None:
    c.give(result, Handle())


@answers("cublasDestroy_v2 cublasLtDestroy", Needs.NOTHING)
def destroy(c: Context, handle: int) -> None:
    c.drop(handle, Handle)


@answers("cublasSetStream_v2 cublasSetMathMode cublasSetPointerMode_v2 cublasSetAtomicsMode cublasSetWorkspace_v2")
def set_mode(c: Context, handle: int, value: int) -> None:
    c.get(handle, Handle).settings[c.call.removeprefix("cublasSet")] = value


@answers("cublasGetStream_v2 cublasGetMathMode cublasGetPointerMode_v2 cublasGetAtomicsMode")
def get_mode(c: Context, handle: int, result: int) -> None:
    value = c.get(handle, Handle).settings.get(c.call.removeprefix("cublasGet"), 0)
    c.process.write(result, value.to_bytes(8, "little")[: 8 if "Stream" in c.call else 4])


@answers("cublasLtGetVersion", Needs.NOTHING)
def version(c: Context) -> int:
    return 10000 * c.library.major


@answers("cublasGetVersion_v2", Needs.NOTHING)
def put_version(c: Context, handle: int, result: int) -> None:
    c.process.put(result, "i", version(c))


@answers("cublasGetStatusName cublasGetStatusString cublasLtGetStatusName cublasLtGetStatusString", Needs.NOTHING)
def status_name(c: Context, code: Int) -> int:
    return c.process.lasting(f"CUBLAS_STATUS_{_STATUSES.get(code, 'INTERNAL_ERROR')}")


def _multiply(c: Context, scale: int, beta: int, a: _Operand, b: _Operand, out: _Operand) -> None:
    handle, a_operation, b_operation, m, n, k, alpha = _arguments(c, "p ii iii p")

    def matrices(operand: _Operand, rows: int, columns: int, operation: int = PLAIN) -> list[Matrix]:
        rows, columns = (rows, columns) if operation == PLAIN else (columns, rows)
        require(operand.leading >= max(1, rows) or not columns or not rows)
        return [Matrix(start, operand.kind, rows, columns, operand.leading) for start in operand.starts]

    if out.kind in (COMPLEX, DOUBLE_COMPLEX):
        scale = out.kind
    with answering(c, handle):
        factor, weight = (Matrix(each, scale).read(c.memory) for each in (alpha, beta))
        batch = zip(matrices(a, m, k, a_operation), matrices(b, k, n, b_operation), matrices(out, m, n), strict=True)
        for left, right, result in batch:
            factors = left.read(c.memory, a_operation), right.read(c.memory, b_operation)
            result.write(c.memory, scaled_product(c.memory, factor, *factors, weight, result))


def _scale(compute: int) -> int:
    if compute not in _SCALES:
        raise Lacking(f"is not emulated for compute type {compute}")
    return _SCALES[compute]


def _listed(c: Context, pointers: int, count: int) -> list[int]:
    require(count >= 0)
    return [int(each) for each in np.frombuffer(c.memory.read(pointers, 8 * count), np.uint64)]


def _gemm(c: Context, *, is_typed: bool, is_strided: bool, is_listed: bool) -> None:
    """All forms go `A B beta C`, where an operand is a pointer, perhaps a type, a leading size and perhaps a stride."""
    operand = "p" + "i" * is_typed + "i" + "l" * is_strided
    is_batch, is_computed = is_strided or is_listed, c.call.startswith("cublasGemm")
    given = iter(_arguments(c, f"p ii iii p {operand} {operand} p {operand}" + "i" * (is_batch + is_computed))[7:])

    def take() -> tuple[int, int, int, int]:
        return next(given), next(given) if is_typed else _kind(c), next(given), next(given) if is_strided else 0

    a, b, beta, out, count = take(), take(), next(given), take(), next(given) if is_batch else 1
    operands = (
        _Operand(_listed(c, start, count) if is_listed else strided(start, kind, stride, count), kind, leading)
        for start, kind, leading, stride in (a, b, out)
    )
    _multiply(c, _scale(next(given)) if is_computed else _kind(c), beta, *operands)


@answers(_named("?gemm_v2", "SDCZ") + " cublasHgemm cublasCgemm3m cublasZgemm3m")
@answers(_named("?gemmStridedBatched", "SDCZH") + " " + _named("?gemmBatched", "SDCZH"))
@answers("cublasSgemmEx cublasCgemmEx cublasGemmEx cublasGemmStridedBatchedEx cublasGemmBatchedEx")
def gemm(c: Context) -> None:
    is_strided = "Strided" in c.call
    _gemm(c, is_typed=c.call.endswith("Ex"), is_strided=is_strided, is_listed="Batched" in c.call and not is_strided)


def _vector(address: int, kind: int, length: int, step: int) -> Matrix:
    if step < 0:
        raise Lacking("is not emulated for negative steps")
    return Matrix(address, kind, length, 1, row_step=step)


@answers(_named("?gemv_v2", "SDCZ"))
def gemv(c: Context) -> None:
    handle, operation, m, n, alpha, a, leading, x, x_step, beta, y, y_step = _arguments(c, "p i ii p pi pi p pi")
    kind = _kind(c)
    require(leading >= max(1, m) and x_step and y_step)
    with answering(c, handle):
        if m and n:
            matrix = Matrix(a, kind, m, n, leading).read(c.memory, operation)
            result, vector = _vector(y, kind, len(matrix), y_step), _vector(x, kind, matrix.shape[1], x_step)
            factor, weight = (Matrix(each, kind).read(c.memory) for each in (alpha, beta))
            result.write(c.memory, scaled_product(c.memory, factor, matrix, vector.read(c.memory), weight, result))


def _dot(c: Context, handle: int, x: Matrix, y: Matrix, result: Matrix) -> None:
    with answering(c, handle):
        result.write(c.memory, x.read(c.memory, ADJOINT if "otc" in c.call else TRANSPOSED) @ y.read(c.memory))


@answers(f"{_named('?dot_v2', 'SD')} {_named('?dotu_v2', 'CZ')} {_named('?dotc_v2', 'CZ')}")
def dot(c: Context, handle: int, n: Int, x: int, x_step: Int, y: int, y_step: Int, result: int) -> None:
    kind = _kind(c)
    _dot(c, handle, _vector(x, kind, max(0, n), x_step), _vector(y, kind, max(0, n), y_step), Matrix(result, kind))


@answers("cublasDotEx cublasDotcEx")
def typed_dot(c: Context) -> None:
    handle, n, x, x_kind, x_step, y, y_kind, y_step, result, kind = _arguments(c, "p i pii pii pi")
    _dot(c, handle, _vector(x, x_kind, max(0, n), x_step), _vector(y, y_kind, max(0, n), y_step), Matrix(result, kind))
