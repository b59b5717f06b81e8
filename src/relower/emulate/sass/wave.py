"""The blocks that are resident together, and all that they own."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from relower.device import Shape
from relower.emulate.sass.convergence import Convergence
from relower.emulate.sass.lanes import POISON, WARP, Values, to_lanes
from relower.emulate.sass.launch import Launch
from relower.emulate.sass.paths import Paths
from relower.emulate.sass.spaces import LocalMemory, SharedMemory
from relower.sass.columns import PT, Indices

_HIDDEN_REGISTERS = 2  # the top two of an allocation cannot be named
_CONVERGENCE_BARRIERS = 16
_WORDS = {1: "u4", 2: "u8"}


class RegisterFile:
    """Pairs lie side by side, so that both a register and a pair are views. Uniform ones repeat in every lane."""

    def __init__(self, count: int, lanes: int) -> None:
        self.count = count
        self.pairs: Values = np.empty((count // 2 + 1, lanes), np.uint64)
        self._words = self.pairs.view(np.uint32)
        self.views: dict[tuple[int, int], Values] = {}  # that instructions were given, by first register and count

    def __getitem__(self, number: int) -> Values:
        return self._words[number >> 1, number & 1 :: 2]

    def poison(self) -> None:
        self._words.fill(POISON)


@dataclass
class Copy:
    """Bytes that cp.async has read, and that no wait has delivered yet."""

    warps: Indices
    groups: Indices  # how many groups each of those warps had committed
    places: Indices
    content: Values


class Wave:
    def __init__(self, launch: Launch, blocks: int, chance: Random, *, restless: bool) -> None:
        self.launch, self.chance, self.restless = launch, chance, restless
        self.size = blocks * launch.warps * WARP
        self.slots, self.threads = np.divmod(np.arange(self.size), launch.warps * WARP)
        self.registers = RegisterFile(max(0, launch.kernel.registers - _HIDDEN_REGISTERS), self.size)
        self.uniforms = RegisterFile(launch.program.architecture.uniform_registers, self.size)
        self.predicates = np.ones((PT + 1, self.size), np.bool_)
        self.uniform_predicates = np.ones((PT + 1, self.size), np.bool_)
        self.barriers = np.zeros((_CONVERGENCE_BARRIERS, self.size), np.uint32)  # the lanes that each lane will await
        self.after_collective = np.zeros(self.size, np.int64)
        self.always, self.never = np.ones(self.size, np.bool_), np.zeros(self.size, np.bool_)
        self.banks = launch.banks
        self.clock = self.yields = 0
        self._filled: dict[tuple[int, int], Values] = {}
        self.zero = self.filled(0)

    def take_on(self, launch: Launch) -> None:
        """Another launch of the same kernel. Decoded instructions refer to the banks, so those stay where they are."""
        self.launch, self.clock, self.yields = launch, 0, 0
        for number, bank in launch.banks.items():
            self.banks[number].content[:] = bank.content

    def retire(self) -> None:
        """Let go of the memory that a launch does not pass on."""
        del self.shared
        self.__dict__.pop("local", None)

    def start(self, first_block: int, blocks: int) -> None:
        """Forget the blocks before. Registers stay where they are, as decoded instructions refer to them."""
        launch = self.launch
        self.blocks = first_block + self.slots
        self.registers.poison()
        self.uniforms.poison()
        self.barriers.fill(0)
        noise = np.random.default_rng(self.chance.getrandbits(32))
        self.predicates[:PT] = noise.integers(2, size=(PT, self.size))
        self.uniform_predicates[:PT] = to_lanes(noise.integers(2, size=PT * self.size // WARP)).reshape(PT, -1)
        self.shared = SharedMemory(launch.program.architecture.shared_base, launch.shared, self.slots)
        self.__dict__.pop("local", None)
        self.copies: list[Copy] = []
        self.committed = np.zeros(self.size // WARP, np.int64)
        self.paths = Paths(self.size, self.chance, restless=self.restless)
        alive = (self.threads < launch.threads) & (self.slots < blocks)
        self.convergence = Convergence(alive, launch.warps, self.paths, self.barriers)
        self.paths.add(launch.program.entries[launch.kernel.name], alive)

    @cached_property
    def local(self) -> LocalMemory:
        return LocalMemory(self.launch.stack, self.size)

    def filled(self, value: int, words: int = 1) -> Values:
        """The same number in every lane."""
        if (value, words) not in self._filled:
            content = (value % (1 << 32 * words)).to_bytes(8, "little")
            self._filled[value, words] = self.spread(content, 0, _WORDS[words])
        return self._filled[value, words]

    def spread(self, content: bytes | Values, offset: int, kind: str) -> Values:
        """A view that shows every lane the number at `offset`."""
        return np.ndarray((self.size,), kind, content, offset, (0,))

    def position(self, lane: int) -> tuple[Shape, Shape]:
        """Its block and its thread."""

        def unravel(number: int, shape: Shape) -> Shape:
            return number % shape[0], number // shape[0] % shape[1], number // shape[0] // shape[1]

        block, thread = int(self.blocks[lane]), int(self.threads[lane])
        return unravel(block, self.launch.grid), unravel(thread, self.launch.block)
