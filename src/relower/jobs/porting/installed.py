"""Port a package where it is installed, and undo that."""

from pathlib import Path

from relower.jobs.environment.finders import Package
from relower.jobs.environment.packages import Environment, in_package
from relower.jobs.environment.transaction import locked
from relower.jobs.environment.upkeep import transaction_of
from relower.jobs.names import naming
from relower.jobs.outputs import require_room
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report, check_report_path, save_report
from relower.jobs.progress import Progress
from relower.jobs.survey.plan import FileStatus


def port_installed(
    names: list[str], python: str | None, options: Options, progress: Progress, report: Path | None
) -> Report:
    environment = Environment.of(python)
    check_report_path(report)
    with porter_for(options, progress, None) as porter:
        for name in names:
            with porter.recording_errors(name):
                package = environment.package(name)
                with locked(package.info.parent, progress):
                    _port_package(name, package, porter)
    save_report(porter.report, report)
    return porter.report


def undo_port(name: str, python: str | None, progress: Progress) -> list[Path]:
    """Returns the files that were restored."""
    environment = Environment.of(python)
    with naming(name):
        package = environment.package(name)
        with locked(package.info.parent, progress):
            return transaction_of(package).undo()


def _port_package(name: str, package: Package, porter: Porter) -> None:
    transaction = transaction_of(package)
    transaction.require_unchanged()
    files = in_package(package, list(filter(porter.options.includes, package.files())), porter.options.limits)
    plans = porter.plan(name, files)
    due = {package.root / plan.file.name for plan in plans if plan.status == FileStatus.PORTED}
    if due:
        for folder in {package.root, package.info, *(path.parent for path in due)}:
            require_room(folder, sum(path.stat().st_size for path in due))
    if not plans:
        porter.record_nothing(name)
    rewrites = porter.carry_out(name, plans)
    if rewrites or transaction.exists:
        for rewrite in rewrites:
            transaction.replace(rewrite.name, rewrite.content)
        transaction.commit()
        porter.report.outputs += [package.root / rewrite.name for rewrite in rewrites]
