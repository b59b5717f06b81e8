"""What came of one plan, and how the report tells it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from relower.containers.fatbin import Image, NewImage
from relower.containers.span import Piece
from relower.errors import Reason, Refused
from relower.jobs.names import counted, demangled, shortened
from relower.jobs.porting.report import FileResult, KernelResult, Report
from relower.jobs.porting.worker import Translation
from relower.jobs.survey.advice import empty_kernels, warnings
from relower.jobs.survey.choice import Choice, hidden_kernel
from relower.jobs.survey.plan import FileStatus, Plan
from relower.jobs.survey.probes import held_back
from relower.jobs.survey.support import Support
from relower.retarget.outcome import Outcome


@dataclass(frozen=True)
class FilePort:
    plan: Plan
    choice: Choice | None = None  # None if there was nothing to translate
    translations: dict[Image, Translation] = field(default_factory=dict)
    withheld: dict[Image, Refused] = field(default_factory=dict)  # translated, but the file is better without
    cramped: dict[Image, Translation] = field(default_factory=dict)  # their fatbins have no wrapper, and no room
    repacked: Mapping[int, Piece] = field(default_factory=dict)  # those that have room, by offset, for all targets
    in_zstd: int = 0  # how many of them needed that compression

    @staticmethod
    def of(plan: Plan, choice: Choice, translations: Mapping[Image, Translation]) -> "FilePort":
        """Keep the images that leave the file no worse."""
        work = {
            each: images
            for each, images in choice.work.items()
            if each not in choice.followers or all(translations[image].is_clean for image in images)
        }  # a follower runs without a port, so its refusals are no loss
        moves = {each: images for each, images in work.items() if any(translations[image].image for image in images)}
        held: dict[Support, Refused] = {}
        for each, images in moves.items():
            outcomes = [outcome for image in images for outcome in translations[image].outcomes]
            if hiding := hidden_kernel(each, images, {outcome.name for outcome in outcomes if outcome.refusal}):
                held[each] = hiding
        moves = {each: images for each, images in moves.items() if each not in held}
        held |= held_back(moves, plan.supports + plan.strays + plan.prebuilt, choice.card)
        kept = {image: translations[image] for images in work.values() for image in images}
        withheld = {image: refusal for each, refusal in held.items() for image in work[each]}
        result = FilePort(plan, replace(choice, work=work), kept, withheld)
        outcomes = [outcome for image in result.new_images for outcome in kept[image].outcomes]
        if result.refusals and all(outcome.refusal or outcome.is_stub for outcome in outcomes):
            futile = Refused(result.refusals[0].reason, "no kernel of its file that does any work could be ported")
            return replace(result, withheld=dict.fromkeys(result.new_images, futile) | withheld)
        return result

    def without(self, cramped: set[int]) -> "FilePort":
        """Nothing in the fatbins at these offsets is ported, and nothing in them counts as refused."""
        if not (self.choice and cramped & {each.fatbin.offset for each in self.choice.work}):
            return self
        work = {each: images for each, images in self.choice.work.items() if each.fatbin.offset not in cramped}
        kept = {image: self.translations[image] for images in work.values() for image in images}
        plan = replace(self.plan, choices=[replace(self.choice, work=work)])
        if not work:
            detail = "its fatbins have no wrapper, so they cannot be moved, and no room; --only-target may make some"
            plan = plan.ending(FileStatus.UNSUPPORTED, detail, Reason.UNSUPPORTED_FILE)
        left = {image: each for image, each in self.translations.items() if image not in kept}
        withheld = {image: why for image, why in self.withheld.items() if image in kept}
        rest = FilePort.of(plan, replace(self.choice, work=work), kept)  # those that share a probe with them stay too
        return replace(rest, withheld=withheld | rest.withheld, cramped=self.cramped | left)

    @property
    def is_clean(self) -> bool:
        return not self.withheld and all(translation.is_clean for translation in self.translations.values())

    @property
    def new_images(self) -> dict[Image, NewImage]:
        made = {source: each.image for source, each in self.translations.items() if each.image}
        return {source: image for source, image in made.items() if source not in self.withheld}

    @property
    def spares_the_file(self) -> bool:
        """Whether images could have been written, and were not because they would do harm or no good."""
        is_tied = any(gap.reason == Reason.SHARED_PROBE for gap in self.gaps)
        return is_tied or any(self.translations[image].image for image in self.withheld)

    @property
    def gaps(self) -> list[Refused]:
        """Why the file, or some of its fatbins, will have no image for the target."""
        plan = self.plan
        whole = Refused(plan.reason, plan.detail) if plan.status == FileStatus.REFUSED and plan.reason else None
        found = [whole, *(self.choice.left_out if self.choice else [])]
        found += [translation.refusal for translation in self.translations.values()]
        return [refusal for refusal in found if refusal]

    @property
    def refusals(self) -> list[Refused]:
        of_functions = [
            Refused(outcome.refusal.reason, f"{shortened(demangled(outcome.name))}: {outcome.refusal.detail}")
            for translation in self.translations.values()
            for outcome in translation.outcomes
            if outcome.refusal and not translation.refusal
        ]
        return self.gaps + of_functions or list(dict.fromkeys(self.withheld.values()))

    def add_to(self, report: Report, input_name: str) -> None:
        file = self._file_row(input_name)
        report.files.append(file)
        for image, translation in self.translations.items():
            for outcome in (each for each in translation.outcomes if each.is_kernel or each.refusal):
                told = replace(outcome, refusal=outcome.refusal or self.withheld.get(image))
                (report.kernels if outcome.is_kernel else report.functions).append(_kernel_row(file, image, told))

    def _file_row(self, input_name: str) -> FileResult:
        plan, gap = self.plan, next(iter([*self.gaps, *self.withheld.values()]), None)
        source = max(self.translations, key=lambda image: image.sm, default=None)
        return FileResult(
            input=input_name,
            file=plan.file.name,
            target=plan.target.name,
            status=FileStatus.REFUSED if gap and not self.new_images else plan.status,
            source=source.name if source else None,
            reason=gap.reason if gap else plan.reason,
            detail=gap.detail if gap else plan.detail,
            warnings=list(self._warnings()),
            without_room=[each.name for cubin in self.cramped.values() for each in cubin.outcomes if each.is_kernel],
        )

    def _warnings(self) -> Iterator[str]:
        yield from warnings(replace(self.plan, choices=[self.choice]) if self.choice else self.plan)
        if self.in_zstd:
            count = counted(self.in_zstd, "fatbin")
            yield f"{count} with no wrapper had room only with zstd, so every card now needs driver 550 or later"
        if self.cramped:
            yield "--report lists the kernels that had no room; --only-target makes room by dropping other cards' code"
        if not (self.choice and self.new_images):
            if self.refusals:
                yield f"nothing in it was ported for {self.plan.target.name}, so it stays as it is"
            return
        if spared := [each for each, images in self.choice.work.items() if images[0] in self.withheld]:
            yield f"{counted(len(spared), 'fatbin')} left as before: a new image would hide or upset code that runs"
        yield from empty_kernels(self.choice)
        host = self.plan.file.binary.host if self.plan.file.binary else None
        if any(translation.had_line_tables for translation in self.translations.values()):
            yield "the ported code has no line tables, so profilers will show no source lines"
        if host and host.is_signed:
            yield "its signature no longer holds, and is removed"
        if host and host.trailer:
            yield "the data that was appended to it stays at its end; a signature or checksum there no longer holds"
        if host and not host.survives_strip:
            yield "its program headers had to move: do not run `strip` on it"


def _kernel_row(file: FileResult, source: Image, outcome: Outcome) -> KernelResult:
    refusal = outcome.refusal
    return KernelResult(
        input=file.input,
        file=file.file,
        name=outcome.name,
        demangled=demangled(outcome.name),
        source=source.name,
        target=file.target,
        status="refused" if refusal else "ported",
        reason=refusal.reason if refusal else None,
        detail=refusal.detail if refusal else None,
        registers=outcome.registers,
        instructions=outcome.instructions,
        stub=outcome.is_stub,
        retried=str(outcome.retried) if outcome.retried and not refusal else None,
    )
