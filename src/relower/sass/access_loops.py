"""The per-instruction loop behind `access`."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, FORM, RZ, Ints, Mask, Rows

MOST_PORTS: Final = 20  # a sparse MMA has 18


class PortPlace(NamedTuple):
    column: int  # -1 after a form's last
    file: int = 0  # its first register
    word: int = 0
    zero: int = 0  # the file's zero register, or -1 for a set of predicates
    writes: int = 0


@compiled
def list_accesses(
    rows: Rows, ports: Table[PortPlace], starts: Ints, registers: Ints, writes: Mask, places: Ints
) -> None:
    end = 0
    for at in range(len(rows)):
        starts[at], form = end, rows[at, FORM]
        for place in range(MOST_PORTS):
            port = ports[form, place]
            column, first, word, zero = port.column, port.file, port.word, port.zero
            if column < 0:
                break
            value = rows[at, column]
            if value == zero or (zero < 0 and not value >> word & 1):
                continue
            register = first + word + (value if zero >= 0 else 0)
            if first <= FIRST_UNIFORM:
                register = min(register, FIRST_PREDICATE - 1 if first else RZ)
            registers[end], writes[end], places[end] = register, port.writes != 0, place
            end += 1
    starts[len(rows)] = end
