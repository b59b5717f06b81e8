"""Decide from headers whether a file runs on a card, and if not, which images to port."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from packaging.version import InvalidVersion, Version

from relower import __version__
from relower.containers.binary import Binary
from relower.containers.cubin import written_by
from relower.containers.fatbin import CUBIN, FAMILY, LZ4, PTX, SPECIFIC, Fatbin, Image
from relower.containers.kinds import Kind
from relower.errors import Reason, Refused
from relower.jobs.names import counted
from relower.jobs.survey.gpu_files import GpuFile
from relower.sass.targets import SOURCES, Machine

Author = Callable[[Image], str | None]  # the version of relower that wrote an image

_SOURCE_NAMES = ", ".join(source.name for source in SOURCES)


class Status(StrEnum):
    """What became of a file. The values appear in reports."""

    PORTED = "ported"
    REFUSED = "refused"  # it needs porting, but something stands in the way
    NATIVE = "native"
    PTX = "ptx"
    CLOSED = "closed"  # one of NVIDIA's libraries
    UNSUPPORTED = "unsupported"  # there is nothing to port from
    NO_GPU_CODE = "no-gpu-code"


@dataclass(frozen=True)
class Support:
    """What one fatbin has for a card."""

    fatbin: Fatbin
    theirs: list[Image]  # cubins that run on it
    ours: dict[Image, str]
    has_ptx: bool  # that the driver can compile, and that is no older than the code we would port
    sources: list[int]  # in order of preference

    @property
    def is_native(self) -> bool:
        return bool(self.theirs or self.ours)

    @property
    def runs(self) -> bool:
        return self.is_native or self.has_ptx

    def images(self, sm: int) -> list[Image]:
        return [image for image in self.fatbin.images if _is_source(image) and image.sm == sm]


@dataclass(frozen=True)
class Plan:
    file: GpuFile
    target: Machine
    status: Status  # PORTED if there is work to do
    detail: str = ""
    reason: Reason | None = None
    supports: list[Support] = field(default_factory=list)  # of every fatbin
    work: list[Support] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # the first is tried first
    left_out: Refused | None = None  # fatbins that need porting but lack that source


def runs_on(image: Image, target: Machine) -> bool:
    if image.kind not in (CUBIN, PTX) or image.sm > target.sm:
        return False
    if image.flags & SPECIFIC:
        return image.sm == target.sm
    return image.sm // 10 == target.sm // 10 or (image.kind == PTX and not image.flags & FAMILY)


def author_of(binary: Binary) -> Author:
    def author(image: Image) -> str | None:
        may_be_ours = image.is_readable and (image.flags & LZ4 or binary.kind == Kind.CUBIN)
        return written_by(image.packed().unpack()) if may_be_ours else None

    return author


def support(fatbin: Fatbin, target: Machine, author: Author) -> Support:
    usable = [image for image in fatbin.images if runs_on(image, target)]
    versions = {image: author(image) for image in usable if image.kind == CUBIN}
    sources = [each.sm for each in SOURCES if any(_is_source(image) and image.sm == each.sm for image in fatbin.images)]
    return Support(
        fatbin,
        theirs=[image for image, version in versions.items() if version is None],
        # NVIDIA's sm_120 cubins run on sm_121 too. That is not known of ours, which lack the Mercury sections.
        ours={image: version for image, version in versions.items() if version and image.sm == target.sm},
        has_ptx=any(image.kind == PTX and image.sm >= (sources or [0])[0] for image in usable),
        sources=sources,
    )


def plan(file: GpuFile, target: Machine, *, force: bool = False, author: Author | None = None) -> Plan:
    if file.binary is None:
        assert file.obstacle or file.product
        if file.obstacle and not file.product:
            return Plan(file, target, Status.UNSUPPORTED, file.obstacle.detail, file.obstacle.reason)
        return Plan(file, target, Status.NO_GPU_CODE)
    binary = file.binary
    author = author or author_of(binary)
    supports = [support(fatbin, target, author) for fatbin in binary.fatbins if _has_code(fatbin)]
    idle = [each for each in supports if each.fatbin.offset in binary.idle and each.sources and not each.theirs]
    supports = [each for each in supports if each.fatbin.offset not in binary.idle]
    if work := _work(supports, target, force):
        return _with_work(Plan(file, target, Status.PORTED, supports=supports, work=work + idle))
    strays = [support(fatbin, target, lambda _: None) for fatbin in binary.strays if _has_code(fatbin)]
    if not supports and any(stray.sources and not stray.runs for stray in strays):
        detail = "its host code addresses its fatbins directly, with no wrapper, so they cannot be moved"
        obstacle = (binary.host and binary.host.obstacle) or Refused(Reason.UNSUPPORTED_FILE, detail)
        return Plan(file, target, Status.REFUSED, obstacle.detail, obstacle.reason)
    return replace(_without_work(file, target, supports or strays), supports=supports)


def _is_source(image: Image) -> bool:
    return image.kind == CUBIN and image.is_readable and any(image.sm == source.sm for source in SOURCES)


def _has_code(fatbin: Fatbin) -> bool:
    return any(image.kind in (CUBIN, PTX) for image in fatbin.images)


def _work(supports: list[Support], target: Machine, force: bool) -> list[Support]:
    """All of a library or none of it: its host code picks launch shapes by the architecture that one kernel reports."""
    portable = [each for each in supports if each.sources]
    if force and not any(image.sm == target.sm for each in supports for image in each.theirs):
        return portable
    versions = {version for each in supports for version in each.ours.values()}
    is_due = any(map(_is_older, versions)) if versions and not force else not all(each.runs for each in portable)
    return [each for each in portable if not each.theirs] if is_due else []


def _is_older(version: str) -> bool:
    try:
        return Version(version) < Version(__version__)
    except InvalidVersion:
        return True


def _with_work(draft: Plan) -> Plan:
    file = draft.file
    assert file.binary
    if file.obstacle:
        return Plan(file, draft.target, Status.UNSUPPORTED, file.obstacle.detail, file.obstacle.reason, draft.supports)
    if file.binary.host and (obstacle := file.binary.host.obstacle):
        return Plan(file, draft.target, Status.REFUSED, obstacle.detail, obstacle.reason, draft.supports)
    coverage = {source.sm: sum(source.sm in each.sources for each in draft.work) for source in SOURCES}
    sources = [sm for sm, count in coverage.items() if count == max(coverage.values())]
    missed = [each for each in draft.work if sources[0] not in each.sources]
    if not missed:
        return replace(draft, sources=sources)
    stranded = sum(not each.has_ptx for each in missed)
    detail = f"no sm_{sources[0]} code in {counted(stranded, 'fatbin')}, and a library is ported from one architecture"
    return replace(
        draft,
        work=[each for each in draft.work if sources[0] in each.sources],
        sources=sources[:1],
        left_out=Refused(Reason.MIXED_SOURCES, detail) if stranded else None,
    )


def _without_work(file: GpuFile, target: Machine, supports: list[Support]) -> Plan:
    assert file.binary
    running = [each for each in supports if each.runs]
    if versions := sorted({version for each in supports for version in each.ours.values()}):
        return Plan(file, target, Status.NATIVE, f"already ported to {target.name} by relower {versions[0]}")
    if running and all(each.is_native for each in running):
        return Plan(file, target, Status.NATIVE, f"already has code for {target.name}")
    if running:
        detail = f"already runs on {target.name}: the driver compiles its PTX, so only the first start is slow"
        return Plan(file, target, Status.PTX, detail)
    if supports:
        detail = f"it has only {architectures(supports)}, and relower ports from {_SOURCE_NAMES}"
        return Plan(file, target, Status.UNSUPPORTED, detail, Reason.UNSUPPORTED_ARCHITECTURE)
    return Plan(file, target, Status.NO_GPU_CODE, "it has no CUDA machine code, so there is nothing to port")


def architectures(supports: list[Support]) -> str:
    images = {(image.sm, image.name) for each in supports for image in each.fatbin.images if image.kind in (CUBIN, PTX)}
    return ", ".join(name for _, name in sorted(images))
