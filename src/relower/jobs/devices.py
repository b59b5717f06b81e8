"""One way to launch a kernel on arrays, whether on a GPU or in the emulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, int, int]
Argument: TypeAlias = NDArray[Any] | np.generic | bytes  # a buffer, a scalar, or a structure passed by value


class Device(Protocol):
    def load(self, image: bytes) -> Any: ...

    def upload(self, content: bytes) -> int: ...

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
    ) -> float: ...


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

    def run(self, device: Device, module: object) -> Finished:
        """The arrays themselves are left as they are."""
        arrays = {at: each for at, each in enumerate(self.arguments) if isinstance(each, np.ndarray)}
        addresses = {at: device.upload(array.tobytes()) for at, array in arrays.items()}
        values = [
            addresses[at].to_bytes(8, "little") if at in arrays else each if isinstance(each, bytes) else each.tobytes()
            for at, each in enumerate(self.arguments)
        ]
        grid, block = shape(self.grid), shape(self.block)
        seconds = device.launch(
            module, self.kernel, grid, block, values, shared=self.shared, cooperative=self.cooperative
        )
        buffers = {
            at: np.frombuffer(device.download(addresses[at], array.nbytes), array.dtype).reshape(array.shape)
            for at, array in arrays.items()
        }
        return Finished(buffers, seconds)
