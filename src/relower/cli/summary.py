"""How a port ends: what was ported, what was refused and why, how to use the result, and how far to trust it."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

from relower.arch import parse_target
from relower.cli.terminal import say, warn
from relower.jobs.failures import one_line
from relower.jobs.names import as_argument, command_line, counted, shortened, undo_command
from relower.jobs.porting.report import FileResult, KernelResult, Report
from relower.jobs.survey.plan import FileStatus

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_MOST_LISTED = 5


def summarize(report: Report, *, in_place: bool, python: str | None, by_path: bool = False) -> None:
    failed = {name for name, _ in report.errors}
    kernels, functions = (_grouped(rows, lambda row: row.input) for rows in (report.kernels, report.functions))
    for name, files in _grouped(report.files, lambda file: file.input).items():
        if name not in failed or name in kernels or len(files) > len(report.targets):
            say(name, style="bold")
            _ported(files, kernels.get(name, []), was_written=name not in failed)
            _refused(kernels.get(name, []) + functions.get(name, []), was_written=name not in failed)
            _other_files(files)
    if report.outputs:
        changed = [file for file in report.files if file.status == FileStatus.PORTED and file.input not in failed]
        say()
        if in_place:
            _how_to_undo(report, changed, python, by_path)
        else:
            _how_to_install(report.outputs)
        _cautions(report, list(dict.fromkeys(file.target for file in changed)))
    for _, error in report.errors:
        warn(f"relower: {one_line(error)}", style="red")


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _ported(files: list[FileResult], kernels: list[KernelResult], was_written: bool) -> None:
    for target, tried in _grouped((file for file in files if file.source), lambda file: file.target).items():
        rows = [kernel for kernel in kernels if kernel.target == target]
        ported = [kernel for kernel in rows if kernel.status == "ported"]
        sources = " and ".join(sorted({each.source for each in rows} or {str(file.source) for file in tried}))
        line = (
            f"  {target}: {'ported' if was_written else 'could port'} {len(ported):,} of {counted(len(rows), 'kernel')}"
        )
        line += f" in {counted(len(tried), 'file')}, from {sources}"
        if stubs := sum(kernel.stub for kernel in rows):
            line += f" ({sum(not kernel.stub for kernel in ported):,} of {len(rows) - stubs:,} without empty stubs)"
        say(line, style="green" if len(ported) == len(rows) else "yellow")
        if retried := sum(bool(kernel.retried) for kernel in rows):
            say(f"  {target}: {retried:,} with the safe lowering, as the tuned one was refused; --report says why")


def _refused(kernels: list[KernelResult], was_written: bool) -> None:
    refused = _grouped((kernel for kernel in kernels if kernel.reason), lambda kernel: (kernel.target, kernel.reason))
    for (target, reason), rows in sorted(refused.items(), key=lambda item: (item[0][0], -len(item[1]))):
        say(f"  {target}: {len(rows):,} refused, {reason}", style="yellow")
        for kernel in rows[:_MOST_LISTED]:
            say(f"    {shortened(kernel.demangled)}: {kernel.detail}")
        if len(rows) > _MOST_LISTED:
            say(f"    and {len(rows) - _MOST_LISTED:,} more; --report lists them")
    if refused and was_written:
        say("  A refused kernel fails with a CUDA error when it is launched, unless it ran before.", style="yellow")


def _other_files(files: list[FileResult]) -> None:
    """Files of which the same is said share a line."""
    remarks: dict[str, dict[str, None]] = defaultdict(dict)
    for file in files:
        opening = (
            "left alone" if file.source is None and file.status != FileStatus.REFUSED else f"refused, {file.reason}"
        )
        for remark in [f"{opening}: {file.detail}"] * bool(file.detail) + [
            f"warning: {each}" for each in file.warnings
        ]:
            remarks[remark][file.file] = None
    for remark, names in remarks.items():
        say(f"  {remark}", style="" if remark.startswith("left alone") else "yellow")
        inside = [name for name in names if name != files[0].input]
        for name in inside[:_MOST_LISTED]:
            say(f"    {name}")
        if len(inside) > _MOST_LISTED:
            say(f"    and {len(inside) - _MOST_LISTED:,} more; --report lists them")


def _how_to_install(outputs: list[Path]) -> None:
    for path in outputs:
        say(f"Wrote {path}")
    wheels = [as_argument(str(path)) for path in outputs if path.suffix == ".whl"]
    if wheels:
        say("Install with: " + command_line("pip", "install", "--force-reinstall", "--no-deps", *wheels))
    packages = [os.path.abspath(path) for path in outputs if path.suffix == ".conda"]
    if packages:
        say("Install with: " + command_line("conda", "install", "--force-reinstall", *packages))
    if len(wheels) + len(packages) < len(outputs):
        say("Use each ported file in place of its original, and restart the programs that have it loaded.")


def _how_to_undo(report: Report, changed: list[FileResult], python: str | None, by_path: bool) -> None:
    say(f"Replaced {counted(len(report.outputs), 'file')} in place. Restart the programs that have them loaded.")
    say(f"{'Rebuilding' if by_path else 'Reinstalling or syncing the package'} brings the old files back.")
    for name in dict.fromkeys(file.input for file in changed):
        say("Undo with: " + undo_command(name, python, is_path=by_path))


def _cautions(report: Report, targets: list[str]) -> None:
    if report.nvidia_libraries:
        say(f"NVIDIA's own libraries must support the card too: {', '.join(report.nvidia_libraries)}.")
    caution_if_untried(targets)


def caution_if_untried(targets: list[str]) -> None:
    if untried := [target for target in targets if not parse_target(target).card.has_run_on_hardware]:
        say(
            f"Code that relower writes for {' and '.join(untried)} has never been run on real hardware. "
            "Compare your results with those of a supported card.",
            style="yellow",
        )
