"""What came of one plan, and how the report tells it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from relower.containers.fatbin import Image, NewImage
from relower.errors import Refused
from relower.jobs.names import demangled, shortened
from relower.jobs.porting.report import FileResult, KernelResult, Report
from relower.jobs.porting.worker import Translation
from relower.jobs.survey.advice import warnings
from relower.jobs.survey.plan import Plan, Status
from relower.retarget.outcome import Outcome


@dataclass(frozen=True)
class Result:
    plan: Plan
    source: int | None  # None if there was nothing to translate
    translations: dict[Image, Translation]

    @property
    def is_clean(self) -> bool:
        return all(translation.is_clean for translation in self.translations.values())

    @property
    def new_images(self) -> dict[Image, NewImage]:
        return {source: each.image for source, each in self.translations.items() if each.image}

    @property
    def gaps(self) -> list[Refused]:
        """Why the file, or some of its fatbins, will have no image for the target."""
        plan = self.plan
        whole = Refused(plan.reason, plan.detail) if plan.status == Status.REFUSED and plan.reason else None
        found = [whole, plan.left_out, *(translation.refusal for translation in self.translations.values())]
        return [refusal for refusal in found if refusal]

    @property
    def refusals(self) -> list[Refused]:
        return self.gaps + [
            Refused(outcome.refusal.reason, f"{shortened(demangled(outcome.name))}: {outcome.refusal.detail}")
            for translation in self.translations.values()
            for outcome in translation.outcomes
            if outcome.refusal and not translation.refusal
        ]

    def add_to(self, report: Report, input_name: str) -> None:
        file = self._file_row(input_name)
        report.files.append(file)
        for outcome in (outcome for each in self.translations.values() for outcome in each.outcomes):
            if outcome.is_kernel or outcome.refusal:
                (report.kernels if outcome.is_kernel else report.functions).append(_kernel_row(file, outcome))

    def _file_row(self, input_name: str) -> FileResult:
        plan, gap = self.plan, next(iter(self.gaps), None)
        return FileResult(
            input=input_name,
            file=plan.file.name,
            target=plan.target.name,
            status=Status.REFUSED if gap and not self.new_images else plan.status,
            source=f"sm_{self.source}" if self.source else None,
            reason=gap.reason if gap else plan.reason,
            detail=gap.detail if gap else plan.detail,
            warnings=[] if plan.status == Status.CLOSED else list(self._warnings()),
        )

    def _warnings(self) -> Iterator[str]:
        yield from warnings(replace(self.plan, sources=[self.source]) if self.source else self.plan)
        host = self.plan.file.binary.host if self.plan.file.binary and self.new_images else None
        if any(translation.had_line_tables for translation in self.translations.values()):
            yield "the ported code has no line tables, so profilers will show no source lines"
        if host and host.is_signed:
            yield "its signature no longer holds, and is removed"
        if host and not host.survives_strip:
            yield "its program headers had to move: do not run `strip` on it"


def _kernel_row(file: FileResult, outcome: Outcome) -> KernelResult:
    refusal = outcome.refusal
    return KernelResult(
        input=file.input,
        file=file.file,
        name=outcome.name,
        demangled=demangled(outcome.name),
        source=file.source or "",
        target=file.target,
        status="refused" if refusal else "ported",
        reason=refusal.reason if refusal else None,
        detail=refusal.detail if refusal else None,
        registers=outcome.registers,
        instructions=outcome.instructions,
        stub=outcome.is_stub,
    )
