"""The per-instruction loop behind `access`."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled
from relower.sass.columns import FORM, Ints, Mask, Rows

MOST_PORTS: Final = 20  # a sparse MMA has 18


class PortPlace(NamedTuple):
    column: int = 0
    first: int = 0  # the register that the value 0 names
    last: int = 0  # of its file
    zero: int = 0  # the file's zero register; 0 for a set of predicates
    member: int = -1  # its bit in such a set
    writes: int = 0


@compiled
def list_accesses(
    rows: Rows, counts: Ints, ports: Table[PortPlace], starts: Ints, registers: Ints, writes: Mask, places: Ints
) -> bool:
    """Returns whether there was room."""
    end = 0
    for at in range(len(rows)):
        if end + MOST_PORTS > len(registers):
            return False
        starts[at], form = end, rows[at, FORM]
        for place in range(counts[form]):  # each is written, and then kept or not, which takes no branch
            port = ports[form, place]
            value = rows[at, port.column] & port.member
            registers[end], writes[end], places[end] = min(port.first + value, port.last), port.writes, place
            end += value != port.zero
    starts[len(rows)] = end
    return True


@compiled
def mark_registers(bounds: Ints, registers: Ints, named: Mask) -> None:
    for function in range(len(named)):
        for access in range(bounds[function], bounds[function + 1]):
            named[function, registers[access]] = True
