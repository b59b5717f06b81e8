"""Options that several commands share."""

from typing import Annotated

import typer

from relower.arch import TARGETS
from relower.errors import BadInput


def _target_names() -> list[str]:
    return [target.name for target in TARGETS]


_CARDS = ", ".join(f"{each.name} ({each.card.name})" for each in TARGETS) + ". Default: this machine's GPU."
TARGET_NAMES = ", ".join(_target_names())

Target = Annotated[str | None, typer.Option("--to", metavar="ARCH", autocompletion=_target_names, help=_CARDS)]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--to",
        metavar="ARCH",
        autocompletion=lambda: [*_target_names(), "all"],
        help=f"{_CARDS} Repeatable; `all` is every card that the processor can meet.",
    ),
]
Safe = Annotated[bool, typer.Option("--safe", help="Plainly safe timing: slower code, to find a fault.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Needed where there is no terminal.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Worker processes. Default: one a core.")
]
Python = Annotated[
    str | None,
    typer.Option("--python", metavar="EXE", help="The environment's Python. Default: the active environment's."),
]
Limits = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="NAME=N", help="Change a limit on the size of inputs; the error names it."),
]


def parse_limits(texts: list[str] | None) -> dict[str, int]:
    try:
        return {name: int(value) for name, value in (text.split("=") for text in texts or [])}
    except ValueError as error:
        raise BadInput("--limit takes a name and a whole number, such as members=1000000") from error
