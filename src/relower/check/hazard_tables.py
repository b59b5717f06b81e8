"""What the loops of the hazard check are given, and what they hand one another."""

from typing import Final, NamedTuple

from relower.compiled import Table
from relower.sass.columns import (
    SCOREBOARDS,
    Indices,
    Ints,
    Mask,
    Rows,
)

# What a walk looks for
DISTANCES: Final = 0
RESULTS: Final = 1  # that arrive with a scoreboard
SOURCES: Final = 2  # that are read some time after issue
CACHED: Final = 3  # sources with a reuse flag

# How a DEPBAR drains
DRAINS_LIST: Final = 1
DRAINS_TO_COUNT: Final = 2

# Kinds of distance
READ_AFTER_WRITE: Final = 0
WRITE_AFTER_WRITE: Final = 1
WRITE_AFTER_GUARDED_WRITE: Final = 2
WRITE_AFTER_READ: Final = 3

# What a later instruction's queue is known to do for an earlier one's
COVERS_RESULTS: Final = 1  # when its result has landed, so has the earlier one
COVERS_SOURCES: Final = 2  # when it has read its sources, so has the earlier one
WRITES_AFTER_RESULTS: Final = 4
WRITES_AFTER_SOURCES: Final = 8
RELEASES_SOURCES: Final = 16  # merely by being passed

SIGNAL_GAP: Final = 2  # cycles from raising a scoreboard to the first wait that sees it
DRAIN_CYCLES: Final = 32  # a stall of 0 takes longer than this
MOST_STALL_WHILE_ISSUING: Final = 11
RESERVED_REGISTERS: Final = 2

ACCESS_BITS: Final = 20  # an instruction has no more accesses
ACCESSES: Final = (1 << ACCESS_BITS) - 1

# The columns of the digests
READS: Final = 0
WRITES: Final = 1
STOPS: Final = 2  # the scoreboards that it waits for, and the following
DIGEST: Final = 3
IN_GRAPH: Final = 1 << SCOREBOARDS  # paths meet, part or end here
DRAINS: Final = 2 * IN_GRAPH
FIRST_QUEUE: Final = SCOREBOARDS + 2  # a bit for each


class Issue(NamedTuple):
    """Of a form."""

    queue: int
    least_stall: int
    reusable: int  # the flags that it may have
    drain: int
    can_drain: int  # whether its stall may be 0
    gap: int  # cycles from a barrier to the next access to shared memory
    is_shared: int


class Passage(NamedTuple):
    """Of one register of an operand."""

    lane: int = 0
    walk: int = DISTANCES
    slot: int = 0  # its reuse flag
    alignment: int = 1


class Function(NamedTuple):
    first: int
    end: int
    registers: int


class Code(NamedTuple):
    rows: Rows
    starts: Ints
    registers: Ints
    writes: Mask
    places: Ints
    nodes: Ints
    edges: Ints


class Rules(NamedTuple):
    forms: Table[Issue]
    ports: Table[Passage]  # by form and place
    distances: Ints  # by kind, earlier lane and later lane
    reach: Ints  # the longest distance, by whether the earlier access writes, and its lane
    longest: int
    orders: Ints  # by earlier queue and later queue
    followers: Indices  # by queue: the later ones that it has an order with, as stops


class Start:
    """The accesses of an instruction that each walk begins with."""

    timed: int
    results: int
    sources: int
    cached: int
    horizon: int  # cycles after which no distance from it matters
    issued: int  # the cycle, if the code runs in line
    is_doubted: int  # running the code in line has not cleared its distances


class Recent:
    """The last accesses of a register in line."""

    written: int  # the cycle
    writer: int  # its lane
    overwriting: int  # the kind of distance from there to another write
    read: int
    reader: int
    older_writes: int  # the cycle until which some earlier one may matter
    older_reads: int


class Work(NamedTuple):
    digests: Indices  # of the registers that each instruction reads, and writes
    starts: Table[Start]  # by instruction
    recent: Table[Recent]  # by register
    joins: Indices
    stack: Indices
    found: Ints
    doubts: Ints  # what a trial walk finds
