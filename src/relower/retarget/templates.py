"""Target assembly with names for what each site fills in: `%name` a register, `?name` a predicate, `#name` a number.

`U%name` and `U?name` are uniform.
"""

import re
from functools import cache

import numpy as np

from relower.arch.isa import Isa
from relower.sass.columns import Ints
from relower.sass.text import template

_NAME = re.compile(r"([%?#])(\w+)")
_PREFIXES = {"%": "R", "?": "P", "#": "0x"}


@cache
def parse(line: str, isa: Isa) -> tuple[Ints, dict[int, str]]:
    """The row with zeros for names, and the name in each column: the one that changes it."""

    def filled(name: str) -> Ints:
        return template(_NAME.sub(lambda found: f"{_PREFIXES[found[1]]}{int(found[2] == name)}", line.strip()), isa)

    blank = filled("")
    return blank, {
        column: name for _, name in _NAME.findall(line) for column in np.flatnonzero(filled(name) != blank).tolist()
    }
