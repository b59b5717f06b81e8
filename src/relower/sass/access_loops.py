"""The per-instruction loop behind `access`."""

from relower.compiled import compiled
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, FORM, RZ, Ints, Mask, Rows


@compiled
def list_accesses(rows: Rows, ports: Ints, starts: Ints, registers: Ints, writes: Mask, places: Ints) -> None:
    """A port is (column, first register of its file, word, the file's zero register or -1 for a set, writes)."""
    end = 0
    for at in range(len(rows)):
        starts[at], form = end, rows[at, FORM]
        for place in range(ports.shape[1]):
            column, first, word, zero = (
                ports[form, place, 0],
                ports[form, place, 1],
                ports[form, place, 2],
                ports[form, place, 3],
            )
            if column < 0:
                break
            value = rows[at, column]
            if value == zero or (zero < 0 and not value >> word & 1):
                continue
            register = first + word + (value if zero >= 0 else 0)
            if first <= FIRST_UNIFORM:
                register = min(register, FIRST_PREDICATE - 1 if first else RZ)
            registers[end], writes[end], places[end] = register, ports[form, place, 4], place
            end += 1
    starts[len(rows)] = end
