"""Which of the source's constants each word of a target's bank 0 holds."""

from functools import cache

import numpy as np

from relower.check.equivalence import pairs, values
from relower.check.machines import Machine
from relower.sass.columns import Indices

# Each item's words, and its offset in the source.
_ITEMS = {
    "block size": (3, 0x000),
    "grid size": (3, 0x00C),
    "local window": (2, 0x020),
    "stack pointer": (1, pairs.STACK_TOP),
    "dynamic shared size": (1, 0x02C),
    "grid id": (2, 0x030),
    "address of the parameters": (2, pairs.BANK_ADDRESS),
    "address of bank 3": (2, 0x050),
    "envreg0 to envreg15": (16, 0x088),
    "envreg16 to envreg31": (16, 0x0C8),
    "number of SMs": (1, 0x10C),
    "global descriptor": (2, 0x118),
    "running graph": (2, 0x130),
}


@cache
def meanings(machine: Machine) -> Indices:
    lowered = machine.target
    table = np.full((lowered.parameters // 4, 2), values.UNKNOWN, np.int64)
    for name, (words, old) in _ITEMS.items():
        first = lowered.bank0[name] // 4
        # The source holds the address of the bank itself, and adds its parameters' offset.
        kind = values.BIASED if old == pairs.BANK_ADDRESS else values.CONSTANT
        table[first : first + words, int(name in lowered.stepped)] = kind + old + 4 * np.arange(words)
    return table
