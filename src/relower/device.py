"""What a host program asks of a card, whether a GPU or the emulator, and one way to launch a kernel on arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.errors import RelowerError

Shape: TypeAlias = tuple[int, int, int]
Argument: TypeAlias = NDArray[Any] | np.generic | bytes  # a buffer, a scalar, or a structure passed by value


@dataclass(frozen=True)
class Card:
    name: str
    sm: int
    multiprocessors: int
    driver: str  # the newest CUDA that it supports


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Of one multiprocessor. Shared memory is in bytes."""

    threads: int
    blocks: int
    registers: int
    shared: int
    shared_per_block: int  # the most that a kernel can ask for


@dataclass(frozen=True, kw_only=True)
class KernelAttributes:
    sm: int  # of the image that was loaded
    virtual_sm: int  # what CUB and Thrust choose their tile sizes by
    registers: int
    static_shared: int
    local: int  # bytes for each thread
    most_threads: int  # in a block


class Launcher(Protocol):
    """As much of a device as a `Call` needs."""

    def load(self, image: bytes) -> Any:
        """A cubin, or the image of a fatbin that suits the card. The result stands for the module in other calls."""

    def allocate(self, size: int) -> int: ...

    def free(self, address: int) -> None: ...

    def write(self, address: int, content: bytes) -> None: ...

    def download(self, address: int, size: int) -> bytes: ...

    def launch(
        self,
        module: Any,
        name: str,
        grid: Shape,
        block: Shape,
        arguments: Sequence[bytes],
        *,
        shared: int = 0,
        cooperative: bool = False,
    ) -> float:
        """Run a kernel to its end, and return the seconds that it took."""

    def upload(self, content: bytes) -> int:
        address = self.allocate(len(content))
        self.write(address, content)
        return address


class Device(Launcher, Protocol):
    """All that a CUDA runtime rests on. Every failure is a `RelowerError`."""

    @property
    def card(self) -> Card: ...

    def resources(self) -> Resources: ...

    def memory_size(self) -> int: ...

    def attributes(self, module: Any, name: str) -> KernelAttributes: ...

    def parameter_sizes(self, module: Any, name: str) -> list[int]: ...

    def variable(self, module: Any, name: str) -> tuple[int, int]:
        """The address and size of a `__device__` or `__constant__` variable."""

    def resident_blocks(self, module: Any, name: str, threads: int, shared: int = 0) -> int:
        """How many blocks of this kernel fill the card."""


@contextmanager
def uploaded(device: Launcher, contents: Sequence[bytes]) -> Iterator[list[int]]:
    """The addresses of copies that last for the block."""
    addresses: list[int] = []
    try:
        for content in contents:
            addresses.append(device.upload(content))
        yield addresses
    finally:
        for address in addresses:
            with suppress(RelowerError):  # after a fault a GPU refuses this too, and the fault is what matters
                device.free(address)


class Finished(NamedTuple):
    buffers: dict[int, NDArray[Any]]  # by the position of their argument
    seconds: float


def shape(sizes: int | Sequence[int]) -> Shape:
    x, y, z, *_ = (sizes, 1, 1) if isinstance(sizes, int) else (*sizes, 1, 1)
    return x, y, z


@dataclass(frozen=True)
class Call:
    kernel: str
    arguments: Sequence[Argument]
    grid: int | Sequence[int] = 1
    block: int | Sequence[int] = 32
    shared: int = 0
    cooperative: bool = False
    launches: int = 1  # one after another on the same buffers; the shortest time counts

    def run(self, device: Launcher, module: object) -> Finished:
        """The arrays themselves are left as they are."""
        arrays = {at: each for at, each in enumerate(self.arguments) if isinstance(each, np.ndarray)}
        with uploaded(device, [array.tobytes() for array in arrays.values()]) as copies:
            addresses = dict(zip(arrays, copies, strict=True))
            given = (np.uint64(addresses[at]) if at in arrays else each for at, each in enumerate(self.arguments))
            values = [each if isinstance(each, bytes) else each.tobytes() for each in given]
            grid, block = shape(self.grid), shape(self.block)
            seconds = min(
                device.launch(
                    module, self.kernel, grid, block, values, shared=self.shared, cooperative=self.cooperative
                )
                for _ in range(self.launches)
            )
            buffers = {
                at: np.frombuffer(device.download(addresses[at], array.nbytes), array.dtype).reshape(array.shape)
                for at, array in arrays.items()
            }
        return Finished(buffers, seconds)
