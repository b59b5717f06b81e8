"""The files of an input that hold GPU code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from relower.containers.binary import Binary, read_if_gpu_code
from relower.containers.conda import CondaPackage
from relower.containers.kinds import BINARIES, HEAD, Kind, identify
from relower.containers.limits import Limits
from relower.containers.span import Span, Spool
from relower.containers.wheel import Wheel
from relower.errors import BadInput, Reason, Refused
from relower.jobs.names import naming
from relower.jobs.survey.contents import Contents

_NVIDIA = {
    "cuBLAS": "cublas(Lt)?|nvblas",
    "cuDNN": r"cudnn\w*",
    "cuDSS": "cudss",
    "cuFFT": "cufft(w|Mp)?",
    "CUPTI": "cupti|nvperf_(host|target)",
    "cuQuantum": "custatevec|cutensornet",
    "cuRAND": "curand",
    "cuSOLVER": "cusolver(Mg|Mp)?",
    "cuSPARSE": "cusparse",
    "cuSPARSELt": "cusparseLt",
    "cuTENSOR": "cutensor(Mg)?",
    "NCCL": "nccl",
    "NPP": "npp(c|s|i[a-z]*)",
    "nvJitLink": "nvJitLink",
    "nvJPEG": "nvjpeg(2k)?",
    "NVRTC": "nvrtc",
    "NVSHMEM": r"nvshmem\w*",
    "TensorRT": r"nvinfer\w*",
}
_NVIDIA_FILES = {
    product: re.compile(rf"lib({stem})([-.].*)?\.so.*|({stem})(64)?([-_].*)?\.dll", re.IGNORECASE)
    for product, stem in _NVIDIA.items()
}


def nvidia_product(path: str) -> str | None:
    """Which of NVIDIA's own libraries this is, by its name. Their licence forbids changing them."""
    name = Path(path).name
    return next((product for product, pattern in _NVIDIA_FILES.items() if pattern.fullmatch(name)), None)


@dataclass(frozen=True)
class GpuFile:
    name: str  # inside its wheel or package, or as it was given
    binary: Binary | None
    obstacle: Refused | None = None  # why it cannot be ported, whatever its kernels are
    contents: Contents = field(default_factory=Contents, compare=False)

    @property
    def product(self) -> str | None:
        return nvidia_product(self.name)

    @property
    def is_signed(self) -> bool:
        return bool(self.binary and self.binary.host and self.binary.host.is_signed)


def found_file(name: str, span: Span, limits: Limits) -> GpuFile | None:
    """A file that was come across, if it matters."""
    is_closed = nvidia_product(name) is not None
    try:
        binary = read_if_gpu_code(span, limits)
    except Refused as refusal:
        return GpuFile(name, None, refusal)
    except BadInput:
        if not is_closed:
            raise
        binary = None
    return GpuFile(name, binary) if binary or is_closed else None


def packaged_file(name: str, span: Span, limits: Limits) -> GpuFile | None:
    """A file of a wheel or an installed package, which has to keep its name."""
    with naming(name):
        file = found_file(name, span, limits)
    if file and file.binary and file.binary.kind == Kind.CUBIN:
        detail = "a lone cubin holds one architecture, and its package picks it by name"
        return GpuFile(name, file.binary, Refused(Reason.UNSUPPORTED_FILE, detail))
    return file


def in_archive(package: Wheel | CondaPackage, spool: Spool, limits: Limits) -> Iterator[GpuFile]:
    return among(package.binaries(spool), spool, limits)


def among(binaries: Iterator[tuple[str, Span]], spool: Spool, limits: Limits) -> Iterator[GpuFile]:
    """The others are dropped from the spool."""
    for name, span in binaries:
        if file := packaged_file(name, span, limits):
            yield file
        else:
            spool.discard(span)


def kind_of(path: Path) -> Kind:
    with path.open("rb", buffering=0) as file:
        return identify(file.read(HEAD))


def may_hold_gpu_code(path: Path) -> bool:
    return path.is_file() and kind_of(path) in BINARIES


def in_input(opened: Wheel | CondaPackage | GpuFile | None, spool: Spool, limits: Limits) -> Iterator[GpuFile]:
    if isinstance(opened, GpuFile):
        yield opened
    elif opened:
        yield from in_archive(opened, spool, limits)
