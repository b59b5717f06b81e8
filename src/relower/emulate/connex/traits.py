"""What the simulator's loops need to know about each opcode, as a table."""

import numpy as np
from numpy.typing import NDArray

from relower.connex.hazards import EARLY_OPERANDS, KEEPS_FLAGS
from relower.connex.instructions import FIELDS, OPCODE, OPERANDS, Opcode
from relower.connex.machine import Edition
from relower.emulate.connex.state import CARRY, EQUAL, LESS

USED_BITS, WRITES, READS_A, READS_B, EARLY_A, EARLY_B, FLAG_RULE, SETS_TRUSTED, KEEPS_TRUST, NEEDS_FLAG = range(10)
IS_SIGNED = 10

# How an instruction derives the carry from its operands, as OPINCAA's simulator does.
NO_FLAGS, SUM, DIFFERENCE, CARRIED_SUM, CARRIED_DIFFERENCE = range(5)
_FLAG_RULES = {
    **dict.fromkeys((Opcode.ADD, Opcode.EQ, Opcode.SHL), SUM),
    **dict.fromkeys((Opcode.SUB, Opcode.LT, Opcode.OR, Opcode.SHRA), DIFFERENCE),
    **dict.fromkeys((Opcode.ADDC, Opcode.AND), CARRIED_SUM),
    **dict.fromkeys((Opcode.SUBC, Opcode.XOR), CARRIED_DIFFERENCE),
}
_SETS_TRUSTED = {Opcode.ADD: CARRY, Opcode.SUB: CARRY, Opcode.EQ: EQUAL, Opcode.LT: LESS}
_NEEDS_FLAG = {
    **dict.fromkeys((Opcode.ADDC, Opcode.SUBC, Opcode.WHERECRY), CARRY),
    Opcode.WHEREEQ: EQUAL,
    Opcode.WHERELT: LESS,
}
# Every source agrees that these leave the flags alone too, though the compiler does not lean on it.
_ALSO_KEEPS_FLAGS = {Opcode.MULTLO, Opcode.MULTHI, Opcode.POPCNT, Opcode.IWRITE}


def _table(edition: Edition) -> NDArray[np.int64]:
    table = np.full((1 << OPCODE.width, IS_SIGNED + 1), -1, np.int64)
    for opcode, letters in OPERANDS.items():
        fields = [FIELDS[letter] for letter in letters]
        early = EARLY_OPERANDS.get(opcode, "")
        table[opcode] = [
            OPCODE.put(opcode) | sum(field.put((1 << field.width) - 1) for field in fields),
            *(letter in letters for letter in "dab"),
            *(letter in early for letter in "ab"),
            _FLAG_RULES.get(opcode, NO_FLAGS),
            _SETS_TRUSTED.get(opcode, -1),
            opcode in KEEPS_FLAGS | _ALSO_KEEPS_FLAGS,
            _NEEDS_FLAG.get(opcode, -1),
            edition is Edition.LATER and opcode in (Opcode.MULT, Opcode.REDUCE),
        ]
    if edition is Edition.PUBLISHED:
        table[[Opcode.MULT_U, Opcode.REDUCE_U]] = -1
    return table


TRAITS = {edition: _table(edition) for edition in Edition}
