"""Named replacements: instructions of the source that a target can only do with several.

The port may choose any sequence of the instructions that `samples` can evaluate, in any registers. It passes if it
leaves the source instruction's results on the sample warps, and has just the effects that are listed here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from relower.arch.isa import ISA_8X
from relower.check import graph
from relower.check.equivalence import samples
from relower.check.equivalence.lookups import find_lookup, is_lookup
from relower.check.equivalence.samples import Term
from relower.check.machines import Machine
from relower.check.program import Program
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    NO_SIGNAL,
    OFFSET,
    PT,
    PU,
    READ_SIGNAL,
    WAITS,
    WRITE_SIGNAL,
    A,
    D,
    E,
)
from relower.sass.forms import FORMS, UNKNOWN, Form, PerForm, flags
from relower.sass.syntax import ZERO, Kind, Operand

Register = tuple[Kind, int]
_WITH_EFFECTS = ("ATOMS", "ERRBAR", "CGAERRBAR")
_PASSED_OVER = ("NOP", "LDC", "LDCU", "ULDC", "LDL", "STL", "CS2R", "UMOV", "S2UR", "P2R", "R2P")  # left to values


@dataclass(frozen=True)
class Replacement:
    applies: Callable[[Form], object]
    effects: tuple[str, ...] = ()  # the instructions in it that do more than compute, in order


# Each has the name of the port's rule. A machine lists those that it needs.
REPLACEMENTS = {
    "fence": Replacement(lambda form: form.mnemonic == "ERRBAR", ("ERRBAR", "CGAERRBAR")),
    "spinning swap": Replacement(lambda form: form["operation"] == "CAST.SPIN", ("ATOMS",)),
    "absolute difference": Replacement(lambda form: form.mnemonic == "VABSDIFF"),
    "absolute differences of bytes": Replacement(lambda form: form.mnemonic == "VABSDIFF4"),
    "eight row product": Replacement(lambda form: form["shape"] == "8816"),
    "product of nibbles": Replacement(lambda form: form.mnemonic == "IMMA" and form["a type"][1:] == "4"),
    "exclusive product": Replacement(lambda form: form.mnemonic == "BMMA" and form["logic"] == "XOR"),
    "product of bits": Replacement(lambda form: form.mnemonic == "BMMA"),
    "ordered metadata": Replacement(lambda form: form["sp"] and form["input"] != "TF32"),
    "logic on signs": Replacement(lambda form: form.mnemonic == "PLOP3" and form.kind(A) is Kind.REGISTER),
    "texture or surface": Replacement(is_lookup),
}


class Sequence(NamedTuple):
    first: int
    last: int
    stand_in: list[int]  # a row with the source's operation, that reads what the sequence reads at its start


@cache
def replacement_of(form: Form, machine: Machine) -> Replacement | None:
    needed = (REPLACEMENTS[name] for name in machine.target.replacements)
    return next((each for each in needed if each.applies(form)), None)


@cache
def replaced_forms(machine: Machine) -> PerForm[np.bool_]:
    return flags(lambda form: form.isa is ISA_8X and replacement_of(form, machine))


def find_sequence(old: list[int], ported: Program, start: int, end: int) -> Sequence | None:
    """The shortest run of instructions, at or after `start`, that does what the source's instruction does."""
    replacement = replacement_of(FORMS[old[FORM]], ported.machine)
    assert replacement is not None
    if is_lookup(FORMS[old[FORM]]):
        lookup = find_lookup(old, ported, start, end)
        return Sequence(*lookup) if lookup else None
    run, first = _Run(old, replacement), None
    for at in range(start, end):
        row, kind = ported.rows[at].tolist(), ported.flow.nodes.item(at, graph.KIND)
        name = FORMS[row[FORM]].mnemonic
        is_early = first is None and bool(replacement.effects) and name not in _WITH_EFFECTS
        is_idle = name in _PASSED_OVER or is_early
        if kind & graph.JOIN and first is not None:  # what came before was the end of an earlier instruction
            if run.effects:
                return None
            run, first = _Run(old, replacement), None
        if kind & graph.BRANCHES or not (name in _PASSED_OVER or name in samples.MEANINGS):
            return None
        if name == "NOP" and not (run.results or replacement.effects):
            return Sequence(at, at, run.stand_in)
        if is_idle and first is None:
            continue
        first = at if first is None else first
        if not run.step(row):
            return None
        if run.is_done():
            return Sequence(first, at, run.stand_in)
    return None


class _Run:
    """Runs rows on terms."""

    def __init__(self, old: list[int], replacement: Replacement) -> None:
        self.stand_in, self.effects = list(old), 0
        self._old, self._form, self._replacement = old, FORMS[old[FORM]], replacement
        self._terms: dict[Register, Term] = {}
        self._constant = self._form.layout.constant
        for operand in sorted(_reads(self._form), key=lambda each: each.column != E):
            for word, register in enumerate(_registers(self._form, old, operand)):
                self._terms.setdefault(register, samples.operand(operand.column, word))
        constants = ((each.column, (samples.operand(each.column, 0),)) for each in [self._constant] if each)
        self._wanted = samples.results(self._form, (*self._inputs(self._form, old), *constants))
        written = (each for each in self._form.operands.values() if each.writes)
        self.results = {
            (each.column, word): register
            for each in written
            for word, register in enumerate(_registers(self._form, old, each))
        }

    def step(self, row: list[int]) -> bool:
        form = FORMS[row[FORM]]
        has_guard = row[GUARD : GUARD_NEGATED + 1] == self._old[GUARD : GUARD_NEGATED + 1]
        if form.mnemonic in _WITH_EFFECTS and not (has_guard and self._take_effect(form, row)):
            return False
        runs = has_guard or (row[GUARD] == PT and not row[GUARD_NEGATED])
        made: Mapping[tuple[int, int], Term] = {}
        if runs and form.mnemonic in samples.MEANINGS:
            made = samples.results(form, self._inputs(form, row))
        for operand in (each for each in form.operands.values() if each.writes):
            for word, register in enumerate(_registers(form, row, operand)):
                if register == (Kind.PREDICATE, self._old[GUARD]):
                    return False
                self._terms[register] = made.get((operand.column, word), samples.garbage())
        return True

    def is_done(self) -> bool:
        if self.effects < len(self._replacement.effects) or self._constant:
            return False
        held = {place: self._terms.get(register, samples.garbage()) for place, register in self.results.items()}
        return all(samples.agree(term, self._wanted[place]) for place, term in held.items())

    def _take_effect(self, form: Form, row: list[int]) -> bool:
        """The first effect is the source's own, so it keeps its operands and its scoreboards."""
        if self._replacement.effects[self.effects : self.effects + 1] != (form.mnemonic,):
            return False
        self.effects += 1
        if self.effects > 1:
            return True
        as_source = _as_source(form)
        self.stand_in = [as_source.number, *row[FORM + 1 :]]
        keeps_signals = all(self._old[side] in (row[side], NO_SIGNAL) for side in (WRITE_SIGNAL, READ_SIGNAL))
        return keeps_signals and not self._old[WAITS] & ~row[WAITS]

    def _inputs(self, form: Form, row: list[int]) -> tuple[tuple[int, tuple[Term, ...]], ...]:
        return tuple((operand.column, self._words(form, row, operand)) for operand in _reads(form))

    def _words(self, form: Form, row: list[int], operand: Operand) -> tuple[Term, ...]:
        if operand.kind not in ZERO:
            return (samples.number(row[operand.column]),)
        if registers := _registers(form, row, operand):
            return tuple(self._terms.get(each) or self._unnamed(each) for each in registers)
        return (samples.number(int(row[operand.column] == PT)),) * form.count(operand)

    def _unnamed(self, register: Register) -> Term:
        """The first register that the source does not name must hold its constant."""
        if not self._constant or register[0] not in (Kind.REGISTER, Kind.UNIFORM):
            return samples.garbage()
        column, self._constant = self._constant.column, None
        form = self._form.counterpart(ISA_8X, kinds={BANK: None, OFFSET: None, column: register[0]}) or UNKNOWN
        self.stand_in[FORM], self.stand_in[column] = form.number, register[1]
        return self._terms.setdefault(register, samples.operand(column, 0))


@cache
def _as_source(form: Form) -> Form:
    kinds = {PU: None, D: Kind.REGISTER} if PU in form.operands else {}
    return form.counterpart(ISA_8X, kinds=kinds) or UNKNOWN


@cache
def _reads(form: Form) -> list[Operand]:
    skipped = (GUARD, GUARD_NEGATED, BANK, OFFSET)
    return [each for each in form.operands.values() if not each.writes and each.column not in skipped]


def _registers(form: Form, row: list[int], operand: Operand) -> list[Register]:
    first = row[operand.column]
    if ZERO.get(operand.kind, first) == first:
        return []
    return [(operand.kind, first + word) for word in range(form.count(operand))]
