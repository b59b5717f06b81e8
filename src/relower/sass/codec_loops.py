"""The per-instruction loops of decoding and encoding."""

from typing import Final, NamedTuple

from relower.compiled import Table, Vector, compiled, inner, put, union, vector
from relower.sass.columns import FORM, ORIGIN, Ints, Mask, Rows, Words

MOST_RUNS: Final = 8
LARGEST: Final = (1 << 31) - 1


class Pattern(NamedTuple):
    """Of a form: its bits in each half of a word, and which bits those are."""

    low: int
    high: int
    low_mask: int
    high_mask: int
    runs: int  # those that are not plain


class Run(NamedTuple):
    """Bits in one half of a word that hold a column's value, or a part of it."""

    column: int = 0
    half: int = 0
    low: int = 0
    above: int = 0  # the bits of the half that lie above it
    spare: int = 63  # and those that lie above or below
    mask: int = 0  # -1 if it holds the sign
    shift: int = 0  # in the value
    continues: int = 0  # -1 if the run before holds the value's lower bits
    ends: int = 0  # -1 if no run holds higher ones
    ones: int = 0  # a field of ones, if that stands for another value
    alias: int = 0  # and that value
    least: int = ~LARGEST
    most: int = LARGEST
    unstored: int = 0  # the low bits of the value that must be clear


class Plain(NamedTuple):
    """By column: the fields that lie in one quarter of a word. All columns are moved at once, in vectors."""

    first: Ints  # -1 if it lies in that quarter
    second: Ints
    third: Ints
    fourth: Ints
    low: Ints  # where the value's bit 0 would be
    above: Ints  # the bits of the quarter that lie above it
    spare: Ints  # and the sum of both
    mask: Ints  # of the value; negative if it has a sign
    stored: Ints  # the same, in the quarter
    ones: Ints  # as in a run
    swap: Ints  # the bits in which its alias differs


class Shapes(NamedTuple):
    """By form."""

    patterns: Table[Pattern]
    plain: Table[Plain]
    runs: Table[Run]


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
def _values(plain: Plain, quarters: Vector) -> Vector:
    whole = quarters << vector(plain.above) >> vector(plain.spare) & vector(plain.mask)
    return whole ^ (whole == vector(plain.ones)) & vector(plain.swap)


@compiled
def unpack(words: Words, start: int, first_form: int, index: Index, shapes: Shapes, rows: Rows, forms: Ints) -> int:
    """Stop at a word whose form the index lacks. It is then called again from there, with that form; else with -1."""
    for at in range(start, len(words)):
        low, high = words[at, 0], words[at, 1]
        place = _home(index, low, high)
        form = index.table[place]
        while form and not _is_of(shapes.patterns[form], low, high):
            place = place + 1 & len(index.table) - 1
            form = index.table[place]
        if not form:
            if at != start or first_form < 0:
                return at
            form = first_form
            index.table[place] = form if 2 * form < len(index.table) else 0
        row, plain, value, excess = rows[at], shapes.plain[form], 0, 0
        lower = vector(plain.first) & low | vector(plain.second) & low >> 32
        put(row, _values(plain, lower | vector(plain.third) & high | vector(plain.fourth) & high >> 32))
        for k in range(shapes.patterns[form].runs):
            run = shapes.runs[form, k]
            value = (value & run.continues) + ((words[at, run.half] << run.above >> run.spare & run.mask) << run.shift)
            row[run.column] = run.alias if value == run.ones else value
            excess |= value + (1 << 31) >> 32 & run.ends  # a branch of more than 2 GiB
        row[FORM] = forms[at] = 0 if excess else form
        row[ORIGIN] = at
    return len(words)


@inner
def _stored(value: int, ones: int, alias: int, least: int, most: int) -> tuple[int, int]:
    """What a field holds for the value, and whether that does not fit."""
    return ones if value == alias else value, (value != alias) & ((value < least) | (value > most))


@compiled
def pack(rows: Rows, shapes: Shapes, words: Words, misfits: Mask) -> None:
    for at in range(len(rows)):
        row, form = rows[at], rows[at, FORM]
        plain, values = shapes.plain[form], vector(row)
        ones, swap, stored = vector(plain.ones), vector(plain.swap), vector(plain.stored)
        parts = (values ^ (values == ones ^ swap) & swap) << vector(plain.low) & stored
        low = union(parts & vector(plain.first)) | union(parts & vector(plain.second)) << 32
        high = union(parts & vector(plain.third)) | union(parts & vector(plain.fourth)) << 32
        excess = union((_values(plain, parts) ^ values) & ((stored == 0) ^ -1))  # it must read back as it was
        for k in range(shapes.patterns[form].runs):
            run = shapes.runs[form, k]
            value, is_outside = _stored(row[run.column], run.ones, run.alias, run.least, run.most)
            part = (value >> run.shift & ~(-1 << 64 - run.spare)) << run.low
            low, high = low | part & run.half - 1, high | part & -run.half
            excess |= is_outside | value & run.unstored
        words[at, 0], words[at, 1] = shapes.patterns[form].low | low, shapes.patterns[form].high | high
        misfits[at] = excess != 0 or form == 0
