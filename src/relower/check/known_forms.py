"""Known forms: a port may hold only what the target's own compiler is seen to emit.

ptxas emits few of all combinations of modifiers, so a form is known when each of its features is: its opcode with the
places of its operands, each modifier's value, and each scoreboard that it signals.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from relower.check.faults import AT, FAULT, FIELDS, NONE, Fault, Records
from relower.check.habits import habits_of
from relower.check.program import Program
from relower.sass.columns import NO_SIGNAL, READ_SIGNAL, WRITE_SIGNAL, Mask
from relower.sass.fields import OPCODE
from relower.sass.forms import UNKNOWN, Form, numbers
from relower.sass.targets import Family

SIGNALS = {WRITE_SIGNAL: "signals its result", READ_SIGNAL: "signals its reads"}
_UNKNOWN_BIT = 1 << len(SIGNALS)

# What ptxas never emits for the targets, and why it is trusted: by mnemonic and feature.
EXCEPTIONS: dict[tuple[str, str], str] = {}


def features(form: Form) -> Iterator[str]:
    kinds = " ".join(operand.kind.value for _, operand in sorted(form.operands.items())[2:])
    yield f"{OPCODE.get(form.bits):03x} {kinds}".rstrip()
    yield from (f"{name}: {word}" for name, word in form.spellings.items() if word)


def unknown_features(form: Form) -> list[str]:
    return [each for each in features(form) if not _is_known(form, each)]


def find_unknown_forms(program: Program, chosen: Mask) -> Records:
    """The first such instruction of each of the chosen functions."""
    rows, forbidden = program.rows, _FORBIDDEN()[program.forms]
    forbidden &= (rows[:, WRITE_SIGNAL] != NO_SIGNAL) | (rows[:, READ_SIGNAL] != NO_SIGNAL) << 1 | _UNKNOWN_BIT
    sites = np.flatnonzero(forbidden)
    owners, firsts = np.unique(program.owners(sites), return_index=True)
    sites = sites[firsts[chosen[owners]]]
    found = np.full((len(sites), FIELDS), NONE, np.int32)
    found[:, FAULT] = np.where(forbidden[sites] & _UNKNOWN_BIT, Fault.UNKNOWN_FORM, Fault.UNKNOWN_SIGNAL)
    found[:, AT] = sites
    return found


def _is_known(form: Form, feature: str) -> bool:
    return feature in _seen(form.family, form.mnemonic) or (form.mnemonic, feature) in EXCEPTIONS


@cache
def _seen(family: Family, mnemonic: str) -> frozenset[str]:
    return frozenset(habits_of(family).forms.get(mnemonic, ()))


def _forbidden(form: Form) -> int:
    if form is UNKNOWN or form.family is Family.SM8X:
        return 0
    signals = sum(1 << bit for bit, feature in enumerate(SIGNALS.values()) if not _is_known(form, feature))
    return signals | _UNKNOWN_BIT * bool(unknown_features(form))


_FORBIDDEN = numbers(_forbidden)
