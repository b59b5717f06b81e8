"""Which words of virtual registers are live, and which cannot share a register. A set of words is an integer."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import reduce
from operator import or_

from relower.backends.nvidia.code import Code, Register, Virtual

_READ_LATE = 10  # steps


class Liveness:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.starts: dict[Virtual, int] = {}
        self.count = self.predicates = 0
        for virtual in code.virtuals():
            self.starts[virtual] = self.count
            self.predicates |= virtual.is_predicate << self.count
            self.count += virtual.size
        self.masks = {step: (self.mask(step.results), self.mask(step.sources)) for step in code.steps()}
        self.live_in, self.live_out = dict.fromkeys(code.chunks, 0), dict.fromkeys(code.chunks, 0)
        changed = True
        while changed:
            changed = False
            for chunk in reversed(code.chunks):
                live = 0
                for successor in chunk.successors:
                    live |= self.live_in[successor]
                self.live_out[chunk] = live
                for step in reversed(chunk.steps):
                    written, read = self.masks[step]
                    live = live & ~written | read
                changed |= live != self.live_in[chunk]
                self.live_in[chunk] = live
        self.overwritten: dict[int, int] = defaultdict(int)  # the words that each physical register cannot hold
        self.across_calls = 0
        for chunk in code.chunks:
            live = self.live_out[chunk]
            for step in reversed(chunk.steps):
                written, read = self.masks[step]
                for number in step.overwrites:
                    self.overwritten[number] |= live & ~written
                for number in step.avoids:
                    self.overwritten[number] |= written | read
                self.across_calls |= live if step.is_call else 0
                live = live & ~written | read

    def mask(self, registers: Iterable[Register]) -> int:
        mask = 0
        for register in registers:
            mask |= (1 << register.size) - 1 << self.starts[register.virtual] + register.first
        return mask

    def with_late_reads(self, conflicts: list[int]) -> list[int]:
        """An access reads its operands late, and a step that overwrote one soon after would have to wait for it."""
        conflicts = list(conflicts)
        for chunk in self.code.chunks:
            recent = deque[int](maxlen=_READ_LATE)
            for step in chunk.steps:
                for register in step.results:
                    start = self.starts[register.virtual] + register.first
                    for word in range(start, start + register.size):
                        conflicts[word] |= reduce(or_, recent, 0) & ~(1 << word)
                recent.append(self.masks[step][1] if step.access else 0)
        return conflicts

    def conflicts(self) -> list[int]:
        """For each word, those that are live where it is written. A copy does not conflict with its source."""
        conflicts = [0] * self.count
        for chunk in self.code.chunks:
            live = self.live_out[chunk]
            for step in reversed(chunk.steps):
                (written, read), source = self.masks[step], step.copied
                live |= read if step.meets else 0  # one of its results is written first
                for register in step.results:
                    for word in range(register.size):
                        own = self.starts[register.virtual] + register.first + word
                        same = self.mask([source.part(word)]) if source else 0
                        conflicts[own] |= (live | written) & ~same & ~(1 << own)
                live = live & ~written | read
        return conflicts
