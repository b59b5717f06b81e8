"""How much a kernel does, be it machine code or PTX."""

from enum import IntEnum


class Activity(IntEnum):
    REFUSED = 0  # the trap that relower writes in place of a kernel
    EMPTY = 1  # it only exits
    STUB = 2  # it touches no memory: at most it prints, waits or traps
    WORKS = 3
