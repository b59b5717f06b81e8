"""The per-instruction loops of decoding and encoding."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, inner
from relower.sass.columns import (
    COLUMNS,
    FORM,
    KEEP_ISSUING,
    ORIGIN,
    READ_SIGNAL,
    REUSE,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    Ints,
    Mask,
    Rows,
    Words,
)
from relower.sass.fields import CONTROL

MOST_RUNS: Final = 16

# Each as its lowest bit in the high half, and its width
_STALL, _KEEP_ISSUING, _WRITE_SIGNAL, _READ_SIGNAL, _WAITS, _REUSE = (
    (CONTROL[column].runs[0][0] - 64, CONTROL[column].width)
    for column in (STALL, KEEP_ISSUING, WRITE_SIGNAL, READ_SIGNAL, WAITS, REUSE)
)


class Pattern(NamedTuple):
    """Of a form: its bits in each half of a word, and which bits those are."""

    low: int
    high: int
    low_mask: int
    high_mask: int
    runs: int


class Run(NamedTuple):
    """Bits in one half of a word that hold a column's value, or a part of it."""

    column: int = 0
    half: int = 0
    low: int = 0
    above: int = 0  # the bits of the half that lie above it
    spare: int = 0  # and those that lie above or below
    mask: int = 0  # -1 if it holds the sign
    shift: int = 0  # in the value
    continues: int = 0  # -1 if the run before holds the value's lower bits
    ones: int = 0  # a field of ones, if that stands for another value
    alias: int = 0  # and that value
    least: int = 0
    most: int = 0
    unstored: int = 0  # the low bits of the value that must be clear


class Index(NamedTuple):
    keys: Words  # by opcode: the bits that no row of it gives to an operand
    table: Ints  # a hash table of forms by those bits


@inner
def _home(index: Index, low: int, high: int) -> int:
    opcode = low & len(index.keys) - 1
    mixed = (low & index.keys[opcode, 0]) * 0x1E3779B97F4A7C15
    mixed = (mixed ^ high & index.keys[opcode, 1]) * 0x42B2AE3D27D4EB4F
    return int(mixed >> 40 & len(index.table) - 1)


@inner
def _is_of(pattern: Pattern, low: int, high: int) -> bool:
    return (low & pattern.low_mask ^ pattern.low) | (high & pattern.high_mask ^ pattern.high) == 0


@inner
def _get(high: int, field: tuple[int, int]) -> int:
    low, width = field
    return high >> low & (1 << width) - 1


@compiled
def unpack(
    words: Words, start: int, first_form: int, index: Index, patterns: Table[Pattern], runs: Table[Run], rows: Rows
) -> int:
    """Stop at a word whose form the index lacks. It is then called again from there, with that form; else with -1."""
    for at in range(start, len(words)):
        low, high = words[at, 0], words[at, 1]
        place = _home(index, low, high)
        form = index.table[place]
        while form and not _is_of(patterns[form], low, high):
            place = place + 1 & len(index.table) - 1
            form = index.table[place]
        if not form:
            if at != start or first_form < 0:
                return at
            form = first_form
            index.table[place] = form if 2 * form < len(index.table) else 0
        row, value, excess = rows[at], 0, 0
        for column in range(COLUMNS):
            row[column] = 0
        for k in range(patterns[form].runs):
            run = runs[form, k]
            value = (value & run.continues) + ((words[at, run.half] << run.above >> run.spare & run.mask) << run.shift)
            row[run.column] = run.alias if value == run.ones else value
            excess |= value + (1 << 31) >> 32 if run.mask < 0 else 0  # a branch of more than 2 GiB
        row[FORM], row[ORIGIN] = 0 if excess else form, at
        row[STALL], row[KEEP_ISSUING] = _get(high, _STALL), _get(high, _KEEP_ISSUING)
        row[WRITE_SIGNAL], row[READ_SIGNAL] = _get(high, _WRITE_SIGNAL), _get(high, _READ_SIGNAL)
        row[WAITS], row[REUSE] = _get(high, _WAITS), _get(high, _REUSE)
    return len(words)


@inner
def _put(value: int, field: tuple[int, int], high: int, excess: int) -> tuple[int, int]:
    low, width = field
    return high | value << low, excess | value >> width


@compiled
def pack(rows: Rows, patterns: Table[Pattern], runs: Table[Run], words: Words, misfits: Mask) -> None:
    for at in range(len(rows)):
        row, form = rows[at], rows[at, FORM]
        low, high, excess = patterns[form].low, patterns[form].high, 0 if form else 1
        high, excess = _put(row[STALL], _STALL, high, excess)
        high, excess = _put(row[KEEP_ISSUING], _KEEP_ISSUING, high, excess)
        high, excess = _put(row[WRITE_SIGNAL], _WRITE_SIGNAL, high, excess)
        high, excess = _put(row[READ_SIGNAL], _READ_SIGNAL, high, excess)
        high, excess = _put(row[WAITS], _WAITS, high, excess)
        high, excess = _put(row[REUSE], _REUSE, high, excess)
        for k in range(patterns[form].runs):
            run = runs[form, k]
            value = run.ones if row[run.column] == run.alias else row[run.column]
            is_outside = (row[run.column] != run.alias) & ((value < run.least) | (value > run.most))
            excess |= is_outside | value & run.unstored
            part = (value >> run.shift & ~(-1 << 64 - run.spare)) << run.low
            low, high = low | part & run.half - 1, high | part & -run.half
        words[at, 0], words[at, 1], misfits[at] = low, high, excess != 0
