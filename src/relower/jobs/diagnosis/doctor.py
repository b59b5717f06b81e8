"""Find which packages or files have no code for a card. Nothing is changed."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from relower import __version__
from relower.arch import Target
from relower.containers.conda import CondaPackage
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.containers.wheel import Wheel
from relower.errors import Refused
from relower.jobs.cards import Targets, cards_here, driver_here, for_machine, targets_among
from relower.jobs.diagnosis.compilers import compilers_among
from relower.jobs.diagnosis.obstacles import of_library, of_torch_without_cuda
from relower.jobs.diagnosis.prescription import Case, Prescription, own_obstacles, prescribe
from relower.jobs.diagnosis.releases import is_of_toolkit
from relower.jobs.diagnosis.remedies import Fix, Remedy
from relower.jobs.diagnosis.steps import steps_of
from relower.jobs.diagnosis.verdicts import Finding, Judgement, Setting, Subject, Verdict, judge, judge_other_card
from relower.jobs.environment.finders import Origin, Package
from relower.jobs.environment.packages import Environment, in_package, processor_name
from relower.jobs.failures import one_line
from relower.jobs.names import naming
from relower.jobs.survey.advice import needed_libraries
from relower.jobs.survey.gpu_files import GpuFile, in_archive
from relower.jobs.survey.inputs import Input, Paths, as_paths, expand
from relower.jobs.survey.python_source import Sources, read_sources

__all__ = ["Diagnosis", "doctor"]

FORMAT = 1

_TORCH_LIBRARY = re.compile(r"(lib)?(torch|c10)_cuda.*")
_TORCH_CODE = re.compile(r"(.*/)?(lib)?torch_cuda[^/]*")
_TORCH_NOTES = {
    None: "must run on the card too; check it with `relower doctor`",
    Verdict.PORTABLE: "needs porting as well; port both",
    Verdict.CANNOT_HELP: "does not run on this card; upgrade both",
}


@dataclass
class CardDiagnosis:
    target: str
    packages: list[Finding] = field(default_factory=list)


@dataclass
class Diagnosis:
    target: str
    python: str | None  # the environment that was read, if no files were given
    packages: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # about what could not be read
    other_cards: list[CardDiagnosis] = field(default_factory=list)  # that were named too, or are in the machine
    notes: list[str] = field(default_factory=list)  # on what may fail later, such as compilers
    problems: list[str] = field(default_factory=list)  # what `--check` fails for
    command: str | None = None  # that does all that relower can do for the environment

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": __version__, **asdict(self)}, indent=1) + "\n"


def doctor(
    path: Paths = (),
    to: Targets = None,
    *,
    python: str | os.PathLike[str] | None = None,
    limits: Mapping[str, int] | None = None,
) -> Diagnosis:
    """Give a verdict on each file or wheel in `path`, or else on each package of an environment that has GPU code."""
    return examine(as_paths(path), to, os.fspath(python) if python else None, Limits().changed(limits or {})).diagnosis


def examine(paths: list[Path], to: Targets, python: str | None, limits: Limits) -> "Examination":
    cards = cards_here()
    environment = Environment.of(python) if python or not paths else None
    processor = environment.processor if environment else processor_name(platform.machine())
    targets = for_machine(to, processor) or targets_among(cards)
    driver = driver_here() if targets[0].sm in cards else None  # a named card may be in another machine
    settings = [
        Setting(
            target,
            processor if environment else target.card.processor or processor,
            environment.version if environment else None,
            python,
            driver,
            tuple(each.name for each in targets),
        )
        for target in targets
    ]
    others = [] if to else [sm for sm in cards if all(sm != target.sm for target in targets)]
    examination = Examination(settings, others, environment.python if environment and not paths else None, limits)
    for given in paths:
        examination.read_path(given)
    for package in environment.packages() if environment and not paths else []:
        examination.read_package(package)
    examination.link_to_torch()
    if environment and not paths:
        examination.prescribe(environment, Fix(tuple(each.name for each in targets), python))
    return examination


class Examination:
    def __init__(self, settings: list[Setting], other_cards: list[int], python: str | None, limits: Limits) -> None:
        self._settings, self._other_cards, self._limits = settings, other_cards, limits
        sms = [setting.target.sm for setting in settings] + other_cards
        self._cards = {sm: CardDiagnosis(f"sm_{sm}") for sm in sms}
        self._torch_users: set[str] = set()
        first, *others = self._cards.values()
        self.diagnosis = Diagnosis(first.target, python, first.packages, other_cards=others)
        self.remedies: dict[str, list[Remedy]] = defaultdict(list)  # by the name of each finding, the best first
        self.targets = [setting.target for setting in settings]
        self.prescription = Prescription()
        self._cases: list[Case] = []

    def read_package(self, package: Package) -> None:
        with self._noting_errors(package.name):
            names = package.files()
            files = list(in_package(package, names, self._limits))
            sources = read_sources(_python_files((name, package.root / name) for name in names), self._limits)
            is_closed = is_of_toolkit(package.name, in_conda=package.origin == Origin.CONDA)
            subject = Subject(package.name, package.version, files, sources, package.name, True, is_closed)
            self._cases.append(Case(package, self._judge(subject), compilers_among(package.root, names)))

    def read_path(self, path: Path) -> None:
        inputs = []
        with self._noting_errors(str(path)):
            inputs = expand(path)
        for each in inputs:
            with self._noting_errors(each.name), closing(Spool()) as spool:
                for target, judgement in self._judge(self._subject(each, spool)).items():
                    self.diagnosis.problems += _problems_of_file(judgement, target)

    def prescribe(self, environment: Environment, fix: Fix) -> None:
        """Give each finding its cure."""
        self.prescription = prescription = prescribe(environment, self._cases, self.targets)
        cures = prescription.by_conda | {swap.old.name: str(fix) for swap in prescription.swaps if swap.old}
        torch = next((package for package in environment.distributions() if package.key == "torch"), None)
        for target in self.targets:
            findings = self._cards[target.sm].packages
            lacking = {case.package.name for case in self._cases if case.lacks(target)}
            for place, finding in enumerate(findings):
                if finding.name in lacking and finding.name in cures:
                    findings[place] = replace(finding, command=cures[finding.name])
                elif finding.verdict not in (Verdict.NATIVE, Verdict.PTX) or finding.traps:
                    own = (each for each in prescription.obstacles if each.blocks and each.subject == finding.name)
                    told = " ".join(finding.notes)
                    finding.notes.extend(dict.fromkeys(each.way_round for each in own if each.way_round not in told))
            if torch and (lack := of_torch_without_cuda(torch, target)):
                findings.append(Finding(torch.name, torch.version, Verdict.CANNOT_HELP, lack.effect))
        self.diagnosis.notes = [*prescription.compilers, *map(str, prescription.notes)]
        blocks = [str(each) for each in prescription.obstacles if each.blocks]
        self.diagnosis.problems = [step.text for step in steps_of(prescription)] + blocks
        self.diagnosis.command = str(fix) if prescription.has_work else None

    def link_to_torch(self) -> None:
        """An extension cannot work until the torch under it does."""
        for findings in (self._cards[setting.target.sm].packages for setting in self._settings):
            torch = next((each for each in findings if any(map(_TORCH_CODE.fullmatch, each.files))), None)
            for user in (each for each in findings if each.name in self._torch_users and each is not torch):
                if note := _TORCH_NOTES.get(torch.verdict if torch else None):
                    user.notes.append(f"it is built against torch, which {note}")

    def _subject(self, source: Input, spool: Spool) -> Subject:
        name = source.name
        if source.path.suffix == ".py":
            return Subject(name, None, [], read_sources(_python_files([(name, source.path)]), self._limits))
        try:
            opened = source.open(self._limits)
        except Refused as refusal:
            opened = GpuFile(name, None, refusal)
        if isinstance(opened, Wheel | CondaPackage):
            files = list(in_archive(opened, spool, self._limits))
            sources = read_sources(opened.sources(), self._limits)
            told = opened.name if isinstance(opened, Wheel) else opened
            is_closed = is_of_toolkit(told.name, in_conda=isinstance(opened, CondaPackage))
            return Subject(name, str(told.version), files, sources, told.name, is_of_toolkit=is_closed)
        return Subject(name, None, [opened] if opened else [], Sources())

    def _judge(self, subject: Subject) -> dict[Target, Judgement]:
        judgements = {}
        for setting in self._settings:
            if judgement := judge(subject, setting):
                judgements[setting.target] = judgement
                self._cards[setting.target.sm].packages.append(judgement.finding)
                known = self.remedies[subject.name]
                known += [remedy for remedy in judgement.remedies if remedy not in known]
        for sm in self._other_cards:
            if finding := judge_other_card(subject, sm, self._settings[0].driver):
                self._cards[sm].packages.append(finding)
        if any(map(_TORCH_LIBRARY.fullmatch, needed_libraries(subject.files))):
            self._torch_users.add(subject.name)
        return judgements

    @contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        try:
            with naming(name):
                yield
        except Exception as error:
            self.diagnosis.errors.append(one_line(error))


def _problems_of_file(judgement: Judgement, target: Target) -> Iterator[str]:
    name = judgement.finding.name
    if judgement.finding.command:
        yield f"port {name} to {target.name}"
    of_libraries = [of_library(name, each, target, None) for each in judgement.libraries if each.gap]
    yield from (str(obstacle) for obstacle in (*of_libraries, *own_obstacles(judgement, target)) if obstacle.blocks)


def _python_files(files: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, bytes]]:
    return ((name, path.read_bytes()) for name, path in files if name.endswith(".py") and path.is_file())
