"""The per-constant loop behind `bank0`."""

from typing import Final

from relower.compiled import compiled
from relower.sass.columns import Ints

BANK_BYTES: Final = 1 << 16
WORD: Final = 4
UNKNOWN: Final = 0
PLAIN: Final = 1


@compiled
def place_words(items: Ints, bases: Ints, target_base: int, banks: Ints, offsets: Ints, places: Ints) -> None:
    """Fill `places[constant, word, (source, offset)]` for each constant's first word and the one after it."""
    for at in range(len(offsets)):
        for word in range(2):
            offset = (offsets[at] + word * WORD) % BANK_BYTES
            source = PLAIN if 2 <= banks[at] <= 4 else UNKNOWN  # literals, `__constant__` data, addresses
            if banks[at] == 0 and offset >= bases[at]:
                offset += target_base - bases[at]
                source = PLAIN if offset < BANK_BYTES else UNKNOWN
            elif banks[at] == 0 and offset // WORD < len(items):
                source, offset = items[offset // WORD, 0], items[offset // WORD, 1] + offset % WORD
            places[at, word, 0], places[at, word, 1] = source, offset
