"""Functions that repeat an earlier one under another name, as a template's often do for several types."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from isal.isal_zlib import crc32

from relower.containers.cubin.model import Cubin
from relower.containers.cubin.portable import OFFSET_LISTS

Result = TypeVar("Result")

_LISTS = frozenset(OFFSET_LISTS)


class Place(NamedTuple):
    cubin: int
    function: int


class Repeats:
    """`lists` run parallel, as ports and their sources do. A function is a repeat only if it is one in each."""

    def __init__(self, *lists: Sequence[Cubin]) -> None:
        self._kept: list[list[int]] = []
        self._origins: list[list[Place]] = []  # among those that are kept
        firsts: dict[tuple[int, int], tuple[Place, Place]] = {}
        for number, cubin in enumerate(lists[0]):
            kept, origins, is_linked = list[int](), list[Place](), cubin.is_linked
            for at, function in enumerate(cubin.functions):
                here, origin = Place(number, at), Place(number, len(kept))
                first, its_origin = (
                    (here, origin) if is_linked else firsts.setdefault((cubin.sm, crc32(function.code)), (here, origin))
                )
                if first != here and all(_are_alike(cubins, first, here) for cubins in lists):
                    origin = its_origin
                else:
                    kept.append(at)
                origins.append(origin)
            self._kept.append(kept)
            self._origins.append(origins)

    def without(self, cubins: Sequence[Cubin]) -> list[Cubin]:
        """One of the lists with no repeats. Only the architectures, functions and parts mean anything."""
        return [
            cubin
            if len(kept) == len(cubin.functions)
            else replace(
                cubin, functions=tuple(cubin.functions[at] for at in kept), parts=[cubin.parts[at] for at in kept]
            )
            for cubin, kept in zip(cubins, self._kept, strict=True)
        ]

    def spread(self, results: Sequence[Sequence[Result]]) -> list[list[Result]]:
        """From those of the functions that were kept to those of all."""
        return [[results[cubin][function] for cubin, function in origins] for origins in self._origins]


def _are_alike(cubins: Sequence[Cubin], one: Place, other: Place) -> bool:
    first, second = (cubins[cubin].functions[at] for cubin, at in (one, other))
    listed, relisted = (cubins[cubin].parts[at].attributes.only(_LISTS) for cubin, at in (one, other))
    return replace(second, name=first.name) == first and listed == relisted
