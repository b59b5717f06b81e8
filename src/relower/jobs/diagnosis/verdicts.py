"""One verdict for a package, from the plans for its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache

from packaging.utils import canonicalize_name

from relower.containers.fatbin import CUBIN, PTX, Image
from relower.jobs.names import command_line, counted
from relower.jobs.survey.advice import nvidia_needs, warnings
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.plan import Author, Plan, Status, architectures, author_of, plan, runs_on
from relower.jobs.survey.python_source import Sources
from relower.sass.targets import Machine

__all__ = ["Finding", "Verdict"]

# The first CUDA toolkit with each target, and the first torch whose builds for it have the target, with its Python.
_FIRST_CUDA = {90: "11.8", 120: "12.8", 121: "12.9"}
_FIRST_TORCH = {90: ("2.1", (3, 8)), 120: ("2.7", (3, 9)), 121: ("2.9", (3, 10))}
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


@dataclass(frozen=True)
class Subject:
    name: str
    version: str | None
    files: list[GpuFile]
    sources: Sources
    port_arguments: list[str]
    project: str = ""  # its name as a package


@dataclass(frozen=True)
class Setting:
    target: Machine
    processor: str
    python: tuple[int, int] | None


def judge(subject: Subject, setting: Setting) -> Finding | None:
    target = setting.target
    own = [plan(file, target, author=_sampled_author(file)) for file in subject.files if not file.product]
    embedded = [plan(file, target) for file in subject.sources.embedded]
    closed = {file.name: verdict for file in subject.files if file.product and (verdict := _of_closed(file, target))}
    plans = [each for each in own + embedded if each.status != Status.NO_GPU_CODE]
    if not plans and not closed:
        return None
    verdict, detail = _of_processor(subject, setting) or (
        _of_own(plans) if plans else _of_nvidia(subject, closed, target)
    )
    names = list(dict.fromkeys([*(each.file.name for each in plans), *closed]))
    finding = Finding(subject.name, subject.version, verdict, detail, files=names)
    if _of_processor(subject, setting) or not plans:
        return finding
    notes = [*_file_notes(subject, plans, finding), *_source_notes(subject, embedded, verdict)]
    notes += [f"{name} has no code for {target.name}" for name in closed if closed[name] == Verdict.CANNOT_HELP]
    if verdict in (Verdict.PORTABLE, Verdict.CANNOT_HELP):
        notes += _upgrade(subject, setting)
    return replace(
        finding,
        command=_command(subject, own, target) if verdict == Verdict.PORTABLE else None,
        nvidia_libraries=nvidia_needs(subject.files),
        notes=list(dict.fromkeys(notes)),
    )


def _sampled_author(file: GpuFile) -> Author:
    """To tell who wrote an image it must be unpacked. A library is ported whole, so its smallest speaks for all."""

    @cache
    def of_architecture(sm: int) -> str | None:
        assert file.binary
        cubins = [image for image in _images(file) if image.kind == CUBIN and image.sm == sm]
        return author_of(file.binary)(min(cubins, key=lambda image: image.size))

    return lambda image: of_architecture(image.sm)


def _images(file: GpuFile) -> list[Image]:
    fatbins = file.binary.fatbins + file.binary.strays if file.binary else []
    return [image for fatbin in fatbins for image in fatbin.images]


def _of_closed(file: GpuFile, target: Machine) -> Verdict | None:
    """These keep kernels for one generation in fatbins of their own, so any image for the card counts."""
    kinds = {image.kind for image in _images(file) if runs_on(image, target)}
    if not _images(file):
        return None
    return Verdict.NATIVE if CUBIN in kinds else Verdict.PTX if PTX in kinds else Verdict.CANNOT_HELP


def _of_processor(subject: Subject, setting: Setting) -> tuple[Verdict, str] | None:
    processors = {file.binary.host.processor for file in subject.files if file.binary and file.binary.host}
    if processors and setting.processor not in processors:
        detail = f"it is built for {min(processors)} and the card's machine is {setting.processor}"
        return Verdict.CANNOT_HELP, f"{detail}; a port changes only GPU code, so look for another build"
    return None


def _of_nvidia(subject: Subject, closed: dict[str, Verdict], target: Machine) -> tuple[Verdict, str]:
    products = " and ".join(sorted({file.product or "" for file in subject.files if file.name in closed}))
    upgrade = f"a release for CUDA {_FIRST_CUDA[target.sm]} or later"
    if Verdict.NATIVE in closed.values():
        return Verdict.NATIVE, f"NVIDIA's {products} has code for {target.name}"
    if Verdict.PTX in closed.values():
        return Verdict.PTX, f"NVIDIA's {products} has only PTX for {target.name}, perhaps not for all; prefer {upgrade}"
    return Verdict.CANNOT_HELP, f"relower does not change NVIDIA's {products}; upgrade to {upgrade}"


def _of_own(plans: list[Plan]) -> tuple[Verdict, str]:
    first = {each.status: each for each in reversed(plans)}
    if Status.PORTED in first:
        due = [each for each in plans if each.status == Status.PORTED]
        have = architectures([support for each in due for support in each.work])
        if any(support.ours for each in due for support in each.work):
            return Verdict.PORTABLE, "an older relower ported it; porting again replaces that code"
        return Verdict.PORTABLE, f"{counted(len(due), 'file')} with {have}"
    for status, verdict in ((Status.REFUSED, Verdict.CANNOT_HELP), (Status.PTX, Verdict.PTX)):
        if status in first:
            return verdict, first[status].detail
    if Status.NATIVE in first:
        return Verdict.NATIVE, first[Status.NATIVE].detail
    return Verdict.CANNOT_HELP, f"{plans[0].detail}; a port does not help"


def _command(subject: Subject, plans: list[Plan], target: Machine) -> str | None:
    due = [each for each in plans if each.status == Status.PORTED]
    words = ["relower", "port", *subject.port_arguments, "--to", target.name]
    if any(each.status == Status.REFUSED or each.left_out for each in plans):
        words.append("--partial")
    if any(each.file.binary and each.file.binary.host and each.file.binary.host.is_signed for each in due):
        words.append("--remove-signature")
    return command_line(*words) if due else None


def _file_notes(subject: Subject, plans: list[Plan], finding: Finding) -> Iterator[str]:
    files: dict[str, list[str]] = {}
    for each in plans:
        is_odd = each.status in (Status.REFUSED, Status.UNSUPPORTED) and each.detail not in finding.detail
        for remark in [each.detail] * is_odd + warnings(each):
            files.setdefault(remark, []).append(each.file.name)
    for remark, names in files.items():
        yield remark if names == [subject.name] else f"{_some(names)}: {remark}"


def _source_notes(subject: Subject, embedded: list[Plan], verdict: Verdict) -> Iterator[str]:
    if names := [each.file.name for each in embedded if each.status == Status.PORTED]:
        yield f"{_some(names)}: a fatbin is written into the source; pass it through relower.port_bytes there"
    if verdict == Verdict.PORTABLE and subject.sources.asking:
        yield f"{_some(subject.sources.asking)}: heuristic: it checks the card's generation, which a port cannot cure"


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def _upgrade(subject: Subject, setting: Setting) -> Iterator[str]:
    if canonicalize_name(subject.project) in _TORCH_FAMILY:
        release, python = _FIRST_TORCH[setting.target.sm]
        cure = f"torch {release} or later, built for CUDA {_FIRST_CUDA[setting.target.sm]} or later, supports this card"
        if setting.python and setting.python < python:
            yield f"upgrading is the better cure, but needs Python {python[0]}.{python[1]} or later: {cure}"
        else:
            yield f"upgrading is the better cure, unless a pin holds you back: {cure}"
