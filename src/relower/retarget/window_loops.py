"""The per-instruction loop behind `window`.

A value is described by how often it may count the shared window's base: a set of the degrees -1, 0 and 1. A cell of a
state has one such set for what was made since its subroutine was entered, and above it one for what the callers had.
After a guarded write it also has the guard, and the set for the threads in which that holds.
"""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, inner, local
from relower.sass.columns import (
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    OFFSET,
    PT,
    RZ,
    A,
    B,
    C,
    D,
    Indices,
    Ints,
    Mask,
    Rows,
    U,
)

LESS: Final = 1  # the base was taken off
PLAIN: Final = 2
POINTER: Final = 4
MURKY: Final = 8  # depends on the base in some other way
FOREIGN: Final = 16  # has a term from memory or a parameter, which may be a pointer that was made elsewhere
DEGREES: Final = LESS | PLAIN | POINTER | MURKY
_LOADED: Final = PLAIN | FOREIGN
_INHERITED: Final = 8  # bits up
_UNDER_GUARD: Final = 16
_GUARD: Final = 24
_MADE: Final = (1 << _INHERITED) - 1
_IN_ANY_THREAD: Final = (1 << _UNDER_GUARD) - 1

# Roles
OTHER: Final = 0
SUM: Final = 1
PRODUCT: Final = 2
SCALED_SUM: Final = 3
HIGH_SUM: Final = 4
CHOICE: Final = 5
LOGIC: Final = 6
SHUFFLE: Final = 7
MEMORY: Final = 8
PERMUTATION: Final = 9  # by an immediate
REAL: Final = 10  # no address survives floating-point arithmetic

# Where a term is, if not in a register
ABSENT: Final = -1
NUMBER: Final = -2
CONSTANT: Final = -3

# The cells of memory. Words of a steady frame share the slots by their offset.
GLOBAL: Final = 0
SHARED: Final = 1
LOCAL: Final = 2
GENERIC: Final = 3
_ANY_SLOT: Final = 4
_FIRST_SLOT: Final = 5
_SLOTS: Final = 256
_MEMORY_CELLS: Final = _FIRST_SLOT + _SLOTS

# What the caller knows of an instruction
READS_WINDOW: Final = 1
ENTERS: Final = 2  # a call that returns
RETURNS: Final = 4
IS_LINKED: Final = 8  # a call or return between separately compiled functions
IN_SLOT: Final = 16
MASKS_POINTER: Final = 32  # its result is a pointer's low bits, wherever that came from

_FIRST_RESULT: Final = 4
_END_OF_RESULTS: Final = 16  # of a linked function; ptxas hands larger ones back through the stack
_ADDRESS_BITS: Final = 0xFFFC00  # of a shared address, from the lowest that the base changes
_BELOW_BASE: Final = 0x3FF
_WORD: Final = 0xFFFFFFFF


class Effect(NamedTuple):
    role: int = OTHER
    space: int = GLOBAL
    stored_words: int = 0
    is_exact: int = 0  # memory gets and gives whole words, unchanged
    shared_address: int = 0  # its column
    is_scaled: int = 0
    adds_uniform: int = 0


class Term(NamedTuple):
    file: int = ABSENT  # the first register of its file
    is_negated: int = 0


class Code(NamedTuple):
    rows: Rows
    marks: Ints
    starts: Ints
    registers: Ints
    writes: Mask
    effects: Table[Effect]
    terms: Table[Term]  # by form and column


class Work(NamedTuple):
    places: Indices  # by block: its place among the members
    states: Ints  # by that place, and then the current one
    is_stale: Mask


@compiled
def follow(
    code: Code,
    blocks: Indices,
    successor_starts: Indices,
    successors: Indices,
    members: Indices,
    entries: Indices,
    work: Work,
    addresses: Ints,
) -> None:
    """Fill in the degrees of each shared address in the blocks `members`, which share their memory."""
    places, states, is_stale = work
    for place in range(len(members)):
        places[members[place]] = place
    state, memory = states[len(members)], local(_MEMORY_CELLS)
    for k in range(len(entries)):
        is_stale[places[entries[k]]] = 1
        for register in range(FIRST_PREDICATE):
            states[places[entries[k]], register] = _LOADED << _INHERITED
    again = True
    while again:
        again = has_stored = False
        for place in range(len(members)):
            if not is_stale[place]:
                continue
            is_stale[place], block = 0, members[place]
            for register in range(FIRST_PREDICATE):
                state[register] = states[place, register]
            for at in range(blocks[block], blocks[block + 1]):
                has_stored |= _step(code, state, memory, addresses, at)
            for edge in range(successor_starts[block], successor_starts[block + 1]):
                target, mark = places[successors[edge]], code.marks[blocks[block + 1] - 1]
                if _merge(state, states[target], mark, successors[edge] == block + 1):
                    is_stale[target], again = 1, again or target <= place
        for place in range(len(members) if has_stored else 0):
            is_stale[place], again = states[place, 0] != 0, True


@inner
def _merge(state: Ints, into: Ints, mark: int, is_next: bool) -> bool:
    """A call's edge to the next instruction brings the caller's registers, so a return brings only what it made."""
    news = 0
    for register in range(FIRST_PREDICATE):
        held, old = state[register], into[register]
        if mark & ENTERS:
            held = held if is_next else _held(state, register, 0) << _INHERITED
        elif mark & RETURNS and not is_next:
            held &= 0 if mark & IS_LINKED and not _FIRST_RESULT <= register < _END_OF_RESULTS else _MADE
            if not held:
                continue
        held = old | held if not old or held >> _GUARD == old >> _GUARD else (old | held) & _IN_ANY_THREAD
        news |= held ^ old
        into[register] = held
    return news != 0


@inner
def _step(code: Code, state: Ints, memory: Indices, addresses: Ints, at: int) -> bool:
    """Returns whether memory has got anything new."""
    rows, effect = code.rows, code.effects[code.rows[at, FORM]]
    if rows[at, GUARD] == PT and rows[at, GUARD_NEGATED]:
        return False
    if effect.shared_address:
        address = _term(code, state, at, effect.shared_address, 0)
        uniform = _term(code, state, at, U, 0) if effect.adds_uniform else PLAIN
        addresses[at] |= _sum(_opaque(address) if effect.is_scaled else address, uniform)
    has_stored = effect.shared_address == B and _store(code, memory, at, 0, memory[GLOBAL])  # an asynchronous copy
    for word in range(effect.stored_words):
        stored = (_term(code, state, at, B, word) | _term(code, state, at, C, word)) & ~_LOADED
        if stored:
            has_stored |= _store(code, memory, at, word, stored if effect.is_exact else MURKY)

    read, guard = 0, _guard(code, at)
    for access in range(code.starts[at], code.starts[at + 1]):
        if not code.writes[access] and code.registers[access] < FIRST_PREDICATE:
            read |= _held(state, code.registers[access], guard)
    read |= POINTER if code.marks[at] & READS_WINDOW else 0
    low = high = PLAIN if effect.role == REAL else _opaque(read)
    if effect.role not in (OTHER, MEMORY, REAL):
        low, high = _result(code, state, at), PLAIN
        if effect.role == PRODUCT:
            factors = _term(code, state, at, A, 0) | _term(code, state, at, B, 0)
            high = _opaque(factors | _term(code, state, at, C, 1))
    for access in range(code.starts[at], code.starts[at + 1]):
        register = code.registers[access]
        if code.writes[access] and register < FIRST_PREDICATE:
            word = register % FIRST_UNIFORM - rows[at, D]
            value = _load(code, memory, at, word) if effect.role == MEMORY else high | FOREIGN if word else low
            if effect.role == MEMORY and _held(state, register, 0) & ~_LOADED:
                state[register] = value  # what a guarded load leaves in the other threads is stale
            _write(state, register, value, guard)
        elif code.writes[access]:
            for each in range(FIRST_PREDICATE):
                state[each] &= _IN_ANY_THREAD if state[each] >> _GUARD + 1 == register - FIRST_PREDICATE + 1 else -1
    return has_stored


@inner
def _guard(code: Code, at: int) -> int:
    """0 for none. Opposite guards differ in their lowest bit."""
    if code.rows[at, GUARD] == PT:
        return 0
    return int(2 * (code.registers[code.starts[at]] - FIRST_PREDICATE + 1) + code.rows[at, GUARD_NEGATED])


@inner
def _write(state: Ints, register: int, value: int, guard: int) -> None:
    old = state[register]
    if guard:
        otherwise = old >> _UNDER_GUARD & _MADE if old >> _GUARD == guard ^ 1 else old & _IN_ANY_THREAD
        value |= otherwise | value << _UNDER_GUARD | guard << _GUARD
    state[register] = value


@inner
def _result(code: Code, state: Ints, at: int) -> int:
    """Of the low word."""
    rows, role = code.rows, code.effects[code.rows[at, FORM]].role
    a, b = _term(code, state, at, A, 0), _term(code, state, at, B, 0)
    c = _term(code, state, at, C, 0)
    if role == CHOICE:
        return a | b
    if role == SHUFFLE:
        return a if _opaque(b | c) == PLAIN else MURKY
    if role == PERMUTATION:
        return _permutation(int(rows[at, B]), a, c)
    if role == LOGIC:
        return POINTER if code.marks[at] & MASKS_POINTER else _logic(code, at, a, b, c)
    if role == PRODUCT:
        factor = rows[at, B] if code.terms[rows[at, FORM], B].file == NUMBER else 0
        a, b = a if factor == 1 else _negated(a) if factor == -1 else _opaque(a | b), PLAIN
    elif role == SCALED_SUM:
        a = _opaque(a) if rows[at, IMM] else a
    elif role == HIGH_SUM:
        a, c = _opaque(a | c), PLAIN
    total = _sum(_sum(a, b), c)
    if total & MURKY and LESS in (a & DEGREES, b & DEGREES, c & DEGREES):
        # Taking the base off is the program's word that the rest is a pointer, however it was made.
        total = _sum(_sum(_vouched(a), _vouched(b)), _vouched(c))
    return total


@inner
def _permutation(selector: int, a: int, c: int) -> int:
    """The base shows in a pointer's second byte."""
    result = PLAIN
    for place in range(4):
        byte = selector >> 4 * place & 7
        value = c if byte & 4 else a
        if (byte & 3 == 1 or value & MURKY) and _opaque(value) == MURKY:
            result = MURKY
    return result


@inner
def _logic(code: Code, at: int, a: int, b: int, c: int) -> int:
    """A mask or swizzle that leaves the bits of the base alone keeps the degree, and one that drops them has none."""
    subject = 0 if a & ~_LOADED else 1 if b & ~_LOADED else 2 if c & ~_LOADED else 0 if a & FOREIGN else 2
    value = (a, b, c)[subject]
    if (a & ~_LOADED != 0) + (b & ~_LOADED != 0) + (c & ~_LOADED != 0) > 1:
        return MURKY
    table, own, changed, depends = code.rows[at, IMM], 4 >> subject, 0, 0
    for inputs in range(8):
        possible = _WORD
        for other in range(3):
            if other != subject:
                possible &= _bits_that_may_be(code, at, A + other, inputs & 4 >> other != 0)
        changed |= possible * (table >> inputs & 1 != (inputs & own != 0))
        depends |= possible * (table >> inputs & 1 != table >> (inputs ^ own) & 1)
    if not changed & _ADDRESS_BITS:
        return value
    return _opaque(value) if depends & ~_BELOW_BASE else PLAIN


@inner
def _bits_that_may_be(code: Code, at: int, column: int, is_set: bool) -> int:
    file, number = code.terms[code.rows[at, FORM], column].file, code.rows[at, column]
    if file != NUMBER and (file == CONSTANT or number != RZ):
        return _WORD
    number = number if file == NUMBER else 0
    return (number if is_set else ~number) & _WORD


@inner
def _term(code: Code, state: Ints, at: int, column: int, word: int) -> int:
    term, value = code.terms[code.rows[at, FORM], column], PLAIN
    if term.file == CONSTANT:
        value = POINTER if code.marks[at] & READS_WINDOW and not word else _LOADED
    elif term.file >= 0 and code.rows[at, column] != RZ:
        value = _held(state, min(term.file + code.rows[at, column] + word, FIRST_PREDICATE - 1), _guard(code, at))
    return _negated(value) if term.is_negated else value


@inner
def _held(state: Ints, register: int, guard: int) -> int:
    cell = state[register]
    return int((cell >> _UNDER_GUARD if guard and cell >> _GUARD == guard else cell | cell >> _INHERITED) & _MADE)


@inner
def _negated(value: int) -> int:
    return value & (PLAIN | MURKY) | (value & LESS) << 2 | (value & POINTER) >> 2


@inner
def _opaque(value: int) -> int:
    return MURKY if value & ~_LOADED else PLAIN


@inner
def _vouched(value: int) -> int:
    return value & ~MURKY | POINTER if value & MURKY else value


@inner
def _sum(one: int, other: int) -> int:
    # Bit n of `degrees` stands for the degree n - 2.
    finite = one & (LESS | PLAIN | POINTER)
    degrees = finite * (other & LESS) | finite * (other & PLAIN) | finite * (other & POINTER)
    return (
        degrees >> 1 & (LESS | PLAIN | POINTER) | MURKY * (degrees & 0b10001 != 0) | (one | other) & (MURKY | FOREIGN)
    )


@inner
def _slot(code: Code, at: int, word: int) -> int:
    return int(_FIRST_SLOT + ((code.rows[at, OFFSET] >> 2) + word) % _SLOTS)


@inner
def _store(code: Code, memory: Indices, at: int, word: int, value: int) -> bool:
    cell = code.effects[code.rows[at, FORM]].space
    if code.marks[at] & IN_SLOT:
        cell, memory[_ANY_SLOT] = _slot(code, at, word), memory[_ANY_SLOT] | value
    is_new = value & ~memory[cell] != 0
    memory[cell] |= value
    return bool(is_new)


@inner
def _load(code: Code, memory: Indices, at: int, word: int) -> int:
    effect = code.effects[code.rows[at, FORM]]
    found = memory[GENERIC] | memory[effect.space]
    if effect.space == GENERIC:
        found |= memory[GLOBAL] | memory[SHARED] | memory[LOCAL] | memory[_ANY_SLOT]
    elif effect.space == LOCAL:
        found |= memory[_slot(code, at, word) if code.marks[at] & IN_SLOT else _ANY_SLOT]
    return int(_LOADED | (found if effect.is_exact or not found else MURKY))
