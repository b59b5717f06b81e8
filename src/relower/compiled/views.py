"""Arrays as the loops see them: an address and a length.

Numba's own arrays carry seven words, count references, and wrap each index. That slows a loop, and above all
its compiling. A view has every axis but the first in its type, and loads each number as 64 bits.
"""

import hashlib
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_ADDRESS = _BYTE.as_pointer()


class Named(types.Type):  # type: ignore[misc]
    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """The same in every process, since one may load what several have compiled."""
        return f"v{hashlib.sha256(self.name.encode()).hexdigest()[:16]}", ()


class View(Named):
    """`depth` axes of an array have been indexed already."""

    def __init__(self, element: np.dtype[Any], widths: tuple[int, ...], depth: int = 0) -> None:
        self.element, self.widths, self.depth = element, widths, depth
        self.family = f"{element}{widths}"
        super().__init__(f"view({self.family}, {depth})")

    def indexed(self, count: int) -> Any:
        if self.depth + count <= len(self.widths):
            return View(self.element, self.widths, self.depth + count)
        return Record(self) if self.element.names else _loaded_as(self.element)


class Record(Named):
    def __init__(self, view: View) -> None:
        self.fields, self.family = dict(view.element.fields or {}), view.family
        super().__init__(f"record({self.family})")


def _loaded_as(element: np.dtype[Any]) -> Any:
    return types.boolean if element.kind == "b" else types.int64


@register_model(View)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: View) -> None:
        super().__init__(manager, view, [("address", types.voidptr), ("length", types.int64)])


register_model(Record)(models.OpaqueModel)


def _view(builder: Any, address: Any, length: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [address, length])


@unbox(View)  # type: ignore[untyped-decorator]
def _unbox(view: View, array: Any, call: Any) -> Any:
    adapted = call.context.make_array(types.Array(types.uint8, len(view.widths) + 1, "C"))(call.context, call.builder)
    failure = call.pyapi.numba_array_adaptor(array, call.builder.bitcast(adapted._getpointer(), _ADDRESS))
    value = _view(call.builder, adapted.data, call.builder.extract_value(adapted.shape, 0))
    return NativeValue(value, is_error=cgutils.is_not_null(call.builder, failure))


def _axes(index: Any) -> int:
    return len(index) if isinstance(index, types.BaseTuple) else 1


@infer_global(operator.getitem)
class _Get(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: object) -> Any:
        view, index = arguments
        return view.indexed(_axes(index))(view, index) if isinstance(view, View) else None


@infer_global(operator.setitem)
class _Set(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: object) -> Any:
        view, index, _ = arguments
        return types.none(view, index, view.indexed(_axes(index))) if isinstance(view, View) else None


@infer_global(len)
class _Length(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: object) -> Any:
        return types.int64(*arguments) if isinstance(arguments[0], View) else None


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Record

    def generic_resolve(self, record: Record, name: str) -> Any:
        element = record.fields[name][0]
        return View(element.base, element.shape, 1) if element.shape else _loaded_as(element)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (view, kind, *_), (value, index, *_) = signature.args, arguments
    is_tuple = isinstance(kind, types.BaseTuple)
    indices = zip(cgutils.unpack_tuple(builder, index), kind, strict=True) if is_tuple else [(index, kind)]
    address = builder.extract_value(value, 0)
    for axis, (each, its_kind) in enumerate(indices, start=view.depth):
        place = context.cast(builder, each, its_kind, types.int64)
        if config.BOUNDSCHECK:
            length = _WORD(view.widths[axis - 1]) if axis else builder.extract_value(value, 1)
            with builder.if_then(builder.icmp_unsigned(">=", place, length), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, (f"axis {axis} of {view} is exceeded",))
        stride = math.prod(view.widths[axis:]) * view.element.itemsize
        address = builder.gep(address, [builder.mul(place, _WORD(stride), flags=["nsw"])], inbounds=True)
    return address


def apart_from_others(builder: Any, access: Any, family: str) -> None:
    """No loop is given one memory as two kinds of array, so a store to one need not make it read the others again."""
    module = builder.module
    kind = module.add_metadata([family, module.add_metadata(["views"]), _WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, _WORD(0)]))


def _load(builder: Any, address: Any, element: np.dtype[Any], family: str) -> Any:
    stored = builder.load(builder.bitcast(address, ir.IntType(8 * element.itemsize).as_pointer()), align=1)
    apart_from_others(builder, stored, family)
    if element.kind == "b":
        return builder.icmp_unsigned("!=", stored, _BYTE(0))
    return builder.sext(stored, _WORD) if element.kind == "i" else builder.zext(stored, _WORD)


def _store(builder: Any, value: Any, address: Any, element: np.dtype[Any], family: str) -> None:
    stored = ir.IntType(8 * element.itemsize)
    value = builder.zext(value, stored) if element.kind == "b" else builder.trunc(value, stored)
    apart_from_others(builder, builder.store(value, builder.bitcast(address, stored.as_pointer()), align=1), family)


@lower_builtin(operator.getitem, View, types.Any)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view, result, address = signature.args[0], signature.return_type, _address(context, builder, signature, arguments)
    if isinstance(result, View):
        return _view(builder, address, _WORD(view.widths[result.depth - 1]))
    return address if isinstance(result, Record) else _load(builder, address, view.element, view.family)


@lower_builtin(operator.setitem, View, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = signature.args[0]
    _store(builder, arguments[2], _address(context, builder, signature, arguments), view.element, view.family)
    return context.get_dummy_value()


@lower_builtin(len, View)  # type: ignore[untyped-decorator]
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


@lower_getattr_generic(Record)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, record: Record, address: Any, name: str) -> Any:
    element, offset = record.fields[name][:2]
    address = builder.gep(address, [_WORD(offset)], inbounds=True)
    if element.shape:
        return _view(builder, address, _WORD(element.shape[0]))
    return _load(builder, address, element, record.family)


@lower_setattr_generic(Record)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    record, kind = signature.args
    element, offset = record.fields[name][:2]
    value = context.cast(builder, arguments[1], kind, _loaded_as(element))
    _store(builder, value, builder.gep(arguments[0], [_WORD(offset)], inbounds=True), element, record.family)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def local(_: object, length: Any) -> Any:
    """So many zeros, on the stack."""

    def allocate(context: Any, builder: Any, *_: object) -> Any:
        words = ir.ArrayType(_WORD, length.literal_value)
        address = builder.bitcast(cgutils.alloca_once(builder, words), _ADDRESS)
        cgutils.memset(builder, address, _WORD(8 * length.literal_value), 0)
        return _view(builder, address, _WORD(length.literal_value))

    return (View(np.dtype(np.int64), ())(length), allocate) if isinstance(length, types.IntegerLiteral) else None


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: object, bits: Any) -> Any:
    def count(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), count
