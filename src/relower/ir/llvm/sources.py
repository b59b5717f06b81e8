"""Find the user's own line for one that LLVM printed, so that an error can quote it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from relower.ir.llvm.tokens import NAME

_LONGEST_QUOTE = 240  # a vector constant can fill pages
_DEFINITION = re.compile(rf"\s*define [^@]*(@{NAME})")
_STATEMENT = re.compile(rf"\s*(?:(%{NAME})\s*=\s*)?(?:\w*tail )?([a-z_]+)(?:\s|$)")


def quoter(file: str, source: str, printed: str) -> Callable[[str, str], str]:
    """The result takes a function's name and a line. `source` is empty for bitcode."""
    written = {key: (number, line) for key, number, line in _statements(source)}
    places: dict[tuple[str, str], tuple[int, str]] = {}
    for key, _, line in _statements(printed):
        if key in written:
            places.setdefault((key[0], _bare(line)), written[key])

    def quote(function: str, line: str) -> str:
        number, text = places.get((function, _bare(line)), (0, line))
        text = text.strip()
        text = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
        return f"{file}:{number}: {text}" if number else f"{file}: in {function}: {text}"

    return quote


def _bare(line: str) -> str:
    return re.sub(r" [#!]\d+", "", line)


def _statements(text: str) -> Iterator[tuple[tuple[str, str, str, int], int, str]]:
    """A statement is known by its function, result and opcode, and by how many like it came before."""
    function, seen = "", Counter[tuple[str, str, str]]()
    for number, line in enumerate(text.split("\n"), start=1):
        if definition := _DEFINITION.match(line):
            function = definition[1]
        if "@llvm.dbg." not in line and (statement := _STATEMENT.match(line)):
            kind = (function, statement[1] or "", statement[2])
            seen[kind] += 1
            yield (*kind, seen[kind]), number, line
