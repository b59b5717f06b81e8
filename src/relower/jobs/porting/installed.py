"""Port a package where it is installed, or files where they lie, and undo that."""

from collections.abc import Callable
from pathlib import Path

from relower.errors import BadInput, Refused
from relower.jobs.environment.finders import Origin, Package, loose_files, packages_in
from relower.jobs.environment.packages import Environment, in_package
from relower.jobs.environment.transaction import locked
from relower.jobs.environment.upkeep import Changes, open_changes, state_folders
from relower.jobs.names import command_line, naming, undo_command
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
    _claim_report(report, environment.packages)
    return _port_each(names, environment.package, python, options, progress, report)


def port_in_place(paths: list[Path], options: Options, progress: Progress, report: Path | None) -> Report:
    _claim_report(report, lambda: [loose_files(path) for path in paths if path.exists()])
    return _port_each(list(map(str, paths)), _unlisted, None, options, progress, report)


def undo_port(name: str, python: str | None, progress: Progress) -> list[Path]:
    """Returns the files that were restored."""
    environment = Environment.of(python)
    with naming(name):
        return _undo(environment.package(name), progress)


def undo_in_place(path: Path, progress: Progress) -> list[Path]:
    with naming(str(path)):
        return _undo(loose_files(path), progress)


def enter_port(name: str, package: Package, changes: Changes, porter: Porter, python: str | None) -> list[Path]:
    """Returns the files that the changes, once they are made, replace."""
    files = in_package(package, list(filter(porter.options.includes, package.files())), porter.options.limits)
    plans = porter.plan(name, files)
    due = {package.root / plan.file.name for plan in plans if plan.status == FileStatus.PORTED}
    if due:
        homes = {package.state.parent, package.info} if package.record.is_file() else set()
        for folder in {*homes, *(path.parent for path in due)}:
            require_room(folder, sum(path.stat().st_size for path in due))
    porter.hash_inputs(dict.fromkeys(package.root / plan.file.name for plan in plans))
    if not plans:
        porter.record_nothing(name)
    try:
        rewrites = porter.carry_out(name, plans)
    except Refused as refusal:
        if changes.exist and any(plan.detail == LOST_SOURCES for plan in plans):
            way_back = _way_back(name, package, python)
            raise Refused(refusal.reason, f"{refusal.detail}; restore it with: {way_back}") from None
        raise
    for rewrite in rewrites:
        changes.replace(rewrite.name, rewrite.content)
    return [package.root / rewrite.name for rewrite in rewrites]


def _port_each(
    names: list[str],
    find: Callable[[str], Package],
    python: str | None,
    options: Options,
    progress: Progress,
    report: Path | None,
) -> Report:
    with porter_for(options, progress, None) as porter:
        for name in names:
            with porter.recording_errors(name):
                package = find(name)
                with locked(package.info.parent, progress):
                    _port_package(name, package, porter, progress, python)
    save_report(porter.report, report)
    return porter.report


def _port_package(name: str, package: Package, porter: Porter, progress: Progress, python: str | None) -> None:
    changes = open_changes(name, package, progress)
    outputs = enter_port(name, package, changes, porter, python)
    try:
        changes.commit()
    except BaseException:
        if changes.exist:
            progress.say(f"{name} may be ported in part. Port it again, or go back: {_way_back(name, package, python)}")
        raise
    porter.record_outputs(outputs)


def _undo(package: Package, progress: Progress) -> list[Path]:
    with locked(package.info.parent, progress):
        transactions = Changes(package).transactions
        for transaction in transactions[1:]:  # a refusal comes before the first change
            transaction.require_unchanged()
        return [path for transaction in transactions for path in transaction.undo()]


def _way_back(name: str, package: Package, python: str | None) -> str:
    return undo_command(name, python, is_path=package.origin == Origin.LOOSE)


def _unlisted(path: str) -> Package:
    """A file that a RECORD lists is ported with its package, so that the RECORD stays true."""
    loose = loose_files(Path(path))
    files = {loose.root / name for name in loose.files()}
    sites = {folder for file in files for folder in file.parents if folder.name in ("site-packages", "dist-packages")}
    for package in (package for site in sorted(sites) for package in packages_in(site)):
        if package.record.is_file() and any(package.root / name in files for name in package.files()):
            command = command_line("relower", "port", "--installed", package.name)
            raise BadInput(f"it holds files of {package.name}; in that environment, use: {command}")
    return loose


def _claim_report(report: Path | None, packages: Callable[[], list[Package]]) -> None:
    """The packages' files and their undo records are the inputs."""
    known = packages() if report and report.is_file() else []
    files = [
        each.root / name for each in known for name in each.files() if each.owns(name) or not name.endswith(".json")
    ]
    records = [path for each in known for state in state_folders(each) for path in state.glob("*")]
    claim_outputs(report, inputs=files + records)
