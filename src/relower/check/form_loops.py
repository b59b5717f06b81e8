"""The per-instruction loop behind `known_forms`."""

from typing import Final

from relower.compiled import compiled
from relower.sass.columns import FORM, KEEP_ISSUING, NO_SIGNAL, READ_SIGNAL, WRITE_SIGNAL, Bytes, Ints, Rows

# Above a bit for the signal of its result, and one for that of its reads
UNKNOWN_BIT: Final = 4
YIELD_BIT: Final = 8


@compiled
def find_forbidden(rows: Rows, by_form: Ints, found: Bytes) -> None:
    for at in range(len(rows)):
        signals = (rows[at, WRITE_SIGNAL] != NO_SIGNAL) + 2 * (rows[at, READ_SIGNAL] != NO_SIGNAL)
        found[at] = by_form[rows[at, FORM]] & (signals | UNKNOWN_BIT | YIELD_BIT * (1 - rows[at, KEEP_ISSUING]))
