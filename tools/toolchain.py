"""NVIDIA's compilers, from its own PyPI packages. Results are cached by their inputs."""

import ctypes
import hashlib
import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

NVIDIA = Path(sysconfig.get_paths()["purelib"]) / "nvidia"
BIN = NVIDIA / "cu13" / "bin"
PTXAS = {"13.0": BIN / "ptxas", "12.9": NVIDIA / "cuda_nvcc" / "bin" / "ptxas"}
CACHE = user_cache_path("relower-dev")
KERNELS = Path(__file__).parent.parent / "tests" / "kernels"


def cached(key: object, build: Callable[[], bytes]) -> bytes:
    path = CACHE / "builds" / hashlib.sha256(repr(key).encode()).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_suffix(f".{os.getpid()}")
        staged.write_bytes(build())
        staged.replace(path)
    return path.read_bytes()


def run_on(program: Path, content: bytes, suffix: str, *options: str) -> bytes:
    """Run a compiler on `content` and return the file that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k" + suffix).write_bytes(content)
        done = subprocess.run([program, *options, "k" + suffix, "-o", "out"], cwd=folder, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{program.name} failed: {done.stderr.decode()}")
        return Path(folder, "out").read_bytes()


def ptx(source: str, virtual: int = 86, *options: str) -> bytes:
    """CUDA C++ to PTX, by nvcc 13.0."""
    arguments = ("-ptx", f"-arch=compute_{virtual}", *options)
    return cached(("nvcc", source, arguments), lambda: run_on(BIN / "nvcc", source.encode(), ".cu", *arguments))


def assemble(code: bytes, sm: int, *options: str, toolkit: str = "13.0") -> bytes:
    """PTX to a cubin. 13.0 writes ELF ABI 8; 12.9 writes ABI 7 below sm_100."""
    if toolkit == "12.9":
        code = code.replace(b".version 9.0", b".version 8.8")
    arguments = (f"-arch=sm_{sm}", *options)
    return cached(("ptxas", toolkit, code, arguments), lambda: run_on(PTXAS[toolkit], code, ".ptx", *arguments))


def cubin(source: str, sm: int, *, virtual: int | None = None, toolkit: str = "13.0") -> bytes:
    """CUDA C++ to a cubin. Targets are built from compute_86 PTX, as the code that gets ported was."""
    virtual = virtual or (sm if sm < 90 else 86)
    if toolkit == "11.8":
        return cached(("nvrtc", toolkit, source, sm), lambda: _nvrtc_11(source, sm))
    return assemble(ptx(source, virtual), sm, toolkit=toolkit)


def old_ptx(source: str, virtual: int) -> bytes:
    """CUDA C++ to PTX, by NVRTC 11.8."""
    return cached(("nvrtc", "ptx", source, virtual), lambda: _nvrtc_11(source, virtual, "PTX").rstrip(b"\0"))


def kernel_source(name: str) -> str:
    return (KERNELS / f"{name}.cu").read_text()


def _nvrtc_11(source: str, sm: int, product: str = "CUBIN") -> bytes:
    """CUDA 11.8 writes what old wheels hold: ABI 7, with relocations in code. It has no host or CUB headers."""
    folder = NVIDIA / "cuda_nvrtc" / "lib"
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.11.2"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    options = [f"-arch=sm_{sm}".encode(), f"-I{NVIDIA / 'cuda_runtime' / 'include'}".encode()]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    part = "ProgramLog" if failed else product
    getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{part}")(program, result)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    # NVRTC leaves this thread in the C locale, where text would be read as ASCII. -1 stands for the process's own.
    ctypes.CDLL(None).uselocale(ctypes.c_void_p(-1))
    if failed:
        raise RuntimeError(f"NVRTC failed: {result.value.decode()}")
    return result.raw
