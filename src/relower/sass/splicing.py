"""Insert rows into code."""

import numpy as np

from relower.sass.columns import COLUMNS, Indices, Rows

_WHOLE_ROW = np.dtype((np.void, COLUMNS * 4))  # NumPy moves these several times faster than rows of numbers


def splice(rows: Rows, before: Indices, inserted: Rows) -> Rows:
    """`before` is ascending; rows that go before the same instruction keep their order."""
    whole = (np.ascontiguousarray(each).view(_WHOLE_ROW).ravel() for each in (rows, inserted))
    return np.insert(next(whole), before, next(whole)).view(np.int32).reshape(-1, COLUMNS)
