"""relower doctor"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.cli.arguments import Limits, Python, Target, parse_limits
from relower.cli.exits import ExitCode
from relower.cli.terminal import say, warn

if TYPE_CHECKING:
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
    to: Target = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False,
    limits: Limits = None,
) -> None:
    """Find the packages that have no code for your GPU.

    Run it when you see "no kernel image is available". It says what can be done, and changes nothing.

    Examples:

    `relower doctor`

    `relower doctor --python .venv/bin/python --to sm_120`

    `relower doctor wheelhouse --to sm_90 --json`
    """
    from relower.jobs.diagnosis.doctor import doctor

    diagnosis = doctor(inputs or (), to, python=python, limits=parse_limits(limits))
    if as_json:
        typer.echo(diagnosis.to_json(), nl=False)
    elif diagnosis.packages or not diagnosis.errors:
        _show(diagnosis.python, diagnosis.target, diagnosis.packages)
        for card in (card for card in diagnosis.other_cards if card.packages):
            say()
            _show(diagnosis.python, card.target, card.packages)
    for error in diagnosis.errors:
        warn(f"relower: {error}", style="red")
    if diagnosis.errors:
        raise typer.Exit(ExitCode.BAD_INPUT)


def _show(python: str | None, target: str, findings: list["Finding"]) -> None:
    where = f" in the environment of {python}" if python else ""
    say(f"GPU code{where}, for {target}:" if findings else f"No CUDA machine code found{where}.")
    for finding in sorted(findings, key=lambda finding: list(_HEADINGS).index(finding.verdict)):
        heading, colour = _HEADINGS[finding.verdict]
        if finding.traps and colour == "green":
            heading, colour = "runs in part", "yellow"
        version = f" {finding.version}" if python else ""
        say()
        say(f"{finding.name}{version}: {heading}", style=f"bold {colour}")
        say(f"  {finding.detail}")
        for note in finding.notes:
            say(f"  note: {note}")
        if finding.nvidia_libraries:
            say(f"  note: NVIDIA's own libraries must support the card too: {', '.join(finding.nvidia_libraries)}")
        if finding.command:
            say(f"  $ {finding.command}", style="bold")
    if any(finding.verdict == "portable" for finding in findings):
        say()
        say("Where a newer release of a package supports the card, upgrading is better than porting.")
