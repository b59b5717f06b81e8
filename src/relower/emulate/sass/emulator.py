"""The emulator as a host program sees it: a `Device`."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random

import numpy as np

from relower.containers.cubin import is_specific, read_cubin
from relower.containers.fatbin import CUBIN, SIGNATURE, SPECIFIC, Image, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.device import Card, Device, KernelAttributes, Resources, Shape
from relower.emulate.sass.architecture import MULTIPROCESSORS, architecture_of, most_shared
from relower.emulate.sass.cycles import modelled_cycles
from relower.emulate.sass.execution import Execution
from relower.emulate.sass.lanes import WARP, Fault
from relower.emulate.sass.launch import DRIVER_STACK, Launch, most_threads, static_shared
from relower.emulate.sass.program import Program
from relower.emulate.sass.spaces import GlobalMemory, Texture
from relower.emulate.sass.wave import Wave
from relower.errors import BadInput

_MEMORY_SIZE, _DRIVER = 8 << 30, "13.0"  # made up
_RESIDENT_LANES = 4096  # enough to hide the cost of a NumPy call, and few enough to stay in the cache
_MOST_COOPERATING_LANES = 1 << 18
_MOST_KEPT_BYTES = 256 << 20


class Emulator(Device):
    """A card of the architecture `target`, such as 120. Without one it runs every cubin, each as its own architecture.

    `seed` orders divergent paths. A warp switches between them when one diverges, waits or yields, which is all
    that ptxas's own code allows for; with `restless`, after any instruction.
    `patience` is the most steps that a launch may take. With `timed`, `cycles` adds up the modelled time of each
    launch's first block.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        target: int | None = None,
        restless: bool = False,
        patience: int | None = None,
        timed: bool = False,
    ) -> None:
        self.printed: list[str] = []  # by printf
        self.issued = 0  # warp instructions
        self.cycles = 0
        self.spare_stack = DRIVER_STACK  # bytes for each thread, beyond what its kernel is known to need
        self._timed = timed
        self._kept: dict[tuple[Program, str, int, int], Execution] = {}  # the latest last
        self._kept_bytes = 0
        self._latest: Launch | None = None
        self._loads = () if target is None else (target, *architecture_of(target).also_loads)
        self.memory = GlobalMemory()
        self._chance = Random(seed)
        self._restless, self._patience = restless, patience

    @property
    def card(self) -> Card:
        if not self._loads:
            raise BadInput("an emulator needs a target to stand for a card, or to choose from a fatbin")
        return Card("Emulator", self._loads[0], MULTIPROCESSORS, _DRIVER)

    def resources(self) -> Resources:
        return architecture_of(self.card.sm).resources

    def memory_size(self) -> int:
        return _MEMORY_SIZE

    def load(self, image: bytes) -> Program:
        blob = self._choose(image) if image.startswith(SIGNATURE) else image
        cubin, specific = read_cubin(blob), is_specific(blob)
        if self._loads and cubin.sm not in (self._loads[:1] if specific else self._loads):
            raise BadInput(f"sm_{self.card.sm} does not load a cubin for sm_{cubin.sm}{'a' * specific}")
        return Program(cubin, self.memory)

    def best_cubin(self, images: Sequence[Image]) -> Image | None:
        """As a driver chooses."""
        for sm in self._loads:
            for image in sorted(images, key=lambda image: not image.flags & SPECIFIC):
                if (image.kind, image.sm) == (CUBIN, sm) and (sm == self.card.sm or not image.flags & SPECIFIC):
                    return image
        return None

    def _choose(self, fatbin: bytes) -> bytes:
        """PTX is of no use here."""
        own, images = self.card.sm, read_fatbin(Span.of(fatbin), 0, Limits()).images
        if best := self.best_cubin(images):
            return best.packed().unpack()
        held = ", ".join(image.name for image in images) or "nothing"
        raise BadInput(f"the fatbin has no cubin that sm_{own} loads: it holds {held}")

    def allocate(self, size: int) -> int:
        return self.memory.allocate(size)

    def free(self, address: int) -> None:
        try:
            self.memory.free(address)
        except Fault as fault:
            raise BadInput(str(fault)) from None

    def write(self, address: int, content: bytes) -> None:
        self.memory.span(address, len(content))[:] = np.frombuffer(content, np.uint8)

    def bind(self, texture: Texture) -> int:
        """The handle of a new texture or surface object."""
        handle = max(self.memory.objects, default=0) + 1
        self.memory.objects[handle] = texture
        return handle

    def download(self, address: int, size: int) -> bytes:
        return self.memory.span(address, size).tobytes()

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
        kernel = module.kernel(name)
        launch = Launch(
            module, self.memory, kernel, grid, block, arguments, shared, cooperative, self.printed, self.spare_stack
        )
        launch.check(self.resources().shared_per_block if self._loads else most_shared(module.architecture.isa))
        if self._latest:  # kept until now, so that the host can follow a pointer to its parameters
            self._latest.close()
        self._latest = launch
        blocks, lanes = math.prod(grid), launch.warps * WARP
        if cooperative and blocks * lanes > _MOST_COOPERATING_LANES:
            raise BadInput(f"a cooperative launch has at most {_MOST_COOPERATING_LANES:,} threads")
        resident = blocks if cooperative else min(blocks, _RESIDENT_LANES // lanes)
        started = time.perf_counter()
        execution = self._execution(launch, resident)
        for first in range(0, blocks, resident):
            execution.wave.start(first, min(resident, blocks - first))
            execution.trace = [] if self._timed and not first else None
            execution.finish()
            if execution.trace:
                self.cycles += _cycles(execution.trace, launch)
        self.issued += execution.issued
        self._keep(execution, (module, name, launch.warps, resident))
        return time.perf_counter() - started

    def _execution(self, launch: Launch, resident: int) -> Execution:
        """Binding instructions to registers is a third of a small launch, so the last kernels' are kept."""
        if not (kept := self._kept.pop((launch.program, launch.kernel.name, launch.warps, resident), None)):
            return Execution(Wave(launch, resident, self._chance, restless=self._restless), self._patience)
        self._kept_bytes -= kept.weight
        kept.wave.take_on(launch)
        kept.issued = 0
        return kept

    def _keep(self, execution: Execution, key: tuple[Program, str, int, int]) -> None:
        execution.wave.retire()
        self._kept[key] = execution
        self._kept_bytes += execution.weight
        while self._kept_bytes > _MOST_KEPT_BYTES:
            self._kept_bytes -= self._kept.pop(next(iter(self._kept))).weight

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """The next launch gets the addresses and the chances that one in this block got. Stores are not undone."""
        if self._latest:
            self._latest.close()
        chances = self._chance.getstate()
        try:
            with self.memory.rehearsal():
                yield
        finally:
            self._latest = None
            self._chance.setstate(chances)

    def resident_blocks(self, module: Program, name: str, threads: int, shared: int = 0) -> int:
        """How many blocks fill the emulated card: one for each multiprocessor."""
        return MULTIPROCESSORS

    def attributes(self, module: Program, name: str) -> KernelAttributes:
        kernel = module.kernel(name)
        return KernelAttributes(
            sm=module.cubin.sm,
            virtual_sm=module.cubin.virtual_sm,
            registers=kernel.registers,
            static_shared=static_shared(module, kernel),
            local=kernel.frame_size,
            most_threads=most_threads(kernel),
        )

    def parameter_sizes(self, module: Program, name: str) -> list[int]:
        return [size for _, size in module.kernel(name).parameters]

    def variable(self, module: Program, name: str) -> tuple[int, int]:
        return module.variable(name)


def _cycles(trace: list[tuple[int, int]], launch: Launch) -> int:
    steps = {address: (address, launch.program.place(address).row) for address in dict(trace)}
    return modelled_cycles([[steps[at] for at, warps in trace if warps >> warp & 1] for warp in range(launch.warps)])
