"""What neither a port nor an upgrade of NVIDIA's wheels cures: each with its effect, and the way round."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from relower.arch import Target
from relower.jobs.diagnosis.libraries import Library
from relower.jobs.environment.finders import Package
from relower.jobs.names import command_for

_USES = {
    "cuBLAS": "matrix products",
    "cuDNN": "convolutions and recurrent layers",
    "cuFFT": "Fourier transforms",
    "cuSOLVER": "factorisations and solves",
    "cuSPARSE": "sparse operations",
    "NCCL": "collectives across GPUs",
}
# torch and torchvision bundle these for one feature each, which few programs use.
_SIDE_USES = {"CUPTI": "profiling", "cuSPARSELt": "2:4 sparsity", "nvJPEG": "JPEG decoding on the GPU"}
_COMPILED_BY = {
    "NVRTC": "kernels that are compiled at run time, as are CuPy's and some of torch's operators",
    "nvJitLink": "kernels that are linked at run time",
    "ptxas": "kernels that are compiled at run time, as are JAX's",
}
_TORCH_BUILD = re.compile(r"(?m)^(cuda|hip)\b[^=\n]*= *(\S+)")


@dataclass(frozen=True)
class Obstacle:
    subject: str
    effect: str
    way_round: str
    blocks: bool  # some kernels of a library cannot load. The others are only notes
    command: str | None = None

    def __str__(self) -> str:
        return f"{self.subject}: {self.effect}; {self.way_round}" + (f": {self.command}" if self.command else "")


def of_library(name: str, library: Library, target: Target, cuda_major: int | None) -> Obstacle:
    """For one that no tested release can replace. `cuda_major` is known if it is a package of its own."""
    first = target.card.first_cuda
    if use := _SIDE_USES.get(library.product):
        way_round = f"do without that, or move to packages that are built for CUDA {first} or later"
        return Obstacle(name, f"{library.gap}, so {use} can fail", way_round, blocks=False)
    effect = f"{library.gap}, so {_USES.get(library.product, f'calls to {library.product}')} can fail"
    way_round = f"move to packages that are built for CUDA {first} or later"
    if cuda_major and cuda_major < Version(first).major:
        way_round = f"no release for CUDA {cuda_major} has the card, so {way_round}"
    elif cuda_major is None:
        way_round = f"upgrade {name} to a release for CUDA {first} or later"
    elif any(re.search(r"cudnn.*(\.so\.|64_)[78]\b", file) for file in library.files):
        way_round = f"a later cuDNN cannot take its place, so {way_round} and cuDNN 9"
    if library.product == "cuDNN":
        way_round += ", or in torch do without it: torch.backends.cudnn.enabled = False"
    return Obstacle(name, effect, way_round, blocks=True)


def of_compiler(package: Package, kind: str, release: Version, target: Target) -> Obstacle:
    cause = f"its {kind} {release} does not know {target.name}"
    if "triton" in package.key:
        way_round = "run uncompiled with TORCH_COMPILE_DISABLE=1, or move to a later torch and its Triton"
        return Obstacle(package.name, f"{cause}, so torch.compile and Triton's kernels fail", way_round, blocks=False)
    way_round = f"avoid those, or move to packages that are built for CUDA {target.card.first_cuda} or later"
    return Obstacle(package.name, f"{cause}, which can stop {_COMPILED_BY[kind]}", way_round, blocks=False)


def of_host_code(name: str) -> Obstacle:
    effect = "its host code checks the card's generation, and may warn of this card or turn it away (a heuristic)"
    return Obstacle(name, effect, "ignore a warning; after an error, edit that check or upgrade it", blocks=False)


def of_later_builds(
    distributions: Mapping[str, Package], target: Target, has_ptxas: bool, python: str
) -> Iterator[Obstacle]:
    """Packages that compile with a toolkit from outside the environment."""
    first = target.card.first_cuda
    if (torch := distributions.get("torch")) and (lack := of_torch_without_cuda(torch, target)):
        yield lack
    elif torch:
        builder = _text(torch.root / "torch/utils/cpp_extension.py")
        if builder and not re.search(rf"""['"]{target.sm // 10}\.{target.sm % 10}['"]""", builder):
            effect = f"it builds no extension for {target.name}, at run time or in setup.py"
            yield Obstacle(torch.name, effect, "set TORCH_CUDA_ARCH_LIST=8.6+PTX", blocks=False)
    jax = next((each for key, each in distributions.items() if re.fullmatch(r"jax-cuda\d+-pjrt", key)), None)
    if jax and not has_ptxas:
        way_round = f"see that `ptxas --version` says {first} or later"
        yield Obstacle(jax.name, "it compiles with the ptxas of the system's CUDA", way_round, blocks=False)
    if numba := distributions.get("numba-cuda") or distributions.get("numba"):
        effect = f"numba.cuda compiles at run time, and has only PTX for {target.name} if its CUDA is before {first}"
        yield Obstacle(numba.name, effect, f"if you use it, try it: {command_for(python, 'selftest')}", blocks=False)


def of_torch_without_cuda(torch: Package, target: Target) -> Obstacle | None:
    build = dict(_TORCH_BUILD.findall(_text(torch.root / "torch/version.py")))
    if build.get("cuda") != "None":
        return None
    kind = "a CPU-only build" if build.get("hip", "None") == "None" else "a build for AMD's GPUs"
    way_round = f"install a build for CUDA {target.card.first_cuda} or later, or an older one and port it"
    return Obstacle(torch.name, f"it is {kind}, with no CUDA code", way_round, blocks=False)


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
