"""Which lanes run next.

A path is lanes at one address. Different warps share a path when they meet, which is what makes arrays pay. Lanes of
one warp that have parted never do, until an instruction joins them.
"""

from dataclasses import dataclass
from random import Random

import numpy as np

from relower.emulate.sass.lanes import ballots
from relower.sass.columns import Mask

_FAIRNESS = 64  # one turn in so many goes to the path that has waited longest


@dataclass(eq=False, slots=True)
class Path:
    address: int
    lanes: Mask
    warps: int  # a bit for each


class Paths:
    def __init__(self, chance: Random) -> None:
        self._chance = chance
        self._ready: list[Path] = []
        self._turns = 0

    def __bool__(self) -> bool:
        return bool(self._ready)

    def add(self, address: int, lanes: Mask) -> None:
        warps = int.from_bytes(np.packbits(ballots(lanes) != 0).tobytes())
        if not warps:
            return
        for path in self._ready:
            if path.address == address and not path.warps & warps:
                path.lanes, path.warps = path.lanes | lanes, path.warps | warps
                return
        self._ready.append(Path(address, lanes, warps))

    def give_way(self) -> None:
        self._turns = -1

    def take(self) -> Path:
        """The hindmost warps go first, so that they catch up. Which of their paths does is left to chance."""
        self._turns += 1
        path = self._ready[0]
        if len(self._ready) > 1 and self._turns % _FAIRNESS:
            hindmost = min(self._ready, key=lambda each: each.address)
            path = self._chance.choice([each for each in self._ready if each.warps & hindmost.warps])
        self._ready.remove(path)
        return path
