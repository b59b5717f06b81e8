"""Results go to standard output, progress and errors to standard error. What is printed is never markup."""

from rich.console import Console
from rich.text import Text

out = Console(soft_wrap=True)
err = Console(soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a file or kernel name may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str = "", *, style: str = "") -> None:
    _print(out, line, style)


def warn(line: str, *, style: str = "") -> None:
    _print(err, line, style)


def _print(console: Console, line: str, style: str) -> None:
    encodable = printable(line).encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.print(Text(encodable, style))
