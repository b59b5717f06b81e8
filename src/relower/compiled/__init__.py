"""Compile per-instruction loops with Numba."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, Protocol, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from relower.compiled import vectors, views
from relower.compiled.cache import cache_for
from relower.compiled.pipeline import Pipeline, register_helper

Loop = TypeVar("Loop", bound=Callable[..., object])
Record = TypeVar("Record", covariant=True)
Fields = TypeVar("Fields", bound=tuple[int, ...])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}  # the last two only save time

local = cast(Callable[[int], NDArray[np.int64]], views.local)
lowest_bit = cast(Callable[[int], int], views.lowest_bit)  # its number, where some bit is set


class Table(Protocol[Record]):
    """An array of records as a loop sees it: each has the fields of a named tuple of integers."""

    def __getitem__(self, index: int | tuple[int, int]) -> Record: ...

    def __len__(self) -> int: ...


class Vector(Protocol):
    """A row's numbers, in 32 bits each. A shift is by less than 32, and `==` gives -1 or 0 in each lane."""

    def __and__(self, other: "Vector | int") -> "Vector": ...
    def __or__(self, other: "Vector | int") -> "Vector": ...
    def __xor__(self, other: "Vector | int") -> "Vector": ...
    def __lshift__(self, other: "Vector | int") -> "Vector": ...
    def __rshift__(self, other: "Vector | int") -> "Vector": ...
    def __eq__(self, other: "Vector | int") -> "Vector": ...  # type: ignore[override]


vector = cast(Callable[[NDArray[np.int32]], Vector], vectors.vector)
put = cast(Callable[[NDArray[np.int32], Vector], None], vectors.put)
union = cast(Callable[[Vector], int], vectors.union)  # of all the lanes' bits, without a sign


def record_type(kind: type, field: type[np.integer] = np.int32) -> np.dtype[np.void]:
    return _record_type(tuple(kind.__annotations__), np.dtype(field))


@lru_cache
def _record_type(names: tuple[str, ...], field: np.dtype[np.integer]) -> np.dtype[np.void]:
    return np.dtype([(name, field) for name in names])


def table_of(kind: type[Fields], records: Sequence[Fields]) -> Table[Fields]:
    return cast(Table[Fields], np.array(records, record_type(kind, np.int64)))


def blank_table(kind: type[Record], count: int) -> Table[Record]:
    """Of records that a loop fills, whose class need only list their fields."""
    return cast(Table[Record], np.zeros(count, record_type(kind, np.int64)))


def inner(helper: Loop) -> Loop:
    """Compile `helper` into each of its callers, with no entry from Python."""
    register_helper(helper, is_inlined=True)
    return helper


def apart(helper: Loop) -> Loop:
    """The same for a helper that is large and seldom run, so that its callers may share it."""
    register_helper(helper, is_inlined=False)
    return helper


def compiled(loop: Loop) -> Loop:
    """Compile `loop` on first use. It takes integers, arrays and named tuples of them, and sees the arrays as views.

    So it cannot make arrays, slice them or index them from the end, and only their first axis may vary in length.
    """
    dispatcher = numba.njit(pipeline_class=Pipeline, _nrt=False, **_OPTIONS)(loop)
    dispatcher._cache = cache_for(loop)
    entries: dict[object, Callable[..., object]] = {}

    @wraps(loop)
    def run(*arguments: object) -> object:
        if (key := _key(arguments)) not in entries:
            if dispatcher is loop:
                raise OSError("relower's loops have to be compiled: unset NUMBA_DISABLE_JIT")
            entries[key] = dispatcher.compile(tuple(map(_type, arguments)))
        return entries[key](*arguments)

    vars(run).update(dispatcher=dispatcher)
    return cast(Loop, run)


def compiled_for_any_shape(loop: Loop) -> Loop:
    """With Numba's own arrays."""
    dispatcher = numba.njit(**_OPTIONS)(loop)
    dispatcher._cache = cache_for(loop)
    return cast(Loop, dispatcher)


def _key(values: tuple[Any, ...]) -> tuple[object, ...]:
    return tuple(
        [
            (each.dtype, each.shape[1:], each.flags.c_contiguous)
            if isinstance(each, np.ndarray)
            else _key(each)
            if isinstance(each, tuple)
            else type(each)
            for each in values
        ]
    )


def _type(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types(list(map(_type, value)), type(value))
    if not isinstance(value, np.ndarray):
        return numba.types.boolean if isinstance(value, bool | np.bool_) else numba.types.int64
    if not value.flags.c_contiguous:
        raise TypeError("a loop was given an array with gaps")
    return views.View(value.dtype, value.shape[1:])
