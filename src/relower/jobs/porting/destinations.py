"""Port files and folders into an output folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from relower.arch import Target
from relower.containers.conda import CondaPackage
from relower.containers.kinds import Kind
from relower.containers.span import Spool, chunks, length
from relower.containers.wheel import Wheel
from relower.containers.wheel_name import WheelName
from relower.errors import BadInput
from relower.jobs.outputs import Outputs, blaming, nearest_folder, require_room, whole_file
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report, save_report
from relower.jobs.porting.rewriting import Rewrite
from relower.jobs.progress import Progress
from relower.jobs.survey.gpu_files import GpuFile, among, in_archive, kind_of
from relower.jobs.survey.inputs import Input, expand
from relower.jobs.survey.plan import FileStatus, Plan


class _FewerTargets(Exception):
    """The wheel that was begun has the wrong name."""


def port_paths(paths: list[Path], out: Path, options: Options, progress: Progress, report: Path | None) -> Report:
    if not nearest_folder(out).is_dir():
        raise BadInput(f"{nearest_folder(out)}: the output must be a folder, and this is a file")
    with porter_for(options, progress, nearest_folder(out)) as porter:
        inputs: dict[Path, list[Input]] = {}
        for path in paths:
            with porter.recording_errors(str(path)):
                inputs[path] = expand(path, skip=out)
        # An earlier run's report may lie in a folder that is ported.
        files = [each for found in inputs.values() for each in found]
        gate = Outputs(each.path for each in files if each.was_named or each.path.suffix != ".json")
        if report and os.path.realpath(report) in map(os.path.realpath, (out, *out.absolute().parents)):
            raise BadInput(f"{report}: the report needs a file name, and this is the output's folder")
        gate.claim(report)
        for path, found in inputs.items():
            _Job(porter, out, progress, gate).port_all(path, found)
    save_report(porter.report, report)
    return porter.report


class _Job:
    def __init__(self, porter: Porter, out: Path, progress: Progress, gate: Outputs) -> None:
        self._porter, self._out, self._progress, self._gate = porter, out, progress, gate
        self._options, self._report = porter.options, porter.report

    def port_all(self, given: Path, inputs: list[Input]) -> None:
        before = len(self._report.files), len(self._report.errors)
        cubins: dict[Path, GpuFile] = {}
        if len(inputs) > 1:
            with self._porter.recording_errors(str(given)):
                cubins = dict(self._new_cubins(inputs))
                self._porter.anticipate(cubins.values())
        for each in inputs:
            with self._porter.recording_errors(each.name):
                opened = cubins.pop(each.path, None) or each.open(self._options.limits)
                if isinstance(opened, Wheel):
                    self._porter.hash_inputs([each.path])
                    self._port_wheel(each, opened)
                elif isinstance(opened, CondaPackage):
                    self._port_conda_package(each, opened)
                elif opened and (each.was_named or self._options.includes(each.place.as_posix())):
                    self._porter.hash_inputs([each.path])
                    self._port_file(each, opened)
        if before == (len(self._report.files), len(self._report.errors)):
            self._porter.record_nothing(str(given))

    def _new_cubins(self, inputs: list[Input]) -> Iterator[tuple[Path, GpuFile]]:
        """The lone cubins and fatbins whose outputs are not in the way."""
        for each in inputs:
            with suppress(Exception):  # it is opened again in its turn
                if kind_of(each.path) in (Kind.CUBIN, Kind.FATBIN) and self._options.includes(each.place.as_posix()):
                    if not isinstance(file := each.open(self._options.limits), GpuFile):
                        continue
                    places = (self._place(each, file, target) for target in self._options.targets_for(()))
                    if self._options.overwrite or not any(map(os.path.lexists, places)):
                        yield each.path, file

    def _place(self, source: Input, file: GpuFile, target: Target) -> Path:
        if file.binary and file.binary.kind == Kind.CUBIN:
            stem = source.place.name.removesuffix(".cubin")
            return self._out / source.place.with_name(f"{stem}.{target.name}.cubin")
        return self._out / source.place

    def _port_file(self, source: Input, file: GpuFile) -> None:
        place = partial(self._place, source, file)
        plans = self._porter.plan(source.name, [file])
        with self._claiming({place(target) for target in _due(plans)}, source.path.stat().st_size):
            for rewrite in self._porter.carry_out(source.name, plans):
                path = place(rewrite.targets[0])
                require_room(path.parent, length(rewrite.content))
                with whole_file(path, like=source.path) as output:
                    output.writelines(chunks(rewrite.content))
                self._porter.record_outputs([path])
                if path.name == source.place.name:
                    self._link(source.links, path)

    def _port_wheel(self, source: Input, wheel: Wheel) -> None:
        def name_for(targets: set[Target]) -> WheelName:
            if self._options.only_target:  # which drops the code that an earlier port named
                targets = targets | {plan.target for plan in plans if any(each.ours for each in plan.supports)}
            sms = {target.sm for target in targets}
            return wheel.name.ported(sms, alone=self._options.only_target, keep_version=self._options.keep_version)

        self._progress.begin(f"Reading {source.path.name}")
        with closing(Spool(nearest_folder(self._out))) as spool:
            # The workers port the largest library while the others are read, and the untouched members written.
            files = among(wheel.binaries(spool, largest_first=True), spool, self._options.limits)
            plans = self._porter.plan(source.name, (file for file in files if self._options.includes(file.name)))
            plans.sort(key=lambda plan: wheel.places[plan.file.name])
            carry_out, targets = cache(partial(self._porter.carry_out, source.name, plans)), _due(plans)
            awaited = [plan.file.name for plan in plans if plan.work]
            while targets and not self._write_wheel(source, wheel, name_for(targets), awaited, targets, carry_out):
                targets = _served(carry_out())
            carry_out()

    def _write_wheel(
        self,
        source: Input,
        wheel: Wheel,
        name: WheelName,
        awaited: list[str],
        targets: set[Target],
        carry_out: Callable[[], list[Rewrite]],
    ) -> bool:
        """Returns false, and leaves nothing, if the port fails for one of the targets that the name promises."""
        path = self._out / source.place.with_name(name.file_name)
        with suppress(_FewerTargets), self._claiming({path}, len(wheel.file)):
            with whole_file(path) as output, wheel.writing(output, name, awaited) as contents:
                if _served(rewrites := carry_out()) != targets:
                    raise _FewerTargets
                self._progress.begin(f"Writing {path.name}")
                contents.update({rewrite.name: rewrite.content for rewrite in rewrites})
            self._porter.record_outputs([path])
            return True
        return False

    def _port_conda_package(self, source: Input, package: CondaPackage) -> None:
        self._progress.begin(f"Reading {source.path.name}")
        with closing(Spool(nearest_folder(self._out))) as spool:
            files, path = in_archive(package, spool, self._options.limits), self._out / source.place
            plans = self._porter.plan(source.name, (file for file in files if self._options.includes(file.name)))
            with self._claiming({path} if _due(plans) else set(), len(package.file)):
                if rewrites := self._porter.carry_out(source.name, plans):
                    self._progress.begin(f"Writing {path.name}")
                    with whole_file(path) as output:
                        package.write(output, {rewrite.name: rewrite.content for rewrite in rewrites})
                    self._report.outputs.append(path)

    @contextmanager
    def _claiming(self, paths: set[Path], size: int) -> Iterator[None]:
        """Those that the block does not write are free again for another input."""
        claimed, before = set(), len(self._report.outputs)
        try:
            for path in sorted(paths):
                self._gate.claim(path, size, overwrite=self._options.overwrite)
                claimed.add(path)
            yield
        finally:
            for path in claimed.difference(self._report.outputs[before:]):
                self._gate.release(path)

    def _link(self, places: list[Path], file: Path) -> None:
        """A library's other names, such as libx.so.1, lead to the ported file too."""
        for link in (self._out / place for place in places):
            if not os.path.lexists(link):
                with blaming(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(os.path.relpath(file, link.parent))


def _due(plans: list[Plan]) -> set[Target]:
    return {plan.target for plan in plans if plan.status == FileStatus.PORTED}


def _served(rewrites: list[Rewrite]) -> set[Target]:
    return {target for rewrite in rewrites for target in rewrite.targets}
