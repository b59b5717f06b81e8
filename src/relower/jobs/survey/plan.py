"""Decide whether a file runs on a card, and if not, which images to port."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from packaging.version import InvalidVersion, Version

from relower import __version__
from relower.arch import SOURCES, Target
from relower.containers.binary import BareCubin
from relower.containers.fatbin import CUBIN, LZ4, Image
from relower.errors import Reason, Refused
from relower.jobs.cards import Driver
from relower.jobs.survey.choice import Choice, choices
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.support import Support, architectures, prebuilt_among, serves, supports_of

_SOURCE_NAMES = ", ".join(source.name for source in SOURCES)
LOST_SOURCES = "a port with --only-target dropped the code that it was made from, so start from the original file"


class FileStatus(StrEnum):
    """What became of a file. The values appear in reports."""

    PORTED = "ported"
    REFUSED = "refused"  # it needs porting, but something stands in the way
    NATIVE = "native"
    PTX = "ptx"
    CLOSED = "closed"  # one of NVIDIA's libraries
    UNSUPPORTED = "unsupported"  # there is nothing to port from
    NO_GPU_CODE = "no-gpu-code"


@dataclass(frozen=True)
class Plan:
    file: GpuFile
    target: Target
    status: FileStatus  # PORTED if there is work to do
    detail: str = ""
    reason: Reason | None = None
    supports: list[Support] = field(default_factory=list)  # of every fatbin that the runtime is handed
    strays: list[Support] = field(default_factory=list)  # of those with no wrapper
    prebuilt: list[Support] = field(default_factory=list)  # NVIDIA's, with no machine code for the card
    choices: list[Choice] = field(default_factory=list)  # the first is tried first

    @property
    def work(self) -> dict[Support, list[Image]]:
        return self.choices[0].work if self.choices else {}

    @property
    def products(self) -> list[str]:
        return sorted({each.product for each in self.prebuilt if each.product})

    @property
    def stuck_strays(self) -> list[Support]:
        return [each for each in self.strays if each.sources and not each.runs and each not in self.work]

    @property
    def stuck_cubins(self) -> list[BareCubin]:
        """Its bare cubins, unless host code can pick one that runs."""
        bare = self.file.binary.bare_cubins if self.file.binary else []
        return [] if any(serves(*each, self.target.sm, is_ptx=False) for each in bare) else bare

    @property
    def lost_sources(self) -> bool:
        if any(each.sources for each in self.supports):
            return False
        images = (image for each in self.supports for image in each.fatbin.images)
        return any(
            image.kind == CUBIN and image.flags & LZ4 and self.file.contents.cubin(image).author for image in images
        )

    def ending(self, status: FileStatus, detail: str, reason: Reason | None = None) -> "Plan":
        return replace(self, status=status, detail=detail, reason=reason, choices=[])


def plan(
    file: GpuFile, target: Target, *, force: bool = False, driver: Driver | None = None, quick: bool = False
) -> Plan:
    """A `quick` plan tells whether there is work, but its sources may not be the best."""
    if file.binary is None:
        assert file.obstacle or file.product
        if file.obstacle and not file.product:
            return Plan(file, target, FileStatus.UNSUPPORTED, file.obstacle.detail, file.obstacle.reason)
        return Plan(file, target, FileStatus.NO_GPU_CODE)
    binary = file.binary
    wrapped, strays = (supports_of(file, each, target.sm, driver) for each in (binary.fatbins, binary.strays))
    closed = prebuilt_among([each for each in wrapped + strays if not each.ours and (force or not each.theirs)])
    prebuilt = list(closed.values())
    own = [each for each in wrapped if each not in closed]
    supports = [each for each in own if each.fatbin.offset not in binary.idle]
    strays = [each for each in strays if each not in closed]
    draft = Plan(file, target, FileStatus.PORTED, supports=supports, strays=strays, prebuilt=prebuilt)
    force = force and not any(image.sm == target.sm for each in supports + strays for image in each.theirs)
    candidates = _candidates(supports + strays, force)
    found = choices(candidates, supports + strays + prebuilt, force=force, quick=quick) if candidates else []
    if stamps := {each: each.stamps for each in supports + strays if each.stamps}:
        found = [replace(each, work=each.work | stamps) for each in found or [Choice(target.restamps[0], {})]]
    if not found or not (found[0].work or found[0].left_out):
        return _without_work(draft)
    idle = [each for each in own if each.fatbin.offset in binary.idle and not each.theirs]
    return _with_work(replace(draft, choices=[_with_idle(choice, idle) for choice in found]))


def _candidates(supports: list[Support], force: bool) -> list[Support]:
    versions = {version for each in supports for version in each.ours.values()}
    if versions and not force and not any(map(_is_older, versions)):
        return []
    return [each for each in supports if each.sources and not each.stamps and (force or not each.theirs)]


def _is_older(version: str) -> bool:
    try:
        return Version(version) < Version(__version__)
    except InvalidVersion:
        return True


def _with_idle(choice: Choice, idle: list[Support]) -> Choice:
    """Fatbins that are never loaded need no port, but follow one."""
    following = {each: images for each in idle if choice.work and (images := each.loaded_by(choice.card))}
    return replace(choice, work=choice.work | following)


def _with_work(draft: Plan) -> Plan:
    file = draft.file
    assert file.binary
    if file.obstacle:
        return draft.ending(FileStatus.UNSUPPORTED, file.obstacle.detail, file.obstacle.reason)
    if file.binary.host and (obstacle := file.binary.host.obstacle):
        return draft.ending(FileStatus.REFUSED, obstacle.detail, obstacle.reason)
    if not draft.work:
        return draft.ending(
            FileStatus.REFUSED, draft.choices[0].left_out[0].detail, draft.choices[0].left_out[0].reason
        )
    if all(each.is_unlinked for each in draft.work):
        detail = "this code is not linked yet; port the library that is made from it"
        return draft.ending(FileStatus.UNSUPPORTED, detail, Reason.UNSUPPORTED_CUBIN)
    return draft


def _without_work(draft: Plan) -> Plan:
    assert draft.file.binary
    binary, target, supports = draft.file.binary, draft.target, draft.supports or draft.strays
    running = [each for each in supports if each.runs]
    if not draft.supports and (obstacle := _unregistered(draft)):
        # Like a lone cubin, these do not stop the port of the files beside them.
        return draft.ending(FileStatus.UNSUPPORTED, obstacle.detail, obstacle.reason)
    if versions := sorted({version for each in supports + draft.strays for version in each.ours.values()}):
        return draft.ending(FileStatus.NATIVE, f"already ported to {target.name} by relower {versions[0]}")
    if running and all(each.is_native for each in running):
        return draft.ending(FileStatus.NATIVE, f"already has code for {target.name}")
    if running:
        how = "already runs on" if not draft.stuck_strays else "its registered fatbins run on"
        detail = f"{how} {target.name}: the driver compiles its PTX, so only the first start is slow"
        return draft.ending(FileStatus.PTX, detail)
    if draft.lost_sources:
        return draft.ending(FileStatus.UNSUPPORTED, LOST_SOURCES, Reason.UNSUPPORTED_ARCHITECTURE)
    if supports:
        detail = f"it has only {architectures(supports)}, and relower ports from {_SOURCE_NAMES}"
        return draft.ending(FileStatus.UNSUPPORTED, detail, Reason.UNSUPPORTED_ARCHITECTURE)
    if draft.prebuilt:
        products = " and ".join(draft.products)
        return draft.ending(
            FileStatus.CLOSED, f"NVIDIA's {products}, linked statically, which must support the card itself"
        )
    if binary.bare_cubins:
        return draft.ending(FileStatus.NATIVE, f"it has a bare cubin for {target.name}")
    return draft.ending(FileStatus.NO_GPU_CODE, "it has no CUDA machine code, so there is nothing to port")


def _unregistered(draft: Plan) -> Refused | None:
    if draft.stuck_cubins and not draft.strays and not draft.prebuilt:
        return Refused(Reason.UNSUPPORTED_FILE, "its host code loads bare cubins, beside which no image can be put")
    return None
