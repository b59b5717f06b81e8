"""One printed line of LLVM IR as tokens."""

import re
from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")

NAME = r'(?:"[^"]*"|[-\w$.]+)'
_TOKEN = re.compile(rf';.*|c?"[^"]*"|[%@!#]{NAME}|[-+\w$.]+|\S')


class Unsupported(Exception):
    """Whoever knows the line turns this into a refusal."""


class Tokens:
    def __init__(self, line: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(line) if token[0] != ";"]
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        return "".join(self._tokens[self.position + ahead : self.position + ahead + 1])

    def take(self) -> str:
        if not (token := self.peek()):
            raise Unsupported("this form is not supported")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise Unsupported(f"{self.peek()!r} is not supported here")

    def since(self, start: int) -> str:
        return " ".join(self._tokens[start : self.position])

    def more_operands(self) -> bool:
        """Step over a comma, unless only alignment or metadata follows."""
        return self.peek(1) != "align" and not self.peek(1).startswith("!") and self.accept(",")

    def listed(self, closing: str, item: Callable[[], Item]) -> list[Item]:
        items = []
        while not self.accept(closing):
            self.accept(",")
            items.append(item())
        return items

    def attributes(self, until: Callable[[str], object]) -> dict[str, str]:
        """Keywords, each with what its parentheses hold."""
        found = {}
        while not until(self.peek()):
            word, start, depth = self.take(), self.position, 0
            if word in ("align", "cc"):
                found[word] = self.take()
                continue
            while depth or self.peek() == "(":
                depth += {"(": 1, ")": -1}.get(self.take(), 0)
            found[word] = self.since(start)[2:-2]
        return found


def unquote(text: str) -> bytes:
    """The bytes of a string or of a name without its sigil."""
    return re.sub(
        rb"\\(\\|\w\w)", lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text.strip('"').encode()
    )
