"""Which targets a slow test runs for. `make targets` runs each for all."""

import os
import zlib

from relower import arch

IS_WHOLE = bool(os.environ.get("RELOWER_ALL_TARGETS"))
SAMPLED = (arch.SM100, arch.SM103, arch.SM110)  # they share sm_120's encoding and most of its rules


def sampled(*chosen):
    return SAMPLED if IS_WHOLE else chosen


def targets_with(*chosen):
    """Those that always run, and the chosen of the sampled ones."""
    return tuple(each for each in arch.TARGETS if each not in SAMPLED or each in sampled(*chosen))


def in_turn(name):
    """One of the sampled targets, so that the cases of a test cover all three between them."""
    return SAMPLED[zlib.crc32(name.encode()) % len(SAMPLED)]
