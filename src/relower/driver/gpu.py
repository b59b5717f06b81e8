"""The first visible GPU, through the driver API of cuda-bindings."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from relower.errors import RelowerError, Unavailable

_DEFAULT_STREAM = 0
_DEFAULT_SHARED = 48 << 10  # a kernel must ask for more
_LONGEST_NAME = 256


class DriverError(RelowerError):
    """After a fault in a kernel, every later call of the process fails too."""


@dataclass(frozen=True)
class Card:
    name: str
    sm: int
    multiprocessors: int
    driver: str  # the newest CUDA that it supports


def _api() -> Any:
    try:
        return import_module("cuda.bindings.driver")
    except ImportError:
        raise Unavailable("reaching a GPU needs cuda-bindings: pip install 'relower[gpu]'") from None


def _call(name: str, *arguments: object) -> Any:
    """Each binding returns a status, and then its result if it has one."""
    status, *results = getattr(_api(), name)(*arguments)
    if status:
        raise DriverError(f"{name}: {getattr(status, 'name', status)}")
    return results[0] if results else None


def _first_device() -> Any:
    try:
        _call("cuInit", 0)
        return _call("cuDeviceGet", 0)
    except RuntimeError:  # what the bindings raise when they cannot load the driver's library
        raise Unavailable("no GPU: NVIDIA's driver is not installed") from None
    except DriverError as error:
        raise Unavailable(f"no GPU: the driver says {error}") from None


def find_card() -> Card:
    """Makes no context, so a card in exclusive mode stays free for child processes."""
    device = _first_device()
    major, minor, multiprocessors = (
        _call("cuDeviceGetAttribute", getattr(_api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
        for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
    )
    name = _call("cuDeviceGetName", _LONGEST_NAME, device).partition(b"\0")[0].decode(errors="replace")
    version = _call("cuDriverGetVersion")
    return Card(name, 10 * major + minor, multiprocessors, f"{version // 1000}.{version % 1000 // 10}")


@contextmanager
def pointers_to(arguments: Sequence[bytes]) -> Iterator[int]:
    """The address of an array of pointers to copies of the arguments."""
    copies = [ctypes.create_string_buffer(each, len(each)) for each in arguments]
    pointers = (ctypes.c_void_p * len(copies))(*map(ctypes.addressof, copies))
    yield ctypes.addressof(pointers)


class Gpu:
    """Memory and modules last as long as the process."""

    def __init__(self) -> None:
        self.card = find_card()
        _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", _first_device()))
        self._events = [_call("cuEventCreate", 0) for _ in range(2)]
        self._images: list[bytes] = []  # a driver that loads lazily reads them later

    def load(self, image: bytes) -> Any:
        """A cubin, a fatbin or PTX."""
        self._images.append(image + b"\0")
        return _call("cuModuleLoadData", self._images[-1])

    def upload(self, content: bytes) -> int:
        address = int(_call("cuMemAlloc", max(1, len(content))))
        if content:
            _call("cuMemcpyHtoD", address, content, len(content))
        return address

    def download(self, address: int, size: int) -> bytes:
        content = bytearray(size)
        if size:
            _call("cuMemcpyDtoH", content, address, size)
        return bytes(content)

    def launch(
        self,
        module: Any,
        name: str,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        arguments: Sequence[bytes],
        *,
        shared: int = 0,
        cooperative: bool = False,
    ) -> float:
        """Run a kernel to its end, and return the seconds that it took on the card."""
        function = self._function(module, name)
        if shared > _DEFAULT_SHARED - self._attribute(function, "SHARED_SIZE_BYTES"):
            limit = _api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", function, limit, shared)
        start, end = self._events
        with pointers_to(arguments) as pointers:
            _call("cuEventRecord", start, _DEFAULT_STREAM)
            if cooperative:
                _call("cuLaunchCooperativeKernel", function, *grid, *block, shared, _DEFAULT_STREAM, pointers)
            else:
                _call("cuLaunchKernel", function, *grid, *block, shared, _DEFAULT_STREAM, pointers, 0)
            _call("cuEventRecord", end, _DEFAULT_STREAM)
        self.synchronise()
        return float(_call("cuEventElapsedTime", start, end)) / 1000

    def synchronise(self) -> None:
        _call("cuCtxSynchronize")

    def resident_blocks(self, module: Any, name: str, threads: int, shared: int = 0) -> int:
        """How many blocks of this kernel fill the card."""
        each = _call("cuOccupancyMaxActiveBlocksPerMultiprocessor", self._function(module, name), threads, shared)
        return int(each) * self.card.multiprocessors

    def virtual_sm(self, module: Any, name: str) -> int:
        """What CUB and Thrust choose their tile sizes by."""
        return self._attribute(self._function(module, name), "PTX_VERSION")

    def _function(self, module: Any, name: str) -> Any:
        return _call("cuModuleGetFunction", module, name.encode())

    def _attribute(self, function: Any, name: str) -> int:
        attribute = getattr(_api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(_call("cuFuncGetAttribute", attribute, function))
