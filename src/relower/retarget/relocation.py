"""Point every code address at where its target now is."""

import struct

from relower.retarget.addresses import Addresses
from relower.retarget.lowering import Code
from relower.sass.columns import INSTRUCTION_BYTES, OFFSET
from relower.sass.schedule.origins import moved_columns


def relocate(code: Code, addresses: Addresses) -> None:
    program = addresses.program
    branches, targets = addresses.relative
    places = code.counterparts[branches]
    code.rows[places, OFFSET] = (code.landings[targets] - places - 1) * INSTRUCTION_BYTES

    moves, targets = addresses.immediates
    starts = code.landings[program.bounds[program.function_of[moves]]]
    columns = moved_columns(program.rows, moves)
    code.rows[code.counterparts[moves], columns] = (code.landings[targets] - starts) * INSTRUCTION_BYTES


def relocated_literals(code: Code, addresses: Addresses, function: int) -> bytes:
    literals, first = addresses.program.functions[function].literals, addresses.program.bounds[function]
    if function not in addresses.entries:
        return literals
    changed = bytearray(literals)
    for place, offset in addresses.entries[function].items():
        landing = code.landings[first + offset // INSTRUCTION_BYTES] - code.landings[first]
        struct.pack_into("<I", changed, place, landing * INSTRUCTION_BYTES)
    return bytes(changed)
