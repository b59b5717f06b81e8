"""Whether NVIDIA's own libraries have a card."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from relower.containers.fatbin import CUBIN, PTX, Image
from relower.jobs.diagnosis.releases import cards_since
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.support import runs_on


@dataclass(frozen=True)
class Library:
    """The files of one product in one package, for one card."""

    product: str
    files: tuple[str, ...]
    is_native: bool
    is_current: bool  # it comes from a toolkit that has the card
    gap: str | None  # what an older one lacks, where PTX does not stand in


def fatbins_of(file: GpuFile) -> list[list[Image]]:
    fatbins = file.binary.fatbins + file.binary.strays if file.binary else []
    return [code for each in fatbins if (code := [image for image in each.images if image.kind in (CUBIN, PTX)])]


def judge_libraries(files: Iterable[tuple[str, GpuFile]], sm: int) -> list[Library]:
    """From files and their products."""
    products: dict[str, dict[str, list[list[Image]]]] = defaultdict(dict)
    for product, file in files:
        if fatbins := fatbins_of(file):
            products[product][file.name] = fatbins
    return [_judge(product, products[product], sm) for product in sorted(products, key=str.lower)]


def _judge(product: str, files: dict[str, list[list[Image]]], sm: int) -> Library:
    """They keep each generation's kernels in fatbins of its own, so even a current one has many without the card."""
    images = [image for fatbins in files.values() for fatbin in fatbins for image in fatbin]
    usable = {image.kind for image in images if runs_on(image, sm)}
    # cuFFT of CUDA 12.8 has machine code for sm_100, and serves sm_120 through PTX.
    is_recent = not cards_since(sm).isdisjoint(image.sm for image in images if image.kind == CUBIN)
    is_current = CUBIN in usable or (PTX in usable and is_recent)
    unusable = {name: sum(not any(runs_on(image, sm) for image in each) for each in files[name]) for name in files}
    worst, gap = max(unusable, key=unusable.__getitem__), None
    if unusable[worst] and not is_current:
        count, total = unusable[worst], len(files[worst])
        share = f"{count:,} of the {total:,} fatbins of " * (count < total)
        gap = f"{share}{Path(worst).name} {'have' if 1 < count < total else 'has'} no code for sm_{sm}"
    return Library(product, tuple(files), CUBIN in usable, is_current, gap)
