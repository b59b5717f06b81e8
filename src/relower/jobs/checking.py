"""Check the cubins of a file."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from relower import __version__
from relower.arch import ARCHITECTURES, SOURCES, TARGET_OF, TARGETS
from relower.check import Fault, Finding, Verdict, check_cubin
from relower.containers.cubin import Cubin, read_cubin, written_by
from relower.containers.fatbin import CUBIN, Image
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.errors import BadInput, Reason, Refused
from relower.jobs.names import naming
from relower.jobs.survey.gpu_files import GpuFile, in_input
from relower.jobs.survey.inputs import expand
from relower.sass.columns import INSTRUCTION_BYTES

FORMAT = 1
STATUSES = ("passed", "failed", "not-checkable", "trap")
_MOST_HAZARDS = 10  # for one function
_SOURCE_ORDER = [machine.sm for machine in SOURCES]


@dataclass(frozen=True)
class Checked:
    file: str
    sm: int
    source_sm: int | None  # if it was compared with a source
    verdict: Verdict

    @property
    def status(self) -> str:
        if self.verdict.findings:
            return "failed" if self.verdict.is_checkable else "not-checkable"
        return "trap" if self.verdict.traps else "passed"


@dataclass
class CheckReport:
    functions: list[Checked] = field(default_factory=list)

    def having(self, status: str) -> list[Checked]:
        return [each for each in self.functions if each.status == status]

    def to_json(self) -> str:
        totals = {"functions": len(self.functions)} | {status: len(self.having(status)) for status in STATUSES}
        functions = [
            {
                "file": each.file,
                "name": each.verdict.name,
                "architecture": f"sm_{each.sm}",
                "source": each.source_sm and f"sm_{each.source_sm}",
                "instructions": each.verdict.instructions,
                "status": each.status,
                "findings": [
                    {"check": one.check, "code": one.code, "offset": one.offset, "detail": one.detail}
                    for one in each.verdict.findings
                ],
            }
            for each in self.functions
        ]
        report = {"format": FORMAT, "version": __version__, "totals": totals, "functions": functions}
        return json.dumps(report, indent=1) + "\n"


def check_paths(ported: Path, original: Path | None, limits: Limits) -> CheckReport:
    """If `ported` holds code that relower wrote, only that is checked."""
    with closing(Spool()) as spool:
        sources = _Sources(_images(original, spool, limits), original) if original else None
        images = [
            each for each in _images(ported, spool, limits) if not sources or ARCHITECTURES[each.image.sm] in TARGETS
        ]
        ours = [each for each in images if ARCHITECTURES[each.image.sm] in TARGETS and each.is_ours()]
        stamps = {each: found for each in images if sources and (found := sources.before_stamp(each))}
        if not images:
            wanted = ", ".join(machine.name for machine in (TARGETS if sources else ARCHITECTURES.values()))
            raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"{ported}: it has no code for any of {wanted}")
        report = CheckReport()
        for each in ours if ours or stamps else images:
            with naming(each.file):
                report.functions += _check(each, sources, is_ours=bool(ours))
        for each, originals in stamps.items():
            with naming(each.file):
                report.functions += min((_check_stamp(each, one) for one in originals), key=_differences)
    return report


@dataclass(frozen=True)
class _Found:
    file: str
    image: Image

    def is_ours(self) -> bool:
        with naming(self.file):
            return written_by(self.image.packed().unpack()) is not None

    def read(self) -> Cubin:
        return read_cubin(self.image.packed().unpack())


class _Sources:
    """The cubins that a port may have come from, by the names of their functions."""

    def __init__(self, images: list[_Found], path: Path) -> None:
        self._by_names: dict[tuple[str, ...], list[_Found]] = defaultdict(list)
        for each in (each for each in images if each.image.sm in _SOURCE_ORDER or _is_stampable(each.image)):
            with naming(each.file):
                self._by_names[_names(each.read())].append(each)
        if not self._by_names:
            raise BadInput(f"{path}: it has no code that can be ported; give the original first, then the ported file")

    def candidates(self, ported: _Found, cubin: Cubin) -> list[_Found]:
        """The likeliest first."""
        found = [each for each in self._by_names.get(_names(cubin), []) if each.image.sm in _SOURCE_ORDER]
        name = Path(ported.file).name
        return sorted(found, key=lambda each: (Path(each.file).name != name, _SOURCE_ORDER.index(each.image.sm)))

    def before_stamp(self, ported: _Found) -> list[_Found]:
        """What it may be a restamped copy of, unless the original has such an image already."""
        if not _is_stampable(ported.image) or not (alike := TARGET_OF[ported.image.sm].restamps):
            return []
        with naming(ported.file):
            found = self._by_names.get(_names(ported.read()), [])
        is_old = any(each.image.sm == ported.image.sm for each in found)
        return [] if is_old else [each for each in found if each.image.sm in alike]


def _is_stampable(image: Image) -> bool:
    return image.suffix == "a" and any(image.sm in (each.sm, *each.restamps) for each in TARGETS if each.restamps)


def _check_stamp(found: _Found, source: _Found) -> list[Checked]:
    """The code is its compiler's own, so it only has to be unchanged."""
    cubin, original, checked = found.read(), source.read(), []
    has_same_data = cubin.data == original.data
    for new, old in zip(cubin.functions, original.functions, strict=True):
        verdict = Verdict(new.name, new.is_kernel, len(new.code) // INSTRUCTION_BYTES, traps=False)
        if replace(new, obstacle=old.obstacle) != old or not has_same_data:
            verdict.findings.append(Finding(Fault.NO_COUNTERPART, None, f"it is not the {source.image.name} code"))
        checked.append(Checked(found.file, cubin.sm, original.sm, verdict))
    return checked


def _names(cubin: Cubin) -> tuple[str, ...]:
    return tuple(function.name for function in cubin.functions)


def _check(found: _Found, sources: _Sources | None, *, is_ours: bool) -> list[Checked]:
    cubin = found.read()

    def against(source: _Found | None) -> list[Checked]:
        original = source.read() if source else None
        verdicts = check_cubin(cubin, original, known_forms=is_ours, most=_MOST_HAZARDS)
        return [Checked(found.file, cubin.sm, original.sm if original else None, verdict) for verdict in verdicts]

    attempts = []
    for source in sources.candidates(found, cubin) if sources else ():
        attempts.append(against(source))
        if not _differences(attempts[-1]):
            break
    if attempts:
        return min(attempts, key=_differences)
    alone = against(None)
    for each in alone if sources else ():
        each.verdict.findings.append(
            Finding(Fault.NO_COUNTERPART, None, "the original has no cubin with these functions")
        )
    return alone


def _differences(functions: list[Checked]) -> int:
    return sum(finding.check == "equivalence" for each in functions for finding in each.verdict.findings)


def _images(path: Path, spool: Spool, limits: Limits) -> list[_Found]:
    return [
        _Found(file.name, image)
        for file in _files(path, spool, limits)
        if file.binary and not file.product
        for fatbin in (*file.binary.fatbins, *file.binary.strays)
        for image in fatbin.images
        if image.kind == CUBIN and image.is_readable and image.sm in ARCHITECTURES
    ]


def _files(path: Path, spool: Spool, limits: Limits) -> Iterator[GpuFile]:
    with naming(str(path)):
        inputs = expand(path)
    for each in inputs:
        with naming(each.name):
            opened = each.open(limits)
            yield from in_input(opened, spool, limits)
