"""Which registers each instruction reads and writes, hidden ones included, in the numbering of `columns`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relower.sass.access_loops import MOST_PORTS as MOST_PORTS
from relower.sass.access_loops import PortPlace, list_accesses
from relower.sass.columns import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FIRST_UNIFORM_PREDICATE,
    PT,
    REGISTERS,
    RZ,
    Ints,
    Mask,
    Rows,
)
from relower.sass.forms import UNKNOWN, Form, numbers, records
from relower.sass.syntax import ZERO, Kind, Operand

FILES = {
    Kind.REGISTER: 0,
    Kind.UNIFORM: FIRST_UNIFORM,
    Kind.PREDICATE: FIRST_PREDICATE,
    Kind.UNIFORM_PREDICATE: FIRST_UNIFORM_PREDICATE,
}
SET_FILES = {Kind.PREDICATE_SET: FIRST_PREDICATE, Kind.UNIFORM_PREDICATE_SET: FIRST_UNIFORM_PREDICATE}


class Port(NamedTuple):
    """One register of one operand of a form."""

    operand: Operand
    word: int  # which of the operand's registers


class Accesses(NamedTuple):
    """Instruction `i` makes the accesses from `starts[i]` up to `starts[i + 1]`, reads first."""

    starts: Ints
    registers: Ints
    writes: Mask
    ports: Ints  # the place in `ports(form)`


def ports(form: Form) -> Iterator[Port]:
    for operand in sorted(form.operands.values(), key=lambda operand: operand.writes) if form is not UNKNOWN else ():
        count = PT if operand.kind in SET_FILES else form.count(operand) if operand.kind in FILES else 0
        yield from (Port(operand, word) for word in range(count))


def _place(operand: Operand, word: int) -> PortPlace:
    if operand.kind in SET_FILES:
        register = SET_FILES[operand.kind] + word
        return PortPlace(operand.column, register, register, member=1 << word, writes=operand.writes)
    last = {Kind.REGISTER: RZ, Kind.UNIFORM: FIRST_PREDICATE - 1}.get(operand.kind, REGISTERS - 1)
    return PortPlace(operand.column, FILES[operand.kind] + word, last, ZERO[operand.kind], writes=operand.writes)


def _describe(form: Form) -> list[PortPlace]:
    described = [_place(*port) for port in ports(form)]
    return described + [PortPlace()] * (MOST_PORTS - len(described))


_USUAL_PORTS = 5  # more than the mean of all but tensor code
_PORTS = records(PortPlace, _describe)
_PORT_COUNTS = numbers(lambda form: sum(1 for _ in ports(form)))


def accesses(rows: Rows) -> Accesses:
    """Zero registers are left out. A register that lies past the end of its file is listed as the file's last."""
    for each in (_USUAL_PORTS, MOST_PORTS):
        starts, room = np.empty(len(rows) + 1, np.int32), each * len(rows) + MOST_PORTS
        registers, writes, places = np.empty(room, np.int32), np.empty(room, np.bool_), np.empty(room, np.int32)
        if list_accesses(rows, _PORT_COUNTS(), _PORTS(), starts, registers, writes, places):
            break
    return Accesses(starts, registers[: starts[-1]], writes[: starts[-1]], places[: starts[-1]])
