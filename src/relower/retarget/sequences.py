"""Sequences as target assembly. `%name` is a register of each site, `?name` a predicate and `#name` a number.

A line runs under its site's guard, unless it has one of its own.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from relower.retarget.sites import Sites, Values
from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, RZ, D, Ints
from relower.sass.forms import FORMS, Form
from relower.sass.targets import Family
from relower.sass.text import template

_NAME = re.compile(r"([%?#])(\w+)")
_PREFIXES = {"%": "R", "?": "P", "#": "0x"}


def by_form(sites: Sites) -> Iterator[tuple[Form, Sites]]:
    forms = sites[FORM]
    for number in np.unique(forms).tolist():
        yield FORMS[number], sites.where(forms == number)


def with_results(sites: Sites) -> Sites:
    """Those that write a register. The others become NOPs."""
    is_idle = sites[D] == RZ
    sites.where(is_idle).become_text("NOP")
    return sites.where(~is_idle)


def words(firsts: Ints, count: int) -> list[Ints]:
    """Each register of a wide operand. Every word of RZ is RZ."""
    return [np.where(firsts == RZ, RZ, firsts + word).astype(np.int32) for word in range(count)]


def prepend(sites: Sites, lines: str, **values: Values) -> None:
    for line in lines.strip().splitlines():
        sites.insert_before(*_bind(line, sites.target.family, values), guarded="@" not in line)


def append(sites: Sites, lines: str, **values: Values) -> None:
    for line in lines.strip().splitlines():
        sites.insert_after(*_bind(line, sites.target.family, values), guarded="@" not in line)


def replace(sites: Sites, line: str, **values: Values) -> None:
    """Become this instruction, under the same guard."""
    text, operands = _bind(line, sites.target.family, values)
    sites.become_text(text)
    row = template(text, sites.target.family)
    for column in FORMS[row[FORM]].operands.keys() - {GUARD, GUARD_NEGATED}:
        sites[column] = operands.get(column, int(row[column]))


def _bind(line: str, family: Family, values: Mapping[str, Values]) -> tuple[str, dict[int, Values]]:
    text, names = _parse(line.strip(), family)
    return text, {column: values[name] for column, name in names.items()}


@cache
def _parse(line: str, family: Family) -> tuple[str, dict[int, str]]:
    """The line with zeros for names, and the name in each column: the one that changes it."""

    def filled(name: str) -> str:
        return _NAME.sub(lambda found: f"{_PREFIXES[found[1]]}{int(found[2] == name)}", line)

    blank = template(filled(""), family)
    return filled(""), {
        column: name
        for _, name in _NAME.findall(line)
        for column in np.flatnonzero(template(filled(name), family) != blank).tolist()
    }
