"""Machine instructions inside the IR, and what is known about the memory that they touch.

Their `text` is assembly with numbered fields: the results, then the operands. A field is a register, unless it says
what else it takes: `i` an integer, `k` a float, `m` a float's sign and magnitude as modifiers, `f` those or a float,
`v` any number, `n` one that has a field of its own.
Lines that nothing may come between are parted by `; `, and `#+2` among them is the place two lines on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from relower.ir.builder import Builder
from relower.ir.ops import Op
from relower.ir.types import F16, I32, Type
from relower.ir.values import Parameter, Value, constant

# The uniform registers that a call of the driver leaves alone
DESCRIPTOR = "UR36"
SCRATCH = 38  # read right after it is written, so no other path of the warp runs between; the next one is zero
HANDLES = range(40, 62, 2)


class Place(StrEnum):
    GLOBAL = auto()
    SHARED = auto()
    LOCAL = auto()
    PARAMETERS = auto()
    CONSTANT = auto()
    GENERIC = auto()


BANKS = {Place.PARAMETERS: 0, Place.CONSTANT: 3}
BANK_REACH = 1 << 15  # a constant's offset has 16 bits and a sign
WINDOWED = frozenset({Place.SHARED, Place.LOCAL, *BANKS})  # their addresses have 32 bits


@dataclass(frozen=True)
class Access:
    place: Place
    root: Parameter | None = None  # the one argument that the address comes from
    writes: bool = False
    is_ordered: bool = False  # it passes no other access
    caching: str = ""  # the suffix that asks for it
    base: Value | None = field(default=None, compare=False)  # of its address, once the constant part is split off
    offsets: range = field(default=range(0), compare=False)  # of its bytes from there

    def must_follow(self, other: "Access") -> bool:
        if self.place in BANKS or other.place in BANKS:
            return False
        if self.is_ordered or other.is_ordered:
            return True
        is_apart = self.offsets.stop <= other.offsets.start or other.offsets.stop <= self.offsets.start
        if is_apart and self.base and (self.base, self.place) == (other.base, other.place):
            return False
        if self.root and other.root and self.root is not other.root and (self.root.exclusive or other.root.exclusive):
            return False
        return (self.writes or other.writes) and (
            self.place is other.place or Place.GENERIC in (self.place, other.place)
        )

    def __str__(self) -> str:
        return self.place


ORDERED = Access(Place.GENERIC, writes=True, is_ordered=True)


def native(build: Builder, text: str, type: Type, *operands: Value) -> Value:
    return build.op(Op.NATIVE, *operands, type=type, text=text)


def effect(
    build: Builder, text: str, types: Sequence[Type] = (), *operands: Value, **attributes: object
) -> tuple[Value, ...]:
    """An instruction that stays even if nothing uses its results, and by default keeps its place among the others."""
    return build.produce(Op.CALL, operands, types, {"text": text, "access": ORDERED, **attributes})


def size_suffix(size: int) -> str:
    return {1: ".U8", 2: ".U16", 4: "", 8: ".64", 16: ".128"}[size]


def read_bank(build: Builder, type: Type, offset: int, bank: int = 0, size: int = 0) -> Value:
    text = f"LDC{size_suffix(size or type.size)} {{0}}, c[{bank:#x}]"
    if offset >= BANK_REACH:
        return native(build, text + "[{1}+0x0]", type, constant(I32, offset))
    return build.op(Op.NATIVE, type=type, text=text + f"[{offset:#x}]", constant=(bank, offset))


def fused(build: Builder, a: Value, b: Value, c: Value) -> Value:
    if a.type == F16:
        return native(build, "HFMA2 {0}, {1:m}.H0_H0, {2:m}.H0_H0, {3:m}.H0_H0", F16, a, b, c)
    return native(build, f"{'D' if a.type.bits == 64 else 'F'}FMA {{0}}, {{1:m}}, {{2:f}}, {{3:f}}", a.type, a, b, c)
