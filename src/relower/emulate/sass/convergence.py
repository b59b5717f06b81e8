"""Lanes that wait: for others of their warp, or at a barrier of their block."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from relower.emulate.sass.lanes import ALL_LANES, WARP, Fault, Values, ballots, by_warp, from_ballots, to_lanes
from relower.emulate.sass.paths import Paths
from relower.sass.columns import Mask

Sleepers: TypeAlias = dict[int, int]  # lanes of one warp, by the address where they go on


class Wait(Enum):
    BSYNC = auto()
    WARPSYNC = auto()
    COLLECTIVE = auto()  # all go on at one address
    BAR = auto()


class Meeting(NamedTuple):
    wait: Wait
    number: int  # of the barrier
    members: int


class Arrival(NamedTuple):
    """How a warp comes to a barrier of its block."""

    threads: int  # 0 for all that are left
    stays: bool
    reduction: str
    votes: int  # lanes whose predicate holds


@dataclass
class _Barrier:
    threads: int = 0
    reduction: str = ""
    warps: int = 0
    voters: int = 0
    ayes: int = 0
    sleepers: list[tuple[int, Sleepers]] = field(default_factory=list)


class Convergence:
    def __init__(self, alive: Mask, warps_per_block: int, paths: Paths, members: Values) -> None:
        self.alive: Values = ballots(alive)
        self.population = int(np.count_nonzero(alive))
        self.reduced = np.zeros(len(self.alive), np.uint32)  # each warp's result of BAR.RED
        self._warps_per_block, self._paths, self._members = warps_per_block, paths, members
        self._meetings: dict[int, dict[Meeting, Sleepers]] = defaultdict(dict)
        self._arrivals: dict[tuple[int, int], Arrival] = {}  # of warps that have come in part
        self._barriers: dict[tuple[int, int], _Barrier] = {}
        self._woken: dict[int, list[dict[int, int]]] = defaultdict(list)

    @property
    def is_idle(self) -> bool:
        """No barrier has counted anyone."""
        return not self._barriers

    def complete(self, lanes: Mask, members: Values) -> Mask:
        """The warps in which `lanes` have nobody to wait for."""
        absent = to_lanes(self.alive & ~ballots(lanes))
        return to_lanes(ballots(lanes & (members & absent != 0)) == 0)

    def meet(self, wait: Wait, number: int, lanes: Mask, members: Values, address: int) -> None:
        """`lanes` go on at `address` once all their `members` wait in the same way, or have left."""
        present, wanted = ballots(lanes), by_warp(members)
        for warp in np.flatnonzero(present).tolist():
            rest = int(present[warp])
            while rest:
                mask = wanted[warp, rest.bit_length() - 1]
                alike = rest & int(ballots(wanted[warp] == mask)[0])
                self._sleep(warp, Meeting(wait, number, int(mask)), address, alike)
                rest &= ~alike
            self._adjourn(warp)
        self._wake()

    def arrive(self, warp: int, number: int, lanes: int, arrival: Arrival, address: int) -> None:
        """Call `settle` after the last warp."""
        if earlier := self._arrivals.get((warp, number)):
            arrival = arrival._replace(votes=arrival.votes | earlier.votes)
        self._arrivals[warp, number] = arrival
        self._sleep(warp, Meeting(Wait.BAR, number, ALL_LANES), address, lanes)
        self._adjourn(warp)

    def settle(self) -> None:
        for key in list(self._barriers):
            self._open_if_full(key)
        self._wake()

    def leave(self, lanes: Mask) -> None:
        self.alive &= ~ballots(lanes)
        self._paths.forget(lanes)
        self.population -= int(np.count_nonzero(lanes))
        for warp in list(self._meetings):
            self._adjourn(warp)
        self.settle()

    def withdraw(self, number: int, lanes: Mask) -> None:
        """Nobody waits for `lanes` at this convergence barrier any more."""
        gone = ballots(lanes)
        self._members[number] &= ~to_lanes(gone)
        for warp in [warp for warp in self._meetings if gone[warp]]:
            for meeting in [each for each in self._meetings[warp] if each[:2] == (Wait.BSYNC, number)]:
                for address, asleep in self._meetings[warp].pop(meeting).items():
                    self._sleep(warp, meeting._replace(members=meeting.members & ~int(gone[warp])), address, asleep)
            self._adjourn(warp)
        self._wake()

    def give_up_joining(self) -> None:
        """Let the lanes at a BSYNC go on alone, as the hardware must when the others yield or block."""
        for warp in list(self._meetings):
            for meeting in [each for each in self._meetings[warp] if each.wait is Wait.BSYNC]:
                if sleepers := self._meetings[warp].pop(meeting, None):
                    self._release(warp, sleepers)
                    gone = np.zeros_like(self.alive)
                    gone[warp] = sum(sleepers.values())
                    self.withdraw(meeting.number, from_ballots(gone))

    def first_sleeper(self) -> tuple[int, int]:
        """The lane, and the address where it would go on."""
        asleep = [(warp, each) for warp, meetings in self._meetings.items() for each in meetings.values()]
        warp, sleepers = (asleep + [each for barrier in self._barriers.values() for each in barrier.sleepers])[0]
        address, lanes = next(iter(sleepers.items()))
        return warp * WARP + (lanes & -lanes).bit_length() - 1, address

    def _sleep(self, warp: int, meeting: Meeting, address: int, lanes: int) -> None:
        sleepers = self._meetings[warp].setdefault(meeting, {})
        sleepers[address] = sleepers.get(address, 0) | lanes

    def _adjourn(self, warp: int) -> None:
        meetings, alive = self._meetings[warp], int(self.alive[warp])
        for meeting in [each for each in meetings if not each.members & alive & ~sum(meetings[each].values())]:
            sleepers = meetings.pop(meeting)
            if meeting.wait is Wait.BAR:
                self._count(warp, meeting.number, sleepers)
            elif meeting.wait is Wait.COLLECTIVE:
                self._release(warp, {min(sleepers): sum(sleepers.values())})
            else:
                self._release(warp, sleepers)
        if not meetings:
            del self._meetings[warp]

    def _count(self, warp: int, number: int, sleepers: Sleepers) -> None:
        arrival, key = self._arrivals.pop((warp, number)), (warp // self._warps_per_block, number)
        if arrival.threads % WARP:
            raise Fault(f"a barrier waits for {arrival.threads} threads, which is not whole warps", warp * WARP)
        barrier = self._barriers.setdefault(key, _Barrier())
        barrier.threads, barrier.reduction = arrival.threads, arrival.reduction
        barrier.warps += 1
        barrier.voters += sum(sleepers.values()).bit_count()
        barrier.ayes += arrival.votes.bit_count()
        if arrival.stays:
            barrier.sleepers.append((warp, sleepers))
        else:
            self._release(warp, sleepers)
        if barrier.threads:
            self._open_if_full(key)

    def _open_if_full(self, key: tuple[int, int]) -> None:
        barrier, first = self._barriers[key], key[0] * self._warps_per_block
        left = np.count_nonzero(self.alive[first : first + self._warps_per_block])
        if barrier.warps < (barrier.threads // WARP or left):
            return
        del self._barriers[key]
        results = {"POPC": barrier.ayes, "AND": barrier.ayes == barrier.voters, "OR": barrier.ayes > 0}
        for warp, sleepers in barrier.sleepers:
            if barrier.reduction:
                self.reduced[warp] = results[barrier.reduction]
            self._release(warp, sleepers)

    def _release(self, warp: int, sleepers: Sleepers) -> None:
        for address, lanes in sleepers.items():
            paths = self._woken[address]
            if all(warp in path for path in paths):
                paths.append({})
            next(path for path in paths if warp not in path)[warp] = lanes

    def _wake(self) -> None:
        for address, paths in self._woken.items():
            for path in paths:
                words = np.zeros_like(self.alive)
                words[list(path)] = list(path.values())
                self._paths.add(address, from_ballots(words))
        self._woken.clear()
