"""The per-instruction loop behind `origins`. A place is a register, or a word of the stack frame past REGISTERS."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, inner
from relower.sass.columns import (
    FORM,
    GUARD,
    GUARD_NEGATED,
    OFFSET,
    PT,
    REGISTERS,
    RZ,
    STACK_POINTER,
    A,
    B,
    C,
    D,
    Indices,
    Ints,
    Mask,
    Rows,
)

# Kinds of role
COPY: Final = 1
SAVE: Final = 2
RESTORE: Final = 3

_UNTOUCHED: Final = -1
_MADE_HERE: Final = -2


class Role(NamedTuple):
    kind: int = 0
    copied: int = 0  # the column
    words: int = 0  # that it saves or restores


@inner
def _place_before(
    rows: Rows, roles: Table[Role], starts: Ints, registers: Ints, writes: Mask, at: int, place: int
) -> int:
    """Where the value that this instruction leaves in `place` was before it."""
    role, column, words = roles[rows[at, FORM]].kind, roles[rows[at, FORM]].copied, roles[rows[at, FORM]].words
    slot = REGISTERS + (rows[at, OFFSET] >> 2)
    if role == COPY and (rows[at, column] == RZ or (column == C and rows[at, A] != RZ)):
        role = 0
    if role != COPY and rows[at, A] != STACK_POINTER:
        role = 0
    if place >= REGISTERS and role == SAVE and slot <= place < slot + words:
        return int(rows[at, B] + place - slot)
    for k in range(starts[at], starts[at + 1]):
        if writes[k] and registers[k] == (place if place < REGISTERS else STACK_POINTER):
            if place < REGISTERS and role == COPY:
                return int(rows[at, column])
            if place < REGISTERS <= slot and role == RESTORE:
                return int(slot + place - rows[at, D])
            return _MADE_HERE
    return _UNTOUCHED


@compiled
def trace(
    rows: Rows,
    roles: Table[Role],
    starts: Ints,
    registers: Ints,
    writes: Mask,
    blocks: Indices,
    predecessor_starts: Indices,
    predecessors: Indices,
    is_entry: Mask,
    asked: Indices,
    asked_blocks: Indices,
    asked_places: Indices,
    found: Indices,
    pending: Indices,
    visitor: Indices,
) -> int:
    """Return how many pairs were found, or -1 if `found` or `pending` is too small."""
    count = 0
    for question in range(len(asked)):
        pending[0, 0], pending[0, 1], pending[0, 2] = asked_blocks[question], asked[question], asked_places[question]
        done, queued = 0, 1
        while done < queued:
            block, at, place = pending[done, 0], pending[done, 1] - 1, pending[done, 2]
            done += 1
            while at >= blocks[block] and place >= 0:
                if max(count, queued) + 2 >= len(found):
                    return -1
                before = _place_before(rows, roles, starts, registers, writes, at, place)
                if before == _MADE_HERE:
                    found[count, 0], found[count, 1] = question, at
                    count += 1
                elif before != _UNTOUCHED:
                    queued = _enqueue(pending, queued, block, at, before, True)
                if before != _UNTOUCHED and rows[at, GUARD] == PT and rows[at, GUARD_NEGATED] == 0:
                    place = -1
                at -= 1
            if place < 0:
                continue
            if max(count, queued) + 2 + predecessor_starts[block + 1] - predecessor_starts[block] >= len(found):
                return -1
            if is_entry[block]:
                found[count, 0], found[count, 1] = question, -1
                count += 1
            for k in range(predecessor_starts[block], predecessor_starts[block + 1]):
                earlier = predecessors[k]
                queued = _enqueue(pending, queued, earlier, blocks[earlier + 1], place, visitor[earlier] > question)
                visitor[earlier] = question + 1
    return count


@inner
def _enqueue(pending: Indices, queued: int, block: int, end: int, place: int, may_repeat: bool) -> int:
    for k in range(queued - 1 if may_repeat else -1, -1, -1):
        if pending[k, 0] == block and pending[k, 1] == end and pending[k, 2] == place:
            return queued
    pending[queued, 0], pending[queued, 1], pending[queued, 2] = block, end, place
    return queued + 1
