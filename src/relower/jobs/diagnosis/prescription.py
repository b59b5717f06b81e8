"""All that an environment needs for some cards: what `fix` can do, and what it cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from packaging.version import Version

from relower.arch import Target
from relower.jobs.diagnosis import obstacles
from relower.jobs.diagnosis.obstacles import Obstacle
from relower.jobs.diagnosis.pins import Relaxation, relaxations
from relower.jobs.diagnosis.releases import (
    PART_IN_CONDA,
    PART_OF,
    Part,
    ReleaseSet,
    is_of_toolkit,
    part_of_wheel,
    set_for,
)
from relower.jobs.diagnosis.remedies import PortInPlace
from relower.jobs.diagnosis.verdicts import Judgement, Verdict
from relower.jobs.environment.conda import conda_program, cuda_in_conda
from relower.jobs.environment.finders import Origin, Package
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.swaps import swaps_in
from relower.jobs.environment.workplace import Workplace
from relower.jobs.names import command_line


@dataclass(frozen=True)
class Case:
    """What was found in one package."""

    package: Package
    judgements: dict[Target, Judgement]
    compilers: dict[str, Version]

    def old_compilers(self, target: Target) -> dict[str, Version]:
        return {kind: release for kind, release in self.compilers.items() if release < Version(target.card.first_cuda)}

    def lacks(self, target: Target) -> bool:
        libraries = self.judgements[target].libraries if target in self.judgements else []
        return bool(self.old_compilers(target)) or not all(library.is_current for library in libraries)


@dataclass(frozen=True)
class Port:
    package: Package
    force: bool
    remove_signature: bool


@dataclass(frozen=True)
class Swap:
    wheel: str
    version: str
    old: Package | None  # None for one that the new releases need


@dataclass
class Prescription:
    is_unfinished: bool = False  # an earlier fix or undo was cut short
    ports: list[Port] = field(default_factory=list)
    swaps: list[Swap] = field(default_factory=list)
    pins: list[Relaxation] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    by_conda: dict[str, str] = field(default_factory=dict)  # the command that upgrades each of its packages
    compilers: list[str] = field(default_factory=list)  # a line on each old one that an upgrade cures

    @property
    def notes(self) -> list[Obstacle]:
        return [each for each in self.obstacles if not each.blocks]

    @property
    def has_work(self) -> bool:
        return bool(self.is_unfinished or self.ports or self.swaps or self.pins)


def prescribe(environment: Environment, cases: list[Case], targets: list[Target]) -> Prescription:
    distributions = {package.key: package for package in environment.distributions()}
    result = Prescription(Workplace(environment).exists, [port for case in cases for port in _port(case)])
    conda_major = cuda_in_conda([case.package for case in cases])
    cured = _swap_wheels(result, cases, targets) | _upgrade_by_conda(result, environment, cases, conda_major, targets)
    versions = {key: distributions[key].version for key in swaps_in(environment) if key in distributions}
    versions |= {swap.wheel: swap.version for swap in result.swaps}
    result.pins = [pin for each in distributions.values() if versions for pin in relaxations(each, versions)]
    has_ptxas = any("ptxas" in case.compilers and "triton" not in case.package.key for case in cases)
    for target in targets:
        for case in cases:
            if (name := case.package.name) in cured and target.sm in cured[name].cards:
                cure = "upgrade it with conda" if name in result.by_conda else "let `relower fix` upgrade it"
                old = case.old_compilers(target)
                result.compilers += [
                    f"{name}: its {kind} {old[kind]} does not know {target.name}; {cure}" for kind in old
                ]
            else:
                result.obstacles += _obstacles(case, target, _cuda_of(case, conda_major))
        result.obstacles += obstacles.of_later_builds(distributions, target, has_ptxas, environment.python)
    result.obstacles = sorted(dict.fromkeys(result.obstacles), key=lambda obstacle: not obstacle.blocks)
    return result


def _swap_wheels(result: Prescription, cases: list[Case], targets: list[Target]) -> dict[str, ReleaseSet]:
    """Returns the set that each package is upgraded to."""
    wheels = [(case, *found) for case in cases if case.package.origin == Origin.WHEEL and (found := _wheel(case))]
    cured = {}
    for major in sorted({major for _, _, major in wheels}):
        installed = {part: case for case, part, each in wheels if each == major}
        if releases := set_for(major, targets):
            for part in _due(installed, releases, targets):
                old = installed[part].package if part in installed else None
                result.swaps.append(Swap(releases.wheel(part.name), releases.versions[part.name], old))
                if old:
                    cured[old.name] = releases
    return cured


def _upgrade_by_conda(
    result: Prescription, environment: Environment, cases: list[Case], major: int | None, targets: list[Target]
) -> dict[str, ReleaseSet]:
    from_conda = (case for case in cases if case.package.origin == Origin.CONDA)
    installed = {PART_IN_CONDA[case.package.name]: case for case in from_conda if case.package.name in PART_IN_CONDA}
    releases = set_for(major, targets) if major else None
    if not releases or not (
        due := [installed[part] for part in _due(installed, releases, targets) if part in installed]
    ):
        return {}
    names = [case.package.name for case in due]
    command = _conda_command(environment, names, releases)
    result.by_conda = dict.fromkeys(names, command)
    effect = f"conda installed {'them' if len(due) > 1 else 'it'}, in a release that lacks the card"
    result.obstacles.append(Obstacle(", ".join(names), effect, "upgrade", any(map(_has_gap, due)), command))
    return dict.fromkeys(names, releases)


def _port(case: Case) -> Iterator[Port]:
    remedies = (remedy for judgement in case.judgements.values() for remedy in judgement.remedies)
    if ports := [remedy for remedy in remedies if isinstance(remedy, PortInPlace)]:
        yield Port(case.package, any(each.force for each in ports), any(each.remove_signature for each in ports))


def _wheel(case: Case) -> tuple[Part, int] | None:
    return part_of_wheel(case.package.name)


def _cuda_of(case: Case, conda_major: int | None) -> int | None:
    """The major version that one of NVIDIA's own packages is for."""
    if case.package.origin == Origin.CONDA:
        return conda_major if is_of_toolkit(case.package.name, in_conda=True) else None
    return found[1] if (found := _wheel(case)) else None


def _has_gap(case: Case) -> bool:
    return any(library.gap for judgement in case.judgements.values() for library in judgement.libraries)


def _due(installed: Mapping[Part, Case], releases: ReleaseSet, targets: list[Target]) -> list[Part]:
    """Those that lack a card, those that go with them, and those that their new releases need."""
    older = [part for part, case in installed.items() if releases.replaces(part.name, case.package.version)]
    served = [target for target in targets if target.sm in releases.cards]
    lacking = [part for part in older if any(map(installed[part].lacks, served))]
    needed = {PART_OF[name] for part in lacking for name in part.needs if name in releases.versions}
    due = {*lacking, *(part for part in older if lacking and (part.follows or part in needed))}
    return [part for part in PART_OF.values() if part in due or (part in needed and part not in installed)]


def _conda_command(environment: Environment, names: list[str], releases: ReleaseSet) -> str:
    """Its channels do not have every patch release."""
    newest = {name: Version(releases.versions[PART_IN_CONDA[name].name]) for name in names}
    wanted = [f"{name}>={version.major}.{version.minor},<{version.major + 1}" for name, version in newest.items()]
    where = ("--prefix", str(environment.prefix), "--channel", "conda-forge")
    return command_line(conda_program(environment.prefix), "install", *where, f"cuda-version={releases.cuda}", *wanted)


def _obstacles(case: Case, target: Target, cuda_major: int | None) -> Iterator[Obstacle]:
    name = case.package.name
    for kind, release in case.old_compilers(target).items():
        yield obstacles.of_compiler(case.package, kind, release, target)
    if judgement := case.judgements.get(target):
        yield from (obstacles.of_library(name, each, target, cuda_major) for each in judgement.libraries if each.gap)
        yield from own_obstacles(judgement, target)


def own_obstacles(judgement: Judgement, target: Target) -> Iterator[Obstacle]:
    """Of the kernels that are not NVIDIA's."""
    finding = judgement.finding
    if judgement.checks_card:
        yield obstacles.of_host_code(finding.name)
    if judgement.is_nvidias:
        return
    if finding.verdict == Verdict.CANNOT_HELP or finding.traps:
        way_round = f"upgrade it, or build it for {target.name}"
        yield Obstacle(finding.name, finding.detail, "avoid those kernels, " * bool(finding.traps) + way_round, True)
    if judgement.embedded:
        effect = f"{judgement.embedded} has a fatbin in its source, with no code for {target.name}"
        yield Obstacle(finding.name, effect, "pass it through relower.port_bytes there", blocks=True)
