"""Connex-S has no interlocks: what must be kept apart, and what may stand in between."""

from relower.connex.instructions import Opcode

# These operands are read a cycle early, so the instruction just before must not have written them.
EARLY_OPERANDS = {Opcode.WRITE: "ab", Opcode.IWRITE: "a", Opcode.READ: "b"}

# Each needs one instruction after the one that set its flag.
WHERE = frozenset({Opcode.WHERECRY, Opcode.WHEREEQ, Opcode.WHERELT})

# The instruction tables and the simulators disagree about most flags. All agree that these leave them alone.
KEEPS_FLAGS = WHERE | {
    Opcode.NOP,
    Opcode.VLOAD,
    Opcode.IREAD,
    Opcode.READ,
    Opcode.LDIX,
    Opcode.LDSH,
    Opcode.ENDWHERE,
}
