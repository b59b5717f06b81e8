"""Hold a module's text to the compiler's limits, before LLVM is given work that cannot be interrupted."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate

from relower.ir import limits
from relower.ir.flow import reverse_postorder
from relower.ir.llvm.tokens import NAME

_UNREAD = re.compile(r'"[^"]*"|;.*')
_BRACKET = re.compile(r"[][(){}<>]")
_WIDTH = re.compile(r"(?:<\s*|(?<![-\w$.%@!])i)(\d{5,20})\b")
_UNOPTIMIZED = 8  # clang -O0 writes up to this many instructions for each that is left without local variables


def check_text(file: str, text: str) -> None:
    code = _UNREAD.sub("", text)
    depths = accumulate(1 if bracket in "[({<" else -1 for bracket in _BRACKET.findall(code))
    limits.within(max(depths, default=0), limits.DEEPEST_BRACKETS, file, "nested brackets")
    limits.within(max(map(int, _WIDTH.findall(code)), default=0), limits.MOST_LANES, file, "lanes or bits in a type")
    structs = dict(re.findall(rf"(?m)^\s*(%{NAME})\s*=\s*type (.*)", text))
    members = {name: re.findall(rf"%{NAME}(?!\*|[-\w$.])", body) for name, body in structs.items()}
    levels = _with_parts(dict.fromkeys(structs, 1), members, limits.DEEPEST_BRACKETS, max)
    limits.within(max(levels.values(), default=0), limits.DEEPEST_BRACKETS, file, "nested structs")
    sizes = _with_parts(dict.fromkeys(structs, 1), members, limits.MOST_INLINED)
    limits.within(max(sizes.values(), default=0), limits.MOST_INLINED, file, "structs in a struct")


def check_inlining(file: str, bodies: Mapping[str, str]) -> None:
    """Twenty functions that each call the next one twice make a million calls."""
    calls = {name: re.findall(rf"(@{NAME})\(", body) for name, body in bodies.items()}
    lines = {name: body.count("\n  ") + 1 for name, body in bodies.items()}
    sizes = _with_parts(lines, calls, limits.MOST_INLINED)
    most = _UNOPTIMIZED * limits.MOST_INSTRUCTIONS
    for name, size in sizes.items():
        limits.within(size, most, f"{file}: {name}", "instructions as written, with calls inlined")
    limits.within(sum(sizes.values()), limits.MOST_INLINED, file, "instructions, with calls inlined")


def _with_parts(
    own: Mapping[str, int], parts: Mapping[str, list[str]], limit: int, join: Callable[[list[int]], int] = sum
) -> dict[str, int]:
    """Each one's size with those of its parts, and of theirs. Counting stops just past the limit, and at a cycle."""
    totals: dict[str, int] = {}
    for name in reverse_postorder("", lambda each: parts.get(each, ()) if each else own)[:0:-1]:
        if name in own:
            totals[name] = min(own[name] + join([0, *(totals.get(part, 0) for part in parts[name])]), limit + 1)
    return totals
