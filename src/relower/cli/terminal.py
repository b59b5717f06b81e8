"""Results go to standard output, progress and errors to standard error. What is printed is never markup."""

from rich.console import Console
from rich.text import Text

out = Console(soft_wrap=True)
err = Console(soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which a file or kernel name may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str = "", *, style: str = "") -> None:
    out.print(_text(out, line, style))


def say_parts(*parts: tuple[str, str]) -> None:
    """One line, from texts and their styles."""
    out.print(Text.assemble(*(_text(out, text, style) for text, style in parts)))


def warn(line: str, *, style: str = "") -> None:
    err.print(_text(err, line, style))


def _text(console: Console, text: str, style: str) -> Text:
    return Text(printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding), style)
