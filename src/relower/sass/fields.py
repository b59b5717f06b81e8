"""Bit fields of the 128-bit instruction word."""

from dataclasses import dataclass

from relower.sass.columns import KEEP_ISSUING, READ_SIGNAL, REUSE, STALL, WAITS, WRITE_SIGNAL


@dataclass(frozen=True)
class Field:
    """A number in one or more runs of bits, each a (lowest bit, width), least significant first."""

    runs: tuple[tuple[int, int], ...]
    signed: bool = False
    shift: int = 0  # low bits of the number that are zero and not stored

    @property
    def width(self) -> int:
        return sum(width for _, width in self.runs)

    @property
    def mask(self) -> int:
        return sum((1 << width) - 1 << low for low, width in self.runs)

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest value, and one past the highest."""
        span = 1 << self.width + self.shift
        return (-span // 2, span // 2) if self.signed else (0, span)

    def get(self, word: int) -> int:
        value = 0
        for low, width in reversed(self.runs):
            value = value << width | word >> low & (1 << width) - 1
        if self.signed and value >> self.width - 1:
            value -= 1 << self.width
        return value << self.shift

    def put(self, value: int) -> int:
        """The word that holds `value` and nothing else."""
        if not self.bounds[0] <= value < self.bounds[1] or value % (1 << self.shift):
            raise OverflowError(f"{value:#x} does not fit {self}")
        word, value = 0, value >> self.shift
        for low, width in self.runs:
            word |= (value & (1 << width) - 1) << low
            value >>= width
        return word


def bits(low: int, width: int = 1, *, signed: bool = False, shift: int = 0) -> Field:
    return Field(((low, width),), signed, shift)


OPCODE = bits(0, 12)
CONTROL = {
    STALL: bits(105, 4),
    KEEP_ISSUING: bits(109),
    WRITE_SIGNAL: bits(110, 3),
    READ_SIGNAL: bits(113, 3),
    WAITS: bits(116, 6),
    REUSE: bits(122, 4),
}
