"""Port a package where it is installed, and undo that."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from relower.jobs.environment.journal import Journal
from relower.jobs.environment.packages import Environment, Package, in_package
from relower.jobs.names import naming
from relower.jobs.outputs import require_room
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report, check_report_path, save_report
from relower.jobs.progress import Progress
from relower.jobs.survey.plan import Status


def port_installed(
    names: list[str], python: str | None, options: Options, progress: Progress, report: Path | None
) -> Report:
    environment = Environment.of(python)
    check_report_path(report)
    with porter_for(options, progress, None) as porter:
        for name in names:
            with porter.recording_errors(name):
                package = environment.package(name)
                with _locked(package, progress):
                    _port_package(name, package, porter)
    save_report(porter.report, report)
    return porter.report


def undo_port(name: str, python: str | None, progress: Progress) -> list[Path]:
    """Returns the files that were restored."""
    environment = Environment.of(python)
    with naming(name):
        package = environment.package(name)
        with _locked(package, progress):
            return Journal(package).undo()


def _port_package(name: str, package: Package, porter: Porter) -> None:
    journal = Journal(package)
    journal.require_unchanged()
    files = in_package(package, list(filter(porter.options.includes, package.files())), porter.options.limits)
    plans = porter.plan(name, files)
    due = {package.site / plan.file.name for plan in plans if plan.status == Status.PORTED}
    if due:
        for folder in {package.site, package.info, *(path.parent for path in due)}:
            require_room(folder, sum(path.stat().st_size for path in due))
    if not plans:
        porter.record_nothing(name)
    rewrites = porter.carry_out(name, plans)
    if rewrites or journal.exists:
        journal.replace({rewrite.name: rewrite.content for rewrite in rewrites})
        porter.report.outputs += [package.site / rewrite.name for rewrite in rewrites]


@contextmanager
def _locked(package: Package, progress: Progress) -> Iterator[None]:
    """The lock lives outside the environment, which an undo leaves exactly as it was."""
    key = hashlib.sha256(os.fsencode(package.info.resolve())).hexdigest()[:32]
    lock = FileLock(user_cache_path("relower") / "locks" / key)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say(f"Waiting for another relower to finish with {package.name}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
