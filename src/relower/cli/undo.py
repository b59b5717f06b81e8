"""relower undo"""

from typing import Annotated

import typer

from relower.cli.arguments import Python
from relower.cli.terminal import say


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A package that was ported with --installed.")],
    python: Python = None,
) -> None:
    """Restore a package that was ported in place, byte for byte.

    Example:

    `relower undo faiss-gpu-cu11 --python .venv/bin/python`
    """
    from relower.cli.progress import shown_progress
    from relower.jobs.names import counted
    from relower.jobs.porting.installed import undo_port

    with shown_progress() as progress:
        restored = undo_port(name, python, progress)
    if restored:
        say(f"Restored {counted(len(restored), 'file')} of {name}. Restart the programs that have them loaded.")
    else:
        say(f"{name} has no ported files, so there is nothing to undo.")
