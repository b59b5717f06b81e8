"""cuBLAS's matrices, as NumPy sees them. Products are summed in doubles, and rounded once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relower.emulate.sass.lanes import Values
from relower.emulate.sass.reals import BF16, bits_of, value_of
from relower.standin.memory import Memory
from relower.standin.status import Lacking, require

# By cudaDataType
SINGLE, DOUBLE, HALF, COMPLEX, DOUBLE_COMPLEX, INTEGER, BFLOAT = 0, 1, 2, 4, 5, 10, 14
_STORED = {SINGLE: "f4", DOUBLE: "f8", HALF: "f2", 3: "i1", COMPLEX: "c8", DOUBLE_COMPLEX: "c16", 8: "u1"}
_STORED |= {INTEGER: "i4", BFLOAT: "u2"}
PLAIN, TRANSPOSED, ADJOINT = range(3)


def stored_as(kind: int) -> np.dtype[np.generic]:
    if kind not in _STORED:
        raise Lacking(f"is not emulated for data of type {kind}")
    return np.dtype(_STORED[kind])


@dataclass(frozen=True)
class Matrix:
    address: int
    kind: int
    rows: int = 1
    columns: int = 1
    column_step: int = 1  # in elements
    row_step: int = 1

    def _cells(self, memory: Memory) -> tuple[bytearray, Values]:
        """All the bytes that it spans, and its elements among them."""
        stored, shape = stored_as(self.kind), (self.rows, self.columns)
        require(min(shape) >= 0)
        if not min(shape):
            return bytearray(), np.zeros(shape, stored)
        count = (self.rows - 1) * self.row_step + (self.columns - 1) * self.column_step + 1
        content = bytearray(memory.read(self.address, count * stored.itemsize))
        steps = (self.row_step * stored.itemsize, self.column_step * stored.itemsize)
        return content, np.ndarray(shape, stored, content, strides=steps)

    def read(self, memory: Memory, operation: int = PLAIN) -> Values:
        require(operation in (PLAIN, TRANSPOSED, ADJOINT))
        _, cells = self._cells(memory)
        values = value_of(cells, BF16) if self.kind == BFLOAT else cells.astype(np.result_type(cells, np.float64))
        return values if operation == PLAIN else values.T if operation == TRANSPOSED else values.T.conj()

    def write(self, memory: Memory, values: Values) -> None:
        content, cells = self._cells(memory)
        if cells.dtype.kind == "i":
            limits = np.iinfo(cells.dtype.str)
            values = np.rint(values).clip(limits.min, limits.max) if cells.itemsize == 1 else values.astype(np.int64)
        cells[:] = bits_of(values, BF16) if self.kind == BFLOAT else values
        memory.write(self.address, bytes(content))


def scaled_product(memory: Memory, alpha: Values, a: Values, b: Values, beta: Values, c: Matrix) -> Values:
    """C need not be set if beta is 0."""
    require(a.shape[1] == b.shape[0] and (a.shape[0], b.shape[1]) == (c.rows, c.columns))
    product = alpha * (a @ b) if alpha.any() else np.zeros((c.rows, c.columns))
    return np.asarray(product + beta * c.read(memory) if beta.any() else product)


def strided(address: int, kind: int, stride: int, count: int) -> Sequence[int]:
    """Where each matrix of a batch starts."""
    require(count >= 0)
    return [address + at * stride * stored_as(kind).itemsize for at in range(count)]
