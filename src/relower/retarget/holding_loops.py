"""The per-constant loop behind `holding`. A set of registers is one word: a window on a function's highest ones."""

from typing import Final, NamedTuple

from relower.compiled import Table, compiled, inner, lowest_bit
from relower.sass.columns import Indices, Ints

WINDOW: Final = 62  # registers, so that a set is never negative
NOT_HELD: Final = -1
LOW_WORD: Final = 1
HIGH_WORD: Final = 2
BOTH_WORDS: Final = 3

# The columns of the result, by use. Only the first use of a load has the last two.
REGISTER: Final = 0
LOADED_AT: Final = 1
LOADED_WORDS: Final = 2

_EVENS: Final = 0x1555555555555555
_LEAD: Final = 12  # instructions, which take about as long as a load
_SPACING: Final = 2  # instructions between two loads, which would otherwise wait for their pipe
_REACH: Final = 32  # instructions for which a register is held idle, outside loops


class Use(NamedTuple):
    at: int
    words: int  # of an aligned pair of constants
    following: int  # the next use of that pair, or the last record, which lies past all code
    is_move: int
    dead: int  # the registers that may be overwritten before it
    new: int  # those of them that the source does not have, and so are dead on every path
    block_start: int
    run_start: int  # of the blocks around it that each have no way in but from the one before
    run_end: int


class Loop(NamedTuple):
    entry: int  # the instruction before it, through which every way in leads
    end: int
    first_use: int
    dead: int


@compiled
def plan_loads(
    uses: Table[Use],
    loops: Table[Loop],
    starts: Ints,
    registers: Ints,
    windows: Indices,
    busy: Indices,
    held: Indices,
    plan: Indices,
) -> None:
    """By instruction: `windows` is its window's first register, `busy` what no load may cross, `held` the result."""
    for at in range(len(busy)):
        for k in range(starts[at], starts[at + 1]):
            if 0 <= registers[k] - windows[at] < WINDOW:
                busy[at] |= 1 << registers[k] - windows[at]
    for number in range(len(loops)):
        _before_loop(uses, loops[number], busy, held, plan)
    _in_runs(uses, busy, held, plan)


@inner
def _before_loop(uses: Table[Use], loop: Loop, busy: Indices, held: Indices, plan: Indices) -> None:
    free = loop.dead
    for at in range(loop.entry, loop.end):
        free &= ~(busy[at] | held[at])
    first = loop.first_use
    while uses[first].at < loop.end:
        free, first = _leaving_room(uses[first], held, free), first + 1
    before, first = free, loop.first_use
    while free and uses[first].at < loop.end:
        words, use = 0, first
        while uses[use].at < loop.end:
            words, use = words | uses[use].words, uses[use].following
        if plan[first, REGISTER] == NOT_HELD and _fitting(free, words):
            free &= ~_assign(uses, first, loop.entry, loop.end, words, free, plan)
        first += 1
    for at in range(loop.entry, loop.end):
        held[at] |= before & ~free


@inner
def _in_runs(uses: Table[Use], busy: Indices, held: Indices, plan: Indices) -> None:
    """Loads share a scoreboard, so a wait for one is a wait for all. They go in groups, each after the last's wait."""
    latest = awaited = -_REACH
    for first in range(len(uses) - 1):
        site, words, free = uses[first].at, uses[first].words, uses[first].dead & ~held[uses[first].at]
        if plan[first, REGISTER] != NOT_HELD or uses[first].is_move or not _fitting(free, words):
            continue
        last, use = first, uses[first].following
        while uses[use].at < min(uses[last].at + _REACH, uses[first].run_end) and plan[use, REGISTER] == NOT_HELD:
            still_free = free
            for at in range(uses[last].at, uses[use].at):  # the last use may overwrite what it reads
                still_free &= ~(busy[at] | held[at + 1])
            for other in range(last + 1, use):
                if plan[other, REGISTER] == NOT_HELD:
                    still_free = _leaving_room(uses[other], held, still_free)
            if not _fitting(still_free, words | uses[use].words):
                break
            last, words, free, use = use, words | uses[use].words, still_free, uses[use].following

        start, block = site, uses[first].block_start
        joins_group = awaited >= max(block, site - _LEAD)
        earliest = min(latest + _SPACING, awaited) if joins_group else max(awaited + 1, site - _LEAD)
        while start > max(earliest, uses[first].run_start):
            still_free = free & ~(busy[start - 1] | held[start - 1]) & (uses[first].new if start == block else free)
            if not _fitting(still_free, words):
                break
            start, free = start - 1, still_free
        latest, awaited = start, site if start > awaited else awaited
        taken = _assign(uses, first, start, uses[last].at + 1, words, free, plan)
        for at in range(start, uses[last].at + 1):
            held[at] |= taken


@inner
def _leaving_room(use: Use, held: Indices, free: int) -> int:
    """What may be held across this use, so that it still finds a place for a load of its own."""
    places = use.dead & ~held[use.at]
    return free if _fitting(places & ~free, use.words) else free & ~_lowest(places, use.words)


@inner
def _lowest(free: int, words: int) -> int:
    places = _fitting(free, words)
    return (places & -places) * (3 if words == BOTH_WORDS else 1)


@inner
def _fitting(free: int, words: int) -> int:
    return free & free >> 1 & _EVENS if words == BOTH_WORDS else free


@inner
def _assign(uses: Table[Use], first: int, start: int, end: int, words: int, free: int, plan: Indices) -> int:
    """Serve the uses from `first` up to instruction `end` by a load before `start`. Return the registers it takes."""
    choices = _fitting(free & uses[first].new, words) or _fitting(free, words)
    choices = choices & ~(_fitting(free, BOTH_WORDS) * 3) or choices  # a single word spares the pairs
    register, use = lowest_bit(choices), first
    while uses[use].at < end:
        plan[use, REGISTER] = register + (words == BOTH_WORDS and uses[use].words == HIGH_WORD)
        plan[use, LOADED_WORDS], use = 0, uses[use].following  # an inner loop's load is not needed any more
    plan[first, LOADED_AT], plan[first, LOADED_WORDS] = start, words
    return (3 if words == BOTH_WORDS else 1) << register
