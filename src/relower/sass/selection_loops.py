"""Finding instructions by form, which every step does many times over."""

from typing import NamedTuple

import numpy as np

from relower.compiled import compiled, lowest_bit
from relower.sass.columns import FORM, Indices, Ints, Mask, Rows


class ByForm(NamedTuple):
    """Instructions in lists, so that finding some costs what is found and not what there is."""

    lasts: Ints  # by form: its last instruction, or -1
    earlier: Ints  # by instruction: the one before it that has its form, or -1
    present: Indices  # forms


@compiled
def _select(rows: Rows, is_wanted: Mask, found: Indices) -> int:
    count = 0
    for at in range(len(rows)):
        found[count] = at
        count += is_wanted[rows[at, FORM]]
    return count


@compiled
def _link(forms: Ints, lasts: Ints, earlier: Ints) -> None:
    for at in range(len(forms)):
        earlier[at], lasts[forms[at]] = lasts[forms[at]], at


@compiled
def _gather(lists: ByForm, is_wanted: Mask, marks: Indices, found: Indices) -> int:
    count = 0
    for k in range(len(lists.present)):
        at = lists.lasts[lists.present[k]] if is_wanted[lists.present[k]] else -1
        while at >= 0:
            marks[at >> 6] |= 1 << (at & 63)
            at = lists.earlier[at]
    for word in range(len(marks)):
        bits = marks[word]
        while bits:
            found[count], count, bits = 64 * word + lowest_bit(bits), count + 1, bits & bits - 1
    return count


def select(rows: Rows, is_wanted: Mask) -> Indices:
    found = np.empty(len(rows) + 1, np.int64)
    return found[: _select(rows, is_wanted, found)]


def by_form(forms: Ints, form_count: int) -> ByForm:
    lasts, earlier = np.full(form_count, -1, np.int32), np.empty_like(forms)
    _link(forms, lasts, earlier)
    return ByForm(lasts, earlier, (lasts >= 0).nonzero()[0])


def gather(lists: ByForm, is_wanted: Mask) -> Indices:
    """The same as `select`."""
    if not np.count_nonzero(is_wanted.take(lists.present)):
        return np.empty(0, np.int64)
    found = np.empty(len(lists.earlier), np.int64)
    return found[: _gather(lists, is_wanted, np.zeros(len(found) // 64 + 1, np.int64), found)].copy()
