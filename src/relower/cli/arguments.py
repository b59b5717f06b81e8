"""Options that several commands share."""

from typing import Annotated

import typer

from relower.errors import BadInput
from relower.sass.targets import TARGETS


def _target_names() -> list[str]:
    return [target.name for target in TARGETS]


_CARDS = "sm_120 (RTX 50), sm_121 (DGX Spark) or sm_90 (H100). Default: this machine's GPU."

Target = Annotated[str | None, typer.Option("--to", metavar="ARCH", autocompletion=_target_names, help=_CARDS)]
Targets = Annotated[
    list[str] | None, typer.Option("--to", metavar="ARCH", autocompletion=_target_names, help=f"{_CARDS} Repeatable.")
]
Safe = Annotated[bool, typer.Option("--safe", help="Plainly safe timing: slower code, to find a fault.")]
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
