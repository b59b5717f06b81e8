"""A model of how long one block takes alone on a multiprocessor, replayed from the instructions that it ran.

It compares two builds of one kernel; it does not predict a card. It has stalls, scoreboards, barriers, and four
schedulers that each issue one instruction a cycle into pipes of limited rate. It has no caches, bank conflicts or
operand reuse, and its latencies are round figures.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from relower.sass.columns import FORM, IMM, NO_SIGNAL, READ_SIGNAL, SCOREBOARDS, STALL, WAITS, WRITE_SIGNAL, B, E
from relower.sass.forms import FORMS
from relower.sass.syntax import Kind, Unit


class _Pipe(NamedTuple):
    name: str
    interval: int  # cycles between two instructions of one scheduler
    latency: int  # until a write scoreboard is released


_PIPES = {
    Unit.ALU: _Pipe("alu", 2, 0),
    Unit.DUAL: _Pipe("alu", 2, 0),
    Unit.WIDE: _Pipe("wide", 4, 0),
    Unit.HALF: _Pipe("half", 2, 0),
    Unit.DOUBLE: _Pipe("double", 2, 40),
    Unit.FLOAT_MMA: _Pipe("tensor", 8, 30),
    Unit.INTEGER_MMA: _Pipe("tensor", 8, 30),
    Unit.DOUBLE_MMA: _Pipe("double", 16, 40),
    Unit.UNIFORM: _Pipe("uniform", 2, 0),
    Unit.TO_UNIFORM: _Pipe("uniform", 2, 15),
    Unit.UNIFORM_CONSTANT: _Pipe("uniform constant", 1, 15),
    Unit.CONSTANT: _Pipe("constant", 2, 30),
    Unit.TRANSCENDENTAL: _Pipe("transcendental", 8, 20),
    Unit.WIDE_CONVERSION: _Pipe("double", 8, 40),
    Unit.SPECIAL: _Pipe("special", 2, 25),
    Unit.SHARED: _Pipe("memory", 4, 25),
    Unit.MEMORY: _Pipe("memory", 4, 250),  # a hit in L2
}
_NO_PIPE = _Pipe("", 1, 0)
_READ_LATENCY = 12
_DRAIN = 35  # what a stall of 0 takes
_TAKEN_BRANCH = 10
_SCHEDULERS = 4


class _Warp:
    def __init__(self, trace: Sequence[tuple[int, Sequence[int]]]) -> None:
        self.trace, self.done = trace, 0
        self.releases: list[list[int]] = [[] for _ in range(SCOREBOARDS)]  # of the signals in flight, in order

    def ready(self, now: int) -> int:
        """When its scoreboards let the next instruction issue."""
        row = self.trace[self.done][1]
        form = FORMS[row[FORM]]
        waits = row[WAITS] | (row[B] if form.kind(B) is Kind.SCOREBOARD_SET else 0)
        awaited = [release for board in range(SCOREBOARDS) if waits >> board & 1 for release in self.releases[board]]
        if form.kind(E) is Kind.SCOREBOARD:
            awaited += self.releases[row[E]][: max(0, len(self.releases[row[E]]) - row[IMM])]
        return max([now, *awaited])

    def issue(self, now: int, pipe: _Pipe) -> int:
        """Return when the warp may issue again."""
        address, row = self.trace[self.done]
        for board, delay in ((row[WRITE_SIGNAL], pipe.latency), (row[READ_SIGNAL], _READ_LATENCY)):
            if board != NO_SIGNAL:
                self.releases[board] = [*(each for each in self.releases[board] if each > now), now + delay]
        self.done += 1
        has_jumped = self.done < len(self.trace) and self.trace[self.done][0] != address + 16
        return now + (row[STALL] or _DRAIN) + _TAKEN_BRANCH * has_jumped


def modelled_cycles(traces: Sequence[Sequence[tuple[int, Sequence[int]]]]) -> int:
    """Each warp's trace is the address and row of every instruction that it issued."""
    warps = [_Warp(trace) for trace in traces]
    queue = [(0, number) for number, warp in enumerate(warps) if warp.trace]
    free: defaultdict[tuple[int, str], int] = defaultdict(int)  # when a scheduler, or one of its pipes, is
    at_barrier: list[int] = []
    end = 0
    while queue:
        now, number = heapq.heappop(queue)
        warp, scheduler = warps[number], number % _SCHEDULERS
        form = FORMS[warp.trace[warp.done][1][FORM]]
        pipe = _PIPES.get(form.unit, _NO_PIPE)
        if (ready := max(warp.ready(now), free[scheduler, ""], free[scheduler, pipe.name])) > now:
            heapq.heappush(queue, (ready, number))
            continue
        free[scheduler, ""], free[scheduler, pipe.name] = now + 1, now + pipe.interval
        following = warp.issue(now, pipe)
        end = max(end, following)
        if warp.done < len(warp.trace) and form.mnemonic == "BAR" and form["mode"] != "ARV":
            at_barrier.append(number)
        elif warp.done < len(warp.trace):
            heapq.heappush(queue, (following, number))
        if not queue:
            queue, at_barrier = [(end, waiting) for waiting in sorted(at_barrier)], []
    return end
