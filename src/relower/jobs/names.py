"""Names as the user should see them."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pycxxfilt

from relower.errors import BadInput, Refused


def demangled(name: str) -> str:
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def shortened(name: str, most: int = 100) -> str:
    """A template's name can fill a screen."""
    return name if len(name) <= most else name[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def command_line(*words: str) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def undo_command(package: str, python: str | None) -> str:
    return command_line("relower", "undo", package, *(["--python", python] if python else []))


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put a file's name in front of the errors that concern it."""
    try:
        yield
    except BadInput as error:
        raise type(error)(f"{file}: {error}") from error
    except Refused as error:
        raise Refused(error.reason, f"{file}: {error.detail}") from error
