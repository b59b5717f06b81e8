"""Find which packages or files have no code for a card. Nothing is changed."""

import json
import os
import platform
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from relower import __version__
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.containers.wheel import Wheel
from relower.errors import BadInput, Refused
from relower.jobs.cards import PROCESSOR, choose_targets
from relower.jobs.diagnosis.verdicts import Finding, Setting, Subject, Verdict, judge
from relower.jobs.environment.packages import Environment, Package, in_package, processor_name
from relower.jobs.names import naming
from relower.jobs.survey.advice import needed_libraries
from relower.jobs.survey.gpu_files import GpuFile, in_wheel
from relower.jobs.survey.inputs import Input, Paths, as_paths, expand
from relower.jobs.survey.python_source import Sources, read_sources

__all__ = ["Diagnosis", "doctor"]

FORMAT = 1

_TORCH_LIBRARY = re.compile(r"(lib)?(torch|c10)_cuda.*")
_TORCH_CODE = re.compile(r"(.*/)?(lib)?torch_cuda[^/]*")


@dataclass
class Diagnosis:
    target: str
    python: str | None  # the environment that was read, if no files were given
    packages: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # about what could not be read

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": __version__, **asdict(self)}, indent=1) + "\n"


def doctor(
    path: Paths = (),
    to: str | int | None = None,
    *,
    python: str | os.PathLike[str] | None = None,
    limits: Mapping[str, int] | None = None,
) -> Diagnosis:
    """Give a verdict on each file or wheel in `path`, or else on each package of an environment that has GPU code."""
    target, paths = choose_targets(to)[-1], as_paths(path)
    environment = Environment.of(python) if python or not paths else None
    diagnosis = Diagnosis(target.name, environment.python if environment and not paths else None)
    if environment:
        setting = Setting(target, environment.processor, environment.version)
    else:
        setting = Setting(target, PROCESSOR.get(target.sm) or processor_name(platform.machine()), None)
    examination = _Examination(diagnosis, setting, Limits().changed(limits or {}))
    for given in paths:
        examination.read_path(given)
    for package in environment.packages() if environment and not paths else []:
        examination.read_package(package, ["--python", os.fspath(python)] if python else [])
    examination.link_to_torch()
    return diagnosis


class _Examination:
    def __init__(self, diagnosis: Diagnosis, setting: Setting, limits: Limits) -> None:
        self._diagnosis, self._setting, self._limits = diagnosis, setting, limits
        self._torch_users: list[Finding] = []

    def read_package(self, package: Package, python_arguments: list[str]) -> None:
        with self._noting_errors(package.name):
            names = package.files()
            files = list(in_package(package, names, self._limits))
            sources = read_sources(_python_files((name, package.site / name) for name in names), self._limits)
            arguments = ["--installed", package.name, *python_arguments]
            self._judge(Subject(package.name, package.version, files, sources, arguments, package.name))

    def read_path(self, path: Path) -> None:
        inputs = []
        with self._noting_errors(str(path)):
            inputs = expand(path)
        for each in inputs:
            with self._noting_errors(each.name), closing(Spool()) as spool:
                self._judge(self._subject(each, spool))

    def link_to_torch(self) -> None:
        """An extension cannot work until the torch under it does."""
        torch = next((each for each in self._diagnosis.packages if any(map(_TORCH_CODE.fullmatch, each.files))), None)
        for user in (each for each in self._torch_users if each is not torch):
            if torch is None:
                user.notes.append("it is built against torch, which must run on the card too, or be ported as well")
            elif torch.verdict == Verdict.PORTABLE:
                user.notes.append("it is built against torch, which needs porting as well")
            elif torch.verdict == Verdict.CANNOT_HELP:
                user.notes.append("it is built against torch, which does not run on this card")

    def _subject(self, source: Input, spool: Spool) -> Subject:
        name = source.name
        if source.path.suffix == ".py":
            return Subject(name, None, [], read_sources(_python_files([(name, source.path)]), self._limits), [name])
        try:
            opened = source.open(self._limits)
        except Refused as refusal:
            opened = GpuFile(name, None, refusal)
        if isinstance(opened, Wheel):
            files = list(in_wheel(opened, spool, self._limits))
            sources = read_sources(opened.sources(), self._limits)
            return Subject(name, str(opened.name.version), files, sources, [name], opened.name.name)
        return Subject(name, None, [opened] if opened else [], Sources(), [name])

    def _judge(self, subject: Subject) -> None:
        if finding := judge(subject, self._setting):
            self._diagnosis.packages.append(finding)
            if any(map(_TORCH_LIBRARY.fullmatch, needed_libraries(subject.files))):
                self._torch_users.append(finding)

    @contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        try:
            with naming(name):
                yield
        except (BadInput, Refused) as error:
            self._diagnosis.errors.append(str(error))


def _python_files(files: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, bytes]]:
    return ((name, path.read_bytes()) for name, path in files if name.endswith(".py") and path.is_file())
