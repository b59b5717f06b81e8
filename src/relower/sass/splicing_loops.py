"""Insert rows into code."""

import numpy as np

from relower.compiled import compiled
from relower.sass.columns import COLUMNS, Indices, Rows


@compiled
def _merge(rows: Rows, before: Indices, inserted: Rows, merged: Rows) -> None:
    taken = 0
    for at in range(len(merged)):
        if taken < len(before) and before[taken] == at - taken:
            for column in range(COLUMNS):
                merged[at, column] = inserted[taken, column]
            taken += 1
        else:
            for column in range(COLUMNS):
                merged[at, column] = rows[at - taken, column]


def splice(rows: Rows, before: Indices, inserted: Rows) -> Rows:
    """`before` is ascending; rows that go before the same instruction keep their order."""
    merged = np.empty((len(rows) + len(inserted), COLUMNS), np.int32)
    _merge(rows, before, inserted, merged)
    return merged
