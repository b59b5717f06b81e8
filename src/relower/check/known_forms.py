"""Known forms: a port may hold only what the target's own compiler is seen to emit.

ptxas emits few of all combinations of modifiers, so a form is known when each of its features is: its opcode with the
places of its operands, each modifier's value, and each scoreboard that it signals.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product

import numpy as np

from relower.check.faults import AT, FAULT, FIELDS, NONE, Fault, Records
from relower.check.form_loops import UNKNOWN_BIT, YIELD_BIT, find_forbidden
from relower.check.habits import habits_of
from relower.check.machines import MACHINES, Machine
from relower.check.program import Program
from relower.sass.columns import FORM, KEEP_ISSUING, READ_SIGNAL, WRITE_SIGNAL, Ints, Mask
from relower.sass.fields import OPCODE
from relower.sass.forms import FORMS, UNKNOWN, Form, PerForm, numbers
from relower.sass.table.rows import UNIFORM_FORM

SIGNALS = {WRITE_SIGNAL: "signals its result", READ_SIGNAL: "signals its reads"}
_ALWAYS_ISSUING = ("BAR", "BSYNC")

# What ports use though ptxas has not been seen to emit it for some target, by the evidence that it runs there.
_EVIDENCE = {
    "Mesa's NAK emits it": [
        *product(("LDS", "STS", "ATOMS"), ("scale: X4", "scale: X8", "scale: X16")),
        *product(("ISETP", "UISETP"), ("ex: EX",)),
        ("BAR", "defer_blocking: none"),
        ("BREAK", "reliable: none"),
    ],
    "ptxas emits it for sm_8x, and its latency is variable on the targets too": [
        *product(("CCTL", "CCTLL", "FCHK", "MOVM", "QSPC"), (SIGNALS[READ_SIGNAL],)),
    ],
    "ptxas emits the same bits for the other target": [
        *product(("IMAD", "LEA", "ULEA"), ("source ~",)),
        ("ST", "opcode 385"),
        ("STG", "opcode 386"),
        ("UISETP", "join: OR"),
        ("UP2UR", "byte: none"),
    ],
}
EXCEPTIONS = {feature: evidence for evidence, listed in _EVIDENCE.items() for feature in listed}


def features(form: Form) -> Iterator[str]:
    """The opcode says where the operands are. A sign or a selector is one feature, whichever source has it."""
    yield f"opcode {OPCODE.get(form.bits):03x}" + " uniform" * bool(form.bits & UNIFORM_FORM)
    for name, word in form.spellings.items():
        if name[0] not in "!-~|.":
            yield f"{name}: {word or 'none'}"
        elif word and name[0] != "!":
            yield f"source {word}"


def is_unproven(sm: int, form: Form) -> bool:
    return bool(_unknown_features(MACHINES[sm], form))


def unknown_features(machine: Machine, row: Ints) -> list[str]:
    form = FORMS[row[FORM]]
    return _unknown_features(machine, form) + ["bit 109 clear"] * (
        form.mnemonic in _ALWAYS_ISSUING and not row[KEEP_ISSUING]
    )


def _unknown_features(machine: Machine, form: Form) -> list[str]:
    return [each for each in features(form) if not _is_known(machine, form, each)]


def find_unknown_forms(program: Program, chosen: Mask) -> Records:
    """The first such instruction of each of the chosen functions."""
    forbidden = np.empty(len(program.rows), np.uint8)
    find_forbidden(program.rows, _forbidden_on(program.machine)(), forbidden)
    if not np.count_nonzero(forbidden):
        return np.empty((0, FIELDS), np.int32)
    sites = np.flatnonzero(forbidden)
    owners, firsts = np.unique(program.owners(sites), return_index=True)
    sites = sites[firsts[chosen[owners]]]
    found = np.full((len(sites), FIELDS), NONE, np.int32)
    found[:, FAULT] = np.where(forbidden[sites] >= UNKNOWN_BIT, Fault.UNKNOWN_FORM, Fault.UNKNOWN_SIGNAL)
    found[:, AT] = sites
    return found


def _is_known(machine: Machine, form: Form, feature: str) -> bool:
    return feature in _seen(machine, form.mnemonic) or (form.mnemonic, feature) in EXCEPTIONS


@cache
def _seen(machine: Machine, mnemonic: str) -> frozenset[str]:
    return frozenset(habits_of(machine).forms.get(mnemonic, ()))


def _forbidden(machine: Machine, form: Form) -> int:
    if form is UNKNOWN or form.isa is not machine.isa or not machine.lowered:
        return 0
    signals = sum(1 << bit for bit, feature in enumerate(SIGNALS.values()) if not _is_known(machine, form, feature))
    return (
        signals | UNKNOWN_BIT * bool(_unknown_features(machine, form)) | YIELD_BIT * (form.mnemonic in _ALWAYS_ISSUING)
    )


@cache
def _forbidden_on(machine: Machine) -> PerForm[np.int32]:
    return numbers(partial(_forbidden, machine))
