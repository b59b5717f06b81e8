"""Launches `k` of the file that it is given through NVIDIA's Python bindings of the driver, and prints the result."""

import array
import ctypes
import sys
from pathlib import Path

from cuda.bindings import driver as cu


def call(function, *arguments):
    status, *results = function(*arguments)
    if status:
        sys.exit(f"{cu.cuGetErrorName(status)[1].decode()}: {cu.cuGetErrorString(status)[1].decode()}")
    return results[0] if results else None


assert cu.cuDeviceGet(0)[0] == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED
call(cu.cuInit, 0)
assert cu.cuMemAlloc(4)[0] == cu.CUresult.CUDA_ERROR_INVALID_CONTEXT
call(cu.cuCtxCreate, None, 0, call(cu.cuDeviceGet, 0))
image = Path(sys.argv[1]).read_bytes() + b"\0"
module = call(cu.cuModuleLoadData, image)
assert cu.cuModuleGetFunction(module, b"missing")[0] == cu.CUresult.CUDA_ERROR_NOT_FOUND
kernel, buffer, numbers = call(cu.cuModuleGetFunction, module, b"k"), call(cu.cuMemAlloc, 32), array.array("i", [0] * 8)
call(cu.cuMemsetD32, buffer, 1000, 8)
call(cu.cuMemcpyHtoD, call(cu.cuModuleGetGlobal, module, b"step"), array.array("i", [10]), 4)
call(cu.cuLaunchKernel, kernel, 2, 1, 1, 3, 1, 1, 0, 0, ((int(buffer) + 4,), (ctypes.c_void_p,)), 0)
call(cu.cuMemcpyDtoH, numbers, buffer, 32)
call(cu.cuModuleUnload, module)
print(*numbers)
