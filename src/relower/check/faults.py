"""What the loops can find, and the records that they write about it."""

from enum import IntEnum, auto
from typing import Final, TypeAlias

import numpy as np

from relower.compiled import apart
from relower.sass.columns import Ints


class Fault(IntEnum):
    """The names, in camel case, appear in reports, so they never change."""

    NOT_CHECKABLE = auto()

    # Hazards
    READ_TOO_SOON = auto()
    WRITTEN_TOO_SOON = auto()
    OVERWRITTEN_TOO_SOON = auto()
    RESULT_NOT_AWAITED = auto()
    SOURCE_NOT_RELEASED = auto()
    PENDING_AT_CALL = auto()
    WAIT_TOO_SOON = auto()
    ACCESS_TOO_SOON = auto()
    STALE_REUSE = auto()
    ILLEGAL_CONTROL = auto()
    SHORT_STALL = auto()
    REGISTER_COUNT = auto()
    MISALIGNED = auto()
    WILD_BRANCH = auto()

    # Known forms
    UNKNOWN_FORM = auto()
    UNKNOWN_SIGNAL = auto()

    # Equivalence
    NO_COUNTERPART = auto()
    EXTRA_EFFECT = auto()
    WRONG_OPERAND = auto()
    WRONG_CONSTANT = auto()
    WRONG_SHARED_ADDRESS = auto()
    WRONG_TARGET = auto()
    WRONG_RETURN_ADDRESS = auto()
    WRONG_JUMP_TABLE = auto()
    CLOBBERED = auto()
    UNSTEADY_UNIFORM = auto()
    LOST_ORDER = auto()
    WRONG_INTERFACE = auto()
    FACT_OF_SOURCE_CARD = auto()


Records: TypeAlias = Ints

# The columns of a record. Instructions are numbered through the whole cubin.
FAULT: Final = 0
AT: Final = 1
OTHER: Final = 2  # the earlier instruction of a hazard, or the source's instruction
REGISTER: Final = 3
HAS: Final = 4
NEEDS: Final = 5
FIELDS: Final = 6

# Row 0 of the records says how many rows are in use, and how many may be.
USED: Final = 0
ALLOWED: Final = 1
NONE: Final = -1


def new_records(room: int) -> Records:
    found = np.empty((room + 1, FIELDS), np.int32)
    found[0, USED] = 1
    return found


def used(found: Records) -> Records:
    return found[1 : found[0, USED]]


@apart
def note(found: Records, fault: Fault, at: int, other: int, register: int, has: int, needs: int) -> None:
    row = found[0, USED]
    if row < found[0, ALLOWED]:
        found[row, FAULT], found[row, AT], found[row, OTHER] = fault.value, at, other
        found[row, REGISTER], found[row, HAS], found[row, NEEDS] = register, has, needs
        found[0, USED] += 1
