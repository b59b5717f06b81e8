"""What the loader writes into a function's code. A kernel that asserts may have hundreds, so they are columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Column: TypeAlias = NDArray[np.int64]


class Patch(IntEnum):
    ADDRESS_LOW = 1  # the low half of an address, into the 32-bit immediate
    ADDRESS_HIGH = 2
    CALL_TARGET = 3  # the address of a function, into an absolute call


class CodeRelocation(NamedTuple):
    offset: int  # of the instruction, in its function's code
    patch: Patch
    symbol: str
    addend: int
    into_own_code: bool  # the symbol is this function, so the addend is an offset in its code
    symbol_index: int = 0  # in Cubin.symbols; the names of local symbols can repeat


@dataclass(eq=False, slots=True)
class CodeRelocations:
    offsets: Column
    patches: Column
    addends: Column
    into_own_code: NDArray[np.bool_]
    symbol_indices: Column
    names: Sequence[str] | Mapping[int, str] = field(repr=False)  # by symbol index

    @staticmethod
    def of(relocations: Iterable[CodeRelocation]) -> "CodeRelocations":
        rows = list(relocations)
        numbers = [(each.offset, each.patch, each.addend, each.into_own_code, each.symbol_index) for each in rows]
        offsets, patches, addends, own, indices = np.array(numbers, np.int64).reshape(-1, 5).T
        names = {each.symbol_index: each.symbol for each in rows}
        return CodeRelocations(offsets, patches, addends, own != 0, indices, names)

    @staticmethod
    def joined(lists: Sequence["CodeRelocations"]) -> "CodeRelocations":
        """With no names, since the functions may be of several cubins."""
        offsets, patches, addends, own, indices = map(
            np.concatenate, zip(*(each._columns for each in lists), strict=True)
        )
        return CodeRelocations(offsets, patches, addends, own, indices, {})

    @property
    def _columns(self) -> tuple[Column, Column, Column, NDArray[np.bool_], Column]:
        return self.offsets, self.patches, self.addends, self.into_own_code, self.symbol_indices

    def __len__(self) -> int:
        return len(self.offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodeRelocations) and (self is other or self._key() == other._key())

    def _key(self) -> tuple[object, ...]:
        """Other symbols count by their names, and the function's own as that."""
        others = [self.names[each] for each in self.symbol_indices[~self.into_own_code].tolist()]
        return *(each.tobytes() for each in (self.offsets, self.patches, self.addends, self.into_own_code)), others

    def __iter__(self) -> Iterator[CodeRelocation]:
        for offset, patch, addend, is_own, index in zip(*(each.tolist() for each in self._columns), strict=True):
            yield CodeRelocation(offset, Patch(patch), self.names[index], addend, is_own, index)

    def callees(self) -> set[int]:
        """The symbols that are called."""
        return set(self.symbol_indices[self.patches == Patch.CALL_TARGET.value].tolist()) if len(self) else set()

    def pointees(self) -> set[int]:
        """The symbols whose own address is taken."""
        if not len(self):
            return set()
        return set(self.symbol_indices[(self.patches != Patch.CALL_TARGET.value) & (self.addends == 0)].tolist())


NO_RELOCATIONS = CodeRelocations.of(())
