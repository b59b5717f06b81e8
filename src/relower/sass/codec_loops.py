"""The per-instruction loops of decoding and encoding."""

from typing import Final, NamedTuple

import numpy as np

from relower.compiled import Table, compiled, inner, wide
from relower.sass.columns import FORM, Ints, Mask, Rows, Words

MORE: Final = 0  # another run holds the value's higher bits
UNSIGNED: Final = 1
SIGNED: Final = 2
MOST_RUNS: Final = 14


class Run(NamedTuple):
    """Bits of a word that hold a column's value, or a part of it."""

    column: int  # -1 after a form's last
    low: int = 0
    width: int = 0
    shift: int = 0  # in the value
    ending: int = UNSIGNED
    all_ones: int = -1  # the value that a field of ones stands for, if any
    unstored: int = 0  # low bits of the value


@inner
def _home(words: Words, at: int, keys: Words, size: int) -> int:
    opcode = words[at, 0] & np.uint64(len(keys) - 1)
    mixed = (words[at, 0] & keys[opcode, 0]) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ words[at, 1] & keys[opcode, 1]) * np.uint64(0xC2B2AE3D27D4EB4F)
    return int(np.int64(mixed >> np.uint64(40))) & size - 1


@compiled
def recognise(words: Words, start: int, keys: Words, table: Ints, patterns: Words, rows: Rows) -> int:
    """Fill in forms from `start`, and stop at the first word whose form has not been remembered."""
    for at in range(start, len(words)):
        place = _home(words, at, keys, len(table))
        while True:
            form = table[place]
            if form == 0:
                return at
            if (
                words[at, 0] & patterns[form, 2] == patterns[form, 0]
                and words[at, 1] & patterns[form, 3] == patterns[form, 1]
            ):
                break
            place = place + 1 & len(table) - 1
        rows[at, FORM] = form
    return len(words)


@compiled
def remember(words: Words, at: int, keys: Words, table: Ints, form: int) -> None:
    place = _home(words, at, keys, len(table))
    while table[place]:
        place = place + 1 & len(table) - 1
    table[place] = form


@compiled
def unpack(words: Words, runs: Table[Run], control: Table[Run], rows: Rows) -> None:
    for at in range(len(words)):
        low, high = np.int64(words[at, 0]), np.int64(words[at, 1])
        for k in range(len(control)):
            rows[at, control[k].column] = high >> control[k].low & (1 << control[k].width) - 1
        form, value = rows[at, FORM], 0
        for k in range(MOST_RUNS):
            run = runs[form, k]
            column, first, width = run.column, run.low, run.width
            if column < 0:
                break
            ones = (1 << width) - 1
            if first >= 64:
                part = high >> first - 64 & ones
            elif first + width <= 64:
                part = low >> first & ones
            else:
                part = (low >> first & (1 << 64 - first) - 1 | high << 64 - first) & ones
            ending = run.ending
            if ending == SIGNED and part >> width - 1:
                part -= 1 << width
            value += wide(part << run.shift)
            if ending != MORE:
                if value == ones and run.all_ones >= 0:
                    value = run.all_ones
                rows[at, column] = value
                if rows[at, column] != value:  # a branch of more than 2 GiB
                    rows[at, FORM] = 0
                value = 0


@compiled
def pack(rows: Rows, patterns: Words, runs: Table[Run], control: Table[Run], words: Words, misfits: Mask) -> None:
    for at in range(len(rows)):
        form = rows[at, FORM]
        low, high = np.int64(patterns[form, 0]), np.int64(patterns[form, 1])
        fits = form != 0
        for k in range(len(control)):
            value = wide(rows[at, control[k].column])
            fits &= value >> control[k].width == 0
            high |= value << control[k].low
        for k in range(MOST_RUNS):
            run = runs[form, k]
            column, first, width = run.column, run.low, run.width
            if column < 0:
                break
            value, ones = wide(rows[at, column]), (1 << width) - 1
            if value == run.all_ones >= 0:
                value = ones
            elif run.all_ones >= 0:
                fits &= value != ones
            fits &= value & (1 << run.unstored) - 1 == 0
            value >>= run.shift
            if run.ending == SIGNED:
                fits &= -1 <= value >> width - 1 <= 0
            elif run.ending == UNSIGNED:
                fits &= value >> width == 0
            value &= ones
            if first >= 64:
                high |= value << first - 64
            else:
                low |= value << first
                if first + width > 64:
                    high |= value >> 64 - first
        words[at, 0], words[at, 1] = np.uint64(low), np.uint64(high)
        misfits[at] = not fits
