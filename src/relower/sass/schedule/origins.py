"""Where a register's value comes from, seen through copies and the stack."""

from typing import NamedTuple

import numpy as np

from relower.sass.access import Accesses
from relower.sass.columns import COLUMNS, FORM, RZ, A, B, C, D, Indices, Ints, Mask, Rows, U
from relower.sass.forms import Form, flags, numbers, records
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.origins_loops import COPY, RESTORE, SAVE, Role, trace
from relower.sass.syntax import Kind

ENTRY = -1  # the value was there when the function began


class Origins(NamedTuple):
    """Pairs of a question's number and an instruction that may have made the value, or ENTRY."""

    questions: Indices
    makers: Indices


def _moved_column(form: Form) -> int:
    if form.mnemonic in ("MOV", "UMOV"):
        return B
    is_plain = form.mnemonic == "IMAD" and not form["x"] and not form["-c"] and form.kind(B) is Kind.REGISTER
    return C if is_plain else 0


_MOVED = numbers(_moved_column)
_MOVES_IMMEDIATE = flags(lambda form: form.kind(_moved_column(form)) in (Kind.SIGNED, Kind.UNSIGNED))
_MOVES_CONSTANT = flags(lambda form: form.layout.constant and form.layout.constant.column == _moved_column(form))


def _role(form: Form) -> Role:
    if form.kind(_moved_column(form)) is Kind.REGISTER:
        return Role(COPY, copied=_moved_column(form))
    if form.mnemonic not in ("LDL", "STL") or U in form.operands or form["size"] not in ("32", "64", "128"):
        return Role()
    kind, data = (RESTORE, D) if form.mnemonic == "LDL" else (SAVE, B)
    return Role(kind, words=form.count(form.operands[data]))


_ROLES = records(Role, _role)


def moved_columns(rows: Rows, at: Indices) -> Ints:
    """The column of the source that each instruction copies to its destination, or 0. ptxas copies with IMAD too."""
    columns = _MOVED().take(rows.take(at * COLUMNS + FORM))
    return np.where((columns == C) & (rows.take(at * COLUMNS + A) != RZ), 0, columns)


def loads_immediate(rows: Rows, at: Indices) -> Mask:
    loads: Mask = _MOVES_IMMEDIATE().take(rows.take(at * COLUMNS + FORM)) & (moved_columns(rows, at) > 0)
    return loads


def loads_constant(rows: Rows, at: Indices) -> Mask:
    loads: Mask = _MOVES_CONSTANT().take(rows.take(at * COLUMNS + FORM)) & (moved_columns(rows, at) > 0)
    return loads


class Tracer:
    """A call on the way is stepped over: its callee keeps what the caller uses afterwards."""

    def __init__(self, rows: Rows, accesses: Accesses, flow: Flow) -> None:
        self._code = (rows, _ROLES(), accesses.starts, accesses.registers, accesses.writes)
        self._graph = (flow.starts, flow.predecessor_starts, flow.predecessors, flow.is_entry)

    def origins(self, at: Indices, registers: Ints) -> Origins:
        """What may have made the value that each register has just before its instruction."""
        if not len(at):
            return Origins(at, at)
        blocks = np.searchsorted(self._graph[0], at, side="right") - 1
        room = 4 * len(at) + 1024
        while True:
            found, pending = np.empty((room, 2), np.int64), np.empty((room, 3), np.int64)
            questions = np.ascontiguousarray(at), blocks, registers.astype(np.int64)
            count = trace(*self._code, *self._graph, *questions, found, pending, np.zeros_like(self._graph[0]))
            if count >= 0:
                return Origins(found[:count, 0].copy(), found[:count, 1].copy())
            room *= 8
