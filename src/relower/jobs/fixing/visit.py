"""One run of `fix`: the environment is locked from its diagnosis to its last change."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from relower.containers.limits import Limits
from relower.jobs.cards import Targets, cards_here, choose_or_all, choose_targets
from relower.jobs.diagnosis.doctor import Examination, examine
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.workplace import Workplace
from relower.jobs.fixing.fixer import treat
from relower.jobs.fixing.outcome import Outcome
from relower.jobs.fixing.undoing import locked_whole, recover
from relower.jobs.porting.options import Options
from relower.jobs.progress import Progress


class Patient:
    def __init__(self, environment: Environment, python: str | None, to: Targets, limits: Limits) -> None:
        self._environment, self._python, self._to, self._limits = environment, python, to, limits
        self._examination = self._examine()
        self.outcome = Outcome.planned(self._examination)

    @property
    def is_unfinished(self) -> bool:
        return Workplace(self._environment).exists

    @property
    def has_card(self) -> bool:
        return not set(cards_here()).isdisjoint(target.sm for target in self._examination.targets)

    @property
    def is_synced_by_uv(self) -> bool:
        return (self._environment.prefix.parent / "uv.lock").is_file()

    def treat(self, jobs: int | None, progress: Progress) -> tuple[Outcome, list[Exception]]:
        """A kernel that is refused traps, and could not load before, so the rest of its package is still ported."""
        targets = choose_targets(each.sm for each in self._examination.targets)
        options = Options(targets, partial=True, limits=self._limits, jobs=jobs)
        treatment = treat(self._environment, self._examination.prescription, options, progress)
        return self.outcome.after(treatment, self._examine()), list(treatment.failures.values())

    def _examine(self) -> Examination:
        return examine([], self._to, self._python, self._limits)


@contextmanager
def visit(
    python: str | None, to: Targets, limits: Limits, progress: Progress, *, may_change: bool
) -> Iterator[Patient]:
    environment = Environment.of(python)
    choose_or_all(to)  # a wrong name stops it before any recovery
    with locked_whole(environment, progress) if may_change else nullcontext():
        if may_change and Workplace(environment).exists:
            progress.say("Clearing up after a fix or an undo that was cut short.")
            recover(environment, progress)
        yield Patient(environment, python, to, limits)
