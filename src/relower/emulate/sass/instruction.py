"""A decoded instruction, bound to a wave's registers. A meaning is a function of one."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from relower.emulate.sass.lanes import Fault, Values
from relower.emulate.sass.spaces import Bank
from relower.emulate.sass.wave import RegisterFile, Wave
from relower.sass.columns import BANK, FORM, INSTRUCTION_BYTES, OFFSET, PP, PQ, PR, PT, RZ, A, B, C, D, Mask
from relower.sass.forms import FORMS
from relower.sass.syntax import Kind, Operand

_NEGATIONS = {PP: "!p", PQ: "!q", PR: "!r"}
_FILES = (Kind.REGISTER, Kind.UNIFORM)


class Unknown(Fault):
    """The form decodes, but what it does is not known."""


class Instruction:
    """Operands are views: a meaning computes all its results before it writes the first."""

    lanes: Mask  # those whose guard holds
    present: Mask  # all of the path
    everywhere: bool  # no living lane is left out, so results need no mask

    def __init__(self, row: list[int], address: int, wave: Wave) -> None:
        self.row, self.wave = row, wave
        self.following = address + INSTRUCTION_BYTES
        self.form = FORMS[row[FORM]]
        self._spellings = self.form.spellings
        self.values: dict[int, Values] = {}  # words, pairs or predicates; the first register of a wider operand
        self._discarded: set[int] = set()
        for column, operand in self.form.operands.items():
            self.values[column] = self._bind(operand)
        if constant := self.form.layout.constant:
            words = self.form.count(constant)
            self.values[constant.column] = wave.filled(int.from_bytes(self.constant(4 * words), "little"), words)
        self.a, self.b, self.c = (self.values.get(column, wave.filled(0)) for column in (A, B, C))

    def __getitem__(self, modifier: str) -> str:
        return self._spellings.get(modifier, "")

    def constant(self, size: int) -> bytes:
        # A negative offset stands for the bank's upper half. LDCU's field is wide enough to need none.
        return self.bank().read(self.row[OFFSET] if self.form.mnemonic == "LDCU" else self.row[OFFSET] & 0xFFFF, size)

    def bank(self) -> Bank:
        if self.row[BANK] not in self.wave.launch.banks:
            raise Fault(f"the cubin has no constant bank {self.row[BANK]}")
        return self.wave.launch.banks[self.row[BANK]]

    def registers(self, column: int) -> list[Values]:
        """Each word of an operand."""
        operand, first = self.form.operands[column], self.row[column]
        if first == RZ:
            return [np.zeros(self.wave.size, np.uint32)] * self.form.count(operand)
        return [self._file(operand)[first + word] for word in range(self.form.count(operand))]

    def test(self, column: int = PP) -> Mask:
        return ~self.values[column] if self[_NEGATIONS[column]] else self.values[column]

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

    def _bind(self, operand: Operand) -> Values:
        number, count = self.row[operand.column], self.form.count(operand)
        if operand.kind in (Kind.PREDICATE, Kind.UNIFORM_PREDICATE):
            if number == PT:
                self._discarded.add(operand.column)
            return np.asarray(
                (self.wave.predicates if operand.kind is Kind.PREDICATE else self.wave.uniform_predicates)[number]
            )
        words = 2 if count == 2 else 1
        if operand.kind is Kind.DOUBLE:
            return self.wave.filled(number << 32, 2) if self._is_wide() else self.wave.filled(number)
        if operand.kind not in _FILES:
            return self.wave.filled(number)
        if number == RZ:
            self._discarded.add(operand.column)
            return self.wave.filled(0, words)
        file = self._file(operand)
        if number + count > file.count:
            raise Fault(f"it names {operand.kind.value}{number + count - 1}, and the kernel has only {file.count}")
        if number % (4 if count > 2 else count or 1):
            raise Fault(f"{count} registers cannot start at {operand.kind.value}{number}")
        return np.asarray(file.pairs[number >> 1]) if words == 2 else file[number]

    def _is_wide(self) -> bool:
        return not self["function"]  # MUFU takes only the high word of a double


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
