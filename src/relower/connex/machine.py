"""The sizes of a Connex-S."""

from relower.errors import BadInput

LANE_BITS = 16
LANE_COUNTS = tuple(1 << power for power in range(5, 13))
DEFAULT_LANES = 128
REGISTERS = 32
ROWS = 1024  # of the local store
LONGEST_BODY = 1022  # words that the replay buffer holds besides the jump and its delay slot
MOST_REPEATS = 1024


def check_lanes(lanes: int) -> int:
    if lanes not in LANE_COUNTS:
        raise BadInput(f"a Connex-S cannot have {lanes} lanes: choose a power of two from 32 to 4096")
    return lanes


def sum_bits(lanes: int) -> int:
    """How many bits of a reduction's word the hardware fills."""
    return LANE_BITS + lanes.bit_length() - 1
