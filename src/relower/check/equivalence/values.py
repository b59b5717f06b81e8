"""What a register of ported code can be known to hold, in terms of the source's registers and constants.

A value is a kind and a payload. A cell of the state holds one, perhaps only for the threads in which a guard is true.
"""

from typing import Final

import numpy as np

from relower.compiled import apart, inner, lowest_bit
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, REGISTERS, Indices

NEXT_KIND: Final = 1 << 40
PAYLOAD: Final = NEXT_KIND - 1
KINDS: Final = 0xFF * NEXT_KIND

# The payload of these is a register of the source.
SAME: Final = 0
UNMOVED: Final = 1 * NEXT_KIND  # the same, but it would be wrong as a code address
MAYBE_MASKED: Final = 2 * NEXT_KIND  # the same, and on some paths MASKED
MASKED: Final = 3 * NEXT_KIND  # the same: a generic pointer's low bits, which count the shared base
MOVED: Final = 4 * NEXT_KIND  # the code address that matches the source's
UNMASKED: Final = 5 * NEXT_KIND  # the source's shared address, from a generic pointer
COUNTER: Final = 6 * NEXT_KIND  # the program counter
SPENT: Final = 7 * NEXT_KIND  # one of those, by the path that was taken, so nothing may read it
SHIFTED: Final = 8 * NEXT_KIND  # and up to SHIFTED + 4 kinds: the register shifted left by that many bits
MOST_SHIFT: Final = 4
PACKED: Final = 13 * NEXT_KIND  # the predicate, in its own bit of a word

UNKNOWN: Final = 16 * NEXT_KIND
NUMBER: Final = 17 * NEXT_KIND
CONSTANT: Final = 18 * NEXT_KIND  # by the source's bank and offset
BIASED: Final = 19 * NEXT_KIND  # a constant that has yet to have something taken off it
BORROW: Final = 20 * NEXT_KIND  # the carry of that subtraction
CLUSTER_SIZE: Final = 21 * NEXT_KIND
CLUSTER_STEP: Final = 22 * NEXT_KIND  # the index that ptxas reads some constants with

WORD: Final = 0xFFFFFFFF
BANK_SIZE: Final = 1 << 16

_GUARD_SHIFT: Final = 48
_VALUE: Final = (1 << _GUARD_SHIFT) - 1
_GUARDS: Final = 0xFF
_ELSE_SHIFT: Final = 56  # one more than the kind of its own register that it holds where the guard is false, or 0
UNGUARDED: Final = 0
_END_OF_PREDICATES: Final = FIRST_PREDICATE + 16

# Beyond the registers: spill slots, the depth of the source's stack, which registers some cell depends on, which
# guards may be false, and since the subroutine was entered, which cells have been written and which have been used as a
# code address.
FIRST_SLOT: Final = REGISTERS
SLOTS: Final = 32
DEPTH: Final = FIRST_SLOT + SLOTS
CELLS: Final = DEPTH + 1
_RUN: Final = 16  # cells that are compared at once; the last run ends among the words that follow
_WATCHED: Final = CELLS
_DOUBTED: Final = _WATCHED + REGISTERS // 64
_WRITTEN: Final = _DOUBTED + 1
_USED_UP: Final = _WRITTEN + CELLS // 64 + 1
STATE: Final = _USED_UP + CELLS // 64 + 1


def at_entry() -> Indices:
    state = np.array([*range(REGISTERS), *[UNKNOWN] * (CELLS - REGISTERS), *[0] * (STATE - CELLS)], np.int64)
    state[_DOUBTED] = -1
    state[_WRITTEN:_USED_UP] = -1  # outside subroutines nobody asks, and so a loop's writes are no news at its head
    return state


@inner
def guard_on(predicate: int, is_negated: int) -> int:
    """Opposite guards differ in their lowest bit."""
    return 2 * (predicate - FIRST_PREDICATE + 1) + is_negated


@inner
def read(state: Indices, cell: int, guard: int) -> int:
    """The value in the threads that run an instruction with this guard."""
    held = int(state[cell])
    needs = held >> _GUARD_SHIFT & _GUARDS
    if needs in (UNGUARDED, guard) or not state[_DOUBTED] >> needs & 1:
        return held & _VALUE
    otherwise = ((held >> _ELSE_SHIFT) - 1) * NEXT_KIND + cell if held >> _ELSE_SHIFT else UNKNOWN
    is_false = needs == guard ^ 1 or not state[_DOUBTED] >> (needs ^ 1) & 1
    return otherwise if is_false else either(held & _VALUE, otherwise)


@apart
def write(state: Indices, cell: int, value: int, guard: int) -> None:
    if cell >= FIRST_PREDICATE:
        _forget(state, cell, False)
        state[_DOUBTED] |= 3 << guard_on(cell, 0) if cell < _END_OF_PREDICATES else 0
    if guard != UNGUARDED:
        otherwise = read(state, cell, guard ^ 1)
        if value != otherwise:
            predicate = FIRST_PREDICATE + (guard >> 1) - 1
            if cell == predicate:
                value = either(value, otherwise)
            else:
                _watch(state, predicate)
                value |= guard << _GUARD_SHIFT
                if otherwise < SHIFTED and otherwise & PAYLOAD == cell:
                    value |= otherwise // NEXT_KIND + 1 << _ELSE_SHIFT
    if value & KINDS < UNKNOWN and value & PAYLOAD != cell:
        _watch(state, value & PAYLOAD)
    state[cell] = value
    state[_WRITTEN + (cell >> 6)] |= 1 << (cell & 63)
    state[_USED_UP + (cell >> 6)] &= ~(1 << (cell & 63))


@apart
def assign(state: Indices, register: int, value: int, guard: int) -> None:
    """Both programs write the register."""
    _forget(state, register, True)
    write(state, register, value, guard)


@inner
def renew(state: Indices, register: int) -> bool:
    """`assign` of a register to itself, if nothing depends on it and its guard makes no difference."""
    word, bit = register >> 6, 1 << (register & 63)
    if state[_WATCHED + word] & bit or state[register] != register:
        return False
    state[_WRITTEN + word] |= bit
    state[_USED_UP + word] &= ~bit
    if FIRST_PREDICATE <= register < _END_OF_PREDICATES:
        state[_DOUBTED] |= 3 << guard_on(register, 0)
    return True


@inner
def either(one: int, other: int) -> int:
    """What is known when a register holds one value or the other."""
    if one == other:
        return one
    low, high = min(one, other), max(one, other)
    is_compatible = high < COUNTER and (low < MAYBE_MASKED or high < MOVED)
    if high >= SHIFTED or low & PAYLOAD != high & PAYLOAD:
        return UNKNOWN
    if high & KINDS == MASKED:
        return MAYBE_MASKED + (high & PAYLOAD)
    return high if is_compatible else SPENT + (high & PAYLOAD)


@inner
def assume(state: Indices, guard: int) -> None:
    """Past a branch, every thread of a path has the same value of its guard. It is kept only if a cell needs it."""
    predicate = FIRST_PREDICATE + (guard >> 1) - 1
    if guard != UNGUARDED and state[_WATCHED + (predicate >> 6)] >> (predicate & 63) & 1:
        state[_DOUBTED] = (state[_DOUBTED] | 1 << (guard ^ 1)) & ~(1 << guard)


@apart
def merge(state: Indices, into: Indices) -> bool:
    """Returns whether `into` now knows less."""
    has_changed = False
    for first in range(0, CELLS, _RUN):
        differences = 0
        for cell in range(first, first + _RUN):  # without a branch, so that it is done in vectors
            differences |= state[cell] ^ into[cell]
        for cell in range(first, min(first + _RUN, CELLS) if differences else first):
            if state[cell] != into[cell]:
                value = either(read(state, cell, UNGUARDED), read(into, cell, UNGUARDED))
                has_changed |= value != into[cell]
                into[cell] = value
    for word in range(_WATCHED, STATE):
        has_changed |= word >= _DOUBTED and state[word] & ~into[word] != 0
        into[word] |= state[word]
    return has_changed


@inner
def enter(state: Indices) -> None:
    release(state, state)
    for word in range(_WRITTEN, STATE):
        state[word] = 0


@apart
def come_back(state: Indices, returned: Indices) -> None:
    """Make the state before a call that after it. Only what the subroutine may write is as at its returns."""
    for word in range(REGISTERS // 64):
        for bit in range(64 if returned[_WRITTEN + word] & state[_WATCHED + word] else 0):
            if returned[_WRITTEN + word] >> bit & 1:
                _forget(state, 64 * word + bit, True)
    for word in range(_USED_UP - _WRITTEN):
        written = returned[_WRITTEN + word]
        while written and 64 * word + lowest_bit(written) < CELLS:
            cell, written = 64 * word + lowest_bit(written), written & written - 1
            state[cell] = returned[cell]
    state[DEPTH] = returned[DEPTH]
    for word in range(_WATCHED, _USED_UP):
        state[word] |= returned[word]
    release(state, returned)


@inner
def use_up(state: Indices, register: int) -> None:
    state[_USED_UP + (register >> 6)] |= 1 << (register & 63)


@apart
def release(state: Indices, users: Indices) -> None:
    """What has served as a code address was no number of the program's, which may now read it only as garbage."""
    for word in range(FIRST_UNIFORM // 64):
        used, register = users[_USED_UP + word], 64 * word
        while used and register < 64 * word + 64:
            if used & 1 and state[register] - register in (MOVED, COUNTER):
                state[register] = register
            used, register = used >> 1, register + 1


@inner
def _watch(state: Indices, register: int) -> None:
    state[_WATCHED + (register >> 6)] |= 1 << (register & 63)


@apart
def _forget(state: Indices, register: int, in_source_too: bool) -> None:
    """Drop what depends on a register that is being written."""
    if register >= REGISTERS or not state[_WATCHED + (register >> 6)] >> (register & 63) & 1:
        return
    for cell in range(CELLS):
        held = state[cell]
        if held >> _GUARD_SHIFT and (held >> _GUARD_SHIFT & _GUARDS) >> 1 == register - FIRST_PREDICATE + 1:
            held = state[cell] = read(state, cell, UNGUARDED)
        if in_source_too and held & PAYLOAD == register and held & KINDS < UNKNOWN:
            is_own = cell == register and held & KINDS < SHIFTED
            state[cell] = held if is_own else UNKNOWN
    if in_source_too:
        state[_WATCHED + (register >> 6)] &= ~(1 << (register & 63))
