"""One verdict for a package, from the plans for its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

from packaging.utils import canonicalize_name

from relower.arch import Target
from relower.containers.activity import Activity
from relower.containers.fatbin import CUBIN, PTX, Image
from relower.jobs.cards import Driver
from relower.jobs.diagnosis.libraries import Library, judge_libraries
from relower.jobs.diagnosis.remedies import PortFile, PortInPlace, Remedy, Upgrade, UpgradeDriver, UpgradeLibrary
from relower.jobs.names import counted, undo_command
from relower.jobs.survey.advice import IF_IT_FAILS, IF_TURNED_AWAY, nvidia_needs, warnings
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.plan import LOST_SOURCES, FileStatus, Plan, plan
from relower.jobs.survey.python_source import Sources
from relower.jobs.survey.support import architectures, runs_on, supports_of

__all__ = ["Finding", "Verdict"]

_TORCH_FAMILY = ("torch", "torchaudio", "torchvision")


class Verdict(StrEnum):
    NATIVE = "native"
    PTX = "ptx"
    PORTABLE = "portable"
    CANNOT_HELP = "cannot-help"


@dataclass(frozen=True)
class Finding:
    """One package or file with GPU code."""

    name: str
    version: str | None
    verdict: Verdict
    detail: str
    command: str | None = None  # that ports it
    files: list[str] = field(default_factory=list)
    nvidia_libraries: list[str] = field(default_factory=list)  # that must support the card themselves
    notes: list[str] = field(default_factory=list)
    traps: int = 0  # kernels that a partial port refused


@dataclass(frozen=True)
class Subject:
    name: str
    version: str | None
    files: list[GpuFile]
    sources: Sources
    project: str = ""  # its name as a package
    is_installed: bool = False
    is_of_toolkit: bool = False  # its profilers and debuggers are neither ported nor judged


@dataclass(frozen=True)
class Setting:
    target: Target
    processor: str
    python: tuple[int, int] | None
    named_python: str | None = None  # as the user gave it
    driver: Driver | None = None
    all_targets: tuple[str, ...] = ()  # the machine's, if it has several: one port serves them all


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    remedies: list[Remedy] = field(default_factory=list)
    libraries: list[Library] = field(default_factory=list)  # NVIDIA's, among its files
    is_nvidias: bool = False  # it has no other GPU code
    checks_card: bool = False
    embedded: str = ""  # source files with a fatbin that needs a port


def judge(subject: Subject, setting: Setting) -> Judgement | None:
    target = setting.target
    planned = partial(plan, target=target, driver=setting.driver, quick=True)
    own = [planned(file) for file in subject.files if not file.product and not subject.is_of_toolkit]
    embedded = [planned(file) for file in subject.sources.embedded]
    nvidias = [(file.product, file) for file in subject.files if file.product]
    nvidias += [(" and ".join(each.products), each.file) for each in own if each.status == FileStatus.CLOSED]
    libraries = judge_libraries(nvidias, target.sm)
    closed = [name for library in libraries for name in library.files]
    plans = [each for each in own + embedded if each.status not in (FileStatus.NO_GPU_CODE, FileStatus.CLOSED)]
    if not plans and not closed:
        return None
    names = list(dict.fromkeys([*(each.file.name for each in plans), *closed]))
    found = partial(Finding, subject.name, subject.version, files=names)
    if foreign := _of_processor(subject, setting):
        return Judgement(found(*foreign))
    if not plans:
        upgrade = UpgradeLibrary(
            tuple(each.product for each in libraries if not each.is_current), target.card.first_cuda
        )
        finding = found(*_of_nvidia(upgrade, libraries, target))
        return Judgement(finding, [upgrade] if upgrade.products else [], libraries, is_nvidias=True)
    finding = _counting_traps(found(*_of_own(plans)), plans)
    notes = [*_file_notes(subject, plans, finding), *_source_notes(subject, embedded, finding.verdict)]
    notes += [
        f"{each.gap}; look for a build for CUDA {target.card.first_cuda} or later" for each in libraries if each.gap
    ]
    if subject.is_installed and any(each.detail == LOST_SOURCES for each in plans):
        notes.append(f"if it was ported in place, restore it with: {undo_command(subject.name, setting.named_python)}")
    upgrades: list[Remedy] = []
    if finding.verdict in (Verdict.PORTABLE, Verdict.CANNOT_HELP):
        upgrades += _upgrades(subject, setting, plans)
    port = _port(subject, own, setting) if finding.verdict == Verdict.PORTABLE else None
    finding = replace(
        finding,
        command=str(port) if port else None,
        nvidia_libraries=nvidia_needs(subject.files, own),
        notes=list(dict.fromkeys([*notes, *map(str, upgrades)])),
    )
    return Judgement(
        finding,
        [*upgrades, port] if port else upgrades,
        libraries,
        checks_card=any(note.endswith(IF_TURNED_AWAY) for note in notes),
        embedded=_some([each.file.name for each in embedded if each.status == FileStatus.PORTED]),
    )


def judge_other_card(subject: Subject, sm: int, driver: Driver | None) -> Finding | None:
    """For a card in the machine that relower does not port to."""
    files = [file for file in subject.files + subject.sources.embedded if file.binary and _images(file)]
    verdicts = {_of_closed(_images(file), sm) for file in files if file.product}
    for file in (file for file in files if not file.product):
        assert file.binary
        supports = supports_of(file, file.binary.fatbins + file.binary.strays, sm, driver)
        verdicts |= {Verdict.NATIVE if each.is_native else Verdict.PTX for each in supports if each.runs}
    details = {
        Verdict.PTX: f"the driver compiles its PTX for sm_{sm}",
        Verdict.NATIVE: f"it has code for sm_{sm}",
        Verdict.CANNOT_HELP: f"it has no code for sm_{sm}, which relower does not port to",
    }
    verdict = next(each for each in details if each in verdicts or each == Verdict.CANNOT_HELP)
    names = list(dict.fromkeys(file.name for file in files))
    return Finding(subject.name, subject.version, verdict, details[verdict], files=names) if files else None


def _images(file: GpuFile) -> list[Image]:
    fatbins = file.binary.fatbins + file.binary.strays if file.binary else []
    return [image for fatbin in fatbins for image in fatbin.images]


def _of_closed(images: list[Image], sm: int) -> Verdict:
    """These keep kernels for one generation in fatbins of their own, so any image for the card counts."""
    kinds = {image.kind for image in images if runs_on(image, sm)}
    return Verdict.NATIVE if CUBIN in kinds else Verdict.PTX if PTX in kinds else Verdict.CANNOT_HELP


def _of_processor(subject: Subject, setting: Setting) -> tuple[Verdict, str] | None:
    processors = {file.binary.host.processor for file in subject.files if file.binary and file.binary.host}
    if processors and setting.processor not in processors:
        detail = f"it is built for {min(processors)} and the card's machine is {setting.processor}"
        return Verdict.CANNOT_HELP, f"{detail}; a port changes only GPU code, so look for another build"
    return None


def _of_nvidia(upgrade: UpgradeLibrary, libraries: list[Library], target: Target) -> tuple[Verdict, str]:
    products = " and ".join(upgrade.products or [each.product for each in libraries])
    if gaps := [each.gap for each in libraries if each.gap]:
        return Verdict.CANNOT_HELP, f"{gaps[0]}; relower does not change NVIDIA's {products}, so it takes {upgrade}"
    if upgrade.products:
        return Verdict.PTX, f"NVIDIA's {products} has only PTX for {target.name}; prefer {upgrade}"
    if any(each.is_native for each in libraries):
        return Verdict.NATIVE, f"NVIDIA's {products} has code for {target.name}"
    return Verdict.PTX, f"NVIDIA's {products} is of a release for this card, and serves it through PTX"


def _of_own(plans: list[Plan]) -> tuple[Verdict, str]:
    first = {each.status: each for each in reversed(plans)}
    if FileStatus.PORTED in first:
        due = [each for each in plans if each.status == FileStatus.PORTED]
        have = architectures([support for each in due for support in each.work])
        if any(support.ours for each in due for support in each.work):
            return Verdict.PORTABLE, "an older relower ported it; porting again replaces that code"
        return Verdict.PORTABLE, f"{counted(len(due), 'file')} with {have}"
    if FileStatus.REFUSED in first:
        return Verdict.CANNOT_HELP, first[FileStatus.REFUSED].detail
    if stuck := sum(len(each.stuck_strays) for each in plans):
        fate = f"had no room, and will not run on {plans[0].target.name}"
        return Verdict.CANNOT_HELP, f"{counted(stuck, 'fatbin')} with no wrapper {fate}"
    if FileStatus.PTX in first:
        return Verdict.PTX, first[FileStatus.PTX].detail
    if FileStatus.NATIVE in first:
        return Verdict.NATIVE, first[FileStatus.NATIVE].detail
    if any(each.detail == LOST_SOURCES for each in plans):
        return Verdict.CANNOT_HELP, LOST_SOURCES
    return Verdict.CANNOT_HELP, f"{plans[0].detail}; a port does not help"


def _counting_traps(finding: Finding, plans: list[Plan]) -> Finding:
    supports = [support for each in plans for support in each.supports]
    bodies = [body for each in supports for image in each.ours for body in each.file.contents.kernels(image).values()]
    if not (traps := bodies.count(Activity.REFUSED)):
        return finding
    detail = f"{finding.detail}; a trap stands in for {traps:,} of its {counted(len(bodies), 'ported kernel')}"
    is_futile = finding.verdict == Verdict.NATIVE and max(bodies) <= Activity.EMPTY
    return replace(finding, verdict=Verdict.CANNOT_HELP if is_futile else finding.verdict, detail=detail, traps=traps)


def _port(subject: Subject, plans: list[Plan], setting: Setting) -> PortInPlace | PortFile | None:
    if not (due := [each for each in plans if each.status == FileStatus.PORTED]):
        return None
    kind = partial(PortInPlace, python=setting.named_python) if subject.is_installed else PortFile
    return kind(
        subject.name,
        targets=setting.all_targets or (setting.target.name,),
        partial=any(each.status == FileStatus.REFUSED for each in plans)
        or any(each.choices[0].left_out for each in due),
        force=any(map(_waits_for_driver, due)),  # a port's result does not depend on the machine's driver
        remove_signature=any(each.file.is_signed for each in due),
    )


def _waits_for_driver(plan: Plan) -> bool:
    return any(each.driver and not each.runs and replace(each, driver=None).runs for each in plan.supports)


def _file_notes(subject: Subject, plans: list[Plan], finding: Finding) -> Iterator[str]:
    files: dict[str, list[str]] = {}
    for each in plans:
        is_odd = each.status in (FileStatus.REFUSED, FileStatus.UNSUPPORTED) and each.detail not in finding.detail
        for remark in [f"{each.detail}; {IF_IT_FAILS}"] * is_odd + warnings(each) + list(_older_ptx(each)):
            files.setdefault(remark, []).append(each.file.name)
    files.pop(finding.detail, None)
    for remark, names in files.items():
        yield remark if names == [subject.name] else f"{_some(names)}: {remark}"


def _older_ptx(plan: Plan) -> Iterator[str]:
    if plan.work and all(each.ptx and not each.hollow_kernels(images) for each, images in plan.work.items()):
        yield "it may run through older PTX, in which no kernel is a stub; try that first, and compare the results"


def _source_notes(subject: Subject, embedded: list[Plan], verdict: Verdict) -> Iterator[str]:
    if names := [each.file.name for each in embedded if each.status == FileStatus.PORTED]:
        yield f"{_some(names)}: a fatbin is written into the source; pass it through relower.port_bytes there"
    if verdict == Verdict.PORTABLE and subject.sources.asking:
        yield f"{_some(subject.sources.asking)}: heuristic: it checks the card's generation; {IF_TURNED_AWAY}"


def _some(names: list[str]) -> str:
    return "".join(names[:1]) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def _upgrades(subject: Subject, setting: Setting, plans: list[Plan]) -> Iterator[Remedy]:
    if setting.driver and any(map(_waits_for_driver, plans)):
        yield UpgradeDriver(setting.driver.version)
    if canonicalize_name(subject.project) in _TORCH_FAMILY:
        release, python = setting.target.card.first_torch, setting.target.card.first_torch_python
        is_too_old = setting.python is not None and setting.python < python
        yield Upgrade("torch", release, setting.target.card.first_cuda, python if is_too_old else None)
