"""IR of the Connex-S fork of LLVM, in which a vector of 8 lanes stands for one as wide as the machine."""

import re

from relower.errors import Reason, Refused

STAND_IN = 8  # lanes of 16 bits; so 4 of 32 bits fill the machine too
_NARROWEST_MACHINE = 32
_LENGTH = re.compile(r'"[^"]*"|<(\d+) x ')
_ELEMENT = r"(?:i\d+|half|float|double) [-+.\w]+"
_LISTED = re.compile(rf'"[^"]*"|<({_ELEMENT}(?:, {_ELEMENT})+)>')
_SHUFFLE = re.compile(r"= shufflevector <(\d+) x ")


def has_stand_ins(module: str) -> bool:
    """Earlier versions of the fork wrote a real machine's lengths."""
    lengths = {int(length) for length in _LENGTH.findall(module) if length}
    is_fork = re.search(r'(?m)^target triple = "connex', module)
    return bool(is_fork and lengths & {STAND_IN, STAND_IN // 2} and max(lengths) < _NARROWEST_MACHINE)


def widened(module: str, lanes: int) -> str:
    """Line for line. The lanes of a constant must follow a rule that says what more of them would hold."""
    return "\n".join(_widened_line(line, lanes // STAND_IN) for line in module.split("\n"))


def _widened_line(line: str, factor: int) -> str:
    def longer(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        types, words = zip(*(element.split() for element in found[1].split(", ")), strict=True)
        series = _series(words, factor) if types[0].startswith("i") else None
        if (shuffle := _SHUFFLE.search(line)) and not re.match(r", <|, .*>", line[found.end() :]):
            series = _picks(series, int(shuffle[1]), factor)
        if series is None:
            why = f"these {len(words)} lanes stand for the machine's, but do not say what the others hold"
            raise Refused(Reason.UNSUPPORTED_IR, f"{why}: {line.strip()}")
        return f"<{', '.join(f'{types[0]} {number}' for number in series)}>"

    return _LENGTH.sub(
        lambda found: f"<{int(found[1]) * factor} x " if found[1] else found[0], _LISTED.sub(longer, line)
    )


def _series(words: tuple[str, ...], factor: int) -> range | None:
    if not all(re.fullmatch(r"-?\d+", word) for word in words):
        return None
    first, step = int(words[0]), int(words[1]) - int(words[0])
    is_even = step and all(int(word) == first + lane * step for lane, word in enumerate(words))
    return range(first, first + step * len(words) * factor, step) if is_even else None


def _picks(series: range | None, length: int, factor: int) -> range | None:
    """A slide goes the short way round: by 7 of 8 lanes is back by one. By 4 of 8 could be by 4, or by half."""
    if not series or series.step != 1 or len(series) != length * factor or 2 * series.start == length:
        return None
    first = series.start + (length * factor - length) * (2 * series.start > length)
    return range(first, first + len(series))
