"""Commands: arguments in, text out.

Each is a module here with a function `command`. It imports its job inside that function, so that `--help` is quick.
"""

import atexit
import gc
import os
from importlib import import_module
from typing import Annotated

import typer

import relower
from relower.cli.exits import with_exit_codes
from relower.cli.terminal import say
from relower.interrupts import run_interruptibly

COMMANDS: list[str] = [
    # In the order that --help lists them.
    "doctor",
    "fix",
    "port",
    "undo",
    "explain",
    "check",
    "emulate",
    "selftest",
    "compile",
    "run",
]

# Loading Numba makes many objects that live to the end. A short run should not keep searching them for cycles.
GARBAGE_THRESHOLD = 200_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for name in COMMANDS:
    app.command(name)(with_exit_codes(import_module(f"{__name__}.{name}").command))


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"relower {relower.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Lower machine code onto hardware it was not built for."""


def main() -> None:
    run_interruptibly(start)


def start() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin, and then be forked
    gc.set_threshold(GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)
    app(prog_name="relower")
