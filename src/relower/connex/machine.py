"""The sizes of a Connex-S."""

from enum import StrEnum

from relower.errors import BadInput

LANE_BITS = 16
LANE_COUNTS = tuple(1 << power for power in range(5, 13))
DEFAULT_LANES = 128
REGISTERS = 32
ROWS = 1024  # of the local store
LONGEST_BODY = 1022  # words that the replay buffer holds besides the jump and its delay slot
MOST_REPEATS = 1024
PIPE_WORDS = 16384  # sums that can wait for the host: a Linux pipe, in OPINCAA's simulator


class Edition(StrEnum):
    """Which Connex-S. That of OPINCAA's published simulator has one product and one sum, both unsigned."""

    LATER = "later"
    PUBLISHED = "2018"


def parse_edition(text: str | None) -> Edition:
    if text not in (None, *Edition):
        raise BadInput(f"there is no Connex-S machine {text!r}: choose {' or '.join(Edition)}")
    return Edition(text or Edition.LATER)


def check_lanes(lanes: int) -> int:
    if lanes not in LANE_COUNTS:
        raise BadInput(f"a Connex-S cannot have {lanes} lanes: choose a power of two from 32 to 4096")
    return lanes


def sum_bits(lanes: int) -> int:
    """How many bits of a reduction's word the hardware fills."""
    return LANE_BITS + lanes.bit_length() - 1
