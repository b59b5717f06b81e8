"""Load and launch as an old library does: through CUDA 11's runtime, by the calls that nvcc writes into host code."""

import ctypes
import struct
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, distribution
from typing import Any

from relower.device import Launcher, Shape
from relower.driver.gpu import DriverError, Gpu, pointers_to
from relower.errors import Unavailable

_PACKAGE, _LIBRARY = "nvidia-cuda-runtime-cu11", "nvidia/cuda_runtime/lib/libcudart.so.11.0"
_WRAPPER_MAGIC = 0x466243B1
_POINTER = ctypes.c_void_p


class _Dimensions(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]


_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "__cudaRegisterFatBinary": (_POINTER, [_POINTER]),
    "__cudaRegisterFunction": (None, [_POINTER] * 4 + [ctypes.c_int] + [_POINTER] * 5),
    "__cudaRegisterFatBinaryEnd": (None, [_POINTER]),
    "cudaLaunchKernel": (ctypes.c_int, [_POINTER, _Dimensions, _Dimensions, _POINTER, ctypes.c_size_t, _POINTER]),
    "cudaGetErrorName": (ctypes.c_char_p, [ctypes.c_int]),
}


class OldRuntime(Launcher):
    """Runs one kernel of a fatbin. It shares the primary context with `gpu`, and so its memory."""

    def __init__(self, gpu: Gpu, kernel: str) -> None:
        try:
            library = ctypes.CDLL(str(distribution(_PACKAGE).locate_file(_LIBRARY)))
        except (PackageNotFoundError, OSError):
            raise Unavailable(f"it needs Linux, and `pip install {_PACKAGE}`") from None
        self._calls = {name: library[name] for name in _SIGNATURES}
        for name, call in self._calls.items():
            call.restype, call.argtypes = _SIGNATURES[name]
        self._gpu, self._kernel = gpu, kernel

    def allocate(self, size: int) -> int:
        return self._gpu.allocate(size)

    def free(self, address: int) -> None:
        self._gpu.free(address)

    def write(self, address: int, content: bytes) -> None:
        self._gpu.write(address, content)

    def download(self, address: int, size: int) -> bytes:
        return self._gpu.download(address, size)

    def load(self, image: bytes) -> int:
        """Returns what stands for the kernel's stub in host code: any address that is its alone."""
        wrapper = _pinned(struct.pack("<IIQQ", _WRAPPER_MAGIC, 1, _pinned(image), 0))
        name = _pinned(self._kernel.encode())
        handle = self._calls["__cudaRegisterFatBinary"](wrapper)
        self._calls["__cudaRegisterFunction"](handle, name, name, name, -1, None, None, None, None, None)
        self._calls["__cudaRegisterFatBinaryEnd"](handle)
        return name

    def launch(
        self,
        module: int,
        name: str,
        grid: Shape,
        block: Shape,
        arguments: Sequence[bytes],
        *,
        shared: int = 0,
        cooperative: bool = False,
    ) -> float:
        """Not timed."""
        if name != self._kernel or cooperative:
            raise ValueError(f"only a plain launch of {self._kernel} was prepared")
        with pointers_to(arguments) as pointers:
            launch = self._calls["cudaLaunchKernel"]
            status = launch(module, _Dimensions(*grid), _Dimensions(*block), pointers, shared, None)
        if status:
            raise DriverError(f"cudaLaunchKernel: {self._calls['cudaGetErrorName'](status).decode()}")
        self._gpu.synchronise()
        return 0.0


def _pinned(content: bytes) -> int:
    """The address of a terminated copy that is never freed: the runtime keeps such pointers until after Python ends."""
    allocate = ctypes.CDLL(None).malloc
    allocate.restype, allocate.argtypes = _POINTER, [ctypes.c_size_t]
    address: int = allocate(len(content) + 1)
    ctypes.memmove(address, content + b"\0", len(content) + 1)
    return address
