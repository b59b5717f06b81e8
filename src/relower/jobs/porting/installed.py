"""Port a package where it is installed, and undo that."""

from pathlib import Path

from relower.errors import Refused
from relower.jobs.environment.finders import Package
from relower.jobs.environment.packages import Environment, in_package
from relower.jobs.environment.transaction import locked
from relower.jobs.environment.upkeep import transaction_of
from relower.jobs.names import naming, undo_command
from relower.jobs.outputs import claim_outputs, require_room
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import Porter, porter_for
from relower.jobs.porting.report import Report, save_report
from relower.jobs.progress import Progress
from relower.jobs.survey.plan import LOST_SOURCES, FileStatus


def port_installed(
    names: list[str], python: str | None, options: Options, progress: Progress, report: Path | None
) -> Report:
    environment = Environment.of(python)
    _claim_report(report, environment)
    with porter_for(options, progress, None) as porter:
        for name in names:
            with porter.recording_errors(name):
                package = environment.package(name)
                with locked(package.info.parent, progress):
                    _port_package(name, package, porter, progress, python)
    save_report(porter.report, report)
    return porter.report


def undo_port(name: str, python: str | None, progress: Progress) -> list[Path]:
    """Returns the files that were restored."""
    environment = Environment.of(python)
    with naming(name):
        package = environment.package(name)
        with locked(package.info.parent, progress):
            return transaction_of(package).undo()


def _claim_report(report: Path | None, environment: Environment) -> None:
    """The environment's files and its undo records are the inputs."""
    packages = environment.packages() if report and report.is_file() else []
    files = [path for each in packages for path in (*map(each.root.joinpath, each.files()), *each.state.glob("*"))]
    claim_outputs(report, inputs=files)


def _port_package(name: str, package: Package, porter: Porter, progress: Progress, python: str | None) -> None:
    transaction = transaction_of(package)
    if aside := transaction.set_aside_if_outdated():
        progress.say(
            f"{name} was reinstalled since it was ported. Its old backups are now in {aside}: remove it at will."
        )
    transaction.require_unchanged()
    files = in_package(package, list(filter(porter.options.includes, package.files())), porter.options.limits)
    plans = porter.plan(name, files)
    due = {package.root / plan.file.name for plan in plans if plan.status == FileStatus.PORTED}
    if due:
        for folder in {package.root, package.info, *(path.parent for path in due)}:
            require_room(folder, sum(path.stat().st_size for path in due))
    if not plans:
        porter.record_nothing(name)
    try:
        rewrites = porter.carry_out(name, plans)
    except Refused as refusal:
        if transaction.exists and any(plan.detail == LOST_SOURCES for plan in plans):
            raise Refused(refusal.reason, f"{refusal.detail}; restore it with: {undo_command(name, python)}") from None
        raise
    if rewrites or transaction.exists:
        for rewrite in rewrites:
            transaction.replace(rewrite.name, rewrite.content)
        try:
            transaction.commit()
        except BaseException:
            if transaction.exists:
                progress.say(f"{name} may be ported in part. Port it again, or go back: {undo_command(name, python)}")
            raise
        porter.report.outputs += [package.root / rewrite.name for rewrite in rewrites]
