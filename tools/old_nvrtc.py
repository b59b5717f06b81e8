"""CUDA 11.8's NVRTC as a command: python old_nvrtc.py NVIDIA_FOLDER SM {CUBIN,PTX} SOURCE -o OUTPUT

The library numbers its labels through all the programs of a process, so each program needs a process of its own.
"""

import ctypes
import sys
from pathlib import Path


def build(nvidia: Path, sm: str, product: str, source: bytes) -> bytes:
    folder = nvidia / "cuda_nvrtc" / "lib"
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.11.2"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None)
    options = [f"-arch=sm_{sm}".encode(), f"-I{nvidia / 'cuda_runtime' / 'include'}".encode()]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    part = "ProgramLog" if failed else product
    getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{part}")(program, result)
    if failed:
        sys.exit(result.value.decode())
    return result.value if product == "PTX" else result.raw


if __name__ == "__main__":
    nvidia, sm, product, source, _, output = sys.argv[1:]
    Path(output).write_bytes(build(Path(nvidia), sm, product, Path(source).read_bytes()))
