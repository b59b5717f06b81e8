"""Sets of NVIDIA's wheels that have a card and work together. `python -m tools.release_sets` tests them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from relower.arch import Target


@dataclass(frozen=True)
class Part:
    """One of NVIDIA's products. Its wheel is `nvidia-NAME-cu12`, or the like for another major version of CUDA."""

    name: str
    in_conda: tuple[str, ...]
    needs: tuple[str, ...] = ()  # parts that it links against, where a set has them
    follows: bool = False  # it has no kernels of its own, and is upgraded with the others


PARTS = (
    Part("cublas", ("libcublas",)),
    Part("cudnn", ("libcudnn", "cudnn"), ("cublas",)),
    Part("cufft", ("libcufft",), ("nvjitlink",)),
    Part("curand", ("libcurand",)),
    Part("cusolver", ("libcusolver",), ("cublas", "cusparse", "nvjitlink")),
    Part("cusparse", ("libcusparse",), ("nvjitlink",)),
    Part("nccl", ("nccl",)),
    Part("cuda-nvrtc", ("cuda-nvrtc",), follows=True),
    Part("cuda-nvcc", ("cuda-nvcc-tools", "cuda-nvcc"), follows=True),
    Part("nvjitlink", ("libnvjitlink",), follows=True),
    Part("cuda-runtime", ("cuda-cudart",), follows=True),
    Part("cuda-cupti", ("cuda-cupti",), follows=True),
)
PART_OF = {part.name: part for part in PARTS}
PART_IN_CONDA = {name: part for part in PARTS for name in part.in_conda}


@dataclass(frozen=True)
class ReleaseSet:
    cuda: Version
    cards: frozenset[int]
    versions: Mapping[str, str]  # by part

    def wheel(self, part: str) -> str:
        return f"nvidia-{part}-cu{self.cuda.major}"

    def replaces(self, part: str, installed: str) -> bool:
        """Only a newer release will do, and of cuDNN only one that keeps the library's name."""
        if part not in self.versions or (old := release_of(installed)) is None:
            return False
        new = Version(self.versions[part])
        return old < new and (part != "cudnn" or old.major == new.major)


def _releases(cuda: str, cards: tuple[int, ...], text: str) -> ReleaseSet:
    return ReleaseSet(Version(cuda), frozenset(cards), dict(each.split("==") for each in text.split()))


# In rising order. NCCL for CUDA 11 serves sm_90 only through PTX, so it is left as it is.
# Every release of CUDA 13 has all the cards, so it needs no set.
SETS = (
    _releases(
        "11.8",
        (90,),
        """cublas==11.11.3.6 cudnn==8.7.0.84 cufft==10.9.0.58 curand==10.3.0.86 cusolver==11.4.1.48 cusparse==11.7.5.86
        cuda-nvrtc==11.8.89 cuda-nvcc==11.8.89 cuda-runtime==11.8.89 cuda-cupti==11.8.87""",
    ),
    _releases(
        "12.8",
        (90, 100, 120),
        """cublas==12.8.4.1 cudnn==9.10.2.21 cufft==11.3.3.83 curand==10.3.9.90 cusolver==11.7.3.90 cusparse==12.5.8.93
        nccl==2.27.3 cuda-nvrtc==12.8.93 cuda-nvcc==12.8.93 nvjitlink==12.8.93 cuda-runtime==12.8.90
        cuda-cupti==12.8.90""",
    ),
    _releases(
        "12.9",
        (90, 100, 103, 120, 121),
        """cublas==12.9.1.4 cudnn==9.10.2.21 cufft==11.4.1.4 curand==10.3.10.19 cusolver==11.7.5.82 cusparse==12.5.10.65
        nccl==2.27.3 cuda-nvrtc==12.9.86 cuda-nvcc==12.9.86 nvjitlink==12.9.86 cuda-runtime==12.9.79
        cuda-cupti==12.9.79""",
    ),
)


def release_of(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def part_of_wheel(name: str) -> tuple[Part, int] | None:
    """With the major version of CUDA that it is for."""
    found = re.fullmatch(r"nvidia-(.+)-cu(\d+)", canonicalize_name(name))
    return (PART_OF[found[1]], int(found[2])) if found and found[1] in PART_OF else None


def is_of_toolkit(name: str, *, in_conda: bool) -> bool:
    """Whether all in a package is NVIDIA's and closed, whatever its files are called."""
    pattern = r"cudatoolkit.*|cuda-.*|nsight-.*|libcufile.*" if in_conda else r"nvidia-(cuda-|cufile).*"
    is_part = name in PART_IN_CONDA if in_conda else part_of_wheel(name)
    return bool(is_part or re.fullmatch(pattern, canonicalize_name(name)))


def set_for(major: int, targets: Iterable[Target]) -> ReleaseSet | None:
    """Of this CUDA's, the oldest that has the most of these cards."""
    wanted = {target.sm for target in targets}
    fitting = (each for each in SETS if each.cuda.major == major and each.cards & wanted)
    return max(fitting, key=lambda each: len(each.cards & wanted), default=None)


def cards_since(sm: int) -> set[int]:
    """The cards that came with this one, or later. No older toolkit writes code for them."""
    if not any(sm in each.cards for each in SETS):
        return set()
    earlier = {card for each in SETS if sm not in each.cards for card in each.cards}
    return {card for each in SETS for card in each.cards} - earlier
