"""What an instruction can take as an operand, apart from another instruction's result."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from relower.ir.types import F16, F32, F64, POINTER, Kind, Type

Bits = int | tuple[int, ...]
FLOAT_FORMATS = {F16.bits: struct.Struct("<e"), F32.bits: struct.Struct("<f"), F64.bits: struct.Struct("<d")}


class Value:
    type: Type


@dataclass(frozen=True)
class Constant(Value):
    """A bit pattern. A vector has one for each lane, or just one if all are the same."""

    type: Type
    bits: Bits

    @property
    def per_lane(self) -> tuple[int, ...]:
        return self.bits if isinstance(self.bits, tuple) else (self.bits,) * self.type.lanes


def constant(type: Type, number: float | Sequence[float]) -> Constant:
    """Integers wrap to the type's width, and numbers of a float type are rounded to it."""
    numbers = number if isinstance(number, Sequence) else [number]
    if type.kind is Kind.FLOAT:
        return from_bits(type, tuple(float_bits(each, type.bits) for each in numbers))
    return from_bits(type, tuple(int(each) & type.mask for each in numbers))


def from_bits(type: Type, bits: Bits) -> Constant:
    return Constant(type, bits[0] if isinstance(bits, tuple) and len(set(bits)) == 1 else bits)


def uniform_bits(value: Value) -> int | None:
    """The bits of a constant that is the same in every lane."""
    return value.bits if isinstance(value, Constant) and isinstance(value.bits, int) else None


def float_bits(number: float, width: int) -> int:
    try:
        return int.from_bytes(FLOAT_FORMATS[width].pack(number), "little")
    except OverflowError:
        return float_bits(float("inf") if number > 0 else float("-inf"), width)


def float_of(bits: int, width: int) -> float:
    return float(FLOAT_FORMATS[width].unpack(bits.to_bytes(width // 8, "little"))[0])


@dataclass(eq=False)
class Parameter(Value):
    type: Type
    name: str = ""
    exclusive: bool = False  # no other pointer reaches what this one does: C's `restrict`
    extent: int = 0  # how many bytes it is known to point to
    copy_alignment: int = 0  # if not 0, those bytes are passed in its place: a CUDA kernel's structure


@dataclass(frozen=True)
class Table(Value):
    """The address of read-only data."""

    data: bytes
    type: Type = POINTER


@dataclass(frozen=True)
class Variable(Value):
    """The address of a module's variable. One without a size is defined elsewhere; if shared, by the launch."""

    name: str
    space: "Space"
    size: int
    alignment: int
    data: bytes = b""  # empty if it starts as zeros
    is_exported: bool = False
    type: Type = POINTER


@dataclass(frozen=True)
class Register(Value):
    """A physical register, or an aligned run of them."""

    type: Type
    number: int


class Space(StrEnum):
    GLOBAL = auto()
    SHARED = auto()
    LOCAL = auto()
    CONSTANT = auto()
    INPUT = auto()
    OUTPUT = auto()
    SYSTEM_VALUE = auto()
    THREAD_STATE = auto()


@dataclass(frozen=True)
class Symbol(Value):
    """A place that holds a value of `type`. A system value has a name, and its component as the offset."""

    type: Type
    space: Space
    bank: int = 0
    offset: int = 0
    name: str = ""
    extent: int = field(default=0, compare=False)  # how many bytes of the bank an offset known at run time may reach
