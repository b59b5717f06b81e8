"""relower doctor"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.arch import parse_target
from relower.cli.arguments import Limits, Python, Targets, parse_limits
from relower.cli.exits import ExitCode, fail
from relower.cli.terminal import say, warn

if TYPE_CHECKING:
    from relower.jobs.diagnosis.doctor import Diagnosis
    from relower.jobs.diagnosis.verdicts import Finding

_HEADINGS = {
    "portable": ("can be ported", "yellow"),
    "cannot-help": ("cannot be helped", "red"),
    "ptx": ("runs through PTX", "green"),
    "native": ("runs natively", "green"),
}


def command(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="INPUT", help="Files or folders to read instead of an environment."),
    ] = None,
    python: Python = None,
    to: Targets = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 while `fix` has work left, or kernels cannot load.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False,
    limits: Limits = None,
) -> None:
    """Find the packages that have no code for your GPU.

    Run it when you see "no kernel image is available". It says what can be done, and changes nothing.

    Examples:

    `relower doctor`

    `relower doctor --python .venv/bin/python --to sm_120`

    `relower doctor --check --to 5090 --to h100`

    `relower doctor wheelhouse --to sm_90 --json`
    """
    from relower.jobs.diagnosis.doctor import doctor
    from relower.jobs.names import counted

    diagnosis = doctor(inputs or (), to, python=python, limits=parse_limits(limits))
    if as_json:
        typer.echo(diagnosis.to_json(), nl=False)
    elif diagnosis.packages or not diagnosis.errors:
        _show(diagnosis.python, diagnosis.target, diagnosis.packages)
        for card in (card for card in diagnosis.other_cards if card.packages):
            say()
            _show(diagnosis.python, card.target, card.packages)
        _show_the_rest(diagnosis, check)
    for error in diagnosis.errors:
        warn(f"relower: {error}", style="red")
    if diagnosis.errors:
        raise typer.Exit(ExitCode.BAD_INPUT)
    if check and diagnosis.problems:
        fail(ExitCode.REFUSED, f"the check found {counted(len(diagnosis.problems), 'problem')}")


def _show_the_rest(diagnosis: "Diagnosis", check: bool) -> None:
    lists = {"Notes:": diagnosis.notes, "What fails the check:": diagnosis.problems if check else []}
    for heading, lines in lists.items():
        if lines:
            say()
            say(heading, style="bold")
            for line in lines:
                say(f"  {line}")
    if diagnosis.command:
        say()
        say("One command does all that relower can do for this environment:")
        say(f"  $ {diagnosis.command}", style="bold")


def _show(python: str | None, target: str, findings: list["Finding"]) -> None:
    where = f" in the environment of {python}" if python else ""
    say(f"GPU code{where}, for {target}:" if findings else f"No CUDA machine code found{where}.")
    for finding in sorted(findings, key=lambda finding: list(_HEADINGS).index(finding.verdict)):
        heading, colour = _HEADINGS[finding.verdict]
        if finding.traps and colour == "green":
            heading, colour = "runs in part", "yellow"
        if finding.verdict == "cannot-help" and finding.command:
            heading, colour = "needs an upgrade", "yellow"
        version = f" {finding.version}" if python else ""
        say()
        say(f"{finding.name}{version}: {heading}", style=f"bold {colour}")
        say(f"  {finding.detail}")
        for note in finding.notes:
            say(f"  note: {note}")
        if finding.nvidia_libraries:
            names, cure = (
                ", ".join(finding.nvidia_libraries),
                f"for CUDA {parse_target(target).card.first_cuda} or later",
            )
            say(f"  note: NVIDIA's own libraries must support the card too: {names}; use releases {cure}")
        if finding.command:
            say(f"  $ {finding.command}", style="bold")
    if any(finding.verdict == "portable" for finding in findings):
        say()
        say("Where a newer release of a package supports the card, upgrading is better than porting.")
