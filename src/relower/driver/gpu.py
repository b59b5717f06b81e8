"""The first visible GPU, through the driver API of cuda-bindings."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from relower.device import Card, Device, KernelAttributes, Resources, Shape
from relower.errors import RelowerError, Unavailable

_DEFAULT_STREAM = 0
_DEFAULT_SHARED = 48 << 10  # a kernel must ask for more
_LONGEST_NAME = 256
_OLDEST_DRIVER = 12000


class DriverError(RelowerError):
    """After a fault in a kernel, every later call of the process fails too."""


class _Lacking(DriverError):
    """The driver is missing, or older than a function."""


def _api() -> Any:
    try:
        return import_module("cuda.bindings.driver")
    except ImportError:
        raise Unavailable("reaching a GPU needs cuda-bindings: pip install 'relower[gpu]'") from None


def _call(name: str, *arguments: object) -> Any:
    """Each binding returns a status, and then its results if it has any."""
    try:
        status, *results = getattr(_api(), name)(*arguments)
    except RuntimeError as error:  # what the bindings raise for a library or a function that they cannot find
        raise _Lacking(f"{name}: {error}") from None
    if status:
        raise DriverError(f"{name}: {getattr(status, 'name', status)}")
    return results[0] if len(results) == 1 else results


def _first_device() -> Any:
    try:
        _call("cuInit", 0)
        return _call("cuDeviceGet", 0)
    except _Lacking:
        raise Unavailable("no GPU: NVIDIA's driver is not installed") from None
    except DriverError as error:
        raise Unavailable(f"no GPU: the driver says {error}") from None


def _card_attribute(name: str) -> int:
    attribute = getattr(_api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call("cuDeviceGetAttribute", attribute, _first_device()))


def _seconds_between(start: Any, end: Any) -> float:
    """cuda-bindings 13 calls the version of cuEventElapsedTime that came with R570. Every driver has the first."""
    address, _ = _call("cuGetProcAddress", b"cuEventElapsedTime", _OLDEST_DRIVER, 0)
    elapsed = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(int(address))
    milliseconds = ctypes.c_float()
    if status := elapsed(ctypes.byref(milliseconds), int(start), int(end)):
        raise DriverError(f"cuEventElapsedTime: {_api().CUresult(status).name}")
    return milliseconds.value / 1000


def find_card() -> Card:
    """Makes no context, so a card in exclusive mode stays free for child processes."""
    device = _first_device()
    major, minor, multiprocessors = map(
        _card_attribute, ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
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


class Gpu(Device):
    """Modules last as long as the process."""

    def __init__(self) -> None:
        self._card = find_card()
        _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", _first_device()))
        self._events = [_call("cuEventCreate", 0) for _ in range(2)]
        self._images: list[bytes] = []  # a driver that loads lazily reads them later

    @property
    def card(self) -> Card:
        return self._card

    def resources(self) -> Resources:
        return Resources(
            threads=_card_attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
            blocks=_card_attribute("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            registers=_card_attribute("MAX_REGISTERS_PER_MULTIPROCESSOR"),
            shared=_card_attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
            shared_per_block=_card_attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )

    def memory_size(self) -> int:
        return int(_call("cuDeviceTotalMem", _first_device()))

    def load(self, image: bytes) -> Any:
        """A cubin, a fatbin or PTX."""
        self._images.append(image + b"\0")
        return _call("cuModuleLoadData", self._images[-1])

    def allocate(self, size: int) -> int:
        return int(_call("cuMemAlloc", max(1, size)))

    def free(self, address: int) -> None:
        _call("cuMemFree", address)

    def write(self, address: int, content: bytes) -> None:
        if content:
            _call("cuMemcpyHtoD", address, content, len(content))

    def download(self, address: int, size: int) -> bytes:
        content = bytearray(size)
        if size:
            _call("cuMemcpyDtoH", content, address, size)
        return bytes(content)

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
        return _seconds_between(start, end)

    def synchronise(self) -> None:
        _call("cuCtxSynchronize")

    def resident_blocks(self, module: Any, name: str, threads: int, shared: int = 0) -> int:
        each = _call("cuOccupancyMaxActiveBlocksPerMultiprocessor", self._function(module, name), threads, shared)
        return int(each) * self.card.multiprocessors

    def attributes(self, module: Any, name: str) -> KernelAttributes:
        function = self._function(module, name)
        return KernelAttributes(
            sm=self._attribute(function, "BINARY_VERSION"),
            virtual_sm=self._attribute(function, "PTX_VERSION"),
            registers=self._attribute(function, "NUM_REGS"),
            static_shared=self._attribute(function, "SHARED_SIZE_BYTES"),
            local=self._attribute(function, "LOCAL_SIZE_BYTES"),
            most_threads=self._attribute(function, "MAX_THREADS_PER_BLOCK"),
        )

    def parameter_sizes(self, module: Any, name: str) -> list[int]:
        """Needs a driver of R550 or later."""
        function, sizes = self._function(module, name), list[int]()
        while True:
            try:
                sizes.append(int(_call("cuFuncGetParamInfo", function, len(sizes))[1]))
            except DriverError as error:
                if str(error).endswith("CUDA_ERROR_INVALID_VALUE"):  # past the last
                    return sizes
                raise

    def variable(self, module: Any, name: str) -> tuple[int, int]:
        address, size = _call("cuModuleGetGlobal", module, name.encode())
        return int(address), int(size)

    def _function(self, module: Any, name: str) -> Any:
        return _call("cuModuleGetFunction", module, name.encode())

    def _attribute(self, function: Any, name: str) -> int:
        attribute = getattr(_api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(_call("cuFuncGetAttribute", attribute, function))
