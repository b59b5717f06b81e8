"""What a fix planned, did and left. Its JSON form is a stored format."""

import json
from dataclasses import asdict, dataclass, field, replace

from relower import __version__
from relower.jobs.diagnosis.doctor import Examination
from relower.jobs.diagnosis.obstacles import Obstacle, of_host_code
from relower.jobs.diagnosis.steps import Action, Step, steps_of
from relower.jobs.diagnosis.verdicts import Verdict
from relower.jobs.failures import one_line
from relower.jobs.fixing.fixer import Treatment
from relower.jobs.fixing.symbols import Proof
from relower.jobs.names import counted, shortened
from relower.jobs.porting.report import Report

FORMAT = 1
_MOST_NAMED = 3


@dataclass
class Outcome:
    python: str | None
    targets: list[str]
    steps: list[Step]
    working: list[str]  # packages whose kernels load on every target
    obstacles: list[Obstacle]
    symbols: Proof | None = None
    smoke_test: list[dict[str, str]] = field(default_factory=list)
    next: str | None = None  # the command to type

    @staticmethod
    def planned(examination: Examination) -> "Outcome":
        diagnosis, prescription = examination.diagnosis, examination.prescription
        targets = [target.name for target in examination.targets]
        others = (card.packages for card in diagnosis.other_cards if card.target in targets)
        findings = [finding for packages in (diagnosis.packages, *others) for finding in packages]
        obstacles = [Obstacle("unread", error, "reinstall it", blocks=True) for error in diagnosis.errors]
        obstacles += prescription.obstacles
        failing = {each.name for each in findings if each.verdict not in (Verdict.NATIVE, Verdict.PTX)}
        failing |= {each.subject for each in obstacles if each.blocks}
        working = list(dict.fromkeys(each.name for each in findings if each.name not in failing))
        return Outcome(diagnosis.python, targets, steps_of(prescription), working, obstacles)

    def after(self, treatment: Treatment, examination: Examination) -> "Outcome":
        """What works now is read from the files again."""
        now = Outcome.planned(examination)
        of_hosts = [each for each in self.obstacles if each == of_host_code(each.subject)]  # seen only before a port
        failed = [
            Obstacle(name, "it is not ported", f"upgrade it, or build it for {' and '.join(self.targets)}", blocks=True)
            for name in treatment.failures
        ]
        return replace(
            now,
            steps=[_finished(step, treatment) for step in self.steps],
            obstacles=list(dict.fromkeys(failed + now.obstacles + of_hosts)),
            symbols=treatment.proof,
        )

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": __version__, **asdict(self)}, indent=1) + "\n"


def _finished(step: Step, treatment: Treatment) -> Step:
    if step.action != Action.PORT:
        return replace(step, status="done")
    assert step.package
    if error := treatment.failures.get(step.package):
        return replace(step, status="failed", result=one_line(error))
    return replace(step, status="done", result=_ported(step.package, treatment.ports))


def _ported(package: str, report: Report) -> str:
    kernels = [kernel for kernel in report.kernels if kernel.input == package]
    refused = [f"{shortened(kernel.demangled, 60)} ({kernel.reason})" for kernel in kernels if kernel.reason]
    result = f"{len(kernels) - len(refused):,} of {counted(len(kernels), 'kernel')}"
    names = list(dict.fromkeys(refused))
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"{result}; refused: {', '.join(names[:_MOST_NAMED])}{more}" if refused else result
