"""The instruction set of the later Connex-S, which has signed and unsigned multiply and reduce."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from relower.errors import BadInput


class Opcode(IntEnum):
    """Bits 31..23 of a word. An instruction with a 16-bit immediate uses only the upper six."""

    NOP = 0x000
    ADD = 0x144
    SUB = 0x154
    ADDC = 0x164
    SUBC = 0x174
    EQ = 0x148
    LT = 0x158
    ULT = 0x168
    NOT = 0x14C
    OR = 0x15C
    AND = 0x16C
    XOR = 0x17C
    SHL = 0x140
    SHR = 0x150
    SHRA = 0x160
    ISHL = 0x141
    ISHR = 0x151
    ISHRA = 0x161
    POPCNT = 0x170
    MULT = 0x108
    MULT_U = 0x109
    MULTLO = 0x128
    MULTHI = 0x138
    LDIX = 0x120
    CELLSHL = 0x112
    CELLSHR = 0x111
    LDSH = 0x130
    READ = 0x124
    WRITE = 0x114
    WHERECRY = 0x11C
    WHEREEQ = 0x11D
    WHERELT = 0x11E
    ENDWHERE = 0x11F
    REDUCE = 0x100
    REDUCE_U = 0x101
    VLOAD = 0x35 << 3
    IREAD = 0x34 << 3
    IWRITE = 0x32 << 3
    SETLC = 0x15 << 3
    IJMPNZ = 0x13 << 3


class Field(NamedTuple):
    low: int
    width: int

    def get(self, word: int) -> int:
        return word >> self.low & (1 << self.width) - 1

    def put(self, value: int) -> int:
        if not 0 <= value < 1 << self.width:
            raise BadInput(f"{value} does not fit in {self.width} bits")
        return value << self.low


OPCODE, SHORT_OPCODE, HAS_IMMEDIATE = Field(23, 9), Field(26, 6), Field(30, 1)
DEST, LEFT, RIGHT, IMMEDIATE = Field(0, 5), Field(5, 5), Field(10, 5), Field(10, 16)

# An operand is a letter: d is written, a and b are registers read, k is an immediate and n a shift count.
FIELDS = {"d": DEST, "a": LEFT, "b": RIGHT, "k": IMMEDIATE, "n": RIGHT}
REGISTER_OPERANDS = "dab"
_OPCODES_BY_OPERANDS = {
    "dab": "ADD SUB ADDC SUBC EQ LT ULT OR AND XOR SHL SHR SHRA",
    "dan": "ISHL ISHR ISHRA",
    "da": "NOT POPCNT",
    "ab": "MULT MULT_U CELLSHL CELLSHR WRITE",
    "db": "READ",
    "dk": "VLOAD IREAD",
    "ak": "IWRITE",
    "d": "MULTLO MULTHI LDIX LDSH",
    "a": "REDUCE REDUCE_U",
    "k": "SETLC IJMPNZ",
    "": "NOP WHERECRY WHEREEQ WHERELT ENDWHERE",
}
OPERANDS = {Opcode[name]: letters for letters, names in _OPCODES_BY_OPERANDS.items() for name in names.split()}


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[int, ...] = ()  # as OPERANDS lists them

    def encode(self) -> int:
        fields = (FIELDS[letter] for letter in OPERANDS[self.opcode])
        return OPCODE.put(self.opcode) | sum(f.put(value) for f, value in zip(fields, self.operands, strict=True))

    def __str__(self) -> str:
        pairs = zip(OPERANDS[self.opcode], self.operands, strict=True)
        operands = ", ".join(f"r{value}" if letter in REGISTER_OPERANDS else str(value) for letter, value in pairs)
        return f"{self.opcode.name.lower()} {operands}".rstrip()


def decode(word: int) -> Instruction:
    """Every set bit must belong to the opcode or to one of its operands."""
    code = SHORT_OPCODE.get(word) << OPCODE.width - SHORT_OPCODE.width if HAS_IMMEDIATE.get(word) else OPCODE.get(word)
    if code in OPERANDS:
        opcode = Opcode(code)
        instruction = Instruction(opcode, tuple(FIELDS[letter].get(word) for letter in OPERANDS[opcode]))
        if instruction.encode() == word:
            return instruction
    raise BadInput(f"{word:08X} is not a Connex-S instruction")
