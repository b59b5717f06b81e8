"""Which of the source's constants each word of a target's bank 0 holds."""

from functools import cache

import numpy as np

from relower.check.equivalence import pairs, values
from relower.sass.columns import Indices
from relower.sass.targets import Family

_LARGEST_BASE = 0x380
# Each item's words, and its offset on sm_8x, sm_90 and sm_12x, from ptxas's code for a read of it on each.
_ITEMS = {
    "block size": (3, 0x000, 0x000, 0x360),
    "grid size": (3, 0x00C, 0x00C, 0x370),
    "local window": (2, 0x020, 0x020, 0x2F8),
    "stack pointer": (1, pairs.STACK_TOP, 0x028, 0x37C),
    "dynamic shared size": (1, 0x02C, 0x02C, 0x2AC),
    "grid id": (2, 0x030, 0x030, 0x140),
    "address of the parameters": (2, pairs.BANK_ADDRESS, 0x198, 0x348),
    "address of bank 3": (2, 0x050, 0x0D0, 0x120),
    "envreg0 to envreg15": (16, 0x088, 0x040, 0x250),
    "envreg16 to envreg31": (16, 0x0C8, 0x080, 0x0D0),
    "number of SMs": (1, 0x10C, 0x10C, 0x2D0),
    "global descriptor": (2, 0x118, 0x208, 0x358),
}
_STEPPED_ON_SM12X = ("dynamic shared size", "envreg0 to envreg15")


@cache
def meanings(family: Family) -> Indices:
    table = np.full((2, _LARGEST_BASE // 4), values.UNKNOWN, np.int64)
    for name, (words, old, on_sm90, on_sm12x) in _ITEMS.items():
        first = (on_sm90 if family is Family.SM90 else on_sm12x) // 4
        # The source holds the address of the bank itself, and adds its parameters' offset.
        kind = values.BIASED if old == pairs.BANK_ADDRESS else values.CONSTANT
        is_stepped = family is Family.SM12X and name in _STEPPED_ON_SM12X
        table[int(is_stepped), first : first + words] = kind + old + 4 * np.arange(words)
    return table
