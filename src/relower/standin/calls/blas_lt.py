"""cuBLASLt's product and its epilogues, answered by NumPy."""

import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from relower.emulate.sass.lanes import Values
from relower.standin.calls.blas import Handle, answering
from relower.standin.context import Context
from relower.standin.dispatch import Int, Needs, answers
from relower.standin.matrices import INTEGER, SINGLE, Matrix, scaled_product, stored_as, strided
from relower.standin.status import Lacking, require

_NO_EPILOGUE, _RELU, _BIAS, _GELU, _AUXILIARY = 1, 2, 4, 32, 128
_EPILOGUES = {_NO_EPILOGUE, _BIAS} | {each | bias for each in (_RELU, _GELU, _GELU | _AUXILIARY) for bias in (0, _BIAS)}
_BY_COLUMN, _BY_ROW = 0, 1
_HEURISTIC = "64xQif16x"  # an algorithm, its workspace, its status and its waves


class _Layout(IntEnum):
    TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCH, STRIDE = range(7)


class _Product(IntEnum):
    COMPUTE, SCALE, POINTER_MODE, A_OPERATION, B_OPERATION = range(5)
    EPILOGUE, BIAS, BIAS_STRIDE, AUXILIARY, AUXILIARY_LEADING, AUXILIARY_STRIDE = 7, 8, 10, 11, 12, 13
    MULTIPROCESSORS, FAST_SUM, BIAS_TYPE = 15, 25, 26


@dataclass
class _Description:
    values: dict[int, int]  # by attribute; the others are 0

    def __getitem__(self, attribute: int) -> int:
        return self.values.get(attribute, 0)


def _described(c: Context, handle: int) -> _Description:
    require(isinstance(c.handles.get(handle), _Description))
    return c.get(handle, _Description)


@answers("cublasLtMatmulDescCreate", Needs.NOTHING)
def describe_product(c: Context, result: int, compute: Int, scale: Int) -> None:
    values = {_Product.COMPUTE: compute, _Product.SCALE: scale, _Product.EPILOGUE: _NO_EPILOGUE, _Product.BIAS_TYPE: -1}
    c.give(result, _Description({int(key): value for key, value in values.items()}))


@answers("cublasLtMatrixLayoutCreate", Needs.NOTHING)
def describe_matrix(c: Context, result: int, kind: Int, rows: int, columns: int, leading: int) -> None:
    c.give(result, _Description(dict(enumerate((kind, _BY_COLUMN, rows, columns, leading, 1)))))


@answers("cublasLtMatmulPreferenceCreate", Needs.NOTHING)
def describe_preference(c: Context, result: int) -> None:
    c.give(result, _Description({}))


@answers("cublasLtMatmulDescDestroy cublasLtMatrixLayoutDestroy cublasLtMatmulPreferenceDestroy", Needs.NOTHING)
def destroy(c: Context, handle: int) -> None:
    if handle:
        c.drop(handle, _Description)


@answers("cublasLtMatmulDescSetAttribute cublasLtMatrixLayoutSetAttribute", Needs.NOTHING)
@answers("cublasLtMatmulPreferenceSetAttribute", Needs.NOTHING)
def set_attribute(c: Context, handle: int, attribute: Int, value: int, size: int) -> None:
    require(size in (1, 2, 4, 8))
    _described(c, handle).values[attribute] = int.from_bytes(c.process.read(value, size), "little", signed=True)


@answers("cublasLtMatmulDescGetAttribute cublasLtMatrixLayoutGetAttribute", Needs.NOTHING)
@answers("cublasLtMatmulPreferenceGetAttribute", Needs.NOTHING)
def get_attribute(c: Context, handle: int, attribute: Int, result: int, size: int, written: int) -> None:
    require(size in (1, 2, 4, 8))
    c.process.write(result, struct.pack("q", _described(c, handle)[attribute])[:size])
    c.process.offer(written, "Q", size)


@answers("cublasLtMatmulAlgoGetHeuristic")
def choose_algorithm(c: Context) -> None:
    handle, *_, wanted, results, count = c.process.get(c.request.arguments, "7Qi4x2Q")
    c.get(handle, Handle)
    require(wanted > 0)
    c.process.put(results, _HEURISTIC, 0, 0, 1)
    c.process.put(count, "i", 1)


def _batch(address: int, layout: _Description, count: int) -> list[Matrix]:
    kind, order, rows, columns, leading, _, stride = (layout[each] for each in _Layout)
    if order not in (_BY_COLUMN, _BY_ROW) or any(value for key, value in layout.values.items() if key > _Layout.STRIDE):
        raise Lacking("is emulated only for matrices in plain rows or columns")
    require(leading >= (rows if order == _BY_COLUMN else columns))
    steps = (leading, 1) if order == _BY_COLUMN else (1, leading)
    return [Matrix(start, kind, rows, columns, *steps) for start in strided(address, kind, stride, count)]


@answers("cublasLtMatmul")
def multiply(c: Context) -> None:
    handle, description, alpha, *operands = c.process.get(c.request.arguments, "12Q")
    product, beta = _described(c, description), operands.pop(4)
    if unknown := [key for key, value in product.values.items() if value and key not in list(_Product)]:
        raise Lacking(f"is not emulated with attribute {unknown[0]}")
    if product[_Product.EPILOGUE] not in _EPILOGUES or product[_Product.POINTER_MODE] > 1:
        raise Lacking("is emulated only with scalar factors, and epilogues of bias, ReLU and GELU")
    count = _described(c, operands[-1])[_Layout.BATCH]
    batches = [_batch(operands[at], _described(c, operands[at + 1]), count) for at in range(0, 8, 2)]
    with answering(c, handle):
        factor, weight = (Matrix(each, product[_Product.SCALE]).read(c.memory) for each in (alpha, beta))
        for number, (a, b, addend, result) in enumerate(zip(*batches, strict=True)):
            require((addend.rows, addend.columns) == (result.rows, result.columns))
            factors = a.read(c.memory, product[_Product.A_OPERATION]), b.read(c.memory, product[_Product.B_OPERATION])
            values = scaled_product(c.memory, factor, *factors, weight, addend)
            result.write(c.memory, _epilogue(c, product, number, result, values))


def _epilogue(c: Context, product: _Description, number: int, result: Matrix, values: Values) -> Values:
    def start(pointer: int, stride: int, kind: int) -> int:
        return product[pointer] + number * product[stride] * stored_as(kind).itemsize

    epilogue = product[_Product.EPILOGUE]
    if epilogue & _BIAS:
        is_scaled_integer = stored_as(result.kind).kind == "i" and result.kind != INTEGER
        kind = product[_Product.BIAS_TYPE]
        kind = kind if kind >= 0 else SINGLE if is_scaled_integer else result.kind
        values = values + Matrix(start(_Product.BIAS, _Product.BIAS_STRIDE, kind), kind, result.rows).read(c.memory)
    if epilogue & _AUXILIARY:
        address = start(_Product.AUXILIARY, _Product.AUXILIARY_STRIDE, result.kind)
        leading = product[_Product.AUXILIARY_LEADING]
        require(leading >= result.rows)
        Matrix(address, result.kind, result.rows, result.columns, leading).write(c.memory, values)
    if epilogue & _GELU:  # cuBLAS documents this approximation
        return np.asarray(values / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (values + 0.044715 * values**3))))
    return np.maximum(values, 0) if epilogue & _RELU else values
