"""Point every code address at where its target now is."""

import numpy as np

from relower.retarget.addresses import Addresses
from relower.retarget.lowering import Code
from relower.retarget.rules.textures import uses_object
from relower.sass.columns import FORM, INSTRUCTION_BYTES, OFFSET, Rows
from relower.sass.forms import flags
from relower.sass.schedule.origins import moved_columns

_USES_OBJECT = flags(uses_object)
_STARTS_LOOP = flags(lambda form: form.mnemonic == "R2UR")
_ENDS_LOOP = flags(lambda form: form.mnemonic == "BRA" and form["any"])


def relocate(code: Code, addresses: Addresses) -> None:
    program = addresses.program
    branches, targets = addresses.relative
    places = code.counterparts[branches]
    code.rows[places, OFFSET] = (code.landings[targets] - places - 1) * INSTRUCTION_BYTES

    moves, targets = addresses.immediates
    starts = code.landings[program.bounds[program.function_of[moves]]]
    columns, places = moved_columns(program.rows, moves), code.landings[targets]
    if len(addresses.early):
        places -= np.isin(moves, addresses.early)
    code.rows[code.counterparts[moves], columns] = (places - starts) * INSTRUCTION_BYTES
    if len(program.having(_USES_OBJECT)):
        _close_loops(code.rows)


def _close_loops(rows: Rows) -> None:
    """A loop over handles starts at its R2UR. No source has the branch that ends it."""
    ends, starts = (np.flatnonzero(wanted()[rows[:, FORM]]) for wanted in (_ENDS_LOOP, _STARTS_LOOP))
    rows[ends, OFFSET] = (starts[np.searchsorted(starts, ends) - 1] - ends - 1) * INSTRUCTION_BYTES


def relocated_literals(code: Code, addresses: Addresses, function: int) -> bytes:
    literals, first = addresses.program.functions[function].literals, addresses.program.bounds[function]
    if function not in addresses.entries:
        return literals
    changed, entries = np.frombuffer(literals, np.uint8).copy(), addresses.entries[function]
    places, offsets = (np.fromiter(each, np.int64, len(entries)) for each in (entries, entries.values()))
    landings = (code.landings[first + offsets // INSTRUCTION_BYTES] - code.landings[first]) * INSTRUCTION_BYTES
    changed[places[:, None] + np.arange(4)] = landings.astype("<u4").view(np.uint8).reshape(-1, 4)
    return changed.tobytes()
