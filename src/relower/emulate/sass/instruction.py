"""A decoded instruction, bound to a wave's registers. A meaning is a function of one."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from relower.emulate.sass.lanes import Fault, Values
from relower.emulate.sass.spaces import Bank
from relower.emulate.sass.wave import RegisterFile, Wave
from relower.sass.columns import BANK, FORM, INSTRUCTION_BYTES, OFFSET, PP, PQ, PR, PT, RZ, A, B, C, D, Mask
from relower.sass.forms import FORMS, Form
from relower.sass.syntax import Kind, Operand

_NEGATIONS = {PP: "!p", PQ: "!q", PR: "!r"}
# Looking up an enum's member is slow enough to show in a launch.
_REGISTER, _UNIFORM, _DOUBLE = Kind.REGISTER, Kind.UNIFORM, Kind.DOUBLE
_PREDICATE, _UNIFORM_PREDICATE = Kind.PREDICATE, Kind.UNIFORM_PREDICATE


class Unknown(Fault):
    """The form decodes, but what it does is not known."""


class Instruction:
    """Operands are views: a meaning computes all its results before it writes the first."""

    lanes: Mask  # those whose guard holds
    present: Mask  # all of the path
    everywhere: bool  # no living lane is left out, so results need no mask
    loaded: list[Values] | None = None  # by a load of constants, once it has run

    def __init__(self, row: list[int], address: int, wave: Wave) -> None:
        self.row, self.wave = row, wave
        self.following = address + INSTRUCTION_BYTES
        self.form = form = FORMS[row[FORM]]
        self._spellings = form.spellings
        self._discarded: tuple[int, ...] = ()
        self._words: dict[int, list[Values]] = {}
        # Words, pairs or predicates; the first register of a wider operand.
        self.values = values = {column: self._bind(column, kind, count) for column, kind, count in _operands(form)}
        if constant := form.layout.constant:
            size = 4 * form.count(constant)
            (values[constant.column],) = self.constant(size, f"u{size}")
        self.a, self.b, self.c = values.get(A, wave.zero), values.get(B, wave.zero), values.get(C, wave.zero)

    def __getitem__(self, modifier: str) -> str:
        return self._spellings.get(modifier, "")

    def constant(self, size: int, kind: str) -> list[Values]:
        """The numbers that those bytes hold, in this launch and in later ones."""
        # A negative offset stands for the bank's upper half. LDCU's field is wide enough to need none.
        bank, offset = self.bank(), self.row[OFFSET] if self.form.mnemonic == "LDCU" else self.row[OFFSET] & 0xFFFF
        bank.require(offset, size)
        return [self.wave.spread(bank.content, at, kind) for at in range(offset, offset + size, int(kind[1]))]

    def bank(self) -> Bank:
        if self.row[BANK] not in self.wave.banks:
            raise Fault(f"the cubin has no constant bank {self.row[BANK]}")
        return self.wave.banks[self.row[BANK]]

    def registers(self, column: int) -> list[Values]:
        """Each word of an operand."""
        if column in self._words:
            return self._words[column]
        operand, first = self.form.operands[column], self.row[column]
        if first == RZ:
            return [np.zeros(self.wave.size, np.uint32)] * self.form.count(operand)
        self._words[column] = [self._file(operand)[first + word] for word in range(self.form.count(operand))]
        return self._words[column]

    def test(self, column: int = PP) -> Mask:
        holds = self.values[column]
        if not self._spellings.get(_NEGATIONS[column]):
            return holds
        return self.wave.never if holds is self.wave.always else ~holds

    def keeps(self, column: int) -> bool:
        """Whether the form has this result, and sends it to a real register."""
        return column in self.values and column not in self._discarded

    def put(self, result: Values, column: int = D) -> None:
        """Write an integer or a predicate, cut to the destination's width."""
        if column not in self._discarded:
            self.write(self.values[column], result)

    def put_all(self, results: list[Values]) -> None:
        for register, result in zip(self.registers(D), results, strict=True):
            self.write(register, result)

    def write(self, register: Values, result: Values) -> None:
        if self.everywhere:
            register[:] = result
        else:
            np.copyto(register, result, casting="unsafe", where=self.lanes)

    def _file(self, operand: Operand) -> RegisterFile:
        return self.wave.uniforms if operand.kind is Kind.UNIFORM else self.wave.registers

    def _bind(self, column: int, kind: Kind, count: int) -> Values:
        number, wave = self.row[column], self.wave
        if kind is _REGISTER or kind is _UNIFORM:
            if number == RZ:
                self._discarded += (column,)
                return wave.filled(0, 2) if count == 2 else wave.zero
            file = wave.uniforms if kind is _UNIFORM else wave.registers
            if (view := file.views.get((number, count))) is None:
                view = file.views[number, count] = _view(file, kind, number, count)
            return view
        if kind is _PREDICATE or kind is _UNIFORM_PREDICATE:
            if number == PT:
                self._discarded += (column,)
                return wave.always
            return np.asarray((wave.predicates if kind is _PREDICATE else wave.uniform_predicates)[number])
        is_wide = kind is _DOUBLE and not self["function"]  # MUFU takes only the high word of a double
        return wave.filled(number << 32, 2) if is_wide else wave.filled(number)


@cache
def _operands(form: Form) -> list[tuple[int, Kind, int]]:
    return [(column, operand.kind, form.count(operand)) for column, operand in form.operands.items()]


def _view(file: RegisterFile, kind: Kind, number: int, count: int) -> Values:
    if number + count > file.count:
        raise Fault(f"it names {kind.value}{number + count - 1}, and the kernel has only {file.count}")
    if number % (4 if count > 2 else count or 1):
        raise Fault(f"{count} registers cannot start at {kind.value}{number}")
    return np.asarray(file.pairs[number >> 1]) if count == 2 else file[number]


Meaning: TypeAlias = Callable[[Instruction], None]
Transfer: TypeAlias = Callable[[Instruction], Mask | None]  # returns the lanes that it took out of the path

MEANINGS: dict[str, Meaning] = {}
TRANSFERS: dict[str, Transfer] = {}


def means(mnemonics: str) -> Callable[[Meaning], Meaning]:
    def register(meaning: Meaning) -> Meaning:
        MEANINGS.update(dict.fromkeys(mnemonics.split(), meaning))
        return meaning

    return register


def transfers(mnemonics: str) -> Callable[[Transfer], Transfer]:
    """For instructions after which another path of the warp may run."""

    def register(transfer: Transfer) -> Transfer:
        TRANSFERS.update(dict.fromkeys(mnemonics.split(), transfer))
        return transfer

    return register
