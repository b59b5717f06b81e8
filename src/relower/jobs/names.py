"""Names as the user should see them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pycxxfilt

from relower.containers.span import SCRATCH_PREFIX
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


def without_scratch(names: Iterable[str]) -> list[str]:
    """Of a folder's files, in order. A run that was killed may have left half of one."""
    return sorted(name for name in names if not (name.startswith(SCRATCH_PREFIX) and name.endswith(".tmp")))


def is_state_folder(name: str) -> bool:
    """Whether it holds the originals of files that were changed in place."""
    return bool(re.fullmatch(r".*\.relower(\.old\d+)?", name))


def command_line(*words: str) -> str:
    """As it must be typed into this system's shell."""
    if words[0] == "relower":
        words = (*_program(), *words[1:])
    return subprocess.list2cmdline(words) if os.name == "nt" else " ".join(map(_quoted, words))


def as_argument(path: str) -> str:
    """So that it is not taken for an option."""
    return os.path.join(os.curdir, path) if path.startswith("-") else path


def _quoted(word: str) -> str:
    """What cannot be printed is spelt as bytes, which bash, zsh and ksh read."""
    if word.isprintable() and _is_encodable(word):
        return shlex.quote(word)
    spelt = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"$'{''.join(spelt)}'"


def _is_encodable(word: str) -> bool:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return word.encode(encoding, "replace") == word.encode(encoding, "ignore")


def _program() -> list[str]:
    """The user's shell may find no relower by its name alone, or another. uv lends a PATH to what it runs."""
    started = Path(sys.argv[0])
    if started.parts[-2:] == ("relower", "__main__.py"):
        return [sys.executable, "-m", "relower"]
    if started.name != "relower" or not started.exists():
        return ["relower"]
    found = None if "UV" in os.environ else shutil.which("relower")
    return ["relower" if found and started.samefile(found) else os.path.abspath(started)]


def command_for(python: str | None, *words: str) -> str:
    """One of relower's, for an environment. None stands for the active one."""
    return command_line("relower", *words, *(["--python", python] if python else []))


def undo_command(name: str, python: str | None, *, is_path: bool = False) -> str:
    return command_for(None, "undo", "--in-place", as_argument(name)) if is_path else command_for(python, "undo", name)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put a file's name in front of the errors that concern it."""
    try:
        yield
    except BadInput as error:
        raise type(error)(f"{file}: {error}") from error
    except Refused as error:
        raise Refused(error.reason, f"{file}: {error.detail}") from error
