"""Find the fields of instruction words by flipping their bits and asking nvdisasm what changed.

    python -m tools.probe_fields 86 0x000fe40007ffe0ff0000000102037810

prints each operand's bits, and every spelling of each modifier. `-` is no text, `!` a rejected word.
"""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from tools.nvdisasm import texts

BITS = range(16, 105)  # between the guard and the control bits
WIDEST_MODIFIER = 6
_VALUE = re.compile(
    r"\b(?:U?[RP](?:\d+|Z|T)|S?B\d+|SR_?[\w.]+)\b|-?0x[0-9a-f]+|(?<![\w.])[-+]?(?:\d[\d.e+-]*|INF|[QS]NAN)"
)


def marks(text: str | None) -> Counter[str]:
    """The modifiers and signs in a text, each tagged with the operand that it is on."""
    if text is None:
        return Counter("!")
    head, _, operands = re.sub(r"^@\S+ ", "", text).partition(" ")
    found = head.split(".")[1:]
    for place, operand in enumerate(operands.split(",")):
        found += [f"{mark}@{place}" for mark in re.findall(r"\.\w+|^ ?[-~!]|\|$|desc", _VALUE.sub("x", operand))]
    return Counter(mark.strip() for mark in found)


def changed_value(before: str, after: str) -> str:
    old, new = _VALUE.findall(before), _VALUE.findall(after)
    if len(old) != len(new):
        return "+" + "".join(re.sub(r"[\d-].*", "", value) or "#" for value in Counter(new) - Counter(old))
    return ",".join(a for a, b in zip(old, new, strict=True) if a != b)


def change(before: str | None, after: str | None) -> dict[str, int]:
    difference = marks(after)
    difference.subtract(marks(before))
    return {mark: count for mark, count in difference.items() if count}


def group_modifiers(base: str, single: list[str | None], double: list[str | None]) -> list[range]:
    """Neighbouring bits are one field when flipping both is not the sum of flipping each."""
    fields: list[range] = []
    for i, bit in enumerate(BITS):
        if not change(base, single[i]):
            continue
        if fields and fields[-1].stop == bit and len(fields[-1]) < WIDEST_MODIFIER:
            apart = Counter(change(base, single[i - 1]))
            apart.update(change(base, single[i]))
            if {mark: count for mark, count in apart.items() if count} != change(base, double[i - 1]):
                fields[-1] = range(fields[-1].start, bit + 1)
                continue
        fields.append(range(bit, bit + 1))
    return fields


def probe(words: Sequence[int], sm: int) -> list[tuple[str | None, list[str]]]:
    """Each word's text and findings. nvdisasm is slow to start, so all the words go into two batches."""
    flips = [0] + [1 << bit for bit in BITS] + [3 << bit for bit in BITS]
    answers = iter(texts([word ^ flip for word in words for flip in flips], sm))
    rows = [[next(answers) for _ in flips] for _ in words]
    fields = [group_modifiers(row[0], row[1:], row[1 + len(BITS) :]) if row[0] else [] for row in rows]
    variants = [
        word & ~((1 << len(field)) - 1 << field.start) | value << field.start
        for word, found in zip(words, fields, strict=True)
        for field in found
        for value in range(1 << len(field))
    ]
    answers = iter(texts(variants, sm))
    results = []
    for word, (base, *single), found in zip(words, rows, fields, strict=True):
        findings = {}
        for field in found:
            spellings = [marks(next(answers)) for _ in range(1 << len(field))]
            common = marks(base)
            for spelling in spellings:
                common &= common if "!" in spelling else spelling
            words_of = (".".join(spelling - common) or "-" for spelling in spellings)
            findings[field.start] = f"{field.start}[{' '.join(words_of)}]"
        taken = {bit for field in found for bit in field}
        effects = {
            bit: changed_value(base, text) or ("SET" if word >> bit & 1 else "")
            for bit, text in zip(BITS, single, strict=False)
            if base and text and bit not in taken
        }
        for effect, run in groupby(BITS, key=effects.get):
            bits = list(run)
            if effect:
                findings[bits[0]] = f"{bits[0]}-{bits[-1]}={effect}"
        results.append((base, [findings[bit] for bit in sorted(findings)]))
    return results


if __name__ == "__main__":
    for text, findings in probe([int(word, 16) for word in sys.argv[2:]], int(sys.argv[1])):
        print(text, *findings, sep="\n    ")
