"""A whole row as one vector of 32-bit numbers.

LLVM widens a loop over a row's columns to 64 bits, and on a processor without AVX-512 then finds vectors not worth it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, models, register_model

from relower.compiled.views import Named, View, apart_from_others

_LANE = ir.IntType(32)


class Vector(Named):
    def __init__(self, width: int) -> None:
        self.stored = ir.VectorType(_LANE, width)
        super().__init__(f"vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.stored)


def _row(builder: Any, row: View, value: Any) -> Any:
    return builder.bitcast(builder.extract_value(value, 0), ir.VectorType(_LANE, row.widths[-1]).as_pointer())


def _is_row(view: Any) -> bool:
    return isinstance(view, View) and 0 < view.depth == len(view.widths) and view.element == np.int32


@intrinsic  # type: ignore[untyped-decorator]
def vector(_: object, row: Any) -> Any:
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        apart_from_others(builder, value := builder.load(_row(builder, row, arguments[0]), align=1), row.family)
        return value

    return (Vector(row.widths[-1])(row), load) if _is_row(row) else None


@intrinsic  # type: ignore[untyped-decorator]
def put(_: object, row: Any, numbers: Any) -> Any:
    def store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = builder.store(arguments[1], _row(builder, row, arguments[0]), align=1)
        apart_from_others(builder, stored, row.family)
        return context.get_dummy_value()

    return (types.none(row, numbers), store) if _is_row(row) and numbers == Vector(row.widths[-1]) else None


@intrinsic  # type: ignore[untyped-decorator]
def union(_: object, numbers: Any) -> Any:
    def reduce(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, kind = f"llvm.vector.reduce.or.v{numbers.stored.count}i32", ir.FunctionType(_LANE, [numbers.stored])
        bits = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
        return builder.zext(bits, ir.IntType(64))

    return types.int64(numbers), reduce


def _define(operation: object, build: Callable[[Any, Any, Any], Any]) -> None:
    """For a vector and another, or a number whose low half goes to each lane."""

    @infer_global(operation)
    class _Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: object) -> Any:
            one, other = arguments
            return one(one, one if one == other else types.int64) if isinstance(one, Vector) else None

    @lower_builtin(operation, Vector, types.Any)  # type: ignore[untyped-decorator]
    def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one, other = arguments
        if other.type != one.type:
            first = builder.insert_element(one.type(None), builder.trunc(other, _LANE), _LANE(0))
            other = builder.shuffle_vector(first, first, one.type(None))
        return build(builder, one, other)


_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(operator.eq, lambda builder, one, other: builder.sext(builder.icmp_signed("==", one, other), one.type))
