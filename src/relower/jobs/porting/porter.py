"""Port the GPU files of one input, wherever they came from and wherever they will go."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from relower.containers.span import Spool
from relower.errors import BadInput, Reason, Refused
from relower.jobs.names import counted, naming
from relower.jobs.porting.options import Options
from relower.jobs.porting.report import FileResult, Report
from relower.jobs.porting.results import Result
from relower.jobs.porting.rewriting import Rewrite, rewrite
from relower.jobs.porting.translator import Task, Translator
from relower.jobs.progress import Progress
from relower.jobs.survey.advice import nvidia_needs
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.plan import Plan, Status, Support, plan
from relower.sass.targets import Machine


@contextmanager
def porter_for(options: Options, progress: Progress, scratch: Path | None) -> Iterator["Porter"]:
    with closing(Spool(scratch)) as spool, Translator(spool, progress, options) as translator:
        yield Porter(options, translator)


class Porter:
    def __init__(self, options: Options, translator: Translator) -> None:
        self.options = options
        self.report = Report([target.name for target in options.targets])
        self._translator = translator

    @contextmanager
    def recording_errors(self, input_name: str) -> Iterator[None]:
        """One input's failure does not stop the others."""
        try:
            with naming(input_name):
                yield
        except (BadInput, Refused) as error:
            self.report.errors.append((input_name, error))

    def record_nothing(self, input_name: str) -> None:
        among = " in the files that --include names" if self.options.include else ""
        detail = f"it has no CUDA machine code{among}, so there is nothing to port"
        self.report.files += [
            FileResult(input_name, input_name, target, Status.NO_GPU_CODE, None, None, detail, [])
            for target in self.report.targets
        ]

    def plan(self, input_name: str, files: Iterable[GpuFile]) -> list[Plan]:
        plans = []
        for file in files:
            with _naming_member(input_name, file):
                plans += [self._plan(file, target) for target in self.options.targets]
        return plans

    def carry_out(self, input_name: str, plans: list[Plan]) -> list[Rewrite]:
        """Port what the plans ask for, and report on every file. Raises Refused if nothing may be written."""
        self._translator.prepare(
            task for each in plans if each.work for task in _tasks(each, each.work, each.sources[0])
        )
        results = []
        for each in plans:
            with _naming_member(input_name, each.file):
                results.append(self._translate(each) if each.work else Result(each, None, {}))
        for result in results:
            result.add_to(self.report, input_name)
        self._refuse_if_incomplete(input_name, results)
        rewrites = []
        for _, group in groupby((each for each in results if each.new_images), key=lambda each: each.plan.file.name):
            same_file = list(group)
            with _naming_member(input_name, same_file[0].plan.file):
                rewrites += rewrite(same_file, self.options)
        if rewrites:
            products = {*self.report.nvidia_libraries, *nvidia_needs([each.file for each in plans])}
            self.report.nvidia_libraries = sorted(products, key=str.lower)
        return rewrites

    def _plan(self, file: GpuFile, target: Machine) -> Plan:
        if file.product:
            return Plan(file, target, Status.CLOSED, f"NVIDIA's {file.product}, which must support the card itself")
        draft = plan(file, target, force=self.options.force)
        is_signed = file.binary and file.binary.host and file.binary.host.is_signed
        if draft.work and is_signed and not self.options.remove_signature:
            detail = "it is signed, and a port breaks the signature; --remove-signature allows that"
            return Plan(file, target, Status.REFUSED, detail, Reason.SIGNED)
        may_be_forced = draft.status == Status.PTX or any(each.ours for each in draft.supports)
        if may_be_forced and not (draft.work or self.options.force) and any(each.sources for each in draft.supports):
            return replace(draft, detail=f"{draft.detail}; --force ports it all the same")
        return draft

    def _translate(self, plan: Plan) -> Result:
        """From the preferred source, unless that has refusals and another has none."""
        first = self._from_source(plan, plan.sources[0])
        failed = [each for each in plan.work if not self._is_clean(_tasks(plan, [each], plan.sources[0]))]
        failed.sort(key=lambda each: len(each.fatbin.span))
        for source in plan.sources[1:] if failed else []:
            # The trial stops at the first refusal, so one in vain costs little.
            if self._is_clean(_tasks(plan, failed, source)) and (other := self._from_source(plan, source)).is_clean:
                return other
        return first

    def _from_source(self, plan: Plan, source: int) -> Result:
        tasks = _tasks(plan, plan.work, source)
        self._translator.prepare(tasks)
        return Result(plan, source, {task.image: self._translator.result(task) for task in tasks})

    def _is_clean(self, tasks: list[Task]) -> bool:
        return all(self._translator.result(task).is_clean for task in tasks)

    def _refuse_if_incomplete(self, input_name: str, results: list[Result]) -> None:
        refusals = [(result.plan.file, refusal) for result in results for refusal in result.refusals]
        has_output = any(result.new_images for result in results)
        if refusals and not (self.options.partial and has_output):
            file, first = refusals[0]
            others = f", and {counted(len(refusals) - 1, 'more refusal')}" if len(refusals) > 1 else ""
            way_out = "; --partial ports the rest" if has_output else ""
            with _naming_member(input_name, file):
                raise Refused(first.reason, f"{first.detail}{others}; nothing was written{way_out}")
        # A file with nothing to port from never ran on the source cards either. It matters only if no other runs.
        plans = [result.plan for result in results]
        served = {each.target for each in plans if each.status in (Status.NATIVE, Status.PTX)}
        for each in plans:
            if each.status == Status.UNSUPPORTED and each.reason and each.target not in served and not has_output:
                with _naming_member(input_name, each.file):
                    raise Refused(each.reason, each.detail)


def _tasks(plan: Plan, supports: list[Support], source: int) -> list[Task]:
    return [Task(image, plan.target) for support in supports for image in support.images(source)]


def _naming_member(input_name: str, file: GpuFile) -> AbstractContextManager[None]:
    return nullcontext() if file.name == input_name else naming(file.name)
