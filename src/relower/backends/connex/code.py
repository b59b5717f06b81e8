"""Machine code before it has registers, an order, or numbered slots for its symbolic immediates."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from relower.backends.connex.kernel import Access, Slot
from relower.backends.connex.loops import CountedLoop
from relower.connex.instructions import OPERANDS, Opcode
from relower.ir.function import Instruction
from relower.ir.values import Value


@dataclass(eq=False)
class Virtual:
    """A register to be."""

    recipe: "tuple[Opcode, tuple[Operand, ...]] | None" = None  # how to compute it again instead of spilling it
    is_reload: bool = False  # it lives for one unit, so spilling it gains nothing
    number: int = -1  # of the physical register


Operand = Virtual | int | Slot | Value  # a value is a scalar of the host's


@dataclass
class Code:
    opcode: Opcode
    operands: list[Operand] = field(default_factory=list)
    is_masked: bool = False  # the other lanes of the destination keep their old value

    @property
    def written(self) -> Virtual | None:
        first = self.operands[0] if OPERANDS[self.opcode].startswith("d") else None
        return first if isinstance(first, Virtual) else None

    @property
    def read(self) -> list[Virtual]:
        operands = self.operands[1:] if self.written and not self.is_masked else self.operands
        return [operand for operand in operands if isinstance(operand, Virtual)]

    @property
    def is_copy(self) -> bool:
        return self.opcode is Opcode.ISHL and self.operands[2] == 0 and not self.is_masked


@dataclass(eq=False)
class Unit:
    """Instructions that share hidden state: flags, the mask, the product or the shift register.

    No spill or copy ever comes between them. At least `wait` instructions must follow the head before the tail.
    """

    head: list[Code]
    wait: int = 0
    tail: list[Code] = field(default_factory=list)
    advances_row: bool = False  # it steps a row counter of a hardware loop

    def __iter__(self) -> Iterator[Code]:
        yield from self.head
        yield from self.tail


@dataclass(eq=False)
class Segment:
    """Vector instructions that the host launches together."""

    launch: Instruction
    depth: int  # of loops round it
    instructions: list[Instruction] = field(default_factory=list)
    loop: CountedLoop | None = None
    repeats: bool = False  # by the hardware loop; else the host sends the body once for each pass
    constants_go_to: "Segment | None" = None  # ahead of the outermost loop

    setup: list[Unit] = field(default_factory=list)  # once before the passes
    body: list[Unit] = field(default_factory=list)
    accesses: list[tuple[Access, list[Value]]] = field(default_factory=list)  # with their operands for the launch
