"""Results go to standard output, progress and errors to standard error. What is printed is never markup."""

import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from relower.errors import BadInput, RelowerError

if TYPE_CHECKING:
    from rich.console import Console

_is_stdout_taken = False


def keep_stdout_for(*outputs: Path | None) -> None:
    """If one of them is standard output, all that is said goes to standard error."""
    from relower.jobs.outputs import descriptor_of

    keep_stdout(any(output and descriptor_of(output) == 1 for output in outputs))


def keep_stdout(is_taken: bool) -> None:
    global _is_stdout_taken
    _is_stdout_taken = is_taken


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str, unasked: str) -> None:
    """Returns only on a yes. `unasked` is the command that does not ask."""
    if not can_ask():
        raise BadInput(f"there is no terminal to ask on, so nothing was changed; use: {unasked}")
    say()
    console(True).print(f"{question} [y/N] ", end="", markup=False)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise RelowerError("nothing was changed")


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a file or kernel name may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str = "", *, style: str = "") -> None:
    say_parts((line, style))


def warn(line: str, *, style: str = "") -> None:
    say_parts((line, style), stderr=True)


def say_parts(*parts: tuple[str, str], stderr: bool = False) -> None:
    """One line, from texts and their styles."""
    from rich.text import Text

    stderr = stderr or _is_stdout_taken
    encoding = console(stderr).encoding
    encodable = (
        (printable(text).encode(encoding, "backslashreplace").decode(encoding), style) for text, style in parts
    )
    console(stderr).print(Text.assemble(*encodable))


@cache
def console(stderr: bool) -> "Console":
    from rich.console import Console  # here, so that --help does not wait for it

    return Console(soft_wrap=True, stderr=stderr)
