"""relower check"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.cli.arguments import Limits, parse_limits
from relower.cli.exits import ExitCode
from relower.cli.terminal import say
from relower.errors import BadInput

if TYPE_CHECKING:
    from relower.jobs.checking import CheckReport

_MOST_LISTED = 20


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[ORIGINAL] PORTED", help="Wheels, libraries, fatbins, cubins, or folders of them."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print every function's verdict as JSON.")] = False,
    limits: Limits = None,
) -> None:
    """Check machine code for timing hazards, and a port against its original.

    `relower port` runs these checks itself. They need only the files, and no GPU.

    Examples:

    `relower check kernels.sm_120.cubin`

    `relower check libfaiss.so relowered/libfaiss.so --json`
    """
    from relower.containers import limits as limit
    from relower.jobs.checking import check_paths

    if len(files) > 2:
        raise BadInput("give one file to check, or an original and its port; see `relower check --help`")
    original = files[0] if len(files) == 2 else None
    report = check_paths(files[-1], original, limit.Limits().changed(parse_limits(limits)))
    if as_json:
        typer.echo(report.to_json(), nl=False)
    else:
        _show(report, "hazards and equivalence" if original else "hazards")
    if any(each.verdict.findings for each in report.functions):
        raise typer.Exit(ExitCode.REFUSED)


def _show(report: "CheckReport", checks: str) -> None:
    from relower.jobs.names import counted, demangled, shortened

    faulty = report.having("failed") + report.having("not-checkable")
    for each in faulty[:_MOST_LISTED]:
        say(f"{each.file}, sm_{each.sm}: {shortened(demangled(each.verdict.name))}", style="bold")
        for finding in each.verdict.findings:
            say(f"  {finding}")
    if len(faulty) > _MOST_LISTED:
        say(f"and {len(faulty) - _MOST_LISTED:,} more; --json lists them")
    instructions = sum(each.verdict.instructions for each in report.functions)
    words = {"failed": "failed", "not-checkable": "could not be checked", "trap": "refused by the port"}
    outcomes = [f"{len(report.having('passed')):,} passed"]
    outcomes += [f"{count:,} {word}" for status, word in words.items() if (count := len(report.having(status)))]
    scope = f"{counted(len(report.functions), 'function')} ({counted(instructions, 'instruction')})"
    say(f"Checked {scope} for {checks}: {', '.join(outcomes)}.", style="red" if faulty else "green")
