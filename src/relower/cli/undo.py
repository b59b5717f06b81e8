"""relower undo"""

from pathlib import Path
from typing import Annotated

import typer

from relower.cli.arguments import Python, Yes
from relower.cli.exits import exit_code
from relower.cli.terminal import confirm, say, warn
from relower.errors import BadInput

_RESTART = "Restart the programs that have them loaded."


def command(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A package that was ported in place.")] = None,
    python: Python = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Undo every fix and every port in the environment. It needs no network.")
    ] = False,
    in_place: Annotated[
        Path | None,
        typer.Option("--in-place", metavar="PATH", help="A file or folder that was ported with --in-place."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Restore what was changed in place, byte for byte.

    Examples:

    `relower undo --all`

    `relower undo faiss-gpu-cu11 --python .venv/bin/python`
    """
    from relower.cli.progress import shown_progress
    from relower.jobs.names import command_for, counted
    from relower.jobs.porting.installed import undo_in_place, undo_port

    if [name is not None, everything, in_place is not None].count(True) != 1 or (in_place and python):
        raise BadInput("give a package's name, --all, or --in-place PATH without --python; see `relower undo --help`")
    if everything:
        return _undo_all(python, yes)
    with shown_progress() as progress:
        restored = undo_in_place(in_place, progress) if in_place else undo_port(str(name), python, progress)
    if restored:
        say(f"Restored {counted(len(restored), 'file')} of {in_place or name}. {_RESTART}")
    else:
        say(f"{in_place or name} has no ported files, so there is nothing to undo.")
        if name and name.lower().startswith("nvidia"):
            say(f"NVIDIA's wheels go back together, with: {command_for(python, 'undo', '--all')}")


def _undo_all(python: str | None, yes: bool) -> None:
    from relower.cli.progress import PlainProgress, shown_progress
    from relower.jobs.environment.packages import Environment
    from relower.jobs.environment.workplace import Workplace
    from relower.jobs.failures import one_line
    from relower.jobs.fixing.undoing import changed_packages, locked_whole, undo_all
    from relower.jobs.names import command_for, counted

    environment = Environment.of(python)
    with locked_whole(environment, PlainProgress()):
        if not (names := changed_packages(environment)) and not Workplace(environment).exists:
            return say(f"relower has changed nothing in the environment of {environment.python}.")
        if not yes:
            say(f"To restore in the environment of {environment.python}: {', '.join(names) or 'an unfinished fix'}")
            confirm("Go ahead?", command_for(python, "undo", "--all", "--yes"))
        with shown_progress() as progress:
            undone = undo_all(environment, progress)
    files, packages = counted(sum(undone.restored.values()), "file"), counted(len(undone.restored), "package")
    say(f"Restored {files} of {packages}. {_RESTART}")
    for error in undone.errors:
        warn(f"relower: {one_line(error)}", style="red")
    if undone.errors:
        raise typer.Exit(max(map(exit_code, undone.errors)))
