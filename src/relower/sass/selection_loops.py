"""Finding instructions by form, which every step does many times over."""

import numpy as np

from relower.compiled import compiled
from relower.sass.columns import Indices, Ints, Mask


@compiled
def select(forms: Ints, is_wanted: Mask) -> Indices:
    found, count = np.empty(len(forms) + 1, np.int64), 0
    for at in range(len(forms)):
        found[count] = at
        count += is_wanted[forms[at]]
    return found[:count]
