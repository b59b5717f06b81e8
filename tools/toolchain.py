"""NVIDIA's compilers, from its own PyPI packages. Results are cached by their inputs, and depend on nothing else."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

NVIDIA = Path(sysconfig.get_paths()["purelib"]) / "nvidia"
BIN = NVIDIA / "cu13" / "bin"
PTXAS = {"13.0": BIN / "ptxas", "12.9": NVIDIA / "cuda_nvcc" / "bin" / "ptxas"}
CACHE = user_cache_path("relower-dev")
KERNELS = Path(__file__).parent.parent / "tests" / "kernels"

_OLD_NVRTC = Path(__file__).with_name("old_nvrtc.py")
# Left alone, nvcc puts its folder, its process's number and its headers' paths into names and strings.
_REPEATABLE = (
    "--frandom-seed=0",
    "--keep",
    "-Xcicc=--orig_src_path_name=k.cu",
    "-Xcudafe=--orig_src_path_name=k.cu",
)
_SHORT_PATHS = f"-Xcompiler=-fmacro-prefix-map={NVIDIA}=nvidia"
_RECIPES = hashlib.sha256(repr(_REPEATABLE).encode() + _OLD_NVRTC.read_bytes()).hexdigest()
_NAMES_ITS_FOLDER = {"-G", "-g", "-lineinfo"}  # whatever nvcc is told


def cached(key: object, build: Callable[[], bytes]) -> bytes:
    """`key` holds all the inputs of `build`, and the `version` of any program that is not NVIDIA's."""
    whole = (_packages(), _RECIPES, key)
    path = CACHE / "builds" / hashlib.sha256(repr(whole).encode()).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_suffix(f".{os.getpid()}")
        staged.write_bytes(build())
        staged.replace(path)
    return path.read_bytes()


@cache
def _packages() -> list[str]:
    return sorted(folder.name for folder in NVIDIA.parent.glob("nvidia_*.dist-info"))


@cache
def version(program: str) -> str:
    return subprocess.run([program, "--version"], env=environment(), capture_output=True, text=True, check=True).stdout


def environment() -> dict[str, str]:
    """Compilers take options from variables such as NVCC_APPEND_FLAGS and CPATH, so they get only the search paths."""
    return {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "TMPDIR") if name in os.environ}


def run_on(program: Path, content: bytes, suffix: str, *options: str) -> bytes:
    """Run a compiler on `content` and return the file that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k" + suffix).write_bytes(content)
        command = [program, *options, "k" + suffix, "-o", "out"]
        done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{program.name} failed: {done.stderr.decode()}")
        return Path(folder, "out").read_bytes()


def nvcc(source: str, *options: str) -> bytes:
    """By nvcc 13.0, which has gcc preprocess even device code."""

    def build() -> bytes:
        return run_on(BIN / "nvcc", source.encode(), ".cu", *_REPEATABLE, _SHORT_PATHS, *options)

    return build() if _NAMES_ITS_FOLDER & set(options) else cached(("nvcc", version("gcc"), source, options), build)


def ptx(source: str, virtual: int = 86, *options: str) -> bytes:
    """CUDA C++ to PTX."""
    return nvcc(source, "-ptx", f"-arch=compute_{virtual}", *options)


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
        return _nvrtc_11(source, sm, "CUBIN")
    return assemble(ptx(source, virtual), sm, toolkit=toolkit)


def old_ptx(source: str, virtual: int) -> bytes:
    """CUDA C++ to PTX, by NVRTC 11.8."""
    return _nvrtc_11(source, virtual, "PTX")


def kernel_source(name: str) -> str:
    return (KERNELS / f"{name}.cu").read_text()


def _nvrtc_11(source: str, sm: int, product: str) -> bytes:
    """CUDA 11.8 writes what old wheels hold: ABI 7, with relocations in code. It has no host or CUB headers."""
    python, script = Path(sys.executable), ("-I", "-S", str(_OLD_NVRTC), str(NVIDIA), str(sm), product)
    return cached(("nvrtc", source, sm, product), lambda: run_on(python, source.encode(), ".cu", *script))
