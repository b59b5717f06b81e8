"""Code that ptxas wrote: the corpus wheels' own cubins, and their PTX and the test kernels built for the targets."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

from relower.containers.cubin import read_cubin
from relower.containers.fatbin import CUBIN, PTX, Packed
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.containers.wheel import Wheel
from relower.jobs.survey.gpu_files import in_archive
from tools import corpus, toolchain

SHIPPED = {
    80: ("faiss-gpu-cu11",),
    86: ("cpm-kernels", "bitsandbytes", "autoawq-kernels", "spconv-cu118", "torchvision", "ctranslate2"),
    90: ("bitsandbytes", "autoawq-kernels", "spconv-cu118"),
    100: (),
    103: (),
    110: (),
    120: (),
}
# Every so many modules of each wheel. spconv's are much alike, and take ptxas three minutes for each target.
_SMALL = {"ctranslate2": 1, "torchvision": 1}
WITH_PTX = {90: _SMALL, 120: _SMALL | {"spconv-cu118": 1}} | dict.fromkeys(
    (100, 103, 110), _SMALL | {"spconv-cu118": 5}
)


def images(wheel: str | Path, sm: int | None) -> list[bytes]:
    """A wheel's distinct cubins for `sm`, or its PTX."""
    return [image.unpack() if sm else image.unpack().rstrip(b"\0") for image in dict.fromkeys(_read(wheel, sm))]


@cache
def linked_kernels(wheel: str, sm: int) -> dict[str, bytes]:
    """The first linked cubin that holds each kernel."""
    linked = (image for image in reversed(images(wheel, sm)) if image[16] == 2)
    return {function.name: image for image in linked for function in read_cubin(image).functions}


def _read(wheel: str | Path, sm: int | None) -> Iterator[Packed]:
    path = wheel if isinstance(wheel, Path) else corpus.wheel(wheel)
    with closing(Spool()) as spool:
        for file in in_archive(Wheel(path, Limits()), spool, Limits()):
            for fatbin in file.binary.fatbins if file.binary and not file.product else ():
                for image in fatbin.images:
                    if (image.kind, image.sm) == (CUBIN, sm) or (image.kind == PTX and not sm):
                        yield image.packed()


def kernels(sm: int) -> list[bytes]:
    names = sorted(path.stem for path in toolchain.KERNELS.glob("*.cu"))
    return [toolchain.cubin(toolchain.kernel_source(name), sm) for name in names]


def halves(sm: int) -> tuple[list[bytes], list[bytes]]:
    """The corpus's code for `sm`: what is mined, and what is held out. Each wheel gives half of its bytes to each."""
    groups = [images(wheel, sm) for wheel in SHIPPED[sm]]
    for wheel, step in WITH_PTX.get(sm, {}).items():
        groups.append([toolchain.assemble(ptx, sm) for ptx in images(wheel, None)[::step]])
    mined: list[bytes] = []
    held_out: list[bytes] = []
    for group in groups:
        excess = 0
        for cubin in sorted(set(group), key=lambda cubin: (-len(cubin), cubin)):
            (mined if excess > 0 else held_out).append(cubin)
            excess += -len(cubin) if excess > 0 else len(cubin)
    return mined, held_out
