"""Which lanes run next.

A path is lanes at one address. Different warps share a path when they meet, which is what makes arrays pay. Lanes of
one warp that have parted never do, until an instruction joins them.

A warp stays with its path until that diverges, waits or yields. ptxas counts on it: it runs whole loops in uniform
registers that another path of the warp uses too.
"""

from dataclasses import dataclass
from random import Random

import numpy as np

from relower.emulate.sass.lanes import WARP, ballots, to_lanes
from relower.sass.columns import Mask

_FAIRNESS = 64  # one turn in so many goes to the path that has waited longest


@dataclass(eq=False, slots=True)
class Path:
    address: int
    lanes: Mask
    warps: int  # a bit for each
    held: int  # those of them that may run no other path


def _bits(chosen: Mask) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


class Paths:
    def __init__(self, lanes: int, chance: Random, *, restless: bool) -> None:
        self._chance, self._restless = chance, restless
        self._ready: list[Path] = []
        self._running = np.zeros(lanes // WARP, np.uint32)  # the lanes that each warp ran last
        self._turns = 0

    def __bool__(self) -> bool:
        return bool(self._ready)

    def add(self, address: int, lanes: Mask) -> None:
        words = ballots(lanes)
        if not (warps := _bits(words != 0)):
            return
        held = 0 if self._restless else warps & _bits(words == self._running)
        for path in self._ready:
            if path.address == address and not path.warps & warps:
                path.lanes, path.warps, path.held = path.lanes | lanes, path.warps | warps, path.held | held
                return
        self._ready.append(Path(address, lanes, warps, held))

    def forget(self, lanes: Mask) -> None:
        """Lanes that exit do not make their warp switch."""
        self._running &= ~ballots(lanes)

    def give_way(self, lanes: Mask) -> None:
        self.forget(lanes)
        self._turns = -1

    def take(self) -> Path:
        path = self._choose() if len(self._ready) > 1 else self._ready.pop()
        words = ballots(path.lanes)
        np.copyto(self._running, words, where=words != 0)
        return path

    def _choose(self) -> Path:
        """The hindmost warps go first, so that they catch up. Which of their paths does is left to chance."""
        self._turns += 1
        taken = sum(path.held for path in self._ready)
        free = [path for path in self._ready if path.held or path.warps & ~taken]
        path = free[0]
        if self._turns % _FAIRNESS:
            hindmost = min(self._ready, key=lambda each: each.address)
            path = self._chance.choice([each for each in free if each.warps & hindmost.warps])
        if not (staying := path.warps & taken & ~path.held):
            self._ready.remove(path)
            return path
        behind = to_lanes(np.array([staying >> warp & 1 for warp in range(len(self._running))], np.bool_))
        going = Path(path.address, path.lanes > behind, path.warps & ~staying, path.held)
        path.lanes, path.warps, path.held = path.lanes & behind, staying, 0
        return going
