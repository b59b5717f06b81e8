"""What one fatbin has for a card: what the driver would load from it, and whether that works."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from relower.arch import SOURCES, TARGET_OF
from relower.containers.activity import Activity
from relower.containers.fatbin import CUBIN, LZ4, PTX, ZSTD, Fatbin, Image
from relower.containers.kinds import Kind
from relower.jobs.cards import Driver
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.prebuilt import product_of

_INTEGRATED = (87, 101)  # their code is for that card alone; 101 is Jetson Thor's number before CUDA 13


def runs_on(image: Image, sm: int) -> bool:
    """By its header, which is what the driver chooses by."""
    return image.kind in (CUBIN, PTX) and serves(image.sm, image.suffix, sm, is_ptx=image.kind == PTX)


def serves(built_for: int, suffix: str, sm: int, *, is_ptx: bool) -> bool:
    if built_for >= sm or suffix == "a" or (built_for in _INTEGRATED and (suffix or not is_ptx)):
        return built_for == sm
    return built_for // 10 == sm // 10 or (is_ptx and not suffix)


@dataclass(frozen=True, eq=False)
class Support:
    """Images are unpacked only as far as the questions need."""

    file: GpuFile
    fatbin: Fatbin
    sm: int
    driver: Driver | None = None
    amid: str | None = None  # the one of NVIDIA's libraries that lies on both sides of it

    @cached_property
    def _authors(self) -> dict[Image, str | None]:
        is_lone = self.file.binary is not None and self.file.binary.kind == Kind.CUBIN
        return {
            image: self.file.contents.cubin(image).author if image.flags & (LZ4 | ZSTD) or is_lone else None
            for image in self.fatbin.images
            if image.kind == CUBIN and runs_on(image, self.sm)
        }

    @property
    def theirs(self) -> list[Image]:
        """Cubins that run on the card, and that relower did not write."""
        return [image for image, version in self._authors.items() if version is None]

    @property
    def ours(self) -> dict[Image, str]:
        # NVIDIA's sm_120 cubins run on sm_121 too. That is not known of ours, which lack the Mercury sections.
        return {image: version for image, version in self._authors.items() if version and image.sm == self.sm}

    @property
    def is_native(self) -> bool:
        return bool(self.theirs or self.ours)

    @cached_property
    def sources(self) -> list[Image]:
        known = {source.sm for source in SOURCES}
        return [
            image for image in self.fatbin.images if image.kind == CUBIN and image.is_readable and image.sm in known
        ]

    @cached_property
    def stamps(self) -> list[Image]:
        """Another card's `a` cubins that need only a new stamp. No port and no plain PTX does all that they do."""
        alike = TARGET_OF[self.sm].restamps if self.sm in TARGET_OF else ()
        cubins = (image for image in self.fatbin.images if image.kind == CUBIN and image.is_readable)
        found = [image for image in cubins if image.sm in alike and image.suffix == "a"]
        return [] if found and self.theirs else found

    def loaded_by(self, card: int) -> list[Image]:
        """The source images that such a card would load."""
        return _nearest([image for image in self.sources if runs_on(image, card)])

    @cached_property
    def ptx(self) -> Image | None:
        """The PTX that the driver would compile for the card, if it can."""
        return next(reversed(_nearest([image for image in self._offered_ptx if not self._fault(image)])), None)

    @property
    def fallback(self) -> list[Image]:
        """What the card loads from this fatbin if relower translates nothing."""
        return _nearest(self.theirs) or self.stamps or ([self.ptx] if self.ptx else [])

    def hollow_kernels(self, machine_code: list[Image]) -> list[str]:
        """Those that do less in the PTX than in that machine code."""
        in_ptx = self.file.contents.kernels(self.ptx) if self.ptx else {}
        suspects = {name: body for name, body in in_ptx.items() if body < Activity.WORKS}
        built = self.file.contents.in_all(machine_code) if suspects else {}
        return [name for name in suspects if built.get(name) == Activity.WORKS]

    def ptx_is_older(self, machine_code: list[Image]) -> bool:
        return self.ptx is not None and any(self.file.contents.ptx(self.ptx).sm < image.sm for image in machine_code)

    def ptx_suffices(self, sources: list[Image]) -> bool:
        """Older PTX may skip steps even where it has a body, so a source to port goes before it."""
        return self.ptx is not None and not self.ptx_is_older(sources) and not self.hollow_kernels(sources)

    @cached_property
    def runs(self) -> bool:
        """Before any port, as far as can be seen."""
        return self.is_native or (self.ptx is not None and not self.hollow_kernels(self._newest_cubins))

    @property
    def ptx_fault(self) -> str | None:
        """Why PTX that the headers offer to the card does not run on it."""
        if self.runs or not self._offered_ptx:
            return None
        if self.ptx:
            return f"its PTX ({self.file.contents.ptx(self.ptx).name}) is hollow: kernels in it are stubs"
        return self._fault(_nearest(self._offered_ptx)[-1])

    @cached_property
    def product(self) -> str | None:
        """Which of NVIDIA's prebuilt libraries it belongs to."""
        readable = self.sources or [image for image in self.fatbin.images if image.is_readable]
        smallest = min(readable, key=lambda image: image.size, default=None)
        same = [image for image in readable if smallest and (image.kind, image.sm) == (smallest.kind, smallest.sm)]
        return self.amid or product_of(self.file.contents.in_all(same))

    @property
    def is_unlinked(self) -> bool:
        smallest = min(self.sources, key=lambda image: image.size, default=None)
        return smallest is not None and self.file.contents.cubin(smallest).is_relocatable

    @property
    def _newest_cubins(self) -> list[Image]:
        return _nearest(self.sources or [image for image in self.fatbin.images if image.kind == CUBIN])

    @property
    def _offered_ptx(self) -> list[Image]:
        return [image for image in self.fatbin.images if image.kind == PTX and runs_on(image, self.sm)]

    def _fault(self, image: Image) -> str | None:
        ptx = self.file.contents.ptx(image)
        if not serves(ptx.sm, ptx.suffix, self.sm, is_ptx=True):
            return f"its PTX is labelled {image.name}, but its text is for sm_{ptx.sm}{ptx.suffix}"
        if ptx.is_relocatable:
            return "its PTX is relocatable, and does not run until it is linked"
        if self.driver and not self.driver.compiles(ptx.version):
            return f"its PTX has version {ptx.version[0]}.{ptx.version[1]}, too new for driver {self.driver.version}"
        return None


def supports_of(file: GpuFile, fatbins: Iterable[Fatbin], sm: int, driver: Driver | None) -> list[Support]:
    with_code = (fatbin for fatbin in fatbins if any(image.kind in (CUBIN, PTX) for image in fatbin.images))
    return [Support(file, fatbin, sm, driver) for fatbin in with_code]


def prebuilt_among(supports: list[Support]) -> dict[Support, Support]:
    """NVIDIA's, each with its product. A linker keeps an archive's members together, so neighbours tell too."""
    found = {each: each for each in supports if each.product}
    for first, last in pairwise([at for at, each in enumerate(supports) if each in found]):
        if (product := supports[first].product) == supports[last].product:
            found |= {each: replace(each, amid=product) for each in supports[first + 1 : last]}
    return found


def architectures(supports: Iterable[Support]) -> str:
    images = {(image.sm, image.name) for each in supports for image in each.fatbin.images if image.kind in (CUBIN, PTX)}
    return ", ".join(name for _, name in sorted(images))


def _nearest(images: list[Image]) -> list[Image]:
    newest = max((image.sm for image in images), default=0)
    return [image for image in images if image.sm == newest]
