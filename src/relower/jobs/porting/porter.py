"""Port the GPU files of one input, wherever they came from and wherever they will go."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from relower.arch import TARGET_OF, Target, parse_target
from relower.containers.fatbin import Image
from relower.containers.span import Spool
from relower.errors import Reason, Refused
from relower.interrupts import raise_if_interrupted
from relower.jobs.names import counted, naming
from relower.jobs.porting.options import Options
from relower.jobs.porting.report import FileHash, FileResult, Report
from relower.jobs.porting.results import FilePort
from relower.jobs.porting.rewriting import Rewrite, rewrite, with_room
from relower.jobs.porting.translator import Order, Translator
from relower.jobs.progress import Progress
from relower.jobs.survey.advice import nvidia_needs
from relower.jobs.survey.choice import Choice
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.plan import LOST_SOURCES, FileStatus, Plan, plan


class Interrupted(KeyboardInterrupt):
    """It carries what was finished before."""

    def __init__(self, report: Report) -> None:
        self.report = report


@contextmanager
def porter_for(options: Options, progress: Progress, scratch: Path | None) -> Iterator["Porter"]:
    with closing(Spool(scratch)) as spool, Translator(spool, progress, options) as translator:
        yield Porter(options, translator, progress, spool)


class Porter:
    def __init__(self, options: Options, translator: Translator, progress: Progress, spool: Spool) -> None:
        self.options = options
        self.report = Report([target.name for target in options.targets])
        self._translator, self._progress, self._spool = translator, progress, spool

    @contextmanager
    def recording_errors(self, input_name: str) -> Iterator[None]:
        """One input's failure does not stop the others."""
        try:
            try:
                with naming(input_name):
                    yield
            except Exception as error:
                raise_if_interrupted()
                self._translator.forget()
                self.report.errors.append((input_name, error))
        except KeyboardInterrupt as interruption:
            finished = [file for file in self.report.files if file.input != input_name]
            raise Interrupted(replace(self.report, files=finished)) from interruption

    def record_nothing(self, input_name: str) -> None:
        targets = self.options.targets_for(())
        self._note_targets(targets)
        among = " in the files that --include names" if self.options.include else ""
        detail = f"it has no CUDA machine code{among}, so there is nothing to port"
        self.report.files += [
            FileResult(input_name, input_name, target.name, FileStatus.NO_GPU_CODE, None, None, detail, [])
            for target in targets
        ]

    def hash_inputs(self, paths: Iterable[Path]) -> None:
        self.report.input_hashes += map(FileHash.of, paths if self.options.hashes else ())

    def record_outputs(self, paths: list[Path]) -> None:
        self.report.outputs += paths
        self.report.output_hashes += (FileHash.of(each) for each in paths if self.options.hashes and each.is_file())

    def plan(self, input_name: str, files: Iterable[GpuFile]) -> list[Plan]:
        """The workers start on a library while the next is still being read."""
        found = []
        for file in files:
            plans = self._plans(input_name, file, _processors([file])) if _processors([file]) else None
            self._translator.start(_first_orders(plans or []))
            found.append((file, plans))
        processors = _processors([file for file, _ in found])
        plans = [each for file, own in found for each in own or self._plans(input_name, file, processors)]
        self._note_targets(each.target for each in plans)
        return plans

    def anticipate(self, files: Iterable[GpuFile]) -> None:
        """Port many small inputs as one. Whatever fails here is met again, and reported, when its turn comes."""
        orders = []
        for file in files:
            with suppress(Exception):
                orders += _first_orders(self._plans(file.name, file, _processors([file])))
        with suppress(Exception):
            self._translator.prepare(orders)
        raise_if_interrupted()

    def _plans(self, input_name: str, file: GpuFile, processors: set[str]) -> list[Plan]:
        with _naming_member(input_name, file):
            targets = self.options.targets_for(processors)
            own = [self._plan(file, target) for target in targets]
            heirs = {TARGET_OF[sm]: None for each in own if each.work for sm in each.target.heirs}
            return own + [self._plan(file, heir) for heir in heirs if heir not in targets]

    def carry_out(self, input_name: str, plans: list[Plan]) -> list[Rewrite]:
        """Port what the plans ask for, and report on every file. Raises Refused if nothing may be written."""
        self._translator.prepare(_first_orders(plans))
        results = []
        for _, of_file in groupby(plans, key=lambda each: each.file.name):
            same_file = list(of_file)
            with _naming_member(input_name, same_file[0].file):
                ports = [self._translate(each) if each.work else FilePort(each) for each in same_file]
                results += with_room(ports, self.options, self._spool)
        for result in results:
            result.add_to(self.report, input_name)
        self._refuse_if_incomplete(input_name, results)
        rewrites = []
        for _, group in groupby((each for each in results if each.new_images), key=lambda each: each.plan.file.name):
            ports = list(group)
            with _naming_member(input_name, ports[0].plan.file):
                rewrites += rewrite(ports, self.options)
        if rewrites:
            products = {*self.report.nvidia_libraries, *nvidia_needs([each.file for each in plans], plans)}
            self.report.nvidia_libraries = sorted(products, key=str.lower)
        return rewrites

    def _note_targets(self, targets: Iterable[Target]) -> None:
        known = {*map(parse_target, self.report.targets), *targets}
        self.report.targets = [target.name for target in sorted(known, key=lambda target: target.sm)]

    def _plan(self, file: GpuFile, target: Target) -> Plan:
        if file.product:
            return Plan(file, target, FileStatus.CLOSED, f"NVIDIA's {file.product}, which must support the card itself")
        draft = plan(file, target, force=self.options.force)
        if draft.work and file.is_signed and not self.options.remove_signature:
            detail = "it is signed, and a port breaks the signature; --remove-signature allows that"
            return Plan(file, target, FileStatus.REFUSED, detail, Reason.SIGNED)
        if self.options.force and draft.lost_sources and any(each.ours for each in draft.supports):
            return draft.ending(FileStatus.REFUSED, LOST_SOURCES, Reason.UNSUPPORTED_ARCHITECTURE)
        may_be_forced = draft.status == FileStatus.PTX or any(each.ours for each in draft.supports)
        if may_be_forced and not (draft.work or self.options.force) and any(each.sources for each in draft.supports):
            return replace(draft, detail=f"{draft.detail}; --force ports it all the same")
        return draft

    def _translate(self, plan: Plan) -> FilePort:
        """For the preferred card, unless that has refusals and another has none."""
        first = self._from_choice(plan, plan.choices[0])
        failed = [each for each, images in plan.work.items() if not self._is_clean(images, plan.target)]
        failed.sort(key=lambda each: len(each.fatbin.span))
        for choice in plan.choices[1:] if failed and not first.is_clean else []:
            # The trial stops at the first refusal, so one in vain costs little.
            trial = [image for each in failed for image in choice.work.get(each, [])]
            if choice.work and self._is_clean(trial, plan.target):
                name, cards = Path(plan.file.name).name, (plan.choices[0].card, choice.card)
                self._progress.say(f"{name}: some sm_{cards[0]} code is refused, so a second pass ports sm_{cards[1]}.")
                if (other := self._from_choice(plan, choice)).is_clean:
                    return other
        return first

    def _from_choice(self, plan: Plan, choice: Choice) -> FilePort:
        orders = _orders(plan, choice)
        self._translator.prepare(orders)
        return FilePort.of(plan, choice, {order.image: self._translator.result(order) for order in orders})

    def _is_clean(self, images: list[Image], target: Target) -> bool:
        return all(self._translator.result(Order(image, target)).is_clean for image in images)

    def _refuse_if_incomplete(self, input_name: str, results: list[FilePort]) -> None:
        refusals = [(result.plan.file, refusal) for result in results for refusal in result.refusals]
        has_output = any(result.new_images for result in results)
        can_go_on = has_output or any(result.spares_the_file for result in results)
        if refusals and not (self.options.partial and can_go_on):
            file, first = refusals[0]
            others = f", and {counted(len(refusals) - 1, 'more refusal')}" if len(refusals) > 1 else ""
            way_out = "; --partial ports the rest" if has_output else ""
            with _naming_member(input_name, file):
                raise Refused(first.reason, f"{first.detail}{others}; nothing was written{way_out}")
        # A file with nothing to port from never ran on the source cards either. It matters only if no other runs.
        plans = [result.plan for result in results]
        served = {each.target for each in plans if each.status in (FileStatus.NATIVE, FileStatus.PTX)}
        for each in plans:
            if each.status == FileStatus.UNSUPPORTED and each.reason and each.target not in served and not can_go_on:
                with _naming_member(input_name, each.file):
                    raise Refused(each.reason, each.detail)


def _processors(files: list[GpuFile]) -> set[str]:
    return {file.binary.host.processor for file in files if file.binary and file.binary.host}


def _first_orders(plans: list[Plan]) -> list[Order]:
    return [order for each in plans if each.choices for order in _orders(each, each.choices[0])]


def _orders(plan: Plan, choice: Choice) -> list[Order]:
    return [Order(image, plan.target) for image in choice.images]


def _naming_member(input_name: str, file: GpuFile) -> AbstractContextManager[None]:
    return nullcontext() if file.name == input_name else naming(file.name)
