"""Port files and folders into an output folder."""

import os
from contextlib import closing
from pathlib import Path

from relower.arch import Target
from relower.containers.kinds import Kind
from relower.containers.span import Spool, chunks, length
from relower.containers.wheel import Wheel
from relower.errors import BadInput
from relower.jobs.outputs import blaming, nearest_folder, require_room, whole_file
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report, check_report_path, save_report
from relower.jobs.progress import Progress
from relower.jobs.survey.gpu_files import GpuFile, in_wheel
from relower.jobs.survey.inputs import Input, expand
from relower.jobs.survey.plan import FileStatus, Plan


def port_paths(paths: list[Path], out: Path, options: Options, progress: Progress, report: Path | None) -> Report:
    if not nearest_folder(out).is_dir():
        raise BadInput(f"{nearest_folder(out)}: the output must be a folder, and this is a file")
    check_report_path(report)
    with porter_for(options, progress, nearest_folder(out)) as porter:
        inputs: dict[Path, list[Input]] = {}
        for path in paths:
            with porter.recording_errors(str(path)):
                inputs[path] = expand(path, skip=out)
        job = _Job(porter, out, progress, [each for found in inputs.values() for each in found])
        if report and job.is_input(report) and (report in paths or report.suffix != ".json"):
            raise BadInput(f"{report}: the report would replace an input")
        for path, found in inputs.items():
            job.port_all(path, found)
    save_report(porter.report, report)
    return porter.report


class _Job:
    def __init__(self, porter: Porter, out: Path, progress: Progress, inputs: list[Input]) -> None:
        self._porter, self._out, self._progress = porter, out, progress
        self._options, self._report = porter.options, porter.report
        self._inputs = {_identity(each.path) for each in inputs}

    def is_input(self, path: Path) -> bool:
        return path.exists() and _identity(path) in self._inputs

    def port_all(self, given: Path, inputs: list[Input]) -> None:
        before = len(self._report.files), len(self._report.errors)
        for each in inputs:
            with self._porter.recording_errors(each.name):
                opened = each.open(self._options.limits)
                if isinstance(opened, Wheel):
                    self._port_wheel(each, opened)
                elif opened and (each.was_named or self._options.includes(each.place.as_posix())):
                    self._port_file(each, opened)
        if before == (len(self._report.files), len(self._report.errors)):
            self._porter.record_nothing(str(given))

    def _port_file(self, source: Input, file: GpuFile) -> None:
        def place(target: Target) -> Path:
            if file.binary and file.binary.kind == Kind.CUBIN:
                stem = source.place.name.removesuffix(".cubin")
                return self._out / source.place.with_name(f"{stem}.{target.name}.cubin")
            return self._out / source.place

        plans = self._porter.plan(source.name, [file])
        for target in _due(plans):
            self._claim(place(target), source.path.stat().st_size)
        for rewrite in self._porter.carry_out(source.name, plans):
            path = place(rewrite.targets[0])
            require_room(path.parent, length(rewrite.content))
            with whole_file(path, like=source.path) as output:
                output.writelines(chunks(rewrite.content))
            self._report.outputs.append(path)
            if path.name == source.place.name:
                self._link(source.links, path)

    def _port_wheel(self, source: Input, wheel: Wheel) -> None:
        self._progress.begin(f"Reading {source.path.name}")
        with closing(Spool(nearest_folder(self._out))) as spool:
            files = in_wheel(wheel, spool, self._options.limits)
            plans = self._porter.plan(source.name, (file for file in files if self._options.includes(file.name)))
            name = wheel.name.ported({target.sm for target in _due(plans)})
            path = self._out / source.place.with_name(name.file_name)
            if _due(plans):
                self._claim(path, len(wheel.file))
            if rewrites := self._porter.carry_out(source.name, plans):
                self._progress.begin(f"Writing {path.name}")
                with whole_file(path) as output:
                    wheel.write(output, name, {rewrite.name: rewrite.content for rewrite in rewrites})
                self._report.outputs.append(path)

    def _claim(self, path: Path, size: int) -> None:
        if self.is_input(path):
            raise BadInput(f"its output {path} is an input; choose another folder with -o")
        if path in self._report.outputs:
            raise BadInput(f"its output {path} is another input's too; port them into separate folders")
        if os.path.lexists(path) and (path.is_dir() or not self._options.overwrite):
            raise BadInput(f"its output {path} exists; remove it, pass --overwrite, or choose another folder with -o")
        require_room(path.parent, size)

    def _link(self, places: list[Path], file: Path) -> None:
        """A library's other names, such as libx.so.1, lead to the ported file too."""
        for link in (self._out / place for place in places):
            if not os.path.lexists(link):
                with blaming(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(os.path.relpath(file, link.parent))


def _due(plans: list[Plan]) -> set[Target]:
    return {plan.target for plan in plans if plan.status == FileStatus.PORTED}


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
