"""The emulator as a host program sees it: the same few calls as `relower.driver.Gpu`."""

import math
import time
from collections.abc import Sequence
from random import Random

import numpy as np

from relower.containers.cubin import read_cubin
from relower.emulate.sass.architecture import MULTIPROCESSORS
from relower.emulate.sass.cycles import modelled_cycles
from relower.emulate.sass.execution import Execution
from relower.emulate.sass.lanes import WARP
from relower.emulate.sass.launch import Launch, Shape
from relower.emulate.sass.program import Program
from relower.emulate.sass.spaces import GlobalMemory, Texture
from relower.emulate.sass.wave import Wave
from relower.errors import BadInput

_RESIDENT_LANES = 4096  # enough to hide the cost of a NumPy call, and few enough to stay in the cache
_MOST_COOPERATING_LANES = 1 << 18


class Emulator:
    """A GPU of whichever architecture each loaded cubin is for.

    `seed` orders divergent paths. A warp switches between them when one diverges, waits or yields, which is all
    that ptxas's own code allows for; with `restless`, after any instruction.
    `patience` is the most steps that a launch may take. With `timed`, `cycles` adds up the modelled time of each
    launch's first block.
    """

    def __init__(
        self, seed: int = 0, *, restless: bool = False, patience: int | None = None, timed: bool = False
    ) -> None:
        self.printed: list[str] = []  # by printf
        self.issued = 0  # warp instructions
        self.cycles = 0
        self._timed = timed
        self._memory = GlobalMemory()
        self._chance = Random(seed)
        self._restless, self._patience = restless, patience

    def load(self, image: bytes) -> Program:
        return Program(read_cubin(image), self._memory)

    def upload(self, content: bytes) -> int:
        address = self._memory.allocate(len(content))
        self._memory.span(address, len(content))[:] = np.frombuffer(content, np.uint8)
        return address

    def bind(self, texture: Texture) -> int:
        """The handle of a new texture or surface object."""
        handle = len(self._memory.objects) + 1
        self._memory.objects[handle] = texture
        return handle

    def download(self, address: int, size: int) -> bytes:
        return self._memory.span(address, size).tobytes()

    def launch(
        self,
        module: Program,
        name: str,
        grid: Shape,
        block: Shape,
        arguments: Sequence[bytes],
        *,
        shared: int = 0,
        cooperative: bool = False,
    ) -> float:
        """Run a kernel to its end, and return the seconds that it took."""
        kernel = next((each for each in module.cubin.functions if each.name == name and each.is_kernel), None)
        if not kernel:
            raise BadInput(f"the cubin has no kernel named {name}")
        launch = Launch(module, self._memory, kernel, grid, block, arguments, shared, cooperative, self.printed)
        launch.check()
        blocks, lanes = math.prod(grid), launch.warps * WARP
        if cooperative and blocks * lanes > _MOST_COOPERATING_LANES:
            raise BadInput(f"a cooperative launch has at most {_MOST_COOPERATING_LANES:,} threads")
        resident = blocks if cooperative else min(blocks, _RESIDENT_LANES // lanes)
        started = time.perf_counter()
        execution = Execution(Wave(launch, resident, self._chance, restless=self._restless), self._patience)
        for first in range(0, blocks, resident):
            execution.wave.start(first, min(resident, blocks - first))
            execution.trace = [] if self._timed and not first else None
            execution.finish()
            if execution.trace:
                self.cycles += _cycles(execution.trace, launch)
        self.issued += execution.issued
        return time.perf_counter() - started

    def resident_blocks(self, module: Program, name: str, threads: int, shared: int = 0) -> int:
        """How many blocks fill the emulated card: one for each multiprocessor."""
        return MULTIPROCESSORS

    def virtual_sm(self, module: Program, name: str) -> int:
        return module.cubin.virtual_sm


def _cycles(trace: list[tuple[int, int]], launch: Launch) -> int:
    steps = {address: (address, launch.program.place(address).row) for address in dict(trace)}
    return modelled_cycles([[steps[at] for at, warps in trace if warps >> warp & 1] for warp in range(launch.warps)])
