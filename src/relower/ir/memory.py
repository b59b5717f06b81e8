"""The interpreter's memory: separate buffers, far apart, so that a stray access is caught."""

from collections.abc import Callable

from relower.errors import BadInput

_SPACING = 40  # bits


class Memory:
    def __init__(self) -> None:
        self._buffers: dict[int, tuple[str, memoryview]] = {}
        self.before_access: Callable[[int, int, bool], None] = lambda address, size, writing: None

    def allocate(self, name: str, data: bytearray | memoryview) -> int:
        """Give `data` an address. It is not copied."""
        self._buffers[len(self._buffers) + 1] = name, memoryview(data).cast("B")
        return len(self._buffers) << _SPACING

    def locate(self, address: int) -> tuple[str, int]:
        """The name of the nearest buffer, and the offset from its start."""
        number = address + (1 << _SPACING - 1) >> _SPACING
        if number not in self._buffers:
            raise BadInput(f"the kernel uses the address {address:#x}, which lies in no array")
        return self._buffers[number][0], address - (number << _SPACING)

    def view(self, address: int, size: int) -> memoryview:
        if not size:  # copying nothing is allowed at any address
            return memoryview(bytearray())
        name, offset = self.locate(address)
        data = self._buffers[address - offset >> _SPACING][1]
        if offset < 0 or offset + size > len(data):
            raise BadInput(f"the kernel uses bytes {offset} to {offset + size - 1} of {name}, which has {len(data)}")
        return data[offset : offset + size]

    def read(self, address: int, size: int) -> bytes:
        self.before_access(address, size, False)
        return bytes(self.view(address, size))

    def write(self, address: int, data: bytes) -> None:
        self.before_access(address, len(data), True)
        self.view(address, len(data))[:] = data
