"""Finding instructions by form, which every step does many times over."""

from typing import NamedTuple

import numpy as np

from relower.compiled import compiled, lowest_bit
from relower.sass.columns import FORM, Indices, Ints, Mask, Rows


class ByForm(NamedTuple):
    """Instructions in lists, so that finding some costs what is found and not what there is."""

    present: Indices  # forms
    starts: Indices  # by form
    places: Ints


@compiled
def _select(rows: Rows, is_wanted: Mask, found: Indices) -> int:
    count = 0
    for at in range(len(rows)):
        found[count] = at
        count += is_wanted[rows[at, FORM]]
    return count


@compiled
def _sort(forms: Ints, starts: Indices, places: Ints) -> None:
    """By counting. `starts` is two longer than there are forms."""
    for at in range(len(forms)):
        starts[forms[at] + 2] += 1
    for form in range(2, len(starts)):
        starts[form] += starts[form - 1]
    for at in range(len(forms)):
        places[starts[forms[at] + 1]] = at
        starts[forms[at] + 1] += 1


@compiled
def _gather(forms: Indices, starts: Indices, places: Ints, marks: Indices, found: Indices) -> int:
    count = 0
    for k in range(len(forms)):
        for place in range(starts[forms[k]], starts[forms[k] + 1]):
            marks[places[place] >> 6] |= 1 << (places[place] & 63)
    for word in range(len(marks)):
        bits = marks[word]
        while bits:
            found[count], count, bits = 64 * word + lowest_bit(bits), count + 1, bits & bits - 1
    return count


def select(rows: Rows, is_wanted: Mask) -> Indices:
    found = np.empty(len(rows) + 1, np.int64)
    return found[: _select(rows, is_wanted, found)]


def by_form(forms: Ints, form_count: int) -> ByForm:
    starts, places = np.zeros(form_count + 2, np.int64), np.empty_like(forms)
    _sort(forms, starts, places)
    return ByForm((starts[1:-1] != starts[:-2]).nonzero()[0], starts, places)


def gather(lists: ByForm, is_wanted: Mask) -> Indices:
    """The same as `select`."""
    if not len(forms := lists.present.compress(is_wanted.take(lists.present))):
        return forms
    found = np.empty(len(lists.places), np.int64)
    return found[: _gather(forms, *lists[1:], np.zeros(len(found) // 64 + 1, np.int64), found)].copy()
