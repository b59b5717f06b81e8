"""Types. A predicate is an `i1`; an integer has no sign, its operations do."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    INTEGER = "i"
    FLOAT = "f"
    POINTER = "ptr"
    FLAGS = "flags"


class Type(NamedTuple):
    kind: Kind
    bits: int  # of one element
    lanes: int = 0  # 0 for a scalar

    @property
    def element(self) -> "Type":
        return self.with_lanes(0)

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    @property
    def element_size(self) -> int:
        """In bytes."""
        return (self.bits + 7) // 8

    @property
    def size(self) -> int:
        return self.element_size * max(self.lanes, 1)

    def with_lanes(self, lanes: int) -> "Type":
        return Type(self.kind, self.bits, lanes)

    def as_integer(self, bits: int | None = None) -> "Type":
        """Integers with as many lanes, and as many bits unless told otherwise."""
        return Type(Kind.INTEGER, bits or self.bits, self.lanes)

    def __str__(self) -> str:
        element = f"{self.kind}{self.bits}" if self.kind in (Kind.INTEGER, Kind.FLOAT) else str(self.kind)
        return f"<{self.lanes} x {element}>" if self.lanes else element


I1, I8, I16, I32, I64 = (Type(Kind.INTEGER, bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = (Type(Kind.FLOAT, bits) for bits in (16, 32, 64))
POINTER = Type(Kind.POINTER, 64)

# What an addition or a subtraction passes on to the next higher word.
FLAGS = Type(Kind.FLAGS, 2)
CARRY_FLAG, UNEQUAL_FLAG = 1, 2


def signed(bits: int, width: int) -> int:
    """Read a bit pattern as two's complement."""
    return bits - (bits >> width - 1 << width)
